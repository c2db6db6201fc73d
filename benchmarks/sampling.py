"""Times the sampling of uniform batches of 256 transitions from disk: python -m benchmarks.sampling

Each sampler runs in a process of its own, in turns with the others, and is timed in CPU seconds after its first batch.
All files are in the page cache. MINARI_PYTHON names an interpreter with Minari 0.5.4, which can store raw frames but
needs numpy 2.
"""

import json
import os
import pathlib
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks import turns
from pixelroll import datasets
from pixelroll.datasets.storage import store
from pixelroll.datasets.storage.appender import Appender
from pixelroll.datasets.storage.output import Output

SAMPLERS = pathlib.Path(__file__).with_name('samplers.py')
CASES = {
    'starpilot': (['--env_name=procgen-starpilot-200-0', '--policy=random', '--max_timesteps=40000'], 1),
    'bigfish': (['--env_name=procgen-bigfish-200-0', '--policy=random', '--max_timesteps=40000'], 1),
    'walker, hard': (['--env_name=pixels-dm-walker-walk-distractor', '--policy=zoo:best', '--max_timesteps=10000'], 3),
}


def command(*arguments: object, python: str = sys.executable) -> list[object]:
    """Returns the command that runs samplers.py with these arguments. It prints its name, rate and peak memory."""
    return [python, '-P', SAMPLERS, *arguments]


def copy(source: pathlib.Path, format: str, times: int) -> str:
    """Writes the source's episodes `times` over, in shards of the same size, and returns the new dataset's path."""
    manifest, episodes = store.find(source).manifest, datasets.load(source)
    output = Output(str(source.parent), f'{format}_{times}', format, 'png' if format == 'tfrecord' else 'zstd')
    appender = Appender(output.folder(), output.manifest(manifest.schema, None))
    starts = np.cumsum([0, *(shard.episodes for shard in manifest.shards)])
    for index in range(times * len(manifest.shards)):
        shard = index % len(manifest.shards)
        appender.append(episodes[position] for position in range(starts[shard], starts[shard + 1]))
    return appender.finish().path


def main() -> None:
    print('| data | sampler | transitions a CPU-second | ratio to npz | MB | MB at ten times the data |')
    print('|---' * 6 + '|')
    for name, (flags, stack) in CASES.items():
        with tempfile.TemporaryDirectory() as work:
            source, files = pathlib.Path(work, 'source'), pathlib.Path(work, 'episodes')
            generate = ['generate', *flags, '--format=numpy', f'--save_dir={work}', '--name=source']
            subprocess.run(
                [sys.executable, '-P', '-m', 'pixelroll.pipelines', *generate], check=True, stdout=sys.stderr
            )
            files.mkdir()
            for index, episode in enumerate(datasets.load(source)):
                columns = {'action': episode.action, 'reward': episode.reward, 'discount': episode.discount}
                np.savez_compressed(files / f'{index}.npz', pixels=episode.observation['pixels'], **columns)
            minari = command('minari', files, stack, python=os.environ.get('MINARI_PYTHON', sys.executable))
            copies = [copy(source, format, times) for format in ('numpy', 'tfrecord') for times in (1, 10)]
            commands = [command('npz', files, stack), minari, *(command('pixelroll', each, stack) for each in copies)]
            results = [json.loads(each.last_line) for each in turns.run(commands)]
            rows = [results[:1], results[1:2], results[2:4], results[4:]]
            for first, *larger in rows:
                memory = [f'{each["bytes"] / 1e6:.0f}' for each in (first, *larger)] if larger else ['', '']
                rate = [f'{first["rate"]:,.0f}', f'{first["rate"] / rows[0][0]["rate"]:.1f}x']
                print(f'| {" | ".join([f"{name}, stack of {stack}", first["name"], *rate, *memory])} |', flush=True)


if __name__ == '__main__':
    main()
