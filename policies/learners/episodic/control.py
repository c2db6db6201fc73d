"""Episodic control on a graph of states, after the `ecbp` agents of Hu's emdqn."""

import math
from collections.abc import Mapping

import cv2
import numpy as np

from ....datagen.core.errors import require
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

_CHUNK, _SHOWN = 256, 6


class EpisodicControl(tf.Module):
    """The memory's keys are those of the actor's encoder. A copy of that is trained, and replaces it now and then."""

    def __init__(self, spaces: Spaces, network: NetworkSettings, settings: EpisodicSettings, seed: int) -> None:
        super().__init__()
        embedding, shape = EMBEDDINGS[settings.embedding], spaces.observations['pixels'].shape
        require(
            embedding.network is not MaskedKeys or network.encoder in (*CONVOLUTIONS, 'impala'),
            f'embedding=attention masks plain convolutions, which encoder={network.encoder} is not; use coarse.',
        )
        rng = np.random.default_rng(seed)
        self._settings, self._seed, self._actions = settings, seed, spaces.action_size
        self.method = 'from pixels alone, by episodic control'
        self.generator = tf.random.Generator.from_seed(seed)
        self.student, encoder = (embedding.network(rng, shape, network, settings.key_size) for _ in range(2))
        move_towards(encoder, self.student, 1.0)
        self.actor = Lookup(encoder, spaces.action_size, settings)
        self.heads = Heads(rng, shape[0], spaces.action_size, settings)
        self.optimizer = Adam(self.student.variables + self.heads.variables, settings.learning_rate)
        self.memory = Memory(shape, spaces.action_size, settings)

    def act(self, observation: Tensor) -> Batch:
        q = self.memory.q(self._keys(observation).numpy())
        return self._choose((q / self._settings.temperature).astype(np.float32))

    def update(self, batch: Batch) -> Batch:
        settings, memory, step, count = self._settings, self.memory, batch['step'], len(batch['action'])
        frames = np.stack([batch['observation'], batch['next_observation']], 1)
        keys = self._keys(frames.reshape(-1, *frames.shape[2:])).numpy().reshape(count, 2, -1)
        for n in range(count):
            action, reward = int(batch['action'][n]), float(batch['reward'][n])
            memory.add(keys[n], frames[n], action, reward, not batch['discount'][n], step)
        logged = {'backups': memory.graph.sweep(count * settings.sweeps) / count, 'states': len(memory.states)}

        def due(period: int) -> int:
            return step // period - (step - count) // period

        if step > settings.warmup_steps:
            rng = np.random.default_rng([self._seed, step])
            for _ in range(due(settings.train_every)):
                logged |= self._train(self._draw(rng))
            if due(settings.rekey_every):
                self._rekey()
        return logged

    def publish(self) -> dict[str, np.ndarray]:
        """A policy that no longer learns would try the same untried action for ever, so it has no optimism."""
        self.actor.keys.assign(self.memory.informed_keys(self._settings.capacity))
        self.actor.q.assign(self.memory.graph.sober_q().astype(np.float32))
        return self.memory.arrays()

    def recall(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.memory.restore(arrays)

    def pictures(self, batch: Batch) -> dict[str, np.ndarray]:
        """A few states, each with its nearest neighbours to its right; and under their masks, if those are spatial."""
        memory, states = self.memory, self.memory.states
        chosen = states[np.linspace(0, len(states) - 1, _SHOWN).astype(int)]
        _, near = memory.nearest(memory.keys[chosen], min(self._settings.neighbors + 1, len(states)))
        pictures = {'neighbors': np.vstack([np.hstack(list(memory.frames[row, ..., -3:])) for row in near])}
        if isinstance(self.student, MaskedKeys):
            frames, masks = memory.frames[chosen, ..., -3:], np.asarray(self.student(memory.frames[chosen]).mask)
            side = math.isqrt(masks.shape[1])
            lit = [cv2.resize((mask / mask.max()).reshape(side, side), frames.shape[1:3]) for mask in masks]
            masked = (frames * np.array(lit)[..., None]).astype(np.uint8)
            pictures['attention'] = np.vstack([np.hstack(list(frames)), np.hstack(list(masked))])
        return pictures

    def _rekey(self) -> None:
        move_towards(self.actor.encoder, self.student, 1.0)
        states = self.memory.states
        for start in range(0, len(states), _CHUNK):
            chunk = states[start : start + _CHUNK]
            self.memory.keys[chunk] = self._keys(self.memory.frames[chunk]).numpy()

    def _draw(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        memory, states, rows = self.memory, self.memory.states, []
        while len(rows) < self._settings.batch_size:
            state = int(states[rng.integers(len(states))])
            if outcome := memory.graph.draw(state, rng):
                rows.append((state, *outcome))
        state, action, reward, following = map(np.array, zip(*rows, strict=True))
        return {
            'state': state,
            'frame': memory.frames[state],
            'next_frame': memory.frames[np.where(following == END, state, following)],
            'action': action,
            'reward': reward.astype(np.float32),
            'going': (following != END).astype(np.float32),
            'value': memory.graph.q[state].max(1).astype(np.float32),
        }

    @tf.function(autograph=False, reduce_retracing=True)
    def _keys(self, frames: Tensor) -> Tensor:
        return self.actor.encoder(frames).key

    @tf.function(autograph=False)
    def _choose(self, logits: Tensor) -> Batch:
        policy = Categorical(logits).mixed(self._settings.epsilon)
        action = policy.sample(self.generator)
        return {'action': action, 'log_prob': policy.log_prob(action)}

    @tf.function(autograph=False)
    def _train(self, drawn: Batch) -> Batch:
        settings, frame = self._settings, drawn['frame']
        weights = {term: weight for term in TERMS if (weight := getattr(settings, f'{term}_weight'))}
        others = tf.cast(drawn['state'][:, None] != drawn['state'], tf.float32)
        with tf.GradientTape() as tape:
            next_key = self.student(drawn['next_frame']).key
            positives = [] if settings.positive == 'augmentation' else [next_key]
            if settings.positive != 'successor':
                positives.append(self.student(random_convolution(frame, self.generator)).key)
            sample = Sample(
                frame, self.student(frame), positives, next_key, tf.one_hot(drawn['action'], self._actions),
                drawn['reward'], drawn['going'], drawn['value'], others, self.generator,
            )  # fmt: skip
            own = EMBEDDINGS[settings.embedding].loss(self.heads, sample, settings)
            terms = {term: TERMS[term](self.heads, sample, settings) for term in weights}
            total = own + sum(weights[term] * terms[term] for term in terms)
        self.optimizer.apply(self.optimizer.gradients(total, tape))
        return {'key_loss': own} | {f'{term}_loss': loss for term, loss in terms.items()}
