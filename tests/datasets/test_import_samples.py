"""Small files that real tools wrote, each beside its expected result. They are kept outside the project."""

import json

import numpy as np
import pytest

from pixelroll import datasets
from pixelroll.datagen.distractors.backgrounds import folders
from tests import support
from tests.datasets.test_import import SAMPLES

FAULTS = SAMPLES / 'faults'
pytestmark = pytest.mark.skipif(not FAULTS.exists(), reason='the files that other projects wrote are not here')
IMPORTS = (
    'dreamerv3-chunks', 'minari-arrow', 'minari-big-seed', 'minari-frame-stack', 'minari-zero-final',
    'npz-done-in-state', 'rlds-cut-episode',
)  # fmt: skip
FIELDS = {
    'action': lambda episode: episode.action.tolist(),
    'reward': lambda episode: episode.reward.tolist(),
    'terminated': lambda episode: episode.terminated,
    'state': lambda episode: episode.observation['state'].tolist(),
    'observations': lambda episode: list(episode.observation),
    'pixels_shape': lambda episode: list(episode.observation['pixels'].shape),
    'frame_values': lambda episode: episode.observation['pixels'].mean((1, 2, 3)).tolist(),
    'final_observation_valid': lambda episode: episode.metadata['final_observation_valid'],
}


@pytest.mark.parametrize('name', IMPORTS)
def test_an_import_gives_what_is_expected(name, tmp_path):
    support.ok('import', FAULTS / name / 'files', f'--save_dir={tmp_path}', '--name=d')
    dataset = datasets.load(tmp_path / 'd')
    expected = json.loads((FAULTS / name / 'expected.json').read_text())
    seeds = expected.pop('seeds', None)
    assert seeds is None or [episode.metadata['seed'] for episode in dataset] == seeds
    episodes = expected.pop('episodes', [{}] * len(seeds or [0]))
    for episode, own in zip(dataset, episodes, strict=True):
        assert {field: FIELDS[field](episode) for field in expected | own} == expected | own


def test_the_av1_background():
    expected = json.loads((FAULTS / 'av1-background/expected.json').read_text())
    _, clips = folders.find_clips(FAULTS / 'av1-background/files')
    assert (len(clips), len(clips[0])) == (expected['clips'], expected['frames'])
    colours = [clips[0].frame(index, 200).mean((0, 1)) for index in range(len(clips[0]))]
    np.testing.assert_allclose(colours, expected['approximate_rgb'], atol=6)
