"""Checks that `generate` and `rerender` make before they write anything, and what they then tell their workers."""

import dataclasses
from collections.abc import Sequence

from ...datagen.core import paths
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datasets.metadata.manifest import SPLITS, Manifest
from ..runtime.execution import Execution

SMALLER_RECORDS = "lower `image_size`, or use `format='numpy'`"  # The remedy for episodes too large for a format.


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


def config_for_workers(manifest: Manifest, requested: EnvConfig) -> EnvConfig:
    """Returns the manifest's environment, with the absolute path of the requested backgrounds.

    The manifest holds no path. It may also differ from the request: a resumed dataset keeps the version of the
    distractors that it began with.
    """
    assert manifest.env
    background_dir = requested.background_dir and paths.absolute(requested.background_dir)
    return dataclasses.replace(manifest.env, background_dir=background_dir)
