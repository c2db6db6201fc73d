"""Converts the environments in a manifest between their stored JSON and the fields of `EnvConfig`.

A built-in task's `TaskInfo` is looked up by its name, so it is not stored. That of any other task is stored,
because looking it up would run code that the manifest names.
"""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from ...datagen.core import distraction, env_names
from ...datagen.envs import registry

Fields = dict[str, Any]


def map_envs(manifest: Fields, convert: Callable[[Fields], Fields]) -> Fields:
    """Returns a manifest's JSON with `convert` applied to its `env` and its origin's, where those are objects."""

    def with_converted_env(fields: Fields) -> Fields:
        env = fields.get('env')
        return fields | {'env': convert(env)} if isinstance(env, dict) else fields

    manifest = with_converted_env(manifest)
    origin = manifest.get('origin')
    return manifest | {'origin': with_converted_env(origin)} if isinstance(origin, dict) else manifest


def to_stored(env: Fields) -> Fields:
    """Returns the JSON to store for `dataclasses.asdict(config)`."""
    left_out = ('untrusted',) if env_names.is_outside(env['env_name']) else ('untrusted', 'task')
    return {name: value for name, value in env.items() if name not in left_out}


def from_stored(env: Fields) -> Fields:
    """Returns the fields of an `EnvConfig` from stored JSON, with any code that they name marked as untrusted.

    Raises:
        ValueError: the environment is unknown, or its name is missing.
    """
    env_name = env.get('env_name')
    if not isinstance(env_name, str):
        raise ValueError('its environment has no name')
    distractors = [distraction.parse(env[name], name) for name in ('distractor', 'test_distractor') if env.get(name)]
    untrusted = [each.code for each in distractors if each.code]
    if env_names.is_outside(env_name):
        return env | {'untrusted': [env_name, *untrusted] if env_names.names_module(env_name) else untrusted}
    options = {name: value for name, value in env.items() if name != 'env_name'}
    task = dataclasses.asdict(registry.describe(env_name, **options))
    return env | {'untrusted': untrusted, 'task': json.loads(json.dumps(task))}  # The decoder takes lists, not tuples.
