"""Rolls out whole episodes with a policy."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import game_state, returns
from ..core.choices import Choices, is_discrete
from ..core.episode import Episode
from ..core.errors import PixelrollError, UsageError, describe, require
from ..core.exploration import Exploration
from ..core.policy import Distribution, Policy
from ..core.seeds import Purpose, Stream, episode_seed, generator
from ..envs.env import Env, Observation
from ..envs.physics_env import PhysicsEnv
from ..envs.procgen.procgen_env import ProcgenEnv
from ..envs.stacking import FrameStack
from .actions import make_sampler
from .matching import check_fit


def action_generator(seed: int, own_seed: int) -> np.random.Generator:
    """Returns the generator that samples an episode's actions, given the dataset's seed and the episode's."""
    return generator(Stream.ACTIONS, seed, own_seed)


class Actor:
    """Runs a policy in an environment. The policy sees the frame size, camera and stack that it was trained on.

    Args:
        env: an environment from `open_unstacked`. Episodes store single frames, and the actor stacks its own.
        policy: chooses the actions.
        name: the policy's name, for errors and for each episode's metadata.
        clean_view: the policy sees frames without distractors, whatever is stored.
    """

    def __init__(self, env: Env, policy: Policy, name: str, clean_view: bool = False) -> None:
        check_fit(name, policy.spec, env)
        self.policy = policy
        self._env = env
        self._name = name
        self._stack = FrameStack(policy.spec.frame_stack or env.config.frame_stack)
        self._frame = self._frame_source(clean_view) if policy.spec.sees_pixels(env.config.obs_type) else None
        self._game_state = self._game_state_source()

    def play(
        self,
        seed: int,
        purpose: Purpose,
        episode_id: int,
        exploration: Exploration = Exploration(),  # noqa: B008 (it is frozen)
        n: int = 1,
        gamma: float = 0.99,
    ) -> Episode:
        """Rolls out one episode. The same arguments always give the same episode, whatever ran before.

        Args:
            seed: the seed of the dataset, training run or evaluation.
            purpose: what the episode is for. With `seed` and `episode_id`, it gives the episode's own seed.
            episode_id: the episode's index.
            exploration: how the policy's distribution is changed before sampling.
            n: the length of the n-step returns.
            gamma: their discount factor.
        """
        env = self._env
        own_seed = episode_seed(seed, purpose, episode_id)
        rng = action_generator(seed, own_seed)
        sampler = make_sampler(env.action_spec(), exploration)
        time_step = env.reset(own_seed)
        state = self.policy.initial_state()
        observations = [time_step.observation]
        physics = [env.physics_state()]
        steps = []
        action = None
        while not time_step.last():
            distribution, state = self.decide(time_step.observation, state, last_action=action)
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
        """Chooses a first action twice, so that a policy that fails or does not repeat is refused before any work."""
        if check_repeatable := getattr(self.policy, 'check_repeatable', None):
            check_repeatable([self._policy_input(self._env.reset(seed).observation, first=True) for seed in (0, 1)])
        observation = self._env.reset(0).observation
        sampler = make_sampler(self._env.action_spec(), exploration)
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
        seen = self._policy_input(observation, first=last_action is None)
        if state is not None and last_action is not None:
            spec = self._env.action_spec()
            seen['last_action'] = (
                Choices(spec).index(last_action) if is_discrete(spec) else np.array(last_action, spec.dtype)
            )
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

    def _policy_input(self, observation: Observation, first: bool) -> Observation:
        """Returns what the policy sees of an observation. The arrays are copies, since a policy may edit them."""
        seen = {'state': observation['state'].copy()} if 'state' in observation else {}
        if self._game_state is not None:
            current = self._game_state(observation)
            seen |= {key: current[key].copy() for key in game_state.KEYS}
        if self._frame is not None:
            stack = self._stack.push(self._frame(observation), first)
            seen['pixels'] = stack.copy() if self._stack.depth == 1 else stack
        return seen

    def _game_state_source(self) -> Callable[[Observation], Observation] | None:
        """Returns the function that gives the policy's game state, stored or not, or None if the policy gets none."""
        env = self._env
        reads = self.policy.spec.observation
        if env.config.game_state:
            return None if reads == 'pixels' else lambda observation: observation
        if reads != 'game_state':
            return None
        assert isinstance(env, ProcgenEnv)
        env.track_game_state()
        return lambda observation: env.game_state()

    def _frame_source(self, clean_view: bool) -> Callable[[Observation], np.ndarray]:
        """Returns the function that gives the policy's frame: the stored one if it fits, or one from a second view."""
        env = self._env
        stored = env.config
        spec = self.policy.spec
        wanted = {
            'obs_type': 'pixels',
            'image_size': spec.image_size or stored.image_size,
            'camera_id': stored.camera_id if spec.camera_id is None else spec.camera_id,
        }
        config = dataclasses.replace(stored.clean() if clean_view else stored, **wanted)
        if config == stored:
            return lambda observation: observation['pixels']
        if not isinstance(env, PhysicsEnv):
            arguments = ', '.join(f'`{name}={value!r}`' for name, value in wanted.items())
            raise UsageError(f'{self._name} needs frames with {arguments}, and {stored.env_name} has only one view.')
        view = env.view(config.only_pixels())
        return lambda observation: view.render()['pixels']
