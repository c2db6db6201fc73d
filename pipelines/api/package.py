"""`pipelines.package`: makes a finished dataset loadable by TFDS."""

from ...datasets.storage import store as stores
from ..operations import packaging
from .dataset_result import DatasetResult
from .function import public
from .shared import DatasetOptions, ExecutionOptions


class PackageOptions(DatasetOptions, ExecutionOptions):
    """The arguments of `package`."""


@public
def package(options: PackageOptions) -> DatasetResult:
    """Makes a finished dataset loadable by tfds.load.

    Numpy shards get TFRecord copies beside them. TFRecord shards of format version 1 are upgraded in place, so that
    their last step bootstraps at a time limit.

    Returns:
        The dataset's `path`, and the counts of its TFRecord shards.
    """
    execution = options.execution()
    return DatasetResult.of(packaging.package(stores.find(options.path), execution))
