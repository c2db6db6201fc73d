"""Reads a Minari dataset, `<name>-v<N>/data/`, and corrects for environments that reset themselves."""

import json
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import minari_storage
from .hints import Hints
from .minari_storage import Storage, Stored
from .source_episode import AmbiguousError, Notes, SourceEpisode, file_by_file, one_action


@file_by_file
def read(path: pathlib.Path, hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes of the Minari dataset whose main file is `path`."""
    with minari_storage.opened(path) as storage:
        autoreset = hints.autoreset or _declared_autoreset(storage.metadata) or _observed_autoreset(storage)
        before = None
        for index in range(storage.count):
            stored = storage.episode(index, notes)
            attributes = storage.attributes(index)
            source = _to_source_episode(storage, stored, attributes, notes)
            if autoreset == 'same_step':  # The step that ended the episode returned the next one's first observation.
                source = source.without_final_observation()
            elif autoreset == 'next_step' and before and _is_unseeded(attributes) and _continues(before, stored):
                notes['A step that only reset the environment was left out'] += 1
                source = source.part(1, len(source.action))
            yield source
            before = stored


def _to_source_episode(storage: Storage, stored: Stored, attributes: Mapping[str, Any], notes: Notes) -> SourceEpisode:
    """Converts one Minari episode. Of its infos, only `physics` and `log_prob` are kept."""
    steps = len(stored.rewards)
    if stored.truncations[:-1].any():
        raise ValueError('an episode goes on after it was truncated')
    sizes = {'physics': steps + 1, 'log_prob': steps}
    infos = {name: stored.infos[name] for name in sizes if name in stored.infos}
    kept = {name: rows[:] for name, rows in infos.items() if getattr(rows, 'shape', ())[:1] == (sizes[name],)}
    if others := sorted(set(stored.infos) - set(kept)):
        notes[f'The infos {", ".join(others)} were left out'] = 1
    action_space = json.loads(storage.metadata.get('action_space', '{}'))
    from_zero = action_space.get('type') == 'Discrete' and not action_space.get('start')
    return SourceEpisode(
        stored.observations,
        one_action(stored.actions, notes),
        stored.rewards,
        bool(stored.terminations[-1:].any()),
        attributes,
        physics=kept.get('physics'),
        log_prob=kept.get('log_prob'),
        num_actions=action_space['n'] if from_zero else None,
        highs={key: space.high for key, space in storage.observation_spaces.items() if space.high is not None},
        early_terminations=np.flatnonzero(stored.terminations[:-1]).tolist(),
    )


def _declared_autoreset(metadata: Mapping[str, Any]) -> str | None:
    """Returns the mode of the autoreset wrapper in the dataset's environment spec, or None if it names no such wrapper.

    An environment without the wrapper may still reset itself. Gymnasium 1's wrapper resets one step later than the
    wrapper of earlier versions.
    """
    spec = json.loads(metadata.get('env_spec') or 'null') or {}
    wrappers = {wrapper['name'] for wrapper in spec.get('additional_wrappers', ())}
    if spec.get('autoreset') or 'AutoResetWrapper' in wrappers:
        return 'same_step'
    return 'next_step' if 'Autoreset' in wrappers else None


def _observed_autoreset(storage: Storage) -> str:
    """Infers the autoreset mode from the episodes, and raises AmbiguousError if they leave it open.

    If nobody calls `reset`, Minari's collector starts an unseeded episode on the previous episode's last observation.
    """
    changes = any_terminated = starts_with_reward = starts_vary = some_were_reset = False
    for index in range(1, storage.count):
        if not _is_unseeded(storage.attributes(index)):
            continue
        before = storage.episode(index - 1, Notes())
        after = storage.episode(index, Notes())
        terminated = bool(before.terminations[-1:].any())
        if not _continues(before, after):
            if terminated:
                return 'none'
            some_were_reset = True  # Only after a time limit, which the environment itself may not know of.
            continue
        changes |= any(np.any(rows[1:] != rows[:-1]) for rows in after.observations.values())
        any_terminated |= terminated
        starts_with_reward |= bool(after.rewards[:1].any())
        starts_vary |= not _same_observation(before, 0, after, 0)
    if not changes or (some_were_reset and not any_terminated):
        return 'none'
    # After a termination it must have reset, and a step that only resets has no reward. But if all episodes start
    # alike, a task that ends where it starts leaves the same data.
    if any_terminated and starts_with_reward and starts_vary and not some_were_reset:
        return 'same_step'
    raise AmbiguousError(
        'its episodes start on the last observation of the one before, as when the environment resets itself',
        "give `autoreset='same_step'` if that observation is the new episode's, `autoreset='next_step'` if the first "
        "step only resets, or `autoreset='none'` if it is a real final observation",
    )


def _is_unseeded(attributes: Mapping[str, Any]) -> bool:
    """Returns whether an episode records no seed and no options, so that it may have begun without a call to `reset`.

    Early versions of Minari store a missing seed as the text 'None'.
    """
    if 'final_observation_valid' in attributes:  # pixelroll's export says itself which observations are real.
        return False
    return str(attributes.get('seed')) == 'None' and not any(key.startswith('options') for key in attributes)


def _continues(before: Stored, after: Stored) -> bool:
    """Returns whether `after` starts on the last observation of `before`."""
    return _same_observation(before, -1, after, 0)


def _same_observation(one: Stored, row: int, other: Stored, other_row: int) -> bool:
    return all(np.array_equal(rows[row], other.observations[key][other_row]) for key, rows in one.observations.items())
