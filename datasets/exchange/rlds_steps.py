"""Converts the steps of an RLDS record to episodes.

Most of the work is on the last step, which is padding in some builders' datasets and a real transition in others.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .hints import Hints
from .source_episode import AmbiguousError, Notes, SourceEpisode, flattened, is_blank, one_action

Steps = Mapping[str, Any]

_KNOWN = {
    'observation', 'next_observation', 'action', 'reward', 'discount', 'is_first', 'is_last', 'is_terminal', 'physics',
    'log_prob', 'n_step_return', 'n_step_discount',
}  # fmt: skip


def episodes(
    steps: Steps, rewards_last_steps: Callable[[], bool], hints: Hints, notes: Notes
) -> Iterator[SourceEpisode]:
    """Yields the episodes of one record: one, unless `is_first` starts more.

    Args:
        steps: the record's nested [N, ...] arrays.
        rewards_last_steps: tells whether any episode of the dataset has a reward on its last step.
    """
    if others := sorted(set(steps) - _KNOWN):
        notes[f'The step fields {", ".join(others)} were left out'] = 1
    steps = {**steps, 'action': one_action(flattened(steps['action']), notes)}
    starts = np.flatnonzero(steps.get('is_first', ())).tolist()
    for start, stop in itertools.pairwise(sorted({0, *starts, len(steps['reward'])})):
        own = _without_trailing_padding(_sliced(steps, slice(start, stop)), notes)
        yield _aligned(own, _last_step_is_real(own, rewards_last_steps, hints, notes))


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
        if stop == len(steps['reward']) - 1 and lasts[-1] == stop and not is_blank(steps['action'][stop - 1]):
            return steps  # Both the last action and the final observation that follows it are flagged.
        notes['Padding after the last step of an episode was left out'] += 1
        return _sliced(steps, slice(stop))
    if len(lasts) == len(steps['reward']) - lasts[0]:  # Flagged from there to the end: the flag came early.
        return steps
    raise ValueError('an episode goes on after its last step, and no is_first starts another')


def _last_step_is_real(steps: Steps, rewards_last_steps: Callable[[], bool], hints: Hints, notes: Notes) -> bool:
    """Returns whether the last row holds a real action and reward, and so no final observation."""
    has_action, has_reward = (not is_blank(steps[key][-1]) for key in ('action', 'reward'))
    discount = np.reshape(steps.get('discount', ()), -1)
    if hints.keep_last_step is not None:
        if has_reward and not hints.keep_last_step:
            notes['The reward of a last step was left out, as `keep_last_step=False` asks'] += 1
        return hints.keep_last_step
    already_terminated = len(discount) > 1 and discount[-2] == 0 and discount[:-2].all() and discount.any()
    if has_reward and already_terminated:
        raise AmbiguousError(
            'a last step has a reward, although the discount of 0 before it had ended the episode',
            'give `keep_last_step=True` if it is a real step, or `keep_last_step=False` if it is padding',
        )
    if has_reward:
        real = True
    elif 'next_observation' in steps:
        real = has_action or _moves(steps)
    elif 'is_last' in steps and not steps['is_last'][-1] and not np.any(steps.get('is_terminal', [False])[-1]):
        # The episode was cut off. EnvLogger then adds a row for the final observation, with a discount of 0.
        # With any other discount, the discrete action 0 is a real one.
        real = has_action or (steps['action'].dtype.kind != 'f' and not is_blank(discount[-1:]))
    else:
        # RLDS calls this action invalid. It counts only if the builder has shown that it puts real steps there.
        real = has_action and not already_terminated and rewards_last_steps()
        if has_action and not real:
            notes['A last step has an action and no reward, so only its observation counts, as RLDS defines it'] += 1
    if real:
        notes['The last step of an episode is a real one, and was kept'] += 1
    return real


def _moves(steps: Steps) -> bool:
    """Returns whether the last row's next observation is something other than zeros or a copy of its own."""
    seen = flattened(steps['observation'])
    following = flattened(steps['next_observation'])
    numeric = [key for key, rows in following.items() if rows.dtype.kind in 'biuf']
    return any(following[key][-1].any() and not np.array_equal(following[key][-1], seen[key][-1]) for key in numeric)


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
