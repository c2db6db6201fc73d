"""Converts a MuJoCo model's textures to mipmaps."""

import dataclasses
import functools
from typing import Any

import google_crc32c
import numpy as np

from ..mujoco_import import mujoco
from . import mipmap

_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
_FROM_SRGB = np.round(255 * _LINEAR).astype(np.uint8)


def skybox_id(model: Any) -> int | None:
    """Returns the id of the texture that MuJoCo renders as the sky, or None if there is none."""
    found = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
    return int(found[0]) if len(found) else None


def atlas(model: Any, texture_ids: list[int | None]) -> mipmap.Mipmap:
    """Returns some of a model's textures in one array, with a layout for each id.

    An id of None, or a texture that is not opaque RGB, gets a layout with no levels. Models with the same textures
    share the result: the suite's sky takes 20 MB.
    """
    return _build(tuple(None if texture is None else _describe(model, texture) for texture in texture_ids))


@dataclasses.dataclass(frozen=True)
class _Texture:
    """A texture as a cache key: it is compared by its checksum, not by its texels."""

    image: np.ndarray = dataclasses.field(compare=False)
    shape: tuple[int, ...]
    checksum: int
    is_cube: bool
    is_srgb: bool


def _describe(model: Any, texture: int) -> _Texture:
    shape = int(model.tex_height[texture]), int(model.tex_width[texture]), int(model.tex_nchannel[texture])
    image = model.tex_data[model.tex_adr[texture] :][: np.prod(shape)].reshape(shape)
    is_cube = int(model.tex_type[texture]) != mujoco.mjtTexture.mjTEXTURE_2D
    is_srgb = int(model.tex_colorspace[texture]) == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB
    return _Texture(image, shape, google_crc32c.value(image), is_cube, is_srgb and not is_cube)


@functools.lru_cache(maxsize=4)
def _build(textures: tuple[_Texture | None, ...]) -> mipmap.Mipmap:
    """Packs the textures' mipmaps into one array."""
    layouts = np.zeros(len(textures), mipmap.TEXTURE)
    parts = [np.empty((0, 4), np.uint8)]
    total = 0
    for slot, texture in enumerate(textures):
        if texture is None or texture.shape[2] < 3 or (texture.image[..., 3:] < 255).any():
            continue
        image = np.ascontiguousarray(_FROM_SRGB[texture.image[..., :3]] if texture.is_srgb else texture.image[..., :3])
        faces = np.split(image, 6) if texture.is_cube and image.shape[0] != image.shape[1] else [image]
        texels, layout = mipmap.build(faces, texture.is_cube)
        layouts[slot] = layout[0]
        layouts['start'][slot] += total
        parts.append(texels)
        total += len(texels)
    return mipmap.Mipmap(np.concatenate(parts), layouts)
