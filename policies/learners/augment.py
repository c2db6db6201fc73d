"""Image augmentation."""

from typing import Any

from ..framework import Tensor, tf


def random_shift(pixels: Tensor, shift: int, generator: Any) -> Tensor:
    """Shifts each frame stack by a random offset, as in DrQ (Kostrikov et al., 2020).

    Args:
        pixels: [B, H, W, C].
        shift: the largest offset along each axis, in pixels. Edge pixels are repeated to fill the gap.
        generator: a `tf.random.Generator`.

    Returns:
        The shifted stacks, with the same shape and dtype.
    """
    for axis in (1, 2):
        side = pixels.shape[axis]
        offsets = generator.uniform([tf.shape(pixels)[0], 1], -shift, shift + 1, tf.int32)
        pixels = tf.gather(pixels, tf.clip_by_value(tf.range(side) + offsets, 0, side - 1), axis=axis, batch_dims=1)
    return pixels


def random_convolution(pixels: Tensor, generator: Any) -> Tensor:
    """Applies one random 3x3 convolution to a whole [B, H, W, C] batch (Lee et al., 2020).

    This changes colours and textures, and keeps shapes. Returns floats from 0 to 255.
    """
    channels = pixels.shape[-1]
    kernel = generator.normal((3, 3, channels, channels), stddev=(9 * channels) ** -0.5)
    return tf.clip_by_value(127.5 + tf.nn.conv2d(tf.cast(pixels, tf.float32) - 127.5, kernel, 1, 'SAME'), 0, 255)
