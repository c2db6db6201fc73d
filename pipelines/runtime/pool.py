"""Supervises worker processes: hands each the next item, retries after a death and gives up on a stall."""

import collections
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing import connection
from typing import Any

from ...datagen.core.errors import PixelrollError
from .quiet import QUIET_SETTINGS
from .worker import Job

ATTEMPTS = 3
WORKER_SETTINGS = {
    **QUIET_SETTINGS,
    'OMP_NUM_THREADS': '1',
    'OPENCV_FOR_THREADS_NUM': '1',
    # Left alone, glibc gives each episode's megabytes back to the kernel, and the next one faults them in again.
    'MALLOC_MMAP_THRESHOLD_': str(32 * 2**20),
    'MALLOC_TRIM_THRESHOLD_': str(128 * 2**20),
}
# Ctrl-C reaches the whole process group. Only the parent acts on it, and then ends the workers.
_START = (
    'import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); '
    'from pixelroll.pipelines.runtime import worker; worker.main(int(sys.argv[1]))'
)


class _Worker:
    def __init__(self, job: Job) -> None:
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in stop)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, '-P', '-c', _START, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=WORKER_SETTINGS | os.environ,
            )
        self.line = connection.Connection(ours.detach())
        self.item: Any = None
        self.ready = False
        self.heard = time.monotonic()
        self.send(sys.path)
        self.send(job)

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # A death shows when its line is next read.
            self.line.send(message)

    def stop(self) -> str:
        """Returns the last line that the process printed."""
        self.line.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=1)
        self.process.kill()
        self.process.wait()
        with self._log:
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2000))
            return ''.join(self._log.read().decode(errors='replace').strip().splitlines()[-1:])


class Pool:
    """Runs in its caller's thread. After an error it is closed, and `error` keeps the cause.

    Args:
        on_progress: takes an item and the units of it that are done; 0 when it has to start again.
    """

    def __init__(
        self, job: Job, size: int, stall_seconds: float, on_progress: Callable[[Any, int], None] | None = None
    ) -> None:
        self.error: BaseException | None = None
        self._job, self._stall_seconds = job, stall_seconds
        self._on_progress = on_progress or (lambda item, done: None)
        self._deaths: collections.Counter[Any] = collections.Counter()
        self._workers = [_Worker(job) for _ in range(size)]

    def submit(self, item: Any) -> None:
        """Returns as soon as a worker has taken the item."""
        self._wait_until(lambda: any(worker.item is None for worker in self._workers))
        self._assign(next(worker for worker in self._workers if worker.item is None), item)

    def drain(self) -> None:
        self._wait_until(lambda: all(worker.item is None for worker in self._workers))

    def close(self) -> None:
        workers, self._workers = self._workers, []
        for worker in workers:
            worker.line.close()  # All at once, so that they leave side by side.
        for worker in workers:
            worker.stop()

    def _assign(self, worker: _Worker, item: Any) -> None:
        worker.item, worker.heard = item, time.monotonic()
        worker.send(item)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        try:
            while not condition():
                self._poll()
        except BaseException as error:
            self.error = error
            self.close()
            raise

    def _poll(self) -> None:
        busy = [worker for worker in self._workers if worker.item is not None]
        began = time.monotonic()
        speaking = connection.wait([worker.line for worker in busy], timeout=0.5)
        now = time.monotonic()
        for worker in busy:
            if worker.line in speaking:
                self._hear(worker)
            elif now - began > 5:  # We were suspended ourselves, as by Ctrl-Z, so its silence means nothing.
                worker.heard = now
            elif now - worker.heard > self._stall_seconds:
                doing = f'on {self._job.describe(worker.item)}' if worker.ready else 'while starting'
                raise PixelrollError(
                    f'A worker stalled {doing}: it finished no episode in {self._stall_seconds:g} seconds. If '
                    'episodes do take that long, raise --stall_seconds.'
                )

    def _hear(self, worker: _Worker) -> None:
        try:
            kind, value = worker.line.recv()
        except (EOFError, OSError):
            self._replace(worker)
            return
        worker.ready, worker.heard = True, time.monotonic()
        if kind == 'error':
            raise value
        if kind == 'progress':
            self._on_progress(worker.item, value)
        elif kind == 'done':
            worker.item = None

    def _replace(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        last_words, item, status = worker.stop(), worker.item, worker.process.returncode
        cause = f'signal {-status}, {signal.strsignal(-status)}' if status < 0 else f'exit status {status}'
        cause += f': {last_words}' if last_words else ''
        if not worker.ready and status > 0:
            raise PixelrollError(f'A worker could not start ({cause}); `pixelroll doctor` checks the installation.')
        self._deaths[item] += 1
        if self._deaths[item] == ATTEMPTS:
            raise PixelrollError(
                f'{ATTEMPTS} workers died on {self._job.describe(item)} ({cause}). If memory ran out, lower '
                '--num_workers.'
            )
        self._on_progress(item, 0)
        self._workers.append(_Worker(self._job))
        self._assign(self._workers[-1], item)
