"""The ray caster's version. It has its own module so that reading it loads neither LLVM nor MuJoCo."""

VERSION = 1
"""Increase it whenever the same scene would give different pixels or labels."""
