"""Real servers on loopback, started and ended by the tests."""

import contextlib
import socket
import subprocess
import sys
import threading

from tests import support

# Left alone, Dask finds its own address by pointing a socket at a public one.
_DASK = (
    "import distributed.utils as u; u.get_ip.__defaults__ = ('127.0.0.1', 9); from dask.__main__ import main; main()"
)
_ON_LOOPBACK = ['--host=127.0.0.1', '--no-dashboard', '--dashboard-address=127.0.0.1:0']


def free_port():
    with socket.create_server(('127.0.0.1', 0)) as probe:
        return probe.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(('127.0.0.1', port)) == 0


@contextlib.contextmanager
def running(arguments, env, cwd):
    process = subprocess.Popen([sys.executable, '-P', *arguments], env=support.CHILD_ENV | env, cwd=cwd)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def dask_scheduler(env, cwd):
    """Yields its address."""
    port = free_port()
    with running(['-c', _DASK, 'scheduler', f'--port={port}', *_ON_LOOPBACK], env, cwd):
        support.wait_for(lambda: answers(port))
        yield f'tcp://127.0.0.1:{port}'


@contextlib.contextmanager
def dask_cluster(env, cwd):
    """Yields Beam's options for it, and its two workers."""
    with dask_scheduler(env, cwd) as address:
        worker = ['-c', _DASK, 'worker', address, '--nthreads=1', '--no-nanny', *_ON_LOOPBACK]
        with running(worker, env, cwd) as first, running(worker, env, cwd) as second:
            yield ('--', '--runner=DaskRunner', f'--dask_client_address={address}'), [first, second]


class Relay:
    """A TCP relay that can go away and come back. moto keeps objects in memory, so it cannot itself be restarted.

    `received` lists the size of each piece that the server has sent.
    """

    def __init__(self, target):
        self.port, self._target, self._sockets = free_port(), target, []
        self.received = []

    def open(self):
        listener = socket.create_server(('127.0.0.1', self.port))
        self._sockets.append(listener)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def close(self):
        while self._sockets:
            with contextlib.suppress(OSError), self._sockets.pop(0) as each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(('127.0.0.1', self._target))
                self._sockets += pair
                for arguments in ((*pair, []), (*pair[::-1], self.received)):
                    threading.Thread(target=self._copy, args=arguments, daemon=True).start()

    @staticmethod
    def _copy(source, sink, sizes):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                sizes.append(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
