"""A suite and a distractor from outside the package: docs/extending.md, and the rule for running their code."""

import ast
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pixelroll import datagen, datasets, pipelines
from pixelroll.datagen.envs import registry
from pixelroll.datasets.reading.spec import action_spec
from pixelroll.datasets.storage import store
from tests.datagen import outside
from tests.datagen.outside import DOT, GUESS, STRIPES
from tests.support import ROOT, assert_same_episodes, edited_manifest, manifest_path, ok, play, refused

MINE = {'env_name': DOT, 'distractor': STRIPES}
MODULES = {'dot_suite', 'stripes'}


@pytest.fixture(scope='module')
def documented(tmp_path_factory):
    """Runs the page's script as a user would, with real workers. `-P` keeps the directory off Python's own path."""
    folder = outside.write_modules(tmp_path_factory.mktemp('extending'))
    result = subprocess.run([sys.executable, '-P', '-c', outside.SCRIPT], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return folder / 'data'


@pytest.fixture
def dots(documented, outside_modules, without_beam):
    """A copy of the page's dataset, in a current directory where its modules could be imported."""
    return shutil.copytree(documented / 'dots', outside_modules / 'dots')


def test_the_page_generates_and_rerenders(documented, outside_modules):
    right = datasets.load(documented / 'dots')
    left = datasets.load(documented / 'dots_left')
    assert_same_episodes(right, [play(DOT, index, distractor=STRIPES, dynamic=True) for index in range(4)])
    assert {episode.terminated for episode in right} == {False, True}
    options = {'distractor': STRIPES, 'dynamic': True, 'image_size': 64}
    assert_same_episodes(left, [play(DOT.replace('right', 'left'), index, **options) for index in range(4)])
    for old, new in zip(right, left, strict=True):
        np.testing.assert_allclose(old.reward, np.diff(old.physics[:, 0]), rtol=1e-5)
        np.testing.assert_array_equal(new.reward, -old.reward)
    result = pipelines.verify(documented / 'dots_left', env_name=DOT.replace('right', 'left'), distractor=STRIPES)
    assert result.num_replayed and not result.notes


def test_opening_the_datasets_imports_neither_module(dots, documented, tmp_path):
    for index, path in enumerate((dots, documented / 'dots_left')):
        dataset = datasets.load(path)
        assert dataset[0].observation['pixels'].any()
        assert next(iter(dataset.transitions(batch_size=2)))['action'].shape == (2, 2)
        ok('show', path, f'--card={tmp_path / f"{index}.html"}')
        ok('export', path, tmp_path / f'dots{index}-v0', '--format=minari')
        report = ok('verify', path)
        assert 'Nothing was replayed' in report and '--env_name=' in report
    spec = action_spec(store.find(str(dots)).manifest.env)
    assert (spec.minimum.tolist(), spec.maximum.tolist()) == ([-1, -1], [1, 1])
    assert not MODULES & sys.modules.keys()
    datasets.load(dots).make_env(**MINE)
    assert sys.modules.keys() >= MODULES  # So both could have been imported all along.


def test_whatever_runs_the_environment_refuses_until_the_code_is_named(dots, tmp_path):
    save = f'--save_dir={tmp_path / "out"}'
    for command in (
        ('rerender', dots, '--name=e', save),
        ('train', f'--dataset={dots}', '--algo_name=bc', '--num_updates=1', save),
        ('benchmark', f'--datasets={dots}', '--algorithms=bc', save),
    ):
        assert 'never runs the code that it names' in refused(*command)
    with pytest.raises(datagen.UsageError, match=f"pass `env_name='{DOT}'` and `distractor='{STRIPES}'`"):
        datasets.load(dots).make_env()
    with pytest.raises(datagen.UsageError, match='never runs the code'):
        registry.open_env(store.find(str(dots)).manifest.env)
    assert not MODULES & sys.modules.keys()


def test_naming_the_suite_does_not_trust_the_distractor(dots):
    with pytest.raises(datagen.UsageError, match=f"pass `distractor='{STRIPES}'`"):
        datasets.load(dots).make_env(env_name=DOT)
    result = pipelines.verify(dots, env_name=DOT)
    assert result.num_replayed and any('Frames were not checked' in note for note in result.notes)
    pipelines.rerender(dots, env_name=DOT, distractor='none', name='clean', save_dir='.')
    assert_same_episodes(datasets.load('clean'), [play(DOT, index) for index in range(4)])
    assert 'stripes' not in sys.modules


def test_a_manifest_cannot_vouch_for_its_own_code(dots):
    with edited_manifest(dots) as fields:
        fields['env']['untrusted'] = []
    with pytest.raises(datagen.UsageError, match='never runs the code'):
        datasets.load(dots).make_env()
    assert not MODULES & sys.modules.keys()


def test_another_task_is_not_taken_for_the_datasets(dots):
    with pytest.raises(datagen.UsageError, match='is the task dot-left, but the dataset holds dot-right'):
        datasets.load(dots).make_env(env_name=DOT.replace('right', 'left'), distractor=STRIPES)


@pytest.mark.parametrize(
    ('file', 'old', 'new', 'column'),
    [('dot_suite.py', '0.1 *', '0.2 *', 'reward'), ('stripes.py', '// 4', '// 5', 'observation/pixels')],
)
def test_edited_code_neither_extends_nor_verifies_the_dataset(dots, file, old, new, column):
    source = dots.parent / file
    source.write_text(source.read_text().replace(old, new))
    with pytest.raises(datagen.UsageError, match=r'(suite|distractor) source \w+ -> \w+'):
        pipelines.generate(**MINE, dynamic=True, policy='random', num_episodes=8, name='dots', save_dir='.')
    with pytest.raises(datagen.DataError, match=f'{column} differs'):
        pipelines.verify(dots, **MINE)


@pytest.mark.parametrize('name', sorted(MODULES))
def test_no_learner_is_scored_with_edited_code(dots, name):
    source = dots.parent / f'{name}.py'
    source.write_text(source.read_text().replace('0.1 *', '0.25 *').replace('// 4', '// 16'))
    message = r'another version of your code \((suite|distractor) source \w+ -> \w+'
    with pytest.raises(datagen.UsageError, match=message):
        pipelines.benchmark(**MINE, datasets=dots, policy='random', save_dir='scores')
    with pytest.raises(datagen.UsageError, match=message):
        pipelines.train(**MINE, dataset=dots, algo_name='bc', num_updates=1, save_dir='run')


def test_the_pages_suite_can_be_benchmarked(dots):
    result = pipelines.benchmark(**MINE, datasets=dots, policy='random', seeds=1, eval_episodes=2, save_dir='scores')
    assert [run['status'] for run in result.runs] == ['done']


def test_a_users_distractor_works_in_the_control_suite(outside_modules, without_beam):
    options = {'env_name': 'pixels-dm-cartpole-swingup', 'action_repeat': 200, 'policy': 'random', 'num_episodes': 1}
    pipelines.generate(**options, name='clean', save_dir='.')
    pipelines.generate(**options, distractor=STRIPES, name='striped', save_dir='.')
    pipelines.rerender('clean', distractor=STRIPES, name='again', save_dir='.')
    assert_same_episodes(datasets.load('again'), datasets.load('striped'))
    assert not pipelines.verify('striped', distractor=STRIPES).notes
    assert 'task' not in json.loads(manifest_path('striped').read_text())['env']  # A built-in task is looked up.


def test_a_suite_without_physics_generates_and_verifies(outside_modules, without_beam):
    path = pipelines.generate(env_name=GUESS, policy='random', num_episodes=20, format='numpy', save_dir='.').path
    for episode in datasets.load(path):
        digits = episode.observation['pixels'][:, 0, 0, 0] // 25
        np.testing.assert_array_equal(episode.reward, episode.action == digits[:-1])
        assert episode.terminated == (digits[-1] == 0)
    assert pipelines.verify(path, env_name=GUESS, replay='all').num_replayed == 20
    assert action_spec(store.find(str(path)).manifest.env).num_values == 10


@pytest.mark.parametrize(
    ('env_name', 'options', 'message'),
    [
        ('suite:dot_suite', {}, 'is named suite:MODULE:NAME'),
        ('suite:dot_sweet:DotSuite', {}, "Cannot import dot_sweet:DotSuite .No module named 'dot_sweet'"),
        ('suite:dot_suite:Dots', {}, 'dot_suite has no Dots'),
        ('suite:dot_suite:np', {}, 'no method `describe`'),
        ('suite:dot_suite:DotSuite:up', {}, "TASK from its `related_tasks`; got 'dot-up'"),
        (DOT, {'distractor': 'easy'}, 'changes a MuJoCo scene'),
        (DOT, {'distractor': 'stripes'}, 'or your own module:factory'),
        (DOT, {'renderer': 'gl'}, 'does not apply to dot tasks'),
        (GUESS, {'distractor': STRIPES}, 'does not apply to guess tasks'),
    ],
)
def test_a_wrong_name_or_option_is_explained(outside_modules, env_name, options, message):
    with pytest.raises(datagen.UsageError, match=message):
        datagen.make_env(env_name, **options)


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        ('import numpy as np', 'import numbpy', r'module failed with ModuleNotFoundError.*dot_suite\.py:1'),
        ('discrete=False', 'discrete=True', 'must be an int32 DiscreteArray'),
        ('np.float32, -1, 1', 'np.float32, -np.inf, 1', 'finite bounds'),
        ('simulator_steps=40', 'simulator_steps=np.int64(40)', 'stored as JSON'),
        ('has_physics=True', 'has_physics=False', 'if, and only if, it opens a PhysicsEnv'),
        ('return colors[labels]', 'return colors[labels] / 255', 'frame from `draw` must be a uint8 array'),
    ],
)
def test_a_mistake_in_a_suite_is_explained(outside_modules, old, new, message):
    (outside_modules / 'dot_suite.py').write_text(outside.FILES['dot_suite.py'].replace(old, new))
    with pytest.raises(datagen.UsageError, match=message):
        datagen.make_env(DOT).reset()


def suite_comparisons(source):
    """Returns the lines that compare something with a suite's name, or look something up by it."""
    names = {registry.describe(suite.env_names()[0]).suite for suite in registry.BUILT_IN_SUITES}
    prefixes = {'procgen', 'procgen-', 'dm-', 'pixels-dm-'}

    def names_a_suite(node):
        if isinstance(node, ast.Tuple | ast.List | ast.Set):
            return any(map(names_a_suite, node.elts))
        if isinstance(node, ast.Constant):
            return node.value in names | prefixes
        return getattr(node, 'id', getattr(node, 'attr', None)) in ('PROCGEN_GAMES', 'CONTROL_TASKS')

    def compared(node):
        if isinstance(node, ast.Compare):
            return [node.left, *node.comparators]
        if isinstance(node, ast.Dict) and all(map(names_a_suite, node.keys)):
            return node.keys
        if isinstance(node, ast.MatchValue):
            return [node.value]
        is_prefix_test = isinstance(node, ast.Call) and getattr(node.func, 'attr', None) == 'startswith'
        return node.args if is_prefix_test else []

    return [node.lineno for node in ast.walk(ast.parse(source)) if any(map(names_a_suite, compared(node)))]


def test_nothing_outside_the_environments_compares_a_suites_name():
    for line in ("t.suite == 'dmc'", "{'procgen': 1}", 'key in t.PROCGEN_GAMES', "name.startswith(('dm-',))"):
        assert suite_comparisons(line) == [1]
    packages = ('datagen', 'datasets', 'policies', 'pipelines')
    paths = {path for package in packages for path in (ROOT / package).rglob('*.py')}
    paths -= set((ROOT / 'datagen' / 'envs').rglob('*.py'))
    assert [f'{path}:{line}' for path in sorted(paths) for line in suite_comparisons(path.read_text())] == []
