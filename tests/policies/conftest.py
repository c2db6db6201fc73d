import pathlib
import shutil

import pytest

FORMAT_1 = pathlib.Path(__file__).parent / 'fixtures' / 'format_1'


@pytest.fixture
def run_folder(tmp_path):
    """A copy of a whole run of pixel SAC on cartpole-swingup, whose one checkpoint is of step 50."""
    return shutil.copytree(FORMAT_1 / 'run', tmp_path / 'run')


@pytest.fixture
def checkpoint(run_folder):
    return run_folder / 'checkpoints' / '50'
