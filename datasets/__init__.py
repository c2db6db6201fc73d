"""Reads pixelroll datasets. Nothing here imports TensorFlow, Beam, Numba or a simulator until asked to."""

from ..datagen.returns import lambda_returns, returns_to_go
from .reader import Dataset, load
from .sampling.from_tfds import tfds_transitions

__all__ = ['Dataset', 'lambda_returns', 'load', 'returns_to_go', 'tfds_transitions']
