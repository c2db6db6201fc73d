"""The command line: its flags, its help, and one line for each mistake."""

import json
import subprocess
import sys

import pytest

from pixelroll import datasets, pipelines
from pixelroll.pipelines.commands.flags import Flags
from pixelroll.pipelines.commands.table import COMMANDS
from tests import support
from tests.support import NUMPY, STARPILOT, ok, refused

RANDOM = '--policy=random'


@pytest.mark.parametrize(
    ('flags', 'message'),
    [
        (['--env_name=pixels-dm-walker-wlak'], 'nearest are pixels-dm-walker-walk'),
        (['--env_name=dm-lqr-lqr_2_1'], 'no time limit'),
        (['--env_name=pixels-dm-swimmer-swimmer6'], 'random'),
        (['--policy=nowhere'], 'There is no policy at'),
        (['--algo_name=ppo'], 'zoo:state is simba'),
        (['--action_repeat=4'], 'trained with --action_repeat=8'),
        (['--num_epsiodes=3'], 'nearest are --num_episodes'),
        (['--num_episodes=three'], 'not a whole number'),
        (['--num_episodes=0'], 'num_episodes must be from 1'),
        (['--num_episodes=3', '--max_timesteps=3'], 'not both'),
        (['--max_timesteps=-1'], 'max_timesteps must be at least 1'),
        (['--worker_id=3', '--total_workers=3'], 'worker_id must be from 0 to 2'),
        (['--worker_id=0', '--total_workers=2', '--overwrite'], "erase the others' shards"),
        (['--worker_id=0'], '--worker_id needs --total_workers'),
        (['--total_workers=4'], '--total_workers needs --worker_id'),
        (['--eager'], 'no flag --eager'),
        ([RANDOM, '--greedy'], '--greedy has no effect'),
        ([RANDOM, '--action_noise=0.3'], '--action_noise has no effect'),
        (['--epsilon_episodes=50'], '--epsilon_episodes has no effect'),
        (['--obs_type=state', '--distractor=hard'], '--distractor has no effect'),
        (['--obs_type=state', '--policy=zoo:best', '--image_size=32'], '--image_size has no effect'),
        (['--obs_type=state', '--policy=zoo:best', '--distractor=easy', '--policy_view=clean'], 'has no effect'),
        (['--env_name=dm-cartpole-swingup', '--camera_id=1'], '--camera_id has no effect'),
        (['--env_name=dm-cartpole-swingup', '--frame_stack=4'], '--frame_stack has no effect'),
        (['--env_name=dm-cartpole-swingup', '--renderer=gl'], '--renderer has no effect'),
        (['--num_workers=2', '--', '--runner=DaskRunner'], 'no effect on a cluster'),
        (['--num_workers=0'], 'num_workers must be from 1'),
        (['--discount=1.5'], 'discount must be from 0 to 1'),
        (['--discount=nan'], 'discount must be from 0 to 1'),
        (['--n_step_returns=0'], 'n_step_returns must be from 1'),
        (['--epsilon=2'], 'epsilon must be from 0 to 1'),
        (['--seed=-1'], 'seed must be from 0'),
        (['--image_size=5000'], 'image_size must be from 16 to 1024'),
        ([RANDOM, '--image_size=1024', '--action_repeat=1'], 'TFRecord holds at most 2'),
        (['--num_episodes=1000000', '--episodes_per_shard=1'], 'limit is 99,999'),
        (['--camera_id=9'], 'camera_id must be from 0 to 1'),
        (['--distractor=extreme'], 'none, easy, medium, hard'),
        (['--distractor=easy', '--background_dir=nowhere'], 'does not exist'),
        (['--distractor=easy', '--background_dir='], 'must be a path or a URL'),
        (['--name=my-data'], 'underscores'),
        (['--format=hdf5'], 'tfrecord, numpy'),
        (['--format=tfrecord', '--numpy_dataset'], 'not both'),
        (['--compression=none'], 'With tfrecord shards'),
        (['--policy_weights=1,2'], '2 numbers for 1 policies'),
        ([RANDOM, RANDOM, '--policy_weights=1,0'], 'above 0'),
        (['--env_name=procgen-maze-0-0', '--policy=factories:left', '--action_noise=0.1'], 'continuous actions'),
        (['--save_dir=nowhere://data'], 'not a URL that fsspec can open'),
        (['walker'], "Unexpected argument 'walker'"),
        (['--', '--runner=Nothing'], 'Beam has no runner'),
        (['--', '--runer=DaskRunner'], 'Beam has no option --runer'),
        (['--', '--direct_num_workers=2'], 'Use --num_workers'),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    assert message in refused('generate', *flags)
    assert not list(tmp_path.iterdir())


def test_a_real_process_prints_that_line_and_nothing_else(tmp_path):
    (tmp_path / 'file').touch()
    result = support.finish(
        support.start('generate', '--env_name=dm-cheetah-run', RANDOM, f'--save_dir={tmp_path}/file')
    )
    assert (result.status, result.out, result.err.count('\n')) == (1, '', 1) and 'Not a directory' in result.err


@pytest.mark.parametrize('arguments', [['generat'], ['verify'], ['verify', 'a', '--replay=some'], ['list', 'things']])
def test_other_commands_refuse_in_one_line(arguments):
    assert refused(*arguments).startswith('pixelroll: ')


def test_every_command_has_help():
    commands = [line.split()[0] for line in ok('--help').splitlines() if line.startswith('  ')]
    assert len(commands) >= 7
    for command in commands:
        assert f'pixelroll {command}' in ok(command, '--help')


@pytest.mark.parametrize(
    ('command', 'words', 'arguments'),
    [
        ('generate', '--seed 7 --max_timesteps=1e6', {'seed': 7, 'max_timesteps': 1_000_000}),
        ('generate', '--seed=9007199254740993', {'seed': 2**53 + 1}),
        ('generate', '--nodynamic --masks=false --greedy', {'dynamic': False, 'masks': False, 'greedy': True}),
        ('generate', '--policy=a,b --policy=c', {'policy': ['a,b', 'c']}),
        ('generate', '--ckpt_timesteps=1,2e3 --ckpt_timesteps=5', {'ckpt_timesteps': [1, 2000, 5]}),
        ('generate', '-- --runner=X --help', {'beam_options': ['--runner=X', '--help']}),
        ('train', '--set=hidden=8,4 --set=shift=0', {'settings': {'hidden': '8,4', 'shift': '0'}}),
        ('benchmark', '--datasets=a,b --algorithms=bc', {'datasets': ['a', 'b'], 'algorithms': ['bc']}),
        ('import', 'a --nokeep_last_step b', {'paths': ['a', 'b'], 'keep_last_step': False}),
        ('export', 'a b --format=minari', {'path': 'a', 'destination': 'b', 'format': 'minari'}),
        ('verify', 'a --replay=all', {'path': 'a', 'replay': 'all'}),
    ],
)
def test_flags_become_only_the_arguments_that_were_given(command, words, arguments):
    assert Flags(command, getattr(pipelines, COMMANDS[command].function)).parse(words.split()) == arguments


def test_help_and_a_mistyped_flag_wait_for_no_heavy_library():
    program = """
import contextlib, io, sys
from pixelroll.pipelines import cli

with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
    for command in cli.COMMANDS:
        for flag in ('--help', '--mistyped'):
            with contextlib.suppress(SystemExit):
                cli.main([command, flag])
print(*sys.modules)
"""
    loaded = set(subprocess.check_output([sys.executable, '-P', '-c', program], text=True).split())
    assert 'pixelroll.pipelines.api.train' in loaded
    assert not loaded & {'apache_beam', 'tensorflow', 'tensorflow_datasets', 'numba', 'mujoco', 'matplotlib'}


def test_a_users_code_prints_during_the_dry_run(tmp_path):
    flags = (
        '--env_name=dm-cartpole-swingup',
        '--num_episodes=1',
        f'--save_dir={tmp_path}',
        '--policy=factories:chatty',
    )
    result = support.finish(support.start('generate', *flags))
    assert result.status == 0 and result.out.startswith('loading weights')


def test_a_mistake_that_the_worker_finds_is_one_line_about_flags(tmp_path):
    flags = ('generate', '--env_name=pixels-dm-cartpole-swingup', RANDOM, '--camera_id=7', f'--save_dir={tmp_path}')
    result = support.finish(support.start(*flags))
    assert result.status == 2 and result.err == refused(*flags) + '\n' and '--camera_id' in result.err


def test_list_gives_json(made):
    found = json.loads(ok('list', '--json', f'--save_dir={made(*STARPILOT, NUMPY).parent}'))
    assert {'pixels-dm-walker-walk-distractor', 'procgen-miner-200-0'} <= set(found['envs'])
    assert {'cartpole-swingup', 'starpilot'} <= {entry['task'] for entry in found['policies']}
    assert {'sac', 'ppo'} <= set(found['algorithms'])
    assert [(entry['episodes'], entry['complete']) for entry in found['datasets'] if 'path' in entry] == [(7, True)]


def test_evaluate_repeats_and_plays_other_episodes_than_a_dataset(made):
    flags = ('--env_name=dm-cartpole-swingup', RANDOM, '--num_episodes=3')
    found = json.loads(ok('evaluate', *flags, '--json'))
    assert found == json.loads(ok('evaluate', *flags, '--json'))
    assert found['mean_return'] == pytest.approx(sum(found['returns']) / 3)
    stored = [each.reward.sum() for each in datasets.load(made(*flags, NUMPY))]
    assert min(abs(one - other) for one in stored for other in found['returns']) > 1e-2


def test_doctor_finds_the_driver_and_rates_both_renderers():
    lines = dict((line[:22].strip(), line[22:]) for line in ok('doctor').splitlines())
    assert lines['mujoco'].startswith('4.') and lines['system libraries'] == 'none missing'
    assert 'does not work' not in lines['OpenGL driver']
    assert 'frames a second' in lines['renderer gl'] and 'frames a second' in lines['renderer raycast']
