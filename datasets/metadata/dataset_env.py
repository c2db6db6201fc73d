"""Gives the environment of one split of a dataset, and checks the backgrounds that the caller supplies for it."""

import dataclasses
from typing import Any

from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import require
from ...datagen.envs.stored import restore_config
from .manifest import Manifest
from .provenance import BackgroundSet


def env_config(manifest: Manifest, of_split: str = 'train', /, **options: Any) -> EnvConfig:
    """Returns the environment in which one split of a dataset was collected, with `options` changed.

    Args:
        manifest: the dataset's.
        of_split: 'train' or 'test'. The result's `distractor` is that split's.
        **options: as for `stored.restore_config`. A `background_dir` that only the other split needs is ignored.

    Raises:
        UsageError: the dataset records no environment, or `background_dir` is not the folder that it was made with.
    """
    require(manifest.env, f'{manifest.name} records no environment.')
    assert manifest.env
    stored = manifest.env.for_split(options.get('split') or of_split)
    keeps_distractor = options.get('distractor') in (None, stored.distractor)
    if keeps_distractor and manifest.env.any_split_has_backgrounds and not stored.has_backgrounds:
        options.pop('background_dir', None)
    config = restore_config(stored, **options)
    recorded = manifest.provenance.backgrounds if manifest.provenance else None
    if recorded and recorded.source != 'procedural' and config.has_backgrounds:
        require(
            config.background_dir, f'{manifest.name} was made with backgrounds from a folder; give `background_dir`.'
        )
        if config.distractor == stored.distractor:
            from ...datagen.distractors.backgrounds.library import describe_backgrounds  # Loads OpenCV and PyAV.

            found = describe_backgrounds(dataclasses.replace(manifest.env, background_dir=config.background_dir))
            require(
                BackgroundSet(**found) == recorded,
                f'{config.background_dir} does not hold the backgrounds that {manifest.name} was made with; give '
                'those, or use `datagen.make_env` for others.',
            )
    return config
