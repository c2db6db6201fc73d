"""Writing a shard costs the same however many the dataset has. The cost is counted, not timed."""

import collections

import pytest

from pixelroll import datasets
from pixelroll.datasets.storage import folder
from pixelroll.datasets.storage.appender import Appender
from pixelroll.datasets.storage.output import Output
from tests import support
from tests.datasets import synthetic

EPISODE = synthetic.episode(0, 2)


@pytest.fixture
def traffic(monkeypatch):
    """Counts the bytes of small files that are read and written, and the entries of listings."""
    counts = collections.Counter()

    def count(owner, name, size):
        operation = getattr(owner, name)

        def counted(*arguments):
            result = operation(*arguments)
            counts[name] += size(arguments, result)
            return result

        monkeypatch.setattr(owner, name, counted)

    count(folder.Folder, 'read', lambda arguments, data: len(data or b''))
    count(folder.Folder, 'write', lambda arguments, _: len(arguments[2]))
    for kind in (folder._LocalFolder, folder._RemoteFolder):
        count(kind, 'sizes', lambda arguments, listing: len(listing))
    return counts


def appender_in(save_dir, shards=()):
    output = Output(str(save_dir), 'd', 'numpy', 'none', n_step=2, discount=0.9)
    return Appender(output.folder(), output.manifest(synthetic.schema_of(EPISODE), None), shards)


@pytest.mark.parametrize('scheme', ['', 'memory://'])
@pytest.mark.parametrize('resumed', [False, True])
def test_four_times_the_shards_cost_about_four_times_as_much(tmp_path, traffic, scheme, resumed):
    costs = []
    for count in (10, 40):
        traffic.clear()
        appender = appender_in(save_dir := f'{scheme}{tmp_path}/{count}')
        for index in range(count):
            if resumed and index == count // 2:
                appender = appender_in(save_dir, appender.shards)
            appender.append([EPISODE])
        assert len(appender.finish().listed) == count
        costs.append(dict(traffic))
    assert all(costs[1][kind] <= 4.5 * costs[0][kind] for kind in ('read', 'write', 'sizes')), costs


def test_shards_can_be_read_as_they_are_appended_and_a_resumed_writer_drops_the_later_ones(tmp_path):
    episodes = [synthetic.episode(index, 2) for index in range(4)]
    appender = appender_in(tmp_path)
    for episode in episodes[:3]:
        appender.append([episode])
    support.assert_same_episodes(datasets.load(tmp_path / 'd', partial=True), episodes[:3])

    appender = appender_in(tmp_path, appender.shards[:1])
    support.assert_same_episodes(datasets.load(tmp_path / 'd', partial=True), episodes[:1])
    appender.append(episodes[3:])
    support.assert_same_episodes(datasets.load(appender.finish().path), [episodes[0], episodes[3]])


def test_extending_a_generated_dataset_does_not_read_its_manifest_for_every_shard(tmp_path, traffic, without_beam):
    flags = ('--env_name=dm-cartpole-swingup', '--policy=random', '--action_repeat=1000', '--episodes_per_shard=1')
    command = ('generate', *flags, support.NUMPY, f'--save_dir={tmp_path}', '--name=d')
    support.ok(*command, '--num_episodes=40')
    traffic.clear()
    support.ok(*command, '--num_episodes=80')
    assert traffic['read'] < 10 * support.manifest_path(tmp_path / 'd').stat().st_size
