"""Tells a real final observation of all zeros from the zeros that some converters write in place of a missing one.

The D4RL converters of TFDS and TF-Agents pad so, RLDS allows it, and some replay buffers store zeros as the next
observation of a termination.
"""

import numpy as np

from .hints import Hints
from .source_episode import AmbiguousError, SourceEpisode


def resolve(source: SourceEpisode, hints: Hints) -> SourceEpisode:
    """Returns `source`, with its final observation marked as not valid if that is padding."""
    arrays = [
        np.asarray(rows) for key, rows in source.observation.items() if key not in (hints.skip_observations or ())
    ]
    arrays = [rows for rows in arrays if rows.dtype.kind in 'biuf' and len(rows) > len(source.action) > 0]
    if 'final_observation_valid' in source.metadata or not arrays or any(rows[-1].any() for rows in arrays):
        return source
    missing = hints.zero_final == 'missing' if hints.zero_final else _is_padding(arrays, bool(source.terminated))
    return source.without_final_observation() if missing else source


def _is_padding(arrays: list[np.ndarray], terminated: bool) -> bool:
    """Returns whether an all-zero final observation is padding. Raises AmbiguousError if the data cannot tell."""
    nonzero_rows = np.any([rows.reshape(len(rows), -1).any(axis=1) for rows in arrays], axis=0)
    if not nonzero_rows[:-1].all():  # The episode has been in this state before.
        return False
    if all(rows.dtype.kind != 'f' and rows.ndim <= 2 for rows in arrays):  # 0 is a discrete state like any other.
        return False
    continuous = sum(int((rows % 1 != 0).any(axis=0).sum()) for rows in arrays if rows.dtype.kind == 'f')
    if continuous > 1:  # Several continuous quantities do not reach exactly 0 together.
        return True
    if not terminated:
        return False
    raise AmbiguousError(
        'an episode terminates on an observation of all zeros, which can be real or stand in for a missing one',
        "give `zero_final='real'` or `zero_final='missing'`",
    )
