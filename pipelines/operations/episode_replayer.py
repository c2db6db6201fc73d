"""Checks stored episodes against the simulator, and against their policies where those are at hand."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ... import policies
from ...datagen.core import version
from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, UsageError, require
from ...datagen.core.policy import Policy
from ...datagen.rendering.raycast.version import VERSION
from ...datagen.rollouts.action_check import ActionCheck
from ...datagen.rollouts.following import Agreement, Follower
from ...datagen.rollouts.rollout import Actor, open_unstacked
from ...datasets.metadata import provenance
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.schema import Schema
from ...datasets.reading import reader
from ...policies.inference import zoo

# The only policies that a manifest's word is enough to load.
_BUILT_IN = ('random', *(f'zoo:{tier}' for tier in zoo.TIERS))
_BOUND_ROUNDING = 1e-6  # Scaling an action to its bounds in float32 can overshoot them by a last bit.


class _MismatchError(Exception):
    def __init__(self, step: int, description: str) -> None:
        super().__init__(f'step {step}: {description}')


class EpisodeReplayer:
    """Replays the episodes of one split of a dataset, each step from its stored state.

    Attributes:
        notes: what cannot be checked here.
        mismatch: why the same recipe may give other episodes here, if it may.
        rounded: how many compared arrays were not identical but within the tolerance.
        undecided: the steps, as (episode id, step), whose outcome depends on last bits too much to be checked.
    """

    def __init__(
        self, manifest: Manifest, split: str, background_dir: str | None, policy_locations: Sequence[str]
    ) -> None:
        assert manifest.env
        self.notes: list[str] = []
        self.rounded = 0
        self.undecided: set[tuple[int, int]] = set()
        self._manifest = manifest
        self._plan = manifest.plan or (manifest.origin.plan if manifest.origin else None)
        self._relabelled = bool(manifest.origin and manifest.origin.relabelled)
        config, drawable = self._config(manifest.env, background_dir)
        self.mismatch = None
        if made := manifest.provenance:
            theirs = {**made.simulators, 'rollout version': made.rollout_version}
            ours = {**provenance.simulators(config), 'rollout version': version.VERSION}
            if theirs != ours:
                self.mismatch = f'It was made with {theirs}, and this machine has {ours}.'
                self.notes.append(self.mismatch)
        behaviors = self._behaviors(policy_locations, drawable)
        self._env: Any = open_unstacked(config.for_split(split))
        for name, column in Schema.of_env(self._env).columns.items():
            if manifest.schema.columns.get(name, None if manifest.plan else column) != column:
                self.close()
                raise DataError(f'The stored {name} is not that of {config.env_name}; restore the manifest.')
        self._actors: dict[int, Actor] = {}
        if plan := self._plan:
            for index, policy in behaviors.items():
                self._actors[index] = Actor(self._env, policy, plan.policies[index].label, plan.policy_view == 'clean')

    def close(self) -> None:
        self._env.close()

    def first_difference(self, episode: Episode, machine: str) -> str | None:
        """Returns the first step that differs and how, or None.

        Args:
            machine: the digest of the machine that wrote the episode's shard. If it is this one's, every bit counts.
        """
        try:
            self._replay(episode, machine)
        except _MismatchError as mismatch:
            return str(mismatch)
        return None

    def _replay(self, episode: Episode, machine: str) -> None:
        # Only `generate` is sure to write a shard on the machine that simulated it; `rerender` copies its states.
        exact = machine == provenance.machine() and self._manifest.plan is not None and not self.mismatch
        follower = Follower(self._env, episode, exact, provenance.same_backgrounds(machine))
        action_check = self._action_check(episode, exact)
        episode_id = episode.metadata['episode_id']

        def expect(step: int, found: Mapping[str, Agreement], source: str = "simulator's") -> None:
            for name, agreement in found.items():
                if agreement is Agreement.DIFFERENT:
                    raise _MismatchError(step, f'{name} differs from the {source}')
                self.rounded += agreement is Agreement.ROUNDED

        start = follower.start()
        if not self._relabelled:  # A relabelled episode may have kept the start of another task.
            expect(0, {'physics': start})
        for step in range(len(episode) + 1):
            expect(step, follower.compare_observation())
            ends = follower.time_step.last()
            # A recording stops the episodes that are under way when its run ends.
            cut_short = step == len(episode) and episode.truncated and self._plan is None
            if ends != (step == len(episode)) and not cut_short:
                raise _MismatchError(step, f'the simulator {"ends" if ends else "does not end"} the episode here')
            if step == len(episode):
                break
            if action_check:
                expect(step, action_check.compare(step), "policy's")
            if not self._takes(episode.action[step]):
                raise _MismatchError(step, 'the action is not one that the environment takes')
            physics = follower.step()
            expect(step, follower.compare_outcome())
            expect(step + 1, {'physics': physics})
            if physics is Agreement.UNDECIDED:
                self.undecided.add((episode_id, step))
        for name, value in self._env.episode_metadata().items():
            if episode.metadata.get(name, value) != value:
                raise _MismatchError(len(episode), f"{name} differs from the simulator's")

    def _takes(self, action: np.ndarray) -> bool:
        """MuJoCo clips an action to its bounds, so the states would not show one that lies beyond them."""
        spec = self._env.action_spec()
        return bool(np.all((spec.minimum - _BOUND_ROUNDING <= action) & (action <= spec.maximum + _BOUND_ROUNDING)))

    def _action_check(self, episode: Episode, exact: bool) -> ActionCheck | None:
        plan, episode_id = self._plan, episode.metadata['episode_id']
        if plan is None or plan.behavior(episode_id) not in self._actors:
            return None
        actor = self._actors[plan.behavior(episode_id)]
        return ActionCheck(actor, self._env.action_spec(), episode, plan.seed, plan.exploration(episode_id), exact)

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

    def _behaviors(self, locations: Sequence[str], drawable: bool) -> dict[int, Policy]:
        """Returns the policies whose actions can be sampled again, by their index in the plan."""
        plan, env = self._plan, self._manifest.env
        assert env
        if plan is None:
            self.notes.append(
                'Actions were replayed, but not checked against a policy: it changed while the run recorded them.'
            )
            return {}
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
            if obstacle := self._policy_obstacle(each.label, policy, drawable):
                self.notes.append(f'Actions were replayed, but not held to the policy {each.label}: {obstacle}.')
            elif policy:
                usable[index] = policy
        return usable

    def _policy_obstacle(self, label: str, policy: Policy | None, drawable: bool) -> str | None:
        """Returns why the policy's actions cannot be sampled again, or None if they can."""
        reads_pixels = policy is not None and policy.spec.observation == 'pixels'
        made = self._manifest.provenance
        if made and made.rollout_version != version.VERSION:
            return 'another version of pixelroll sampled them'
        if (self._relabelled and label != 'random') or (self._manifest.origin and reads_pixels):
            return 'it saw the observations of the source dataset, so verify that one too'
        if policy is None:
            return 'give it as --policy'
        if reads_pixels and not drawable:
            return 'its frames cannot be drawn again'
        return None
