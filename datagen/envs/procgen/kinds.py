"""The kinds of entities and tiles that each game shows, with the types that Procgen's source gives them.

Types that look the same share a kind. A type that is not listed is left out of the game state: it is invisible, such as
the barriers at which coinrun's enemies turn, or a fading trail behind another entity. A kind with no type is an
indicator that the game paints over the frame.

Datasets and policies store a kind's position, so add a new kind at the end.
"""

import functools
from typing import NamedTuple

import numpy as np

HIDDEN = 1023  # A type that no game has, and the largest that the lookup tables take.
_EXPLOSION = 54
_WALL = 51

_ENTITIES: dict[str, dict[str, tuple[int, ...]]] = {
    'bigfish': {'fish': (2,)},
    'bossfight': {
        'bullet': (1, 6), 'boss': (2,), 'shield': (3,), 'enemy_bullet': (4,), 'meteor': (7,),
        'explosion': (_EXPLOSION,),
    },
    'caveflyer': {
        'goal': (1,), 'meteor': (2,), 'target': (3,), 'bullet': (4,), 'enemy': (5,), 'explosion': (_EXPLOSION,),
    },
    'chaser': {'star': (2,), 'weak_enemy': (3,), 'egg': (4,), 'enemy': (6,)},
    'climber': {'star': (1,), 'enemy': (5,)},
    'coinrun': {'saw': (2,), 'enemy': (5,), 'crate': (20,)},
    'dodgeball': {
        'wall': (1,), 'ball': (3,), 'enemy': (4,), 'closed_door': (5,), 'enemy_ball': (6,), 'open_door': (7,),
    },
    'fruitbot': {
        'wall': (1,), 'key': (3,), 'food': (4,), 'fruit': (7,), 'door': (10,), 'lock': (11,), 'present': (12,),
    },
    'heist': {'door': (1,), 'key': (2,), 'gem': (9,), 'held_key': ()},
    'jumper': {'carrot': (1,), 'spike': (2,), 'compass': (), 'distance_bar': (), 'air_jump': ()},
    'leaper': {'log': (1,), 'car': (4,), 'finish': (5,)},
    'maze': {},
    'miner': {'exit': (6,)},
    'ninja': {'mushroom': (1,), 'star': (7,), 'explosion': (_EXPLOSION,), 'charge_bar': ()},
    'plunder': {
        'bullet': (1,), 'target': (2,), 'panel': (6,), 'ship': (7,), 'explosion': (_EXPLOSION,), 'time_bar': (),
        'progress_bar': (),
    },
    'starpilot': {
        'bullet': (1,), 'enemy_bullet': (2,), 'turret_bullet': (3,), 'enemy': (4, 8), 'meteor': (5,), 'cloud': (6,),
        'turret': (7,), 'finish': (9,), 'explosion': (_EXPLOSION,),
    },
}  # fmt: skip
_TILES: dict[str, dict[str, tuple[int, ...]]] = {
    'caveflyer': {'wall': (8,)},
    'chaser': {'wall': (5,), 'orb': (1002,)},
    'climber': {'wall': (15, 16)},
    'coinrun': {'wall': (15, 16), 'lava': (17, 18), 'coin': (1,)},
    'dodgeball': {'wall': (10,)},
    'fruitbot': {'wall': (2,)},
    'heist': {'wall': (_WALL,)},
    'jumper': {'wall': (6, 7)},
    'leaper': {'road': (2,), 'water': (3,)},
    'maze': {'wall': (_WALL,), 'cheese': (2,)},
    'miner': {'wall': (10,), 'boulder': (1, 3), 'diamond': (2, 4), 'dirt': (9,)},
    'ninja': {'wall': (20,), 'bomb': (6, 14)},
}


class Kinds(NamedTuple):
    """What the numbers in a game's state stand for.

    Attributes:
        entities: the name of each value in the first column of `entities`.
        tiles: the name of each value in `grid`.
    """

    entities: tuple[str, ...]
    tiles: tuple[str, ...]


@functools.cache
def kinds_of(game: str) -> Kinds:
    """Returns the names of a game's kinds of entities and tiles."""
    return Kinds(('padding', 'agent', 'first_cell', *_ENTITIES[game]), ('unseen', 'empty', *_TILES.get(game, ())))


def lookup_tables(game: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kind of each of Procgen's types, for entities and for tiles. Unlisted ones are padding and empty."""
    names = kinds_of(game)
    entities = np.zeros(HIDDEN + 1, np.uint8)
    for name, types in ({'agent': (0,)} | _ENTITIES[game]).items():
        entities[list(types)] = names.entities.index(name)
    tiles = np.full(HIDDEN + 1, names.tiles.index('empty'), np.uint8)
    for name, types in _TILES.get(game, {}).items():
        tiles[list(types)] = names.tiles.index(name)
    return entities, tiles
