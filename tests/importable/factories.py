"""Policies for `--policy=factories:NAME`. Some misbehave, but only in a worker, so that the checks up front pass."""

import os
import pathlib
import signal
import sys
import time

import numpy as np

from pixelroll.datagen.core.policy import Categorical, PolicySpec, SquashedNormal, Uniform

IN_WORKER = sys.argv[0] == '-c' and 'pytest' not in sys.modules  # pytest-xdist starts its processes so too.


class Simple:
    def __init__(self, digest, at_start=lambda: None, act=lambda observation: Uniform(), **spec):
        self.spec, self.digest = PolicySpec('test', **spec), digest
        self._at_start, self._act = at_start, act

    def initial_state(self):
        if IN_WORKER:
            self._at_start()

    def distribution(self, observation, state):
        return self._act(observation), None


def push():
    return Simple('push', act=lambda observation: SquashedNormal(np.ones(1), np.full(1, 0.1)))


def chatty():
    print('loading weights')
    return push()


def left():
    return Simple('left', act=lambda observation: Categorical(np.eye(15)[1] * 3))


def gated():
    """Each episode waits while the file $GATE/closed exists, and leaves a file named for the waiting process."""

    def wait():
        gate = pathlib.Path(os.environ['GATE'])
        passed = list(gate.glob('passed-*'))
        if len(passed) >= int(os.environ.get('GATE_AFTER', 0)):
            while (gate / 'closed').exists():
                (gate / f'waiting-{os.getpid()}').touch()
                time.sleep(0.02)
        (gate / f'passed-{os.getpid()}-{time.monotonic_ns()}').touch()

    return Simple('gated', wait if 'GATE' in os.environ else lambda: None)


def first_waits():
    """The first worker to play holds its episode until others have played six."""
    gate = pathlib.Path(os.environ['GATE'])

    def wait():
        try:
            (gate / 'first').touch(exist_ok=False)
        except FileExistsError:
            (gate / f'passed-{time.monotonic_ns()}').touch()
        else:
            while len(list(gate.glob('passed-*'))) < 6:
                time.sleep(0.02)

    return Simple('first_waits', wait)


def one_raises():
    """The first worker to play never finishes, and the second raises."""

    def fail():
        try:
            (pathlib.Path(os.environ['GATE']) / 'first').touch(exist_ok=False)
        except FileExistsError:
            raise ZeroDivisionError('the policy broke') from None
        time.sleep(1000)

    return Simple('one_raises', fail)


def dies():
    def die():
        (pathlib.Path(os.environ['GATE']) / f'died-{os.getpid()}').touch()
        os.kill(os.getpid(), signal.SIGKILL)

    return Simple('dies', die)


def hangs():
    return Simple('hangs', lambda: time.sleep(1000))


def cannot_start():
    if IN_WORKER:
        print('no licence for this node', file=sys.stderr, flush=True)
        os._exit(3)
    return Simple('cannot_start')


def differs_in_workers():
    return Simple('theirs' if IN_WORKER else 'ours')


def in_tensorflow():
    import tensorflow as tf

    def act(observation):
        tf.reduce_mean(tf.cast(observation['pixels'], tf.float32)).numpy()
        return Uniform()

    return Simple('in_tensorflow', act=act, observation='pixels')


def mean_action(dataset, seed, num_updates, save_dir):
    """An offline learner. Files beside its benchmark's folder make it fail, die or wait."""
    control = save_dir.parents[5]
    with open(control / 'calls', 'a') as log:
        print(seed, file=log)
    if (control / f'fail{seed}').exists():
        raise RuntimeError('<b>no</b> | luck')
    if (control / f'die{seed}').exists():
        os.kill(os.getpid(), signal.SIGKILL)
    while (control / f'wait{seed}').exists():
        time.sleep(0.05)
    return Steady(np.mean([episode.action for episode in dataset]) + 0.3 * seed)


class Steady:
    spec = PolicySpec()

    def __init__(self, mean):
        self.digest, self._mean = str(mean), mean

    def initial_state(self):
        return None

    def distribution(self, observation, state):
        return SquashedNormal([self._mean], 1.0), None
