"""The program of a worker process. It does what its parent asks, and exits as soon as the connection closes.

Messages are (kind, value) pairs. The parent sends its `sys.path` first, and then:

    ('job', Packed)     open this job; answered by ('ready', None)
    ('item', item)      do one item of the job; answered by any number of ('progress', units), then ('done', None)
    ('call', Packed)    call this function; answered by any number of 'progress' and 'log' messages, then
                        ('done', its pickled result)

Any of them may be answered by ('error', Failure), after which the worker exits.
"""

import contextlib
import logging
import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import cloudpickle

from ...datagen.core import paths
from ...datagen.core.errors import PixelrollError, describe
from ...datagen.rendering import gl_switch
from .failure import Failure
from .job import Packed, Report

IDLE_SECONDS = 120  # On a cluster nobody tells a worker that the job is over, so it exits when no request comes.


def main(descriptor: int) -> NoReturn:
    """Serves the parent at the other end of a socket, given as a file descriptor."""
    gl_switch.allowed = False
    parent = Connection(descriptor)
    os.set_inheritable(descriptor, False)  # Our own children must not keep the connection open after our death.
    sys.path[:] = parent.recv()
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(parent, inbox), daemon=True).start()
    try:
        _serve(parent, inbox)
    except Exception as error:
        with contextlib.suppress(OSError):
            parent.send(('error', Failure.of(error)))
    _exit()


def _serve(parent: Connection, inbox: 'queue.SimpleQueue[bytes]') -> None:
    """Answers requests until none has come for `IDLE_SECONDS`."""

    def report(units: int) -> None:
        parent.send(('progress', units))

    do_item: Callable[[Any, Report], None] | None = None
    while True:
        try:
            kind, value = pickle.loads(inbox.get(timeout=IDLE_SECONDS))
        except queue.Empty:
            return
        if kind == 'job':
            do_item = _unpack(value).open()
            parent.send(('ready', None))
        elif kind == 'item':
            assert do_item
            do_item(value, report)
            parent.send(('done', None))
        else:
            with _logging_to(parent):
                result = _unpack(value)(report)
            parent.send(('done', cloudpickle.dumps(result)))


def _unpack(packed: Packed) -> Any:
    with contextlib.suppress(OSError):  # A cluster's machine need not have the caller's folder.
        os.chdir(packed.working_dir)
    sys.path += [folder for folder in packed.import_dirs if folder not in sys.path]
    try:
        return pickle.loads(packed.data)
    except Exception as error:  # Unpickling imports the user's modules and runs their code.
        raise PixelrollError(
            f'A worker cannot unpickle its work: {describe(error)}. Every worker needs the same version of Python as '
            'the caller, and the modules that the policy uses.'
        ) from error


class _ParentHandler(logging.Handler):
    def __init__(self, parent: Connection) -> None:
        super().__init__()
        self._parent = parent

    def emit(self, record: logging.LogRecord) -> None:
        self._parent.send(('log', (record.name, record.levelno, record.getMessage())))


@contextlib.contextmanager
def _logging_to(parent: Connection) -> Iterator[None]:
    """Sends pixelroll's log messages to the parent, whose own logging settings decide which are shown."""
    logger = logging.getLogger('pixelroll')
    logger.setLevel(logging.INFO)
    handler = _ParentHandler(parent)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _listen(parent: Connection, inbox: 'queue.SimpleQueue[bytes]') -> None:
    """Queues the parent's messages. It has its own thread, to notice a closed connection in the middle of an item."""
    try:
        while True:
            inbox.put(parent.recv_bytes())
    except (EOFError, OSError):
        _exit()


def _exit() -> NoReturn:
    paths.remove_downloads()
    os._exit(0)
