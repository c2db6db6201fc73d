"""Keeps other libraries from configuring the logging of the program that calls us."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def unconfigured_by_libraries() -> Iterator[None]:
    """Makes `logging.basicConfig()` do nothing inside the block.

    Beam calls it, and so does TFDS through absl. The root logger would keep the new handler, after which the caller's
    own `basicConfig` would be ignored. The function does nothing while the root logger has any handler.
    """
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    try:
        yield
    finally:
        logging.root.removeHandler(placeholder)
