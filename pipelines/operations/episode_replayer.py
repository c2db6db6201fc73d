"""Checks stored episodes against the simulator, and against their policies where those are available."""

import contextlib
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
from ...datagen.envs.registry import open_unstacked
from ...datagen.envs.stored import restore_config, unnamed_code
from ...datagen.rendering.raycast.version import VERSION
from ...datagen.rollouts.action_check import ActionCheck
from ...datagen.rollouts.following import Agreement, Follower
from ...datagen.rollouts.rollout import Actor
from ...datasets.metadata import provenance
from ...datasets.metadata.dataset_env import env_config
from ...datasets.metadata.manifest import Manifest
from ...datasets.metadata.schema import Schema
from ...datasets.metadata.source import Source
from ...policies.inference import loading, zoo

# The only policies that are loaded just because a manifest names them. Any other name could run a stranger's code.
_BUILT_IN = ('random', *(f'zoo:{tier}' for tier in zoo.TIERS))
_BOUND_ROUNDING = 1e-6  # Scaling an action to its bounds in float32 can overshoot them by a last bit.


@dataclasses.dataclass(frozen=True)
class ReplayInputs:
    """What a dataset was made with but does not hold, as the caller names it. Each allows more to be checked.

    Attributes:
        background_dir: the folder of backgrounds, if they were not the built-in ones.
        policies: the policies, in any form that `policies.load` takes. Their actions are sampled again and compared.
        env_name: the environment, if its suite is from outside the package.
        distractor: the distractor, if it is a user's own.
        test_distractor: the test split's distractor, if that split has its own and it is a user's.
    """

    background_dir: str | None = None
    policies: Sequence[loading.PolicyLike] = ()
    env_name: str | None = None
    distractor: str | None = None
    test_distractor: str | None = None


class _MismatchError(Exception):
    """A stored value differs from the replayed one."""

    def __init__(self, step: int, description: str) -> None:
        super().__init__(f'step {step}: {description}')


class EpisodeReplayer:
    """Replays the episodes that one source gave to one split of a dataset, each step from its stored state.

    Args:
        manifest: the dataset's.
        source: one of the manifest's sources.
        split: 'train' or 'test'.
        inputs: what the caller has named.

    Attributes:
        notes: what cannot be checked here.
        mismatch: how this machine's simulators differ from the dataset's, or None if they do not.
        rounded: how many compared arrays were not identical but within the tolerance.
        other_starts: how many relabelled episodes start where the dataset's task would not start them.
        undecided: the steps, as (episode id, step), whose outcome depends on last bits too much to be checked.
    """

    def __init__(self, manifest: Manifest, source: Source, split: str, inputs: ReplayInputs) -> None:
        assert manifest.env
        self.notes: list[str] = []
        self.rounded = 0
        self.other_starts = 0
        self.undecided: set[tuple[int, int]] = set()
        self._manifest = manifest
        self._plan = source.plan
        self._relabelled = source.relabelled
        self._generated = source.command == 'generate'
        config, has_frames = self._replay_config(manifest.env, split, inputs)
        self.mismatch = None
        if made := manifest.provenance:
            theirs = {**made.simulators, 'rollout version': made.rollout_version}
            ours = {**provenance.simulators(config), 'rollout version': version.VERSION}
            if theirs != ours:
                self.mismatch = f'It was made with {theirs}, and this machine has {ours}.'
                self.notes.append(self.mismatch)
        behaviors = self._behaviors(inputs.policies, config, has_frames)
        self._env: Any = open_unstacked(config)
        for name, column in Schema.of_env(self._env).columns.items():
            if manifest.schema.columns.get(name, None if self._generated else column) != column:
                self.close()
                raise DataError(f'The stored {name} is not that of {config.env_name}; restore the manifest.')
        self._actors: dict[int, Actor] = {}
        if plan := self._plan:
            for index, policy in behaviors.items():
                self._actors[index] = Actor(self._env, policy, plan.policies[index].label, plan.policy_view == 'clean')

    def close(self) -> None:
        """Closes the environment."""
        self._env.close()

    def first_difference(self, episode: Episode, machine: str) -> str | None:
        """Replays an episode. Returns a description of its first step that differs, or None if none does.

        Args:
            episode: the stored episode, with the id that it has in its source.
            machine: the digest of the machine that wrote the episode's shard. If that is this machine, no
                difference is tolerated.
        """
        try:
            self._replay(episode, machine)
        except _MismatchError as mismatch:
            return str(mismatch)
        return None

    def _replay(self, episode: Episode, machine: str) -> None:
        """Raises _MismatchError at the episode's first value that the simulator or the policy does not give."""
        # Only for generated episodes is the shard's machine the one that simulated them; `rerender` copies states.
        exact = machine == provenance.machine() and self._generated and not self.mismatch
        follower = Follower(self._env, episode, exact, provenance.same_backgrounds(machine))
        action_check = self._action_check(episode, exact)
        episode_id = episode.metadata['episode_id']

        def expect(step: int, found: Mapping[str, Agreement], source: str = "simulator's") -> None:
            for name, agreement in found.items():
                if agreement is Agreement.DIFFERENT:
                    raise _MismatchError(step, f'{name} differs from the {source}')
                self.rounded += agreement is Agreement.ROUNDED

        start = follower.start()
        if self._relabelled:  # It may have kept the start of another task.
            self.other_starts += start is Agreement.DIFFERENT
        else:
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
            if not self._in_bounds(episode.action[step]):
                raise _MismatchError(step, 'the action is not one that the environment takes')
            physics = follower.step()
            expect(step, follower.compare_outcome())
            expect(step + 1, {'physics': physics})
            if physics is Agreement.UNDECIDED:
                self.undecided.add((episode_id, step))
        for name, value in self._env.episode_metadata().items():
            if episode.metadata.get(name, value) != value:
                raise _MismatchError(len(episode), f"{name} differs from the simulator's")

    def _in_bounds(self, action: np.ndarray) -> bool:
        """Returns whether an action is within its bounds. MuJoCo clips actions, so the states would not show this."""
        spec = self._env.action_spec()
        return bool(np.all((spec.minimum - _BOUND_ROUNDING <= action) & (action <= spec.maximum + _BOUND_ROUNDING)))

    def _action_check(self, episode: Episode, exact: bool) -> ActionCheck | None:
        """Returns the check of the episode's actions against its policy, or None if that policy is not available."""
        plan = self._plan
        episode_id = episode.metadata['episode_id']
        if plan is None or plan.behavior(episode_id) not in self._actors:
            return None
        actor = self._actors[plan.behavior(episode_id)]
        return ActionCheck(actor, self._env.action_spec(), episode, plan.seed, plan.exploration(episode_id), exact)

    def _replay_config(self, env: EnvConfig, split: str, inputs: ReplayInputs) -> tuple[EnvConfig, bool]:
        """Returns the environment to replay a split in, and whether it renders the same frames as the dataset's did."""
        stored = env.for_split(split)
        option = 'test_distractor' if split == 'test' and env.test_distractor else 'distractor'
        named = {'env_name': inputs.env_name, 'distractor': getattr(inputs, option)}
        if 'distractor' in unnamed_code(stored, **named):
            obstacle = (
                'their distractor is code from outside pixelroll. If you trust it, pass '
                f'`{option}={stored.distractor!r}`'
            )
        else:
            obstacle = self._frame_obstacle(env, stored, inputs.background_dir)
        if obstacle is None:
            return env_config(self._manifest, split, background_dir=inputs.background_dir, **named), True
        if stored.obs_type == 'pixels':
            self.notes.append(f'Frames were not checked: {obstacle}.')
        return restore_config(stored, inputs.env_name, distractor='none').without_frames(), False

    def _frame_obstacle(self, env: EnvConfig, stored: EnvConfig, background_dir: str | None) -> str | None:
        """Returns why the frames of `stored`, one split of `env`, cannot be rendered again; None if they can."""
        if not stored.task.uses_mujoco:
            return None
        if stored.renderer == 'gl':
            return "OpenGL's frames do not repeat exactly"
        made = self._manifest.provenance
        if made is None or made.raycaster_version != VERSION:
            return 'another version of the ray caster rendered them'
        if made.backgrounds is None or not stored.has_backgrounds:
            return None
        if made.rollout_version != version.VERSION:
            return 'the distractors may have changed since'
        if background_dir:
            return None
        if made.backgrounds.source != 'procedural':
            return 'their backgrounds came from a folder; give it as `background_dir`'
        from ...datagen.distractors.backgrounds.library import describe_backgrounds  # Loads OpenCV and PyAV.

        if provenance.BackgroundSet(**describe_backgrounds(env)) != made.backgrounds:
            return 'the built-in backgrounds have changed since'
        return None

    def _behaviors(self, given: Sequence[loading.PolicyLike], env: EnvConfig, has_frames: bool) -> dict[int, Policy]:
        """Returns the policies whose actions can be sampled again, by their index in the plan."""
        plan = self._plan
        if plan is None:
            self.notes.append(
                'Actions were replayed, but not checked against a policy: it changed while the run recorded them.'
            )
            return {}
        by_digest = {}
        made_dataset = {
            each.digest for source in self._manifest.sources if source.plan for each in source.plan.policies
        }
        for each in given:
            source = loading.resolve(each, env.env_name, action_repeat=env.action_repeat)
            policy = policies.load(source, env.env_name)
            require(policy.digest in made_dataset, f'{source.location or source.label} did not make this dataset.')
            by_digest[policy.digest] = policy
        for label in {planned.label for planned in plan.policies}.intersection(_BUILT_IN):
            with contextlib.suppress(UsageError):  # This release's zoo may not have it.
                policy = policies.load(label, env.env_name, action_repeat=env.action_repeat)
                by_digest[policy.digest] = policy
        usable = {}
        for index, planned in enumerate(plan.policies):
            policy = by_digest.get(planned.digest)
            if obstacle := self._policy_obstacle(planned.label, policy, has_frames):
                self.notes.append(
                    f'Actions were replayed, but not checked against the policy {planned.label}: {obstacle}.'
                )
            elif policy:
                usable[index] = policy
        return usable

    def _policy_obstacle(self, label: str, policy: Policy | None, has_frames: bool) -> str | None:
        """Returns why the policy's actions cannot be sampled again, or None if they can."""
        manifest = self._manifest
        assert manifest.env
        # A function sees frames if the dataset that it made has them, and a re-rendered dataset's source may have.
        obs_type = manifest.env.obs_type if self._generated else 'pixels'
        reads_pixels = policy is not None and policy.spec.sees_pixels(obs_type)
        if manifest.provenance and manifest.provenance.rollout_version != version.VERSION:
            return 'another version of pixelroll sampled them'
        if (self._relabelled and label != 'random') or (reads_pixels and not self._generated):
            return 'it saw the observations of the source dataset, so verify that one too'
        if policy is None:
            return 'give it as `policy`'
        if reads_pixels and not has_frames:
            return 'its frames cannot be rendered again'
        return None
