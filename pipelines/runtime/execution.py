"""Decides where work runs: in worker processes on this machine, or through a Beam runner on a cluster."""

import contextlib
import dataclasses
import os
import pathlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

from ...datagen.core.errors import PixelrollError, require, require_int
from ...datagen.core.progress import Progress
from ...datagen.rendering import gl_switch
from .job import Job, Report, pack
from .pool import Pool
from .process import WorkerProcess

T = TypeVar('T')
_POLL_SECONDS = 5  # How often the progress of a cluster is read from its files.


@dataclasses.dataclass(frozen=True)
class WorkerPartition:
    """The part of the work that one of several independent runs does, such as one task of a Slurm array."""

    worker_id: int = 0
    total_workers: int = 1

    def __post_init__(self) -> None:
        require_int('total_workers', self.total_workers, 1)
        require_int('worker_id', self.worker_id, 0, self.total_workers - 1)

    def of(self, items: Sequence[T]) -> Sequence[T]:
        """Returns the items that belong to this run."""
        return items[self.worker_id :: self.total_workers]

    def check_overwrite(self, overwrite: bool) -> None:
        """Raises UsageError if `overwrite` is asked of one of several runs."""
        require(
            not overwrite or self.total_workers == 1,
            "With `overwrite=True` each worker would erase the others' shards; remove the old dataset first, and leave "
            'it out.',
        )


class Execution:
    """Where work runs. Creating one checks the options and starts nothing, and it can be used any number of times.

    Args:
        num_workers: how many local processes; by default one for each core that this process may use.
        stall_seconds: how long a worker may go without finishing an episode before the run fails.
        beam_arguments: Beam's own options, which may name a cluster's runner.
    """

    def __init__(
        self, num_workers: int | None = None, stall_seconds: float = 600, beam_arguments: Sequence[str] = ()
    ) -> None:
        self._num_workers = usable_cores() if num_workers is None else num_workers
        require_int('num_workers', self._num_workers, 1, 1024)
        require(stall_seconds > 0, f'`stall_seconds` must be above 0; got {stall_seconds}.')
        self._stall_seconds = stall_seconds
        self._spare: WorkerProcess | None = None
        self._runner = _runner(beam_arguments) if beam_arguments else None
        require(
            self.local or num_workers is None,
            '`num_workers` sets the processes of a local run, and has no effect on a cluster. Remove it, and size the '
            'cluster with `beam_options`.',
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stops the process that `call` started, if it is still running."""
        if self._spare:
            self._spare.stop()
            self._spare = None

    @property
    def local(self) -> bool:
        """Whether the workers are on this machine."""
        return self._runner is None or self._runner.local

    def connect(self) -> None:
        """Raises UsageError if the cluster does not answer, where that can be known before the job is sent."""
        if self._runner:
            self._runner.connect()

    def call(self, function: Callable[[Report], T], report: Report = lambda units: None) -> T:
        """Calls a function that loads simulators or policies, without loading them into a user's program.

        A user's program may hold OpenGL or TensorFlow, which crash in one process, or may load either later. So the
        function runs in a worker process, which then becomes the first worker of `run`, with its libraries already
        loaded. The command line and the workers keep OpenGL out of their processes, so they call the function directly.

        Use it inside `with execution:`, which stops that process.

        Args:
            function: takes `report`. It and its result must be picklable.
            report: receives the function's progress.

        Returns:
            The function's result.
        """
        return self._call_in_worker(function, report) if gl_switch.allowed else function(report)

    def prepare(self, function: Callable[[Report], T]) -> T:
        """Like `call`, for a function that `run` will follow.

        Before a local run, even the command line calls it in the first worker, so that the simulator loads only once.
        What the function prints is then not shown.
        """
        return self._call_in_worker(function, lambda units: None) if self.local else self.call(function)

    def run(
        self, job: Job, sizes: Mapping[Any, int], progress: Progress, before: int, finished: Callable[[], Sequence[Any]]
    ) -> None:
        """Does items of a job on the workers, and returns when all are done and the local workers have stopped.

        Args:
            job: the job, which is pickled to each worker.
            sizes: maps each item to do to its size, in the units of `progress`.
            progress: the bar to update.
            before: how many units earlier runs have done.
            finished: returns the items that are done. A cluster's workers have no other way to report progress.
        """
        if not sizes:
            return
        packed = pack(job)
        done = dict.fromkeys(sizes, 0)
        total = before

        def on_progress(item: Any, units: int) -> None:
            nonlocal total
            units = min(units, sizes[item])
            total += units - done[item]
            done[item] = units
            progress.update_to(total)

        def poll() -> None:
            for item in sizes.keys() & finished():
                on_progress(item, sizes[item])

        with contextlib.ExitStack() as stack:
            stack.push(self)
            pool = None
            if self.local:  # Started first, so that the workers load while Beam does.
                size = min(self._num_workers, len(sizes))
                pool = Pool(packed, size, self._stall_seconds, on_progress, [self._spare] if self._spare else [])
                stack.callback(pool.close)
            else:
                stack.enter_context(_repeating(poll))
            names = {item: job.describe(item) for item in sizes}
            if pool and not self._runner and len(names) == 1:  # Nothing to schedule, and Beam takes seconds to load.
                pool.submit(*names.popitem())
                pool.drain()
            else:
                (self._runner or _runner(())).run(packed, names, self._stall_seconds, pool)

    def _call_in_worker(self, function: Callable[[Report], T], report: Report) -> T:
        packed = pack(function)
        self._spare = self._spare or WorkerProcess()
        return self._spare.call(packed, report)


def usable_cores() -> int:
    """Returns how many cores this process may use, given its CPU affinity (Slurm) and its quota (containers)."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, pathlib.Path('/sys/fs/cgroup/cpu.max').read_text().split())
        cores = min(cores, -(-quota // period))
    return cores


def _runner(arguments: Sequence[str]) -> Any:
    from .beam_pipeline import Runner  # Beam takes seconds to load, and a mistyped argument should not wait for it.

    return Runner(arguments)


@contextlib.contextmanager
def _repeating(function: Callable[[], None]) -> Iterator[None]:
    """Calls the function every few seconds, in a thread, while the block runs."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(_POLL_SECONDS):
            with contextlib.suppress(PixelrollError, OSError):  # The workers will report a store that is down.
                function()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
