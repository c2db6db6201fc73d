"""The one function that Python calls, and the cache of its machine code."""

import contextlib
import fcntl
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from .mipmap import TEXTURE
from .records import MJ_CAMERA, MJ_GEOM, MJ_LIGHT, SETTINGS, STAGE
from .staging import can_draw, set_stage
from .tiles import draw_labels, draw_pixels


def _draw(
    stages: np.ndarray,
    settings: np.ndarray,
    geoms: np.ndarray,
    lights: np.ndarray,
    eyes: np.ndarray,
    texels: np.ndarray,
    textures: np.ndarray,
    sky_texels: np.ndarray,
    sky: np.ndarray,
    pixels: np.ndarray,
    labels: np.ndarray,
) -> bool:
    """Fills `pixels` and, unless it is empty, `labels`. Returns False, with neither touched, if it cannot."""
    if not can_draw(settings[0], geoms, lights, eyes[0], textures):
        return False
    stage = stages[0]
    stage.texel_address = texels.ctypes.data
    set_stage(stage, settings[0], geoms, lights, eyes, textures)
    draw_pixels(stage, settings[0], np.int64(sky_texels.ctypes.data), sky[0], pixels)
    if len(labels):
        draw_labels(stage, labels)
    return True


def _signature() -> tuple[Any, ...]:
    records = [(dtype, 1) for dtype in (STAGE, SETTINGS, MJ_GEOM, MJ_LIGHT, MJ_CAMERA)]
    mipmap = [(np.dtype(np.uint8), 2), (TEXTURE, 1)]
    images = [(np.dtype(np.uint8), 3), (np.dtype(np.uint8), 2)]
    return tuple(numba.types.Array(numba.from_dtype(dtype), rank, 'C') for dtype, rank in records + 2 * mipmap + images)


def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.glob('*.py')):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def load() -> Callable[..., bool]:
    """Returns the compiled _draw, from the cache if it is there."""
    # Numba notices edits only to this file, but it names a cache entry after the function.
    _draw.__qualname__ = f'draw_{_source_digest()}'
    options: Any = {'error_model': 'numpy', '_nrt': False, 'nogil': True, 'no_cfunc_wrapper': True}
    try:
        draw = numba.njit(cache=True, **options)(_draw)
    except RuntimeError:  # Neither this folder nor the user's cache folder can be written.
        draw = numba.njit(**options)(_draw)
    # Of several workers that start together, one compiles while the others wait. Locking needs no right to write.
    with open(__file__, 'rb') as lock:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        draw.compile(_signature())
    draw.disable_compile()
    return draw
