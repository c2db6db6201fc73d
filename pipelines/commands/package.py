"""usage: pixelroll package PATH [flags] [-- Beam's options]

Makes the finished dataset at <save_dir>/<name> loadable by tfds.load. Numpy shards get TFRecord copies beside them.
TFRecord shards of format version 1 are upgraded in place, so that their last step bootstraps at a time limit.
"""

from collections.abc import Sequence

from absl import flags as absl_flags

from ...datasets.storage import store as stores
from ..operations import packaging
from . import options
from .generate import summary


def define_flags(flags: absl_flags.FlagValues) -> None:
    options.define_execution_flags(options.Definer(flags))


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    execution, arguments = options.execution(flags, arguments)
    print(summary(packaging.package(stores.find(options.one_path(arguments, 'package')), execution)))
