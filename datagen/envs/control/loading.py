"""Loads a task from dm_control, without OpenGL."""

import contextlib
import importlib
import logging
from collections.abc import Iterator
from typing import Any

from ...core.tasks import TaskInfo
from . import named_index


def load_task(task: TaskInfo) -> Any:
    """Returns dm_control's own environment for `task`."""
    with _without_compiler_warnings():
        # Imported only now, after `named_index` has loaded MuJoCo without OpenGL.
        inner = importlib.import_module('dm_control.suite').load(task.domain, task.task)
    named_index.remember_names(inner.physics)
    if task.key == 'quadruped-escape':
        # Its reset uploads the terrain to a GL context, and makes one just for that unless told there is none.
        inner.physics.__class__ = type('Physics', (type(inner.physics),), {'contexts': None})
    return inner


@contextlib.contextmanager
def _without_compiler_warnings() -> Iterator[None]:
    """Hides MuJoCo's warnings of deprecated attributes in dm_control's own models, which no user can act on."""

    def keep(record: logging.LogRecord) -> bool:
        return 'deprecated' not in record.getMessage()

    logger = logging.getLogger('absl')
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
