import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixelroll import datasets
from pixelroll.datagen import DataError
from pixelroll.datasets import formats
from pixelroll.datasets.metadata import manifest as manifests
from pixelroll.datasets.metadata.manifest import Manifest
from tests.support import CARTPOLE, NUMPY, STARPILOT, edited_manifest, manifest_path, ok, refused, tree

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just('../../outside')
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=4), inner), max_leaves=4
)


def slots(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from slots(node[key])


def parse_or_refuse(data):
    try:
        manifest = Manifest.from_bytes(data, 'there')
    except DataError as error:
        assert '\n' not in str(error) and str(error).startswith('there')
        return
    assert Manifest.from_bytes(manifest.to_bytes(), 'again') == manifest
    for shard in manifest.shards:
        assert formats.is_shard_name(formats.shard_name(formats.TFRECORD, manifest.name, shard.shard_id))


@settings(max_examples=800)
@given(st.data())
def test_any_changed_field_parses_or_is_refused_in_one_line(made, data):
    fields = json.loads(manifest_path(made(*CARTPOLE, NUMPY)).read_bytes())
    found = list(slots(fields))
    node, key = found[data.draw(st.integers(0, len(found) - 1))]
    if data.draw(st.integers(0, 5)):
        node[key] = data.draw(values)
    else:
        del node[key]
    parse_or_refuse(json.dumps(fields).encode())


@given(st.floats(0, 1), st.integers(0, 50), st.binary(max_size=20))
def test_so_do_any_changed_bytes(made, share, length, insert):
    data = manifest_path(made(*CARTPOLE, NUMPY)).read_bytes()
    at = int(share * len(data))
    parse_or_refuse(data[:at] + insert + data[at + length :])


@pytest.mark.parametrize('data', [b'', b'[]', b'[' * 100_000, b'{"format_version": true}'], ids=len)
def test_nonsense_is_refused(data):
    with pytest.raises(DataError, match='damaged'):
        Manifest.from_bytes(data, 'there')


def test_an_oversized_manifest_is_refused_unread(copied):
    dataset = copied(*STARPILOT, NUMPY)
    with manifest_path(dataset).open('ab') as file:
        file.truncate(2**33)
    assert 'limit of 64 MiB' in refused('verify', dataset)


def test_the_largest_plan_fits_in_a_manifest(made):
    fields = json.loads(manifest_path(made(*CARTPOLE, NUMPY)).read_bytes())
    fields['plan']['num_episodes'] = 2 * 99_999
    big = fields['shards'][0] | {'steps': 10**9, 'bytes': 10**13}
    fields['shards'] = [big | {'index': index} for index in range(99_999)]
    fields['tfrecord_copies'] = [shard | {'source': big['sha256']} for shard in fields['shards']]
    assert len(Manifest.from_bytes(json.dumps(fields).encode(), 'there').to_bytes()) < manifests.MAX_BYTES


def test_an_unknown_field_suggests_an_upgrade_and_not_an_overwrite(copied):
    with edited_manifest(dataset := copied(*STARPILOT, NUMPY)) as fields:
        fields['plan']['novelty'] = 1
    assert refused('verify', dataset).endswith("unknown field 'novelty'); upgrade this one.")


def test_a_newer_format_says_so(copied):
    with edited_manifest(dataset := copied(*STARPILOT, NUMPY)) as fields:
        fields.update(format_version=3, novelty=1)
    with pytest.raises(DataError, match='format version 3, from a newer pixelroll'):
        datasets.load(dataset)


@pytest.mark.parametrize(
    'edit',
    [
        lambda fields: fields.update(name='../../outside'),
        lambda fields: fields['shards'][0].update(split='../../../outside'),
        lambda fields: fields['shards'][0].update(path='/outside'),
        lambda fields: fields['env'].update(background_dir='/outside'),
    ],
)
def test_a_manifest_cannot_point_outside_its_folder(copied, edit):
    with edited_manifest(dataset := copied(*CARTPOLE, NUMPY)) as fields:
        edit(fields)
    with pytest.raises(DataError, match=r'damaged|unknown field'):
        datasets.load(dataset)


def test_overwriting_deletes_only_pixelrolls_own_files(copied, tmp_path, without_beam):
    dataset = copied(*STARPILOT, NUMPY)
    for path in (tmp_path / 'outside-train-00000.npz', dataset / '1.0.0' / 'notes.txt'):
        path.write_text('mine')
    before = tree(tmp_path)
    with edited_manifest(dataset) as fields:
        fields['name'] = '../../outside'
    ok('generate', *STARPILOT, NUMPY, f'--save_dir={tmp_path}', '--name=d', '--overwrite')
    assert tree(tmp_path) == before


def test_a_linked_work_folder_is_not_followed(copied, tmp_path):
    (tmp_path / 'elsewhere').mkdir()
    (copied(*STARPILOT, NUMPY) / '1.0.0' / '.work').symlink_to(tmp_path / 'elsewhere')
    assert 'is a link' in refused('generate', *STARPILOT, f'--save_dir={tmp_path}', '--name=d', '--overwrite')


def test_a_manifest_cannot_make_anything_import_code(tmp_path, monkeypatch, without_beam):
    import factories

    ok('generate', '--env_name=procgen-maze-0-0', '--policy=factories:left', '--num_episodes=1', NUMPY,
       f'--save_dir={tmp_path}', '--name=d')  # fmt: skip
    calls = []
    monkeypatch.setattr(factories, 'left', lambda: calls.append(1))
    datasets.load(tmp_path / 'd').make_env()
    assert 'not checked against the policy factories:left' in ok('verify', tmp_path / 'd', '--replay=all')
    assert not calls
