"""Checks the game state against Procgen's own drawing: edit a saved game, let Procgen draw it, and compare frames."""

import ctypes
import functools

import numpy as np
import pytest

from pixelroll.datagen.core import game_state
from pixelroll.datagen.core.game_state import FIRST_CELL_ROW, Column
from pixelroll.datagen.envs.procgen import kinds, procgen_game, saved_game
from pixelroll.datagen.envs.procgen.state_reader import StateReader
from pixelroll.datagen.envs.procgen.suite import PROCGEN_GAMES, PROCGEN_MODES

CASES = [(game, mode) for mode, games in PROCGEN_MODES.items() for game in games]
SPACE = 100  # Procgen's empty tile.
# The positions of fields among an entity's 31 numbers, from entity.cpp.
TYPE, ALPHA = 6, 25
NEVER_DRAWN = {'vx': 2, 'vy': 3, 'vrot': 14, 'fire_time': 16, 'spawn_time': 17, 'expire_time': 19, 'health': 26}


@functools.cache
def painter(game, mode):
    return procgen_game.Game(game, 0, mode)


class Moment:
    """A saved game, with its frame and its game state."""

    def __init__(self, game, mode, data):
        self.game, self.mode, self.data = game, mode, bytearray(data)
        self.saved = saved_game.parse(memoryview(self.data))
        self.numbers = self.saved.entities.view(np.float32).reshape(-1, 31)
        end = len(self.data) - len(self.saved.own)
        cells = np.frombuffer(self.data, np.int32, self.saved.cells.size, end - self.saved.cells.nbytes)
        self.cells = cells.reshape(self.saved.cells.shape)

    def copy(self):
        return Moment(self.game, self.mode, self.data)

    @functools.cached_property
    def frame(self):
        game = painter(self.game, self.mode)
        procgen_game.library().set_state(ctypes.c_void_p(game._handle), 0, bytes(self.data), len(self.data))
        return game.frame.copy()

    @functools.cached_property
    def state(self):
        return StateReader(self.game, self.mode).read(memoryview(self.data.copy()), first=True)

    def rows(self, name):
        table = self.state['entities']
        return table[table[:, Column.KIND] == kinds.kinds_of(self.game).entities.index(name)]

    def changed_pixels(self, other):
        return (self.frame != other.frame).any(axis=2)


def play(game, mode, steps, level=0):
    """Yields the running game after each of some random steps, and whether that frame starts an episode."""
    running = procgen_game.Game(game, level, mode)
    yield running, True
    rng = np.random.default_rng(level)
    for action in rng.integers(15, size=steps // 4).repeat(4):
        yield running, running.act(int(action))[1]


@functools.cache
def moments(game, mode):
    return [
        Moment(game, mode, running.save())
        for level in (1, 2, 5)
        for step, (running, _) in enumerate(play(game, mode, 120, level))
        if step % 40 == 39
    ]


def box(row, margin):
    """Returns the mask of the pixels whose centres lie within `margin` of a row's box."""
    centres = np.arange(64) + 0.5
    across = np.abs(centres - row[Column.X]) <= row[Column.WIDTH] / 2 + margin
    down = np.abs(centres - row[Column.Y]) <= row[Column.HEIGHT] / 2 + margin
    return down[:, None] & across


def same_state(first, second):
    return all(np.array_equal(first.state[key], second.state[key]) for key in game_state.KEYS)


@pytest.mark.parametrize(('game', 'mode'), CASES)
def test_the_table_lists_the_entities_that_procgen_draws_where_it_draws_them(game, mode):
    lookup = kinds.lookup_tables(game)[0]
    listed = drawn = unseen = missed = 0
    for moment in map(Moment.copy, moments(game, mode)):
        moment.numbers[lookup[moment.saved.entities['type']] == 0, ALPHA] = 0  # A bullet's trail would stand in for it.
        for index, entity in enumerate(moment.saved.entities):
            if not lookup[entity['type']]:
                continue
            transparent, removed = moment.copy(), moment.copy()
            transparent.numbers[index, ALPHA] = 0
            pixels = moment.changed_pixels(transparent)
            if index:
                removed.saved.entities['type'][index] = kinds.HIDDEN
                others = set(map(bytes, removed.state['entities']))
                rows = [row for row in moment.state['entities'] if bytes(row) not in others]
            else:
                rows = [moment.state['entities'][0]]
            listed += bool(rows)
            drawn += pixels.any()
            unseen += bool(rows) and not pixels.any()
            missed += not rows and pixels.sum() > 16
            if rows and pixels.any():
                # A turned sprite pokes out of its box, and coinrun and leaper draw the agent taller than it is.
                margin = 1 + 0.25 * rows[0][Column.WIDTH : Column.HEIGHT + 1].max()
                margin += 4 * (index == 0 and game in ('coinrun', 'leaper'))
                assert not (pixels & ~box(rows[0], margin)).any(), (index, rows[0])
    assert listed >= 0.85 * drawn > 0
    assert unseen <= 0.05 * listed  # A sprite's transparent rim, or one that several others cover together.
    assert missed <= 0.01 * drawn


@pytest.mark.parametrize(('game', 'mode'), CASES)
def test_the_grid_holds_the_tiles_that_procgen_draws_where_it_draws_them(game, mode):
    names = kinds.kinds_of(game).tiles
    lookup = kinds.lookup_tables(game)[1]
    for moment in moments(game, mode)[::3]:
        table, grid = moment.state['entities'], moment.state['grid']
        x, y, side = table[FIRST_CELL_ROW, [Column.X, Column.Y, Column.WIDTH]]
        rows, columns = (np.floor((np.arange(64) + 0.5 - start) / side + 0.5).astype(int) for start in (y, x))
        tiles = np.pad(grid, 1)[np.ix_(rows + 1, columns + 1)]  # The kind of tile at each pixel.
        assert (tiles > 0).mean() > 0.9
        last_row, last_column = np.argwhere(grid).max(axis=0)
        assert max(y + (last_row - 0.5) * side, x + (last_column - 0.5) * side) < 64

        empty = moment.copy()
        empty.cells[:] = SPACE
        empty.numbers[:, ALPHA] = 0
        assert set(np.unique(empty.state['grid'])) <= {0, 1, 2}  # Only the walls around the level remain.
        for kind in range(2, len(names)):
            only = empty.copy()
            only.cells[:] = np.where(lookup[moment.cells] == kind, moment.cells, SPACE)
            pixels = only.changed_pixels(empty)
            near = np.any([np.roll(tiles == kind, (dy, dx), (0, 1)) for dy in (-1, 0, 1) for dx in (-1, 0, 1)], axis=0)
            assert not (pixels & ~near & (tiles > 0))[2:-2, 2:-2].any(), names[kind]
            for row, column in np.argwhere((grid == kind) & (empty.state['grid'] == 1)):
                inside = pixels[np.ix_(rows == row, columns == column)]
                assert inside.any() or inside.size < 0.8 * side**2 or game == 'jumper', (names[kind], row, column)
        unlisted = empty.copy()
        unlisted.cells[:] = np.where(lookup[moment.cells] == 1, moment.cells, SPACE)
        assert not unlisted.changed_pixels(empty).any()


@pytest.mark.parametrize(('game', 'mode'), CASES)
def test_what_the_frame_does_not_show_changes_nothing(game, mode):
    rng = np.random.default_rng(0)
    for moment in moments(game, mode)[::2]:
        other = moment.copy()
        others = other.numbers[1:]  # The agent's velocity chooses its sprite.
        others[:, list(NEVER_DRAWN.values())] = rng.uniform(-9, 9, (len(others), len(NEVER_DRAWN)))
        other.saved.entities['age'] += 7
        unit, left, top = other.saved.camera
        height, width = other.cells.shape
        x, y = np.arange(width) * unit - left, top - np.arange(height) * unit
        is_far = ((y < -1) | (y > 65 + unit))[:, None] | ((x < -1 - unit) | (x > 65))
        other.cells[is_far] = rng.choice(np.unique(other.cells), is_far.sum())
        for entity in other.saved.entities[2 if game == 'jumper' else 1 :]:  # The compass points at the carrot.
            x, y = entity['x'] * unit - left, top - entity['y'] * unit
            is_on_key_ring = game == 'heist' and entity['type'] == 11
            if not is_on_key_ring and max(abs(x - 32), abs(y - 32)) > 34 + 1.5 * unit * max(entity['rx'], entity['ry']):
                entity['x'] = entity['y'] = -500
        assert not moment.changed_pixels(other).any()
        assert same_state(moment, other)


@pytest.mark.parametrize(
    ('game', 'kind', 'off', 'on'),
    [  # The positions of fields are counted from the end, where a marker follows them.
        ('bossfight', 'shield', {-11: 0}, {-11: 1}),
        ('chaser', 'weak_enemy', {-6: 52 - 75}, {-6: 52 - 74}),  # A star weakens the enemies for 75 steps.
        ('dodgeball', 'open_door', {-3: 1}, {-3: 0}),
        ('heist', 'held_key', {-2: 0}, {-2: 1}),
        ('jumper', 'air_jump', {-7: 0, -5: 0}, {-7: -1, -5: 0}),
        ('ninja', 'charge_bar', {-3: 0}, {-3: np.float32(0.75).view(np.int32)}),
        ('plunder', 'progress_bar', {-8: 0}, {-8: 7}),
        ('plunder', 'time_bar', {-6: 0}, {-6: np.float32(0.4).view(np.int32)}),
    ],
)
def test_a_games_own_fields_change_the_table_where_they_change_the_frame(game, kind, off, on):
    running = next(running for step, (running, _) in enumerate(play(game, 'hard', 52, 2)) if step == 52)
    before, after = (Moment(game, 'hard', running.save()) for _ in range(2))
    for moment, fields in ((before, off), (after, on)):
        np.frombuffer(moment.saved.own, np.int32)[list(fields)] = list(fields.values())
    rows = after.rows(kind)
    assert len(rows) > len(before.rows(kind))
    pixels = before.changed_pixels(after)
    assert pixels.any()
    assert not (pixels & ~np.any([box(row, 1.5) for row in rows], axis=0)).any()
    if kind.endswith('_bar'):
        assert np.array_equal(pixels, box(rows[0], 0))


def test_the_compass_shows_no_more_than_its_pixels():
    for moment in moments('jumper', 'easy'):
        yellow = (moment.frame == (252, 186, 3)).all(axis=2)
        (compass,) = moment.rows('compass')
        for bar in moment.rows('distance_bar'):
            assert yellow[box(bar, 0)].all()
            assert not yellow[int(bar[Column.Y]), int(bar[Column.X] + bar[Column.WIDTH] / 2)]
        x = compass[Column.X] + 5 * np.cos(compass[Column.ANGLE])
        y = compass[Column.Y] + 5 * np.sin(compass[Column.ANGLE])
        assert yellow[int(y) - 1 : int(y) + 2, int(x) - 1 : int(x) + 2].any()
        assert moment.state['grid'][1:3, 9:12].min() == 0  # The compass covers a tile.
    assert not len(moments('jumper', 'memory')[0].rows('compass'))


def test_the_exit_is_hidden_under_a_boulder():
    moment = moments('miner', 'easy')[0].copy()
    door = moment.saved.entities[1]
    for tile, count in ((SPACE, 1), (1, 0)):
        moment.cells[int(door['y']), int(door['x'])] = tile
        assert len(moment.copy().rows('exit')) == count


@pytest.mark.parametrize('game', ['chaser', 'starpilot', 'bossfight', 'leaper'])
def test_a_velocity_leads_back_to_the_last_frame(game):
    """These games do not scroll, so an entity was where its velocity says, unless it has only now appeared."""
    reader = StateReader(game, 'hard')
    moving = 0
    last = None
    for running, first in play(game, 'hard', 200, level=2):
        table = reader.read(running.save(), first)['entities']
        velocity = table[:, Column.VX : Column.VY + 1]
        assert not (first and velocity.any())
        for row in table[velocity.any(axis=1)]:
            if np.abs(row[Column.X : Column.Y + 1] - 32).max() + row[Column.WIDTH : Column.HEIGHT + 1].max() < 26:
                moving += 1
                start = row[Column.X : Column.Y + 1] - row[Column.VX : Column.VY + 1]
                assert np.abs(last[:, Column.X : Column.Y + 1] - start).max(axis=1).min() < 1e-3
        last = table
    assert moving > 100


def test_a_full_table_keeps_the_nearest_entities():
    moment = moments('bigfish', 'easy')[0]
    count = 100
    entities = np.repeat(moment.numbers[:1], 1 + count, axis=0)
    entities[:, :2] = 1, 10
    entities[:, 4:6] = 0.5
    entities[1:, 0] = 3 + 0.15 * np.random.default_rng(0).permutation(count)
    entities[1:, TYPE].view(np.int32)[:] = 2
    start = moment.data.index(moment.numbers.tobytes())
    length = np.int32(len(entities)).tobytes()
    data = moment.data[: start - 4] + length + entities.tobytes() + moment.data[start + moment.numbers.nbytes :]
    table = Moment('bigfish', 'easy', data).state['entities']
    assert table[:, Column.KIND].tolist() == [1, 2] + [3] * 62
    np.testing.assert_allclose(table[2:, Column.X], (3 + 0.15 * np.arange(62)) * 64 / 20, rtol=1e-5)


def test_every_games_kinds_fit_the_network():
    assert max(len(kinds.kinds_of(game).entities) for game in PROCGEN_GAMES) == game_state.MAX_ENTITY_KINDS
