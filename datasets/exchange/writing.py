"""`datasets.write`: stores a program's own episodes as a dataset."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from ...datagen.core.config import EnvConfig
from ...datagen.core.episode import Episode
from ...datagen.core.errors import UsageError, require, require_int
from ...datagen.core.progress import Progress
from ...datagen.envs.registry import resolve_config
from ..metadata import checks
from ..metadata.manifest import Manifest
from ..metadata.origin import Origin
from ..metadata.schema import Schema
from ..reading import reader
from ..reading.reader import Dataset
from ..reading.spec import fit_env
from ..storage import normalization, stream
from ..storage.output import Output


def write(
    episodes: Iterable[Episode],
    *,
    name: str,
    save_dir: str | os.PathLike[str],
    test: Iterable[Episode] = (),
    format: str = 'tfrecord',
    compression: str | None = None,
    n_step_returns: int | None = None,
    discount: float | None = None,
    episodes_per_shard: int | None = None,
    overwrite: bool = False,
    env_name: str | None = None,
    env_options: dict[str, Any] | None = None,
) -> Dataset:
    """Stores episodes as the dataset `<save_dir>/<name>`, and returns its training split.

    Episodes are checked and written one at a time, so a generator may yield more than fits in memory. All must have
    the arrays and metadata keys of the first. What is stored differs from what is given in these ways:

    - Each split's episodes get the ids 0, 1, 2 and so on.
    - `n_step_return` and `n_step_discount` are computed from the rewards, so an episode may give None for both.
    - Floats become float32, except `physics`, which is float64. Integers become int32, except uint8 observations.
    - Metadata values must be int, bool or str. `final_observation_valid` is True unless it is given.

    Written episodes cannot be replayed or re-rendered. To store a selection from a dataset so that they can, use
    `merge`.

    Args:
        episodes: the training split. A `Dataset`, or a selection from one, also supplies the defaults of
            `n_step_returns` and `discount` and, if it is a training split, its environment.
        name: lower-case letters, digits and underscores.
        save_dir: a folder or an fsspec URL.
        test: the test split, if there is one.
        format: 'tfrecord', which `tfds.load` reads too, or 'numpy', which is faster to sample from.
        compression: for numpy shards, 'zstd' (the default) or 'none'.
        n_step_returns: how many rewards each `n_step_return` sums; by default 1.
        discount: the gamma of the n-step fields; by default 0.99.
        episodes_per_shard: by default a shard ends at 5,000 steps or 256 MiB.
        overwrite: replace a dataset of that name. It stays whole until the new one is complete, so `episodes` may
            be read from it.
        env_name: the environment that the episodes come from. `Dataset.make_env` and offline training need one.
        env_options: where that environment differs from its defaults, such as `{'action_repeat': 4}`.

    Raises:
        UsageError: the name is taken, there are no episodes, or an episode is malformed. The message names the episode
            and the field. Shards that were finished by then can be read with `load(..., partial=True)`.
    """
    require(
        isinstance(episodes, Iterable), f'`episodes` must be an iterable of Episode; got {type(episodes).__name__}.'
    )
    require(isinstance(test, Iterable), f'`test` must be an iterable of Episode; got {type(test).__name__}.')
    require(env_name or not env_options, '`env_options` needs `env_name`.')
    if episodes_per_shard is not None:
        require_int('episodes_per_shard', episodes_per_shard, 1)
    source = reader.store_of(episodes).manifest if isinstance(episodes, Dataset) else None
    if n_step_returns is None:
        n_step_returns = source.n_step if source else Output.n_step
    if discount is None:
        discount = source.discount if source else Output.discount
    require_int('n_step_returns', n_step_returns, 1)
    output = Output(os.fspath(save_dir), name, format, compression, int(n_step_returns), discount, overwrite)
    output = dataclasses.replace(output, discount=float(discount))  # JSON has no numpy scalars.
    stream.require_free(output)
    env = resolve_config(env_name, **env_options or {}) if env_name else None

    train = _normalized(episodes, 'episodes', output)
    first = next(train, None)
    if first is None:
        raise UsageError('`episodes` is empty, and a dataset needs at least one episode.')
    manifest = _manifest(episodes, normalization.schema_of(first), env, output)
    total = len(episodes) + len(test) if isinstance(episodes, Sized) and isinstance(test, Sized) else None
    with Progress(total, 'episodes', f'writing {name}') as progress:
        done = itertools.count(1)

        def counted(checked: Iterable[Episode]) -> Iterator[Episode]:
            for episode in checked:
                yield episode
                progress.update_to(next(done))

        splits = {
            'train': counted(_checked(itertools.chain([first], train), 'episodes', manifest, output)),
            'test': counted(_checked(_normalized(test, 'test', output), 'test', manifest, output)),
        }
        store = stream.write(output, manifest, splits, episodes_per_shard)
    return reader.load(store.folder.location)


def _manifest(episodes: Iterable[Episode], schema: Schema, env: EnvConfig | None, output: Output) -> Manifest:
    """Returns the new dataset's manifest. `schema` is the first episode's, and `env` is the one the caller named."""
    origin = Origin('write', name='', digest='')
    manifest = output.manifest(schema, env and fit_env(env, schema), origin=origin)
    if not isinstance(episodes, Dataset):
        return manifest
    source = reader.store_of(episodes).manifest
    # The first episode cannot show that a later one's seed is None or very large, but the source's schema does.
    schema = dataclasses.replace(schema, metadata=source.schema.metadata)
    if source.origin:
        origin = dataclasses.replace(origin, num_actions=source.origin.num_actions)
    manifest = dataclasses.replace(manifest, schema=schema, origin=origin, mask_labels=source.mask_labels)
    if env or episodes.split != 'train':  # A test split has other levels and backgrounds than its `env` trains on.
        return manifest
    return dataclasses.replace(manifest, env=source.env, provenance=source.provenance)


def _normalized(episodes: Iterable[Episode], argument: str, output: Output) -> Iterator[Episode]:
    for index, episode in enumerate(episodes):
        try:
            if not isinstance(episode, Episode):
                raise ValueError(f'it is a {type(episode).__name__}, not an Episode')
            normalized = normalization.normalize(episode, index, output.n_step, output.discount)
        except ValueError as error:
            raise _refusal(argument, index, str(error)) from None
        yield normalized


def _checked(episodes: Iterable[Episode], argument: str, manifest: Manifest, output: Output) -> Iterator[Episode]:
    for index, episode in enumerate(episodes):
        try:
            normalization.check_schema(episode, manifest.schema)
        except ValueError as error:
            raise _refusal(argument, index, str(error)) from None
        if problem := checks.first_problem(episode, manifest):
            raise _refusal(argument, index, problem)
        if problem := output.shard_format.size_problem(manifest.schema, len(episode)):
            raise _refusal(argument, index, f"{problem}; use `format='numpy'`")
        if manifest.env and len(episode) > manifest.env.max_steps:
            raise _refusal(
                argument,
                index,
                f'it has {len(episode)} steps, but {manifest.env.env_name} stops after {manifest.env.max_steps}; '
                'correct `env_name` or `env_options`',
            )
        yield episode


def _refusal(argument: str, index: int, problem: str) -> UsageError:
    return UsageError(f'Episode {index} of `{argument}` cannot be stored: {problem}.')
