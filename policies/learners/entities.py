"""The encoder of Procgen's game state. It sees everything relative to the agent, in units of one tile."""

import numpy as np

from ...datagen.core import game_state
from ...datagen.core.game_state import AGENT_ROW, ENTITIES_SHAPE, FIRST_CELL_ROW, GRID_SHAPE, Column
from ..framework import Tensor, tf
from .layers import RELU_GAIN, Dense

_ENTITIES = 24  # How many are read, besides the agent: the indicators, and then the nearest.
_VARIANTS = 6  # Later variants only decorate, and all read as none.
_ENTITY_INPUTS = 19 + game_state.MAX_ENTITY_KINDS + _VARIANTS
_ENTITY_WIDTH = 48
_WINDOWS = ((6, 96), (2, 48))  # The radius of each square of tiles around the agent, and the width of its layer.
_FIRST_DRAWN_TILE = 2  # After `unseen` and `empty`.
_FRAME = 64


class GameStateEncoder(tf.Module):
    """Maps [B, PACKED_SIZE] game states, as `game_state.pack` makes them, to [B, size] features.

    One small network reads each entity, and the results are pooled, so the order of the rows does not matter. Dense
    layers read the tiles around the agent. A game without tiles has no such layers.

    Args:
        rng: gives the initial weights.
        tile_kinds: how many values the grid can hold, with `unseen` and `empty`.
    """

    def __init__(self, rng: np.random.Generator, tile_kinds: int) -> None:
        super().__init__()
        self._tile_kinds = tile_kinds
        self.entity_layers = [Dense(rng, each, _ENTITY_WIDTH, RELU_GAIN) for each in (_ENTITY_INPUTS, _ENTITY_WIDTH)]
        self.size = 3 * _ENTITY_WIDTH
        self.window_layers = []
        if tile_kinds > _FIRST_DRAWN_TILE:
            for radius, width in _WINDOWS:
                self.window_layers.append(Dense(rng, (2 * radius + 1) ** 2 * (tile_kinds - 1), width))
                self.size += width
            self.size += 3 * (tile_kinds - _FIRST_DRAWN_TILE)

    def __call__(self, packed: Tensor) -> Tensor:
        columns = ENTITIES_SHAPE[1]
        table = tf.reshape(packed[:, : (2 + _ENTITIES) * columns], [-1, 2 + _ENTITIES, columns])
        agent, first_cell = table[:, AGENT_ROW], table[:, FIRST_CELL_ROW]
        cell_size = first_cell[:, Column.WIDTH, None]
        rows = tf.concat([agent[:, None], table[:, FIRST_CELL_ROW + 1 :]], 1)
        place = slice(Column.X, Column.Y + 1)
        position = (agent[:, place] - first_cell[:, place]) / cell_size + 0.5  # [B, 2], from the grid's corner.
        features = self._entities(rows, cell_size, position - tf.floor(position))
        if self.window_layers:
            grid = tf.cast(packed[:, ENTITIES_SHAPE[0] * columns :], tf.int32)
            features += self._tiles(tf.reshape(grid, [-1, *GRID_SHAPE]), position)
        return tf.concat(features, 1)

    def _entities(self, rows: Tensor, cell_size: Tensor, within_cell: Tensor) -> list[Tensor]:
        """Returns the agent's features, and the others' maximum and their sum weighted by closeness."""
        inputs, is_present, closeness = entity_inputs(rows, cell_size, within_cell)
        x = tf.reshape(inputs, [-1, _ENTITY_INPUTS])
        for layer in self.entity_layers:
            x = tf.nn.relu(layer(x))
        x = tf.reshape(x, [-1, 1 + _ENTITIES, _ENTITY_WIDTH])
        is_agent = np.eye(1, 1 + _ENTITIES, dtype=np.float32)
        is_other = is_present * (1 - is_agent)
        # One matrix product picks out the agent and sums the others, and its gradient is much cheaper than a slice's.
        sums = tf.matmul(tf.stack([is_present * is_agent, is_other * closeness / 2], 1), x)
        largest = tf.nn.max_pool2d((x * is_other[..., None])[:, None], (1, 1 + _ENTITIES), 1, 'VALID')
        return [tf.reshape(sums, [-1, 2 * _ENTITY_WIDTH]), tf.reshape(largest, [-1, _ENTITY_WIDTH])]

    def _tiles(self, grid: Tensor, position: Tensor) -> list[Tensor]:
        """Returns the features of each window of tiles, and the way to the nearest tiles of each kind."""
        features = [nearest_tiles(grid, position, self._tile_kinds)]
        for layer, (radius, _) in zip(self.window_layers, _WINDOWS, strict=True):
            tiles = tf.one_hot(window(grid, position, radius) - 1, self._tile_kinds - 1)  # An unseen tile is all zeros.
            features.append(tf.nn.relu(layer(tf.reshape(tiles, [-1, layer.kernel.shape[0]]))))
        return features


def entity_inputs(rows: Tensor, cell_size: Tensor, within_cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Describes each entity relative to the agent.

    Args:
        rows: [B, N, columns] of the table, the agent's first.
        cell_size: [B, 1], a tile's side in pixels.
        within_cell: [B, 2], where the agent is within its tile, from 0 to 1.

    Returns:
        The [B, N, inputs] description; [B, N] ones, with zeros for padding; and the [B, N] closeness to the agent,
        which is 1 where their boxes touch.
    """
    kind, variant, x, y, width, height, vx, vy, angle, mirrored = tf.unstack(tf.transpose(rows, [2, 0, 1]))
    scale = 1 / cell_size
    is_present = tf.minimum(kind, 1)
    is_agent = np.eye(1, rows.shape[1], dtype=np.float32)
    inputs = []
    gaps = []
    for axis, (centre, size, velocity) in enumerate(((x, width, vx), (y, height, vy))):
        offset = (centre - centre[:, :1]) * scale
        gaps.append(tf.nn.relu(tf.abs(offset) - (size + size[:, :1]) * scale / 2))
        # The agent's own offset is always zero, so its row tells where it is within its tile instead.
        fine_offset = tf.tanh(offset) + is_agent * (2 * within_cell[:, axis, None] - 1)
        inputs += [offset / 6, fine_offset, tf.tanh(gaps[-1]), 2 * velocity * scale, centre * (2 / _FRAME) - 1]
        inputs.append(tf.sqrt(size * scale) / 2)
    closeness = tf.exp(-tf.sqrt(gaps[0] * gaps[0] + gaps[1] * gaps[1]) / 2)
    is_larger = tf.tanh(4 * (width - width[:, :1]) * scale)
    looks_like_agent = 1 - tf.minimum(tf.abs(variant - variant[:, :1]), 1)
    inputs += [closeness, is_larger, looks_like_agent, tf.sin(angle), tf.cos(angle), mirrored, is_present]
    kinds = tf.one_hot(tf.cast(kind, tf.int32), game_state.MAX_ENTITY_KINDS)
    variants = tf.one_hot(tf.cast(variant, tf.int32), _VARIANTS, 0.5, 0.0)
    return tf.concat([tf.transpose(tf.stack(inputs), [1, 2, 0]), kinds, variants], 2), is_present, closeness


def window(grid: Tensor, position: Tensor, radius: int) -> Tensor:
    """Returns the [B, (2 * radius + 1)^2] tiles around each [B, 2] position (x, y), by rows, with 0 beyond the grid."""
    height, width = GRID_SHAPE
    stride = width + 2 * radius
    padded = tf.pad(grid, [[0, 0], [radius, radius], [radius, radius]])
    cell = tf.cast(tf.clip_by_value(position, 0, width - 1), tf.int32)
    steps = np.arange(2 * radius + 1, dtype=np.int32)
    indices = (cell[:, 1] * stride + cell[:, 0])[:, None] + (steps[:, None] * stride + steps).ravel()
    return tf.gather(tf.reshape(padded, [-1, (height + 2 * radius) * stride]), indices, batch_dims=1)


def nearest_tiles(grid: Tensor, position: Tensor, tile_kinds: int) -> Tensor:
    """Returns, for each kind of drawn tile, the way to the nearest ones and their nearness, as [B, 3 * kinds].

    The way is the mean offset of the kind's tiles, weighted by exp(-distance), and zero if there is none. It points to
    a goal that lies outside the windows.
    """
    height, width = GRID_SHAPE
    kinds = tile_kinds - _FIRST_DRAWN_TILE
    tiles = tf.reshape(tf.one_hot(grid - _FIRST_DRAWN_TILE, kinds, axis=1), [-1, kinds * height, width])
    offsets = np.arange(width, dtype=np.float32) + 0.5 - position[:, :, None]  # [B, 2, side]
    weights = tf.exp(-tf.abs(offsets))
    moments = tf.stack([weights, weights * offsets], 3)  # The distance is |dx| + |dy|, so the sums go axis by axis.
    by_row = tf.reshape(tf.matmul(tiles, moments[:, 0]), [-1, kinds, height, 2])
    along_y = moments[:, 1, None]
    total = tf.reduce_sum(by_row[..., 0] * along_y[..., 0], 2) + 1e-25
    dx = tf.reduce_sum(by_row[..., 1] * along_y[..., 0], 2) / total
    dy = tf.reduce_sum(by_row[..., 0] * along_y[..., 1], 2) / total
    return tf.concat([tf.tanh(dx / 3), tf.tanh(dy / 3), tf.tanh(total**0.125)], 1)
