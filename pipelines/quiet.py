"""Settings that libraries read as they load. Worker processes inherit them, and a user's own values win."""

import os

_DEFAULTS = {
    'TF_CPP_MIN_LOG_LEVEL': '3',
    'GRPC_VERBOSITY': 'NONE',
    'GLOG_minloglevel': '3',
    'NO_GCE_CHECK': 'true',  # TensorFlow would ask Google's metadata address for credentials.
    'OPENBLAS_NUM_THREADS': '1',  # Its idle threads spin, on cores that other workers need.
}


def silence_libraries() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
