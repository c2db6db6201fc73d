"""`pipelines.list_available`: lists the environments, policies, algorithms and datasets."""

import pathlib
from typing import Any

from ...datagen.core import paths
from ...datagen.core.errors import PixelrollError, require_choice
from ...datagen.envs import registry
from ...datasets.metadata import manifest as manifests
from ...datasets.storage import store as stores
from ...policies.inference import zoo
from ...policies.training import algorithms
from .. import catalog
from .function import public
from .kinds import NAMES, PATH
from .options import Option, Options


class ListOptions(Options):
    """The arguments of `list_available`."""

    sections = Option(NAMES, (), 'What to list: envs, policies, algorithms or datasets.', 'all four', positional=True)
    save_dir = Option(PATH, 'data', 'Where to look for datasets.')


@public
def list_available(options: ListOptions) -> dict[str, list[Any]]:
    """Lists the environments, the zoo's policies, the algorithms, and the datasets in `save_dir` and the catalogue.

    Returns:
        A list for each section. `envs` and `algorithms` hold names; `policies` and `datasets` hold a dict for each.
    """
    finders = {
        'envs': registry.env_names,
        'policies': zoo.entries,
        'algorithms': algorithms.all_names,
        'datasets': lambda: [*_stored_datasets(options.save_dir), *(each.describe() for each in catalog.entries())],
    }
    for section in options.sections:
        require_choice('What to list', section, tuple(finders))
    return {section: list(finders[section]()) for section in options.sections or finders}


def _stored_datasets(save_dir: str) -> list[dict[str, Any]]:
    root = paths.absolute(save_dir)
    pattern = f'*/{manifests.TFDS_VERSION}/{manifests.FILE_NAME}'
    if paths.is_url(root):
        fs, path = paths.filesystem(root)
        try:
            found = fs.glob(f'{path}/{pattern}')
        except Exception as error:  # Each store's client has its own family of errors.
            raise PixelrollError(f'Cannot list {root} ({error}); check the connection and credentials.') from error
    else:
        found = pathlib.Path(root).glob(pattern)
    names = sorted(pathlib.PurePath(manifest).parts[-3] for manifest in found)
    return [_describe(f'{root}/{name}') for name in names]


def _describe(path: str) -> dict[str, Any]:
    """Returns a dataset's format and counts, or the error that opening it gives."""
    try:
        store = stores.find(path)
    except PixelrollError as error:
        return {'path': path, 'error': str(error)}
    shards = store.finished(store.shard_ids())
    return {
        'path': path,
        'format': store.format,
        'complete': store.manifest.complete and len(shards) == len(store.listed),
        'episodes': sum(shard.episodes for shard in shards),
        'steps': sum(shard.steps for shard in shards),
    }
