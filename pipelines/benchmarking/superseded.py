"""Keeps the runs that a change of code or data has outdated, under `superseded/` in the benchmark's folder."""

import hashlib
import itertools
import pathlib

from ...datasets.storage.folder import open_folder
from . import report

FOLDER = 'superseded'


def keep_run(root: pathlib.Path, folder: pathlib.Path) -> None:
    """Moves `cells/<dataset>/<learner>/<seed>` to `superseded/<dataset>/<learner>/<seed>-<n>`, for the first free n."""
    target = root / FOLDER / folder.relative_to(root / 'cells')
    target.parent.mkdir(parents=True, exist_ok=True)
    names = (target.with_name(f'{target.name}-{count}') for count in itertools.count(1))
    folder.rename(next(name for name in names if not name.exists()))


def keep_report(root: pathlib.Path) -> None:
    """Copies the current report, if any. The copy is named by its content, so several workers make the same one."""
    contents = {path.suffix: path.read_bytes() for name in report.FILES if (path := root / name).exists()}
    if not contents:
        return
    stem = f'report-{hashlib.sha256(b"".join(contents.values())).hexdigest()[:8]}'
    (root / FOLDER).mkdir(exist_ok=True)
    folder = open_folder(root / FOLDER)
    for suffix, content in contents.items():
        folder.write(stem + suffix, content)
    folder.tidy()
