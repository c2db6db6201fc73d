"""Loads a task from dm_control, without OpenGL."""

import contextlib
import functools
import importlib
import logging
from collections.abc import Iterator
from typing import Any

from ...core.tasks import TaskInfo
from . import named_index, rewards


def load_task(task: TaskInfo) -> Any:
    """Returns dm_control's own environment for `task`."""
    with without_compiler_warnings():
        inner = _suite().load(task.domain, task.task)
    named_index.remember_names(inner.physics)
    rewards.use_for(inner.task)
    if task.key == 'quadruped-escape':
        hide_gl_contexts(inner.physics)
    return inner


class _LateNdimage:
    """Stands for `scipy.ndimage`, and imports it on first use."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module('scipy.ndimage'), name)


def _suite() -> Any:
    """Imports `dm_control.suite`, now that `named_index` has loaded MuJoCo without OpenGL.

    A third of that import is `scipy.ndimage`, which only quadruped-escape calls. So the suite gets a stand-in for it.
    """
    submodules = vars(importlib.import_module('scipy'))
    submodules.setdefault('ndimage', _LateNdimage())
    try:
        return importlib.import_module('dm_control.suite')
    finally:
        if isinstance(submodules.get('ndimage'), _LateNdimage):
            del submodules['ndimage']


def hide_gl_contexts(physics: Any) -> None:
    """Makes `physics.contexts` None.

    A task with random terrain uploads it to a GL context at each reset, and makes one just for that unless there is
    none. Our renderers read the terrain from the model.
    """
    own = physics.__class__  # Not `type`, since Composer gives a weak proxy.
    if own.contexts is not None:
        physics.__class__ = _without_contexts(own)


@functools.lru_cache(maxsize=16)
def _without_contexts(physics_class: type) -> type:
    return type(physics_class.__name__, (physics_class,), {'contexts': None})


@contextlib.contextmanager
def without_compiler_warnings() -> Iterator[None]:
    """Hides MuJoCo's warnings of deprecated attributes in dm_control's own models, which no user can act on."""

    def keep(record: logging.LogRecord) -> bool:
        return 'deprecated' not in record.getMessage()

    logger = logging.getLogger('absl')
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
