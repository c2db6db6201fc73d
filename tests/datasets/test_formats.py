"""What is particular to each shard format. test_format_contract.py has what they share."""

import contextlib
import io

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings

from pixelroll.datasets.formats import example, npz, tfrecord
from tests.datasets import synthetic
from tests.datasets.test_format_contract import edited, edits

EPISODES = [synthetic.episode(0, 20), synthetic.episode(1, 1), synthetic.episode(2, 3)]
SCHEMA = synthetic.schema_of(EPISODES[0])


@pytest.mark.parametrize('compression', ['zstd', 'none'])
def test_numpy_alone_reads_a_numpy_shard(compression):
    with np.load(io.BytesIO(synthetic.shard_bytes(('numpy', compression), EPISODES)), allow_pickle=False) as shard:
        arrays = dict(shard)
    assert arrays['episode_length'].tolist() == [20, 1, 3] and arrays['metadata/policy'][1] == 'modèle'
    np.testing.assert_array_equal(arrays['action'], np.concatenate([each.action for each in EPISODES]))
    if compression == 'zstd':
        chunks = np.split(arrays['observation/pixels/zstd'], arrays['observation/pixels/chunk_offsets'][1:-1])
        frames = b''.join(zstandard.decompress(chunk.tobytes()) for chunk in chunks)
        assert len(chunks) == 2 + 1 + 1
    else:
        frames = arrays['observation/pixels'].tobytes()
    assert frames == b''.join(each.observation['pixels'].tobytes() for each in EPISODES)


def test_frames_are_read_from_any_part_of_a_chunk_that_has_several_blocks():
    episode = synthetic.episode(0, 40, bare=True)
    frames = episode.observation['pixels'] = np.random.default_rng(0).integers(0, 9, (41, 64, 64, 3), np.uint8)
    file = io.BytesIO(synthetic.shard_bytes(('numpy', 'zstd'), [episode]))
    index = npz.NumpyFormat().index_rows(file, synthetic.schema_of(episode))
    for picked in [*([row] for row in range(41)), [15, 16], [14, 2, 2, 40, 17, 33], range(41)]:
        index.read(file, 'observation/pixels', 0, picked, out := np.empty_like(frames[picked]))
        np.testing.assert_array_equal(out, frames[picked])


def test_a_whole_episodes_frames_are_checked_against_zstds_checksum():
    kind = ('numpy', 'zstd')
    data = bytearray(synthetic.shard_bytes(kind, EPISODES))
    data[data.index(EPISODES[0].observation['pixels'][3].tobytes())] ^= 1  # zstd stores noise as it is.
    with pytest.raises(ValueError, match='checksum'):
        synthetic.read_all(kind, data, SCHEMA)


def test_a_shard_too_large_for_memory_has_the_same_bytes(monkeypatch):
    kind = synthetic.KINDS[1]
    in_memory = synthetic.shard_bytes(kind, EPISODES)
    monkeypatch.setattr(npz, '_SPOOL_BYTES', 1300)
    assert synthetic.shard_bytes(kind, EPISODES) == in_memory


def test_records_and_examples_agree_with_tensorflows(tmp_path):
    import tensorflow as tf

    integers, floats, strings = [0, 127, 128, -1, 2**63 - 1], [0.5, -2.0], [b'', b'\xff' * 300]
    features = {'i': np.array(integers), 'small': np.array([1, 0]), 'f': np.float32(floats), 'é': strings}
    theirs = tf.train.Example()
    for name, values in (('i', integers), ('small', [1, 0])):
        theirs.features.feature[name].int64_list.value.extend(values)
    theirs.features.feature['f'].float_list.value.extend(floats)
    theirs.features.feature['é'].bytes_list.value.extend(strings)
    assert tf.train.Example.FromString(example.encode(features)) == theirs
    np.testing.assert_equal(example.decode(theirs.SerializeToString()), features)

    with tf.io.TFRecordWriter(str(tmp_path / 'theirs')) as writer:
        writer.write(b'a record')
    tfrecord.write_record(ours := io.BytesIO(), b'a record')
    assert ours.getvalue() == (tmp_path / 'theirs').read_bytes()


@settings(max_examples=500)
@given(changes=edits)
def test_a_mangled_record_with_a_matching_crc_raises_value_error_or_keeps_its_shapes(changes):
    kind = synthetic.KINDS[0]
    tfrecord.write_record(file := io.BytesIO(), edited(synthetic.shard_bytes(kind, EPISODES[1:2])[12:-4], changes))
    with contextlib.suppress(ValueError):
        assert synthetic.schema_of(*synthetic.read_all(kind, file.getvalue(), SCHEMA)) == SCHEMA
