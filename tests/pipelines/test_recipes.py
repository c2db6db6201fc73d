"""Recipe files: those that people type, and the one that each dataset holds."""

import pathlib
import re
import shutil
import sys
import tomllib

import numpy as np
import pytest
from PIL import Image

from pixelroll import datasets, pipelines
from pixelroll.datagen import UsageError
from pixelroll.pipelines.api import recipe_files
from tests import support
from tests.datagen.conftest import outside_modules  # noqa: F401 (a fixture)
from tests.datagen.outside import DOT, STRIPES
from tests.support import CARTPOLE, NUMPY, ROOT, STARPILOT, TFRECORD, ok, refused, shard_bytes

SMALL = {'env_name': 'dm-cartpole-swingup', 'action_repeat': 100, 'num_episodes': 2, 'format': 'numpy', 'name': 'd'}
EXPERT = ('--env_name=dm-cartpole-swingup', '--num_episodes=1', NUMPY)
CHECKPOINTS = ROOT / 'policies' / 'zoo' / 'cartpole-swingup'


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch, without_beam):
    monkeypatch.chdir(tmp_path)


def recipe_of(dataset):
    return pathlib.Path(dataset) / '1.0.0' / 'recipe.toml'


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def read(text, function=pipelines.generate, **given):
    """Returns the arguments that a function would run with."""
    pathlib.Path('r.toml').write_bytes(text if isinstance(text, bytes) else text.encode())
    values = recipe_files.combined(function.options, function.__name__, {'recipe': 'r.toml', **given}).given
    return {name: value for name, value in values.items() if name != 'recipe'}


@pytest.mark.parametrize(
    ('text', 'values'),
    [
        ('\ufeffseed = 1\r\nname = "é"  # Mine.\r\n', {'seed': 1, 'name': 'é'}),
        ('seed = "7"\ndiscount = "0.9"\ngreedy = "False"', {'seed': 7, 'discount': 0.9, 'greedy': False}),
        ('max_timesteps = 1e5\ntest_episodes = "1e2"', {'max_timesteps': 100_000, 'test_episodes': 100}),
        ('num-episodes = 1_000\n--seed = 2', {'num_episodes': 1000, 'seed': 2}),
        ('policy = "random"\npolicy_weights = 2', {'policy': ['random'], 'policy_weights': [2.0]}),
        (
            'policy_weights = "1, 3"\nckpt_timesteps = [1e3, "2"]',
            {'policy_weights': [1, 3], 'ckpt_timesteps': [1000, 2]},
        ),
        ('seed = [3]', {'seed': 3}),
        ('policy = "my:code"\nsave_dir = "s3://b/d"', {'policy': ['my:code'], 'save_dir': 's3://b/d'}),
    ],
)
def test_a_recipe_is_read_as_people_type_it(text, values):
    assert read(text) == values


@pytest.mark.parametrize(
    'text',
    [
        '[settings]\nhidden = [8, 4]\nstate_critic = true',
        'set = {hidden = "8,4", state_critic = "true"}',
        'set = ["hidden=8,4", "state_critic=true"]',
    ],
)
def test_settings_are_a_table_or_a_list_and_are_overridden_one_by_one(text):
    assert read(text, pipelines.train) == {'settings': {'hidden': '8,4', 'state_critic': 'true'}}
    assert read(text, pipelines.train, settings={'hidden': '2'})['settings'] == {'hidden': '2', 'state_critic': 'true'}


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('num_epsiodes = 3', "no key 'num_epsiodes'. The nearest are num_episodes"),
        ('[generate]\nseed = 3', 'Keys need no [heading]'),
        ('num_episodes = "three"', "the key num_episodes is 'three', which is not a whole number"),
        ('discount = "0,9"', "the key discount is '0,9'"),
        ('greedy = 1', 'the key greedy is 1'),
        ('seed = [1, 2]', 'the key seed is [1, 2]'),
        ('name = 2026-01-01', 'the key name is datetime.date'),
        ('policy = {name = "random"}', 'the key policy is {'),
        ('num_episodes = 1\nnum-episodes = 2', 'the key num_episodes is given twice'),
        ('seed = 1\nseed = 2\n', "That line is 'seed = 2'"),
        ('num_episodes = 1\nmax_timesteps = 2', 'num_episodes or max_timesteps, not both'),
        ('seed = 1\r\npolicy = random\r\nname = "d"', "That line is 'policy = random'"),
        ('greedy = True', "That line is 'greedy = True'"),
        ('name = "d', "That line is 'name = \"d'"),
        (r'save_dir = "C:\Users\me"', 'save_dir = "C:'),
        (r'save_dir = "data\new"', "the key save_dir is 'data\\new', a Windows path"),
        (r"policy = 'runs\walker'", 'the key policy is'),
        ('background_dir = "D:/DAVIS"', "the key background_dir is 'D:/DAVIS', a Windows path"),
        ('# Nothing.', 'has no keys'),
        ('recipe = "other.toml"', "no key 'recipe'"),
        ('seed = 1'.encode('utf-16'), 'save it as UTF-8'),
        ('[made_with]\ncommand = "generate"\nseed = 1', "unknown field 'seed'. Put a key of your own above"),
    ],
)
def test_a_mistake_in_a_recipe_names_its_key(tmp_path, text, message):
    pathlib.Path('r.toml').write_bytes(text if isinstance(text, bytes) else text.encode())
    line = refused('generate', '--recipe=r.toml')
    assert message in line and f'{tmp_path}/r.toml' in line
    assert [path.name for path in tmp_path.iterdir()] == ['r.toml']


@pytest.mark.parametrize(
    ('text', 'given', 'values'),
    [
        ('num_episodes = 3\nseed = 1', {'max_timesteps': 5}, {'seed': 1}),
        ('total_timesteps = 3', {'num_episodes': 5}, {}),
        ('format = "numpy"\ncompression = "none"', {'format': 'tfrecord'}, {}),
        ('format = "numpy"\ncompression = "none"', {'numpy_dataset': True}, {'format': 'numpy', 'compression': 'none'}),
        ('format = "tfrecord"', {'numpy_dataset': True}, {}),
        ('distractor = "easy"\ndynamic = true', {'distractor': 'none'}, {}),
        ('distractor = "easy"\ndynamic = true', {'distractor': 'hard'}, {'dynamic': True}),
        ('image_size = 32\nmasks = true', {'obs_type': 'state'}, {}),
    ],
)
def test_an_argument_displaces_the_keys_that_it_excludes(text, given, values):
    assert read(text, **given) == values | given


def test_only_given_flags_override_a_recipe():
    pathlib.Path('r.toml').write_text(
        'env_name = "dm-cartpole-swingup"\npolicy = ["random", "random"]\npolicy_weights = [1, 3]\n'
        'action_repeat = 100\nseed = 1\ndiscount = 0.5\nnum_episodes = 9\nformat = "numpy"\nname = "d"\ngreedy = true'
    )
    ok('generate', '--recipe=r.toml', '--seed=42', '--nogreedy', '--max_timesteps=20', '--policy=random')
    expected = pipelines.generate(**SMALL, policy='random', discount=0.5, save_dir='expected')
    assert shard_bytes('data/d') == shard_bytes(expected)


@pytest.mark.parametrize(
    'flags',
    [
        (*CARTPOLE, TFRECORD),
        (*STARPILOT, NUMPY),
        EXPERT,
        ('--env_name=procgen-maze-5-0', '--policy=random', '--max_timesteps=300', '--episodes_per_shard=1',
         '--test_episodes=1', '--distribution_mode=hard', NUMPY, '--compression=none'),
        # The frames have the default size, which is not the policy's.
        ('--policy=zoo:best', '--policy=random', '--policy_weights=1,2', '--image_size=84', '--num_episodes=2',
         '--epsilon=0.5', '--epsilon_episodes=2', '--action_noise=0.1', '--seed=5', '--discount=0.9', NUMPY),
        ('--policy=zoo:best', '--obs_type=state', '--distractor=easy', '--greedy', '--num_episodes=1', NUMPY),
    ],
)  # fmt: skip
def test_a_datasets_recipe_rebuilds_it(made, flags):
    original = made(*flags)
    assert '/' not in recipe_of(original).read_text()
    ok('generate', f'--recipe={recipe_of(original)}')
    assert support.tree('data/d') == support.tree(original)


def test_the_recipe_has_the_total_size_whatever_the_workers():
    arguments = {'env_name': 'procgen-starpilot-200-0', 'policy': 'random', 'episodes_per_shard': 1, 'format': 'numpy'}
    alone = pipelines.generate(**arguments, max_timesteps=400, save_dir='alone')
    assert tomllib.loads(recipe_of(alone).read_text())['total_timesteps'] == 400
    for worker_id in range(2):
        shared = pipelines.generate(**arguments, max_timesteps=200, worker_id=worker_id, total_workers=2)
        rebuilt = pipelines.generate(recipe=alone, worker_id=worker_id, total_workers=2, save_dir='rebuilt')
    assert support.tree(alone) == support.tree(shared) == support.tree(rebuilt)


def test_extending_a_dataset_updates_its_recipe():
    first = pipelines.generate(**SMALL, policy='random')
    pipelines.generate(recipe=first, num_episodes=3)
    rebuilt = pipelines.generate(recipe=recipe_of(first), save_dir='rebuilt')
    assert rebuilt.num_episodes == 3 and shard_bytes(rebuilt) == shard_bytes(first)


@pytest.mark.parametrize('place', ['', '1.0.0', '1.0.0/manifest.json'])
def test_a_dataset_stands_for_its_recipe_even_without_the_file(copied, place):
    original = copied(*EXPERT)
    recipe_of(original).unlink()
    assert shard_bytes(pipelines.generate(recipe=original / place)) == shard_bytes(original)


def test_a_checkpoint_is_given_again_and_other_weights_are_refused(tmp_path):
    mine = shutil.copytree(CHECKPOINTS / 'state', 'mine')
    original = pipelines.generate(**SMALL | {'action_repeat': 8}, policy=['random', mine], save_dir='first')
    assert str(tmp_path) not in recipe_of(original).read_text() and 'mine' not in recipe_of(original).read_text()
    with pytest.raises(UsageError, match=r'The recipe needs simba-\d+-\w+, .* Give it as `policy`'):
        pipelines.generate(recipe=original)
    with pytest.raises(UsageError, match=r'made with the policy simba-.*Other weights'):
        pipelines.generate(recipe=original, policy=CHECKPOINTS / 'best')
    assert not pathlib.Path('data').exists()

    moved = shutil.move(mine, 'moved')
    assert shard_bytes(pipelines.generate(recipe=original, policy=moved)) == shard_bytes(original)
    both = pipelines.generate(recipe=original, policy=['random', moved], save_dir='both')
    assert shard_bytes(both) == shard_bytes(original)


def test_a_closure_is_given_again_and_another_is_refused():
    def constant(value):
        return lambda observation: [value]

    original = pipelines.generate(**SMALL, policy=constant(0.5), save_dir='first')
    with pytest.raises(UsageError, match='Other weights or code'):
        pipelines.generate(recipe=original, policy=constant(0.25))
    assert shard_bytes(pipelines.generate(recipe=original, policy=constant(0.5))) == shard_bytes(original)


def test_other_zoo_weights_or_simulators_are_refused_naming_the_release(copied):
    path = recipe_of(copied(*EXPERT))
    text = path.read_text()
    recorded = tomllib.loads(text)['made_with']
    assert recorded['pixelroll'] == ok('--version').strip()
    edit(path, f'pixelroll = "{recorded["pixelroll"]}"', 'pixelroll = "0.0.7"')
    edit(path, f'mujoco = "{recorded["versions"]["mujoco"]}"', 'mujoco = "3.0"')
    assert re.search(r'mujoco 3\.0 -> .* install pixelroll 0\.0\.7', refused('generate', f'--recipe={path}'))
    edit(path, recorded['policies'][0]['digest'], '0' * 64)
    assert re.search(
        r'other weights of zoo:state .* install pixelroll 0\.0\.7', refused('generate', f'--recipe={path}')
    )
    assert not pathlib.Path('data').exists()


@pytest.mark.parametrize('change', [{'policy': 'random'}, {'env_name': 'dm-cartpole-balance', 'policy': 'random'}])
def test_a_datasets_recipe_can_be_varied_on_purpose(made, change):
    variant = datasets.load(pipelines.generate(recipe=made(*EXPERT), **change))
    assert variant[0].metadata['policy'] == 'random'


def test_backgrounds_are_given_again_and_others_are_refused():
    for seed, folder in enumerate(('photos', 'others')):
        pathlib.Path(folder).mkdir()
        Image.fromarray(np.random.default_rng(seed).integers(0, 255, (64, 64, 3), np.uint8)).save(f'{folder}/a.png')
    frames = {'obs_type': 'pixels', 'image_size': 16, 'distractor': 'easy', 'policy': 'random'}
    original = pipelines.generate(**SMALL, **frames, background_dir='photos', save_dir='first')
    with pytest.raises(UsageError, match='holds no paths; give that folder as `background_dir`'):
        pipelines.generate(recipe=original)
    with pytest.raises(UsageError, match='made with other backgrounds'):
        pipelines.generate(recipe=original, background_dir='others')
    assert shard_bytes(pipelines.generate(recipe=original, background_dir='photos')) == shard_bytes(original)


@pytest.mark.parametrize('copied_out', [False, True])
@pytest.mark.parametrize(
    ('key', 'line'),
    [
        ('policy', 'policy = "planted:make"'),
        ('policy', 'policy = "some/saved_model"'),
        ('env_name', 'env_name = "suite:planted:Suite"'),
        ('distractor', 'distractor = "planted:make"'),
        ('beam_options', 'beam_options = ["--runner=planted.Runner"]'),
        ('save_dir', 'save_dir = "somewhere"'),
        ('overwrite', 'overwrite = true'),
    ],
)
def test_a_datasets_recipe_runs_no_code_and_chooses_no_path(copied, monkeypatch, tmp_path, key, line, copied_out):
    pathlib.Path('planted.py').write_text('')
    monkeypatch.syspath_prepend(tmp_path)
    path = recipe_of(copied(*EXPERT))
    path = pathlib.Path(shutil.copy(path, 'r.toml')) if copied_out else path
    # Either sign is enough to mark it as a dataset's: the table, or the manifest beside it.
    path.write_text(line + ('\n[made_with]\ncommand = "generate"' if copied_out else ''))
    with pytest.raises(UsageError, match=f'`{key}[`=].*yourself|Give it as `{key}`'):
        pipelines.generate(recipe=path)
    with pytest.raises(UsageError, match='In the recipe'):
        pipelines.evaluate(recipe=path)
    assert 'planted' not in sys.modules


def test_a_users_code_runs_once_the_caller_names_it(made):
    original = made('--env_name=procgen-maze-1-0', '--policy=factories:left', '--num_episodes=1', NUMPY)
    assert 'needs factories:left' in refused('generate', f'--recipe={original}')
    ok('generate', f'--recipe={original}', '--policy=factories:left')
    assert shard_bytes('data/d') == shard_bytes(original)


@pytest.mark.parametrize(
    'change',
    [{'image_size': 16, 'distractor': 'easy', 'masks': False}, {'obs_type': 'state'}, {'task': 'swingup_sparse'}],
)
def test_a_rerendered_dataset_has_a_recipe_for_its_source(made, change):
    source = made(*CARTPOLE, NUMPY)
    original = pipelines.rerender(source, **change, name='again', save_dir='first')
    assert support.tree(pipelines.rerender(source, recipe=original)) == support.tree(original)
    with pytest.raises(UsageError, match="the keys are those of 'rerender'"):
        pipelines.generate(recipe=original)


def test_an_imported_dataset_has_a_recipe_and_another_source_is_refused(made):
    files = pipelines.export(made(*CARTPOLE, NUMPY), 'files', format='dreamer')
    original = pipelines.import_dataset(
        files, env_name='pixels-dm-cartpole-swingup', action_repeat=40, alignment='dreamer', name='d', format='numpy',
        skip_observations='state', save_dir='first',
    )  # fmt: skip
    assert support.tree(pipelines.import_dataset(files, recipe=original)) == support.tree(original)
    next(files.glob('*.npz')).unlink()
    with pytest.raises(UsageError, match='has other contents; give that source'):
        pipelines.import_dataset(files, recipe=original, save_dir='other')


def test_a_users_suite_and_distractor_are_named_again_and_edited_code_is_refused(outside_modules):  # noqa: F811
    mine = {'env_name': DOT, 'distractor': STRIPES}
    original = pipelines.generate(**mine, policy='random', num_episodes=1, format='numpy', save_dir='first')
    with pytest.raises(UsageError, match='the key distractor names the code'):
        pipelines.generate(recipe=original, env_name=DOT)
    assert support.tree(pipelines.generate(recipe=original, **mine)) == support.tree(original)
    with (outside_modules / 'stripes.py').open('a') as file:
        file.write('# Edited.\n')
    with pytest.raises(UsageError, match='distractor source'):
        pipelines.generate(recipe=original, **mine, save_dir='edited')
