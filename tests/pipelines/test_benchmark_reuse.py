"""A benchmark compares like with like, and reuses a stored run only for the same code and data."""

import json
import re
import shutil
import sys

import pytest

from pixelroll import pipelines
from pixelroll.pipelines.benchmarking import protocol
from pixelroll.pipelines.benchmarking import runs as benchmark_runs
from pixelroll.policies.training import algorithms
from tests import support
from tests.support import NUMPY, ok, tree

RELEASED = support.ROOT / 'tests/policies/fixtures/unpadded'
TINY = ('--env_name=pixels-dm-cartpole-swingup', '--policy=random', '--image_size=16', '--action_repeat=250', NUMPY)
LEARNER = """
from pixelroll.datagen.core.policy import PolicySpec, SquashedNormal


class Steady:
    spec, digest = PolicySpec(), 'never changes'

    def __init__(self, mean):
        self._mean = mean

    def initial_state(self):
        return None

    def distribution(self, observation, state):
        return SquashedNormal([self._mean], 1.0), None


def learn(dataset, seed, num_updates, save_dir, frame_stack):
    import my_helpers.numbers

    control = save_dir.parents[5]
    with open(control / 'calls', 'a') as log:
        print(frame_stack, 'resumed' if (save_dir / 'weights').exists() else 'fresh', file=log)
    (save_dir / 'weights').touch()
    assert not (control / 'fail').exists()
    return Steady(my_helpers.numbers.MEAN)


def policy():
    return Steady(0.5)
"""


@pytest.fixture
def benchmark(tmp_path, made, monkeypatch, without_beam):
    """Runs a user's learner on `data`. Returns the command's result, and a line for each call of the learner."""
    (tmp_path / 'my_helpers').mkdir()
    (tmp_path / 'my_helpers/numbers.py').write_text('MEAN = 0.1\n')
    (tmp_path / 'my_learner.py').write_text(LEARNER)
    shutil.copytree(made(*TINY, '--num_episodes=1'), tmp_path / 'data')
    monkeypatch.setattr(protocol, 'conditions', lambda env: {'train': env})  # Backgrounds take seconds to make.
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, 'dont_write_bytecode', True)

    def call(*flags, learner='--algorithms=my_learner:learn'):
        (tmp_path / 'calls').write_text('')
        common = (f'--datasets={tmp_path}/data', '--seeds=1', '--eval_episodes=1', f'--save_dir={tmp_path}/b')
        try:
            return support.run('benchmark', *common, learner, *flags), (tmp_path / 'calls').read_text().splitlines()
        finally:
            for name in ('my_learner', 'my_helpers', 'my_helpers.numbers'):
                sys.modules.pop(name, None)

    return call


def runs(folder):
    return json.loads((folder / 'report.json').read_text())['runs']


def test_every_tier_of_a_task_is_learned_with_the_same_frame_stack(benchmark, made):
    _, calls = benchmark(f'--datasets={made(*TINY, "--num_episodes=1", "--frame_stack=1")}')
    assert calls == ['3 fresh', '3 fresh']


@pytest.mark.parametrize('edited', ['my_learner.py', 'my_helpers/numbers.py'])
def test_an_edit_of_a_users_code_has_the_run_made_again_and_the_old_one_kept(benchmark, tmp_path, edited):
    assert [benchmark()[1] for _ in range(2)] == [['3 fresh'], []]
    (before,), (folder,) = runs(tmp_path / 'b'), tmp_path.glob('b/cells/data/*/0')
    stored = tree(folder)
    path = tmp_path / edited
    path.write_text(path.read_text().replace('0.1', '-2.0').replace('.MEAN', '.MEAN - 2'))

    result, calls = benchmark()
    assert calls == ['3 fresh'] and "a change of the learner's code: 1" in result.err
    assert runs(tmp_path / 'b')[0]['scores'] != before['scores']
    assert tree(tmp_path / 'b/superseded/data' / folder.parent.name / '0-1') == stored
    (kept,) = tmp_path.glob('b/superseded/report-*.json')
    assert json.loads(kept.read_text())['runs'] == [before]


def test_a_failure_to_score_under_a_new_distractor_keeps_the_earlier_scores(benchmark, tmp_path):
    benchmark()
    before = runs(tmp_path / 'b')
    (tmp_path / 'fail').touch()
    result, calls = benchmark('--eval_distractor=camera')
    assert result.status == 1 and calls and 'AssertionError' in runs(tmp_path / 'b')[0]['error']
    assert benchmark('--eval_distractor=color', '--worker_id=1', '--total_workers=2')[0].status == 0  # Not yet tried.

    result, calls = benchmark()
    assert result.status == 0 and not calls and runs(tmp_path / 'b') == before
    (tmp_path / 'fail').unlink()
    assert benchmark('--eval_distractor=camera')[0].status == 0 and len(runs(tmp_path / 'b')[0]['scores']) == 2


def test_a_policy_from_a_factory_is_scored_again_after_an_edit(benchmark, tmp_path):
    benchmark(learner='--policy=my_learner:policy')
    (before,) = runs(tmp_path / 'b')
    (tmp_path / 'my_learner.py').write_text(LEARNER.replace('Steady(0.5)', 'Steady(-3.0)'))
    benchmark(learner='--policy=my_learner:policy')
    (after,) = runs(tmp_path / 'b')
    assert after['policy_digest'] == before['policy_digest'] and after['scores'] != before['scores']


@pytest.mark.parametrize('finished', [True, False])
def test_new_data_under_the_old_name_is_learned_from_the_start(benchmark, tmp_path, made, finished):
    if not finished:
        (tmp_path / 'fail').touch()
        assert [benchmark()[1] for _ in range(2)] == [['3 fresh'], ['3 resumed']]
        (tmp_path / 'fail').unlink()
    else:
        benchmark()
    shutil.rmtree(tmp_path / 'data')
    shutil.copytree(made(*TINY, '--num_episodes=2'), tmp_path / 'data')
    result, calls = benchmark()
    assert (result.status, calls) == (0, ['3 fresh']) and 'a change of the dataset: 1' in result.err


def test_a_built_in_learner_is_trained_again_when_its_source_changes(benchmark, tmp_path, monkeypatch):
    from pixelroll.pipelines.benchmarking import code

    found_a_run = []

    def train(run, schedule, folder, threads):
        found_a_run.append(folder.exists())
        (folder / 'checkpoints').mkdir(parents=True, exist_ok=True)
        raise RuntimeError('Stopped before the result is written.')

    ignored = shutil.ignore_patterns('zoo', '__pycache__')
    source = shutil.copytree(support.ROOT / 'policies', tmp_path / 'policies', ignore=ignored)
    monkeypatch.setattr(code, '_POLICIES', source)
    monkeypatch.setattr(benchmark_runs, 'train', train)
    for edit in ('', '', '_STD = 0.1\n'):
        with (source / 'learners/cloning.py').open('a') as file:
            file.write(edit)
        benchmark(learner='--algorithms=bc')
    assert found_a_run == [False, True, False]


def test_a_folder_of_protocol_1_opens_and_loses_nothing(tmp_path, without_beam):
    folder = shutil.copytree(RELEASED / 'benchmark', tmp_path / 'b')
    flags = ('--algorithms=bc', '--seeds=1', '--num_updates=1', '--eval_episodes=1', '--set=hidden=8')
    flags += ('--set=projection=4', '--set=batch_size=4', '--set=encoder=narrow', '--set=representation=end_to_end')
    ok('benchmark', f'--datasets={RELEASED}/run/recording', *flags, f'--save_dir={folder}')
    assert [(run['status'], run['terms']['frame_stack']) for run in runs(folder)] == [('done', 3)]
    assert tree(folder / 'superseded/recording/bc/0-1') == tree(RELEASED / 'benchmark/cells/recording/bc/0')
    (kept,) = folder.glob('superseded/report-*.json')
    assert kept.read_bytes() == (RELEASED / 'benchmark/report.json').read_bytes()


@pytest.mark.parametrize(
    ('flags', 'name'),
    [
        ('--algorithms=bc,iql --obs_type=state --set=encoder=drq', 'encoder'),
        ('--algorithms=bc --set=discount=0.9', 'discount'),
        ('--algorithms=td3_bc --set=state_loss_weight=1', 'state_loss_weight'),
        ('--algorithms=bc --obs_type=state --frame_stack=2', 'frame_stack'),
        ('--algorithms=my_learner:learn --preset=paper', 'preset'),
        ('--policy=random --num_updates=5', 'num_updates'),
    ],
)
def test_a_setting_that_no_run_reads_is_refused(benchmark, tmp_path, monkeypatch, flags, name):
    monkeypatch.setattr(benchmark_runs, '_measure', None)  # So that a command that is wrongly accepted ends at once.
    learner, *others = flags.split()
    result, _ = benchmark(*others, learner=learner)
    assert result.status == 2 and re.search(f'{name}`? does nothing', result.err) and not (tmp_path / 'b').exists()


def test_a_setting_goes_only_to_the_learners_that_read_it(benchmark, tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark_runs, '_measure', None)
    benchmark('--set=discount=0.5', learner='--algorithms=bc,iql')
    assert [run['terms']['discount'] for run in runs(tmp_path / 'b')] == [0.98, 0.5]


def test_each_learner_runs_for_its_own_length_on_the_representations_that_it_takes(benchmark, tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark_runs, '_measure', None)
    flags = ('--representation=cloning+inverse,end_to_end,inverse+cloning', '--set=shift=1')
    result, _ = benchmark(*flags, learner='--algorithms=rebrac,bc')
    terms = {run['learner']: run['terms'] for run in runs(tmp_path / 'b')}
    assert list(terms) == ['rebrac (inverse+cloning)', 'bc (inverse+cloning)', 'bc (end_to_end)']
    assert 'rebrac cannot train an encoder end to end' in result.err
    assert terms['bc (end_to_end)']['shift'] == 1 != terms['bc (inverse+cloning)']['shift']
    lengths = [algorithms.find_offline(name.split()[0], False).num_updates for name in terms]
    assert [each['num_updates'] for each in terms.values()] == lengths


def test_an_edit_of_comments_docstrings_or_layout_reuses_the_run(benchmark, tmp_path):
    benchmark()
    edited = LEARNER.replace('def policy():', 'def policy(  # A comment.\n):\n    """A docstring."""')
    (tmp_path / 'my_learner.py').write_text(f'"""My learner."""\n{edited}')
    result, calls = benchmark()
    assert (result.status, calls) == (0, [])


def test_functions_are_scored_in_two_calls_from_one_process(made, tmp_path, without_beam):
    def scores(*forces):
        result = pipelines.benchmark(
            datasets=[made(*TINY, '--num_episodes=1')], obs_type='state', seeds=1, eval_episodes=1, save_dir=tmp_path,
            policy=[lambda observation, force=force: [force] for force in forces],
        )  # fmt: skip
        return [run['scores']['train']['mean_return'] for run in result.runs]

    (first,) = scores(0.0)
    again, other = scores(0.0, 0.5)
    assert again == first != other and not (tmp_path / 'superseded').exists()
