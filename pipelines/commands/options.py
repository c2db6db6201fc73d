"""Flags that several commands share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from absl import flags as absl_flags

from ...datagen.core import tasks
from ...datagen.core.errors import UsageError, require
from ...datasets.metadata.manifest import COMPRESSIONS, Manifest
from ...datasets.storage.output import Output
from ...policies.inference import loading, zoo
from ...policies.inference.loading import Source
from ..runtime.execution import Execution, WorkerPartition

T = TypeVar('T')
_ENV_OPTIONS = (
    'obs_type', 'action_repeat', 'frame_stack', 'image_size', 'camera_id', 'distractor', 'dynamic', 'background_dir',
    'renderer', 'distribution_mode', 'distractor_version',
)  # fmt: skip


class Definer:
    """absl's DEFINE functions, bound to one command's flags. Ranges and choices are checked where values are used."""

    def __init__(self, flags: absl_flags.FlagValues) -> None:
        self._flags = flags

    def string(self, name: str, default: str | None, text: str) -> None:
        absl_flags.DEFINE_string(name, default, text, flag_values=self._flags)

    def integer(self, name: str, default: int | None, text: str) -> None:
        absl_flags.DEFINE(_WholeNumber(), name, default, text, flag_values=self._flags)

    def number(self, name: str, default: float | None, text: str) -> None:
        absl_flags.DEFINE_float(name, default, text, flag_values=self._flags)

    def boolean(self, name: str, text: str) -> None:
        absl_flags.DEFINE_boolean(name, False, text, flag_values=self._flags)

    def strings(self, name: str, text: str) -> None:
        """A flag that may be repeated; its value is a list."""
        absl_flags.DEFINE_multi_string(name, [], text, flag_values=self._flags)


class _WholeNumber(absl_flags.ArgumentParser[int]):
    def parse(self, argument: Any) -> int:
        return whole_number(argument)


def whole_number(text: str | int) -> int:
    """Also takes 1e6, as step counts are often written."""
    try:
        return int(text)
    except ValueError:
        try:
            if float(text).is_integer():
                return int(float(text))
        except ValueError:
            pass
    raise ValueError(f'{text!r} is not a whole number')


def define_env_flags(define: Definer) -> None:
    define.string(
        'env_name',
        'pixels-dm-cartpole-swingup',
        'pixels-dm-DOMAIN-TASK[-distractor], dm-DOMAIN-TASK (state) or procgen-GAME-LEVELS-START (0 levels: all).',
    )
    define.string('obs_type', None, 'pixels or state. Default: as the name says.')
    define.integer('action_repeat', None, 'Default: cartpole 8; reacher, cheetah, ball_in_cup, hopper 4; otherwise 2.')
    define.integer('frame_stack', None, 'Frames that the policy sees at once. Default: 3, and 1 in Procgen.')
    define.integer('image_size', None, "Default: the policy's, or 84. Procgen is always 64.")
    define.integer('camera_id', None, "Default: the policy's, or 0 (2 for quadruped).")
    define.string('distractor', None, 'none, easy, medium or hard. Default: hard if the name ends in -distractor.')
    define.boolean('dynamic', 'Distractors change at every simulator step, not only between episodes.')
    define.integer('distractor_version', None, '1 rebuilds the distractors of a first-release dataset. Default: 2.')
    define.string('background_dir', None, 'DAVIS, folders of frames, photographs or videos. Default: built-in clips.')
    define.string('renderer', 'raycast', "raycast, or gl for MuJoCo's own OpenGL renderer.")
    define.string('distribution_mode', 'easy', "Procgen's difficulty: easy, hard, extreme or memory.")
    define.integer('seed', 42, 'Everything random follows from it.')


def env_options(flags: absl_flags.FlagValues) -> dict[str, Any]:
    """The keyword arguments of `EnvConfig.resolve`."""
    return {name: flags[name].value for name in _ENV_OPTIONS}


def given_env_flags(flags: absl_flags.FlagValues) -> list[str]:
    return [name for name in ('env_name', *_ENV_OPTIONS) if flags[name].present]


def changes(flags: absl_flags.FlagValues) -> dict[str, str]:
    """The values of --set."""
    pairs = [change.partition('=') for change in flags.set]
    for name, equals, _ in pairs:
        require(equals, f'--set takes NAME=VALUE, as in --set=learning_rate=1e-4; got {name!r}.')
    return {name: value for name, _, value in pairs}


def no_arguments(arguments: Sequence[str]) -> None:
    require(not arguments, f'Unexpected argument {" ".join(arguments[:1])!r}; flags are written --name=value.')


def one_path(arguments: Sequence[str], command: str) -> str:
    require(len(arguments) == 1, f'Give one dataset, as in `pixelroll {command} data/walker`.')
    return arguments[0]


def define_policy_flags(define: Definer) -> None:
    define.strings(
        'policy',
        'random, zoo:state, zoo:best, zoo:medium, a train folder, a checkpoint, a .tflite or .onnx file, a TF-Agents '
        'SavedModel or module:factory. Default: zoo:state, or zoo:best where the zoo has only pixel policies.',
    )
    define.strings('ckpt_timesteps', 'Which checkpoints of a train folder or a SavedModel to use, with commas between.')
    define.string('policy_view', 'stored', 'With clean, the policy sees frames without the distractors.')
    define.boolean('greedy', 'Take the most likely action in place of a sample.')
    define.number('epsilon', 0.0, 'The chance of a uniformly random action.')
    define.number('action_noise', 0.0, 'The std of Gaussian noise added to continuous actions before tanh or clipping.')


def policy_sources(flags: absl_flags.FlagValues) -> list[Source]:
    """One for each --policy, or for each of --ckpt_timesteps."""
    env_name = flags.env_name
    tasks.parse_name(env_name)
    names = flags.policy or [zoo.default_policy(env_name)]
    steps = listed(flags, 'ckpt_timesteps', whole_number)
    require(
        len(names) == 1 or not steps, 'ckpt_timesteps picks from one folder; give one --policy, or each as PATH@STEP.'
    )
    return [loading.resolve(name, env_name, step) for name in names for step in steps or [None]]


def listed(flags: absl_flags.FlagValues, name: str, parse: Callable[[str], T]) -> list[T]:
    """The values of a flag that may be repeated, or hold several with commas between."""
    words = [word for value in flags[name].value or () for word in value.replace(',', ' ').split()]
    try:
        return [parse(word) for word in words]
    except ValueError:
        raise UsageError(f'{name} must be numbers with commas between; got {",".join(words)}.') from None


def define_output_flags(define: Definer, name: str, like_source: bool = False) -> None:
    """Where a new dataset goes, and in what form. `name` says what its name is by default."""

    def default(text: object) -> str:
        return "Default: the source's." if like_source else f'Default: {text}.'

    define.string('save_dir', 'data', 'A TFDS data_dir: a path, or a URL such as s3://bucket/data.')
    define.string('name', None, f"The dataset's name. {name}")
    define.string('format', None, f'tfrecord or numpy. {default("tfrecord")}')
    define.string('compression', None, f'Of the frames in numpy shards: zstd or none. {default("zstd")}')
    define.integer('n_step_returns', None, f'The n of the stored n-step returns. {default(Output.n_step)}')
    define.number('discount', None, f'Their gamma. {default(Output.discount)}')
    define.boolean('overwrite', 'Start afresh, and replace the dataset that is there once the new one is complete.')


def output(flags: absl_flags.FlagValues, name: str | None, source: Manifest | None = None) -> Output:
    """Takes the default name, and any dataset whose settings are the defaults."""
    require(flags.save_dir, 'save_dir is empty; give a folder or a URL.')
    require(name or flags.name is not None, 'Give --name, for the new dataset.')
    format = flags.format or (source.format if source else 'tfrecord')
    compression = source.compression if source and source.format == format else COMPRESSIONS.get(format, ('',))[0]
    n_step, discount = (source.n_step, source.discount) if source else (Output.n_step, Output.discount)
    return Output(
        flags.save_dir,
        flags.name if flags.name is not None else name or '',
        format,
        flags.compression or compression,
        n_step if flags.n_step_returns is None else flags.n_step_returns,
        discount if flags.discount is None else flags.discount,
        flags.overwrite,
    )


def define_share_flags(define: Definer) -> None:
    define.integer('worker_id', None, "Write only this one's share of the work, from 0 to total_workers - 1.")
    define.integer('total_workers', None, 'How many independent runs share the work. Give it with --worker_id.')


def share(flags: absl_flags.FlagValues) -> WorkerPartition:
    """Returns this run's part of the work. Either flag alone is refused, because the rest would never be done.

    Slurm's SLURM_ARRAY_TASK_COUNT cannot stand in for --total_workers: it counts the tasks of one submission, so it
    shrinks when the failed tasks of an array are submitted again.
    """
    if flags.total_workers is None:
        require(
            flags.worker_id is None,
            '--worker_id needs --total_workers, the number of runs that share the work; give both, or neither to do '
            'all of it here.',
        )
        return WorkerPartition()
    require(
        flags.worker_id is not None or flags.total_workers <= 1,
        '--total_workers needs --worker_id, to say which part of the work this run does. To set the number of '
        'processes on this machine, use --num_workers.',
    )
    return WorkerPartition(flags.worker_id or 0, flags.total_workers)


def define_execution_flags(define: Definer, stall_seconds: float = 600, unit: str = 'episode') -> None:
    define.integer('num_workers', None, 'Local processes. Default: one for each core.')
    define.number('stall_seconds', stall_seconds, f'The run fails when a worker finishes no {unit} for this long.')


def execution(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> tuple[Execution, Sequence[str]]:
    """Takes Beam's options from after `--`, and returns the arguments before it too."""
    cut = arguments.index('--') if '--' in arguments else len(arguments)
    return Execution(flags.num_workers, flags.stall_seconds, arguments[cut + 1 :]), arguments[:cut]
