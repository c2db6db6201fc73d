"""The dataset that an offline run learns from."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from dm_env import specs

from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datagen.envs.registry import open_env
from ...datasets.metadata.manifest import Manifest
from ...datasets.reading import reader
from ...datasets.reading.spec import action_spec
from ...datasets.storage import store as stores
from ..settings.spaces import Spaces

# The frames that an offline learner sees at once, by suite. A dataset's own frame stack is that of the policy that
# collected it, and differs between the tiers of one task.
FRAME_STACKS = {'dmc': 3, 'procgen': 2}


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """Two are equal if their shards are, wherever those lie."""

    OPTIONS: ClassVar = ('obs_type', 'frame_stack', 'background_dir')  # All else about its environment is fixed.

    digest: str
    path: str = dataclasses.field(compare=False)
    manifest: Manifest = dataclasses.field(compare=False)

    @classmethod
    def load(cls, path: str) -> Self:
        store = stores.find(path)
        reader.require_finished(store)
        require(store.manifest.env, f'{store.path} records no environment to evaluate in; import it with --env_name.')
        return cls(store.manifest.content_digest, store.path, store.manifest)

    @property
    def takes_backgrounds(self) -> bool:
        """Whether its distractors came from a folder, or may have, as imported ones."""
        manifest = self.manifest
        known = manifest.provenance and manifest.provenance.backgrounds
        return bool(manifest.env and manifest.env.distractor != 'none' and not (known and known.source == 'procedural'))

    @property
    def default_env(self) -> EnvConfig:
        """The environment that made it, with the suite's frame stack for learners."""
        stored = self.manifest.env
        assert stored
        return dataclasses.replace(stored, frame_stack=FRAME_STACKS[stored.task.suite])

    def env(
        self, obs_type: str | None = None, frame_stack: int | None = None, background_dir: str | None = None
    ) -> EnvConfig:
        """The environment that made it, as a learner of that observation sees it."""
        stored = self.default_env
        require(
            not background_dir or self.takes_backgrounds,
            f'{self.path} was not made with backgrounds from a folder; leave --background_dir out.',
        )
        options = {'obs_type': obs_type or stored.obs_type, 'masks': False, 'background_dir': background_dir}
        if options['obs_type'] == 'state':
            options |= {'distractor': 'none', 'background_dir': None}
        options['frame_stack'] = stored.frame_stack if frame_stack is None else frame_stack
        config = reader.env_config(self.manifest, **options)
        remedy = '`pixelroll rerender` can draw them' if config.obs_type == 'pixels' else 'leave --obs_type out'
        require(
            config.obs_type in self.manifest.schema.observations, f'{self.path} has no {config.obs_type}; {remedy}.'
        )
        return config

    def spaces(self, env: EnvConfig) -> Spaces:
        column = self.manifest.schema.columns[f'observation/{env.obs_type}']
        if env.obs_type == 'pixels':
            frames = specs.Array((*column.shape[:2], 3 * env.frame_stack), np.uint8)
            return Spaces({'pixels': frames}, action_spec(env))
        with open_env(env) as opened:
            spaces = Spaces.of(opened)
        size = spaces.observations['state'].shape
        require(
            column.shape == size,
            f'The state in {self.path} is {column.shape}, and that of {env.env_name} {size}; use its pixels.',
        )
        return spaces
