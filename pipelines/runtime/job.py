"""What a job is, and how it is packed to travel to a worker process."""

import dataclasses
import os
import site
import sys
from collections.abc import Callable
from typing import Any, Protocol

import cloudpickle

from ...datagen.core.errors import PixelrollError, UsageError

Report = Callable[[int], None]  # Takes how many units (episodes or steps) of the current item are done.


class Job(Protocol):
    """Work that is divided into independent items. Each worker gets a pickled copy of the job."""

    def open(self) -> Callable[[Any, Report], None]:
        """Loads what the job needs, once in each worker, and returns the function that does one item."""
        ...

    def describe(self, item: Any) -> str:
        """Returns the item's name, for error messages."""
        ...


@dataclasses.dataclass(frozen=True)
class Packed:
    """A pickled job or function. Only our worker processes unpickle it, so Beam and Dask never load a user's code.

    Attributes:
        data: the pickle.
        working_dir: the caller's. A worker starts there if its machine has that folder.
        import_dirs: the caller's own folders on `sys.path`, such as a notebook's. A worker on a cluster needs them to
            import the modules that the pickle names.
    """

    data: bytes = dataclasses.field(repr=False)
    working_dir: str
    import_dirs: tuple[str, ...]


def pack(value: object) -> Packed:
    """Pickles a job or a function. Closures, and classes defined in a notebook or a script, are pickled by value.

    Raises:
        UsageError: it holds something that cannot be pickled, such as a lock or an open file.
    """
    try:
        data = cloudpickle.dumps(value)
    except PixelrollError:  # A policy's `Source` has its own message.
        raise
    except Exception as error:  # A user's object can raise anything from its own `__reduce__`.
        raise UsageError(
            f'The work cannot be sent to a worker process ({type(error).__name__}: {error}). Create that object inside '
            "a function of an importable module, and name the function as 'module:factory'."
        ) from error
    libraries = (f'{sys.prefix}/lib', f'{sys.base_prefix}/lib', site.getusersitepackages())
    import_dirs = [folder for folder in map(os.path.abspath, sys.path) if not folder.startswith(libraries)]
    return Packed(data, os.getcwd(), tuple(import_dirs))
