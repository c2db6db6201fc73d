"""Keeps a preview of a catalogue dataset from being read as the whole dataset.

A preview belongs in `<builder>/<config>_preview_<N>/<version>`. Catalogue version 1.0.0 stored it in the whole
dataset's folder, `<builder>/<config>/<version>`, and TFDS's publishing can copy one there too.
"""

import re

from ...datagen.core.errors import DataError
from ..metadata.manifest import TFDS_VERSION, Manifest

_VERSION_1_STEPS = 100_000  # The training split of every whole dataset in catalogue version 1.0.0.


def refuse_misplaced(location: str, manifest: Manifest) -> None:
    """Raises DataError if the folder at `location` is a whole catalogue dataset's, but holds a preview."""
    *_, builder, config, version = f'//{location}'.split('/')
    in_catalog = builder == manifest.name != config and builder.startswith('pixelroll_')
    if not in_catalog or re.search(r'_preview_[0-9]+$', config):
        return
    if episodes := _preview_episodes(manifest, version):
        target = f'{location.removesuffix(f"/{version}")}_preview_{episodes}'
        raise DataError(
            f'{location} holds only a preview of {builder}/{config}, with {episodes:,} training episodes. To open the '
            f'preview, move that folder to {target}/{version} and give {target}. To build the whole dataset, load '
            f'{builder}/{config} with `tfds.load`.'
        )


def _preview_episodes(manifest: Manifest, version: str) -> int | None:
    """Returns the training episodes of a catalogue dataset that is a preview, and None for a whole one."""
    plan = manifest.plan
    if plan is None or manifest.env is None or plan.num_episodes is None:
        return None
    sized_in_steps = not manifest.env.task.fixed_length  # If whole, that is. A preview is always sized in episodes.
    equal_splits = plan.num_episodes == plan.test_episodes
    short = version == TFDS_VERSION and plan.num_episodes * manifest.env.max_steps < _VERSION_1_STEPS
    return plan.num_episodes if sized_in_steps or equal_splits or short else None
