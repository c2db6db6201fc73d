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
        UsageError: the dataset records no environment, or `background_dir` does not suit it.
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
        _check_folder(manifest, recorded, config, same_distractor=config.distractor == stored.distractor)
    return config


def _check_folder(manifest: Manifest, recorded: BackgroundSet, config: EnvConfig, same_distractor: bool) -> None:
    """Raises UsageError unless `config.background_dir` suits a dataset that was made with a folder of backgrounds.

    Under the dataset's own distractor, it must be that folder. In a test environment, it must show no training clip.
    """
    from ...datagen.distractors.backgrounds import library  # Loads OpenCV and PyAV.

    assert manifest.env
    require(config.background_dir, f'{manifest.name} was made with backgrounds from a folder; give `background_dir`.')
    may_leak = config.split == 'test' and manifest.env.split is None and not config.distraction.fixed
    if not (same_distractor or may_leak):
        return
    as_made = dataclasses.replace(manifest.env, background_dir=config.background_dir)
    same_folder = BackgroundSet(**library.describe_backgrounds(as_made)) == recorded
    require(
        same_folder or not same_distractor,
        f'{config.background_dir} does not hold the backgrounds that {manifest.name} was made with; give those, or use '
        '`datagen.make_env` for others.',
    )
    require(
        not (may_leak and same_folder and library.share_clips(as_made, config)),
        f"{manifest.name} was made without a test split, so its episodes show the clips that `split='test'` would hold "
        'out. Generate it with `test_episodes`, or use `datagen.make_env` with other backgrounds.',
    )
