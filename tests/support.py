"""Runs the command line, and compares what it writes."""

import contextlib
import dataclasses
import hashlib
import io
import json
import os
import pathlib
import re
import subprocess
import sys
import time

import numpy as np

from pixelroll.datasets.metadata.schema import columns_of
from pixelroll.pipelines import cli

ROOT = pathlib.Path(__file__).parent.parent
COMMAND = [sys.executable, '-P', '-m', 'pixelroll.pipelines']

CHILD_ENV = {**os.environ, 'PYTHONPATH': str(ROOT / 'tests' / 'importable')}

# Small datasets that many tests share.
STARPILOT = ('--env_name=procgen-starpilot-200-0', '--policy=random', '--num_episodes=7', '--episodes_per_shard=2')
CARTPOLE = (
    '--env_name=pixels-dm-cartpole-swingup-distractor', '--policy=random', '--dynamic', '--masks', '--action_repeat=40',
    '--image_size=32', '--n_step_returns=3', '--num_episodes=5', '--episodes_per_shard=2',
)  # fmt: skip
TFRECORD, NUMPY = FORMATS = ('--format=tfrecord', '--format=numpy')


@dataclasses.dataclass
class Result:
    status: int
    out: str
    err: str


def run(*arguments):
    """In this process, which spares the imports. Workers are real processes all the same."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            cli.main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Result(stop.code, out.getvalue(), err.getvalue())


def ok(*arguments):
    result = run(*arguments)
    assert result.status == 0, result.err
    return result.out


def refused(*arguments):
    """Returns the one line of the error."""
    result = run(*arguments)
    lines = [
        line for line in result.err.splitlines() if not re.match(r'[\w ]+: [\d,]+ of |Backgrounds: |Compiling ', line)
    ]
    assert result.status != 0 and len(lines) == 1, result
    return lines[0]


def start(*arguments, env=None, python=sys.executable):
    """As a user would, in a process group of its own."""
    return subprocess.Popen(
        [python, *COMMAND[1:], *map(str, arguments)],
        env=CHILD_ENV | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    return Result(process.returncode, out, err)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, 'it never happened'
        time.sleep(0.005)
    return value


def tree(folder):
    """Every file's checksum, and every folder."""
    return {
        str(path.relative_to(folder)): path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
        for path in pathlib.Path(folder).rglob('*')
    }


def manifest_path(dataset):
    return pathlib.Path(dataset) / '1.0.0' / 'manifest.json'


def shard_paths(dataset):
    return sorted(pathlib.Path(dataset).glob('1.0.0/*-train*'))


def shard_bytes(dataset):
    """Returns the contents of every shard, of both splits, by file name."""
    folder = pathlib.Path(dataset) / '1.0.0'
    return {path.name: path.read_bytes() for split in ('train', 'test') for path in folder.glob(f'*-{split}*')}


@contextlib.contextmanager
def edited_manifest(dataset):
    fields = json.loads(manifest_path(dataset).read_text())
    yield fields
    manifest_path(dataset).write_text(json.dumps(fields))


def flip_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def assert_same_episode(one, other):
    assert one.metadata == other.metadata
    ours, theirs = columns_of(one), columns_of(other)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name, strict=True)


def assert_same_episodes(one, other):
    assert len(one) == len(other) > 0
    for pair in zip(one, other, strict=True):
        assert_same_episode(*pair)


def plain_control(domain, task, seed):
    """dm_control as anyone would use it."""
    from pixelroll.datagen.rendering import mujoco_import  # noqa: F401, I001 (keeps OpenGL out of a process with TensorFlow)
    from dm_control import suite

    return suite.load(domain, task, task_kwargs={'random': seed})


def play(env_name, episode_id=0, policy=None, n=1, gamma=0.99, clean_view=False, **options):
    from pixelroll.datagen.core import seeds
    from pixelroll.datagen.core.policy import RandomPolicy
    from pixelroll.datagen.envs import registry
    from pixelroll.datagen.rollouts import rollout

    with registry.open_unstacked(registry.resolve_config(env_name, **options)) as env:
        actor = rollout.Actor(env, policy or RandomPolicy(), 'random', clean_view)
        return actor.play(42, seeds.Purpose.TRAIN_SPLIT, episode_id, n=n, gamma=gamma)
