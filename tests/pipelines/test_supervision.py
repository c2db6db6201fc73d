"""Local runs whose workers misbehave."""

import os
import pty
import signal
import subprocess

import psutil
import pytest

from tests import support
from tests.support import NUMPY, ok, refused, tree

FLAGS = ('--env_name=procgen-starpilot-200-0', '--num_episodes=7', '--episodes_per_shard=1', '--num_workers=2', NUMPY)


@pytest.fixture
def gate(tmp_path, monkeypatch):
    (folder := tmp_path / 'gate').mkdir()
    monkeypatch.setenv('GATE', str(folder))
    return folder


@pytest.fixture
def command(tmp_path):
    before = set(psutil.Process().children(recursive=True))
    yield lambda policy: ('generate', *FLAGS, f'--policy=factories:{policy}', f'--save_dir={tmp_path}', '--name=d')
    assert set(psutil.Process().children(recursive=True)) <= before
    assert not list(tmp_path.rglob('*.tmp'))


def test_one_slow_shard_holds_up_no_other(command, gate):
    # The first shard waits for the other six, which a fixed split would queue behind it.
    assert '7 episodes' in ok(*command('first_waits'), '--stall_seconds=100')


def test_a_shard_that_kills_its_workers_is_tried_three_times(command, gate):
    line = refused(*command('dies'), '--num_workers=1')
    assert '3 workers died on d-train-00000.npz (signal 9' in line and len(list(gate.iterdir())) == 3


def test_a_worker_that_cannot_start_fails_the_run_with_its_last_words(command):
    assert 'could not start (exit status 3: no licence for this node)' in refused(*command('cannot_start'))


def test_a_stalled_worker_fails_the_run(command):
    assert 'stalled' in refused(*command('hangs'), '--stall_seconds=3')


def test_the_first_error_stops_the_other_workers(command, gate):
    assert 'ZeroDivisionError: the policy broke' in refused(*command('one_raises'))


def test_a_worker_with_another_checkpoint_writes_nothing(command, tmp_path):
    assert '(ours) -> factories:differs_in_workers (theirs)' in refused(*command('differs_in_workers'))
    assert not support.shard_paths(tmp_path / 'd')


def test_ctrl_c_leaves_no_process_or_port_and_the_run_resumes(command, gate, made, tmp_path, monkeypatch):
    (gate / 'closed').touch()
    process = support.start(*command('gated'), env={'GATE': str(gate), 'GATE_AFTER': '2'})
    support.wait_for(lambda: len(list(gate.glob('waiting-*'))) == 2)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    assert len(family) == 3 and not any(member.net_connections('inet') for member in family)
    os.killpg(process.pid, signal.SIGINT)
    result = support.finish(process)
    assert result.status == 130 and 'Traceback' not in result.err and 'Interrupted' in result.err
    assert not any(member.is_running() for member in family) and not list(tmp_path.rglob('*.tmp'))
    monkeypatch.delenv('GATE')
    ok(*command('gated'))
    assert tree(tmp_path / 'd') == tree(made(*FLAGS, '--policy=factories:gated'))


def test_a_terminal_gets_one_bar_for_all_workers(command):
    ours, theirs = pty.openpty()
    subprocess.run(['stty', 'cols', '100', 'rows', '30'], stdin=theirs, check=True)
    env = support.CHILD_ENV | {'TQDM_MININTERVAL': '0', 'TQDM_MINITERS': '1'}
    subprocess.run([*support.COMMAND, *command('left')], stderr=theirs, env=env, check=True, timeout=200)
    shown = os.read(ours, 2**16).decode()
    assert all(f'{done}/7' in shown for done in range(8)) and '\n' not in shown
