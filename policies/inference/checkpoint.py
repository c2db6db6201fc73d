"""Where a checkpoint's files lie, and the JSON record that describes them and vouches for them.

RUN/checkpoints/<step>/policy.json      the record
                       policy.tflite    what workers run
                       saved_model/     the TF-Agents policy, with a copy of the record in assets.extra/
                       resume/          the learner's variables and the feed's state
                       explorer/        Plan2Explore's other policy, with its own record
"""

import dataclasses
import hashlib
import json
import os
import pathlib
import posixpath
from collections.abc import Mapping
from typing import Any, Self

from ...datagen.core import paths as remote
from ...datagen.core.errors import PixelrollError, UsageError, require
from ...datagen.core.policy import PolicySpec

FORMAT_VERSION = 1
CHECKPOINTS = 'checkpoints'
RECORD, LITERT, SAVED_MODEL, RESUME = 'policy.json', 'policy.tflite', 'saved_model', 'resume'
EXPLORER = 'explorer'
SAVED_MODEL_RECORD = f'assets.extra/{RECORD}'
_ANOTHER = 'restore it or use another checkpoint.'


@dataclasses.dataclass(frozen=True)
class Record:
    """The contents of `policy.json`.

    Attributes:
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
        data = read_json(location)
        try:
            record = cls(PolicySpec(**data['spec']), int(data['step']), dict(data['files']), dict(data['provenance']))
            if LITERT in record.files and all(isinstance(each, str) for each in record.files.values()):
                return record
        except (KeyError, TypeError, ValueError):
            pass
        raise UsageError(f'{location} is damaged: it does not describe a policy; {_ANOTHER}')

    def write(self, path: pathlib.Path) -> None:
        write_json(path, dataclasses.asdict(self))

    def files_under(self, folder: str) -> dict[str, str]:
        return {name.partition('/')[2]: sha for name, sha in self.files.items() if name.startswith(f'{folder}/')}


def read_json(location: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads a file from `write_json`, if this version of pixelroll can."""
    try:
        data = json.loads(_read(location))
    except (json.JSONDecodeError, UnicodeDecodeError):
        data = None
    if not isinstance(data, dict) or not isinstance(version := data.pop('format_version', None), int):
        raise UsageError(f'{location} is damaged, or was not written by `pixelroll train`; {_ANOTHER}')
    require(
        version <= FORMAT_VERSION,
        f'{location} has format version {version}, and this pixelroll reads up to {FORMAT_VERSION}; upgrade pixelroll.',
    )
    return data


def write_json(path: pathlib.Path, data: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f'.{path.name}.partial')
    partial.write_text(json.dumps({'format_version': FORMAT_VERSION, **data}, indent=1) + '\n')
    partial.replace(path)


def read_verified(location: str | os.PathLike[str], digest: str) -> bytes:
    content = _read(location)
    require(
        hashlib.sha256(content).hexdigest() == digest,
        f'{location} is damaged: its SHA-256 is not the one in its {RECORD}; {_ANOTHER}',
    )
    return content


def digests(folder: pathlib.Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob('*') if path.is_file())
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def folder_of(run: str | os.PathLike[str], step: int) -> str:
    return f'{os.fspath(run)}/{CHECKPOINTS}/{step}'


def steps_of(run: str | os.PathLike[str]) -> list[int]:
    """The steps of a run's whole checkpoints, in order. One that is being written has a name that is no number."""
    folder = f'{os.fspath(run)}/{CHECKPOINTS}'
    if not exists(folder):
        return []
    paths = _ask(folder, 'ls', detail=False) if remote.is_url(folder) else os.listdir(folder)
    names = (posixpath.basename(path.rstrip('/')) for path in paths)
    return sorted(int(name) for name in names if name.isdecimal())


def exists(location: str) -> bool:
    return _ask(location, 'exists') if remote.is_url(location) else os.path.exists(location)


def _read(location: str | os.PathLike[str]) -> bytes:
    location = os.fspath(location)
    require(exists(location), f'{location} is missing; {_ANOTHER}')
    try:
        return _ask(location, 'cat_file') if remote.is_url(location) else pathlib.Path(location).read_bytes()
    except OSError as error:
        raise UsageError(f'Cannot read {location} ({error.strerror}); {_ANOTHER}') from error


def _ask(url: str, method: str, **options: Any) -> Any:
    fs, path = remote.filesystem(url)
    try:
        return getattr(fs, method)(path, **options)
    except Exception as error:  # Each store's client has its own family of errors.
        raise PixelrollError(f'Cannot reach {url} ({error}); check the connection and credentials.') from error
