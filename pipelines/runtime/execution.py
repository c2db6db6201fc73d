"""Runs a job's items through Beam, here or on a cluster, under one progress bar."""

import contextlib
import dataclasses
import os
import pathlib
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from ...datagen.core.errors import PixelrollError, require, require_int
from ...datagen.core.progress import Progress
from .pool import Pool
from .worker import Job

T = TypeVar('T')


@dataclasses.dataclass(frozen=True)
class WorkerPartition:
    """The part of the work that one of several independent runs does."""

    worker_id: int = 0
    total_workers: int = 1

    def __post_init__(self) -> None:
        require_int('total_workers', self.total_workers, 1)
        require_int('worker_id', self.worker_id, 0, self.total_workers - 1)

    def of(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.worker_id :: self.total_workers]

    def check_overwrite(self, overwrite: bool) -> None:
        require(
            not overwrite or self.total_workers == 1,
            "With --overwrite each worker would erase the others' shards; remove the old dataset first, and leave it "
            'out.',
        )


class Execution:
    """Where work runs. Making one checks the options.

    Args:
        num_workers: local processes; by default one for each core that this process may use.
        beam_arguments: Beam's own options, which may name another runner.
    """

    def __init__(
        self, num_workers: int | None = None, stall_seconds: float = 600, beam_arguments: Sequence[str] = ()
    ) -> None:
        self._num_workers = usable_cores() if num_workers is None else num_workers
        require_int('num_workers', self._num_workers, 1, 1024)
        require(stall_seconds > 0, f'stall_seconds must be above 0; got {stall_seconds}.')
        self._stall_seconds = stall_seconds
        self._runner = _runner(beam_arguments) if beam_arguments else None
        require(
            self.local or num_workers is None,
            "--num_workers sets the processes of a local run, and has no effect on a cluster. Remove it; the runner's "
            'own options go after `--`.',
        )

    @property
    def local(self) -> bool:
        return self._runner is None or self._runner.local

    def connect(self) -> None:
        """Raises UsageError if the cluster does not answer, where that can be known before the job is sent."""
        if self._runner:
            self._runner.connect()

    def run(
        self, job: Job, sizes: Mapping[Any, int], progress: Progress, before: int, finished: Callable[[], Sequence[Any]]
    ) -> None:
        """Does the items that are the keys of `sizes`.

        Args:
            sizes: each item's units of progress.
            before: the units that earlier runs did.
            finished: lists the items that are done. Remote workers have no other way to report.
        """
        if not sizes:
            return
        done, total = dict.fromkeys(sizes, 0), before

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
            pool = None
            if self.local:  # Started first, so that the workers load while Beam does.
                pool = Pool(job, min(self._num_workers, len(sizes)), self._stall_seconds, on_progress)
                stack.callback(pool.close)
            else:
                stack.enter_context(_repeating(poll))
            (self._runner or _runner(())).run(secrets.token_hex(8), job, list(sizes), self._stall_seconds, pool)


def usable_cores() -> int:
    """Slurm limits a job by affinity, and containers by a quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, pathlib.Path('/sys/fs/cgroup/cpu.max').read_text().split())
        cores = min(cores, -(-quota // period))
    return cores


def _runner(arguments: Sequence[str]) -> Any:
    from .beam_pipeline import Runner  # Beam takes seconds to load, and a mistyped flag should not wait for it.

    return Runner(arguments)


@contextlib.contextmanager
def _repeating(function: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(5):
            with contextlib.suppress(PixelrollError, OSError):  # The workers will report a store that is down.
                function()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
