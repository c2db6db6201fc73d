"""Reads `hf://` paths with the real huggingface_hub, from a mock Hub on loopback."""

import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pixelroll import datasets
from pixelroll.datagen import UsageError
from pixelroll.datagen.core import paths
from pixelroll.datasets.metadata.manifest import EXPORT_FILE_NAME
from tests import support
from tests.datasets import synthetic
from tests.pipelines import mock_hub

EPISODES = [synthetic.episode(index, 6) for index in range(4)]


def use_the_hub(root):
    """Runs in a process of its own, because huggingface_hub reads its endpoint once, when it is imported."""
    for name in ('numpy', 'tfrecords/in/a/folder'):
        remote, local = datasets.load(f'hf://datasets/me/{name}'), datasets.load(root / 'me' / name)
        support.assert_same_episodes(list(remote), EPISODES)
        np.testing.assert_array_equal(remote.returns, local.returns)
        np.testing.assert_equal(next(remote.transitions(4, 2)), next(local.transitions(4, 2)))
    assert len(datasets.load('hf://datasets/me/numpy@main')) == 4

    shutil.rmtree(root / 'me/numpy')
    synthetic.stored(root / 'me', EPISODES * 3, name='numpy')
    assert len(datasets.load('hf://datasets/me/numpy')) == 12  # A later upload is seen.

    with pytest.raises(UsageError, match=r'no dataset at hf://datasets/me/absent;.*hf auth login'):
        datasets.load('hf://datasets/me/absent')
    with pytest.raises(UsageError, match=r'me/export is a Parquet export.*pixelroll import'):
        datasets.load('hf://datasets/me/export')
    assert support.tree(paths.local_copy('hf://datasets/me/export')) == support.tree(root / 'me/export')
    for name, overwrite in (('new', False), ('numpy', True)):
        with pytest.raises(UsageError, match='does not write to the Hugging Face Hub'):
            datasets.write(EPISODES, name=name, save_dir='hf://datasets/me', format='numpy', overwrite=overwrite)


def test_datasets_are_read_from_the_hub_and_never_written_there(tmp_path, guard):
    root = tmp_path / 'hub'
    synthetic.stored(root / 'me', EPISODES, name='numpy')
    synthetic.stored(root / 'me/tfrecords/in/a', EPISODES, synthetic.KINDS[0], name='folder')
    (root / 'me/export/data').mkdir(parents=True)
    (root / 'me/export' / EXPORT_FILE_NAME).write_text('{}')
    (root / 'me/export/data/train.parquet').write_text('rows')
    with mock_hub.serving(root) as hub:
        command = [sys.executable, '-m', __name__, root]
        subprocess.run(command, env=support.CHILD_ENV | guard | hub, cwd=support.ROOT, check=True, timeout=240)


def test_one_line_says_what_to_install():
    program = (
        "import sys; sys.modules['huggingface_hub'] = None; from pixelroll import datasets; "
        "datasets.load('hf://datasets/me/walk')"
    )
    error = subprocess.run([sys.executable, '-P', '-c', program], capture_output=True, text=True).stderr
    assert 'UsageError: hf:// needs a package that is not installed; install the extra `hub`' in error.splitlines()[-1]


if __name__ == '__main__':
    use_the_hub(pathlib.Path(sys.argv[1]))
