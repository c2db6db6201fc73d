"""Supervises worker processes: hands each the next item, retries after a death and gives up on a stall."""

import collections
import dataclasses
import time
from collections.abc import Callable, Sequence
from multiprocessing import connection
from typing import Any

from ...datagen.core.errors import PixelrollError
from .job import Packed
from .process import WorkerProcess

ATTEMPTS = 3  # How many workers may die on one item before the run fails.
_POLL_SECONDS = 0.5
_SUSPENDED_SECONDS = 5  # A poll that takes this long means that the parent was suspended, as by Ctrl-Z.


@dataclasses.dataclass(eq=False)
class _Worker:
    process: WorkerProcess
    item: Any = None  # None while the worker is idle.
    item_name: str = ''
    ready: bool = False  # Whether it has opened the job.
    last_heard: float = 0.0


class Pool:
    """Worker processes that share the items of one job. It has no thread: it supervises during `submit` and `drain`.

    Args:
        job: the packed job.
        size: how many processes to run.
        stall_seconds: how long a busy worker may report nothing before the run fails.
        on_progress: called with an item and how many of its units are done; with 0 when the item starts again.
        started: processes that are already running. They count towards `size`, and the pool stops them.

    Attributes:
        error: what `submit` or `drain` raised, if either has. The pool is then closed.
    """

    def __init__(
        self,
        job: Packed,
        size: int,
        stall_seconds: float,
        on_progress: Callable[[Any, int], None] | None = None,
        started: Sequence[WorkerProcess] = (),
    ) -> None:
        self.error: BaseException | None = None
        self._job = job
        self._stall_seconds = stall_seconds
        self._on_progress = on_progress or (lambda item, done: None)
        self._deaths: collections.Counter[Any] = collections.Counter()
        self._workers = [_Worker(process) for process in started]
        try:
            while len(self._workers) < size:
                self._workers.append(_Worker(WorkerProcess()))
            # Sending a large job waits for the worker to start, so start all of them first.
            for worker in self._workers:
                worker.process.request('job', job)
        except BaseException:
            self.close()
            raise

    def submit(self, item: Any, name: str) -> None:
        """Waits for an idle worker, and gives it the item. Error messages call the item `name`."""
        self._wait_until(lambda: any(worker.item is None for worker in self._workers))
        idle = next(worker for worker in self._workers if worker.item is None)
        self._assign(idle, item, name)

    def drain(self) -> None:
        """Waits until every submitted item is done."""
        self._wait_until(lambda: all(worker.item is None for worker in self._workers))

    def close(self) -> None:
        """Stops every worker, even in the middle of an item."""
        for worker in self._workers:
            worker.process.connection.close()  # All at once, so that they exit in parallel.
        while self._workers:
            self._workers.pop().process.stop()

    def _assign(self, worker: _Worker, item: Any, name: str) -> None:
        worker.item = item
        worker.item_name = name
        worker.last_heard = time.monotonic()
        worker.process.request('item', item)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        try:
            while not condition():
                self._poll()
        except BaseException as error:
            self.error = error
            self.close()
            raise

    def _poll(self) -> None:
        """Handles one message from each busy worker that has sent one, and checks the others for a stall."""
        busy = [worker for worker in self._workers if worker.item is not None]
        began = time.monotonic()
        readable = connection.wait([worker.process.connection for worker in busy], timeout=_POLL_SECONDS)
        now = time.monotonic()
        for worker in busy:
            if worker.process.connection in readable:
                self._handle_message(worker)
            elif now - began > _SUSPENDED_SECONDS:  # The worker was suspended with us, so its silence means nothing.
                worker.last_heard = now
            elif now - worker.last_heard > self._stall_seconds:
                doing = f'on {worker.item_name}' if worker.ready else 'while starting'
                raise PixelrollError(
                    f'A worker stalled {doing}: it finished no episode in {self._stall_seconds:g} seconds. If '
                    'episodes do take that long, raise `stall_seconds`.'
                )

    def _handle_message(self, worker: _Worker) -> None:
        kind, value = worker.process.receive()
        if kind == 'died':
            self._replace(worker)
            return
        worker.ready = True
        worker.last_heard = time.monotonic()
        if kind == 'progress':
            self._on_progress(worker.item, value)
        elif kind == 'done':
            worker.item = None

    def _replace(self, dead: _Worker) -> None:
        """Gives a dead worker's item to a new worker, unless another attempt is pointless."""
        dead.process.stop()
        self._workers.remove(dead)
        cause = dead.process.cause_of_death()
        if not dead.ready and dead.process.exit_status > 0:
            raise PixelrollError(f'A worker could not start ({cause}); `pixelroll doctor` checks the installation.')
        self._deaths[dead.item] += 1
        if self._deaths[dead.item] == ATTEMPTS:
            raise PixelrollError(
                f'{ATTEMPTS} workers died on {dead.item_name} ({cause}). If memory ran out, lower `num_workers`.'
            )
        self._on_progress(dead.item, 0)
        worker = _Worker(WorkerProcess())
        self._workers.append(worker)
        worker.process.request('job', self._job)
        self._assign(worker, dead.item, dead.item_name)
