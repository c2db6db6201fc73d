"""Beam pipelines and the command line. The command line is the public interface."""

__all__ = []
