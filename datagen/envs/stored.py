"""Turns the environment that a manifest stores into one that can be opened, to replay or re-render its episodes."""

import dataclasses
from typing import Any

from ..core import distraction
from ..core.config import EnvConfig
from ..core.errors import require, require_choice
from . import registry


def unnamed_code(
    stored: EnvConfig, env_name: str | None = None, distractor: str | None = None, test_distractor: str | None = None
) -> tuple[str, ...]:
    """Returns which of `env_name`, `distractor` and `test_distractor` the caller must still give to replay a dataset.

    The result is empty for a dataset that needs no code from outside the package. It imports nothing.
    """
    given = {'env_name': env_name, 'distractor': distractor, 'test_distractor': test_distractor}
    return tuple(
        option for option, name in stored.user_code.items() if name in stored.untrusted and given[option] is None
    )


def restore_config(stored: EnvConfig, env_name: str | None = None, **changes: Any) -> EnvConfig:
    """Returns a dataset's environment, ready to open, with the caller's changes.

    Args:
        stored: the manifest's `env`.
        env_name: the environment, as the caller named it. It is needed only for a suite from outside the package, and
            must name the dataset's task.
        **changes: the options that the caller gave; None keeps the stored value. `distractor` and
            `test_distractor` are needed where the stored ones are a user's own. Never pass values from the manifest
            here, because they would count as trusted.

    Raises:
        UsageError: the dataset needs code that the caller has not named, or `env_name` names another task.
    """
    changes = {name: value for name, value in changes.items() if value is not None}
    missing = unnamed_code(stored, env_name, changes.get('distractor'), changes.get('test_distractor'))
    registry.require_trusted(dataclasses.replace(stored, untrusted=tuple(getattr(stored, name) for name in missing)))

    options = stored.options()
    if env_name is not None:
        options['env_name'] = env_name
    merged = options | changes
    distractors = [distraction.parse(merged[key], key) for key in ('distractor', 'test_distractor') if key in merged]
    if distractors[0] != stored.distraction:
        # Another distractor gives new pixels anyway, so its colours are sampled the default way, not as stored.
        del options['distractor_version']
    if not any(each.takes_dynamic for each in distractors):
        options['dynamic'] = False
    if not any(each.has_backgrounds for each in distractors):
        options['background_dir'] = None
    if changes.get('obs_type') == 'state':
        options |= {'masks': False, 'depth': False, 'extra_cameras': ()}
    config = registry.resolve_config(**(options | changes))
    require(
        config.task.key == stored.task.key,
        f'`env_name={env_name!r}` is the task {config.task.key}, but the dataset holds {stored.task.key}.',
    )
    return config


def rerender_config(stored: EnvConfig, env_name: str | None = None, task: str | None = None, **view: Any) -> EnvConfig:
    """Returns the environment of a dataset that is re-rendered, or relabelled, from one made with `stored`.

    The new dataset has frames, unless the caller asks for states or only relabels a dataset of states.

    Args:
        stored: the source manifest's `env`.
        env_name: as for `restore_config`.
        task: another task of the source's domain, to take the rewards and the state observations from.
        **view: the options that the caller wants changed, as for `restore_config`.

    Raises:
        UsageError: the task has no physics to restore, `task` is not related to it, or code has not been named.
    """
    source = stored.task
    require(
        source.has_physics,
        f'{source.suite_title} episodes store no simulator states, so they cannot be re-rendered; `pixelroll rerender` '
        'is for the Control Suite and other suites with physics.',
    )
    view = {name: value for name, value in view.items() if value is not None}
    changes = {'obs_type': stored.obs_type if task and not view else 'pixels'} | view
    if changes['obs_type'] == 'state':
        require(
            view.keys() <= {'obs_type'}, "With `obs_type='state'` there are no frames; leave out what describes them."
        )
        changes |= {'distractor': 'none', 'test_distractor': 'none'}
    config = restore_config(stored, env_name, **changes)

    key = source.key
    if task is not None:
        name = task.removeprefix(f'{source.domain}-')
        require(config.task.related_tasks, f'{source.key} has no related tasks to relabel with; leave `task` out.')
        require_choice(f'In {source.domain}, `task`', name, config.task.related_tasks)
        key = f'{source.domain}-{name}'
    new_name = registry.find_suite(config.env_name).rename(config, key)
    return registry.resolve_config(**(config.options() | {'env_name': new_name}))
