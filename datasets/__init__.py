"""Reads, samples, merges and writes datasets. TensorFlow, Beam, Numba, matplotlib and simulators load only on use."""

from ..datagen.core.episode import Episode
from ..datagen.core.returns import lambda_returns, returns_to_go
from .exchange.merging import merge
from .exchange.writing import write
from .reading.reader import Dataset, load
from .reading.sampling.from_tfds import tfds_transitions

__all__ = ['Dataset', 'Episode', 'lambda_returns', 'load', 'merge', 'returns_to_go', 'tfds_transitions', 'write']
