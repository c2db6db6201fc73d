"""Chooses OpenGL for a task whose scene the ray caster cannot render faithfully."""

import dataclasses
import functools
import logging

from ...core.config import EnvConfig

_logger = logging.getLogger(__name__)


def with_opengl(config: EnvConfig, obstacle: str) -> EnvConfig:
    """Returns `config` with `renderer='gl'` if it asks for the ray caster's frames, so that a manifest says so too.

    Args:
        obstacle: what the scene has that the ray caster cannot render, such as 'a skin'.
    """
    if not wants_ray_caster(config):
        return config
    announce(config.task.key, obstacle)
    return dataclasses.replace(config, renderer='gl')


def wants_ray_caster(config: EnvConfig) -> bool:
    """Returns whether `config` has frames that the ray caster is to render."""
    return config.obs_type == 'pixels' and config.renderer == 'raycast'


@functools.cache
def announce(task: str, obstacle: str) -> None:
    """Tells the user, once, that a task is rendered with OpenGL."""
    _logger.warning(
        '%s has %s, which the ray caster cannot render, so its frames come from OpenGL. That is much slower, and '
        '`verify` cannot check such frames.',
        task,
        obstacle,
    )
