"""A dataset's `recipe.toml`: the arguments that make it again, and a record of the inputs that it was made with.

The recipe is derived from the manifest alone. So it holds no path, and is the same whichever workers wrote the shards.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ...datagen.core.config import EnvConfig
from .manifest import Manifest
from .origin import Origin
from .plan import Plan

FILE_NAME = 'recipe.toml'
MADE_WITH = 'made_with'  # The name of the table that holds a `MadeWith`.
COMMANDS = ('generate', 'rerender', 'import')  # Those whose datasets have a recipe.
BUILT_IN_BACKGROUNDS = 'procedural'

_FRAME_SETTINGS = ('image_size', 'camera_id', 'frame_stack')
_PICTURE_SETTINGS = ('distractor', 'test_distractor', 'dynamic', 'renderer', 'masks', 'extra_cameras', 'depth')
_RERENDER_SETTINGS = ('image_size', 'camera_id', *_PICTURE_SETTINGS)
_IMPORT_SETTINGS = ('camera_id', 'distractor', 'distribution_mode')


@dataclasses.dataclass(frozen=True)
class RecordedPolicy:
    """A policy's label, as in each episode's metadata, and the digest of its weights or code."""

    label: str
    digest: str


@dataclasses.dataclass(frozen=True)
class RecordedSource:
    """The name of what was re-rendered or imported, and the digest of its shards or files."""

    name: str
    digest: str


@dataclasses.dataclass(frozen=True)
class RecordedBackgrounds:
    """The background clips that a dataset shows. The last four fields decide which of a folder's clips those are."""

    source: str
    clips: int
    digest: str
    distractor: str
    distractor_version: int
    test_split: bool
    test_distractor: str = ''


@dataclasses.dataclass(frozen=True)
class MadeWith:
    """The inputs that decide a dataset's bytes, other than its arguments. A rebuild is checked against them.

    Attributes:
        command: the command that takes the recipe.
        pixelroll: the release. An imported dataset does not record it.
        task: the task that the policies acted in. A zoo name stands for other weights in another task.
        versions: of the simulators and the parts of pixelroll that define the episodes, and digests of a user's code.
    """

    command: str
    pixelroll: str | None = None
    task: str | None = None
    versions: dict[str, str] | None = None
    policies: tuple[RecordedPolicy, ...] = ()
    backgrounds: RecordedBackgrounds | None = None
    source: RecordedSource | None = None


def is_built_in(label: str) -> bool:
    """Returns whether a policy's label names one that ships with pixelroll, so that loading it runs no one's code."""
    return label == 'random' or label.startswith('zoo:')


def arguments(manifest: Manifest) -> dict[str, Any] | None:
    """Returns the arguments that make a dataset again, by name, without those that would be paths.

    Returns None for a dataset that no command can repeat, such as the recording of a training run.
    """
    env = manifest.env
    origin = manifest.origin
    if manifest.plan and env:
        if not env.task.reproducible:
            return None
        values = _env_arguments(env) | _plan_arguments(manifest.plan)
    elif origin and origin.command == 'rerender' and origin.env and env:
        values = _rerender_arguments(manifest, env, origin.env)
    elif origin and origin.command == 'import':
        values = _import_arguments(origin, env)
    else:
        return None
    values |= {'name': manifest.name, 'format': manifest.format}
    if manifest.format == 'numpy':
        values['compression'] = manifest.compression
    return values | {'n_step_returns': manifest.n_step, 'discount': manifest.discount}


def made_with(manifest: Manifest) -> MadeWith:
    """Returns the record of a dataset's inputs."""
    env = manifest.env
    origin = manifest.origin
    provenance = manifest.provenance
    versions: dict[str, Any] = {}
    backgrounds = None
    if provenance:
        versions = {'rollouts': provenance.rollout_version, 'raycaster': provenance.raycaster_version}
        versions |= provenance.simulators
        versions['distractor source'] = provenance.distractor_source
    if provenance and provenance.backgrounds and env:
        found = provenance.backgrounds
        backgrounds = RecordedBackgrounds(
            found.source,
            found.clips,
            found.digest,
            env.distractor,
            env.distractor_version,
            test_split=env.split is not None,
            test_distractor=env.test_distractor or '',
        )
    if origin and origin.command == 'import':
        versions['importer'] = origin.importer_version
    policies = manifest.plan.policies if manifest.plan else ()
    return MadeWith(
        command=manifest.command,
        pixelroll=provenance.libraries.get('pixelroll') if provenance else None,
        task=env.task.key if env and policies else None,
        versions={name: str(version) for name, version in versions.items() if version is not None},
        policies=tuple(RecordedPolicy(policy.label, policy.digest) for policy in policies),
        backgrounds=backgrounds,
        source=RecordedSource(origin.name, origin.digest) if origin else None,
    )


def to_toml(manifest: Manifest) -> bytes | None:
    """Returns the contents of a dataset's `recipe.toml`, or None if no command can make the dataset again."""
    import tomli_w  # Reading a dataset does not need it.

    values = arguments(manifest)
    if values is None:
        return None
    record = {name: value for name, value in dataclasses.asdict(made_with(manifest)).items() if value}
    source = ' SOURCE' if manifest.origin else ''
    heading = (
        f'# To rebuild this dataset: pixelroll {manifest.command}{source} --recipe={FILE_NAME}\n'
        f'# A rebuild is checked against [{MADE_WITH}]. Give any policy, code or backgrounds of your own again.\n\n'
    )
    # A file name that is not valid Unicode holds surrogates, which UTF-8 cannot encode.
    return (heading + tomli_w.dumps(values | {MADE_WITH: record})).encode(errors='replace')


def _changed(env: EnvConfig, other: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Returns those of `env`'s settings among `names` that differ from those in `other`. A tuple becomes a list."""
    changed = {name: getattr(env, name) for name in names if getattr(env, name) != other[name]}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in changed.items()}


def _takes_action_repeat(env: EnvConfig) -> bool:
    return env.task.has_physics or 'action_repeat' in env.task.extra_options


def _env_arguments(env: EnvConfig) -> dict[str, Any]:
    """Returns the environment's name and the settings that the name does not imply.

    A setting whose default depends on the policy or the release is stated even at its default, where it applies.
    """
    named = ('obs_type', *_PICTURE_SETTINGS, 'distribution_mode', 'game_state', *_FRAME_SETTINGS)
    values = {'env_name': env.env_name} | _changed(env, env.default_options(), named)
    if _takes_action_repeat(env):
        values['action_repeat'] = env.action_repeat
    if env.obs_type == 'pixels':
        values |= {name: getattr(env, name) for name in (_FRAME_SETTINGS if env.task.has_physics else ['frame_stack'])}
    if env.has_backgrounds:
        values['distractor_version'] = env.distractor_version
    return values


def _plan_arguments(plan: Plan) -> dict[str, Any]:
    values: dict[str, Any] = {'policy': [policy.label for policy in plan.policies]}
    if any(policy.weight != 1 for policy in plan.policies):
        values['policy_weights'] = [policy.weight for policy in plan.policies]
    for field in dataclasses.fields(plan):
        value = getattr(plan, field.name)
        if field.name != 'policies' and value != field.default:
            values['total_timesteps' if field.name == 'total_steps' else field.name] = value
    return values


def _rerender_arguments(manifest: Manifest, env: EnvConfig, source: EnvConfig) -> dict[str, Any]:
    values: dict[str, Any] = {'obs_type': env.obs_type}
    if env.task.key != source.task.key:
        values |= {'task': env.task.task, 'keep_starts': True}
    if env.obs_type == 'pixels':
        values |= _changed(env, vars(source), _RERENDER_SETTINGS)
        if source.test_distractor and not env.test_distractor:
            values['test_distractor'] = env.distractor
        if values.get('extra_cameras') == []:
            values['extra_cameras'] = ''  # A command line has no way to write an empty list.
    if env.has_backgrounds:
        values['distractor_version'] = env.distractor_version
    values |= env.user_code  # The caller must name it again, even where the source has the same.
    if 'env_name' in values:
        values['env_name'] = source.env_name
    backgrounds = manifest.provenance and manifest.provenance.backgrounds
    if backgrounds and backgrounds.source == BUILT_IN_BACKGROUNDS:
        values['background_dir'] = 'builtin'  # The source may have had a folder.
    return values


def _import_arguments(origin: Origin, env: EnvConfig | None) -> dict[str, Any]:
    values: dict[str, Any] = {'source_format': origin.format} if origin.format else {}
    if origin.keep_last_step:
        values['keep_last_step'] = True
    for flag in origin.hints:  # The manifest stores each as it is typed on a command line.
        name, has_value, value = flag.removeprefix('--').partition('=')
        values |= {name: value} if has_value else {name.removeprefix('no'): not name.startswith('no')}
    if env:
        values |= {'env_name': env.env_name} | _changed(env, env.default_options(), _IMPORT_SETTINGS)
        if _takes_action_repeat(env):
            values['action_repeat'] = env.action_repeat
    return values
