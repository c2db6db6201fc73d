"""Turns the episodes that `tfds.load` gives into transitions, inside `tf.data`."""

import importlib
from typing import Any

import numpy as np

from ....datagen.core import install
from ....datagen.core.errors import require
from .transitions import TransitionOptions, is_stacked


def tfds_transitions(episodes: Any, *, frame_stack: int = 1, n_step: int = 1, discount: float = 0.99) -> Any:
    """Returns a `tf.data.Dataset` of single transitions, in order, with the fields of `Dataset.transitions`.

    Args:
        episodes: one split of a pixelroll dataset, from `tfds.load`.
        frame_stack: each camera's observation has this many frames on its channel axis, oldest first.
        n_step: how many rewards `n_step_return` sums.
        discount: the gamma of the n-step fields.
    """
    install.require_tensorflow('`tfds_transitions`')
    TransitionOptions(frame_stack, n_step, discount, (), False)  # Checks the arguments.
    require(hasattr(episodes, 'flat_map'), "`episodes` must be one split, as from tfds.load(..., split='train').")
    tf: Any = importlib.import_module('tensorflow')

    def transitions_of(episode: Any) -> Any:
        steps = episode['steps'].batch(tf.maximum(episode['steps'].cardinality(), 1)).get_single_element()
        length = tf.shape(steps['reward'], tf.int64)[0] - 1
        valid = episode['final_observation_valid']
        terminated = episode['terminated']
        count = length - tf.cast(~valid & ~terminated, tf.int64)
        gamma = tf.constant(discount, tf.float64)
        rewards = tf.cast(steps['reward'], tf.float64)

        def observe(step: Any) -> dict[str, Any]:
            seen = {}
            for key, rows in steps['observation'].items():
                if is_stacked(key, tuple(rows.shape[1:])):
                    seen[key] = tf.concat([rows[tf.maximum(step - age, 0)] for age in np.arange(frame_stack)[::-1]], -1)
                else:  # TFDS gives a one-channel picture a last axis.
                    gray = rows.dtype == tf.uint8 and rows.shape[3:] == (1,)
                    seen[key] = rows[step, ..., 0] if gray else rows[step]
            return seen

        def transition(step: Any) -> dict[str, Any]:
            ahead = tf.minimum(step + n_step, count)
            powers = gamma ** tf.cast(tf.range(ahead - step + 1), tf.float64)
            final = tf.equal(ahead, length)
            return {
                'observation': observe(step),
                'next_observation': observe(ahead),
                'next_observation_valid': ~final | valid,
                'action': steps['action'][step],
                'n_step_return': tf.cast(tf.reduce_sum(powers[:-1] * rewards[step:ahead]), tf.float32),
                'n_step_discount': tf.where(final & terminated, 0.0, tf.cast(powers[-1], tf.float32)),
                'episode_id': episode['episode_id'],
                'step': step,
            }

        return tf.data.Dataset.range(count).map(tf.autograph.experimental.do_not_convert(transition))

    return episodes.flat_map(tf.autograph.experimental.do_not_convert(transitions_of))
