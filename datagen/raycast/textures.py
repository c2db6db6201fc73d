"""A model's own textures, as mipmaps."""

from typing import Any

import numpy as np

from ..mujoco_import import mujoco
from . import mipmap

_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
_FROM_SRGB = np.round(255 * _LINEAR).astype(np.uint8)


def skybox_id(model: Any) -> int | None:
    """Returns the texture that MuJoCo draws as the sky."""
    found = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
    return int(found[0]) if len(found) else None


class Atlas:
    """Some of a model's textures in one array, built on first use: the sky takes 20 MB, and distractors replace it."""

    def __init__(self, model: Any, texture_ids: list[int | None]) -> None:
        """An id of None, or a texture that is not opaque RGB, gets a layout with no levels."""
        self._model, self._ids = model, texture_ids
        self._sources: list[np.ndarray] = []
        self._mipmap: mipmap.Mipmap | None = None
        self._checked = False

    def invalidate(self) -> None:
        """Has the next `get` look for changes to the model's texels, which is too slow to do for every frame."""
        self._checked = False

    def get(self) -> mipmap.Mipmap:
        if self._mipmap is None or not (self._checked or self._unchanged()):
            self._sources = [self._image(texture).copy() for texture in self._ids]
            self._mipmap = self._build()
        self._checked = True
        return self._mipmap

    def _unchanged(self) -> bool:
        return all(np.array_equal(self._image(id_), old) for id_, old in zip(self._ids, self._sources, strict=True))

    def _image(self, texture: int | None) -> np.ndarray:
        if texture is None:
            return np.empty((0, 0, 0), np.uint8)
        model = self._model
        shape = int(model.tex_height[texture]), int(model.tex_width[texture]), int(model.tex_nchannel[texture])
        return model.tex_data[model.tex_adr[texture] :][: np.prod(shape)].reshape(shape)

    def _build(self) -> mipmap.Mipmap:
        layouts, parts, total = np.zeros(max(len(self._ids), 1), mipmap.TEXTURE), [np.empty((0, 4), np.uint8)], 0
        for slot, (texture, image) in enumerate(zip(self._ids, self._sources, strict=True)):
            if image.shape[2] < 3 or (image[..., 3:] < 255).any():
                continue
            image = np.ascontiguousarray(image[..., :3])
            is_cube = bool(self._model.tex_type[texture] != mujoco.mjtTexture.mjTEXTURE_2D)
            if not is_cube and self._model.tex_colorspace[texture] == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB:
                image = _FROM_SRGB[image]
            faces = np.split(image, 6) if is_cube and image.shape[0] != image.shape[1] else [image]
            texels, layout = mipmap.build(faces, is_cube)
            layouts[slot] = layout[0]
            layouts['start'][slot] += total
            parts.append(texels)
            total += len(texels)
        return mipmap.Mipmap(np.concatenate(parts), layouts)
