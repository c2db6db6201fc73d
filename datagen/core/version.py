"""The versions that decide what a recipe gives: pixelroll's own rollout version, and those of installed libraries."""

import importlib.metadata

# Raise it whenever the same recipe would give other episodes through a change of ours: to the seeds, the distractors,
# the sampling of actions or the handling of an episode's end. A run does not resume across versions.
VERSION = 1


def installed(*packages: str) -> dict[str, str]:
    """Returns the version of each package by its name on PyPI, or '' if it is not installed. It imports none."""
    return {name: next((each.version for each in importlib.metadata.distributions(name=name)), '') for name in packages}
