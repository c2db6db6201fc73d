"""Silences the noise that libraries make as they load."""

import contextlib
import logging
import os
from collections.abc import Iterator

_DEFAULTS = {
    'TF_CPP_MIN_LOG_LEVEL': '3',
    'GRPC_VERBOSITY': 'NONE',
    'GLOG_minloglevel': '3',
    'NO_GCE_CHECK': 'true',  # TensorFlow would ask Google's metadata address for credentials.
    'OPENBLAS_NUM_THREADS': '1',  # Its idle threads spin, on cores that other workers need.
}


def silence_libraries() -> None:
    """Worker processes inherit the settings, and a user's own values win."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


@contextlib.contextmanager
def muted_logging() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
