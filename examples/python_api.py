"""A tour of the Python API: generate a dataset, rebuild it, evaluate a function, and write episodes of your own.

It writes into data/ and elsewhere/, under the working directory. Workers never import the script that started them,
so it needs no `if __name__ == '__main__':`, and the same lines run in a notebook.
"""

import numpy as np

from pixelroll import datasets, pipelines

ENV_NAME = 'pixels-dm-walker-walk'

walk = pipelines.generate(env_name=ENV_NAME, policy='zoo:state', num_episodes=20, name='walk', save_dir='data')
print(f'{walk.path} has {walk.num_episodes} episodes.')

# Each dataset holds the recipe that rebuilds it, byte for byte.
rebuilt = pipelines.generate(recipe='data/walk/1.0.0/recipe.toml', save_dir='elsewhere')
print('The same shards:', datasets.load(rebuilt).manifest['shards'] == datasets.load(walk).manifest['shards'])

# A policy can be any function from the observation dict to an action.
weights = np.random.default_rng(0).normal(size=(6, 24))


def act(observation: dict[str, np.ndarray]) -> np.ndarray:
    return np.tanh(weights @ observation['state'])


evaluation = pipelines.evaluate(policy=act, env_name=ENV_NAME, num_episodes=5)
print(f'Mean return of a random linear policy: {evaluation.mean_return:.0f}')

# `returns` has an entry for each episode, and decodes no frame.
dataset = datasets.load('data/walk')
print(f'Mean return of the expert: {dataset.returns.mean():.0f}')

# Any iterable of episodes can become a dataset.
best = np.argsort(dataset.returns)[-3:]
datasets.write((dataset[index] for index in best), name='mine', save_dir='data')
print(pipelines.verify('data/mine'))
