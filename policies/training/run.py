"""What a training run is. Everything here is checked before TensorFlow loads or a file is written."""

import dataclasses
import json
import shlex
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Self

from ...datagen.core import seeds
from ...datagen.core.config import DISTRACTOR_SCALES, EnvConfig
from ...datagen.core.errors import require, require_choice, require_int
from ...datagen.envs.env import Env
from ...datagen.envs.registry import open_env
from ...datagen.rollouts import matching
from ...datasets.metadata.manifest import COMPRESSIONS
from ..settings.experience import DistillationSourceSettings, StoredSettings
from ..settings.idle import idle_settings
from ..settings.preset import Preset
from . import algorithms
from .data import TrainingData
from .teacher import Teacher

_LOGS_PER_CHECKPOINT = 10


@dataclasses.dataclass(frozen=True)
class Run:
    """All that decides what is learned. A folder belongs to one run for good.

    Attributes:
        mix_distractors: the training environments take each difficulty in turn, from the given one down to none.
        record: the format in which to keep all that is collected, if any.
        dataset: what an offline run learns from. Then `env` serves only to evaluate it.
        given: the names of the settings and flags that the user chose. The others have their defaults.
    """

    algo_name: str
    preset: str
    settings: Preset
    env: EnvConfig
    seed: int
    mix_distractors: bool
    teacher: Teacher | None = None
    record: str | None = None
    dataset: TrainingData | None = None
    given: frozenset[str] = dataclasses.field(default=frozenset(), compare=False)

    @classmethod
    def resolve(
        cls,
        algo_name: str,
        env: EnvConfig,
        preset: str = 'cpu',
        changes: Mapping[str, Any] | None = None,
        seed: int = 42,
        mix_distractors: bool = False,
        teacher: Teacher | None = None,
        record: str | None = None,
        dataset: TrainingData | None = None,
        flags: Collection[str] = (),
    ) -> Self:
        """Returns the run with `changes` made to its preset. `flags` names the environment flags that were given."""
        presets = _algorithm(algo_name, env, dataset).presets
        require_choice('preset', preset, presets)
        settings = presets[preset].changed(changes or {})
        given = frozenset[str]([*(changes or {}), *flags, *(['mix_distractors'] if mix_distractors else [])])
        return cls(algo_name, preset, settings, env, seed, mix_distractors, teacher, record, dataset, given)

    def __post_init__(self) -> None:
        require_int('seed', self.seed, 0, seeds.MAX_SEED)
        self._check_encoder()
        if self.dataset:
            require(
                not (self.mix_distractors or self.teacher or self.record or self.settings.flat().get('state_critic')),
                'With --dataset nothing is collected; leave out --mix_distractors, --record and --state_critic.',
            )
            return
        require(
            self.env.task.suite == 'dmc' or self.algorithm.discrete,
            f"{self.algo_name} needs continuous actions, and Procgen's are discrete; use --algo_name=ppo.",
        )
        require(
            self.env.task.suite == 'procgen' or self.algorithm.continuous,
            f'{self.algo_name} needs discrete actions; use a procgen-... environment, or another --algo_name.',
        )
        require(
            not self.mix_distractors or (self.env.distractor != 'none' and self.settings.flat()['num_envs'] > 1),
            'mix_distractors needs distractors and several environments; add --distractor, or --set=num_envs=4.',
        )
        require(
            self.algorithm.pixels or self.env.obs_type == 'state',
            f'{self.algo_name} learns from the state; use dm-{self.env.task.key} as the environment.',
        )
        if self.algorithm.distilled:
            require(
                self.env.obs_type == 'pixels',
                f'{self.algo_name} makes a policy that reads pixels; use a pixels-dm-... environment.',
            )
            require(self.teacher, f'{self.algo_name} needs --teacher, a policy that reads the state.')
            clean_envs, num_envs = (self.settings.flat()[name] for name in ('clean_envs', 'num_envs'))
            require(
                clean_envs < num_envs or self.env.distractor == 'none',
                f'clean_envs is {clean_envs}, and must be below num_envs, {num_envs}; set it lower.',
            )
        else:
            require(not self.teacher, f'{self.algo_name} has no teacher; leave --teacher out, or use distill.')
        if self.record:
            require_choice('format', self.record, tuple(COMPRESSIONS))
            require(
                not self.mix_distractors and not self.algorithm.distilled,
                '--record cannot be used with --mix_distractors or distill, because a dataset has a single distractor '
                'setting; leave --record out.',
            )

    @property
    def idle(self) -> dict[str, str]:
        """The settings and flags that this run does not read, each with its cause."""
        idle = idle_settings(self.settings, self.env)
        if self.record:
            idle.pop('frame_stack', None)  # The recording keeps it, as the default of its samplers.
        return idle

    def refuse_idle(self) -> None:
        """Raises UsageError if the user chose a setting that this run does not read."""
        for name, cause in self.idle.items():
            require(name not in self.given, f'{name} does nothing {cause}; leave it out.')

    def _check_encoder(self) -> None:
        """Those that attend find nothing without their own loss, which only some learners have."""
        numbers = self.settings.flat()
        if numbers['encoder'] == 'parts':
            require(self.algorithm.distilled, 'Only distill can train encoder=parts; choose another encoder.')
            require(not numbers['shift'], 'encoder=parts learns where things are, and needs --set=shift=0.')
        if numbers['encoder'] == 'centered':
            require(
                self.algo_name in ('ppo', 'bc'), 'Only ppo and bc can train encoder=centered; choose another encoder.'
            )
            require(
                self.env.task.suite == 'procgen' and self.env.frame_stack > 1,
                'encoder=centered finds the player by how it moves; use it in Procgen, with --frame_stack=2.',
            )
            require(
                numbers.get('n_step', 1) == 1, 'encoder=centered learns from the very next frame; use --set=n_step=1.'
            )

    @property
    def algorithm(self) -> algorithms.Algorithm:
        return _algorithm(self.algo_name, self.env, self.dataset)

    @property
    def budget(self) -> str:
        """The flag that sets its length."""
        return 'num_updates' if self.dataset else 'max_timesteps'

    def training_envs(self) -> list[EnvConfig]:
        feed, env = self.settings.feed, self.env
        assert not isinstance(feed, StoredSettings)
        if self.algorithm.distilled and self.settings.network.encoder == 'parts':
            env = dataclasses.replace(env, masks=True)
        choices = [env]
        clean = dataclasses.replace(env, distractor='none', dynamic=False, background_dir=None)
        if self.mix_distractors:
            levels = list(DISTRACTOR_SCALES)
            easier = levels[1 : levels.index(env.distractor)]
            choices += [dataclasses.replace(env, distractor=level) for level in reversed(easier)]
            choices.append(clean)
        varied = feed.num_envs - (feed.clean_envs if isinstance(feed, DistillationSourceSettings) else 0)
        return [choices[index % len(choices)] if index < varied else clean for index in range(feed.num_envs)]

    def open_envs(self) -> Iterator[Env]:
        feed = self.settings.feed
        for config in self.training_envs():
            if isinstance(feed, DistillationSourceSettings) and config.distractor != 'none':
                from ...datagen.envs.control.redrawn_env import RedrawnEnv

                env = RedrawnEnv(config, feed.redraw_every)
            else:
                env = open_env(config)
            if self.teacher:
                matching.check_fit(self.teacher.source.label, self.teacher.policy.spec, env)
            yield env

    def describe(self) -> dict[str, Any]:
        """The run as it reads back from JSON."""
        own = {name: getattr(self, name) for name in ('algo_name', 'preset', 'seed', 'mix_distractors', 'record')}
        own['teacher'] = self.teacher and self.teacher.digest
        own['dataset'] = self.dataset and self.dataset.digest
        return json.loads(json.dumps(own | {'env': dataclasses.asdict(self.env), 'settings': self.settings.flat()}))

    def command(self, max_timesteps: int) -> str:
        """The shortest `pixelroll train` command that repeats this run, in a folder of its own."""
        flags: dict[str, Any] = {'algo_name': self.algo_name}
        flags |= {'dataset': self.dataset.path} if self.dataset else {'env_name': self.env.env_name}
        default = self.dataset.default_env if self.dataset else None
        changed = _changes(
            dataclasses.asdict(default or EnvConfig.resolve(self.env.env_name)), dataclasses.asdict(self.env)
        )
        flags |= {name: changed[name] for name in changed if not self.dataset or name in TrainingData.OPTIONS}
        defaults = {'mix_distractors': False, 'preset': 'cpu', 'seed': 42}
        flags |= _changes(defaults, {name: vars(self)[name] for name in defaults})
        flags |= {'teacher': self.teacher.source.location} if self.teacher else {}
        idle = self.idle
        flags.pop('distractor_version', None)  # It has no flag: only a run from an earlier release differs in it.
        flags = {name: value for name, value in flags.items() if name not in idle}
        words = [f'--{name}' if value is True else f'--{name}={value}' for name, value in flags.items()]
        read = {name: value for name, value in self.settings.flat().items() if name not in idle}
        preset = self.algorithm.presets[self.preset]
        implied = preset.changed({name: read[name] for name in read if name == 'hindsight'})  # It sets n_step.
        for name, value in (_changes(preset.flat(), read) | _changes(implied.flat(), read)).items():
            words.append(
                f'--set={name}={",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()}'
            )
        folder = f'runs/{self.algo_name}-{self.env.task.key}'
        return shlex.join(['pixelroll', 'train', *words, f'--{self.budget}={max_timesteps}', f'--save_dir={folder}'])


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long to train, and what to keep on the way. None of it affects learning, so it may change on resuming."""

    max_timesteps: int
    checkpoint_every: int
    eval_episodes: int = 10
    checkpoint_at: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        require_int('max_timesteps', self.max_timesteps, 1)
        require_int('checkpoint_every', self.checkpoint_every, 1)
        require_int('eval_episodes', self.eval_episodes, 0)
        for step in self.checkpoint_at:
            require_int('checkpoint_at', step, 1, self.max_timesteps)

    def saves(self, before: int, after: int) -> bool:
        """Whether a checkpoint falls due as the clock moves from `before` to `after`."""
        chosen = any(before < step <= after for step in (*self.checkpoint_at, self.max_timesteps))
        return chosen or _crossed(before, after, self.checkpoint_every)

    def logs(self, before: int, after: int) -> bool:
        return _crossed(before, after, -(-self.checkpoint_every // _LOGS_PER_CHECKPOINT))


def _algorithm(name: str, env: EnvConfig, dataset: TrainingData | None) -> algorithms.Algorithm:
    return algorithms.find_offline(name, env.task.suite == 'procgen') if dataset else algorithms.find(name)


def _crossed(before: int, after: int, period: int) -> bool:
    return after // period > before // period


def _changes(default: Mapping[str, Any], actual: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in actual.items() if value != default[name]}
