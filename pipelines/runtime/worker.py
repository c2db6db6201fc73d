"""A worker process: it takes a job and then items from its parent, and dies with it."""

import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Protocol

from ...datagen.core import paths
from ...datagen.core.errors import DataError, PixelrollError, UsageError, describe
from ...datagen.rendering import gl_switch

Report = Callable[[int], None]
IDLE_SECONDS = 120  # On a cluster nobody tells a worker that the job is over.


class Job(Protocol):
    """Pickled to each worker."""

    def open(self) -> Callable[[Any, Report], None]:
        """Returns the function that does one item, and as it goes reports how many units of the item are done."""
        ...

    def describe(self, item: Any) -> str: ...


def main(descriptor: int) -> None:
    gl_switch.allowed = False
    parent = Connection(descriptor)
    os.set_inheritable(descriptor, False)  # Our own children must not keep the line open after our death.
    sys.path[:] = parent.recv()
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(parent, inbox), daemon=True).start()
    try:
        work = pickle.loads(inbox.get()).open()
        parent.send(('ready', None))
        while True:
            work(pickle.loads(inbox.get(timeout=IDLE_SECONDS)), lambda done: parent.send(('progress', done)))
            parent.send(('done', None))
    except queue.Empty:
        pass
    except Exception as error:
        parent.send(('error', _portable(error)))
    _leave()


def _listen(parent: Connection, inbox: 'queue.SimpleQueue[Any]') -> None:
    try:
        while True:
            inbox.put(parent.recv_bytes())
    except (EOFError, OSError):
        _leave()


def _leave() -> None:
    paths.remove_downloads()
    os._exit(0)


def _portable(error: Exception) -> PixelrollError:
    """The parent may be unable to unpickle anything but our own errors."""
    if type(error) in (PixelrollError, UsageError, DataError):
        assert isinstance(error, PixelrollError)
        return error
    return PixelrollError(f'A worker failed with {describe(error)}.')
