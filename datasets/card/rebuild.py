"""The command that makes a dataset again. A manifest holds no paths, so words in capitals stand for those."""

import dataclasses
import shlex
from typing import Any

from ...datagen.core.config import EnvConfig
from ..metadata.manifest import Manifest
from ..metadata.plan import Plan
from ..storage.output import Output

_VIEW = ('obs_type', 'image_size', 'camera_id', 'distractor', 'dynamic', 'renderer', 'masks', 'distractor_version')
_IMPORTED = ('action_repeat', 'camera_id', 'distractor', 'distribution_mode')


def command(manifest: Manifest) -> str | None:
    """None for a recording, which only its training run can repeat."""
    env, origin, made = manifest.env, manifest.origin, manifest.provenance
    words, flags = ['pixelroll', manifest.command], {}
    if manifest.plan and env:
        flags = {'env_name': env.env_name, **_changed(env), **_plan_flags(manifest.plan)}
    elif origin and origin.env and env:
        words.append('SOURCE')
        flags = {'task': env.task.task, 'keep_starts': True} if env.task.key != origin.env.task.key else {}
        flags |= {name: vars(env)[name] for name in _VIEW if vars(env)[name] != vars(origin.env)[name]}
        flags |= {'obs_type': env.obs_type} | ({'background_dir': 'builtin'} if env.distractor != 'none' else {})
    elif origin:
        words += ['SOURCE', *origin.hints]
        flags = {'source_format': origin.format} | ({'env_name': env.env_name} if env else {})
        flags |= {'keep_last_step': True} if origin.keep_last_step else {}
        flags |= {name: value for name, value in _changed(env).items() if name in _IMPORTED} if env else {}
    else:
        return None
    if made and made.backgrounds and made.backgrounds.source != 'procedural':
        flags['background_dir'] = 'BACKGROUNDS'
    flags |= {'name': manifest.name, 'format': manifest.format}
    flags |= {'compression': manifest.compression} if manifest.format == 'numpy' else {}
    if origin or (manifest.n_step, manifest.discount) != (Output.n_step, Output.discount):
        flags |= {'n_step_returns': manifest.n_step, 'discount': manifest.discount}
    for name, value in flags.items():
        for each in value if isinstance(value, list) else [value]:
            words.append(f'--{"" if each else "no"}{name}' if isinstance(each, bool) else f'--{name}={each}')
    return shlex.join(words)


def _changed(env: EnvConfig) -> dict[str, Any]:
    default = dataclasses.asdict(EnvConfig.resolve(env.env_name)) | {'split': env.split}
    return {name: value for name, value in dataclasses.asdict(env).items() if value != default[name]}


def _plan_flags(plan: Plan) -> dict[str, Any]:
    labels = [each.label for each in plan.policies]
    flags: dict[str, Any] = {
        'policy': [label if label == 'random' or ':' in label else f'PATH_OF_{label}' for label in labels]
    }
    if any(each.weight != 1 for each in plan.policies):
        flags['policy_weights'] = ','.join(str(each.weight) for each in plan.policies)
    for field in dataclasses.fields(plan):
        if field.name != 'policies' and (value := getattr(plan, field.name)) != field.default:
            flags['max_timesteps' if field.name == 'total_steps' else field.name] = value
    return flags
