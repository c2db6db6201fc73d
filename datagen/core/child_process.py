"""Both ends of a child process whose methods the parent calls, for code that cannot share a process with TensorFlow."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import IO, Any

_PARENT_CHECK_SECONDS = 0.5


class CallFailedError(Exception):
    """A method raised in the child. The message is the child's description of that."""


class ChildEndedError(Exception):
    """The child ended during a call, with the exit `status`. `last_line` is the last that it printed, or ''."""

    def __init__(self, status: int, last_line: str) -> None:
        super().__init__(status, last_line)
        self.status = status
        self.last_line = last_line


class ChildProcess:
    """Runs a module as a program, which must call `serve`. `close()` ends it.

    Args:
        module: the module's full name.
        env: the child's environment variables.
        grace_seconds: how long the child may take to end by itself after `close`, before it is killed.
    """

    def __init__(self, module: str, env: Mapping[str, str], grace_seconds: float = 0) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the child)
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, '-P', '-m', module, str(theirs.fileno()), str(os.getpid())],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
            )
        ours.setblocking(True)
        self._connection = Connection(ours.detach())
        self.close = weakref.finalize(
            self, _stop, self._process, self._connection, self._log, os.getpid(), grace_seconds
        )

    def exchange(self, method: str, *arguments: Any) -> Any:
        """Calls a method in the child and returns its result. Raises `CallFailedError` or `ChildEndedError`."""
        try:
            self._connection.send((method, arguments))
            failure, result = self._connection.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            self._log.seek(0)
            last_line = ''.join(self._log.read().decode(errors='replace').strip().splitlines()[-1:])
            self.close()
            raise ChildEndedError(status, last_line) from None
        except BaseException:  # After an interruption, the next request would get this one's reply.
            self.close()
            raise
        if failure:
            raise CallFailedError(failure)
        return result


def _stop(process: subprocess.Popen[bytes], connection: Connection, log: IO[bytes], owner: int, grace: float) -> None:
    """Closes the connection, which tells the child to end, and kills a child that lingers."""
    connection.close()
    log.close()
    if os.getpid() == owner:  # A forked copy of the parent must leave the child alone.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(timeout=grace)
        process.kill()
        process.wait()


def serve(answer: Callable[[str, tuple[Any, ...]], Any], describe: Callable[[Exception], str]) -> None:
    """In the child, answers the parent's calls until the parent closes the connection or ends.

    Args:
        answer: takes a method's name and its arguments, and returns the result.
        describe: gives the message that the parent gets for an error of `answer`.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group; the parent acts on it.
    connection, parent = Connection(int(sys.argv[1])), int(sys.argv[2])
    # The socket alone would not show the parent's death if a fork of the parent still held it.
    while os.getppid() == parent:
        if not connection.poll(_PARENT_CHECK_SECONDS):
            continue
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            reply = None, answer(method, arguments)
        except Exception as error:  # The parent raises it.
            reply = describe(error), None
        connection.send(reply)
