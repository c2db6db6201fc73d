"""Image augmentation."""

from typing import Any

from ..framework import Tensor, tf


def random_shift(pixels: Tensor, shift: int, generator: Any) -> Tensor:
    """Moves each [H, W, C] stack of a batch by up to `shift` pixels either way, and repeats the edge into the gap."""
    for axis in (1, 2):
        side = pixels.shape[axis]
        offsets = generator.uniform([tf.shape(pixels)[0], 1], -shift, shift + 1, tf.int32)
        pixels = tf.gather(pixels, tf.clip_by_value(tf.range(side) + offsets, 0, side - 1), axis=axis, batch_dims=1)
    return pixels
