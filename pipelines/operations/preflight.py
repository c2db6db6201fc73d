"""Checks that `generate`, `rerender` and `package` make before they write anything."""

from collections.abc import Sequence

from ...datagen.core import paths
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datasets.formats import rlds, tfrecord
from ...datasets.metadata.manifest import SPLITS
from ...datasets.metadata.schema import Schema
from ..runtime.execution import Execution

SMALLER_RECORDS = "lower `image_size`, or use `format='numpy'`"


def check_backgrounds(config: EnvConfig) -> None:
    """Raises UsageError unless the user's folder of backgrounds, if any, has readable clips for every split."""
    if config.background_dir:
        from ...datagen.distractors.backgrounds.library import open_backgrounds

        for split in SPLITS if config.split else ('train',):
            open_backgrounds(config.for_split(split)).check()


def check_reachable(inputs: Sequence[str | None], output: str, execution: Execution) -> None:
    """Raises UsageError if an input is a local path that a cluster's workers cannot read.

    A cluster that writes to a URL is taken to share no file system with this machine.
    """
    if paths.is_url(output) and not execution.local:
        for location in filter(None, inputs):
            require(
                not location.startswith('/'), f'Workers on a cluster cannot see {location}; upload it and give its URL.'
            )


def check_record_size(schema: Schema, steps: int, remedy: str) -> None:
    """Raises UsageError, with `remedy` in its message, if an episode of `steps` may not fit in a TFRecord."""
    size = rlds.largest_record(schema, steps)
    require(
        size <= tfrecord.MAX_RECORD_BYTES,
        f'An episode can take {size / 2**30:.1f} GiB, and a TFRecord holds at most 2; {remedy}.',
    )
