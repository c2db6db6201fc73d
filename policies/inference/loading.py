"""Finds and opens the policy that a `policy` argument stands for: a name, a path, a function or an object."""

import dataclasses
import hashlib
import inspect
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Any

from ...datagen.core import lookup, paths
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import UsageError, require
from ...datagen.core.policy import Policy, PolicySpec, RandomPolicy
from ...datagen.rollouts import matching
from ..explorer import EXPLORER
from . import checkpoint, zoo
from .checkpoint import LITERT, RECORD, SAVED_MODEL, SAVED_MODEL_RECORD, Record
from .encoders.own import OwnEncoder, is_own
from .encoders.policy import RECORD_KEY, EncodedPolicy
from .encoders.source import FORMS as ENCODER_FORMS
from .encoders.source import EncoderLike, EncoderSource
from .external import agents_model
from .external.network import Model
from .external.onnx_model import OnnxModel
from .external.policy import ExternalPolicy, label_of
from .function_policy import FunctionPolicy, PolicyFunction
from .litert import LiteRtPolicy, observation_shape
from .saved_model import SavedModelPolicy, saved_model_digest
from .source import OPENED, GivenPolicy, Opened, Source, how_opened

PolicyLike = str | os.PathLike[str] | Source | Policy | PolicyFunction

_AT_STEP = re.compile(r'(.+)@([0-9]+)', re.DOTALL)
_FORMS = 'random, zoo:best, what `pixelroll train` wrote, a SavedModel, a .onnx file or module:factory'
_POLICY_PARTS = (
    'a policy has a PolicySpec `spec`, a string `digest`, `initial_state()` and `distribution(observation, state)`'
)


def load(
    policy: PolicyLike,
    env_name: str | None = None,
    ckpt_timesteps: int | None = None,
    action_repeat: int | None = None,
    representation: EncoderLike | None = None,
) -> Policy:
    """Loads a policy.

    Args:
        policy: one of these:
            a name: `'random'`, `'zoo:<tier>'` or `'module:factory'`;
            the path or URL of a `train` folder, one of its checkpoints, a checkpoint's `.tflite` file, a TF-Agents
            SavedModel or checkpoint, or a `.onnx` file;
            a function from the observation dict to an action in the environment's units, or to a distribution;
            a policy object.
        env_name: the environment that the policy will act in. The zoo needs it, and so does a model that
            `pixelroll train` did not write.
        ckpt_timesteps: the step of the checkpoint to load from a folder; by default the newest. `'FOLDER@STEP'` means
            the same.
        action_repeat: chooses among the zoo's policies where it has several for a task, as for cheetah-run. Check the
            policy's `spec.action_repeat`: without one for this repeat, it is the one for the task's default.
        representation: your own encoder, for a checkpoint that was trained on one. A checkpoint never loads it itself.

    Returns:
        An object with the `Policy` protocol.

    Raises:
        UsageError: the policy is missing, damaged or made for another environment.
    """
    (source,) = with_encoder([resolve(policy, env_name, ckpt_timesteps, action_repeat)], representation)
    loaded = source.given.open() if source.given else _open(source, env_name)
    if not source.given and isinstance(loaded, LiteRtPolicy | SavedModelPolicy | ExternalPolicy):
        OPENED[loaded] = Opened(load, source, env_name)
    if env_name is not None:
        name = os.fspath(policy) if isinstance(policy, str | os.PathLike) else source.label
        matching.config_for(env_name, {name: loaded.spec})
    return loaded


def resolve(
    policy: PolicyLike, env_name: str | None = None, ckpt_timesteps: int | None = None, action_repeat: int | None = None
) -> Source:
    """Finds the policy that `load` would give for the same arguments, without loading its weights.

    Returns:
        A `Source`, which can be sent to another process and given to `load` there.
    """
    if not isinstance(policy, str | os.PathLike):
        require(ckpt_timesteps is None, '`ckpt_timesteps` chooses within a `train` folder, and `policy` is not one.')
        return policy if isinstance(policy, Source) else _resolve_object(policy)
    require(os.fspath(policy), f'`policy` must be {_FORMS}; got {policy!r}.')
    if isinstance(policy, str) and _is_name(policy):
        require(ckpt_timesteps is None, f'`ckpt_timesteps` chooses within a `train` folder, and {policy} is not one.')
        if policy.startswith('zoo:'):
            zoo.folder(policy, env_name, action_repeat)
        return Source(policy, policy, action_repeat=action_repeat)
    return _resolve_path(paths.absolute(policy), env_name, ckpt_timesteps)


def with_encoder(sources: Sequence[Source], representation: EncoderLike | EncoderSource | None) -> list[Source]:
    """Gives the caller's encoder, if any, to each of the checkpoints that were trained on a user's encoder."""
    if representation is None:
        return list(sources)
    require(
        any(source.trained_on for source in sources),
        '`representation` is only for a checkpoint that was trained on an encoder of your own; leave it out.',
    )
    require(is_own(representation), f'`representation` must be {ENCODER_FORMS}; got {representation!r}.')
    encoder = EncoderSource.of(representation)
    return [dataclasses.replace(source, encoder=encoder) if source.trained_on else source for source in sources]


def summary(policy: Policy, config: EnvConfig) -> str | None:
    """Returns a sentence on how an external model is run, or None for any other policy, whose record says so."""
    return policy.summary(config.action_repeat, config.camera_id) if isinstance(policy, ExternalPolicy) else None


def runs_users_code(source: Source) -> bool:
    """Returns whether loading or running a policy calls Python code from outside pixelroll."""
    return source.in_memory or source.encoder is not None or is_factory(source.location)


def is_factory(policy: str) -> bool:
    """Returns whether a value of `policy` names a user's function, as `module:factory`."""
    return lookup.is_reference(policy) and not policy.startswith('zoo:') and not os.path.exists(policy)


def find_factory(name: str) -> Callable[..., Any]:
    """Imports and returns the function that `module:function` names."""
    found = lookup.find(name)
    require(callable(found), f'{name} is a {type(found).__name__}, not a function.')
    return found


def checked(policy: Any, name: str) -> Policy:
    """Returns what the user's function `name` returned, or raises `UsageError` if that is not a policy."""
    require(_is_policy(policy), f'{name} returned a {type(policy).__name__}; {_POLICY_PARTS}.')
    return policy


def _is_policy(value: object) -> bool:
    return (
        isinstance(getattr(value, 'spec', None), PolicySpec)
        and isinstance(getattr(value, 'digest', None), str)
        and all(callable(getattr(value, method, None)) for method in ('initial_state', 'distribution'))
    )


def _is_name(policy: str) -> bool:
    return policy == 'random' or policy.startswith('zoo:') or is_factory(policy)


def _resolve_object(policy: Any) -> Source:
    """Returns the source of a function or a policy object."""
    if opened := how_opened(policy):
        return opened.source
    if type(policy) is RandomPolicy:
        return Source('random', 'random')
    require(not isinstance(policy, type), f'`policy` is the class {getattr(policy, "__name__", "")}; give an instance.')
    if isinstance(policy, FunctionPolicy):
        policy = policy.function
    if _is_policy(policy):
        label = f'{policy.spec.algorithm}-{hashlib.sha256(policy.digest.encode()).hexdigest()[:8]}'
    else:
        require(
            callable(policy),
            f'`policy` must be {_FORMS}, a function or a policy object; got {type(policy).__name__}. In Python, '
            f'{_POLICY_PARTS}.',
        )
        policy = FunctionPolicy(policy)
        label = policy.label
    return Source('', label, GivenPolicy(policy, label))


def _resolve_path(location: str, env_name: str | None, step: int | None) -> Source:
    """Returns the source of the model that an absolute path or a URL leads to."""
    if location.endswith(f'/{EXPLORER}') and not checkpoint.exists(location):
        # RUN/explorer stands for the explorer in one of the run's checkpoints.
        task_policy = _resolve_path(posixpath.dirname(location), env_name, step)
        location = f'{posixpath.dirname(task_policy.location)}/{EXPLORER}'
    location, step = _split_step(location, step)
    location = location.removesuffix('/saved_model.pb')
    require(checkpoint.exists(location), f'There is no policy at {location}; `policy` takes {_FORMS}.')
    if model := _external_model(location, step):
        return Source(model.location, label_of(model))
    location = _model_in(location, step)
    record = _record_of(location)
    require(
        step in (None, record.step),
        f'{location} is the checkpoint of step {record.step}, not {step}; give the whole `train` folder.',
    )
    digest = record.files[LITERT] if location.endswith('.tflite') else saved_model_digest(record)
    encoder = record.provenance.get(RECORD_KEY)
    trained_on = str(encoder.get('name')) if isinstance(encoder, dict) else None
    return Source(location, f'{record.spec.algorithm}-{record.step}-{digest[:8]}', trained_on=trained_on)


def _split_step(location: str, step: int | None) -> tuple[str, int | None]:
    """Splits `FOLDER@STEP` into the folder and the step. Any other location is returned with the given `step`."""
    match = _AT_STEP.fullmatch(location)
    if not match or checkpoint.exists(location):
        return location, step
    require(step in (None, int(match[2])), f'{location} names its step already; leave `ckpt_timesteps` out.')
    return match[1].rstrip('/'), int(match[2])


def _external_model(location: str, step: int | None) -> Model | None:
    """Returns the ONNX or TF-Agents model at a location, or None if `pixelroll train` wrote what is there."""
    if location.lower().endswith('.onnx'):
        require(step is None, f'`ckpt_timesteps` chooses within a folder, and {location} is one model; leave it out.')
        return OnnxModel(location)
    folder, name = posixpath.split(location)
    our_files = [f'{location}/{file}' for file in (RECORD, LITERT, SAVED_MODEL_RECORD)]
    if name == SAVED_MODEL:
        our_files.append(f'{folder}/{LITERT}')
    if location.endswith('.tflite') or any(map(checkpoint.exists, our_files)) or checkpoint.steps_of(location):
        return None
    return agents_model.find(location, step)


def _model_in(location: str, step: int | None) -> str:
    """Returns the `.tflite` file or the SavedModel folder that a run's or a checkpoint's location stands for."""
    if location.endswith('.tflite') or checkpoint.exists(f'{location}/saved_model.pb'):
        return location
    if any(checkpoint.exists(f'{location}/{name}') for name in (RECORD, LITERT)):
        return f'{location}/{LITERT}'
    steps = checkpoint.steps_of(location)
    require(steps, f'{location} holds no checkpoint; `policy` takes {_FORMS}.')
    require(
        step is None or step in steps,
        f'{location} has no checkpoint of step {step}; choose from {", ".join(map(str, steps))}.',
    )
    return f'{checkpoint.folder_of(location, steps[-1] if step is None else step)}/{LITERT}'


def _record_of(model: str) -> Record:
    """Reads the record that describes a `.tflite` file or a SavedModel folder."""
    if model.endswith('.tflite'):
        candidates = [f'{model.removesuffix(".tflite")}.json', f'{posixpath.dirname(model)}/{RECORD}']
        missing = f'{model} has no {RECORD} beside it to say what it reads; copy that from its checkpoint too.'
    else:
        candidates = [f'{model}/{SAVED_MODEL_RECORD}']
        missing = f'{model} has lost its {SAVED_MODEL_RECORD}; restore it, or use the {LITERT} beside it.'
    for candidate in candidates:
        if checkpoint.exists(candidate):
            return Record.read(candidate)
    raise UsageError(missing)


def _open(source: Source, env_name: str | None) -> Policy:
    """Loads the policy at a source's location."""
    location = source.location
    if location == 'random':
        return RandomPolicy()
    if location.startswith('zoo:'):
        location = str(zoo.folder(location, env_name, source.action_repeat) / LITERT)
    elif _is_name(location):
        return _from_factory(location, env_name)
    elif model := _external_model(*_split_step(location, None)):
        return ExternalPolicy(model, env_name)
    elif source.trained_on:
        return _open_encoded(source)
    policy_class = LiteRtPolicy if location.endswith('.tflite') else SavedModelPolicy
    return policy_class(location, _record_of(location))


def _open_encoded(source: Source) -> Policy:
    """Loads a checkpoint that was trained on a user's encoder, which the caller must have named."""
    require(
        source.encoder,
        f'{source.location} was trained on the encoder {source.trained_on!r}, and a checkpoint never loads code or '
        'other files itself. Give that encoder as `representation`.',
    )
    record = _record_of(source.location)
    shape = tuple(size or 0 for size in observation_shape(record.spec))
    encoder = OwnEncoder.recorded(source.encoder, shape, record.provenance[RECORD_KEY], source.label)
    return EncodedPolicy(source.location, record, encoder)


def _from_factory(name: str, env_name: str | None) -> Policy:
    """Calls a user's `module:factory`, with `env_name` if it has such a parameter, and returns its policy."""
    factory = find_factory(name)

    def make() -> Any:
        return factory(env_name=env_name) if 'env_name' in inspect.signature(factory).parameters else factory()

    return checked(lookup.call(name, make), name)
