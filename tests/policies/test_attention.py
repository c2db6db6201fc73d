"""The encoders that look for things, and the losses that tell them where."""

import numpy as np
import pytest
from dm_env import specs

from pixelroll.policies.experience.collector import Collector
from pixelroll.policies.framework import tf
from pixelroll.policies.learners.attention import Attended
from pixelroll.policies.learners.auxiliary import part_loss
from pixelroll.policies.learners.cloning import Cloning
from pixelroll.policies.settings.learners import CloningSettings
from pixelroll.policies.settings.network import NetworkSettings
from pixelroll.policies.settings.spaces import Spaces

from .toys import Toy


def test_a_spot_is_drawn_to_the_middle_of_its_part():
    labels = np.zeros((1, 32, 32), np.uint8)
    labels[0, 8:12, 20:24] = 2  # Cell (r, c) is centred on pixel (8r + 2, 8c + 2), so this lies at (1, 2.5).
    logits = tf.Variable(tf.zeros((1, 3, 16)))
    with tf.GradientTape() as tape:
        loss = part_loss(Attended(None, tf.nn.log_softmax(logits), None), labels)
    absent, pull, _ = -3 * tape.gradient(loss, logits).numpy()[0].reshape(3, 4, 4)
    target = pull + 1 / 16  # The gradient of a cross-entropy is the weights less the target.
    assert not absent.any() and target.sum() == pytest.approx(1, abs=1e-4)
    assert [target.sum(axis) @ np.arange(4) for axis in (1, 0)] == pytest.approx([1, 2.5], abs=0.07)


def moving_dots(rng, count):
    """Stacks of two frames, in which a green dot moves up or down as told, and a red one as it likes."""
    pixels, action, places = np.zeros((count, 32, 32, 6), np.uint8), rng.integers(2, size=count), []
    for frames, told in zip(pixels, action, strict=True):
        for channel, way in ((0, rng.integers(2)), (1, told)):
            row, column = 4 * rng.integers(1, 7, 2) + 1
            frames[row + 4 * way - 2 : row + 4 * way, column : column + 2, channel] = 255
            frames[row : row + 2, column : column + 2, 3 + channel] = 255
        places.append((row // 4, column // 4))
    return pixels, action.astype(np.int32), np.array(places)


def test_the_last_action_finds_the_player():
    rng, spaces = (
        np.random.default_rng(0),
        Spaces({'pixels': specs.Array((32, 32, 6), np.uint8)}, specs.DiscreteArray(2)),
    )
    learner = Cloning(spaces, NetworkSettings('centered', 0, (8,)), CloningSettings(5e-3, shift=0), seed=0)
    encoder, head = learner.student.encoder, learner.last_action
    for _ in range(200):
        pixels, action, _ = moving_dots(rng, 16)
        batch = {'observation': {'pixels': 0 * pixels}, 'action': action, 'next_observation': {'pixels': pixels}}
        learner.update(batch | {'next_observation_valid': np.ones(16, bool)})
    pixels, _, places = moving_dots(rng, 50)
    attended = encoder.attend(pixels)
    found = np.transpose(np.divmod(np.argmax(attended.log_weights[:, 0], 1), 8))
    assert (np.abs(found - places).max(1) <= 2).mean() > 0.9  # Chance gives 0.35.
    assert float(head(attended, np.full(50, -1))) == 0


def test_the_last_action_is_none_at_an_episodes_start():
    collector, seen = Collector([Toy(discrete=True, length=2)], seed=0), []
    for action in (2, 1, 0):
        seen += collector.last_actions().tolist()
        collector.step(np.array([action]))
    assert seen == [-1, 2, -1]
