"""usage: pixelroll export PATH DEST --format=FORMAT [flags]

Writes the dataset at <save_dir>/<name> in another tool's format. Frames stay lossless, and nothing at DEST is
replaced.
"""

from collections.abc import Sequence

from absl import flags as absl_flags

from ...datagen.core.errors import require
from ...datasets.exchange import exporting
from . import options


def define_flags(flags: absl_flags.FlagValues) -> None:
    define = options.Definer(flags)
    define.string('format', None, f'One of {", ".join(exporting.WRITERS)}. Required.')
    define.string('split', 'train', 'train or test.')


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    require(len(arguments) == 2, 'Give a dataset and a destination, as in `pixelroll export data/walker episodes`.')
    require(flags.format, f'Give --format: one of {", ".join(exporting.WRITERS)}.')
    print(f'Wrote {exporting.export(arguments[0], arguments[1], flags.format, flags.split)}.')
