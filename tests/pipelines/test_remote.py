"""A real Dask cluster and a real S3 server, both on loopback."""

import hashlib
import multiprocessing
import pathlib
import re
import secrets
import socket
import types

import fsspec.config
import numpy as np
import psutil
import pytest
import s3fs
from PIL import Image

from pixelroll import datasets
from pixelroll.datagen import DataError
from pixelroll.policies.inference import zoo
from tests import support
from tests.datasets import synthetic
from tests.datasets.test_index import size_of, thousand_episodes
from tests.pipelines import servers
from tests.support import FORMATS, NUMPY, TFRECORD, ok, refused, tree

GATED = (
    '--env_name=procgen-starpilot-200-0',
    '--policy=factories:gated',
    '--num_episodes=12',
    '--episodes_per_shard=2',
)


@pytest.fixture(scope='module')
def moto(tmp_path_factory):
    port = servers.free_port()
    with servers.running(
        ['-m', 'moto.server', '-H', '127.0.0.1', '-p', str(port)], {}, tmp_path_factory.mktemp('moto')
    ):
        support.wait_for(lambda: servers.answers(port))
        yield port


@pytest.fixture
def s3(moto, monkeypatch):
    relay = servers.Relay(moto)
    relay.open()
    env = {
        'AWS_ENDPOINT_URL': f'http://127.0.0.1:{relay.port}', 'AWS_ACCESS_KEY_ID': 'test',
        'AWS_SECRET_ACCESS_KEY': 'test', 'AWS_DEFAULT_REGION': 'us-east-1', 'AWS_MAX_ATTEMPTS': '1',
    }  # fmt: skip
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, 's3', {'endpoint_url': env['AWS_ENDPOINT_URL']})
    fs, bucket = s3fs.S3FileSystem(use_listings_cache=False), secrets.token_hex(6)
    fs.mkdir(bucket)
    yield types.SimpleNamespace(fs=fs, url=f's3://{bucket}', env=env, relay=relay)
    relay.close()


@pytest.fixture
def gate(tmp_path):
    """Holds workers in the middle of a shard, once five episodes are played."""
    (folder := tmp_path / 'gate').mkdir()
    (folder / 'closed').touch()
    return types.SimpleNamespace(
        env={'GATE': str(folder), 'GATE_AFTER': '5'},
        waiting=lambda: [int(path.name.partition('-')[2]) for path in folder.glob('waiting-*')],
        open=(folder / 'closed').unlink,
    )


def checksums(s3, dataset):
    return {key.partition('/d/')[2]: hashlib.sha256(s3.fs.cat(key)).hexdigest() for key in s3.fs.find(dataset)}


def files(dataset):
    return {name: digest for name, digest in tree(dataset).items() if digest}


def test_a_dask_worker_killed_mid_shard_changes_no_byte(made, guard, gate, tmp_path):
    with servers.dask_cluster(guard | gate.env, tmp_path) as (beam, workers):
        process = support.start('generate', *GATED, TFRECORD, f'--save_dir={tmp_path}', '--name=d', *beam, env=guard)
        support.wait_for(lambda: len(gate.waiting()) == 2 or process.poll() is not None)
        assert {psutil.Process(pid).ppid() for pid in gate.waiting()} == {worker.pid for worker in workers}
        assert len(list(tmp_path.rglob('*.tmp'))) == 2
        workers[0].kill()
        workers[0].wait()
        gate.open()
        result = support.finish(process)
        assert result.status == 0, result.err
        assert tree(tmp_path / 'd') == tree(made(*GATED, TFRECORD))

        broken = ('generate', GATED[0], '--policy=factories:differs_in_workers', f'--save_dir={tmp_path}', *beam)
        result = support.finish(support.start(*broken, env=guard))
        assert result.status == 1 and 'A worker found other inputs' in result.err and 'Traceback' not in result.err


def test_dask_workers_take_the_checkpoint_and_backgrounds_from_s3_and_write_there(made, s3, guard, tmp_path):
    photos, checkpoint = tmp_path / 'photos', pathlib.Path(zoo.folder('zoo:best', 'pixels-dm-cartpole-swingup'))
    photos.mkdir()
    Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 30).save(photos / 'a.png')
    s3.fs.put(str(photos), f'{s3.url}/photos', recursive=True)
    s3.fs.put(str(checkpoint), f'{s3.url}/policy', recursive=True)
    flags = ('--distractor=easy', '--num_episodes=3', '--episodes_per_shard=1', NUMPY)
    local = (f'--policy={checkpoint}', f'--background_dir={photos}')
    remote = (f'--policy={s3.url}/policy', f'--background_dir={s3.url}/photos')
    command = ('generate', *flags, f'--save_dir={s3.url}/data', '--name=d')

    with servers.dask_cluster(guard | s3.env, tmp_path) as (beam, _):
        assert 'upload it and give its URL' in refused(*command, *local, *beam)
        result = support.finish(support.start(*command, *remote, *beam, env=guard | s3.env))
    assert result.status == 0, result.err
    assert checksums(s3, f'{s3.url}/data/d') == files(made(*flags, *local))
    assert ok('verify', f'{s3.url}/data/d', *remote).endswith('3 replayed.\n')


@pytest.mark.parametrize('format', FORMATS)
def test_a_run_resumes_when_s3_comes_back(made, s3, guard, gate, format):
    command, dataset = ('generate', *GATED, format, f'--save_dir={s3.url}/my data', '--name=d'), f'{s3.url}/my data/d'
    process = support.start(*command, '--num_workers=2', env=guard | gate.env | s3.env)
    support.wait_for(lambda: len(gate.waiting()) == 2 or process.poll() is not None)
    s3.relay.close()
    gate.open()
    result = support.finish(process)
    assert (
        result.status == 1 and re.search('Cannot (read|write to) s3://', result.err) and 'Traceback' not in result.err
    )

    s3.relay.open()
    with pytest.raises(DataError, match='unfinished'):
        datasets.load(dataset)
    assert 0 < len(datasets.load(dataset, partial=True)) < 12
    ok(*command)
    assert checksums(s3, dataset) == files(made(*GATED, format))
    support.assert_same_episodes(datasets.load(dataset), datasets.load(made(*GATED, format)))
    assert '12 episodes' in ok('list', 'datasets', f'--save_dir={s3.url}/my data')


def test_overwrite_on_s3_keeps_the_old_dataset_until_the_new_one_is_whole(made, s3, without_beam):
    command, dataset = ('generate', f'--save_dir={s3.url}/a[1]', '--name=d', NUMPY), f'{s3.url}/a[1]/d'
    ok(*command, *support.STARPILOT)
    failing = (*support.STARPILOT[:1], '--policy=tests.pipelines.test_overwrite:fails_later', *GATED[2:])
    assert 'the policy broke' in refused(*command, *failing, '--overwrite')
    support.assert_same_episodes(datasets.load(dataset), datasets.load(made(*support.STARPILOT, NUMPY)))
    ok(*command, *support.STARPILOT, '--num_episodes=3', '--overwrite')
    stored = {key.partition('/d/')[2]: hashlib.sha256(s3.fs.cat_file(key)).hexdigest() for key in s3.fs.find(s3.url)}
    assert stored == files(made(*support.STARPILOT, NUMPY, '--num_episodes=3'))


def test_a_dask_scheduler_without_workers_ends_the_run_and_the_old_dataset_stays(made, copied, guard, tmp_path):
    path = copied(*GATED, NUMPY)
    with servers.dask_scheduler(guard, tmp_path) as address:
        beam = ('--', '--runner=DaskRunner', f'--dask_client_address={address}')
        command = ('generate', *GATED, f'--save_dir={tmp_path}', '--name=d', '--overwrite', '--stall_seconds=1', *beam)
        result = support.finish(support.start(*command, env=guard))
    assert result.status == 1 and 'has had no worker' in result.err and 'Traceback' not in result.err
    assert tree(path) == tree(made(*GATED, NUMPY))


@pytest.mark.parametrize('kind', synthetic.KINDS[:2])
def test_a_first_batch_downloads_a_twentieth_of_the_bytes_and_the_returns_a_hundredth(s3, tmp_path, kind):
    path = synthetic.stored(tmp_path, list(thousand_episodes(kind)), kind, per_shard=25)
    s3.fs.put(path, f'{s3.url}/d', recursive=True, batch_size=1)
    s3.relay.received.clear()
    np.testing.assert_array_equal(datasets.load(f'{s3.url}/d').returns, datasets.load(path).returns)
    assert 0 < sum(s3.relay.received) <= 0.01 * size_of(path)  # HTTP headers included.
    s3.relay.received.clear()
    np.testing.assert_equal(next(datasets.load(f'{s3.url}/d').transitions()), next(datasets.load(path).transitions()))
    assert sum(s3.relay.received) <= 0.05 * size_of(path)


def test_a_forked_worker_samples_from_s3(s3, tmp_path):
    episodes = [synthetic.episode(index, 5) for index in range(2)]
    remote = datasets.load(synthetic.stored(s3.url, episodes)).indexed_transitions(memory=0)
    expected = datasets.load(synthetic.stored(tmp_path, episodes)).indexed_transitions()[7]
    np.testing.assert_equal(remote[7], expected)
    worker = multiprocessing.get_context('fork').Process(target=lambda: np.testing.assert_equal(remote[7], expected))
    worker.start()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0


def test_a_missing_bucket_is_named_and_not_created(s3):
    assert 'Cannot write to s3://no-such' in refused('generate', *GATED, '--save_dir=s3://no-such/data')
    assert not s3.fs.exists('no-such')


def test_a_scheduler_that_does_not_answer_is_found_before_anything_is_erased(made, copied):
    path = copied(*GATED, NUMPY)
    with socket.socket() as ours:  # Bound, so that nobody else can be there, but not listening.
        ours.bind(('127.0.0.1', 0))
        beam = ('--runner=DaskRunner', f'--dask_client_address=127.0.0.1:{ours.getsockname()[1]}')
        command = ('generate', *GATED, f'--save_dir={path.parent}', '--name=d', '--overwrite', '--', *beam)
        assert 'does not answer' in refused(*command, '--dask_connection_timeout=1')
    assert tree(path) == tree(made(*GATED, NUMPY))
