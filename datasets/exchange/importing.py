"""`import`: reads another tool's files twice, first to check all of them and then to write the dataset."""

import collections
import dataclasses
import hashlib
import itertools
import pathlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...datagen import remote
from ...datagen.config import EnvConfig
from ...datagen.episode import Episode
from ...datagen.errors import DataError, require
from ...datagen.progress import Progress
from ...datagen.tasks import CONTROL_STEPS
from .. import checks, lifecycle
from ..appender import Appender
from ..folder import sha256_of
from ..origin import Origin
from ..output import Output
from ..schema import Schema
from ..spec import action_spec
from ..store import Store
from . import conversion, detection, pickles
from .raw import Notes, Raw, blaming

_SHARD_STEPS = 5000


class _Survey(NamedTuple):
    notes: tuple[str, ...]
    episodes: int
    schema: Schema  # With the metadata that every episode has.
    num_actions: int | None


def import_files(
    paths: Sequence[str], format: str | None, keep_last_step: bool, env: EnvConfig | None, output: Output
) -> Store:
    """Returns the new dataset. Nothing is written unless every file can be imported.

    Args:
        env: where the episodes were played, if the user knows.
    """
    roots, folder = [remote.local_copy(path) for path in paths], output.folder()
    source = detection.detect(roots, format, keep_last_step)
    for file in source.all_files():
        inside = file.resolve().is_relative_to(remote.real(folder.location))
        require(not inside, f'That would write over the source, {file}; choose another --name or --save_dir.')
        if env and (name := pickles.SCRIPT_NAME.fullmatch(file.name)) and '-' in name['env']:
            require(f'-{env.task.key}-' in f'-{name["env"]}-', f'{file} is not of {env.env_name}; correct --env_name.')
    notes, total, schema, num_actions = _survey(source, env, output)
    origin = Origin(
        'import', roots[0].name, _digest(source.all_files()), source.format, notes, num_actions, keep_last_step
    )
    manifest = output.manifest(schema, _fitted(env, schema), origin=origin)

    store = lifecycle.begin(folder, manifest, output.overwrite)
    if store.manifest.complete and not lifecycle.missing(store, store.places()):
        return lifecycle.finish(store)[0]
    appender = Appender(folder, manifest)
    with Progress(total, 'episodes', f'importing {output.name}') as progress:

        def placed() -> Iterator[tuple[tuple[str, int], Episode]]:
            steps: dict[str, int] = collections.Counter()
            for count, (raw, episode) in enumerate(_episodes(source, env, output, Notes()), 1):
                kept = {name: episode.metadata[name] for name in schema.metadata}
                yield (raw.split, steps[raw.split] // _SHARD_STEPS), dataclasses.replace(episode, metadata=kept)
                steps[raw.split] += len(episode)
                progress.update_to(count)

        for (split, _), group in itertools.groupby(placed(), lambda pair: pair[0]):
            appender.append((episode for _, episode in group), split)
    return appender.finish()


def _episodes(
    source: detection.Source, env: EnvConfig | None, output: Output, notes: Notes
) -> Iterator[tuple[Raw, Episode]]:
    counts: dict[str, int] = collections.Counter()
    for raw in source.read(source.files, notes):
        if not len(raw.action):
            notes['An episode with no steps was left out'] += 1
            continue
        with blaming(raw.file):
            episode = conversion.to_episode(raw, counts[raw.split], env, output.n_step, output.discount, notes)
        yield raw, episode
        counts[raw.split] += 1


def _survey(source: detection.Source, env: EnvConfig | None, output: Output) -> _Survey:
    notes, total, common, longest, num_actions, named = Notes(), 0, None, 0, 0, set()
    numbers = {file: number for number, file in enumerate(source.files)}
    with Progress(len(numbers), 'files', 'checking') as progress:
        for raw, episode in _episodes(source, env, output, notes):
            with blaming(raw.file):
                schema = Schema.of_episode(episode)
                common = common or schema
                if differing := sorted({name for name, _ in schema.columns.items() ^ common.columns.items()}):
                    raise ValueError(f'its {differing[0]} is not of the type and shape that {source.files[0]} has')
                if fault := checks.first_fault(episode, output.manifest(schema, None)):
                    raise ValueError(f'in episode {episode.metadata["episode_id"]}, {fault}')
            common = Schema(common.columns, dict(sorted(common.metadata.items() & schema.metadata.items())))
            total, longest = total + 1, max(longest, len(episode))
            num_actions, named = max(num_actions, raw.num_actions or 0), named | schema.metadata.keys()
            progress.update_to(numbers[raw.file or source.files[0]], f'{total:,} episodes')
    if common is None:
        raise DataError(f'{source.files[0]} holds no episodes; check the path.')
    lacking = [name for name in ('log_prob', 'physics') if name not in common.columns]
    lacking += [name for name in ('seed', 'policy') if name not in named]
    for name in sorted(named - common.metadata.keys()):
        notes[f'Only some episodes have a {name}, so it was left out'] = 1
    if env and env.task.suite == 'dmc':
        _check_length(env, longest, notes)
    lines = [f'The source has no {", ".join(lacking)}.'] if lacking else []
    lines += [f'{note}{f" ({count:,} times)" if count > 1 else ""}.' for note, count in notes.items()]
    return _Survey(tuple(lines), total, common, num_actions or None)


def _check_length(env: EnvConfig, longest: int, notes: Notes) -> None:
    found = f'Episodes have up to {longest} steps, where action_repeat={env.action_repeat} makes {env.max_steps}'
    require(longest <= env.max_steps, f'{found}; give --action_repeat, perhaps {max(1, CONTROL_STEPS // longest)}.')
    if longest < env.max_steps:
        notes[f'{found}. Unless they were cut short, import again with the right --action_repeat'] = 1


def _fitted(env: EnvConfig | None, schema: Schema) -> EnvConfig | None:
    """The environment, with the frames that the source has."""
    if env is None:
        return None
    spec, action = action_spec(env), schema.columns['action']
    require(
        (spec.shape, spec.dtype.name) == (action.shape, action.dtype),
        f'{env.env_name} takes actions of {spec.dtype}{list(spec.shape)}, and the source has '
        f'{action.dtype}{list(action.shape)}; choose another --env_name, or leave it out.',
    )
    if frames := schema.columns.get('observation/pixels'):
        require(frames.shape[0] == frames.shape[1], "The source's frames are not square; leave --env_name out.")
        return dataclasses.replace(env, obs_type='pixels', image_size=frames.shape[0])
    return dataclasses.replace(env, obs_type='state')


def _digest(files: Sequence[pathlib.Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open('rb') as file:
            digest.update(sha256_of(file).encode())
    return digest.hexdigest()
