"""The table of shard formats.

To add a format, write a class that follows `protocol.ShardFormat` in a module of its own, and list it in `FORMATS`.
Writing, reading, sampling, the `format` argument and the contract test all find it there. Import the format's own
libraries inside its functions, so that reading numpy shards needs only numpy, dm-env and zstandard.
"""

import re

from ...datagen.core.errors import UsageError, require_choice
from ..metadata.manifest import SPLITS
from ..metadata.plan import ShardId
from ..metadata.schema import Schema
from .npz import NumpyFormat
from .protocol import ShardFormat
from .rlds import TFRecordFormat

TFRECORD: ShardFormat = TFRecordFormat()  # The default, and the format of the copies that `package` makes for TFDS.
FORMATS: dict[str, ShardFormat] = {each.name: each for each in (TFRECORD, NumpyFormat())}


def find(format: str, compression: str | None = None) -> ShardFormat:
    """Returns the format of that name. Raises UsageError if there is none, or if it lacks the compression."""
    require_choice('`format`', format, tuple(FORMATS))
    if compression is not None:
        require_choice(f'With {format} shards, `compression`', compression, FORMATS[format].compressions)
    return FORMATS[format]


def shard_name(format: ShardFormat, dataset_name: str, shard_id: ShardId) -> str:
    """Returns a shard's file name, such as `walk-train-00003.npz`."""
    split, index = shard_id
    return f'{dataset_name}-{split}' + format.file_suffix.format(index=f'{index:05d}')


def is_shard_name(file_name: str) -> bool:
    """Returns whether a shard of any dataset, in any format, could have this file name."""
    suffixes = [re.escape(each.file_suffix).replace(r'\{index\}', '[0-9]{5}') for each in FORMATS.values()]
    return bool(re.fullmatch(f'[a-z][a-z0-9_]*-({"|".join(SPLITS)})({"|".join(suffixes)})', file_name))


def require_fits(format: ShardFormat, schema: Schema, steps: int, remedy: str) -> None:
    """Raises UsageError, ending with `remedy`, if an episode of this many steps may be too large for the format."""
    if problem := format.size_problem(schema, steps):
        raise UsageError(f'{problem}; {remedy}.')
