"""Converts the steps of an RLDS record to episodes.

Most of the work is on the last step, which is padding in some builders' datasets and a real transition in others.
A single last step often cannot show which it is, so all of a dataset's last steps are surveyed first.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .hints import Hints
from .source_episode import AmbiguousError, Notes, SourceEpisode, flattened, is_blank, one_action

Steps = Mapping[str, Any]

_KNOWN = {
    'observation', 'next_observation', 'action', 'reward', 'discount', 'is_first', 'is_last', 'is_terminal', 'physics',
    'log_prob', 'n_step_return', 'n_step_discount',
}  # fmt: skip
_KEEP_OR_NOT = 'give `keep_last_step=True` if every last step is real, or `keep_last_step=False` if all are padding'
# The fields that led to their step's observation, in the alignments that depart from RLDS's.
_LEADING = {'dreamer': ('action', 'log_prob', 'reward', 'discount'), 'dreamerv3': ('reward', 'discount')}


@dataclasses.dataclass
class LastSteps:
    """What the last steps of a whole dataset hold.

    Attributes:
        rewarded: some last step has a reward.
        occupied: the endings, as `_ending` names them, at which some last step has an action or a reward. A builder
            may store a real step at one kind of ending and padding at another, as TFDS's D4RL builders do.
        rewards_may_lead: last steps have rewards and never an action, and no first step has a reward. That is how
            the data looks if each reward is stored with the observation that it led to.
    """

    rewarded: bool = False
    occupied: set[str] = dataclasses.field(default_factory=set)
    rewards_may_lead: bool = False


def survey(records: Iterable[Steps]) -> LastSteps:
    """Returns what the last steps hold in all of a dataset's records, each given as nested [N, ...] arrays."""
    found = LastSteps()
    any_action = any_first_reward = False
    for record in records:
        for steps in _split(record, Notes()):
            has_action = not is_blank(steps['action'][-1])
            has_reward = not is_blank(steps['reward'][-1])
            any_action |= has_action or 'next_observation' in steps
            any_first_reward |= not is_blank(steps['reward'][0])
            found.rewarded |= has_reward
            if (has_action or has_reward) and not _already_terminated(steps):
                found.occupied.add(_ending(steps))
    found.rewards_may_lead = found.rewarded and not any_action and not any_first_reward
    return found


def episodes(steps: Steps, dataset: LastSteps, hints: Hints, notes: Notes) -> Iterator[SourceEpisode]:
    """Yields the episodes of one record: one, unless `is_first` starts more.

    Args:
        steps: the record's nested [N, ...] arrays.
        dataset: the survey of the dataset that the record belongs to.
    """
    if others := sorted(set(steps) - _KNOWN):
        notes[f'The step fields {", ".join(others)} were left out'] = 1
    if dataset.rewards_may_lead and hints.alignment is None and hints.keep_last_step is None:
        raise AmbiguousError(
            'its last steps have rewards and no actions, and its first steps have no rewards',
            "give `alignment='dreamerv3'` if each reward led to its step's observation, or `alignment='rlds'` if "
            'it followed the action, as RLDS defines',
        )
    for own in _split(steps, notes):
        if hints.alignment in _LEADING:
            advanced = {key: np.roll(own[key], -1, axis=0) for key in _LEADING[hints.alignment] if key in own}
            yield _aligned({**own, **advanced}, keep_last=False)
        else:
            yield _aligned(own, _last_step_is_real(own, dataset, hints, notes))


def _split(steps: Steps, notes: Notes) -> Iterator[Steps]:
    """Yields the steps of each episode in a record, with the action as one array and no padding after `is_last`."""
    steps = {**steps, 'action': one_action(flattened(steps['action']), notes)}
    starts = np.flatnonzero(steps.get('is_first', ())).tolist()
    for start, stop in itertools.pairwise(sorted({0, *starts, len(steps['reward'])})):
        yield _without_trailing_padding(_sliced(steps, slice(start, stop)), notes)


def _sliced(nest: Any, rows: slice) -> Any:
    if isinstance(nest, Mapping):
        return {key: _sliced(branch, rows) for key, branch in nest.items()}
    return nest[rows]


def _without_trailing_padding(steps: Steps, notes: Notes) -> Steps:
    """Removes the blank steps after `is_last`, with which some builders pad every episode to one length."""
    lasts = np.flatnonzero(steps.get('is_last', ()))
    if not len(lasts) or lasts[0] == len(steps['reward']) - 1:
        return steps
    stop = lasts[0] + 1
    if is_blank(steps['action'][stop:]) and is_blank(steps['reward'][stop:]):
        one_more = stop == len(steps['reward']) - 1 and lasts[-1] == stop
        if one_more and (not is_blank(steps['action'][stop - 1]) or _ends_on_a_new_observation(steps)):
            return steps  # Both the last action and the final observation that follows it are flagged.
        notes['Padding after the last step of an episode was left out'] += 1
        return _sliced(steps, slice(stop))
    if len(lasts) == len(steps['reward']) - lasts[0]:  # Flagged from there to the end: the flag came early.
        return steps
    raise ValueError('an episode goes on after its last step, and no is_first starts another')


def _last_step_is_real(steps: Steps, dataset: LastSteps, hints: Hints, notes: Notes) -> bool:
    """Returns whether the last row holds a real action and reward, and so no final observation."""
    has_action = not is_blank(steps['action'][-1])
    has_reward = not is_blank(steps['reward'][-1])
    if hints.keep_last_step is not None:
        if has_reward and not hints.keep_last_step:
            notes['The reward of a last step was left out, as `keep_last_step=False` asks'] += 1
        return hints.keep_last_step
    if has_reward and _already_terminated(steps):
        raise AmbiguousError(
            'a last step has a reward, although the discount of 0 before it had ended the episode', _KEEP_OR_NOT
        )
    if has_reward or ('next_observation' in steps and (has_action or _moves(steps))):
        real = True
    elif not has_action:
        real = _blank_step_is_real(steps, dataset)
    else:
        # RLDS calls the action of a step with `is_last` invalid. It counts if the builder stores real steps there.
        real = _ending(steps) == 'cut' or (dataset.rewarded and not _already_terminated(steps))
        if not real:
            notes['A last step has an action and no reward, so only its observation counts, as RLDS defines it'] += 1
    if real:
        notes['The last step of an episode is a real one, and was kept'] += 1
    return real


def _blank_step_is_real(steps: Steps, dataset: LastSteps) -> bool:
    """Returns whether a last step with an action and a reward of 0 is real, as the dataset's other last steps show."""
    if _already_terminated(steps) or np.isnan(steps['action'][-1]).any() or np.isnan(steps['reward'][-1]).any():
        return False
    terminal = np.reshape(steps.get('is_terminal', ()), -1)
    if len(terminal) > 1 and terminal[-2] and not terminal[:-2].any():  # Gym's flag, on the last real action.
        return False
    ending = _ending(steps)
    discrete = steps['action'].dtype.kind != 'f'
    if ending == 'cut':
        # EnvLogger adds a row for the final observation of an episode that was cut off, with a discount of 0.
        discount = np.reshape(steps.get('discount', ()), -1)
        if not is_blank(discount) or len(discount) == 1:
            return bool(discount[-1]) and (discrete or ending in dataset.occupied)
        return ending in dataset.occupied
    if not dataset.rewarded and 'next_observation' not in steps:
        return False
    if ending in dataset.occupied:
        return True
    if discrete and dataset.occupied - {'cut'}:
        raise AmbiguousError(
            f'it stores real last steps, but those of all its {ending} episodes have an action and a reward of 0',
            _KEEP_OR_NOT,
        )
    return False


def _ending(steps: Steps) -> str:
    """Returns 'terminated' or 'truncated' by the last step's flags, or 'cut' if the recording stopped early."""
    if np.any(steps.get('is_terminal', [False])[-1]):
        return 'terminated'
    return 'cut' if 'is_last' in steps and not steps['is_last'][-1] else 'truncated'


def _already_terminated(steps: Steps) -> bool:
    """Returns whether the step before the last one ends the episode with a discount of 0."""
    discount = np.reshape(steps.get('discount', ()), -1)
    return bool(len(discount) > 1 and discount[-2] == 0 and discount[:-2].all() and discount.any())


def _moves(steps: Steps) -> bool:
    """Returns whether the last row's next observation is something other than zeros or a copy of its own."""
    return _is_new(_sliced(steps['next_observation'], slice(-1, None)), _sliced(steps['observation'], slice(-1, None)))


def _ends_on_a_new_observation(steps: Steps) -> bool:
    """Returns whether the last row's observation is something other than zeros or a copy of the previous row's."""
    return _is_new(_sliced(steps['observation'], slice(-1, None)), _sliced(steps['observation'], slice(-2, -1)))


def _is_new(observation: Any, previous: Any) -> bool:
    before = flattened(previous)
    numeric = {key: row for key, row in flattened(observation).items() if row.dtype.kind in 'biuf'}
    return any(row.any() and not np.array_equal(row, before[key]) for key, row in numeric.items())


def _aligned(steps: Steps, keep_last: bool) -> SourceEpisode:
    """Returns the steps as a `SourceEpisode`. Unless `keep_last`, the last step gives only its observation."""
    count = len(steps['reward']) - (not keep_last)
    observation = flattened(steps['observation'])
    if keep_last and 'next_observation' in steps:
        following = flattened(steps['next_observation'])
        observation = {key: np.concatenate([rows, following[key][-1:]]) for key, rows in observation.items()}
    terminated, early_terminations = _terminations(steps, count)
    return SourceEpisode(
        observation,
        steps['action'][:count],
        steps['reward'][:count],
        terminated,
        physics=steps.get('physics'),
        log_prob=steps['log_prob'][:count] if 'log_prob' in steps else None,
        early_terminations=early_terminations,
    )


def _terminations(steps: Steps, count: int) -> tuple[bool | None, list[int]]:
    """Returns whether the last of `count` real steps terminates, and the earlier steps that do."""
    stops = None
    if 'discount' in steps and count:
        stops = np.reshape(steps['discount'][:count], count) == 0
        if count > 1 and stops.all():  # The builder never filled the discounts in.
            stops = None
    early = [] if stops is None else np.flatnonzero(stops[:-1]).tolist()
    if 'is_terminal' not in steps or not count:
        return (None if stops is None else bool(stops[-1])), early

    # RLDS flags the final observation. Builders that copy Gym's flag put it on the action before, or on both.
    terminal = np.reshape(steps['is_terminal'], -1).astype(bool)
    terminated = bool(terminal[count - 1 :].any())
    if terminal[-1] and early == [len(terminal) - 2]:  # That 0 only announces the terminal step that follows.
        return terminated, []
    if not early:
        ending = count - 1
        while terminated and ending > 0 and terminal[ending - 1]:  # A run of flags up to the end is one termination.
            ending -= 1
        early = np.flatnonzero(terminal[1:ending]).tolist()
    return terminated, early
