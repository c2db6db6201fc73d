"""Times `pixelroll generate` against hand-written loops: python -m benchmarks.generate [SECTION ...]

The sections are walker, starpilot, bare, overhead, start, scaling, memory, vd4rl and growth. All but scaling run on one
core. `generate` is timed as a whole command, start-up and packaging included, in the CPU seconds of all its processes.
The baselines are timed in their steady state, which favours them, and in turns with `generate`.
"""

import functools
import json
import math
import os
import pathlib
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import psutil

from benchmarks import turns
from pixelroll import datasets
from pixelroll.datasets.formats import FORMATS
from pixelroll.pipelines.benchmarking import named
from pixelroll.pipelines.runtime.process import WORKER_SETTINGS

PIXELROLL = [sys.executable, '-P', '-m', 'pixelroll.pipelines']
WALKER = '--env_name=pixels-dm-walker-walk-distractor'
STARPILOT = '--env_name=procgen-starpilot-200-0'
_IMPORT_CATALOG = 'from pixelroll.pipelines import catalog; from pixelroll.pipelines.runtime.execution import Execution'
CORES = sorted(os.sched_getaffinity(0))


class Run(NamedTuple):
    """The measurements of one `generate` command. `worker_bytes` is the peak memory of its largest worker.

    A command that ran in turns with others has only the first three.
    """

    steps: int
    bytes: int
    cpu_seconds: float
    wall_seconds: float = math.nan
    worker_bytes: int = 0

    @property
    def step_seconds(self) -> float:
        return self.cpu_seconds / self.steps


def generate(folder: pathlib.Path, *flags: str, workers: int = 1) -> Run:
    """Runs `pixelroll generate` on as many cores as it has workers, measures it and removes the dataset."""
    command = _command(folder, 'timed', flags, workers)
    os.sched_setaffinity(0, CORES[-workers:])
    cpu_before = _children_cpu()
    began = time.perf_counter()
    peak = 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while True:
        try:
            errors = process.communicate(timeout=0.25)[1]
            break
        except subprocess.TimeoutExpired:
            peak = max(peak, *map(_peak_memory, process.children()), 0)
    cpu = _children_cpu() - cpu_before
    wall = time.perf_counter() - began
    os.sched_setaffinity(0, CORES[-1:])
    if process.returncode:
        raise RuntimeError(errors.decode())
    return Run(*_measure_and_remove(folder / 'timed'), cpu, wall, peak)


def _command(folder: pathlib.Path, name: str, flags: Sequence[str], workers: int) -> list[str]:
    return [*PIXELROLL, 'generate', *flags, f'--save_dir={folder}', f'--name={name}', f'--num_workers={workers}']


def _measure_and_remove(dataset: pathlib.Path) -> tuple[int, int]:
    """Returns a dataset's steps and bytes, and removes it."""
    measured = (
        datasets.load(dataset).num_steps,
        sum(each.stat().st_size for each in dataset.rglob('*') if each.is_file()),
    )
    shutil.rmtree(dataset)
    return measured


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _peak_memory(process: psutil.Process) -> int:
    try:
        return 1024 * int(pathlib.Path(f'/proc/{process.pid}/status').read_text().partition('VmHWM:')[2].split()[0])
    except (OSError, IndexError):  # It has just ended.
        return 0


def child_command(module: str, call: str) -> list[str]:
    """Returns the command that prints, as JSON, the result of a call such as `run(5000)` in a module of benchmarks/.

    OpenGL and TensorFlow cannot share a process, so each baseline has its own, with a worker's environment variables.
    """
    program = f'import json; from benchmarks import {module} as it; print(json.dumps(it.{call}))'
    return ['env', *(f'{name}={value}' for name, value in WORKER_SETTINGS.items()), sys.executable, '-c', program]


def in_child(module: str, call: str) -> Any:
    """Returns the result of `child_command`."""
    return json.loads(subprocess.check_output(child_command(module, call)).splitlines()[-1])


def compare(folder: pathlib.Path, baseline: list[str], *jobs: Sequence[str]) -> tuple[Any, list[Run]]:
    """Runs a `child_command` in turns with a `generate` for each job's flags. Returns its result, and their runs."""
    commands = [_command(folder, f'timed{index}', flags, workers=1) for index, flags in enumerate(jobs)]
    plain, *ours = turns.run([baseline, *commands])
    runs = [Run(*_measure_and_remove(folder / f'timed{index}'), each.cpu_seconds) for index, each in enumerate(ours)]
    return json.loads(plain.last_line), runs


@functools.cache
def walker_policy(folder: pathlib.Path) -> str:
    """Returns the folder of an untrained SAC policy with the default pixel network. Training would not slow it."""
    flags = ['--algo_name=sac', WALKER, '--max_timesteps=10', '--eval_episodes=1', f'--save_dir={folder}/walker']
    subprocess.run([*PIXELROLL, 'train', *flags], check=True, stdout=subprocess.DEVNULL)
    return f'{folder}/walker'


def _ratio_row(name: str, baseline: float, ours: Run) -> list[str]:
    return [name, f'{1000 * baseline:.3f}', f'{1000 * ours.step_seconds:.3f}', f'{baseline / ours.step_seconds:.1f}x']


def walker(folder: pathlib.Path) -> Iterator[list[str]]:
    """Yields the table that compares `generate` with a loop that renders through OpenGL."""
    yield ['walker, hard distractors, 50,000 steps', 'plain loop, ms a step', 'generate, ms a step', 'ratio']
    policy = walker_policy(folder)
    for task, dynamic in (('stand', False), ('walk', False), ('run', True)):
        env_name = f'pixels-dm-walker-{task}-distractor'
        baseline = child_command('plain_loops', f'control({env_name!r}, {policy!r}, {dynamic}, {str(folder)!r})')
        flags = (f'--env_name={env_name}', f'--policy={policy}', f'--dynamic={dynamic}', '--max_timesteps=50000')
        plain, runs = compare(folder, baseline, *((*flags, f'--format={format}') for format in FORMATS))
        for format, ours in zip(FORMATS, runs, strict=True):
            yield _ratio_row(f'{task}, {"dynamic" if dynamic else "static"}, {format}', plain[format], ours)


def starpilot(folder: pathlib.Path) -> Iterator[list[str]]:
    """Yields the table that compares `generate` with a TF-Agents loop and with `np.savez_compressed`."""
    yield ['starpilot', 'baseline, ms a step', 'generate, ms a step', 'ratio']
    in_child('tf_agents_loop', f'prepare({str(folder)!r})')
    baseline = child_command('tf_agents_loop', f'run({str(folder)!r}, 30000) / 30000')
    seconds, (ours,) = compare(folder, baseline, (STARPILOT, '--policy=zoo:best', '--max_timesteps=200000'))
    yield _ratio_row('zoo policy to TFRecord, 200,000 steps, against TF-Agents', seconds, ours)
    baseline = child_command('plain_loops', f'procgen_npz(150000, {str(folder)!r})')
    flags = (STARPILOT, '--policy=random', '--format=numpy', '--max_timesteps=1000000')
    (seconds, size), (ours,) = compare(folder, baseline, flags)
    yield _ratio_row('random policy to numpy, 1,000,000 steps, against savez_compressed', seconds, ours)
    yield [
        'the same, bytes a step',
        f'{size:,.0f}',
        f'{ours.bytes / ours.steps:,.0f}',
        f'{size * ours.steps / ours.bytes:.1f}x',
    ]


def bare(folder: pathlib.Path) -> Iterator[list[str]]:
    """Yields the table that compares `generate` with Procgen's own environment, which stores nothing."""
    yield [
        'random actions, 500,000 steps',
        'simulator, ms a step',
        'generate to numpy, ms a step',
        'share of its speed',
    ]
    for game in ('bigfish', 'dodgeball', 'starpilot'):
        baseline = child_command('plain_loops', f'procgen_bare({game!r}, 1000000)')
        flags = (f'--env_name=procgen-{game}-200-0', '--policy=random', '--format=numpy', '--max_timesteps=500000')
        seconds, (ours,) = compare(folder, baseline, flags)
        yield [*_ratio_row(game, seconds, ours)[:-1], f'{seconds / ours.step_seconds:.0%}']


def overhead(folder: pathlib.Path) -> Iterator[list[str]]:
    """Yields the table that compares a worker's whole step with the sum of its parts."""
    parts = ('simulator', 'renderer', 'network', 'codec')
    yield ['ms a step', *parts, 'whole step', 'whole / sum']
    cases = {
        'walker, hard dynamic': (WALKER, walker_policy(folder)),
        'finger, hard dynamic': ('--env_name=pixels-dm-finger-spin-distractor', 'zoo:best'),
        'starpilot': (STARPILOT, 'zoo:best'),
    }
    for name, (flag, policy) in cases.items():
        for format in FORMATS:
            times = in_child(
                'step_parts', f'measure({flag.partition("=")[2]!r}, {policy!r}, {format!r}, {str(folder)!r})'
            )
            cells = [f'{1000 * times[part]:.3f}' for part in (*parts, 'whole')]
            yield [f'{name}, {format}', *cells, f'{times["whole"] / sum(times[part] for part in parts):.2f}x']


def start(folder: pathlib.Path) -> Iterator[list[str]]:
    """Yields the table that compares a whole command of one episode with an import. Each is the median of nine runs."""

    def importing() -> float:
        before = _children_cpu()
        subprocess.run([sys.executable, '-c', 'import dm_control.suite'], check=True, stderr=subprocess.DEVNULL)
        return _children_cpu() - before

    yield ['one episode, to TFRecord', 'importing dm_control, s', 'generate, s', 'ratio']
    for task in ('cartpole-swingup', 'cheetah-run', 'walker-walk'):
        flags = (f'--env_name=pixels-dm-{task}', '--num_episodes=1')
        pairs = [(importing(), generate(folder, *flags).cpu_seconds) for _ in range(9)]
        baseline, ours = map(statistics.median, zip(*pairs, strict=True))
        yield [task, f'{baseline:.2f}', f'{ours:.2f}', f'{ours / baseline:.1f}x']


def scaling(folder: pathlib.Path) -> Iterator[list[str]]:
    """Yields the table that compares one worker with two."""
    yield ['walker, hard dynamic, 200,000 steps', 'one worker', 'two workers', 'ratio']
    flags = (WALKER, f'--policy={walker_policy(folder)}', '--dynamic', '--max_timesteps=200000')
    one, two = (generate(folder, *flags, workers=workers) for workers in (1, 2))
    for name, pair in (('wall', (one.wall_seconds, two.wall_seconds)), ('CPU', (one.cpu_seconds, two.cpu_seconds))):
        yield [f'{name} seconds', *(f'{seconds:.1f}' for seconds in pair), f'{pair[0] / pair[1]:.2f}x']


def memory(folder: pathlib.Path) -> Iterator[list[str]]:
    """Yields the table of a worker's peak memory at two dataset sizes."""
    yield ["a worker's peak memory", 'episodes', 'MB', 'MB at ten times the episodes', 'growth']
    dynamic = (WALKER, f'--policy={walker_policy(folder)}', '--dynamic')
    cases = {
        'walker, hard dynamic, tfrecord': (10, dynamic),
        'walker, hard dynamic, numpy': (10, (*dynamic, '--format=numpy')),
        'starpilot, tfrecord': (100, (STARPILOT, '--policy=zoo:best')),
    }
    for name, (count, flags) in cases.items():
        few, many = (generate(folder, *flags, f'--num_episodes={size}').worker_bytes for size in (count, 10 * count))
        yield [name, str(count), f'{few / 1e6:.0f}', f'{many / 1e6:.0f}', f'{many / few - 1:+.0%}']


def vd4rl(folder: pathlib.Path) -> Iterator[list[str]]:
    """Yields the table of the time to build each of the catalogue's V-D4RL datasets."""
    yield ['dataset, as numpy shards', 'CPU seconds']
    total = 0.0
    for name, full_name in named.find('vd4rl').datasets.items():
        build = f'catalog.locate({full_name!r}, {str(folder / "vd4rl")!r}, Execution(1))'
        before = _children_cpu()
        subprocess.run([sys.executable, '-P', '-c', f'{_IMPORT_CATALOG}; {build}'], check=True, capture_output=True)
        seconds = _children_cpu() - before
        total += seconds
        shutil.rmtree(folder / 'vd4rl')
        yield [name, f'{seconds:.0f}']
    yield ['all ten', f'{total:.0f}']


def growth(folder: pathlib.Path) -> Iterator[list[str]]:
    """Yields the table of the time and the memory at a usual dataset's size, and at ten times that."""
    yield ['cheetah-run, zoo:state, numpy', 'CPU seconds', 'ms a step', "the worker's peak MB"]
    for steps in (100_000, 1_000_000):
        flags = ('--env_name=pixels-dm-cheetah-run', '--action_repeat=2', '--format=numpy', f'--max_timesteps={steps}')
        run = generate(folder, *flags)
        cells = f'{run.cpu_seconds:.0f}', f'{1000 * run.step_seconds:.3f}', f'{run.worker_bytes / 1e6:.0f}'
        yield [f'{steps:,} steps', *cells]


def main() -> None:
    functions = (walker, starpilot, bare, overhead, start, scaling, memory, vd4rl, growth)
    sections = {section.__name__: section for section in functions}
    if not set(sys.argv[1:]) <= sections.keys():
        sys.exit(__doc__)
    os.sched_setaffinity(0, CORES[-1:])
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or sections:
            for index, row in enumerate(sections[name](pathlib.Path(folder))):
                print(f'| {" | ".join(row)} |' + ('' if index else f'\n|{" --- |" * len(row)}'), flush=True)
            print()


if __name__ == '__main__':
    main()
