"""Turns what `--policy` takes into a policy."""

import dataclasses
import importlib
import inspect
import os
import posixpath
import re
from typing import Any

from ..datagen import matching, remote
from ..datagen.errors import PixelrollError, UsageError, require
from ..datagen.policy import Policy, PolicySpec, RandomPolicy
from . import checkpoint, zoo
from .checkpoint import LITERT, RECORD, SAVED_MODEL_RECORD, Record
from .litert import LiteRtPolicy
from .saved_model import SavedModelPolicy, saved_model_digest

_FACTORY = re.compile(r'[^\W\d][\w.]*:[^\W\d]\w*')
_FORMS = 'random, zoo:best, zoo:medium, what `pixelroll train` wrote, or module:factory'


@dataclasses.dataclass(frozen=True)
class Source:
    """One policy, pinned down.

    Attributes:
        location: what `load` takes to mean this very policy, in any process and working directory.
        label: its name in each episode's metadata, which is the same wherever its files lie.
    """

    location: str
    label: str


def load(policy: str | os.PathLike[str], env_name: str | None = None, ckpt_timesteps: int | None = None) -> Policy:
    """Returns a policy, or raises `UsageError` if it is missing, damaged or made for another environment.

    Args:
        policy: `random`, `zoo:best`, `zoo:medium` or `module:factory`; or the path or URL of a `train` folder, one of
            its checkpoints, or a checkpoint's `.tflite` file or SavedModel.
        env_name: where it will act. The zoo needs it to choose a policy.
        ckpt_timesteps: which of a `train` folder's checkpoints; by default the newest.
    """
    source = resolve(policy, env_name, ckpt_timesteps)
    loaded = _open(source.location, env_name)
    if env_name is not None:
        matching.config_for(env_name, {os.fspath(policy): loaded.spec})
    return loaded


def resolve(policy: str | os.PathLike[str], env_name: str | None = None, ckpt_timesteps: int | None = None) -> Source:
    """Finds the policy that `load` would give for the same arguments, without loading its weights."""
    require(isinstance(policy, str | os.PathLike) and os.fspath(policy), f'policy must be {_FORMS}; got {policy!r}.')
    if isinstance(policy, str) and _is_name(policy):
        require(ckpt_timesteps is None, f'ckpt_timesteps chooses within a `train` folder, and {policy} is not one.')
        if policy.startswith('zoo:'):
            zoo.folder(policy, env_name)
        return Source(policy, policy)
    location = remote.absolute(policy)
    require(checkpoint.exists(location), f'There is no policy at {location}; --policy takes {_FORMS}.')
    location = _model_in(location, ckpt_timesteps)
    record = _record_of(location)
    require(
        ckpt_timesteps in (None, record.step),
        f'{location} is the checkpoint of step {record.step}, not {ckpt_timesteps}; give the whole `train` folder.',
    )
    digest = record.files[LITERT] if location.endswith('.tflite') else saved_model_digest(record)
    return Source(location, f'{record.spec.algorithm}-{record.step}-{digest[:8]}')


def _is_name(policy: str) -> bool:
    factory = _FACTORY.fullmatch(policy) and not os.path.exists(policy)
    return bool(policy == 'random' or policy.startswith('zoo:') or factory)


def _model_in(location: str, step: int | None) -> str:
    """Returns the `.tflite` file or the SavedModel folder that a location stands for."""
    if location.endswith('.tflite') or checkpoint.exists(f'{location}/saved_model.pb'):
        return location
    if any(checkpoint.exists(f'{location}/{name}') for name in (RECORD, LITERT)):
        return f'{location}/{LITERT}'
    require(not location.endswith('.onnx'), f'{location} is ONNX, which pixelroll does not run; use module:factory.')
    steps = checkpoint.steps_of(location)
    require(steps, f'{location} holds no checkpoint; --policy takes {_FORMS}.')
    require(
        step is None or step in steps,
        f'{location} has no checkpoint of step {step}; choose from {", ".join(map(str, steps))}.',
    )
    return f'{checkpoint.folder_of(location, steps[-1] if step is None else step)}/{LITERT}'


def _record_of(model: str) -> Record:
    if model.endswith('.tflite'):
        places = [f'{model.removesuffix(".tflite")}.json', f'{posixpath.dirname(model)}/{RECORD}']
        missing = f'{model} has no {RECORD} beside it to say what it reads; copy that from its checkpoint too.'
    else:
        places = [f'{model}/{SAVED_MODEL_RECORD}']
        missing = f'{model} is a SavedModel that `pixelroll train` did not write; wrap it in a module:factory.'
    for place in places:
        if checkpoint.exists(place):
            return Record.read(place)
    raise UsageError(missing)


def _open(location: str, env_name: str | None) -> Policy:
    if location == 'random':
        return RandomPolicy()
    if location.startswith('zoo:'):
        location = str(zoo.folder(location, env_name) / LITERT)
    elif _is_name(location):
        return _from_factory(location, env_name)
    kind = LiteRtPolicy if location.endswith('.tflite') else SavedModelPolicy
    return kind(location, _record_of(location))


def _from_factory(name: str, env_name: str | None) -> Policy:
    module, _, function = name.partition(':')
    try:
        factory = getattr(importlib.import_module(module), function, None)
        require(callable(factory), f'{module} has no function {function}; check the spelling of {name}.')
        policy: Any = _call(factory, env_name)
    except PixelrollError:
        raise
    except ImportError as error:
        raise UsageError(f'Cannot import {name} ({error}); install it, or add its folder to PYTHONPATH.') from error
    except Exception as error:  # The user's own code.
        raise UsageError(f'{name} failed with {error!r}; call it from Python to see the traceback.') from error
    require(
        isinstance(getattr(policy, 'spec', None), PolicySpec)
        and isinstance(getattr(policy, 'digest', None), str)
        and all(callable(getattr(policy, method, None)) for method in ('initial_state', 'distribution')),
        f'{name} returned a {type(policy).__name__}; a policy has a PolicySpec `spec`, a string `digest`, '
        '`initial_state()` and `distribution(observation, state)`.',
    )
    return policy


def _call(factory: Any, env_name: str | None) -> Any:
    return factory(env_name=env_name) if 'env_name' in inspect.signature(factory).parameters else factory()
