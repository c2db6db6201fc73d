"""Behaviour policies: training them, their checkpoints, and the zoo."""

from .loading import load

__all__ = ['load']
