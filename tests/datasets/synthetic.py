"""Episodes of noise, in the shapes that imported data can have."""

import io

import numpy as np

from pixelroll.datagen import Episode
from pixelroll.datagen.core import returns
from pixelroll.datasets import formats
from pixelroll.datasets.metadata.schema import Schema
from pixelroll.datasets.storage.appender import Appender
from pixelroll.datasets.storage.output import Output

KINDS = [(name, compression) for name, each in formats.FORMATS.items() for compression in each.compressions]


def episode(episode_id, steps, bare=False):
    """A bare one has no log_prob, physics or seed, and discrete actions."""
    rng = np.random.default_rng(episode_id)
    reward = rng.normal(size=steps).astype(np.float32)
    discount = np.float32([1] * (steps - 1) + [episode_id % 2])
    observation = {'pixels': rng.integers(0, 256, (steps + 1, 6, 4, 3), np.uint8)}
    metadata = {'episode_id': episode_id, 'final_observation_valid': bool(episode_id % 3)}
    fields = (reward, discount, *returns.n_step(reward, discount, 2, 0.9))
    if bare:
        return Episode(observation, rng.integers(-300, 300, steps, np.int32), *fields, metadata)
    observation['segmentation'] = rng.integers(0, 256, (steps + 1, 6, 4), np.uint8)
    observation['state'] = rng.normal(size=(steps + 1, 3)).astype(np.float32)
    metadata |= {'seed': 2**32 - 1 - episode_id, 'policy': 'modèle' * episode_id}
    action, log_prob = rng.normal(size=(steps, 2)).astype(np.float32), np.full(steps, np.nan, np.float32)
    return Episode(observation, action, *fields, metadata, log_prob, physics=rng.normal(size=(steps + 1, 5)))


schema_of = Schema.of_episode


def stored(save_dir, episodes, kind=KINDS[1], per_shard=2, name='d', test=()):
    """Writes the episodes as a dataset, and returns its path."""
    output = Output(str(save_dir), name, *kind, n_step=2, discount=0.9)
    appender = Appender(output.folder(), output.manifest(schema_of(episodes[0]), None))
    for start in range(0, len(episodes), per_shard):
        appender.append(episodes[start : start + per_shard])
    if test:
        appender.append(test, 'test')
    return appender.finish().path


def shard_bytes(kind, episodes):
    file = io.BytesIO()
    formats.FORMATS[kind[0]].write(file, episodes, schema_of(episodes[0]), kind[1])
    return file.getvalue()


def read_all(kind, data, schema):
    file = io.BytesIO(data)
    index = formats.FORMATS[kind[0]].index_episodes(file, schema)
    return [index.episode(file, position) for position in range(len(index))]
