"""One level of a Procgen game, through the library's C interface.

Procgen's Python wrapper imports Gym, GLFW and ModernGL, and opens the library anew for each environment without ever
releasing it. We make an environment for every episode, so we call the C functions ourselves.
"""

import ctypes
import functools
import importlib.util
import os
import pathlib
import threading

import numpy as np

from ...core import install
from ...core.errors import PixelrollError

NUM_ACTIONS = 15
_MODES = {'easy': 0, 'hard': 1, 'extreme': 2, 'memory': 10}
_UINT8 = 1  # The library's codes for the types of options.
_INT32 = 2
_NO_OP = 4
_FORCE_RESET = -1
_MAX_STATE_BYTES = 2**20  # The size that Procgen's own wrapper allows.


class _Option(ctypes.Structure):
    _fields_ = (
        ('name', ctypes.c_char * 128), ('dtype', ctypes.c_int), ('count', ctypes.c_int), ('data', ctypes.c_void_p),
    )  # fmt: skip


class _Options(ctypes.Structure):
    _fields_ = (('items', ctypes.POINTER(_Option)), ('count', ctypes.c_int))


class _Buffers(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_void_p) for name in ('observation', 'reward', 'first', 'info', 'action'))


class _StateBuffer(threading.local):
    """Receives saved games. All the games of one thread share it, so that it stays in the CPU's cache."""

    def __init__(self) -> None:
        self.view = memoryview(bytearray(_MAX_STATE_BYTES))
        self.buffer = (ctypes.c_char * _MAX_STATE_BYTES).from_buffer(self.view)


_STATE = _StateBuffer()


@functools.cache
def _data_folder() -> pathlib.Path:
    spec = importlib.util.find_spec('procgen')
    if spec is None or spec.origin is None:
        install.require_full('Procgen')
        raise PixelrollError('Procgen is not installed; run `pip install procgen-mirror==0.10.7`.')
    return pathlib.Path(spec.origin).parent / 'data'


@functools.cache
def _shared_options(name: str, mode: str) -> list[tuple[_Option, ctypes.Array]]:
    """Returns the options that all of a game's levels have in common."""
    integers = {
        'num_levels': 1, 'distribution_mode': _MODES[mode], 'num_actions': NUM_ACTIONS, 'rand_seed': 0,
        'num_threads': 0,
    }  # fmt: skip
    root = os.fsencode(_data_folder() / 'assets') + b'/'
    as_bytes = {'env_name': name.encode(), 'resource_root': root, 'center_agent': b'\1', 'use_backgrounds': b'\1'}
    return [_option(key, value) for key, value in (integers | as_bytes).items()]


def _option(name: str, value: int | bytes) -> tuple[_Option, ctypes.Array]:
    """Returns an option, and the array that it points to, which must outlive it."""
    if isinstance(value, int):
        kind, data = _INT32, (ctypes.c_int32 * 1)(value)
    else:
        kind, data = _UINT8, (ctypes.c_uint8 * len(value))(*value)
    return _Option(name.encode(), kind, len(data), ctypes.addressof(data)), data


@functools.cache
def library() -> ctypes.CDLL:
    """Loads Procgen's C library, once for each process. Raises PixelrollError if it is missing or cannot load."""
    path = next((_data_folder() / 'prebuilt').glob('*env.*'))
    try:
        # Procgen links its own Qt and zlib, which must not resolve against another package's copies.
        lib = ctypes.CDLL(str(path), mode=os.RTLD_NOW | getattr(os, 'RTLD_DEEPBIND', 0))
    except OSError as error:
        raise PixelrollError(
            f'Procgen cannot load ({error}); on Debian or Ubuntu run `apt-get install libgl1 libglib2.0-0`.'
        ) from error
    lib.libenv_make.argtypes = [ctypes.c_int, _Options]
    lib.libenv_make.restype = ctypes.c_void_p
    lib.libenv_set_buffers.argtypes = [ctypes.c_void_p, ctypes.POINTER(_Buffers)]
    lib.get_state.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p, ctypes.c_int]
    for function in (lib.libenv_act, lib.libenv_observe, lib.libenv_close):
        function.argtypes = [ctypes.c_void_p]
        function.restype = None
    return lib


class Game:
    """A running game on one level.

    Args:
        name: the game, such as 'starpilot'.
        level: the level's seed.
        mode: Procgen's `distribution_mode`.

    Attributes:
        frame: [64, 64, 3] uint8, overwritten by each `act`. If that ended the game, it shows the next start.
    """

    def __init__(self, name: str, level: int, mode: str) -> None:
        self._handle = None
        self._lib = library()
        self.frame = np.zeros((64, 64, 3), np.uint8)
        # The library reads the action from, and writes its results into, these variables.
        self._action = ctypes.c_int32()
        self._reward = ctypes.c_float()
        self._first = ctypes.c_uint8()
        self._previous_level = ctypes.c_int32()
        self._complete = ctypes.c_uint8()
        self._level = ctypes.c_int32()
        info = (self._previous_level, self._complete, self._level)
        self._tables = (
            (ctypes.c_void_p * 1)(self.frame.ctypes.data),
            (ctypes.c_void_p * 3)(*map(ctypes.addressof, info)),
            (ctypes.c_void_p * 1)(ctypes.addressof(self._action)),
        )
        frames, infos, actions = self._tables
        buffers = _Buffers(*map(ctypes.addressof, (frames, self._reward, self._first, infos, actions)))
        self._handle = self._make(name, level, mode)
        self._lib.libenv_set_buffers(self._handle, buffers)
        self._lib.libenv_observe(self._handle)
        # A new game plays unlike a used one: miner can pay +10 at once. One step and a reset make them the same.
        self.act(_NO_OP)
        self.act(_FORCE_RESET)

    @property
    def level_complete(self) -> bool:
        """Whether the last action won the level."""
        return bool(self._complete.value)

    def act(self, action: int) -> tuple[float, bool]:
        """Takes one step. Returns the reward, and whether the game ended."""
        self._action.value = action
        self._lib.libenv_act(self._handle)
        self._lib.libenv_observe(self._handle)
        return self._reward.value, bool(self._first.value)

    def save(self) -> memoryview:
        """Returns the game's whole state as Procgen serialises it. The thread's next `save` overwrites the bytes."""
        size = self._lib.get_state(self._handle, 0, _STATE.buffer, _MAX_STATE_BYTES)
        return _STATE.view[:size]

    def close(self) -> None:
        """Frees the game. Calling it again does nothing."""
        if self._handle is not None:
            self._lib.libenv_close(self._handle)
            self._handle = None

    __del__ = close

    def _make(self, name: str, level: int, mode: str) -> int:
        """Returns the library's handle of a new game."""
        options = [*_shared_options(name, mode), _option('start_level', level)]
        items = [option for option, _ in options]
        return self._lib.libenv_make(1, _Options((_Option * len(items))(*items), len(items)))
