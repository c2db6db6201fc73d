"""Plans a merged dataset before anything is written: its sources' names, its shards and its manifest."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...datagen.core.errors import require
from .. import formats
from ..metadata.manifest import SPLITS, Manifest
from ..metadata.origin import Origin, Part
from ..metadata.plan import MAX_SHARDS
from ..metadata.source import SOURCE_METADATA, Source
from ..reading import reader
from ..storage.appender import SHARD_BYTES, SHARD_STEPS
from ..storage.output import Output
from . import merge_fit
from .merge_selection import Input

_SPLIT_WORDS = {'train': 'training', 'test': 'test'}


@dataclasses.dataclass(frozen=True)
class MergePlan:
    """What a merge writes. Each split holds the taken episodes of its inputs, in order.

    Attributes:
        manifest: the new dataset's, with no shards yet.
        parts: the size of each shard.
        machines: for each of `parts`, the machine that made its episodes.
        source_names: for each input, the new name of each source that gives episodes, by its name in that input.
    """

    manifest: Manifest
    parts: Sequence[Part]
    machines: Sequence[str]
    source_names: Sequence[Mapping[str, str]]


def plan(
    inputs: Sequence[Input], manifests: Mapping[str, Manifest], output: Output, episodes_per_shard: int | None
) -> MergePlan:
    """Returns the plan for merging the inputs' taken episodes.

    Args:
        inputs: those of the training split come first.
        manifests: the manifest of each dataset, by its path. They fit together.
        output: where the merge goes, and in what form.
        episodes_per_shard: None ends a shard by its size.
    """
    schema = merge_fit.merged_schema(manifests)
    longest = max(int(reader.table_of(each.dataset).lengths[each.taken].max(initial=0)) for each in inputs)
    formats.require_fits(output.shard_format, schema, longest, "give `format='numpy'`")
    step_bytes = sum(column.row_bytes for column in schema.columns.values())
    max_steps = min(SHARD_STEPS, max(1, SHARD_BYTES // step_bytes))
    shards = [shard for split in SPLITS for shard in _shards(inputs, split, episodes_per_shard, max_steps)]
    require(len(shards) <= MAX_SHARDS, f'That makes over {MAX_SHARDS:,} shards; raise `episodes_per_shard`.')
    parts = tuple(part for part, _ in shards)

    sources, source_names = _name_sources(inputs)
    everything = list(manifests.values())
    origin = Origin(
        'merge',
        name=' + '.join(source.name for source in sources),
        digest=_digest(inputs, source_names, parts),
        notes=tuple(_notes(inputs)),
        num_actions=next(filter(None, map(merge_fit.num_actions, everything)), None),
        parts=parts,
        sources=sources,
    )
    # Where a dataset has a test split, its environment says so, and so keeps that split's backgrounds apart.
    env = next((each.env for each in everything if each.env and each.env.split), everything[0].env)
    provenance = next((each.provenance for each in everything if each.provenance), None)
    manifest = output.manifest(schema, env, provenance=provenance, origin=origin, mask_labels=everything[0].mask_labels)
    return MergePlan(manifest, parts, [machine for _, machine in shards], source_names)


def _shards(
    inputs: Sequence[Input], split: str, episodes_per_shard: int | None, max_steps: int
) -> Iterator[tuple[Part, str]]:
    """Yields the size and the machine of each shard of one split.

    A shard records one machine, which tells `verify` how exactly its episodes must replay. So a shard also ends where
    the episodes' machine changes.
    """
    index = episodes = steps = 0
    current = ''
    for each in inputs:
        if each.dataset.split != split:
            continue
        lengths = reader.table_of(each.dataset).lengths
        stored_in = reader.shards_of(each.dataset)
        for position in np.flatnonzero(each.taken).tolist():
            machine = stored_in[position].machine
            full = episodes == episodes_per_shard if episodes_per_shard else steps >= max_steps
            if episodes and (full or machine != current):
                yield Part(split, index, episodes, steps), current
                index += 1
                episodes = steps = 0
            current = machine
            episodes += 1
            steps += int(lengths[position])
    if episodes:
        yield Part(split, index, episodes, steps), current


def _name_sources(inputs: Sequence[Input]) -> tuple[tuple[Source, ...], list[dict[str, str]]]:
    """Returns the sources that give episodes, under distinct names, and `MergePlan.source_names`."""
    named: dict[Source, Source] = {}  # By the source without its name, since two inputs may call it differently.
    names_in_use = set()
    source_names = []
    for each in inputs:
        given = {source.name: source for _, source, _ in each.origins()}
        renamed = {}
        for old_name, source in given.items():
            nameless = dataclasses.replace(source, name='')
            if nameless not in named:
                name = wanted = old_name if each.manifest.is_merged else each.name
                count = 1
                while name in names_in_use:
                    count += 1
                    name = f'{wanted}_{count}'
                names_in_use.add(name)
                named[nameless] = dataclasses.replace(source, name=name)
            renamed[old_name] = named[nameless].name
        source_names.append(renamed)
    return tuple(named.values()), source_names


def _digest(inputs: Sequence[Input], source_names: Sequence[Mapping[str, str]], parts: Sequence[Part]) -> str:
    """Returns a digest of which episodes go into which shard, so that only the same merge can resume this one."""
    digest = hashlib.sha256(json.dumps([dataclasses.astuple(part) for part in parts]).encode())
    for each, names in zip(inputs, source_names, strict=True):
        ids = reader.table_of(each.dataset).ids[each.taken].tolist()
        digest.update(json.dumps([each.manifest.content_digest, each.dataset.split, names, ids]).encode())
    return digest.hexdigest()


def _notes(inputs: Sequence[Input]) -> Iterator[str]:
    """Yields what each input gave, the notes of those that were imported, and any metadata that was replaced."""
    for each in inputs:
        note = f'{each.name} gave {each.taken.sum():,} of {each.offered:,} {_SPLIT_WORDS[each.dataset.split]} episodes.'
        yield f'{note} An earlier dataset already gave {each.duplicates:,} of the others.' if each.duplicates else note
        if each.dataset.split != 'train' or not each.taken.any():
            continue
        manifest = each.manifest
        if manifest.origin and manifest.origin.command == 'import':
            yield from (f'{each.name}: {line}' for line in manifest.origin.notes)
        if not manifest.is_merged and (names := sorted(SOURCE_METADATA.keys() & manifest.schema.metadata.keys())):
            yield f'{each.name}: the merge replaced its metadata {" and ".join(names)}.'
