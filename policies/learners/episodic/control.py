"""The episodic control learner, which follows the `ecbp` agents of Hu's emdqn."""

import math
from collections.abc import Mapping

import numpy as np

from ....datagen.core.errors import require
from ....datagen.core.opencv import cv2
from ...framework import Tensor, tf
from ...settings.episodic import EpisodicSettings
from ...settings.network import CONVOLUTIONS, NetworkSettings
from ...settings.spaces import Spaces
from ..adam import Adam
from ..augment import random_convolution
from ..distributions import Categorical
from ..learner import Batch
from ..networks import move_towards
from .embeddings import EMBEDDINGS, TERMS, Heads, Sample
from .graph import END
from .keys import Lookup, MaskedKeys
from .memory import Memory

_REKEY_BATCH = 256
_PICTURED_STATES = 6


class EpisodicControl(tf.Module):
    """Acts by looking up Q-values in a memory of states, and learns the embedding that the lookup uses.

    The memory's keys come from the actor's encoder. `student`, a copy of that encoder, takes the gradient steps. Every
    `rekey_every` steps it replaces the actor's, and all keys are computed again.
    """

    def __init__(self, spaces: Spaces, network: NetworkSettings, settings: EpisodicSettings, seed: int) -> None:
        super().__init__()
        embedding = EMBEDDINGS[settings.embedding]
        shape = spaces.observations['pixels'].shape
        require(
            embedding.network is not MaskedKeys or network.encoder in (*CONVOLUTIONS, 'impala'),
            f'The attention embedding masks plain convolutions, which the {network.encoder} encoder is not; use '
            "`settings={'encoder': 'coarse'}`.",
        )
        rng = np.random.default_rng(seed)
        self._settings = settings
        self._seed = seed
        self._actions = spaces.action_size
        self.method = 'from pixels alone, by episodic control'
        self.generator = tf.random.Generator.from_seed(seed)
        self.student = embedding.network(rng, shape, network, settings.key_size)
        encoder = embedding.network(rng, shape, network, settings.key_size)
        move_towards(encoder, self.student, 1.0)
        self.actor = Lookup(encoder, spaces.action_size, settings)
        self.heads = Heads(rng, shape[0], spaces.action_size, settings)
        self.optimizer = Adam(self.student.variables + self.heads.variables, settings.learning_rate)
        self.memory = Memory(shape, spaces.action_size, settings)

    def act(self, observation: Tensor) -> Batch:
        """Samples from a softmax of the memory's Q-values. Returns `action` and `log_prob`, each [N]."""
        q = self.memory.q(self._keys(observation).numpy())
        return self._sample_action((q / self._settings.temperature).astype(np.float32))

    def update(self, batch: Batch) -> Batch:
        """Adds the newest transitions to the memory, propagates values, and trains the embedding when that is due.

        Args:
            batch: `observation`, `action`, `reward`, `discount` and `next_observation`, each [N, ...], and the run's
                `step`.

        Returns:
            Scalars to log, by name.
        """
        settings = self._settings
        memory = self.memory
        step = batch['step']
        count = len(batch['action'])
        frames = np.stack([batch['observation'], batch['next_observation']], 1)
        keys = self._keys(frames.reshape(-1, *frames.shape[2:])).numpy().reshape(count, 2, -1)
        for n in range(count):
            action = int(batch['action'][n])
            reward = float(batch['reward'][n])
            memory.add(keys[n], frames[n], action, reward, not batch['discount'][n], step)
        logged = {'backups': memory.graph.sweep(count * settings.sweeps) / count, 'states': len(memory.states)}

        def due(period: int) -> int:
            """Returns how many multiples of `period` these transitions have passed."""
            return step // period - (step - count) // period

        if step > settings.warmup_steps:
            rng = np.random.default_rng([self._seed, step])
            for _ in range(due(settings.train_every)):
                logged |= self._train(self._sample_batch(rng))
            if due(settings.rekey_every):
                self._rekey()
        return logged

    def publish(self) -> dict[str, np.ndarray]:
        """Copies the memory's keys and Q-values into the actor, and returns the memory as arrays to save.

        The actor's Q-values have no optimism: a policy that no longer learns would repeat an untried action for ever.
        """
        self.actor.keys.assign(self.memory.informed_keys)
        self.actor.q.assign(self.memory.graph.q_without_optimism().astype(np.float32))
        return self.memory.arrays()

    def recall(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Restores the memory from the arrays that `publish` returned."""
        self.memory.restore(arrays)

    def pictures(self, batch: Batch) -> dict[str, np.ndarray]:
        """Returns images of a few states: each beside its nearest neighbours, and under any attention mask."""
        memory = self.memory
        states = self.memory.states
        chosen = states[np.linspace(0, len(states) - 1, _PICTURED_STATES).astype(int)]
        _, near = memory.nearest(memory.keys[chosen], min(self._settings.neighbors + 1, len(states)))
        pictures = {'neighbors': np.vstack([np.hstack(list(memory.frames[row, ..., -3:])) for row in near])}
        if isinstance(self.student, MaskedKeys):
            frames = memory.frames[chosen, ..., -3:]
            masks = np.asarray(self.student(memory.frames[chosen]).mask)
            side = math.isqrt(masks.shape[1])
            upscaled = [cv2.resize((mask / mask.max()).reshape(side, side), frames.shape[1:3]) for mask in masks]
            masked = (frames * np.array(upscaled)[..., None]).astype(np.uint8)
            pictures['attention'] = np.vstack([np.hstack(list(frames)), np.hstack(list(masked))])
        return pictures

    def _rekey(self) -> None:
        """Gives the actor the student's weights, and computes every state's key again from its frame."""
        move_towards(self.actor.encoder, self.student, 1.0)
        states = self.memory.states
        for start in range(0, len(states), _REKEY_BATCH):
            chunk = states[start : start + _REKEY_BATCH]
            self.memory.set_keys(chunk, self._keys(self.memory.frames[chunk]).numpy())

    def _sample_batch(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Samples a batch of transitions from the graph, uniformly over their first states."""
        memory = self.memory
        states = self.memory.states
        rows = []
        while len(rows) < self._settings.batch_size:
            state = int(states[rng.integers(len(states))])
            if outcome := memory.graph.sample_transition(state, rng):
                rows.append((state, *outcome))
        state, action, reward, next_state = map(np.array, zip(*rows, strict=True))
        return {
            'state': state,
            'frame': memory.frames[state],
            'next_frame': memory.frames[np.where(next_state == END, state, next_state)],
            'action': action,
            'reward': reward.astype(np.float32),
            'continues': (next_state != END).astype(np.float32),
            'value': memory.graph.q[state].max(1).astype(np.float32),
        }

    @tf.function(autograph=False, reduce_retracing=True)
    def _keys(self, frames: Tensor) -> Tensor:
        """Returns the actor's [N, key_size] keys for a batch of frames."""
        return self.actor.encoder(frames).key

    @tf.function(autograph=False)
    def _sample_action(self, logits: Tensor) -> Batch:
        policy = Categorical(logits).mixed(self._settings.epsilon)
        action = policy.sample(self.generator)
        return {'action': action, 'log_prob': policy.log_prob(action)}

    @tf.function(autograph=False)
    def _train(self, batch: Batch) -> Batch:
        """Takes one gradient step on the embedding's loss and the weighted extra terms. Returns each loss."""
        settings = self._settings
        frame = batch['frame']
        weights = {term: weight for term in TERMS if (weight := getattr(settings, f'{term}_weight'))}
        others = tf.cast(batch['state'][:, None] != batch['state'], tf.float32)
        with tf.GradientTape() as tape:
            next_key = self.student(batch['next_frame']).key
            positives = [] if settings.positive == 'augmentation' else [next_key]
            if settings.positive != 'successor':
                positives.append(self.student(random_convolution(frame, self.generator)).key)
            sample = Sample(
                frame, self.student(frame), positives, next_key, tf.one_hot(batch['action'], self._actions),
                batch['reward'], batch['continues'], batch['value'], others, self.generator,
            )  # fmt: skip
            key_loss = EMBEDDINGS[settings.embedding].loss(self.heads, sample, settings)
            terms = {term: TERMS[term](self.heads, sample, settings) for term in weights}
            total = key_loss + sum(weights[term] * terms[term] for term in terms)
        self.optimizer.apply(self.optimizer.gradients(total, tape))
        return {'key_loss': key_loss} | {f'{term}_loss': loss for term, loss in terms.items()}
