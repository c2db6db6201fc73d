"""Importing this registers `pixelroll_dmc` and `pixelroll_procgen` with TFDS."""

from .builders import PixelrollDmc, PixelrollProcgen

__all__ = ['PixelrollDmc', 'PixelrollProcgen']
