"""The parent's handle on one worker process. worker.py describes the messages between the two."""

import contextlib
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection
from typing import Any

from ...datagen.core.errors import PixelrollError
from .job import Packed, Report
from .quiet import QUIET_SETTINGS

WORKER_SETTINGS = {
    **QUIET_SETTINGS,
    'OMP_NUM_THREADS': '1',
    'OPENCV_FOR_THREADS_NUM': '1',
    # By default glibc returns each episode's memory to the kernel, and the next episode pays page faults to get it.
    'MALLOC_MMAP_THRESHOLD_': str(32 * 2**20),
    'MALLOC_TRIM_THRESHOLD_': str(128 * 2**20),
}
# Ctrl-C, and Jupyter's interrupt, reach the whole process group. Only the parent acts on them, and ends the workers.
_PROGRAM = (
    'import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); '
    'from pixelroll.pipelines.runtime import worker; worker.main(int(sys.argv[1]))'
)
_OUTPUT_TAIL_BYTES = 2000


class WorkerProcess:
    """A new Python interpreter that runs worker.py. Call `stop` when it is no longer needed.

    Unlike `multiprocessing`, it neither forks the caller nor imports the caller's script. So it works in a notebook
    and in a script with no main guard, whatever threads and libraries the caller holds.

    Attributes:
        connection: the parent's end of the socket between the two.
    """

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        self.connection = Connection(ours.detach())
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed in stop)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, '-P', '-c', _PROGRAM, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env=WORKER_SETTINGS | os.environ,
            )
        self._last_line = ''
        self._send(sys.path)

    def request(self, kind: str, value: Any) -> None:
        """Sends the worker one of the requests that worker.py lists."""
        self._send((kind, value))

    def receive(self) -> tuple[str, Any]:
        """Waits for the worker's next message and returns it, or ('died', None).

        Raises:
            PixelrollError: the worker reported an error.
        """
        try:
            kind, value = self.connection.recv()
        except (EOFError, OSError):
            return 'died', None
        if kind == 'error':
            raise value.error()
        return kind, value

    def call(self, function: Packed, report: Report) -> Any:
        """Has the worker call a packed function and returns the result, passing on its progress and log messages."""
        self.request('call', function)
        while True:
            kind, value = self.receive()
            if kind == 'done':
                return pickle.loads(value)
            if kind == 'progress':
                report(value)
            elif kind == 'log':
                logger_name, level, message = value
                logging.getLogger(logger_name).log(level, '%s', message)
            else:
                self.stop()
                raise PixelrollError(
                    f'A worker died ({self.cause_of_death()}); `pixelroll doctor` checks the installation.'
                )

    def stop(self) -> None:
        """Ends the process, by force if it has not exited a second after its connection closed."""
        if self._output.closed:
            return
        self.connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=1)
        self._process.kill()
        self._process.wait()
        with self._output:
            self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _OUTPUT_TAIL_BYTES))
            lines = self._output.read().decode(errors='replace').strip().splitlines()
        self._last_line = lines[-1] if lines else ''

    @property
    def exit_status(self) -> int:
        """The stopped process's exit status; the negative of the signal's number if a signal ended it."""
        return self._process.returncode

    def cause_of_death(self) -> str:
        """Returns the stopped process's signal or exit status, with the last line that it printed."""
        status = self.exit_status
        cause = f'signal {-status}, {signal.strsignal(-status)}' if status < 0 else f'exit status {status}'
        return f'{cause}: {self._last_line}' if self._last_line else cause

    def _send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # If the worker has died, the next `receive` says so.
            self.connection.send(message)
