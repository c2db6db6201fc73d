"""Plays whole episodes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import returns
from ..core.config import EnvConfig
from ..core.episode import Episode
from ..core.errors import PixelrollError, UsageError, describe, require
from ..core.policy import Distribution, Policy
from ..core.seeds import Purpose, Stream, episode_seed, generator
from ..envs.env import Env, FrameStack, Observation
from ..envs.registry import open_env
from .actions import Exploration, make_sampler
from .matching import check_fit


def open_unstacked(config: EnvConfig) -> Env:
    """The environment for an `Actor`: episodes store single frames, and the actor stacks its own."""
    env = open_env(config)
    env.stop_stacking()
    return env


def action_generator(seed: int, own_seed: int) -> np.random.Generator:
    """Returns the generator that samples an episode's actions, given the dataset's seed and the episode's."""
    return generator(Stream.ACTIONS, seed, own_seed)


class Actor:
    """A policy in an environment from `open_unstacked`. The policy sees the size and camera that it was trained on.

    Args:
        name: goes into errors and into each episode's metadata.
        clean_view: the policy sees frames without distractors, whatever is stored.
    """

    def __init__(self, env: Env, policy: Policy, name: str, clean_view: bool = False) -> None:
        check_fit(name, policy.spec, env)
        self._env, self.policy, self._name = env, policy, name
        self._stack = FrameStack(policy.spec.frame_stack or env.config.frame_stack)
        self._frame = self._frame_source(clean_view) if policy.spec.observation == 'pixels' else None

    def play(
        self,
        seed: int,
        purpose: Purpose,
        episode_id: int,
        exploration: Exploration = Exploration(),  # noqa: B008 (it is frozen)
        n: int = 1,
        gamma: float = 0.99,
    ) -> Episode:
        """Returns the one episode that these arguments stand for, whatever was played before."""
        env, policy = self._env, self.policy
        own_seed = episode_seed(seed, purpose, episode_id)
        rng = action_generator(seed, own_seed)
        sampler = make_sampler(env.action_spec(), exploration)
        time_step, state = env.reset(own_seed), policy.initial_state()
        observations, physics, steps = [time_step.observation], [env.physics_state()], []
        while not time_step.last():
            distribution, state = self.decide(time_step.observation, state, steps[-1][0] if steps else None)
            action, log_prob = sampler.sample(distribution, rng)
            time_step = env.step(action)
            observations.append(time_step.observation)
            physics.append(env.physics_state())
            steps.append((action, log_prob, time_step.reward, time_step.discount))

        actions, *columns = zip(*steps, strict=True)
        log_probs, rewards, discounts = np.array(columns, np.float32)
        n_step_return, n_step_discount = returns.n_step(rewards, discounts, n, gamma)
        return Episode(
            observation={key: np.array([each[key] for each in observations]) for key in observations[0]},
            action=np.array(actions, env.action_spec().dtype),
            reward=rewards,
            discount=discounts,
            n_step_return=n_step_return,
            n_step_discount=n_step_discount,
            metadata={'episode_id': episode_id, 'seed': own_seed, 'policy': self._name, **env.episode_metadata()},
            log_prob=log_probs,
            physics=None if physics[0] is None else np.array(physics),
        )

    def dry_run(self, exploration: Exploration) -> None:
        """Chooses a first action twice, so that whatever cannot work or repeat shows before any work begins."""
        observation, sampler = self._env.reset(0).observation, make_sampler(self._env.action_spec(), exploration)
        answers = []
        for _ in range(2):
            distribution, _ = self.decide(observation, self.policy.initial_state(), None)
            sampler.sample(distribution, generator(Stream.ACTIONS))
            answers.append([array.tolist() for array in vars(distribution).values()])
        require(
            answers[0] == answers[1],
            f'{self._name} gave two answers to one observation, so its episodes could not be repeated; have it return '
            'its distribution, not a sample, with dropout and augmentation off.',
        )

    def decide(self, observation: Observation, state: Any, last_action: Any) -> tuple[Distribution, Any]:
        """Returns the action's distribution and the policy's next state. Call it once for each step, in order.

        Args:
            observation: the environment's current one, unstacked.
            state: the policy's own state.
            last_action: None on an episode's first step.
        """
        seen = self._seen(observation, first=last_action is None)
        if state is not None and last_action is not None:
            seen['last_action'] = np.array(last_action, self._env.action_spec().dtype)
        try:
            distribution, state = self.policy.distribution(seen, state)
        except PixelrollError:
            raise
        except Exception as error:  # A factory's own code.
            raise UsageError(
                f'{self._name} failed with {describe(error)}; `distribution` gets the keys {sorted(seen)} for its '
                'spec, and must return a distribution and a state.'
            ) from error
        return distribution, state

    def _seen(self, observation: Observation, first: bool) -> Observation:
        """Copies, since a policy may edit its input in place."""
        seen = {'state': observation['state'].copy()} if 'state' in observation else {}
        if self._frame is not None:
            stack = self._stack.push(self._frame(observation), first)
            seen['pixels'] = stack.copy() if self._stack.depth == 1 else stack
        return seen

    def _frame_source(self, clean_view: bool) -> Callable[[Observation], np.ndarray]:
        stored, spec = self._env.config, self.policy.spec
        wanted = dataclasses.replace(
            stored,
            obs_type='pixels',
            image_size=spec.image_size or stored.image_size,
            camera_id=stored.camera_id if spec.camera_id is None else spec.camera_id,
        )
        if clean_view:
            wanted = dataclasses.replace(wanted, distractor='none', dynamic=False, background_dir=None)
        if wanted == stored:
            return lambda observation: observation['pixels']
        control: Any = self._env  # Procgen has one view only, which EnvConfig has just checked.
        view = control.view(dataclasses.replace(wanted, masks=False))
        return lambda observation: view.observe()['pixels']
