"""`--overwrite` leaves the old dataset or the new one, whatever goes wrong."""

import dataclasses
import itertools
import shutil

import pytest
from factories import Simple

from pixelroll import datasets
from pixelroll.datagen import DataError
from pixelroll.datagen.core.errors import PixelrollError
from pixelroll.datagen.core.policy import Uniform
from pixelroll.datasets.storage import folder, lifecycle
from pixelroll.datasets.storage import store as stores
from pixelroll.datasets.storage.appender import Appender
from pixelroll.pipelines.runtime.execution import Execution
from tests import support
from tests.support import NUMPY, TFRECORD, ok, refused, tree

pytestmark = pytest.mark.usefixtures('without_beam')
# Without compression, shards of different seeds have the same size, so only their checksums tell them apart.
SMALL = ('--env_name=dm-cartpole-swingup', '--action_repeat=250', '--episodes_per_shard=1')
OLD = (*SMALL, '--policy=random', NUMPY, '--compression=none', '--num_episodes=3')
NEW = (*OLD, '--seed=1', '--num_episodes=2')


class Killed(BaseException):
    pass


def fails_later():
    """Passes the checks before the run, and raises in the third episode of the run."""
    episodes = itertools.count(1)

    class FailsLater(Simple):
        def initial_state(self):
            self.episode = next(episodes)

        def distribution(self, observation, state):
            if self.episode == 3:
                raise PixelrollError('the policy broke')
            return Uniform(), None

    return FailsLater('fails_later')


def command(path, *flags):
    return 'generate', *flags, f'--save_dir={path.parent}', '--name=d'


def visible(path):
    return {name: digest for name, digest in tree(path).items() if '.replacement' not in name}


def cluster_is_down(*_):
    raise PixelrollError('The Beam pipeline failed: the cluster is down')


def test_a_runner_that_fails_changes_nothing(made, copied, monkeypatch):
    path = copied(*OLD)
    monkeypatch.setattr(Execution, 'run', cluster_is_down)
    assert 'cluster is down' in refused(*command(path, *NEW, '--overwrite'))
    assert tree(path) == tree(made(*OLD))


def test_a_policy_that_fails_after_some_shards_leaves_the_old_dataset(made, copied):
    path = copied(*support.STARPILOT, TFRECORD)
    flags = (*SMALL, f'--policy={__name__}:fails_later', '--num_episodes=4', NUMPY)
    assert 'the policy broke' in refused(*command(path, *flags, '--overwrite'))
    assert visible(path) == tree(made(*support.STARPILOT, TFRECORD))
    assert 'other settings' in refused(*command(path, *flags, '--seed=1'))

    ok(*command(path, *flags))  # It can play only two episodes, so it must have kept the first two.
    assert len(datasets.load(path)) == 4
    shards = [f'1.0.0/d-train-0000{n}.npz' for n in range(4)]
    assert sorted(tree(path)) == ['1.0.0', *shards, '1.0.0/index.bin', '1.0.0/manifest.json', '1.0.0/recipe.toml']


def test_rerender_keeps_the_old_dataset_too(made, copied, monkeypatch):
    path = copied(*OLD)
    rerender = ('rerender', made(*NEW), '--obs_type=state', f'--save_dir={path.parent}', '--name=d', '--overwrite')
    with monkeypatch.context() as patch:
        patch.setattr(Execution, 'run', cluster_is_down)
        assert 'cluster is down' in refused(*rerender)
    assert tree(path) == tree(made(*OLD))
    ok(*rerender)
    assert [each.action.tolist() for each in datasets.load(path)] == [
        each.action.tolist() for each in datasets.load(made(*NEW))
    ]


@pytest.fixture
def import_command(made, tmp_path):
    ok('export', made(*support.STARPILOT, NUMPY), tmp_path / 'exported', '--format=vd4rl')
    return 'import', tmp_path / 'exported', f'--save_dir={tmp_path}', '--name=d', NUMPY


@pytest.fixture
def source_fails_after_a_shard(monkeypatch):
    append = Appender.append

    def append_and_fail(self, episodes, split):
        append(self, itertools.islice(episodes, 1), split)
        raise DataError('the source is damaged')

    monkeypatch.setattr(Appender, 'append', append_and_fail)
    return lambda: monkeypatch.setattr(Appender, 'append', append)


def test_an_import_that_fails_keeps_the_old_dataset(made, copied, import_command, source_fails_after_a_shard):
    path = copied(*OLD)
    assert 'source is damaged' in refused(*import_command, '--overwrite')
    assert tree(path) == tree(made(*OLD))
    source_fails_after_a_shard()
    ok(*import_command, '--overwrite')
    assert len(datasets.load(path)) == 7


def test_package_does_not_complete_an_interrupted_import(tmp_path, import_command, source_fails_after_a_shard):
    assert 'source is damaged' in refused(*import_command)
    assert 'unfinished' in refused('package', tmp_path / 'd')


def kill_at(patch, step):
    """Stops the run before its step-th change to a file, and lets it make no later change, as SIGKILL would."""
    changes = itertools.count()

    def guarded(operation):
        def change(*arguments, **options):
            if next(changes) >= step:
                raise Killed
            return operation(*arguments, **options)

        return change

    for name in ('replace', 'link'):
        patch.setattr(folder.os, name, guarded(getattr(folder.os, name)))
    patch.setattr(folder.pathlib.Path, 'unlink', guarded(folder.pathlib.Path.unlink))


def test_a_kill_at_any_change_leaves_the_old_dataset_or_all_of_the_new_one(made, tmp_path, monkeypatch):
    old, new = ([each.action.tolist() for each in datasets.load(made(*flags))] for flags in (OLD, NEW))
    episodes = list(datasets.load(made(*NEW)))
    wanted = dataclasses.replace(stores.find(made(*NEW)).manifest, complete=False, shards=())

    def generate(path, overwrite):
        """Takes the command's steps without a simulator, and returns the shards that it had to write."""
        store = lifecycle.begin(folder.open_folder(path / '1.0.0'), wanted, overwrite)
        lacking = lifecycle.missing(store, store.shard_ids())
        for split, index in lacking:
            store.write_shard((split, index), [episodes[index]])
        lifecycle.finish(store)
        return lacking

    outcomes = []
    for step in itertools.count():
        path = shutil.copytree(made(*OLD), tmp_path / str(step) / 'd')
        with monkeypatch.context() as patch:
            kill_at(patch, step)
            try:
                generate(path, overwrite=True)
                break
            except Killed:
                pass
        try:
            found = [each.action.tolist() for each in datasets.load(path)]
            assert found in (old, new), step
            outcomes.append('old' if found == old else 'new')
        except DataError as error:
            assert 'unfinished' in str(error)
            outcomes.append('moving')
        if outcomes[-1] == 'old':
            generate(path, overwrite=True)
        else:
            assert generate(path, overwrite=False) == [], step
        assert tree(path) == tree(made(*NEW)), step
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == ['old', 'moving', 'new']


def test_package_installs_a_replacement_whose_launcher_was_cut_off(made, copied, monkeypatch):
    path = copied(*OLD)
    with monkeypatch.context() as patch:
        patch.setattr(lifecycle, 'finish', cluster_is_down)
        refused(*command(path, *NEW, '--overwrite'))
    assert visible(path) == tree(made(*OLD))
    ok('package', path)
    support.assert_same_episodes(datasets.load(path), datasets.load(made(*NEW)))


def test_extending_the_old_dataset_gives_up_a_failed_replacement(made, copied, monkeypatch):
    path = copied(*OLD)
    with monkeypatch.context() as patch:
        patch.setattr(lifecycle, 'finish', cluster_is_down)
        refused(*command(path, *NEW, '--overwrite'))
    ok(*command(path, *OLD, '--num_episodes=4'))
    assert tree(path) == tree(made(*OLD, '--num_episodes=4'))
