"""Runs a `Session` in a child process, for an environment that renders with OpenGL.

Mesa's OpenGL crashes a process that has also loaded TensorFlow, as training and some policies do. As a program, this
module is that child, and its argument is its socket's descriptor.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from multiprocessing.connection import Connection
from typing import IO, Any

from ...core.errors import PixelrollError, UsageError, describe
from . import registration
from .session import Facts, Session, Step

_PARENT_CHECK_SECONDS = 0.5


class ChildSession:
    """Has the arguments and methods of `Session`, and runs them in a process of its own."""

    def __init__(self, env_name: str, frame_shape: tuple[int, int] | None = None, render: bool = False) -> None:
        self._name = env_name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the child)
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, '-P', '-m', __name__, str(theirs.fileno())],
                env=registration.child_settings(),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
            )
        ours.setblocking(True)
        self._connection = Connection(ours.detach())
        self.close = weakref.finalize(self, _stop, self._process, self._connection, self._log, os.getpid())
        self._call('open', sys.path, env_name, frame_shape, render)

    def facts(self) -> Facts:
        return self._call('facts')

    def start(self, seed: int, new_instance: bool, frames: bool = True) -> Step:
        return self._call('start', seed, new_instance, frames)

    def step(self, action: Any, repeat: int, frames: bool = True) -> Step:
        return self._call('step', action, repeat, frames)

    def _call(self, method: str, *arguments: Any) -> Any:
        if not self.close.alive:
            raise UsageError(f'{self._name} has been closed; make it again.')
        try:
            self._connection.send((method, arguments))
            failure, result = self._connection.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            self._log.seek(0)
            last_line = ''.join(self._log.read().decode(errors='replace').strip().splitlines()[-1:])
            self.close()
            raise PixelrollError(
                f'The process of {self._name} ended with status {status} ({last_line or "no message"}); `pixelroll '
                'doctor` checks OpenGL.'
            ) from None
        except BaseException:  # After an interruption, the next request would get this one's reply.
            self.close()
            raise
        if failure:
            raise UsageError(failure)
        return result


def _stop(process: subprocess.Popen[bytes], connection: Connection, log: IO[bytes], owner: int) -> None:
    """Closes the connection, which tells the child to close its environment, and kills a child that lingers."""
    connection.close()
    log.close()
    if os.getpid() == owner:  # A forked copy of the parent must leave the child alone.
        try:
            process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _serve(connection: Connection) -> None:
    """Answers each (method, arguments) request with (error message, result), until the parent closes or ends."""
    parent = os.getppid()
    session = None
    while os.getppid() == parent:
        if not connection.poll(_PARENT_CHECK_SECONDS):
            continue
        try:
            method, arguments = connection.recv()
        except EOFError:
            break
        reply = None, None
        try:
            if method == 'open':
                sys.path[:] = arguments[0]
                session = Session(*arguments[1:])
            else:
                reply = None, getattr(session, method)(*arguments)
        except Exception as error:  # The parent raises it.
            reply = str(error) if isinstance(error, PixelrollError) else describe(error), None
        connection.send(reply)
    if session:
        session.close()


if __name__ == '__main__':
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group; the parent acts on it.
    _serve(Connection(int(sys.argv[1])))
