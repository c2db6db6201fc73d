"""The environment variables that keep native libraries quiet."""

import os

QUIET_SETTINGS = {
    'TF_CPP_MIN_LOG_LEVEL': '3',
    'GRPC_VERBOSITY': 'NONE',
    'GLOG_minloglevel': '3',
    'OPENBLAS_NUM_THREADS': '1',  # Its idle threads spin, on cores that other workers need.
}


def silence_libraries() -> None:
    """Sets each of `QUIET_SETTINGS` in this process, unless the user has set it.

    Only the command line calls this. Library code must leave the environment of a user's program alone.
    """
    for name, value in QUIET_SETTINGS.items():
        os.environ.setdefault(name, value)
