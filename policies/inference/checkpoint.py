"""Reads and writes a checkpoint's files, and the JSON record that describes the policy and holds their checksums.

RUN/checkpoints/<step>/policy.json      the record
                       policy.tflite    the model that workers run
                       saved_model/     the TF-Agents policy, with a copy of the record in assets.extra/
                       resume/          the learner's variables and the data source's state
                       explorer/        Plan2Explore's exploration policy, with its own record
"""

import dataclasses
import hashlib
import json
import os
import pathlib
import posixpath
from collections.abc import Mapping
from typing import Any, Self

from ...datagen.core import paths
from ...datagen.core.errors import PixelrollError, UsageError, require
from ...datagen.core.policy import PolicySpec

FORMAT_VERSION = 1
CHECKPOINTS = 'checkpoints'
RECORD = 'policy.json'
LITERT = 'policy.tflite'
SAVED_MODEL = 'saved_model'
RESUME = 'resume'
SAVED_MODEL_RECORD = f'assets.extra/{RECORD}'
_REMEDY = 'restore it or use another checkpoint.'


@dataclasses.dataclass(frozen=True)
class Record:
    """The contents of `policy.json`.

    Attributes:
        spec: what the policy reads and gives.
        step: the agent steps that the policy was trained on.
        files: the SHA-256 of each file, by its path within the checkpoint.
        provenance: how the policy was made, and what it scored.
    """

    spec: PolicySpec
    step: int
    files: Mapping[str, str]
    provenance: Mapping[str, Any]

    @classmethod
    def read(cls, location: str | os.PathLike[str]) -> Self:
        """Reads a record from a path or a URL, or raises `UsageError` if it is missing or damaged."""
        data = read_json(location)
        try:
            record = cls(PolicySpec(**data['spec']), int(data['step']), dict(data['files']), dict(data['provenance']))
            if LITERT in record.files and all(isinstance(each, str) for each in record.files.values()):
                return record
        except (KeyError, TypeError, ValueError):
            pass
        raise UsageError(f'{location} is damaged: it does not describe a policy; {_REMEDY}')

    def write(self, path: pathlib.Path) -> None:
        """Writes the record to `path` atomically."""
        write_json(path, dataclasses.asdict(self))

    def files_under(self, folder: str) -> dict[str, str]:
        """Returns the SHA-256 of each file in one of the checkpoint's folders, by its path within that folder."""
        return {name.partition('/')[2]: sha for name, sha in self.files.items() if name.startswith(f'{folder}/')}


def read_json(location: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads a file that `write_json` wrote, or raises `UsageError` if it is damaged or from a newer release."""
    try:
        data = json.loads(_read(location))
    except (json.JSONDecodeError, UnicodeDecodeError):
        data = None
    if not isinstance(data, dict) or not isinstance(version := data.pop('format_version', None), int):
        raise UsageError(f'{location} is damaged, or was not written by `pixelroll train`; {_REMEDY}')
    require(
        version <= FORMAT_VERSION,
        f'{location} has format version {version}, and this pixelroll reads up to {FORMAT_VERSION}; upgrade pixelroll.',
    )
    return data


def write_json(path: pathlib.Path, data: Mapping[str, Any]) -> None:
    """Writes `data` and the format version to `path` atomically, creating its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f'.{path.name}.partial')
    partial.write_text(json.dumps({'format_version': FORMAT_VERSION, **data}, indent=1) + '\n')
    partial.replace(path)


def read_verified(location: str | os.PathLike[str], digest: str) -> bytes:
    """Returns a file's content, or raises `UsageError` if its SHA-256 is not `digest`."""
    content = _read(location)
    require(
        hashlib.sha256(content).hexdigest() == digest,
        f'{location} is damaged: its SHA-256 is not the one in its {RECORD}; {_REMEDY}',
    )
    return content


def digests(folder: pathlib.Path) -> dict[str, str]:
    """Returns the SHA-256 of every file under a folder, by its relative path."""
    files = sorted(path for path in folder.rglob('*') if path.is_file())
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def folder_of(run: str | os.PathLike[str], step: int) -> str:
    """Returns the location of a run's checkpoint of that step."""
    return f'{os.fspath(run)}/{CHECKPOINTS}/{step}'


def steps_of(run: str | os.PathLike[str]) -> list[int]:
    """Returns the steps of a run's finished checkpoints, in order. An unfinished one has no number as its name."""
    folder = f'{os.fspath(run)}/{CHECKPOINTS}'
    if not exists(folder):
        return []
    entries = _call_filesystem(folder, 'ls', detail=False) if paths.is_url(folder) else os.listdir(folder)
    names = (posixpath.basename(entry.rstrip('/')) for entry in entries)
    return sorted(int(name) for name in names if name.isdecimal())


def exists(location: str) -> bool:
    """Returns whether a path or a URL exists."""
    return _call_filesystem(location, 'exists') if paths.is_url(location) else os.path.exists(location)


def _read(location: str | os.PathLike[str]) -> bytes:
    location = os.fspath(location)
    require(exists(location), f'{location} is missing; {_REMEDY}')
    try:
        return _call_filesystem(location, 'cat_file') if paths.is_url(location) else pathlib.Path(location).read_bytes()
    except OSError as error:
        raise UsageError(f'Cannot read {location} ({error.strerror}); {_REMEDY}') from error


def _call_filesystem(url: str, method: str, **options: Any) -> Any:
    """Calls a method of a URL's file system, and turns its errors into `PixelrollError`."""
    fs, path = paths.filesystem(url)
    try:
        return getattr(fs, method)(path, **options)
    except Exception as error:  # Each store's client has its own family of errors.
        raise PixelrollError(f'Cannot reach {url} ({error}); check the connection and credentials.') from error
