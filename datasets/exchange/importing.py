"""Imports another tool's files as a dataset. It reads them twice: first to check them all, then to write."""

import collections
import dataclasses
import hashlib
import itertools
import pathlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...datagen.core import paths as locations
from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from ...datagen.core.errors import DataError, require
from ...datagen.core.progress import Progress
from ..metadata import checks
from ..metadata.manifest import Manifest
from ..metadata.origin import Origin
from ..metadata.schema import DECIMAL, Schema
from ..reading.spec import fit_env
from ..storage import lifecycle
from ..storage.appender import Appender
from ..storage.folder import sha256_of
from ..storage.output import Output
from ..storage.store import Store
from . import conversion, detection, steps
from .hints import Hints
from .source_episode import AmbiguousError, Notes, SourceEpisode, naming_file, split_at_terminations

VERSION = 3  # Raise it when the same files give other episodes, so that a repeated import does not keep the old ones.
_SHARD_STEPS = 5000


class _Survey(NamedTuple):
    """What the checking pass learned about the source. `longest` is the longest episode's length in steps."""

    notes: Notes
    episodes: int
    longest: int
    schema: Schema
    num_actions: int | None


def import_files(
    paths: Sequence[str],
    format: str | None,
    hints: Hints,
    env: EnvConfig | None,
    output: Output,
    repeat_given: bool = False,
    check: Callable[[Manifest], None] | None = None,
) -> Store:
    """Converts another tool's files into a dataset, and returns it. Nothing is written unless every file is valid.

    Args:
        paths: the source's files, folders or URLs. They are never changed.
        format: which tool's files to take, if `paths` hold several formats. None detects it.
        hints: how to read ambiguous files.
        env: the environment that the episodes were collected in, if the user named one.
        output: where and how to store the dataset.
        repeat_given: the user stated `env.action_repeat`, rather than leaving the domain's default.
        check: called with the new dataset's manifest before anything is written. It may raise to refuse the import.
    """
    roots = [locations.local_copy(path) for path in paths]
    folder = output.folder()
    source = detection.detect(roots, format)
    hints.check_apply_to(source.format)
    for file in source.all_files():
        inside = file.resolve().is_relative_to(locations.real(folder.location))
        require(not inside, f'That would write over the source, {file}; choose another `name` or `save_dir`.')
        if env and (name := steps.SCRIPT_NAME.fullmatch(file.name)) and '-' in name['env']:
            require(f'-{env.task.key}-' in f'-{name["env"]}-', f'{file} is not of {env.env_name}; correct `env_name`.')
    survey = _survey(source, hints, env, output)
    if env and env.task.fixed_length:
        _check_length(env, survey.longest, repeat_given, survey.notes)
    origin = Origin(
        'import',
        roots[0].name,
        _digest(source.all_files()),
        source.format,
        tuple(f'{note}{f" ({count:,} times)" if count > 1 else ""}.' for note, count in survey.notes.items()),
        survey.num_actions,
        hints=hints.flags(),
        importer_version=VERSION,
    )
    manifest = output.manifest(survey.schema, env and fit_env(env, survey.schema), origin=origin)
    if check:
        check(manifest)

    store = lifecycle.begin(folder, manifest, output.overwrite)
    if store.manifest.complete and not lifecycle.missing(store, store.shard_ids()):
        return lifecycle.finish(store)[0]
    try:
        appender = Appender(store.folder, manifest)
        _write(_episodes(source, hints, env, output, Notes()), survey, appender, output.name)
    except BaseException:
        lifecycle.abandon(store)
        raise
    return appender.finish()


def _write(episodes: Iterator[tuple[SourceEpisode, Episode]], survey: _Survey, appender: Appender, name: str) -> None:
    """Appends the episodes to the dataset, starting a new shard about every `_SHARD_STEPS` steps of each split."""
    with Progress(survey.episodes, 'episodes', f'importing {name}') as progress:

        def with_shard_ids() -> Iterator[tuple[tuple[str, int], Episode]]:
            written: dict[str, int] = collections.Counter()
            for count, (original, episode) in enumerate(episodes, 1):
                metadata = {
                    key: episode.metadata.get(key, '' if kind == 'str' else None)
                    for key, kind in survey.schema.metadata.items()
                }
                yield (
                    (original.split, written[original.split] // _SHARD_STEPS),
                    dataclasses.replace(episode, metadata=metadata),
                )
                written[original.split] += len(episode)
                progress.update_to(count)

        for (split, _), group in itertools.groupby(with_shard_ids(), lambda pair: pair[0]):
            appender.append((episode for _, episode in group), split)


def _episodes(
    source: detection.Source, hints: Hints, env: EnvConfig | None, output: Output, notes: Notes
) -> Iterator[tuple[SourceEpisode, Episode]]:
    """Yields each episode of the source, both as it was read and converted."""
    counts: dict[str, int] = collections.Counter()
    for whole in source.read(source.files, hints, notes):
        if not len(whole.action):
            notes['An episode with no steps was left out'] += 1
            continue
        for original in split_at_terminations(_with_hints(whole, hints), notes):
            with naming_file(original.file):
                episode = conversion.to_episode(
                    original, counts[original.split], env, output.n_step, output.discount, notes
                )
            yield original, episode
            counts[original.split] += 1


def _with_hints(original: SourceEpisode, hints: Hints) -> SourceEpisode:
    """Returns the episode without the skipped observations, and with `hints.episode_end` applied if its end is open."""
    skipped = hints.skip_observations or ()
    for name in skipped:
        known = ', '.join(original.observation)
        require(
            name in original.observation, f'{original.file} has no observation {name} to skip; choose from {known}.'
        )
    observation = {key: rows for key, rows in original.observation.items() if key not in skipped}
    terminated = original.terminated
    if terminated is None and hints.episode_end:
        terminated = hints.episode_end == 'terminated'
    return dataclasses.replace(original, observation=observation, terminated=terminated)


def _survey(source: detection.Source, hints: Hints, env: EnvConfig | None, output: Output) -> _Survey:
    """Converts and checks every episode, and finds the schema that holds them all."""
    notes = Notes()
    columns = None
    metadata: list[Mapping[str, Any]] = []
    longest = num_actions = 0
    seen_files = set()
    with Progress(len(source.files), 'files', 'checking') as progress:
        for original, episode in _episodes(source, hints, env, output, notes):
            with naming_file(original.file):
                schema = Schema.of_episode(episode)
                columns = columns or schema.columns
                if differing := sorted({name for name, _ in schema.columns.items() ^ columns.items()}):
                    raise AmbiguousError(
                        f'its {differing[0]} is not of the type and shape that {source.files[0]} has',
                        'import them apart, or leave an observation out with `skip_observations`',
                    )
                if problem := checks.first_problem(episode, output.manifest(schema, None)):
                    raise ValueError(f'in episode {episode.metadata["episode_id"]}, {problem}')
            metadata.append(episode.metadata)
            longest = max(longest, len(episode))
            num_actions = max(num_actions, original.num_actions or 0)
            seen_files.add(original.file)
            progress.update_to(len(seen_files) - 1, f'{len(metadata):,} episodes')
    if columns is None:
        raise DataError(f'{source.files[0]} holds no episodes; check the path.')
    schema = Schema(columns, _metadata_types(metadata, notes))
    lacking = [name for name in ('log_prob', 'physics', 'seed', 'policy') if name not in columns | schema.metadata]
    if lacking:
        notes = Notes([f'The source has no {", ".join(lacking)}']) + notes
    return _Survey(notes, len(metadata), longest, schema, num_actions or None)


def _metadata_types(metadata: Sequence[Mapping[str, Any]], notes: Notes) -> dict[str, str]:
    """Returns the schema's type for each name in the episodes' metadata."""
    types = {}
    for name in sorted({name for each in metadata for name in each}):
        values = [each[name] for each in metadata if name in each]
        kind = type(values[0]).__name__
        partial = len(values) < len(metadata)
        if kind == 'bool' and partial:
            notes[f'Only some episodes have a {name}, so it was left out'] = 1
        elif kind == 'int' and (partial or not all(-(2**63) <= value < 2**63 for value in values)):
            types[name] = DECIMAL
        else:
            types[name] = kind
    return types


def _check_length(env: EnvConfig, longest: int, repeat_given: bool, notes: Notes) -> None:
    """Raises UsageError if the episodes' length implies a different action repeat from `env`'s."""
    found = f'Episodes have up to {longest} steps, where action_repeat={env.action_repeat} makes {env.max_steps}'
    likely_repeat = max(1, env.task.simulator_steps // longest)
    require(longest <= env.max_steps, f'{found}; give `action_repeat`, perhaps {likely_repeat}.')
    if longest < env.max_steps:
        other = conversion.repeat_for_length(longest, env.task.simulator_steps)
        require(
            repeat_given or other is None,
            f'{found}; give `action_repeat={other}`, or `action_repeat={env.action_repeat}` if they were cut short.',
        )
        notes[f'{found}, so they count as cut short'] = 1


def _digest(files: Sequence[pathlib.Path]) -> str:
    """Returns one SHA-256 digest of the files' contents, in the given order."""
    digest = hashlib.sha256()
    for path in files:
        with path.open('rb') as file:
            digest.update(sha256_of(file).encode())
    return digest.hexdigest()
