"""Measures a merge's CPU time and peak memory at two sizes: python -m benchmarks.merge [EPISODES]

It generates EPISODES (by default 20) random and as many expert episodes of cartpole at 84x84, and stores copies that
have ten times as many. Each merge takes all of the random episodes and the better half of the expert's, and runs in a
process of its own.
"""

import dataclasses
import json
import pathlib
import re
import subprocess
import sys
import tempfile
import time

import numpy as np

from pixelroll import datasets

POLICIES = {'random': 'random', 'expert': 'zoo:state'}
# The format of the sources, and that of the merge.
CASES = [('tfrecord', 'tfrecord'), ('numpy', 'numpy'), ('tfrecord', 'numpy')]


def measure(random: str, expert: str, format: str, save_dir: str) -> None:
    """Merges the two datasets in this process, and prints the result's size and what making it took."""
    if format == 'tfrecord':
        import tensorflow_datasets as tfds  # It writes the metadata, and loading it takes the same time at any size.

        tfds.features.Image(shape=(1, 1, 3))
    began = time.process_time()
    experts = datasets.load(expert)
    better = experts.select(min_return=float(np.median(experts.returns)))
    merged = datasets.merge([random, better], name='merged', save_dir=save_dir, format=format, episodes_per_shard=10)
    seconds = time.process_time() - began
    # Unlike getrusage, this peak does not include the memory of the process that started this one.
    peak = re.findall(r'VmHWM:\s+(\d+) kB', pathlib.Path('/proc/self/status').read_text())[0]
    size = sum(shard['bytes'] for shard in merged.manifest['shards'])
    found = {'episodes': len(merged), 'steps': merged.num_steps, 'bytes': size, 'seconds': seconds}
    print(json.dumps(found | {'memory': int(peak) * 1024}))


def enlarged(source: pathlib.Path, format: str, times: int) -> str:
    """Stores the source's episodes `times` over, and returns the path. Other seeds keep the copies distinct."""
    dataset = datasets.load(source)
    episodes = (
        dataclasses.replace(episode, metadata={**episode.metadata, 'seed': episode.metadata['seed'] + (copy << 32)})
        for copy in range(times)
        for episode in dataset
    )
    name = f'{source.name}_{format}_{times}'
    return datasets.write(episodes, name=name, save_dir=source.parent, format=format, episodes_per_shard=10).path


def main(episodes: int) -> None:
    print('| sources | merge | episodes | MB written | steps a CPU-second | peak MB of memory |')
    print('|---' * 6 + '|')
    with tempfile.TemporaryDirectory() as work:
        for name, policy in POLICIES.items():
            flags = [f'--policy={policy}', f'--num_episodes={episodes}', f'--save_dir={work}', f'--name={name}']
            generate = ['generate', '--env_name=pixels-dm-cartpole-swingup', '--format=numpy', *flags]
            subprocess.run(
                [sys.executable, '-P', '-m', 'pixelroll.pipelines', *generate], check=True, stdout=sys.stderr
            )
        sources = {
            (format, times): [enlarged(pathlib.Path(work, name), format, times) for name in POLICIES]
            for format in ('tfrecord', 'numpy')
            for times in (1, 10)
        }
        for source_format, format in CASES:
            for times in (1, 10):
                with tempfile.TemporaryDirectory() as save_dir:
                    arguments = ['--measure', *sources[source_format, times], format, save_dir]
                    found = json.loads(subprocess.check_output([sys.executable, '-P', __file__, *arguments]))
                row = [source_format, format, f'{found["episodes"]:,}', f'{found["bytes"] / 1e6:,.0f}']
                row += [f'{found["steps"] / found["seconds"]:,.0f}', f'{found["memory"] / 1e6:,.0f}']
                print(f'| {" | ".join(row)} |', flush=True)


if __name__ == '__main__':
    if sys.argv[1:2] == ['--measure']:
        measure(*sys.argv[2:])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 20)
