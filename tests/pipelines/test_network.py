import os
import pathlib
import socket
import subprocess
import sys

from pixelroll.pipelines.runtime.job import pack
from pixelroll.pipelines.runtime.pool import Pool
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


def test_a_users_program_keeps_its_environment_and_stays_on_this_machine(guard, made, tmp_path):
    data_dir = made(*support.STARPILOT, support.TFRECORD).parent
    program = f"""
import os
import pixelroll.datasets.tfds
from pixelroll.pipelines.runtime.process import WorkerProcess
WorkerProcess().stop()
ours = {{'NO_GCE_CHECK', 'OPENBLAS_NUM_THREADS', 'GRPC_VERBOSITY', 'GLOG_minloglevel'}}
assert not ours & os.environ.keys(), ours & os.environ.keys()

import pixelroll.policies.framework
assert 'NO_GCE_CHECK' not in os.environ
import tensorflow_datasets as tfds
tfds.builder('pixelroll_procgen/starpilot_random', data_dir={str(tmp_path)!r})
assert len(list(tfds.load('d', data_dir={str(data_dir)!r}, split='train'))) == 7
"""
    unset = ('NO_GCE_CHECK', 'OPENBLAS_NUM_THREADS', 'GRPC_VERBOSITY', 'GLOG_minloglevel')
    env = {name: value for name, value in support.CHILD_ENV.items() if name not in unset} | guard
    subprocess.run([sys.executable, '-P', '-c', program], env=env, check=True)


class _ShowsEnvironment:
    """A job whose worker reports whether it would look for a machine's service account."""

    def open(self):
        return lambda item, report: report(int('NO_GCE_CHECK' not in os.environ))


def test_the_command_line_and_its_workers_let_google_libraries_find_a_service_account(monkeypatch):
    # With NO_GCE_CHECK=true, google-auth, gcsfs and TensorFlow all skip the account. Nothing here asks for one.
    monkeypatch.delenv('NO_GCE_CHECK')
    monkeypatch.syspath_prepend(support.ROOT)
    support.ok('--version')
    assert 'NO_GCE_CHECK' not in os.environ
    reports = []
    pool = Pool(pack(_ShowsEnvironment()), 1, 120, lambda item, done: reports.append(done))
    pool.submit('item', 'its name')
    pool.drain()
    pool.close()
    assert reports == [1]
