"""What a training run is. Everything here is checked before TensorFlow loads or a file is written."""

import dataclasses
import json
import shlex
from collections.abc import Mapping
from typing import Any, Self

from ...datagen import seeds
from ...datagen.config import DISTRACTOR_SCALES, EnvConfig
from ...datagen.errors import require, require_choice, require_int
from .. import algorithms
from ..settings import Preset


@dataclasses.dataclass(frozen=True)
class Run:
    """All that decides what is learned. A folder belongs to one run for good.

    Attributes:
        mix_distractors: the training environments take each difficulty in turn, from the given one down to none.
    """

    algo_name: str
    preset: str
    settings: Preset
    env: EnvConfig
    seed: int
    mix_distractors: bool

    @classmethod
    def resolve(
        cls,
        algo_name: str,
        env: EnvConfig,
        preset: str = 'cpu',
        changes: Mapping[str, Any] | None = None,
        seed: int = 42,
        mix_distractors: bool = False,
    ) -> Self:
        presets = algorithms.find(algo_name).presets
        require_choice('preset', preset, presets)
        return cls(algo_name, preset, presets[preset].changed(changes or {}), env, seed, mix_distractors)

    def __post_init__(self) -> None:
        require_int('seed', self.seed, 0, seeds.MAX_SEED)
        require(
            self.env.task.suite == 'dmc' or self.algorithm.discrete,
            f"{self.algo_name} needs continuous actions, and Procgen's are discrete; use --algo_name=ppo.",
        )
        require(
            not self.mix_distractors or (self.env.distractor != 'none' and self.settings.feed.num_envs > 1),
            'mix_distractors needs distractors and several environments; add --distractor, or --set=num_envs=4.',
        )

    @property
    def algorithm(self) -> algorithms.Algorithm:
        return algorithms.find(self.algo_name)

    def training_envs(self) -> list[EnvConfig]:
        choices = [self.env]
        if self.mix_distractors:
            levels = list(DISTRACTOR_SCALES)
            easier = levels[1 : levels.index(self.env.distractor)]
            choices += [dataclasses.replace(self.env, distractor=level) for level in reversed(easier)]
            choices.append(dataclasses.replace(self.env, distractor='none', dynamic=False, background_dir=None))
        return [choices[index % len(choices)] for index in range(self.settings.feed.num_envs)]

    def describe(self) -> dict[str, Any]:
        """The run as it reads back from JSON."""
        own = {name: getattr(self, name) for name in ('algo_name', 'preset', 'seed', 'mix_distractors')}
        return json.loads(json.dumps(own | {'env': dataclasses.asdict(self.env), 'settings': self.settings.flat()}))

    def command(self, max_timesteps: int) -> str:
        """The shortest `pixelroll train` command that repeats this run, in a folder of its own."""
        default = Run.resolve(self.algo_name, EnvConfig.resolve(self.env.env_name))
        flags: dict[str, Any] = {'algo_name': self.algo_name, 'env_name': self.env.env_name}
        flags |= _changes(dataclasses.asdict(default.env), dataclasses.asdict(self.env))
        flags |= _changes(vars(default), {name: vars(self)[name] for name in ('mix_distractors', 'preset', 'seed')})
        words = [f'--{name}' if value is True else f'--{name}={value}' for name, value in flags.items()]
        for name, value in _changes(self.algorithm.presets[self.preset].flat(), self.settings.flat()).items():
            words.append(
                f'--set={name}={",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()}'
            )
        folder = f'runs/{self.algo_name}-{self.env.task.key}'
        return shlex.join(['pixelroll', 'train', *words, f'--max_timesteps={max_timesteps}', f'--save_dir={folder}'])


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long to train, and what to keep on the way. None of it affects learning, so it may change on resuming."""

    max_timesteps: int
    checkpoint_every: int
    eval_episodes: int = 10

    def __post_init__(self) -> None:
        require_int('max_timesteps', self.max_timesteps, 1)
        require_int('checkpoint_every', self.checkpoint_every, 1)
        require_int('eval_episodes', self.eval_episodes, 0)


def _changes(default: Mapping[str, Any], actual: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in actual.items() if value != default[name]}
