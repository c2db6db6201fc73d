"""Behaviour policies: training them, their checkpoints, and the zoo."""

from ..datagen.core import install as _install

_install.require_full('pixelroll.policies')

from .inference.loading import load  # noqa: E402

__all__ = ['load']
