import json
import os

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from pixelroll import datasets
from pixelroll.datagen import DataError
from tests import support
from tests.support import CARTPOLE, NUMPY, STARPILOT, TFRECORD, ok, refused, tree

BUDGET = ('--env_name=procgen-starpilot-200-0', '--policy=random', '--episodes_per_shard=1')
ZOO_SAC = (
    '--env_name=pixels-dm-cartpole-swingup', '--policy=zoo:best', '--distractor=easy', '--num_episodes=3',
    '--episodes_per_shard=1',
)  # fmt: skip
ZOO_PPO = ('--env_name=procgen-starpilot-200-0', '--policy=zoo:best', '--num_episodes=4', '--episodes_per_shard=1')


def generate(save_dir, *flags):
    return ok('generate', *flags, f'--save_dir={save_dir}', '--name=d')


@pytest.mark.parametrize(
    ('flags', 'whole', 'share'),
    [
        ((*ZOO_SAC, TFRECORD), (), ()),
        ((*ZOO_PPO, NUMPY), (), ()),
        ((*BUDGET, TFRECORD), ('--max_timesteps=900',), ('--max_timesteps=300',)),
    ],
    ids=['sac', 'ppo', 'steps'],
)
def test_any_number_of_workers_writes_the_same_bytes(tmp_path, flags, whole, share):
    generate(tmp_path / 'one', *flags, *whole, '--num_workers=1')
    generate(tmp_path / 'two', *flags, *whole, '--num_workers=2')
    for worker in (2, 0, 1):
        generate(tmp_path / 'three', *flags, *share, f'--worker_id={worker}', '--total_workers=3')
    assert tree(tmp_path / 'one') == tree(tmp_path / 'two') == tree(tmp_path / 'three')
    assert len(support.shard_paths(tmp_path / 'one/d')) >= 3


def test_numpy_workers_do_not_overwrite_one_another_and_the_last_episode_is_kept(tmp_path):
    for worker in range(3):
        generate(tmp_path, *STARPILOT, '--numpy_dataset', f'--worker_id={worker}', '--total_workers=3')
    expected = [support.play('procgen-starpilot-200-0', index) for index in range(7)]
    support.assert_same_episodes(datasets.load(tmp_path / 'd'), expected)


def test_a_budget_is_rounded_up_to_whole_episodes(tmp_path, without_beam):
    generate(tmp_path / 'a', '--env_name=dm-cartpole-swingup', '--policy=random', '--max_timesteps=251', NUMPY)
    assert list(map(len, datasets.load(tmp_path / 'a/d'))) == [125] * 3
    generate(tmp_path / 'b', *BUDGET, '--max_timesteps=5e2', NUMPY)
    for first, target_steps in ((0, 200), (200, 200), (400, 100)):
        shard = [each for each in datasets.load(tmp_path / 'b/d') if 0 <= each.metadata['episode_id'] - first < 200]
        assert sum(map(len, shard[:-1])) < target_steps <= sum(map(len, shard))


def test_an_unfinished_dataset_never_passes_for_whole(tmp_path):
    assert 'lacks 2 of its 4 shards' in generate(tmp_path, *STARPILOT, '--worker_id=1', '--total_workers=2')
    path, progress = tmp_path / 'd', '2 of 4 shards are written, with 3 episodes'
    with pytest.raises(DataError, match=progress):
        datasets.load(path)
    assert progress in refused('verify', path) and progress in refused('package', path)
    with pytest.raises(tfds.core.DatasetNotFoundError):
        tfds.core.read_only_builder.builder_from_files('d', data_dir=tmp_path)
    assert [each.metadata['episode_id'] for each in datasets.load(path, partial=True)] == [2, 3, 6]
    assert 'unfinished' in ok('list', 'datasets', f'--save_dir={tmp_path}')


def test_a_budget_in_steps_is_for_each_worker(tmp_path, without_beam):
    share = ('--worker_id=127', '--total_workers=128')
    assert 'Worker 127 of 128' in generate(tmp_path, *BUDGET, '--max_timesteps=10', *share)
    assert json.loads(support.manifest_path(tmp_path / 'd').read_text())['plan']['total_steps'] == 1280


def test_a_billion_steps_over_ten_thousand_workers_are_planned_in_a_small_manifest(tmp_path, monkeypatch):
    from pixelroll.pipelines.runtime.execution import Execution

    shares = []
    monkeypatch.setattr(Execution, 'run', lambda self, job, sizes, *_: shares.append(sizes))
    flags = ('--env_name=dm-walker-walk', '--policy=random', '--worker_id=9999', '--total_workers=10000')
    assert 'shards of' in refused(
        'generate', *flags, f'--save_dir={tmp_path}', '--name=d'
    )  # Nothing ran, and it shows.
    assert sum(shares[0].values()) * 500 == pytest.approx(100_000, rel=0.2)
    assert support.manifest_path(tmp_path / 'd').stat().st_size < 4000


def test_a_mixture_names_each_episodes_policy(tmp_path, without_beam):
    mixture = ('--policy=random', '--policy=factories:push', '--policy_weights=0.25,0.75')
    generate(tmp_path, '--env_name=dm-cartpole-swingup', *mixture, '--num_episodes=8', NUMPY)
    pushes = [each.action.min() > 0 for each in datasets.load(tmp_path / 'd')]
    assert pushes == [each.metadata['policy'] == 'factories:push' for each in datasets.load(tmp_path / 'd')]
    assert sum(pushes[:4]) == sum(pushes[4:]) == 3


def test_the_manifest_names_the_backgrounds_and_holds_no_path(made, tmp_path):
    assert datasets.load(made(*CARTPOLE, NUMPY)).manifest['provenance']['backgrounds']['source'] == 'procedural'
    photos = tmp_path / 'mes photos d\N{RIGHT SINGLE QUOTATION MARK}été'
    photos.mkdir()
    Image.new('RGB', (50, 50), (250, 0, 0)).save(photos / 'a.png')
    save_dir = tmp_path / 'données [1] *'
    generate(save_dir, *CARTPOLE, f'--background_dir={photos}')
    dataset = datasets.load(save_dir / 'd')
    assert dataset[0].observation['pixels'][0, 0, 0].tolist() == [250, 0, 0]
    assert dataset.manifest['provenance']['backgrounds']['source'] == 'photographs'
    assert tmp_path.name not in json.dumps(dataset.manifest)
    with pytest.raises(ValueError, match='give `background_dir`'):
        dataset.make_env()
    assert 'Frames were not checked' in ok('verify', save_dir / 'd')
    assert 'not checked' not in ok('verify', save_dir / 'd', f'--background_dir={photos}')

    Image.new('RGB', (50, 50), (0, 250, 0)).save(photos / 'a.png')
    assert 'does not hold the backgrounds' in refused('verify', save_dir / 'd', f'--background_dir={photos}')
    again = ('generate', *CARTPOLE, f'--background_dir={photos}', f'--save_dir={save_dir}', '--name=d')
    assert 'other settings (backgrounds 1 clips' in refused(*again)


def test_a_venv_with_a_space_in_its_path_works(made, tmp_path):
    venv = tmp_path / 'my vénv'
    venv.symlink_to(os.path.dirname(os.path.dirname(support.COMMAND[0])))
    process = support.start(
        'generate', *STARPILOT, f'--save_dir={tmp_path}/out', '--name=d', python=venv / 'bin/python'
    )
    result = support.finish(process)
    assert (result.status, result.out.count('\n')) == (0, 1)
    assert not [line for line in result.err.splitlines() if not line.startswith('d: ')]  # No library's noise.
    assert tree(tmp_path / 'out/d') == tree(made(*STARPILOT, TFRECORD))


def test_opengl_draws_for_a_policy_that_holds_tensorflow(made, tmp_path):
    flags = (*CARTPOLE, '--num_episodes=1', NUMPY)
    mixture = ('--policy=factories:in_tensorflow', '--policy_weights=1,9', '--renderer=gl')
    # Many users have MUJOCO_GL in their shell's profile.
    process = support.start(
        'generate', *flags, *mixture, f'--save_dir={tmp_path}', '--name=d', env={'MUJOCO_GL': 'egl'}
    )
    result = support.finish(process)
    assert result.status == 0, result.err
    (drawn,), (cast,) = datasets.load(tmp_path / 'd'), datasets.load(made(*flags))
    assert drawn.metadata['policy'] == 'factories:in_tensorflow'
    np.testing.assert_array_equal(drawn.physics, cast.physics)
    assert 0 < np.abs(drawn.observation['pixels'].astype(int) - cast.observation['pixels']).mean() < 6
    assert 'Frames were not checked' in ok('verify', tmp_path / 'd')


def test_the_manifest_names_each_label_of_the_masks(made):
    dataset = datasets.load(made(*CARTPOLE, NUMPY))
    names = dataset.manifest['mask_labels']
    assert {names[label] for label in np.unique(dataset[0].observation['segmentation'])} == {
        'sky', 'geom/floor', 'geom/rail1', 'geom/rail2', 'geom/cart', 'geom/pole_1',
    }  # fmt: skip
