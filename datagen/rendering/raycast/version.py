"""The ray caster's version, apart from its code so that reading it loads neither LLVM nor MuJoCo."""

VERSION = 1
"""Raised whenever the same scene would give other pixels or labels."""
