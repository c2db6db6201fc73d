"""Counts the grid cells of the walker's state space that each of two datasets visits in the same number of steps.

python -m benchmarks.coverage EXPLORED RANDOM
"""

import sys

import numpy as np

from pixelroll import datasets

HEIGHT, PITCH, SPEED = 0.1, np.pi / 6, 0.5  # The sides of a cell, for the torso: in m, radians and m/s forward.


def cells(path: str) -> np.ndarray:
    """Returns [steps, 3]: the cell that each step leads to."""
    state = np.concatenate([episode.observation['state'][1:] for episode in datasets.load(path)])
    if state.shape[1] != 24:
        sys.exit(f'{path} is not of the walker.')
    height, pitch, speed = state[:, 14], np.arctan2(state[:, 1], state[:, 0]), state[:, 16]
    return np.floor(np.stack([height / HEIGHT, pitch / PITCH, speed / SPEED], 1))


def main(explored: str, random: str) -> None:
    both = cells(explored), cells(random)
    steps = min(map(len, both))
    ours, theirs = (len(np.unique(each[:steps], axis=0)) for each in both)
    print(f'In {steps} steps, {explored} visits {ours} cells and {random} {theirs}: {ours / theirs:.2f} times.')


if __name__ == '__main__':
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
