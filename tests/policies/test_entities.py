"""The encoder of Procgen's game state, against plain loops."""

import numpy as np

from pixelroll.datagen.core import game_state
from pixelroll.policies.learners import entities


def random_grids():
    rng = np.random.default_rng(0)
    return rng.integers(4, size=(3, 25, 25), dtype=np.int32), np.float32([[0.2, 24.9], [12.5, 3.5], [24.0, 0.0]])


def test_a_window_is_centred_on_the_agents_tile():
    grids, positions = random_grids()
    for grid, (x, y), found in zip(grids, positions.astype(int), entities.window(grids, positions, 2), strict=True):
        np.testing.assert_array_equal(found, np.pad(grid, 2)[y : y + 5, x : x + 5].ravel())


def test_the_way_to_a_far_tile_points_at_it():
    grid = np.ones((1, 25, 25), np.int32)
    grid[0, 1, 22] = 3  # Kind 2 is absent.
    found = entities.nearest_tiles(grid, np.float32([[20.5, 18.5]]), 4)[0]
    np.testing.assert_allclose(found, np.tanh([0, 2 / 3, 0, -17 / 3, 0, np.exp(-19 / 8)]), atol=1e-3)


def test_the_features_follow_the_entities_but_not_their_order():
    table = np.zeros(game_state.ENTITIES_SHAPE, np.float32)
    table[:4, :6] = [1, 0, 30, 30, 4, 4], [2, 0, 2, 2, 4, 4], [3, 1, 40, 30, 4, 4], [4, 0, 10, 50, 8, 2]
    swapped, moved, fewer = table[[0, 1, 3, 2, *range(4, 64)]], table.copy(), table.copy()
    moved[2, game_state.Column.X] = 20
    fewer[3] = 0
    grid = random_grids()[0][0]
    packed = np.array([game_state.pack({'entities': each, 'grid': grid}) for each in (table, swapped, moved, fewer)])
    encoder = entities.GameStateEncoder(np.random.default_rng(0), tile_kinds=4)
    features = encoder(packed).numpy()
    assert features.shape == (4, encoder.size)
    np.testing.assert_allclose(features[1], features[0], atol=1e-6)
    assert np.abs(features[2:] - features[0]).max(axis=1).min() > 0.01
