"""`GymEnv`: a Gymnasium environment as an `Env`."""

from typing import Any

import numpy as np
from dm_env import specs

from ...core.config import EnvConfig
from ..env import Env, Observation
from .child import ChildSession
from .session import Facts, Session


class GymEnv(Env):
    """Runs each episode in a new instance of the environment, so that nothing can pass from one episode to the next.

    An environment that ignores its seed keeps one instance, as in a plain Gymnasium loop. A step that is both
    terminated and truncated counts as terminated.

    Args:
        config: the environment's settings.
        facts: what is known of the environment.
        session: runs it.
    """

    _reuses_arrays = False

    def __init__(self, config: EnvConfig, facts: Facts, session: Session | ChildSession) -> None:
        super().__init__(config)
        self._facts = facts
        self._session = session
        self._action_spec = facts.actions.spec(facts.discrete)
        self._texts = dict.fromkeys(facts.text_keys, '')
        self._simulator_steps = 0

    def action_spec(self) -> specs.BoundedArray:
        return self._action_spec

    def observation_spec(self) -> dict[str, specs.Array]:
        spec: dict[str, specs.Array] = {}
        if self.config.obs_type == 'pixels':
            shapes = self._facts.frame_shapes | {'pixels': self.config.frame_shape}
            spec |= {key: specs.BoundedArray((*shape, 3), np.uint8, 0, 255, key) for key, shape in shapes.items()}
        if parts := self._facts.state_parts:
            spec['state'] = specs.Array((max(part.stop for part in parts.values()),), np.float32, 'state')
        return spec

    def state_parts(self) -> dict[str, range]:
        return dict(self._facts.state_parts)

    def episode_metadata(self) -> dict[str, Any]:
        return super().episode_metadata() | self._texts

    def close(self) -> None:
        self._running = False
        self._session.close()

    def _start(self, seed: int) -> Observation:
        step = self._session.start(seed, new_instance=self.config.task.reproducible)
        self._texts = step.texts
        self._simulator_steps = 0
        return step.observation

    def _advance(self, action: Any) -> tuple[Observation, float, float, bool]:
        repeat = min(self.config.action_repeat, self.config.task.simulator_steps - self._simulator_steps)
        step = self._session.step(action, repeat)
        self._simulator_steps += repeat
        return step.observation, step.reward, 0.0 if step.terminated else 1.0, step.terminated or step.truncated
