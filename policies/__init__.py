"""Behaviour policies: training them, their checkpoints, and the zoo."""

from .inference.loading import load

__all__ = ['load']
