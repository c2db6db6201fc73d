"""The Parquet export: what pyarrow and Hugging Face's `datasets` read from it, and the round trip through `import`."""

import dataclasses
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from markdown_it import MarkdownIt
from PIL import Image

from pixelroll import datasets, pipelines
from pixelroll.datasets.exchange import parquet_export
from pixelroll.datasets.formats import png
from tests.datasets.synthetic import KINDS, episode, stored
from tests.support import CARTPOLE, NUMPY, ROOT, assert_same_episodes, flip_byte, ok, refused, shard_bytes, tree

FIXTURES = ROOT / 'tests/datasets/fixtures'
LISTING = 'pixelroll_export.json'


def wide(episode_id, steps):
    """An episode of frames that are not square, with a second camera, masks and depth."""
    each = episode(episode_id, steps)
    pixels = each.observation['pixels']
    extra = {'pixels_1': pixels[::-1].copy(), 'depth': pixels[..., 0].astype(np.float32) / 7}
    return dataclasses.replace(each, observation={**each.observation, **extra})


TRAIN = [wide(index, 2 + 3 * index) for index in range(5)]
TEST = [wide(7, 4)]


@pytest.fixture(scope='module')
def source(tmp_path_factory):
    return stored(tmp_path_factory.mktemp('source'), TRAIN, test=TEST)


@pytest.fixture(scope='module')
def exported(source, tmp_path_factory):
    """Its files and row groups are so small that episodes span row groups, and splits span files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet_export, '_MAX_GROUP_ROWS', 4)
        patch.setattr(parquet_export, '_FILE_BYTES', 8000)
        return pipelines.export(source, tmp_path_factory.mktemp('export') / 'hub', format='parquet')


def assert_rows_are(rows, episodes):
    """Compares rows, whose pictures are decoded, with the episodes."""
    assert len(rows) == sum(len(each) + 1 for each in episodes)
    for each in episodes:
        own = [row for row in rows if row['episode_id'] == each.metadata['episode_id']]
        steps = len(each)
        for key, expected in each.observation.items():
            np.testing.assert_array_equal([row[f'observation.{key}'] for row in own], expected)
        for name in ('action', 'reward', 'discount', 'n_step_return', 'log_prob'):
            np.testing.assert_array_equal([row[name] for row in own[:-1]], getattr(each, name))
        np.testing.assert_array_equal([row['physics'] for row in own], each.physics)
        assert [row['step'] for row in own] == list(range(steps + 1))
        assert [row['is_first'] for row in own] == [True] + [False] * steps
        assert [row['is_last'] for row in own] == [False] * steps + [True]
        assert [row['is_terminal'] for row in own] == [False] * steps + [each.terminated]
        assert (own[-1]['reward'], own[-1]['discount']) == (0, each.truncated)
        assert {row['metadata.policy'] for row in own} == {each.metadata['policy']}


def test_pyarrow_and_pillow_read_the_episodes_from_the_files_that_the_card_names(exported):
    header = yaml.safe_load((exported / 'README.md').read_text().split('---\n')[1])
    files = {each['split']: sorted(exported.glob(each['path'])) for each in header['configs'][0]['data_files']}
    assert len(files['train']) > 1 and sorted(files['test'] + files['train']) == sorted((exported / 'data').iterdir())
    for split, episodes in (('train', TRAIN), ('test', TEST)):
        rows = pq.read_table(files[split]).to_pylist()
        for row in rows:
            row |= {name: Image.open(io.BytesIO(value['bytes'])) for name, value in row.items() if type(value) is dict}
        assert_rows_are(rows, episodes)
    groups = pq.read_metadata(files['train'][0])
    assert {groups.row_group(index).num_rows for index in range(groups.num_row_groups - 1)} == {4}


READ_WITH_HUGGING_FACE = """
import json, sys
import datasets, huggingface_hub, numpy as np

huggingface_hub.DatasetCard.load(sys.argv[1] + '/README.md')
found = {}
for streaming in (False, True):
    for split, rows in datasets.load_dataset(sys.argv[1], streaming=streaming).items():
        images = [name for name, feature in rows.features.items() if isinstance(feature, datasets.Image)]
        plain = [row | {name: np.asarray(row[name]).tolist() for name in images} for row in rows]
        found[f'{split} {streaming}'] = images, plain
print(json.dumps(found))
"""


def read_with_hugging_face(folder, tmp_path):
    """It runs outside the checkout, whose `datasets` folder would hide the library."""
    offline = {'HF_HUB_OFFLINE': '1', 'HF_HUB_DISABLE_TELEMETRY': '1', 'HF_HOME': str(tmp_path / 'hf')}
    command = [sys.executable, '-I', '-c', READ_WITH_HUGGING_FACE, folder]
    return json.loads(subprocess.check_output(command, cwd=tmp_path, env=os.environ | offline))


def test_hugging_faces_datasets_loads_and_streams_the_same_episodes(exported, tmp_path):
    found = read_with_hugging_face(exported, tmp_path)
    assert list(found) == ['train False', 'test False', 'train True', 'test True']
    for name, (images, rows) in found.items():
        assert images == ['observation.pixels', 'observation.pixels_1', 'observation.segmentation']
        assert_rows_are(rows, TRAIN if name.startswith('train') else TEST)


def test_the_round_trip_gives_the_same_files_and_can_be_repeated(source, exported, tmp_path):
    for _ in range(2):
        assert 'in the format parquet' in ok('import', exported, '--name=d', f'--save_dir={tmp_path}')
        assert tree(tmp_path / 'd') == tree(source)


def test_a_generated_dataset_comes_back_whole_and_verifies(made, tmp_path):
    source = made(*CARTPOLE, NUMPY)
    ok('export', source, tmp_path / 'hub', '--format=parquet')
    assert (tmp_path / 'hub/recipe.toml').read_text() == (source / '1.0.0/recipe.toml').read_text()
    restored = pipelines.import_dataset(tmp_path / 'hub', name='d', save_dir=tmp_path)
    assert shard_bytes(restored) == shard_bytes(source)
    assert datasets.load(restored).manifest == datasets.load(source).manifest
    result = pipelines.verify(restored, replay='all')
    assert (result.num_replayed, result.notes) == (5, ())


def test_a_merge_of_format_version_1_comes_back_under_another_name_and_verifies(tmp_path):
    merged = datasets.merge(FIXTURES / 'version_1/procgen_numpy', name='m', save_dir=tmp_path)
    ok('export', merged.path, tmp_path / 'hub', '--format=parquet')
    assert '- `procgen_numpy`: `generate, policy' in (tmp_path / 'hub/README.md').read_text()
    restored = pipelines.import_dataset(tmp_path / 'hub', name='other', save_dir=tmp_path, compression='none')
    assert_same_episodes(datasets.load(restored), merged)
    assert pipelines.verify(restored, replay='all').num_replayed == len(merged)


def test_pngs_are_copied_from_tfrecord_shards(tmp_path, monkeypatch):
    source = FIXTURES / 'version_1/control_tfrecord'
    with monkeypatch.context() as patch:
        for name in ('encode', 'decode'):
            patch.setattr(png, name, lambda *_: pytest.fail('a PNG was encoded or decoded'))
        ok('export', source, tmp_path / 'hub', '--format=parquet')
    restored = pipelines.import_dataset(tmp_path / 'hub', name='d', save_dir=tmp_path, format='numpy')
    assert_same_episodes(datasets.load(restored), datasets.load(source))


def test_seeds_of_any_size_and_discrete_actions_survive(tmp_path):
    episodes = [episode(index, 3, bare=True) for index in range(2)]
    episodes = [
        dataclasses.replace(each, metadata={'seed': seed}) for each, seed in zip(episodes, (2**99, None), strict=True)
    ]
    source = datasets.write(episodes, name='d', save_dir=tmp_path / 'first', format='numpy')
    ok('export', source.path, tmp_path / 'hub', '--format=parquet')
    assert_same_episodes(datasets.load(pipelines.import_dataset(tmp_path / 'hub', name='d', save_dir=tmp_path)), source)


def test_other_n_step_settings_are_computed_on_import(exported, tmp_path):
    restored = pipelines.import_dataset(exported, name='d', save_dir=tmp_path, n_step_returns=1, discount=0.5)
    first = datasets.load(restored)[0]
    assert first.n_step_return.tolist() == first.reward.tolist() and first.n_step_discount[0] == 0.5


def test_one_split_can_be_held_back(tmp_path):
    source = FIXTURES / 'version_1_catalog/pixelroll_procgen/whole'
    for split in ('train', 'test'):
        ok('export', source, tmp_path / split, '--format=parquet', f'--split={split}')
        assert [path.name for path in (tmp_path / split / 'data').iterdir()] == [f'{split}-00000-of-00001.parquet']
    restored = pipelines.import_dataset(tmp_path / 'train', name='d', save_dir=tmp_path, format='numpy')
    assert pipelines.verify(restored, replay=1).num_episodes == restored.num_episodes
    assert 'no training split' in refused('import', tmp_path / 'test', '--name=e', f'--save_dir={tmp_path}')


def test_an_export_at_a_url_imports_and_does_not_pass_for_a_dataset(exported, tmp_path):
    memory = fsspec.filesystem('memory')
    url = f'memory://{tmp_path.name}/hub'
    memory.put(str(exported), url, recursive=True)
    try:
        assert 'Parquet export' in refused('verify', url)
        assert_same_episodes(datasets.load(pipelines.import_dataset(url, name='d', save_dir=tmp_path)), TRAIN)
    finally:
        memory.rm(url, recursive=True)


def drop_last_row(folder):
    """Rewrites the last training file, and its checksum too."""
    path = max((folder / 'data').glob('train*'))
    table = pq.read_table(path)
    pq.write_table(table.slice(0, table.num_rows - 1), path)
    listing = json.loads((folder / LISTING).read_text())
    listing['splits'][0]['checksums'][-1] = hashlib.sha256(path.read_bytes()).hexdigest()
    (folder / LISTING).write_text(json.dumps(listing))


@pytest.mark.parametrize(
    ('damage', 'said'),
    [
        (lambda folder: flip_byte(max((folder / 'data').iterdir())), 'does not match its checksum'),
        (lambda folder: max((folder / 'data').iterdir()).unlink(), 'is missing'),
        (lambda folder: (folder / LISTING).write_text('{"export_version": 1}'), 'is damaged'),
        (lambda folder: (folder / LISTING).write_text('{"export_version": 2}'), 'newer pixelroll'),
        (drop_last_row, 'cut short'),
    ],
)
def test_a_damaged_export_is_refused_and_replaces_nothing(exported, tmp_path, damage, said):
    damage(folder := shutil.copytree(exported, tmp_path / 'hub'))
    before = tree(stored(tmp_path, TEST))
    assert said in refused('import', folder, '--name=d', f'--save_dir={tmp_path}', '--overwrite')
    assert tree(tmp_path / 'd') == before


@pytest.mark.parametrize(
    ('flags', 'said'),
    [([], 'already holds a dataset'), (['--env_name=dm-walker-walk'], 'leave --env_name out')],
)
def test_an_import_keeps_another_dataset_and_ignores_no_flag(exported, tmp_path, flags, said):
    before = tree(stored(tmp_path, TEST, KINDS[1]))
    assert said in refused('import', exported, '--name=d', f'--save_dir={tmp_path}', *flags)
    assert tree(tmp_path / 'd') == before


def test_the_card_counts_missing_final_observations_and_offers_only_an_import_that_works(source, exported, tmp_path):
    card = (exported / 'README.md').read_text()
    assert 'missing in 2 of the episodes' in card and 'pixelroll import' in card  # Training episodes 0 and 3.
    ok('export', source, tmp_path / 'hub', '--format=parquet', '--split=test')
    card = (tmp_path / 'hub/README.md').read_text()
    assert 'missing in' not in card and 'pixelroll import' not in card


def test_a_datasets_own_text_stays_text_in_the_card(made, tmp_path):
    source = shutil.copytree(made(*CARTPOLE, NUMPY), tmp_path / 'd')
    path = source / '1.0.0/manifest.json'
    fields = json.loads(path.read_text())
    markup = '``` <b>bold</b>\n```\n\n# [link](x) `'
    fields['mask_labels'][0] = fields['plan']['policies'][0]['label'] = markup
    path.write_text(json.dumps(fields))
    ok('export', source, tmp_path / 'hub', '--format=parquet')
    page = MarkdownIt().render((tmp_path / 'hub/README.md').read_text())
    assert page.count('&lt;b&gt;bold') > 1 and '<b>' not in page and '<a ' not in page
