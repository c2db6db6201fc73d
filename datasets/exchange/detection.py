"""Detects which tool wrote the files at a path, and chooses the reader for them."""

import collections
import contextlib
import dataclasses
import json
import pathlib
from collections.abc import Iterator, Sequence

import h5py

from ...datagen.core import file_order
from ...datagen.core.errors import UsageError, require, require_choice
from ..metadata import manifest as manifests
from . import (
    dreamer_chunks,
    episode_files,
    gen_dgrl,
    minari,
    minari_storage,
    npz_arrays,
    pickles,
    rlds,
    steps,
    tf_agents,
    transitions,
    vd4rl,
)
from .source_episode import Reader, UnknownLayoutError, naming_file

READERS: dict[str, Reader] = {
    'dreamer': episode_files.read,
    'dreamerv3': dreamer_chunks.read,
    'exorl': episode_files.read,
    'gen_dgrl': gen_dgrl.read,
    'd4rl': transitions.read,
    'transitions': transitions.read,
    'vd4rl': vd4rl.read,
    'minari': minari.read,
    'rlds': rlds.read,
    'tf_agents': tf_agents.read,
    'softlearning': pickles.read_softlearning,
    'make_dataset': pickles.read_make_dataset,
}


@dataclasses.dataclass(frozen=True)
class Source:
    """The files of one import.

    Attributes:
        format: their format, a key of `READERS`.
        files: the files that the reader takes, in natural order.
        read: the format's reader.
    """

    format: str
    files: tuple[pathlib.Path, ...]
    read: Reader

    def all_files(self) -> list[pathlib.Path]:
        """Returns every file that the import reads. For RLDS and Minari, `files` has only each dataset's main file."""
        if self.format == 'minari':
            return [each for file in self.files for each in minari_storage.files_of(file)]
        if self.format != 'rlds':
            return list(self.files)
        return [each for file in self.files for each in file_order.entries(file.parent) if each.is_file()]


def detect(roots: Sequence[pathlib.Path], format: str | None = None) -> Source:
    """Searches files and folders for datasets of other tools, and returns their files and format.

    Args:
        roots: the files and folders that the user gave. Each may hold one dataset.
        format: if given, files of other formats and of unknown layouts are ignored.

    Raises:
        UsageError: a root is missing, empty or holds several datasets, or the files are of several formats.
        DataError: a file is damaged or has an unknown layout.
    """
    if format is not None:
        require_choice('source_format', format, READERS)
    found: dict[str, list[pathlib.Path]] = collections.defaultdict(list)
    for root in roots:
        require(root.exists(), f'{root} does not exist; check the path.')
        here = [(kind, file) for kind, file in _search(root, strict=format is None) if format in (None, kind)]
        require(here, f'{root} holds no files of {format or ", ".join(READERS)}; check the path.')
        folders = sorted({_dataset_of(kind, file) for kind, file in here})
        require(
            len(folders) < 2,
            f'{root} holds several datasets, such as {" and ".join(folders[:2])}; give one, or each to merge.',
        )
        for kind, file in here:
            found[kind].append(file)
    if len(found) > 1:
        kinds = ' and '.join(f'{kind} ({files[0]})' for kind, files in found.items())
        raise UsageError(f'The format is ambiguous: there are files of {kinds}; choose one with `source_format`.')
    ((kind, files),) = found.items()
    return Source(kind, tuple(dict.fromkeys(files)), READERS[kind])


def _dataset_of(kind: str, file: pathlib.Path) -> str:
    """Returns a key that all files of one dataset share: usually their folder."""
    if name := steps.SCRIPT_NAME.fullmatch(file.name):  # That script writes all its runs into one folder.
        return f'{file.with_name(name["run"])}*'
    return str(file.parents[kind == 'softlearning' and file.parent.name.startswith('checkpoint')])


def _search(
    path: pathlib.Path, strict: bool, inside: tuple[pathlib.Path, ...] = ()
) -> Iterator[tuple[str, pathlib.Path]]:
    """Yields the format and path of each data file at or below `path`.

    Args:
        path: a file or a folder.
        strict: an intact file of an unknown layout is an error. Otherwise it is skipped.
        inside: the folders that the search has entered to reach `path`.
    """
    if not path.is_dir():
        path = path.with_suffix('') if path.suffix == tf_agents.SPEC_SUFFIX and not inside else path
        kind = None
        with naming_file(path), contextlib.suppress(*() if strict else (UnknownLayoutError,)):
            kind = _format_of(path, asked_for=not inside)
        if kind:
            yield kind, path
    elif (path / manifests.FILE_NAME).exists() and _is_pixelroll_dataset(path) and not (path / rlds.INFO_FILE).exists():
        require(len(inside) > 1, f'{path} is a pixelroll dataset already; open it with datasets.load.')
    elif (path / rlds.INFO_FILE).exists():
        if len(inside) <= 1 or not _is_pixelroll_dataset(path):  # An earlier import may lie below its source.
            yield 'rlds', path / rlds.INFO_FILE
    elif minari_storage.is_table_dataset(path / minari_storage.METADATA_FILE):
        yield 'minari', path / minari_storage.METADATA_FILE
    elif path.resolve() not in inside:  # Not a link back up the tree.
        for entry in file_order.entries(path):
            yield from _search(entry, strict, (*inside, path.resolve()))


def _format_of(path: pathlib.Path, asked_for: bool) -> str | None:
    """Returns a file's format, or None if it holds no data. `asked_for` means that the user named this very file."""
    suffix = path.suffix.lower()
    if path.with_name(path.name + tf_agents.SPEC_SUFFIX).exists():
        return 'tf_agents'
    if suffix == '.npz':
        return _format_of_npz(path)
    if suffix in ('.hdf5', '.h5'):
        return _format_of_hdf5(path)
    if suffix == '.npy':
        return 'make_dataset'
    if path.name.endswith(('.pkl', '.pkl.gz', '.pickle')) and (asked_for or pickles.is_gzipped(path)):
        return 'softlearning'
    if '.tfrecord' in path.name and suffix != tf_agents.SPEC_SUFFIX:
        raise ValueError(f'it has no {path.name}{tf_agents.SPEC_SUFFIX} or {rlds.INFO_FILE} beside it to describe it')
    if minari_storage.is_table_dataset(path):
        return 'minari'
    if asked_for and path.name == rlds.INFO_FILE:
        return 'rlds'
    return None


def _format_of_npz(path: pathlib.Path) -> str:
    with npz_arrays.opened(path) as file:
        keys = set(file.files)
        if keys >= transitions.D4RL_KEYS:
            return 'd4rl'
        if transitions.is_table(file):
            return 'transitions'
    if {'observations', 'actions', 'rewards'} <= keys:
        return 'gen_dgrl'
    if {'action', 'reward'} <= keys and 'episode_length' not in keys:
        if dreamer_chunks.NAME.fullmatch(path.stem):
            return 'dreamerv3'
        return 'exorl' if 'observation' in keys else 'dreamer'
    raise UnknownLayoutError(keys)


def _format_of_hdf5(path: pathlib.Path) -> str:
    with h5py.File(path, 'r') as file:
        keys = set(file)
        if keys >= transitions.D4RL_KEYS:
            return 'd4rl'
        if transitions.is_table(file):
            return 'transitions'
    if keys >= vd4rl.KEYS:
        return 'vd4rl'
    if 'episode_0' in keys:
        return 'minari'
    raise UnknownLayoutError(keys)


def _is_pixelroll_dataset(folder: pathlib.Path) -> bool:
    """Returns whether the folder has a pixelroll manifest."""
    try:
        return 'format_version' in json.loads((folder / manifests.FILE_NAME).read_bytes())
    except (OSError, ValueError, TypeError):
        return False
