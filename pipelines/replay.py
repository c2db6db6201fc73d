"""Holds stored episodes to the simulator, and to their policies where those are at hand."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import policies
from ..datagen import version
from ..datagen.config import EnvConfig
from ..datagen.episode import Episode
from ..datagen.errors import DataError, UsageError, require
from ..datagen.policy import Policy
from ..datagen.raycast.version import VERSION
from ..datagen.rollout import open_unstacked
from ..datasets import checks, provenance, reader
from ..datasets.manifest import Manifest
from ..datasets.schema import Schema, columns_of
from ..policies import zoo
from .collector import Collector

# The only policies that a manifest's word is enough to load.
_BUILT_IN = ('random', *(f'zoo:{tier}' for tier in zoo.TIERS))
_ROUNDING_LEVELS = 4
_EDGE_SHARE = 0.0005  # Three pixels of 84x84.


class Replayer:
    """Replays the episodes of one split of a dataset.

    Attributes:
        notes: what cannot be checked here.
        mismatch: why the same recipe may give other episodes here, if it may.
    """

    def __init__(
        self, manifest: Manifest, split: str, background_dir: str | None, policy_locations: Sequence[str]
    ) -> None:
        assert manifest.env
        self.notes: list[str] = []
        self._manifest = manifest
        config, drawable = self._config(manifest.env, background_dir)
        self.mismatch = None
        if made := manifest.provenance:
            theirs = {**made.simulators, 'rollout version': made.rollout_version}
            ours = {**provenance.simulators(config), 'rollout version': version.VERSION}
            if theirs != ours:
                self.mismatch = f'It was made with {theirs}, and this machine has {ours}.'
                self.notes.append(self.mismatch)
        self._collector = None
        if manifest.plan:
            self._collector = Collector(manifest, config, self._behaviors(policy_locations, drawable), split)
        self._env = self._collector.env if self._collector else open_unstacked(config.for_split(split))
        for name, column in Schema.of_env(self._env).columns.items():
            if manifest.schema.columns.get(name, None if manifest.plan else column) != column:
                self.close()
                raise DataError(f'The stored {name} is not that of {config.env_name}; restore the manifest.')

    def close(self) -> None:
        self._env.close()

    def first_difference(self, episode: Episode, same_machine: bool) -> str | None:
        """Returns the first step that differs and how, or None. On another machine, networks' last bits may differ."""
        episode_id, drawn = episode.metadata['episode_id'], None
        if self._collector and same_machine and not self.mismatch and self._collector.can_play(episode_id):
            again = self._collector.play(episode_id)
            drawn = _first_unequal(episode, again)
            if drawn is None and again.metadata == episode.metadata:
                return None  # Playing it afresh has replayed it too.
        replayed = self._replay(episode, exact=same_machine or self._env.config.task.suite == 'procgen')
        step, what = min(filter(None, (drawn, replayed)), default=(None, None), key=lambda fault: fault[0])
        return None if step is None else f'step {step}: {what}'

    def _replay(self, episode: Episode, exact: bool) -> tuple[int, str] | None:
        env: Any = self._env
        seed, origin = episode.metadata['seed'], self._manifest.origin
        if origin and origin.relabelled and episode.physics is not None:
            time_step = env.restart(seed, episode.physics[0])
        else:
            time_step = env.reset(seed)
        for step in range(len(episode) + 1):
            found = {f'observation/{name}': array for name, array in time_step.observation.items()}
            stored = {f'observation/{name}': array[step] for name, array in episode.observation.items()}
            if episode.physics is not None:
                found, stored = {'physics': env.physics_state(), **found}, stored | {'physics': episode.physics[step]}
            for name, array in found.items():
                if name in stored and not agree(stored[name], array, exact):
                    return step, f"{name} differs from the simulator's"
            # A recording stops the episodes that are under way when its run ends.
            cut_short = step == len(episode) and episode.truncated and self._manifest.plan is None
            if time_step.last() != (step == len(episode)) and not cut_short:
                return step, f'the simulator {"ends" if time_step.last() else "does not end"} the episode here'
            if step == len(episode):
                break
            try:
                time_step = env.step(episode.action[step])
            except UsageError:
                return step, 'the action is not one that the environment takes'
            for name in ('reward', 'discount'):
                if not agree(getattr(episode, name)[step], np.array(getattr(time_step, name), np.float32), exact):
                    return step, f"{name} differs from the simulator's"
        for name, value in env.episode_metadata().items():
            if episode.metadata.get(name, value) != value:
                return len(episode), f"{name} differs from the simulator's"
        return None

    def _config(self, env: EnvConfig, background_dir: str | None) -> tuple[EnvConfig, bool]:
        """Returns the environment to replay in, and whether it draws what the dataset's own did."""
        made = self._manifest.provenance
        obstacle = None
        if env.task.suite == 'dmc':
            backgrounds = made.backgrounds if made else None
            if env.renderer == 'gl':
                obstacle = "OpenGL's frames do not repeat exactly"
            elif made is None or made.raycaster_version != VERSION:
                obstacle = 'another version of the ray caster drew them'
            elif backgrounds and made.rollout_version != version.VERSION:
                obstacle = 'the distractors may have changed since'
            elif backgrounds and backgrounds.source != 'procedural' and not background_dir:
                obstacle = 'their backgrounds came from a folder; give it as --background_dir'
            elif backgrounds and not background_dir and provenance.Provenance.here(env).backgrounds != backgrounds:
                obstacle = 'the built-in backgrounds have changed since'
        if obstacle is None:
            return reader.env_config(self._manifest, background_dir=background_dir), True
        if env.obs_type == 'pixels':
            self.notes.append(f'Frames were not checked: {obstacle}.')
        return dataclasses.replace(env, obs_type='state', masks=False, distractor='none', dynamic=False), False

    def _behaviors(self, locations: Sequence[str], drawable: bool) -> Mapping[int, Policy]:
        plan, env = self._manifest.plan, self._manifest.env
        assert plan and env
        at_hand = {}
        for location in locations:
            policy = policies.load(location, env.env_name)
            require(policy.digest in {each.digest for each in plan.policies}, f'{location} did not make this dataset.')
            at_hand[policy.digest] = policy
        for label in {each.label for each in plan.policies}.intersection(_BUILT_IN):
            try:
                policy = policies.load(label, env.env_name)
            except UsageError:
                continue
            at_hand[policy.digest] = policy
        usable = {}
        for index, each in enumerate(plan.policies):
            policy = at_hand.get(each.digest)
            if policy and (drawable or policy.spec.observation != 'pixels'):
                usable[index] = policy
            else:
                cause = 'its frames cannot be drawn again' if policy else 'give it as --policy'
                self.notes.append(f'Actions were replayed, but not held to the policy {each.label}: {cause}.')
        return usable


def agree(stored: np.ndarray, found: np.ndarray, exact: bool) -> bool:
    if np.array_equal(stored, found):
        return True
    if exact:
        return False
    if stored.dtype != np.uint8:
        return np.allclose(stored, found, rtol=1e-6, atol=1e-9)
    # Another JPEG decoder shifts many pixels a little, and a last bit can move a sample across an edge.
    gap = np.abs(stored.astype(np.int16) - found)
    clearly = gap.max(axis=2) > _ROUNDING_LEVELS if stored.ndim == 3 else gap > 0
    return bool(clearly.sum() <= _EDGE_SHARE * clearly.size and gap.mean() <= 0.5)


def _first_unequal(stored: Episode, again: Episode) -> tuple[int, str] | None:
    """The n-step fields are left to the checks: they look ahead, so they would blame too early a step."""
    theirs, faults = columns_of(stored), []
    for name, array in columns_of(again).items():
        if name.startswith('n_step'):
            continue
        length = min(len(array), len(theirs[name]))
        ours, other = array[:length], theirs[name][:length]
        differs = (ours != other) & ~(np.isnan(ours) & np.isnan(other)) if name == 'log_prob' else ours != other
        if differs.any() or len(array) != len(theirs[name]):
            source = "policy's" if name in ('action', 'log_prob') else "simulator's"
            faults.append((checks.first_row(differs) if differs.any() else length, f'{name} differs from the {source}'))
    return min(faults, default=None, key=lambda fault: fault[0])
