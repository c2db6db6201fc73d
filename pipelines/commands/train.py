"""Trains a policy. The same command resumes a run that was stopped, and a larger --max_timesteps extends one.

pixelroll train --algo_name=sac --env_name=dm-cartpole-swingup --max_timesteps=20000 --save_dir=runs/cartpole
pixelroll train --algo_name=bc --dataset=data/cartpole --num_updates=10000 --save_dir=runs/bc
"""

from collections.abc import Sequence

from absl import flags as absl_flags

from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require, require_choice, require_int
from ...datagen.rollouts import matching
from ...policies.inference.checkpoint import RECORD, Record
from ...policies.training import algorithms, recording
from ...policies.training.data import TrainingData
from ...policies.training.loop import train
from ...policies.training.run import Run, Schedule
from ...policies.training.teacher import Teacher
from .. import catalog
from ..runtime.execution import Execution
from . import options


def define_flags(flags: absl_flags.FlagValues) -> None:
    define = options.Definer(flags)
    define.string('algo_name', None, f'One of {", ".join(algorithms.all_names())}. Required.')
    define.string('save_dir', None, 'The folder of this run. Required.')
    define.integer('max_timesteps', 100_000, 'Agent steps in all, rounded up to whole rollouts.')
    options.define_env_flags(define)
    define.string(
        'dataset', None, "Learn offline from this one: a path, or a catalogue's name. It sets the environment."
    )
    define.integer('num_updates', 10_000, 'With --dataset, in place of --max_timesteps.')
    define.string('data_dir', 'data', "Where a catalogue's dataset is made.")
    define.boolean('mix_distractors', 'Train on every difficulty at once, from --distractor down to none.')
    define.string('preset', 'cpu', 'cpu, or paper for the published sizes, which want a GPU.')
    define.strings('set', "Changes one of the preset's numbers, as in --set=learning_rate=1e-4. May be repeated.")
    define.boolean('state_critic', 'The critic reads the state while the actor reads pixels: --set=state_critic=true.')
    define.integer('checkpoint_every', None, "Agent steps between checkpoints. Default: the algorithm's own.")
    define.strings('checkpoint_at', 'Further steps to keep a checkpoint at, as in 5000,25000.')
    define.string(
        'teacher', None, 'For distill: a policy that reads the state, given as for --policy. Default: zoo:state.'
    )
    define.boolean('record', f'Keep all that is collected as a dataset, <save_dir>/{recording.NAME}.')
    define.string('format', None, 'Of that dataset: tfrecord (the default) or numpy.')
    define.integer('eval_episodes', 10, 'Episodes on which each checkpoint is measured.')
    define.integer('threads', None, "TensorFlow's threads. Default: all cores.")


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    options.no_arguments(arguments)
    require(flags.algo_name, f'Give --algo_name: one of {", ".join(algorithms.all_names())}.')
    require(flags.save_dir, 'Give --save_dir, the folder for this run.')
    if flags.threads is not None:
        require_int('threads', flags.threads, 1, 1024)
    changes = options.changes(flags)
    if flags.state_critic:
        stated = changes.setdefault('state_critic', 'true')
        require(stated.lower() == 'true', f'--state_critic contradicts --set=state_critic={stated}; give only one.')
    require(flags.record or not flags.format, 'format is that of a recording; add --record.')
    record_format = (flags.format or 'tfrecord') if flags.record else None
    env, teacher, data = _offline(flags) if flags.dataset is not None else _online(flags)
    wanted = Run.resolve(
        flags.algo_name, env, flags.preset, changes, flags.seed, flags.mix_distractors, teacher, record_format, data,
        options.given_env_flags(flags),
    )  # fmt: skip
    period = wanted.algorithm.checkpoint_every if flags.checkpoint_every is None else flags.checkpoint_every
    chosen = tuple(options.listed(flags, 'checkpoint_at', options.whole_number))
    schedule = Schedule(getattr(flags, wanted.budget), period, flags.eval_episodes, chosen)

    newest = train(wanted, schedule, flags.save_dir, flags.threads)
    record = Record.read(newest / RECORD)
    summary = f'{newest}: {record.step:,} {"updates" if data else "steps"}'
    if (curve := record.provenance['curve']) and curve[-1]['step'] == record.step:
        summary += f', mean return {curve[-1]["mean_return"]:.1f} over {curve[-1]["episodes"]} episodes'
    print(summary)
    if wanted.record:
        print(f'All that it collected is the dataset {newest.parents[1] / recording.NAME}.')


def _online(flags: absl_flags.FlagValues) -> tuple[EnvConfig, Teacher | None, None]:
    distilled, teacher = algorithms.find(flags.algo_name).distilled, None
    require(not flags['num_updates'].present, 'num_updates is for --dataset; in an environment, give --max_timesteps.')
    require(not flags['data_dir'].present, 'data_dir does nothing without --dataset; leave it out.')
    if flags.teacher or distilled:
        teacher = Teacher.load(flags.teacher or 'zoo:state', flags.env_name)
    specs = {teacher.source.label: teacher.policy.spec} if teacher else {}
    return matching.config_for(flags.env_name, specs, **options.env_options(flags)), teacher, None


def _offline(flags: absl_flags.FlagValues) -> tuple[EnvConfig, None, TrainingData]:
    require_choice('With --dataset, algo_name', flags.algo_name, algorithms.offline_names())
    require(not flags['max_timesteps'].present, 'With --dataset, give --num_updates in place of --max_timesteps.')
    require(not flags.teacher, 'With --dataset there is no teacher; leave --teacher out.')
    require_int('num_updates', flags.num_updates, 1)
    for name in options.given_env_flags(flags):
        require(name in TrainingData.OPTIONS, f"With --dataset, {name} is the dataset's own; leave --{name} out.")
    data = TrainingData.load(catalog.locate(flags.dataset, flags.data_dir, Execution()))
    return data.env(**{name: flags[name].value for name in TrainingData.OPTIONS}), None, data
