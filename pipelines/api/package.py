"""`pipelines.package`: makes a finished dataset loadable by TFDS."""

from ...datasets.storage import store as stores
from ..operations import packaging
from .dataset_result import DatasetResult
from .function import public
from .kinds import BOOLEAN
from .options import Option, Options
from .shared import DatasetOptions, ExecutionOptions


class _Index(Options):
    index_only = Option(BOOLEAN, False, 'Only write the index, which makes reading start sooner. Change no other file.')


class PackageOptions(DatasetOptions, _Index, ExecutionOptions):
    """The arguments of `package`."""


@public
def package(options: PackageOptions) -> DatasetResult:
    """Makes a finished dataset loadable by tfds.load.

    Numpy shards get TFRecord copies beside them. TFRecord shards of format version 1 are upgraded in place, so that
    their last step bootstraps at a time limit. A missing, stale or damaged index is written again.

    Returns:
        The dataset's `path`, and the counts of its TFRecord shards.
    """
    execution = options.execution()
    store = stores.find(options.path)
    return DatasetResult.of(packaging.write_index(store) if options.index_only else packaging.package(store, execution))
