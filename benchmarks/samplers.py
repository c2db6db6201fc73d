"""Times one sampler, for `benchmarks.sampling`: python samplers.py KIND PATH FRAME_STACK

The baselines load whole episodes, as their formats require, and each only once for a batch.
"""

import inspect
import json
import pathlib
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

BATCH, SECONDS = 256, 4


def by_episodes(lengths: list[int], load: Callable[[list[int]], Iterator[tuple]], stack: int) -> Iterator[list]:
    """Yields uniform batches from a format that reads whole episodes. `load` yields those at some indices."""
    rng, starts = np.random.default_rng(0), np.cumsum([0, *lengths])
    while True:
        numbers = rng.integers(starts[-1], size=BATCH)
        episodes, rows = np.searchsorted(starts, numbers, side='right') - 1, []
        distinct = np.unique(episodes).tolist()
        for index, (frames, *columns) in zip(distinct, load(distinct), strict=True):
            for step in numbers[episodes == index] - starts[index]:
                ages = np.arange(stack)[::-1]
                seen = [np.concatenate(frames[np.maximum(step + ahead - ages, 0)], -1) for ahead in (0, 1)]
                rows.append([*seen, *(column[step] for column in columns)])
        yield [np.array(column) for column in zip(*rows, strict=True)]


def npz(folder: pathlib.Path, stack: int) -> tuple[str, Iterator]:
    """Returns the name and the batches of a sampler that reads one compressed npz file per episode."""
    paths = sorted(folder.glob('*.npz'))

    def load(indices: list[int]) -> Iterator[tuple]:
        for index in indices:
            with np.load(paths[index]) as file:
                yield tuple(file[name] for name in ('pixels', 'action', 'reward', 'discount'))

    return 'an npz for each episode', by_episodes([len(np.load(path)['reward']) for path in paths], load, stack)


def minari(folder: pathlib.Path, stack: int) -> tuple[str, Iterator]:
    """Converts the npz files to Minari, and returns the name and the batches of a sampler that reads it."""
    import gymnasium
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    raw = 'jpeg_encoding' in inspect.signature(MinariStorage.new).parameters
    storage, lengths = None, []
    for path in sorted(folder.glob('*.npz')):
        file = dict(np.load(path))
        frames = gymnasium.spaces.Box(0, 255, file['pixels'].shape[1:], np.uint8)
        actions = gymnasium.spaces.Box(-1, 15, file['action'].shape[1:], file['action'].dtype.type)
        storage = storage or MinariStorage.new(
            folder / 'data', frames, actions, **{'jpeg_encoding': False} if raw else {}
        )
        ended = file['discount'] == 0
        storage.update_episodes(
            [EpisodeBuffer(None, None, None, file['pixels'], file['action'], file['reward'], ended, ended)]
        )
        lengths.append(len(ended))
    storage.update_metadata({'dataset_id': 'timed-v0', 'minari_version': minari.__version__})
    dataset = minari.MinariDataset(storage)

    def load(indices: list[int]) -> Iterator[tuple]:
        for each in dataset.iterate_episodes(indices):
            yield each.observations, each.actions, each.rewards, each.terminations

    return f'Minari {minari.__version__}, {"raw frames" if raw else "JPEG"}', by_episodes(lengths, load, stack)


def pixelroll(folder: pathlib.Path, stack: int) -> tuple[str, Iterator]:
    """Returns the name and the batches of `Dataset.transitions`."""
    from pixelroll import datasets

    dataset = datasets.load(folder)
    return f'pixelroll, {dataset.manifest["format"]}', dataset.transitions(BATCH, stack)


def main() -> None:
    sampler = {each.__name__: each for each in (npz, minari, pixelroll)}[sys.argv[1]]
    name, batches = sampler(pathlib.Path(sys.argv[2]), int(sys.argv[3]))
    next(batches)
    start, count = time.process_time(), 0
    while (seconds := time.process_time() - start) < SECONDS:
        next(batches)
        count += BATCH
    # ru_maxrss would count the parent's memory at the fork.
    peak = int(pathlib.Path('/proc/self/status').read_text().partition('VmHWM:')[2].split()[0])
    print(json.dumps({'name': name, 'rate': count / seconds, 'bytes': 1024 * peak}))


if __name__ == '__main__':
    main()
