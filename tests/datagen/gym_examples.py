"""Gymnasium environments with awkward habits. Tests copy this file into the current directory, as a user's module."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces

LEVELS = np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)  # The picture at step 0.


def picture(step):
    return np.roll(LEVELS, step, axis=1)


class Walk(gymnasium.Env):
    """Observes [position, step], always in the same array. The reward is the number of the step."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, terminate_at=None, truncate_at=None):
        self.ends = terminate_at, truncate_at
        self.buffer = np.zeros(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.buffer[:] = self.first_position(), 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        self.buffer += self.move(action), 1
        return self.observe(), self.steps, self.steps == self.ends[0], self.steps == self.ends[1], {}

    def first_position(self):
        return self.np_random.random()

    def move(self, action):
        return action

    def observe(self):
        return self.buffer


class Observing(Walk):
    def __init__(self, space, observe):
        super().__init__()
        self.observation_space = space
        self.observe = lambda: observe(self.steps)


class Acting(Walk):
    """Keeps each action that any instance receives, and then spoils the array, as in-place scaling would."""

    received = []  # noqa: RUF012

    def __init__(self, space):
        super().__init__()
        self.action_space = space

    def move(self, action):
        assert self.action_space.contains(action), action
        self.received.append(spaces.unflatten(self.action_space, spaces.flatten(self.action_space, action)))
        if isinstance(action, np.ndarray):
            action[...] = 0
        return 0


class Painted(Walk):
    """Renders into one array."""

    metadata = {'render_modes': ['rgb_array']}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode
        self.canvas = np.zeros((40, 48, 3), np.uint8)

    def render(self):
        self.canvas[:] = picture(self.steps).repeat(2, axis=0).repeat(2, axis=1)
        return self.canvas


class NoisyPainted(Painted):
    def render(self):
        return np.random.default_rng().integers(0, 256, (40, 48, 3), np.uint8)


class Unseeded(Walk):
    def first_position(self):
        return np.random.default_rng().random()


class LateNoise(Walk):
    def move(self, action):
        return np.random.default_rng().random() * (self.steps == 150)


class SeedsItself(Walk):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def first_position(self):
        return self.rng.random()


class Remembers(Walk):
    episodes = 0

    def first_position(self):
        self.episodes += 1
        return self.np_random.random() + 100 * self.episodes


class Fragile(Walk):
    def move(self, action):
        if str(self.np_random_seed) == os.environ.get('BREAK_AT_SEED') and self.steps == 3:
            raise RuntimeError('the cable\ncame loose')
        return action


class TwoCameras(Walk):
    action_space = spaces.Box(2, 5, (1,))
    observation_space = spaces.Dict({key: spaces.Box(0, 255, LEVELS.shape, np.uint8) for key in ('front', 'wrist')})

    def move(self, action):
        assert self.action_space.contains(action), action
        return 0

    def observe(self):
        return {'front': picture(self.steps), 'wrist': picture(-self.steps)}


class Rewarding(Walk):
    """Pays for the action [2, -1] alone."""

    action_space = spaces.MultiDiscrete([3, 2], start=[0, -1])

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observe(), float(action.tolist() == [2, -1]), False, False, {}


gymnasium.register('Endless-v0', Walk)
gymnasium.register('LateNoise-v0', LateNoise, max_episode_steps=160)
gymnasium.register('Declared-v0', Walk, max_episode_steps=7, nondeterministic=True)
for name, ends in {'Terminates': (5, None), 'Truncates': (None, 5), 'Both': (7, None)}.items():
    gymnasium.register(
        f'{name}-v0', Walk, max_episode_steps=7, kwargs={'terminate_at': ends[0], 'truncate_at': ends[1]}
    )
for each in (Walk, Painted, NoisyPainted, Unseeded, SeedsItself, Remembers, Fragile, TwoCameras, Rewarding):
    gymnasium.register(f'{each.__name__}-v0', f'{__name__}:{each.__name__}', max_episode_steps=7)
