"""Turns what `--policy` takes into a policy."""

import dataclasses
import importlib
import inspect
import os
import posixpath
import re
from collections.abc import Callable
from typing import Any

from ...datagen.core import paths
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import PixelrollError, UsageError, require
from ...datagen.core.policy import Policy, PolicySpec, RandomPolicy
from ...datagen.rollouts import matching
from . import checkpoint, zoo
from .checkpoint import EXPLORER, LITERT, RECORD, SAVED_MODEL, SAVED_MODEL_RECORD, Record
from .external import agents_model
from .external.network import Model
from .external.onnx_model import OnnxModel
from .external.policy import ExternalPolicy, label_of
from .litert import LiteRtPolicy
from .saved_model import SavedModelPolicy, saved_model_digest

_FACTORY = re.compile(r'[^\W\d][\w.]*:[^\W\d]\w*')
_AT_STEP = re.compile(r'(.+)@([0-9]+)', re.DOTALL)
_FORMS = 'random, zoo:best, what `pixelroll train` wrote, a SavedModel, a .onnx file or module:factory'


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
        policy: `random`, `zoo:<tier>` or `module:factory`; or the path or URL of a `train` folder, one of its
            checkpoints, a checkpoint's `.tflite` file, a TF-Agents SavedModel or checkpoint, or a `.onnx` file.
        env_name: where it will act. The zoo needs it, and so does a model that `pixelroll train` did not write.
        ckpt_timesteps: which of a folder's checkpoints; by default the newest. `FOLDER@STEP` means the same.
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
    location = paths.absolute(policy)
    if location.endswith(f'/{EXPLORER}') and not checkpoint.exists(location):  # Of a run: it lies in each checkpoint.
        folder = posixpath.dirname(resolve(posixpath.dirname(location), env_name, ckpt_timesteps).location)
        location = f'{folder}/{EXPLORER}'
    location, ckpt_timesteps = _split_step(location, ckpt_timesteps)
    location = location.removesuffix('/saved_model.pb')
    require(checkpoint.exists(location), f'There is no policy at {location}; --policy takes {_FORMS}.')
    if model := _foreign(location, ckpt_timesteps):
        return Source(model.location, label_of(model))
    location = _model_in(location, ckpt_timesteps)
    record = _record_of(location)
    require(
        ckpt_timesteps in (None, record.step),
        f'{location} is the checkpoint of step {record.step}, not {ckpt_timesteps}; give the whole `train` folder.',
    )
    digest = record.files[LITERT] if location.endswith('.tflite') else saved_model_digest(record)
    return Source(location, f'{record.spec.algorithm}-{record.step}-{digest[:8]}')


def summary(policy: Policy, config: EnvConfig) -> str | None:
    """Says how a model from elsewhere is run. Any other policy has its own record of that."""
    return policy.summary(config.action_repeat, config.camera_id) if isinstance(policy, ExternalPolicy) else None


def is_factory(policy: str) -> bool:
    """Returns whether a value of `--policy` is a user's `module:factory`."""
    return bool(_FACTORY.fullmatch(policy)) and not policy.startswith('zoo:') and not os.path.exists(policy)


def _is_name(policy: str) -> bool:
    return policy == 'random' or policy.startswith('zoo:') or is_factory(policy)


def _split_step(location: str, step: int | None) -> tuple[str, int | None]:
    match = _AT_STEP.fullmatch(location)
    if not match or checkpoint.exists(location):
        return location, step
    require(step in (None, int(match[2])), f'{location} names its step already; leave --ckpt_timesteps out.')
    return match[1].rstrip('/'), int(match[2])


def _foreign(location: str, step: int | None) -> Model | None:
    """Returns the model at a location, unless `pixelroll train` wrote it."""
    if location.lower().endswith('.onnx'):
        require(step is None, f'ckpt_timesteps chooses within a folder, and {location} is one model; leave it out.')
        return OnnxModel(location)
    folder, name = posixpath.split(location)
    marks = [f'{location}/{mark}' for mark in (RECORD, LITERT, SAVED_MODEL_RECORD)]
    marks += [f'{folder}/{LITERT}'] if name == SAVED_MODEL else []
    if location.endswith('.tflite') or any(map(checkpoint.exists, marks)) or checkpoint.steps_of(location):
        return None
    return agents_model.find(location, step)


def _model_in(location: str, step: int | None) -> str:
    """Returns the `.tflite` file or the SavedModel folder that a location stands for."""
    if location.endswith('.tflite') or checkpoint.exists(f'{location}/saved_model.pb'):
        return location
    if any(checkpoint.exists(f'{location}/{name}') for name in (RECORD, LITERT)):
        return f'{location}/{LITERT}'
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
        missing = f'{model} has lost its {SAVED_MODEL_RECORD}; restore it, or use the {LITERT} beside it.'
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
    elif model := _foreign(*_split_step(location, None)):
        return ExternalPolicy(model, env_name)
    kind = LiteRtPolicy if location.endswith('.tflite') else SavedModelPolicy
    return kind(location, _record_of(location))


def find_factory(name: str) -> Callable[..., Any]:
    """Takes `module:function`."""
    module, _, function = name.partition(':')
    try:
        found = getattr(importlib.import_module(module), function, None)
    except Exception as error:  # The user's own code.
        raise UsageError(f'Cannot import {name} ({error}); install it, or add its folder to PYTHONPATH.') from error
    if not callable(found):
        raise UsageError(f'{module} has no function {function}; check the spelling of {name}.')
    return found


def _from_factory(name: str, env_name: str | None) -> Policy:
    factory = find_factory(name)
    try:
        policy: Any = _call(factory, env_name)
    except PixelrollError:
        raise
    except Exception as error:  # The user's own code.
        raise UsageError(f'{name} failed with {error!r}; call it from Python to see the traceback.') from error
    return checked(policy, name)


def checked(policy: Any, name: str) -> Policy:
    """Takes what the user's function `name` returned."""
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
