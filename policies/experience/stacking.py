"""Gathers frames into stacks with Numba. With numpy, this would take about as long as the update itself."""

import numba
import numpy as np


def stack_frames(frames: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns [B, H, W, 3K] stacks, given [R, H, W, 3] frames and the [B, K] indices of the frames in each stack."""
    count, height, width, _ = frames.shape
    batch, depth = rows.shape
    stacks = np.empty((batch, height, width, 3 * depth), np.uint8)  # numpy's allocator reuses pages; Numba's does not.
    _interleave(frames.reshape(count, -1), rows, stacks.reshape(batch, -1))
    return stacks


@numba.njit(nogil=True)
def _interleave(frames: np.ndarray, rows: np.ndarray, stacks: np.ndarray) -> None:
    batch, depth = rows.shape
    for sample in range(batch):
        for slot in range(depth):
            frame, stack = frames[rows[sample, slot]], stacks[sample]
            for pixel in range(len(frame) // 3):
                for channel in range(3):
                    # Unsigned indices spare the check for negative ones.
                    stack[np.uint64(3 * (pixel * depth + slot) + channel)] = frame[np.uint64(3 * pixel + channel)]
