"""Reads pixelroll datasets. Nothing here imports TensorFlow, Beam, Numba or a simulator until asked to."""

from .reader import Dataset, load

__all__ = ['Dataset', 'load']
