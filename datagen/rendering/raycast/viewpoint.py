"""Checks of the arguments that both renderers take."""

import numbers
from typing import Any

from ...core.errors import UsageError, require, require_int
from ..mujoco_import import mujoco

MAX_SIZE = 4096
MAX_LABELS = 255


def check_size(size: Any) -> tuple[int, int]:
    """Returns an image's (height, width), given as such a pair or as the side of a square.

    Raises:
        UsageError: unless each is a whole number from 1 to MAX_SIZE.
    """
    height, width = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    return _check_side(height), _check_side(width)


def _check_side(side: Any) -> int:
    side = int(side) if isinstance(side, numbers.Integral) and not isinstance(side, bool) else side
    require_int('The image size', side, 1, MAX_SIZE)
    return side


def find_camera(model: Any, camera_id: Any) -> int:
    """Returns the index of a camera given by index or name; -1 is the free camera."""
    names = [mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_CAMERA, index) for index in range(model.ncam)]
    if isinstance(camera_id, str) and camera_id in names:
        return names.index(camera_id)
    if (
        isinstance(camera_id, numbers.Integral)
        and not isinstance(camera_id, bool)
        and -1 <= int(camera_id) < len(names)
    ):
        return int(camera_id)
    known = ['-1 (free)'] + [f'{index} ({name})' if name else str(index) for index, name in enumerate(names)]
    raise UsageError(f'camera_id must be one of {", ".join(known)}; got {camera_id!r}.')


def check_labels(model: Any) -> None:
    """Raises UsageError if the model has more geoms, sites and tendons than a uint8 mask can label."""
    count = model.ngeom + model.nsite + model.ntendon
    require(
        count <= MAX_LABELS,
        f'A mask has room for {MAX_LABELS} geoms, sites and tendons, and this model has {count}; leave out `masks`.',
    )


def check_skybox(has_skybox: bool) -> None:
    """Raises UsageError if the model has no skybox on which to show a background."""
    require(has_skybox, 'This model has no skybox to show a background on; give it a texture of type "skybox".')
