"""Gives an episode that is copied between datasets the n-step fields of its new dataset."""

import dataclasses

from ...datagen.core import returns
from ...datagen.core.episode import Episode
from ..metadata.manifest import Manifest


def converted(episode: Episode, old: Manifest, new: Manifest) -> Episode:
    """Returns an episode of the dataset `old`, with new n-step fields if `new` has another n or gamma."""
    if (old.n_step, old.discount) == (new.n_step, new.discount):
        return episode
    n_step_return, n_step_discount = returns.n_step(episode.reward, episode.discount, new.n_step, new.discount)
    return dataclasses.replace(episode, n_step_return=n_step_return, n_step_discount=n_step_discount)
