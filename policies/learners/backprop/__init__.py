"""Trains small residual networks on one CPU core, with hand-written gradients and Numba kernels.

On networks this small, TensorFlow spends most of an update outside the matrix products, even under XLA.
"""
