"""The map-style datasets for PyTorch. The tests with a real DataLoader run where PyTorch is installed."""

import concurrent.futures
import itertools
import multiprocessing
import operator
import pathlib
import pickle

import numpy as np
import pytest

from pixelroll import datasets
from pixelroll.datagen import UsageError
from tests.datasets import synthetic

# Episode 3 is truncated with no final observation, so it has no transition.
LENGTHS = [1, 1, 19, 1, 35, 4, 7]
EPISODES = [synthetic.episode(*pair) for pair in enumerate(LENGTHS)]


@pytest.fixture(scope='module')
def dataset(tmp_path_factory):
    return datasets.load(synthetic.stored(tmp_path_factory.mktemp('numpy'), EPISODES))


def as_numpy(batch):
    return {name: as_numpy(each) if isinstance(each, dict) else np.asarray(each) for name, each in batch.items()}


def test_indexed_sequences_are_each_window_once(dataset):
    indexed = dataset.indexed_sequences(5, stride=8)
    found = indexed.__getitems__(range(len(indexed)))
    starts = [(int(each['episode_id'][0]), int(each['step'][0])) for each in found]
    assert starts == [
        (0, 0), (1, 0), (2, 0), (2, 8), (2, 14), (4, 0), (4, 8), (4, 16), (4, 24), (4, 30), (5, 0), (6, 0), (6, 2),
    ]  # fmt: skip
    for (episode_id, start), item in zip(starts, found, strict=True):
        episode = EPISODES[episode_id]
        real = min(5, len(episode))
        assert item['mask'].tolist() == [True] * real + [False] * (5 - real)
        np.testing.assert_array_equal(item['reward'], [*episode.reward[start : start + real], *[0] * (5 - real)])
        frames = episode.observation['pixels'][start : start + real]
        np.testing.assert_array_equal(item['observation']['pixels'][:real], frames)
    assert len(dataset.indexed_sequences(5)) == 1 + 1 + 15 + 0 + 31 + 1 + 3
    with pytest.raises(IndexError, match='no sequence 13'):
        indexed[13]
    with pytest.raises(UsageError, match='stride'):
        dataset.indexed_sequences(5, stride=0)


def test_numbered_batches_are_the_iterators_in_any_process(dataset):
    numbered = pickle.loads(pickle.dumps(dataset.sequences(4, 3, seed=2).skip(1).as_torch_dataset(6)))
    expected = list(itertools.islice(dataset.sequences(4, 3, seed=2), 1, 7))
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context('fork')) as pool:
        np.testing.assert_equal(list(pool.map(operator.getitem, [numbered] * 6, range(6))), expected)
    np.testing.assert_equal(list(numbered), expected)


def test_forked_workers_share_one_cache(tmp_path):
    path = synthetic.stored(tmp_path, EPISODES)
    indexed = datasets.load(path).indexed_transitions()
    everything = range(len(indexed))
    expected = indexed.__getitems__(everything)  # A first read caches nothing.
    worker = multiprocessing.get_context('fork').Process(target=indexed.__getitems__, args=(everything,))
    worker.start()
    worker.join()
    for shard in pathlib.Path(path).glob('1.0.0/*.npz'):
        shard.unlink()
    np.testing.assert_equal(indexed.__getitems__(everything), expected)


@pytest.mark.parametrize(('workers', 'context'), [(0, None), (3, 'fork'), (2, 'spawn')])
@pytest.mark.filterwarnings('ignore:This DataLoader will create')
def test_a_real_data_loader_repeats_no_stream_and_follows_the_seed(dataset, workers, context):
    torch = pytest.importorskip('torch')

    def loaded(source, **options):
        batches = torch.utils.data.DataLoader(source, num_workers=workers, multiprocessing_context=context, **options)
        found = list(batches)
        assert found[0]['observation']['pixels'].dtype == torch.uint8
        return [as_numpy(batch) for batch in found]

    found = loaded(dataset.sequences(8, 4, seed=5).as_torch_dataset(9), batch_size=None)
    np.testing.assert_equal(found, list(itertools.islice(dataset.sequences(8, 4, seed=5), 9)))
    assert len({batch['step'].tobytes() for batch in found}) == 9
    if context == 'spawn':  # Each worker imports PyTorch again.
        return
    found = loaded(dataset.transitions(8, 2, seed=5).as_torch_dataset(9), batch_size=None)
    np.testing.assert_equal(found, list(itertools.islice(dataset.transitions(8, 2, seed=5), 9)))

    for indexed in (dataset.indexed_sequences(4), dataset.indexed_transitions()):
        shuffled = loaded(indexed, batch_size=7, shuffle=True, generator=torch.Generator().manual_seed(1))
        alone = torch.utils.data.DataLoader(indexed, 7, shuffle=True, generator=torch.Generator().manual_seed(1))
        np.testing.assert_equal(shuffled, [as_numpy(batch) for batch in alone])
        pairs = [zip(batch['episode_id'], batch['step'], strict=True) for batch in shuffled]
        samples = [np.array(pair).tobytes() for pair in itertools.chain(*pairs)]
        assert len(set(samples)) == len(samples) == len(indexed)
