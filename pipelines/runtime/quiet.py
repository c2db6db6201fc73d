"""Silences the noise that libraries make as they load."""

import contextlib
import logging
import os
from collections.abc import Iterator

QUIET_SETTINGS = {
    'TF_CPP_MIN_LOG_LEVEL': '3',
    'GRPC_VERBOSITY': 'NONE',
    'GLOG_minloglevel': '3',
    'OPENBLAS_NUM_THREADS': '1',  # Its idle threads spin, on cores that other workers need.
}


def silence_libraries() -> None:
    """Applies the settings to this process, unless the user has set them.

    Only the command line calls this. Library code must leave the environment of a user's program alone.
    """
    for name, value in QUIET_SETTINGS.items():
        os.environ.setdefault(name, value)


@contextlib.contextmanager
def muted_logging() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
