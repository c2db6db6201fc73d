"""Importing this registers `pixelroll_dmc` and `pixelroll_procgen` with TFDS."""

from ...datagen.core import install as _install

_install.require_full('The TFDS catalogue')

from .builders import PixelrollDmc, PixelrollProcgen  # noqa: E402

__all__ = ['PixelrollDmc', 'PixelrollProcgen']
