"""The `recipe.toml` in a dataset's folder always describes the dataset that is there."""

import tomllib

from pixelroll.datasets.storage import store as stores
from pixelroll.datasets.storage.folder import open_folder
from tests.support import NUMPY, ok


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
