"""What every format in `formats.FORMATS` must do, under each of its compressions."""

import contextlib
import dataclasses
import io
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixelroll import datasets
from pixelroll.datagen.core.errors import DataError
from pixelroll.datasets import formats
from pixelroll.datasets.formats.npz import NumpyFormat
from pixelroll.datasets.metadata.schema import columns_of
from tests.datasets import synthetic
from tests.support import assert_same_episodes

EPISODES = [synthetic.episode(0, 20), synthetic.episode(1, 1), synthetic.episode(2, 3)]
SCHEMA = synthetic.schema_of(EPISODES[0])
edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.binary(max_size=12)), min_size=1, max_size=3)


def edited(data, changes):
    for share, length, insert in changes:
        at = int(share * len(data))
        data = data[:at] + insert + data[at + (len(insert) if length > 3 else length) :]
    return data


@pytest.mark.parametrize('kind', synthetic.KINDS)
@settings(max_examples=25)
@given(lengths=st.lists(st.integers(1, 40), min_size=1, max_size=4), bare=st.booleans())
def test_episodes_come_back_as_they_went_in(kind, lengths, bare):
    episodes = [synthetic.episode(index, steps, bare) for index, steps in enumerate(lengths)]
    data = synthetic.shard_bytes(kind, episodes)
    assert_same_episodes(synthetic.read_all(kind, data, synthetic.schema_of(episodes[0])), episodes)


@pytest.mark.parametrize('kind', synthetic.KINDS)
def test_an_episode_of_another_shape_is_never_written(kind):
    with pytest.raises(ValueError, match='where its dataset has'):
        synthetic.shard_bytes(kind, [EPISODES[0], dataclasses.replace(EPISODES[1], reward=np.zeros(1))])


@pytest.mark.parametrize('kind', synthetic.KINDS)
def test_the_same_episodes_give_the_same_bytes_even_from_reused_arrays(kind):
    episodes = [synthetic.episode(index, 4) for index in range(3)]

    def recycled():
        for index in range(3):
            yield (episode := synthetic.episode(index, 4))
            for array in columns_of(episode).values():
                array[:] = 0

    formats.FORMATS[kind[0]].write(file := io.BytesIO(), recycled(), SCHEMA, kind[1])
    assert file.getvalue() == synthetic.shard_bytes(kind, episodes)


@pytest.mark.parametrize('kind', synthetic.KINDS)
@pytest.mark.parametrize('bare', [False, True])
def test_any_rows_are_read_through_a_restored_and_pickled_index(kind, bare):
    episodes = [synthetic.episode(index, steps, bare) for index, steps in enumerate([3, 40, 1])]
    schema = synthetic.schema_of(episodes[0])
    format = formats.FORMATS[kind[0]]
    data = synthetic.shard_bytes(kind, episodes)
    found = format.index_rows(io.BytesIO(data), schema)
    index = pickle.loads(pickle.dumps(format.restore_rows(found.layout(), found.lengths, found.metadata, schema)))
    assert index.lengths.tolist() == [3, 40, 1]
    for position, episode in enumerate(episodes):
        assert {name: values[position] for name, values in index.metadata.items()} == episode.metadata
        assert_same_episodes([index.episode(io.BytesIO(data), position)], [episode])
        for name, array in columns_of(episode).items():
            picked = [len(array) - 1, 0, len(array) // 2, 0]
            out = np.empty_like(array[picked])
            index.read(io.BytesIO(data), name, position, picked, out)
            np.testing.assert_array_equal(out, array[picked])
    whole = pickle.loads(pickle.dumps(format.index_episodes(io.BytesIO(data), schema)))
    assert_same_episodes([whole.episode(io.BytesIO(data), 1)], episodes[1:2])


def with_cameras(episode):
    rng = np.random.default_rng(len(episode))
    side = rng.integers(0, 256, (len(episode) + 1, 3, 5, 3), np.uint8)
    depth = rng.random((len(episode) + 1, 6, 4), np.float32)
    return dataclasses.replace(episode, observation={**episode.observation, 'pixels_side': side, 'depth': depth})


@pytest.mark.parametrize('source', synthetic.KINDS)
@pytest.mark.parametrize('target', synthetic.KINDS)
def test_encoded_frames_give_the_same_shard_and_are_not_decoded_if_they_can_be_copied(source, target):
    episodes = [with_cameras(episode) for episode in EPISODES]
    schema = synthetic.schema_of(episodes[0])
    file = io.BytesIO(synthetic.shard_bytes(source, episodes))
    index = formats.FORMATS[source[0]].index_rows(file, schema)
    assert_same_episodes([index.episode(file, position) for position in range(3)], episodes)
    copies = [index.episode(file, position, encoded=True) for position in range(3)]
    if source == target and source[1] != 'none':
        for copy in copies:
            for key in ('pixels', 'pixels_side', 'depth'):
                copy.observation[key] = dataclasses.replace(copy.observation[key], decode=None)
    assert synthetic.shard_bytes(target, copies) == synthetic.shard_bytes(target, episodes)


def test_each_format_has_file_names_of_its_own():
    names = [formats.shard_name(each, 'a_1', ('test', 12)) for each in formats.FORMATS.values()]
    assert len(set(names)) == len(names) and all(map(formats.is_shard_name, names))
    assert {'a_1-test.tfrecord-00012', 'a_1-test-00012.npz'} <= set(names)
    others = ['manifest.json', 'a_1-testxtfrecord-00012', 'a_1-valid-00012.npz', *(f'{name}.bak' for name in names)]
    assert not any(map(formats.is_shard_name, others))


def test_a_new_format_needs_only_an_entry_in_the_table(tmp_path, monkeypatch):
    class Plain(NumpyFormat):
        name = 'plain'
        compressions = ('raw',)
        file_suffix = '.{index}.plain'

    with monkeypatch.context() as patch:
        patch.setitem(formats.FORMATS, 'plain', Plain())
        written = datasets.write(EPISODES, name='d', save_dir=tmp_path, format='plain', n_step_returns=2, discount=0.9)
        assert (tmp_path / 'd/1.0.0/d-train.00000.plain').exists()
        assert_same_episodes(list(written), EPISODES)
        assert next(written.transitions(batch_size=2, threads=0))['action'].shape == (2, 2)
    with pytest.raises(DataError, match="no format 'plain'"):
        datasets.load(tmp_path / 'd')


@pytest.mark.filterwarnings('ignore')
@pytest.mark.parametrize('kind', synthetic.KINDS)
@settings(max_examples=500)
@given(changes=edits)
def test_a_mangled_shard_raises_value_error_or_keeps_its_shapes(kind, changes):
    with contextlib.suppress(ValueError):
        read = synthetic.read_all(kind, edited(synthetic.shard_bytes(kind, EPISODES[1:]), changes), SCHEMA)
        assert all(synthetic.schema_of(each) == SCHEMA for each in read)


@pytest.mark.parametrize('kind', synthetic.KINDS)
def test_a_shard_cut_anywhere_is_refused(kind):
    data = synthetic.shard_bytes(kind, EPISODES[1:2])
    for length in range(1, len(data), 13):
        with pytest.raises(ValueError):
            synthetic.read_all(kind, data[:length], SCHEMA)
