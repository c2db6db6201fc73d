"""Joins the single steps that some tools store into episodes."""

import dataclasses
import pathlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .source_episode import Notes, SourceEpisode, ends_in_termination, naming_file, one_action

Arrays = Mapping[str, np.ndarray]

# How make_dataset.py names its files.
SCRIPT_NAME = re.compile(r'(?P<run>(?P<env>.+)__\d+__\d+)(\.tfrecord\.shard-\d+-of-\d+|__\d+\.npy)')


@dataclasses.dataclass
class Step:
    """One transition, as a tool stored it.

    Attributes:
        following: the next observation, if the source has it.
        file: the file that it was read from.
        first: the source marks it as an episode's first step.
        last: the source marks it as an episode's last step.
    """

    observation: Arrays
    action: Arrays
    reward: Any
    discount: Any
    following: Arrays | None
    file: pathlib.Path
    first: bool = False
    last: bool = False
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    log_prob: Any = None


def episodes(stream: Iterable[Step], notes: Notes) -> Iterator[SourceEpisode]:
    """Groups a stream of steps into episodes.

    An episode ends where the source marks an end or a start, at a discount of 0, and where a step's next observation
    differs from the following step's observation.
    """
    steps: list[Step] = []
    for step in stream:
        if steps and (step.first or not _continues(steps[-1], step)):
            yield _joined(steps, notes)
            steps = []
        steps.append(step)
    if steps:
        yield _joined(steps, notes)


def _names_control_suite(path: pathlib.Path) -> bool:
    """Returns whether the file is named as make_dataset.py names those of a Control Suite task."""
    name = SCRIPT_NAME.fullmatch(path.name)
    return bool(name and '-dm-' in f'-{name["env"]}')


def _continues(before: Step, after: Step) -> bool:
    """Returns whether `after` is the next step of the same episode as `before`."""
    if before.last or not np.all(before.discount):
        return False
    return all(np.array_equal(each, after.observation[key]) for key, each in (before.following or {}).items())


def _joined(steps: Sequence[Step], notes: Notes) -> SourceEpisode:
    """Stacks one episode's steps into arrays."""

    def stacked(rows: Sequence[Arrays]) -> dict[str, np.ndarray]:
        return {key: np.array([row[key] for row in rows]) for key in rows[0]}

    end = steps[-1]
    with naming_file(end.file):
        return SourceEpisode(
            stacked([*(step.observation for step in steps), *([end.following] if end.following else [])]),
            one_action(stacked([step.action for step in steps]), notes),
            np.array([step.reward for step in steps]),
            ends_in_termination(np.array([step.discount for step in steps]), notes),
            steps[0].metadata,
            log_prob=None if end.log_prob is None else np.array([step.log_prob for step in steps]),
            control_suite=_names_control_suite(end.file),
            file=end.file,
        )
