"""Installs a peer in a venv of its own under the user's cache folder, since its requirements clash with ours."""

import pathlib
import subprocess
import sys

from pixelroll.datagen.core.paths import user_cache


def python_with(requirement: str) -> pathlib.Path:
    """Returns an interpreter that has `requirement`, such as `envpool==1.2.5`. The first call installs it."""
    venv = user_cache() / f'{requirement.partition("=")[0]}-venv'
    python, installed = venv / 'bin' / 'python', venv / requirement
    if not installed.exists():
        subprocess.run([sys.executable, '-m', 'venv', venv], check=True)
        subprocess.run([python, '-m', 'pip', 'install', '--quiet', requirement], check=True, stdout=sys.stderr)
        installed.touch()
    return python
