"""Hindsight relabelling: a transition is replayed as if its goal had been somewhere that the agent really got to."""

from typing import Any

import numpy as np

from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datagen.envs.control import goals
from ..settings.experience import ReplaySettings
from .replay import ReplayBuffer


class Hindsight:
    def __init__(self, config: EnvConfig, settings: ReplaySettings) -> None:
        require(
            config.task.key in goals.GOAL_FORMS and config.obs_type == 'state',
            f'hindsight needs a task with a goal in its state: {" or ".join(f"dm-{key}" for key in goals.GOAL_FORMS)}.',
        )
        self._form, self._repeat, self._settings = goals.GOAL_FORMS[config.task.key], config.action_repeat, settings

    def relabel(self, replay: ReplayBuffer, rows: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
        """Returns the parts of a batch of transitions that depend on the goal.

        States inside an action repeat are not kept, so each reward is the goal form's at the step's end, times the
        repeat. That holds for the transitions that keep their goal too, so that all are of one task.
        """
        form, settings = self._form, self._settings
        steps = np.arange(settings.n_step + 1)[:, None]
        states = replay.read('state', replay.ahead(rows, steps))  # [n + 1, B, S]
        chosen = rng.random(len(rows)) < settings.hindsight_share
        reached = form.achieved(replay.read('state', self._sources(replay, rows, rng)))
        states[:, chosen] = form.with_goal(states[:, chosen], reached[chosen])
        weights = settings.discount ** steps[:-1] * (steps[1:] <= replay.read('steps_left', rows))
        return {
            'observation': {'state': states[0]},
            'next_observation': {'state': states[-1]},
            'n_step_return': (self._repeat * weights * form.reward(states[1:])).sum(0, np.float32),
        }

    def _sources(self, replay: ReplayBuffer, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows whose achievements become goals."""
        behind, ahead = replay.read('step', rows), replay.read('steps_left', rows)
        match self._settings.hindsight:
            case 'final':
                return rows + ahead
            case 'future':
                return rows + rng.integers(1, ahead + 1)
            case 'episode':
                return rows + rng.integers(1 - behind, ahead + 1)
            case _:
                return replay.draw(len(rows), rng) + 1
