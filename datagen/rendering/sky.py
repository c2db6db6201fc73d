"""An image that replaces a model's skybox."""

import numpy as np

from ..core.errors import require
from .raycast import mipmap


class Sky:
    """A square image for all six sides of the skybox, with the mipmaps that the ray caster needs.

    Args:
        image: [S, S, 3] uint8 RGB, row 0 at the top. It is kept, not copied, and must not change afterwards.
    """

    def __init__(self, image: np.ndarray) -> None:
        square = image.ndim == 3 and image.shape[0] == image.shape[1] > 0 and image.shape[2] == 3
        require(
            square and image.dtype == np.uint8,
            f'A sky must be a square RGB image of uint8; got shape {image.shape} of {image.dtype}.',
        )
        self.image = np.ascontiguousarray(image)
        self.mipmap = mipmap.build([self.image], is_cube=True)

    @property
    def nbytes(self) -> int:
        """The memory that the image and its mipmaps take."""
        return self.image.nbytes + self.mipmap.texels.nbytes
