"""The Python API as a user's script meets it: no main guard, a function as the policy, and libraries of its own."""

import subprocess
import sys
import textwrap

from pixelroll import datasets
from pixelroll.datagen.rendering import gl
from tests import support
from tests.pipelines import servers
from tests.support import tree

# Every script begins so. Its policy pushes the cart towards the pole, so each action follows from the stored state.
START = """
import os, sys
import numpy as np
from pixelroll import pipelines

def make_policy(gain):
    return lambda observation: np.clip(gain * observation['state'][2:3], -1, 1)

SMALL = dict(
    env_name='pixels-dm-cartpole-swingup', action_repeat=100, image_size=16, num_episodes=4, episodes_per_shard=1
)
"""


def run_script(folder, text, *arguments, env=None):
    """Runs a script from `folder`. The script lies elsewhere, so the current directory is not on its path."""
    (folder / 'scripts').mkdir(exist_ok=True)
    (folder / 'tmp').mkdir(exist_ok=True)
    script = folder / 'scripts' / 'script.py'
    script.write_text(START + textwrap.dedent(text))
    environment = support.CHILD_ENV | {'TMPDIR': str(folder / 'tmp')} | (env or {})
    done = subprocess.run(
        [sys.executable, script, *arguments], cwd=folder, env=environment, capture_output=True, text=True, timeout=280
    )
    assert done.returncode == 0, done.stderr
    return done


def assert_follows_the_policy(dataset, gain):
    episodes = datasets.load(dataset)
    assert len(episodes) == 4
    for episode in episodes:
        expected = (gain * episode.observation['state'][:-1, 2:3]).clip(-1, 1)
        assert episode.action.tolist() == expected.tolist() and episode.action.any()


def test_a_closure_runs_on_two_workers_and_leaves_the_script_as_it_was(tmp_path):
    done = run_script(
        tmp_path,
        """
        import logging, signal, threading
        import psutil

        def settings():
            beam = logging.getLogger('apache_beam')
            loggers = [(each.level, list(each.handlers)) for each in (logging.root, beam)]
            streams = (sys.stdout, sys.stderr, os.fstat(2).st_ino)
            on_interrupt = signal.getsignal(signal.SIGINT)
            return [*os.environ.items(), loggers, logging.root.manager.disable, streams, on_interrupt]

        def resources():
            process = psutil.Process()
            return process.children(), process.num_fds(), threading.active_count(), os.listdir('tmp')

        print('started')
        before = settings()
        policy = make_policy(3)
        pipelines.generate(**SMALL, policy=policy, name='d', save_dir='one', num_workers=1)
        held = resources()
        two = pipelines.generate(**SMALL, policy=policy, name='d', save_dir='two', num_workers=2)
        pipelines.generate(**SMALL, policy=policy, name='d', save_dir='two')  # Nothing is left to do.
        report = pipelines.verify(two, policy=policy)
        assert (report.num_replayed, report.notes) == (3, ()), report
        pipelines.rerender(two, distractor='easy', name='again', num_workers=1)

        assert resources() == held and held[0] == held[3] == [], (held, resources())
        assert settings() == before, [each for each in settings() if each not in before]
        assert not {'tensorflow', 'mujoco', 'OpenGL'} & sys.modules.keys()
        """,
    )
    assert done.stdout == 'started\n'  # No worker ran the script again.
    assert tree(tmp_path / 'one') == tree(tmp_path / 'two')
    assert_follows_the_policy(tmp_path / 'two/d', gain=3)


def test_a_failing_policy_gets_a_clear_error_and_leaves_no_process(tmp_path):
    done = run_script(
        tmp_path,
        """
        import threading, traceback
        import psutil
        from pixelroll.datagen.core.errors import UsageError

        lock = threading.Lock()

        def locks(observation):
            with lock:
                return [0.0]

        def fails_later(observation):
            if observation['state'][0] > 0.5:  # The cart starts near 0.
                np.linalg.inv(np.zeros((1, 1)))
            return [1.0]

        def exits(observation):
            print('no licence', file=sys.stderr, flush=True)
            os._exit(3)

        for policy in (locks, fails_later, exits):
            try:
                pipelines.generate(**SMALL, policy=policy, name=policy.__name__, num_workers=2)
            except Exception as error:
                print(*traceback.format_exception_only(error), sep='', end='=====')
            assert not psutil.Process().children()
        """,
    )
    unpicklable, failed, died, _ = done.stdout.split('=====')
    assert 'UsageError' in unpicklable and 'locks' in unpicklable and "cannot pickle '_thread.lock'" in unpicklable
    lines = (tmp_path / 'scripts/script.py').read_text().splitlines()
    number = 1 + lines.index('        np.linalg.inv(np.zeros((1, 1)))')
    assert f'script.py", line {number}, in fails_later\n    np.linalg.inv(' in failed and 'Singular matrix' in failed
    assert 'A worker died (exit status 3: no licence)' in died
    assert [path.name for path in (tmp_path / 'data').iterdir()] == ['fails_later']
    assert not support.shard_paths(tmp_path / 'data/fails_later') and not list(tmp_path.rglob('*.tmp'))


def test_a_script_that_renders_with_opengl_can_generate_with_a_tensorflow_policy(tmp_path):
    run_script(
        tmp_path,
        """
        from dm_control import suite

        physics = suite.load('cartpole', 'swingup').physics
        frame = physics.render(32, 32)
        dataset = pipelines.generate(**SMALL, policy='factories:in_tensorflow', name='d', num_workers=1)
        assert pipelines.verify(dataset, policy='factories:in_tensorflow', replay=1).notes == ()
        assert 'OpenGL' in sys.modules and 'tensorflow' not in sys.modules
        assert frame.any() and np.array_equal(physics.render(32, 32), frame)
        """,
        env={'MUJOCO_GL': gl.backend()},
    )
    assert (tmp_path / 'data/d/1.0.0/dataset_info.json').exists()


def test_a_script_that_holds_tensorflow_can_generate_while_mujoco_gl_is_set(tmp_path):
    run_script(
        tmp_path,
        """
        import tensorflow as tf

        assert tf.reduce_sum([1, 2]) == 3
        pipelines.generate(**SMALL, policy=make_policy(3), name='d', num_workers=1)
        assert 'OpenGL' not in sys.modules
        """,
        env={'MUJOCO_GL': gl.backend()},
    )
    assert_follows_the_policy(tmp_path / 'data/d', gain=3)


def test_dask_workers_run_a_closure_and_find_the_callers_modules(guard, tmp_path):
    for name in ('cluster', 'caller/scripts'):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / 'caller/scripts/beside_script.py').write_text('def gain():\n    return 3\n')
    (tmp_path / 'caller/in_current_dir.py').write_text('from factories import push as make\n')
    with servers.dask_cluster(guard, tmp_path / 'cluster') as (beam, _):
        run_script(
            tmp_path / 'caller',
            """
            import beside_script

            def act(observation):
                return make_policy(beside_script.gain())(observation)

            pipelines.generate(**SMALL, policy='in_current_dir:make', name='named', beam_options=sys.argv[1:])
            pipelines.generate(**SMALL, policy=act, name='closure', beam_options=sys.argv[1:])
            """,
            *beam[1:],
            env=guard,
        )
    assert len(datasets.load(tmp_path / 'caller/data/named')) == 4
    assert_follows_the_policy(tmp_path / 'caller/data/closure', gain=3)
