"""Imports Beam, and contains its side effects on the calling program."""

import concurrent.futures
import contextlib
import importlib
import logging
from collections.abc import Iterator
from typing import Any

from ...datagen.core.caller_logging import unconfigured_by_libraries


def _import_beam() -> Any:
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))  # Beam warns of every optional package that it lacks.
    try:
        with unconfigured_by_libraries():
            return importlib.import_module('apache_beam')
    finally:
        logging.disable(disabled)


# The import takes seconds. An interrupt in the middle would leave Beam half loaded, and a notebook unable to generate
# until its kernel restarts. Only the main thread gets interrupts, so another thread does the import.
with concurrent.futures.ThreadPoolExecutor(1) as _thread:
    beam: Any = _thread.submit(_import_beam).result()


@contextlib.contextmanager
def contained() -> Iterator[None]:
    """Keeps Beam from logging, and from changing the caller's logging or notebook, inside the block."""
    logger = logging.getLogger('apache_beam')
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # Beam logs a traceback for each error that it also raises.
    # In IPython this function starts Interactive Beam, which takes over the root logger and adds scripts from the web
    # to the notebook. Beam has no option to turn it off.
    alter_label = beam.pipeline.alter_label_if_ipython
    beam.pipeline.alter_label_if_ipython = lambda transform, pvalueish: None
    try:
        with unconfigured_by_libraries():
            yield
    finally:
        beam.pipeline.alter_label_if_ipython = alter_label
        logger.setLevel(level)
