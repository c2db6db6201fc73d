import json
import pathlib

import numpy as np
import pytest

from pixelroll import datagen, policies
from pixelroll.datagen.core import seeds
from pixelroll.datagen.rollouts import matching
from pixelroll.datagen.rollouts.actions import Exploration
from pixelroll.policies.inference import zoo
from pixelroll.policies.inference.checkpoint import Record
from pixelroll.policies.inference.evaluation import evaluate
from pixelroll.policies.zoo.add import add

DOCS = pathlib.Path(__file__).parents[2] / 'docs'


@pytest.mark.parametrize(
    ('env_name', 'options', 'episodes', 'least'),
    [
        ('pixels-dm-cartpole-swingup', {'distractor': 'easy'}, 20, 400),  # Random actions score 120.
        ('pixels-dm-cartpole-swingup', {}, 5, 400),
        ('procgen-starpilot-200-0', {}, 40, 6),  # Random actions score 1.5.
    ],
)
def test_the_best_policies_reach_their_returns(env_name, options, episodes, least):
    policy = policies.load('zoo:best', env_name)
    config = matching.config_for(env_name, {'zoo:best': policy.spec}, **options)
    assert np.mean(list(evaluate(config, policy, 'zoo:best', episodes, seed=3))) >= least


@pytest.mark.parametrize(
    'entry', [each for each in zoo.entries() if each['tier'] == 'state'], ids=lambda each: each['task']
)
def test_the_state_policies_are_as_good_as_they_say(entry):
    name = f'dm-{entry["task"]}'
    policy = policies.load('zoo:state', name)
    returns = list(evaluate(matching.config_for(name, {'zoo:state': policy.spec}), policy, 'zoo:state', 5, seed=3))
    assert np.median(returns) > 0.9 * entry['mean_return']


@pytest.mark.parametrize('task', ['ball_in_cup-catch', 'cheetah-run', 'finger-spin', 'reacher-easy', 'walker-walk'])
def test_the_distilled_policies_are_as_good_as_they_say_and_the_medium_ones_middling(task):
    said = {each['tier']: each['mean_return'] for each in zoo.entries() if each['task'] == task}
    policy = policies.load('zoo:best', name := f'pixels-dm-{task}')
    returns = list(evaluate(matching.config_for(name, {'zoo:best': policy.spec}), policy, 'zoo:best', 3, seed=3))
    assert np.median(returns) > 0.8 * said['best'] and 0.35 <= said['medium'] / said['best'] <= 0.65


def test_each_entry_is_small_and_documented():
    entries = json.loads(json.dumps(zoo.entries()))
    assert {('cartpole-swingup', 'best'), ('starpilot', 'best')} <= {(each['task'], each['tier']) for each in entries}
    header, _, *body = (
        [cell.strip(' `') for cell in line.split('|')[1:-1]]
        for line in (DOCS / 'zoo.md').read_text().splitlines()
        if line.startswith('|')
    )
    table = {row[0]: dict(zip(header, row, strict=True)) for row in body}
    assert table.keys() == {entry['task'] for entry in entries}
    for entry in entries:
        folder = zoo.ROOT / entry['task'] / entry['tier']
        assert sum(path.stat().st_size for path in folder.iterdir()) < 1_500_000
        assert Record.read(folder / 'policy.json').provenance['curve'][-1]['step'] == entry['timesteps']
        assert entry['command'].startswith('pixelroll train ') and entry['cpu_seconds'] > 0
        shown = table[entry['task']][f'zoo:{entry["tier"]}'.replace('zoo:state@', '@')]
        assert shown == f'{entry["mean_return"]:.{1 if entry["algorithm"] == "ppo" else 0}f}'


def test_a_checkpoint_joins_the_zoo_with_its_returns(checkpoint, tmp_path):
    folder = add(checkpoint, 'medium', root=tmp_path, episodes=2)
    assert folder == tmp_path / 'cartpole-swingup/medium'
    policy = policies.load(folder)
    hard = Record.read(folder / 'policy.json').provenance['measured'][-1]
    config = matching.config_for('pixels-dm-cartpole-swingup-distractor', {'added': policy.spec})
    returns = list(evaluate(config, policy, 'added', 2, hard['seed']))
    assert hard['distractor'] == 'hard' and hard['mean_return'] == pytest.approx(np.mean(returns), abs=0.01)


def test_evaluation_equals_a_plain_loop_over_the_evaluation_seeds(checkpoint):
    policy = policies.load(checkpoint)
    options = {'distractor': 'easy', 'image_size': 16, 'action_repeat': policy.spec.action_repeat}
    env, expected = datagen.make_env('pixels-dm-cartpole-swingup', **options), []
    for episode_id in range(2):
        time_step, total = env.reset(seeds.episode_seed(9, seeds.Purpose.EVALUATION, episode_id)), 0.0
        while not time_step.last():
            time_step = env.step(np.tanh(policy.distribution(time_step.observation, None)[0].mean.astype(np.float64)))
            total += time_step.reward
        expected.append(total)
    assert list(evaluate(env.config, policy, 'tiny', 2, 9, Exploration(greedy=True))) == pytest.approx(expected)


@pytest.mark.parametrize('task', sorted({each['task'] for each in zoo.entries() if each['tier'] in zoo.SNAPSHOTS}))
def test_snapshots_rise_in_order_and_the_middle_one_is_middling(task):
    said = {each['tier']: each['mean_return'] for each in zoo.entries() if each['task'] == task}
    assert said['state@25'] < said['state@50'] < said['state@75'] < said['state']
    config = matching.config_for(name := f'dm-{task}', {'zoo:state@50': policies.load('zoo:state@50', name).spec})
    random = np.mean(list(evaluate(config, policies.load('random'), 'random', 5, seed=3)))
    assert 0.35 <= (said['state@50'] - random) / (said['state'] - random) <= 0.7
