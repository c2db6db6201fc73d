"""Hindsight experience replay: a transition is relabelled with a goal that the agent really reached."""

from typing import Any

import numpy as np

from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datagen.envs.control import goals
from ..settings.experience import ReplaySettings
from .replay import ReplayBuffer


class Hindsight:
    """Relabels the goals of sampled transitions, in a task whose state contains its goal."""

    def __init__(self, config: EnvConfig, settings: ReplaySettings) -> None:
        choices = ' or '.join(f'dm-{key}' for key in goals.GOAL_FORMS)
        require(
            config.task.key in goals.GOAL_FORMS and config.obs_type == 'state',
            f'`hindsight` needs a task with a goal in its state: {choices}.',
        )
        self._form = goals.GOAL_FORMS[config.task.key]
        self._repeat = config.action_repeat
        self._settings = settings

    def relabel(self, replay: ReplayBuffer, rows: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
        """Gives some of the transitions new goals, and returns the entries of their batch that depend on the goal.

        States within an action repeat are not stored, so each reward is computed from the state at the step's end,
        times the repeat. This is done for the transitions that keep their goal too, so that all have the same reward
        function.

        Args:
            replay: the buffer that holds the transitions.
            rows: the [B] rows at which the transitions start.
            rng: chooses the transitions to relabel, and their goals.
        """
        form, settings = self._form, self._settings
        steps = np.arange(settings.n_step + 1)[:, None]
        states = replay.read('state', replay.ahead(rows, steps))  # [n + 1, B, S]
        chosen = rng.random(len(rows)) < settings.hindsight_share
        reached = form.achieved(replay.read('state', self._goal_rows(replay, rows, rng)))
        states[:, chosen] = form.with_goal(states[:, chosen], reached[chosen])
        weights = settings.discount ** steps[:-1] * (steps[1:] <= replay.read('steps_left', rows))
        return {
            'observation': {'state': states[0]},
            'next_observation': {'state': states[-1]},
            'n_step_return': (self._repeat * weights * form.reward(states[1:])).sum(0, np.float32),
        }

    def _goal_rows(self, replay: ReplayBuffer, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns, for each transition, the row whose achieved goal may become its new goal."""
        behind = replay.read('step', rows)
        ahead = replay.read('steps_left', rows)
        match self._settings.hindsight:
            case 'final':
                return rows + ahead
            case 'future':
                return rows + rng.integers(1, ahead + 1)
            case 'episode':
                return rows + rng.integers(1 - behind, ahead + 1)
            case _:
                return replay.sample_rows(len(rows), rng) + 1
