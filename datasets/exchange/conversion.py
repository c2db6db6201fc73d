"""Makes an Episode of another tool's. What that lacks is marked missing."""

import numpy as np

from ...datagen import returns
from ...datagen.config import EnvConfig
from ...datagen.episode import Episode
from . import observations
from .raw import Notes, Raw

_METADATA = {'seed': int, 'policy': str, 'level_seed': int, 'level_complete': bool}


def to_episode(raw: Raw, episode_id: int, env: EnvConfig | None, n_step: int, gamma: float, notes: Notes) -> Episode:
    steps, terminated = len(raw.action), bool(raw.terminated)
    observation = observations.convert(raw.observation, raw.channels_first, notes)
    lengths = {len(array) for array in observation.values()}
    if lengths not in ({steps}, {steps + 1}) or np.size(raw.reward) != steps:
        raise ValueError(
            f'an episode has {steps} actions, {np.size(raw.reward)} rewards and {max(lengths)} observations'
        )
    valid = lengths == {steps + 1} and bool(raw.metadata.get('final_observation_valid', True))
    if env and env.task.suite == 'procgen' and terminated:  # Procgen has reset by then, and calls a timeout an end.
        valid, terminated = False, steps <= env.max_steps
    if terminated and not any(each[-1].any() for each in observation.values()):  # Zeros often stand in for it.
        valid = False
    if not valid:
        notes['The final observation is missing: the one before stands in, marked as not valid'] += 1
        observation = {
            key: np.concatenate([each[:steps], each[steps - 1 : steps]]) for key, each in observation.items()
        }
    if raw.terminated is None:
        notes['The source does not say how an episode ended, so it counts as truncated'] += 1

    reward, discount = np.asarray(raw.reward, np.float32).reshape(steps), np.ones(steps, np.float32)
    discount[-1] = not terminated
    metadata = {'episode_id': episode_id, 'final_observation_valid': valid}
    for name, kind in _METADATA.items():
        value = raw.metadata.get(name)
        value = value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
        value = value.decode(errors='replace') if isinstance(value, bytes) else value
        if isinstance(value, int) and abs(value) >= 2**63:
            notes[f'A {name} does not fit in a signed 64-bit number, so no {name} is kept'] = 1
        elif type(value) is kind:
            metadata[name] = value
    physics = raw.physics if raw.physics is not None and len(raw.physics) == steps + 1 else None
    return Episode(
        observation,
        _action(np.asarray(raw.action)),
        reward,
        discount,
        *returns.n_step(reward, discount, n_step, gamma),
        metadata=metadata,
        log_prob=None if raw.log_prob is None else np.asarray(raw.log_prob, np.float32).reshape(steps),
        physics=None if physics is None else np.asarray(physics, np.float64).reshape(steps + 1, -1),
    )


def _action(action: np.ndarray) -> np.ndarray:
    if action.dtype.kind not in 'biuf':
        raise ValueError('its actions are not numbers')
    flat = observations.numbers(action.reshape(len(action), -1))
    if flat.dtype == np.float32:
        return flat
    return flat.astype(np.int32)[:, 0] if flat.shape[1] == 1 else flat.astype(np.int32)
