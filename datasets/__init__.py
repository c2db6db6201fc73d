"""Reads pixelroll datasets. Nothing here imports TensorFlow, Beam, Numba or a simulator until asked to."""

from ..datagen.core.returns import lambda_returns, returns_to_go
from .reading.reader import Dataset, load
from .reading.sampling.from_tfds import tfds_transitions

__all__ = ['Dataset', 'lambda_returns', 'load', 'returns_to_go', 'tfds_transitions']
