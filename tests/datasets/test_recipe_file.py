"""The `recipe.toml` in a dataset's folder always describes the dataset that is there."""

import pathlib
import shutil
import tomllib

import pytest

from pixelroll.datagen.core.errors import PixelrollError
from pixelroll.datasets.storage import lifecycle
from pixelroll.datasets.storage import store as stores
from pixelroll.datasets.storage.folder import open_folder
from tests.support import NUMPY, ok


@pytest.mark.usefixtures('without_beam')
def test_the_recipe_follows_extension_replacement_and_erasure(tmp_path):
    folder = tmp_path / 'd/1.0.0'

    def recipe_after(*flags):
        common = ('--env_name=dm-cartpole-swingup', '--policy=random', '--action_repeat=100', NUMPY, '--name=d')
        ok('generate', *common, '--episodes_per_shard=1', f'--save_dir={tmp_path}', *flags)
        recipe = tomllib.loads((folder / 'recipe.toml').read_text())
        return recipe['num_episodes'], recipe['seed']

    assert recipe_after('--num_episodes=1', '--seed=1') == (1, 1)
    # The other worker's shards are still to come, so the extension is unfinished.
    assert recipe_after('--num_episodes=2', '--seed=1', '--total_workers=2', '--worker_id=0') == (2, 1)
    assert recipe_after('--num_episodes=2', '--seed=2', '--overwrite') == (2, 2)
    (folder / 'recipe.toml').unlink()  # As in a dataset from before there were recipes.
    assert recipe_after('--num_episodes=2', '--seed=2') == (2, 2)
    (folder / 'notes.txt').write_text('mine')
    stores.erase(open_folder(folder))
    assert [path.name for path in folder.iterdir()] == ['notes.txt']


def test_a_read_only_dataset_from_before_recipes_still_counts_as_finished(tmp_path, monkeypatch):
    store = stores.find(
        shutil.copytree(pathlib.Path(__file__).parent / 'fixtures/version_1/control_numpy', tmp_path / 'd')
    )

    def refuse(name, data):
        raise PixelrollError(f'Cannot write {name}')

    with monkeypatch.context() as patch:
        patch.setattr(store.folder, 'write', refuse)
        assert lifecycle.finish(store) == (store, 0)
    assert store.folder.read('recipe.toml', 0) is None
    lifecycle.finish(store)
    assert store.folder.read('recipe.toml', 0)
