"""The functions of `pixelroll.pipelines`: their signatures, their arguments and their results."""

import inspect
import json
import pathlib
import pydoc
import re
import subprocess
import sys

import docstring_parser
import numpy as np
import pytest

from pixelroll import datasets, pipelines
from pixelroll.datagen import UsageError
from pixelroll.pipelines.commands.table import COMMANDS
from tests import support
from tests.support import CARTPOLE, NUMPY, ROOT, STARPILOT, ok, shard_bytes

SMALL = {'env_name': 'dm-cartpole-swingup', 'policy': 'random', 'action_repeat': 100, 'format': 'numpy'}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_command_is_a_function():
    assert sorted(command.function for command in COMMANDS.values()) == sorted(pipelines.__all__)
    assert set(pipelines.__all__) <= set(dir(pipelines))


@pytest.mark.parametrize('command', COMMANDS)
def test_the_signature_the_docstring_and_the_flags_agree(command):
    function = getattr(pipelines, COMMANDS[command].function)
    parameters = inspect.signature(function).parameters
    documented = docstring_parser.parse(function.__doc__, docstring_parser.Style.GOOGLE)
    assert [each.arg_name for each in documented.params] == list(parameters)
    assert all(each.description for each in documented.params) and documented.returns

    keywords = {name for name, each in parameters.items() if each.kind == each.KEYWORD_ONLY} - {'beam_options'}
    flags = set(re.findall(r'^  --(?:\[no\])?(\w+)', ok(command, '--help'), re.MULTILINE)) - {'json'}
    assert flags == {'set' if name == 'settings' else name for name in keywords}


def test_help_shows_the_arguments_with_their_defaults():
    text = pydoc.plain(pydoc.render_doc(pipelines.generate))
    assert 'seed: int = 42' in text and 'epsilon: The probability of a uniformly random action.' in text


def test_jupyter_completes_the_functions_and_their_arguments():
    program = """
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
shell.Completer.jedi_compute_type_timeout = 0
shell.run_cell('from pixelroll import pipelines')
with provisionalcompleter():
    for line in ('pipelines.gen', 'pipelines.generate(num_epi'):
        print(*(each.text for each in shell.Completer.completions(line, len(line))))
"""
    env = support.CHILD_ENV | {'IPYTHONDIR': 'ipython'}
    functions, arguments = subprocess.check_output([sys.executable, '-c', program], text=True, env=env).splitlines()
    assert 'generate' in functions and 'num_episodes=' in arguments.split()


def test_importing_the_package_loads_no_library():
    program = 'import sys; from pixelroll import pipelines; print("numpy" in sys.modules)'
    assert subprocess.check_output([sys.executable, '-c', program], text=True) == 'False\n'


@pytest.mark.parametrize(
    ('function', 'arguments', 'message'),
    [
        ('generate', {'num_epsiodes': 3}, 'no argument `num_epsiodes`. The nearest are `num_episodes`'),
        ('generate', {'num_episodes': '3'}, "`num_episodes` is '3', which is not a whole number"),
        ('generate', {'num_episodes': 2.5}, '`num_episodes` is 2.5'),
        ('generate', {'num_episodes': float('inf')}, '`num_episodes` is inf'),
        ('generate', {'seed': True}, '`seed` is True'),
        ('generate', {'greedy': 'false'}, "`greedy` is 'false', which is not true or false"),
        ('generate', {'epsilon': [0.1]}, '`epsilon` is [0.1]'),
        ('generate', {'env_name': 3}, '`env_name` is 3'),
        ('generate', {'save_dir': b'data'}, "`save_dir` is b'data'"),
        ('generate', {'policy': ['random', 3]}, "`policy` is ['random', 3]"),
        ('generate', {'policy_weights': {1, 2}}, '`policy_weights` is {1, 2}'),
        ('train', {'settings': ['shift=0']}, "`settings` is ['shift=0']"),
        ('train', {'settings': {'shift': None}}, "`settings` is {'shift': None}"),
        ('train', {'set': {'shift': 0}}, 'Give a dict as `settings`'),
        ('verify', {}, 'verify needs `path`'),
        ('verify', {'path': 'd', 'replay': 'some'}, "`replay` is 'some'"),
        ('doctor', {'verbose': True}, 'It takes none'),
    ],
)
def test_a_misspelt_or_mistyped_argument_is_named(tmp_path, function, arguments, message):
    with pytest.raises(TypeError, match=re.escape(message)) as raised:
        getattr(pipelines, function)(**arguments)
    assert isinstance(raised.value, UsageError) and not list(tmp_path.iterdir())


def test_only_paths_are_positional():
    with pytest.raises(TypeError, match='generate takes no argument by position'):
        pipelines.generate('dm-walker-walk')
    with pytest.raises(TypeError, match='`path` both by position and by name'):
        pipelines.verify('a', path='b')


def test_numpy_values_single_values_and_none_mean_what_plain_ones_do(without_beam):
    plain = pipelines.generate(
        **SMALL | {'policy': ['random']}, num_episodes=2, seed=7, discount=0.9, policy_weights=[2.0], save_dir='plain'
    )
    loose = pipelines.generate(
        **SMALL | {'policy': np.str_('random')}, num_episodes=2e0, seed=np.int64(7), discount=np.float32(0.9),
        policy_weights=np.array(2), greedy=np.False_, max_timesteps=None, save_dir=pathlib.Path('loose'),
    )  # fmt: skip
    assert support.tree(plain) == support.tree(loose)


def test_the_api_the_command_line_and_a_recipe_give_the_same_shards(made, capfd):
    arguments = {
        'env_name': 'pixels-dm-cartpole-swingup-distractor', 'policy': 'random', 'dynamic': True, 'masks': True,
        'action_repeat': 40, 'image_size': 32, 'n_step_returns': 3, 'num_episodes': 5, 'episodes_per_shard': 2,
        'format': 'numpy', 'name': 'd',
    }  # fmt: skip
    from_flags = shard_bytes(made(*CARTPOLE, NUMPY))
    capfd.readouterr()
    assert shard_bytes(pipelines.generate(**arguments, save_dir='api', num_workers=2)) == from_flags
    assert capfd.readouterr().out == ''

    pathlib.Path('r.toml').write_text(''.join(f'{key} = {json.dumps(value)}\n' for key, value in arguments.items()))
    assert shard_bytes(pipelines.generate(recipe='r.toml', save_dir='recipe', num_workers=1)) == from_flags
    assert len(from_flags) == 3


def test_a_closure_plays_on_several_workers():
    gain = np.float32(-0.5)
    result = pipelines.generate(
        **SMALL | {'policy': lambda observation: gain * observation['state'][1:2]},
        num_episodes=2, episodes_per_shard=1, num_workers=2,
    )  # fmt: skip
    assert (result.num_episodes, result.num_shards) == (2, 2)
    for episode in datasets.load(result):
        np.testing.assert_allclose(episode.action, gain * episode.observation['state'][:-1, 1:2], rtol=1e-6)


def test_a_result_and_a_dataset_serve_as_paths(without_beam, tmp_path):
    result = pipelines.generate(**SMALL, num_episodes=3, name='d')
    assert repr(result) == f"DatasetResult(path='{tmp_path}/data/d', format='numpy', num_episodes=3, num_steps=30)"
    dataset = datasets.load(result)
    for path in (result, dataset, pathlib.Path('data/d'), f'{result}/1.0.0'):
        report = pipelines.verify(path, replay=np.int32(1))
        assert (report.path, report.num_episodes, report.num_replayed) == (result.path, 3, 1)
    with pytest.raises(UsageError, match='`path` takes a whole dataset'):
        pipelines.verify(dataset.select(episode_id=1))

    pixels = pipelines.rerender(dataset, name='pixels', image_size=16)
    assert datasets.load(pixels)[0].observation['pixels'].shape == (11, 16, 16, 3)
    assert pipelines.package(pixels).format == 'tfrecord'
    imported = pipelines.import_dataset(pipelines.export(pixels, 'out', format='dreamer'), name='back')
    assert (imported.num_steps, imported.source_format) == (30, 'dreamer')
    listed = pipelines.list_available('datasets')['datasets']
    assert [entry['path'] for entry in listed if 'path' in entry] == [imported.path, result.path, pixels.path]


def test_a_part_of_the_work_says_what_is_missing(without_beam):
    shared = SMALL | {'max_timesteps': 20, 'episodes_per_shard': 1, 'total_workers': 2}
    first = pipelines.generate(**shared, worker_id=0)
    assert (first.complete, first.num_episodes, first.missing_shards) == (False, 2, 2) and 'missing' in repr(first)
    second = pipelines.generate(**shared, worker_id=1)
    assert (second.complete, second.num_episodes) == (True, 4)


def test_evaluate_runs_a_function_in_this_process():
    angles = []

    def act(observation):
        angles.append(observation['state'][1])  # The cosine of the pole's angle.
        return [0.0]

    result = pipelines.evaluate(env_name='dm-cartpole-swingup_sparse', policy=act, num_episodes=2, action_repeat=100)
    assert len(angles) == 20 and max(angles) < -0.9  # The pole hangs down, where this task pays nothing.
    assert (result.returns, result.mean_return, result.standard_error) == ([0, 0], 0, 0)


def test_evaluate_agrees_with_its_command():
    result = pipelines.evaluate(env_name='dm-cartpole-swingup', policy='random', num_episodes=2)
    printed = ok('evaluate', '--env_name=dm-cartpole-swingup', '--policy=random', '--num_episodes=2', '--json')
    assert json.loads(printed) == vars(result)
    first, second = result.returns
    assert result.standard_error == pytest.approx(abs(first - second) / 2)


def test_a_trained_policy_goes_to_evaluate_and_benchmark(without_beam):
    dataset = datasets.load(pipelines.generate(**SMALL, num_episodes=2))
    run = pipelines.train(
        algo_name='bc', dataset=dataset, num_updates=2, eval_episodes=1, save_dir='run',
        settings={'hidden': np.array([8, 4]), 'batch_size': np.int64(4)},
    )  # fmt: skip
    assert (run.step, run.unit, run.mean_return) == (2, 'updates', run.curve[-1]['mean_return'])
    assert '--set=hidden=8,4' in json.loads((run.path / 'policy.json').read_text())['provenance']['command']
    evaluation = pipelines.evaluate(policy=run, env_name='dm-cartpole-swingup', num_episodes=1)
    assert evaluation.policy.startswith('bc-2-')
    scored = pipelines.benchmark(datasets=dataset, policy=run, seeds=1, eval_episodes=1, num_workers=1)
    assert [each['status'] for each in scored.runs] == ['done'] and evaluation.policy in repr(scored)
    assert json.loads((scored.path / 'report.json').read_text())['runs'][0]['learner'] == evaluation.policy


def test_a_program_that_uses_opengl_trains_in_another_process():
    program = """
import sys
from pixelroll import pipelines

run = pipelines.train(algo_name='sac', env_name='dm-cartpole-swingup', max_timesteps=4, eval_episodes=0, save_dir='run')
print(run.step, 'tensorflow' in sys.modules)
"""
    env = support.CHILD_ENV | {'MUJOCO_GL': 'egl'}
    assert subprocess.check_output([sys.executable, '-c', program], text=True, env=env) == '4 False\n'


def test_show_returns_the_card_for_a_notebook(copied):
    summary = pipelines.show(copied(*STARPILOT, NUMPY))
    assert summary.table['train']['episodes'] == '7'
    assert pathlib.Path(summary.card).read_text() == summary.html
    assert re.fullmatch(r'<iframe sandbox srcdoc="[^"<]*"[^<]*></iframe>', summary._repr_html_())


def test_the_example_runs_as_a_script_with_no_main_guard(tmp_path):
    script = (ROOT / 'examples' / 'python_api.py').read_text()
    assert '__main__' not in script.rpartition('"""')[2] and script.count('num_episodes=20') == 1
    (tmp_path / 'tour.py').write_text(script.replace('num_episodes=20', 'num_episodes=3'))
    out = subprocess.check_output([sys.executable, 'tour.py'], text=True)
    assert 'The same shards: True' in out and 'num_episodes=3' in out.splitlines()[-1]
    assert shard_bytes('elsewhere/walk') == shard_bytes('data/walk')
    assert datasets.load('data/walk').returns.min() > 800
