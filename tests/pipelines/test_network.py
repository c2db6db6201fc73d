import pathlib
import socket
import subprocess
import sys

from tests import support


def test_the_guard_refuses_and_records(guard):
    with socket.create_server(('127.0.0.2', 0)) as server:  # Still loopback, but not the address that it allows.
        program = [sys.executable, '-c', f'import socket; socket.socket().connect({server.getsockname()})']
        assert subprocess.run(program).returncode == 0
        assert b'PermissionError' in subprocess.run(program, env=support.CHILD_ENV | guard, capture_output=True).stderr
    log = pathlib.Path(guard['GUARD_LOG'])
    assert log.read_text() == 'connect 127.0.0.2\n'
    log.write_text('')


def test_local_work_stays_on_this_machine(guard, tmp_path):
    # Without the tests' own precautions, which a user will not have taken.
    env = {name: value for name, value in support.CHILD_ENV.items() if name != 'NO_GCE_CHECK'} | guard
    data = ('--distractor=easy', '--num_episodes=1', '--format=numpy', '--name=d')
    train = ('--algo_name=sac', '--env_name=dm-cartpole-swingup', '--max_timesteps=10', '--save_dir=run')
    for arguments in (('generate', *data), ('package', 'data/d'), ('verify', 'data/d'), ('train', *train)):
        subprocess.run([*support.COMMAND, *arguments], env=env, cwd=tmp_path, check=True, timeout=240)
    assert (tmp_path / 'data/d/1.0.0/dataset_info.json').exists()
