"""`manifest.json`: what a dataset is, and which shards it has.

A manifest is data only. It holds no path, and reading it imports no code that it names.
"""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from ...datagen.core import changes
from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import DataError, require, require_choice, require_int
from . import env_json, migration, typed_json
from .origin import Origin
from .plan import MAX_SHARDS, PURPOSES, Plan, ShardId
from .provenance import Provenance
from .schema import Column, Schema
from .source import SOURCE_EPISODE_ID, SOURCE_METADATA, SOURCE_NAME, Source

FORMAT_VERSION = 2
TFDS_VERSION = '1.0.0'  # The version folder of a user's own dataset.
CATALOG_VERSION = '2.0.0'  # Of a catalogue dataset in TFDS. Raise it when a name's data changes.
VERSION_FOLDERS = (CATALOG_VERSION, TFDS_VERSION)  # Where a dataset may lie, newest first.
FILE_NAME = 'manifest.json'
EXPORT_FILE_NAME = 'pixelroll_export.json'  # Holds the manifest in a Parquet export, which has no shards.
MAX_BYTES = 64 * 2**20
SPLITS = tuple(PURPOSES)


@dataclasses.dataclass(frozen=True)
class Shard:
    """One shard's entry in the manifest, in its completion marker or in a training checkpoint.

    Attributes:
        split: 'train' or 'test'.
        index: the shard's index within its split.
        episodes: how many episodes the shard holds.
        steps: how many steps those have in all.
        bytes: the file's size.
        sha256: the file's checksum.
        machine: `provenance.machine()` of the worker that wrote it.
        source: in a TFRecord copy, the checksum of the shard that it was made from.
        format_version: the version of the file's records. Version 1 did not write this field.
        upgraded_from: the file's checksum before `upgrade.py` rewrote it.
    """

    split: str
    index: int
    episodes: int
    steps: int
    bytes: int
    sha256: str
    machine: str
    source: str | None = None
    format_version: int = 1
    upgraded_from: str | None = None

    def __post_init__(self) -> None:
        require_choice("a shard's split", self.split, SPLITS)
        require_int("a shard's index", self.index, 0, MAX_SHARDS - 1)
        require(1 <= self.episodes <= self.steps <= self.bytes, f'shard {self.index} has impossible counts')
        require(re.fullmatch(r'[0-9a-f]{64}', self.sha256), f'shard {self.index} has no valid checksum')
        require_int("a shard's format_version", self.format_version, 1, FORMAT_VERSION)

    def has_checksum(self, sha256: str) -> bool:
        """Returns whether a file with this checksum is the shard. During an upgrade it may still be the old file."""
        return sha256 == self.sha256 or (self.format_version == 1 and sha256 == self.upgraded_from)

    @property
    def first_sha256(self) -> str:
        """The checksum as first written. It identifies the episodes, which an upgrade does not change."""
        return self.upgraded_from or self.sha256

    def fields(self) -> dict[str, Any]:
        """Returns the entry as JSON stores it, without the fields that are None."""
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def shard_id(self) -> ShardId:
        """The shard's split and index."""
        return self.split, self.index


@dataclasses.dataclass(frozen=True)
class Manifest:
    """Describes a dataset: its settings, how it was made, and its shards.

    Attributes:
        name: the dataset's name, which begins each shard's file name.
        format: the shard format's name.
        compression: how that format compresses frames.
        n_step: the length of the stored n-step returns.
        discount: their discount factor.
        schema: the arrays and metadata that every episode has.
        env: the environment. Imported or written data may have none.
        plan: which policy collects which episode, in which shard. Only `generate` makes one.
        provenance: the software that made the episodes. Imported or written data has none.
        origin: what `import`, `merge`, `rerender` or `datasets.write` made the dataset from.
        mask_labels: what each value of `segmentation` stands for.
        complete: whether every shard is written and listed. Until then, finished shards have completion markers.
        shards: the finished dataset's shards, by split and then by index.
        tfrecord_copies: the TFRecord shards that `package` made of a dataset in another format.
    """

    name: str
    format: str
    compression: str
    n_step: int
    discount: float
    schema: Schema
    env: EnvConfig | None = None
    plan: Plan | None = None
    provenance: Provenance | None = None
    origin: Origin | None = None
    mask_labels: tuple[str, ...] = ()
    complete: bool = False
    shards: tuple[Shard, ...] = ()
    tfrecord_copies: tuple[Shard, ...] = ()

    def __post_init__(self) -> None:
        check_settings(self.name, self.n_step, self.discount)
        require(self.env is None or self.env.background_dir is None, 'a manifest holds no background_dir')
        require(self.plan is None or (self.env and self.provenance), 'a plan needs its env and provenance')
        if self.plan and self.env:
            wanted = {key: Column(*picture) for key, picture in self.env.pictures.items()}
            keys = {'pixels', 'segmentation', *wanted}
            same = all(self.schema.columns.get(f'observation/{key}') == wanted.get(key) for key in keys)
            require(same, 'the stored frames are not those of its env')
        if self.is_merged:
            require(SOURCE_METADATA.items() <= self.schema.metadata.items(), 'its episodes do not name their sources')
        for shards in (self.shards, self.tfrecord_copies):
            require(len({shard.shard_id for shard in shards}) == len(shards), 'a shard is listed twice')
        require(all(map(self.is_planned, self.shards)), 'a shard does not have the planned counts')
        if self.complete:
            shard_ids = [(split, index) for split in SPLITS for index in range(len(self.split(split)))]
            require(self.shards and [shard.shard_id for shard in self.shards] == shard_ids, 'a shard is not listed')
            require(self.shard_ids() == shard_ids, 'a planned shard is not listed')
        if self.tfrecord_copies:
            in_order = [copy.shard_id for copy in self.tfrecord_copies] == [shard.shard_id for shard in self.shards]
            current = in_order and all(map(self.is_current_copy, self.tfrecord_copies))
            require(self.format != 'tfrecord' and current, 'the TFRecord copies do not match the shards')

    def split(self, split: str) -> list[Shard]:
        """Returns the listed shards of one split, in order."""
        return [shard for shard in self.shards if shard.split == split]

    def shard_ids(self) -> list[ShardId]:
        """Returns the ids of the shards that the finished dataset has, as far as those are known."""
        if self.plan:
            return self.plan.shard_ids()
        return list(self._parts) or [shard.shard_id for shard in self.shards]

    @property
    def command(self) -> str:
        """The name of the command that made the dataset."""
        return self.origin.command if self.origin else 'generate' if self.plan else 'train'

    @property
    def has_planned_shards(self) -> bool:
        """Whether the shards are known in advance, so that they can be written in any order, and resumed."""
        return self.command in ('generate', 'merge', 'rerender')

    @property
    def is_merged(self) -> bool:
        """Whether the dataset is a merge, or a re-rendering of one, so that each episode names its own source."""
        return bool(self.origin and self.origin.sources)

    @property
    def replayable(self) -> bool:
        """Whether pixelroll collected every episode, so that their seeds and actions reproduce them."""
        return bool(self.env) and all(source.replayable for source in self.sources)

    @functools.cached_property
    def sources(self) -> tuple[Source, ...]:
        """How the episodes were made: one entry for each source of a merge, and a single one for any other dataset."""
        origin = self.origin
        if origin is None:
            return (Source(self.name, self.content_digest, self.command, self.plan),)
        if not origin.sources:
            return (Source(self.name, self.content_digest, origin.command, origin.plan, origin.relabelled),)
        if origin.command == 'merge':
            return origin.sources
        return tuple(
            dataclasses.replace(source, command='rerender', relabelled=source.relabelled or origin.relabelled)
            for source in origin.sources
        )

    def source_of(self, metadata: Mapping[str, Any]) -> tuple[Source, int]:
        """Returns the source of the episode that has this metadata, and the id that the episode has in that source.

        Raises:
            DataError: the episode names a source that the manifest lacks.
        """
        if not self.is_merged:
            return self.sources[0], metadata['episode_id']
        source = self._sources_by_name.get(metadata[SOURCE_NAME])
        if source is None:
            raise DataError(
                f'Episode {metadata["episode_id"]} of {self.name} comes from {metadata[SOURCE_NAME]!r:.60}, which '
                f'{FILE_NAME} does not list as a source; restore that file.'
            )
        return source, metadata[SOURCE_EPISODE_ID]

    @functools.cached_property
    def _sources_by_name(self) -> dict[str, Source]:
        return {source.name: source for source in self.sources}

    def is_planned(self, shard: Shard) -> bool:
        """Returns whether the shard has the episodes and steps that this manifest asks for.

        The short last shard of a dataset that has since been extended does not.
        """
        if self.plan is None:
            return not self._parts or self._parts.get(shard.shard_id) == (shard.episodes, shard.steps)
        inside = shard.index < self.plan.num_shards(shard.split)
        return inside and self.plan.shard_target(*shard.shard_id).fits(shard.episodes, shard.steps)

    def is_current_copy(self, copy: Shard) -> bool:
        """Returns whether a TFRecord copy was made from the shard that is now listed under its id."""
        original = self._shards_by_id.get(copy.shard_id)
        found = (copy.source, copy.episodes, copy.steps)
        return original is not None and found == (original.sha256, original.episodes, original.steps)

    @functools.cached_property
    def _shards_by_id(self) -> dict[ShardId, Shard]:
        return {shard.shard_id: shard for shard in self.shards}

    @functools.cached_property
    def _parts(self) -> dict[ShardId, tuple[int, int]]:
        """The episodes and steps of each shard of a re-rendered or merged dataset."""
        parts = self.origin.parts if self.origin else ()
        return {(part.split, part.index): (part.episodes, part.steps) for part in parts}

    def recipe(self) -> dict[str, Any]:
        """Returns everything that decides the shards' content, except the dataset's size, as one flat dict.

        Completion markers hold its digest. So a key may never be renamed, and a new one must be left out wherever it
        has the value that older datasets imply.
        """
        recipe: dict[str, Any] = {'name': self.name, 'format': self.format, 'compression': self.compression}
        recipe |= {'n_step_returns': self.n_step, 'discount': self.discount}
        recipe |= self.env.options() if self.env else {}
        recipe.pop('split', None)  # It matters only for a folder of backgrounds, so `changes` compares it there.
        # Completion markers and checkpoints hold the recipe or its digest, and those of format version 1 have no
        # distractor_version. So the key appears only where it gives other pixels than that version did.
        if self.env and (not self.env.has_backgrounds or self.env.distractor_version == 1):
            del recipe['distractor_version']
        recipe |= self.origin.recipe() if self.origin else {}
        if self.plan:
            left_out = ('num_episodes', 'total_steps', 'test_episodes', 'policies')
            recipe |= {key: value for key, value in vars(self.plan).items() if key not in left_out}
            recipe['size counted in'] = self.plan.unit
            recipe['policy'] = ' + '.join(f'{each.label} ({each.digest[:12]})' for each in self.plan.policies)
            recipe['policy_weights'] = [each.weight for each in self.plan.policies]
        if self.provenance and (self.plan or self.origin):
            backgrounds = self.provenance.backgrounds
            recipe['backgrounds'] = backgrounds and f'{backgrounds.clips} clips ({backgrounds.digest[:12]})'
            recipe['rollout version'] = self.provenance.rollout_version
            recipe |= {'ray caster version': self.provenance.raycaster_version, **self.provenance.simulators}
            if self.provenance.distractor_source is not None:
                recipe['distractor source'] = self.provenance.distractor_source
        return recipe

    def changes(self, other: 'Manifest') -> str:
        """Returns how `other`'s recipe differs, as `seed 1 -> 2; discount 0.9 -> 0.99`, or '' if it does not."""
        stored = self.recipe()
        wanted = other.recipe()
        if self.env and other.env:  # A recipe leaves out version 1, which would then read as None.
            stored['distractor_version'] = self.env.distractor_version
            wanted['distractor_version'] = other.env.distractor_version
        return changes.describe(changes.diff(stored | self.held_out_clips(), wanted | other.held_out_clips()))

    def held_out_clips(self) -> dict[str, bool]:
        """Returns whether a folder of backgrounds keeps clips back for the test split, as a setting to compare.

        The backgrounds' digest does not show this: it covers both splits' clips, so it can equal that of a dataset
        whose training split shows them all. The result is empty for the built-in clips, and for a fixed mode.
        """
        backgrounds = self.provenance and self.provenance.backgrounds
        if not (self.env and backgrounds) or backgrounds.source == 'procedural' or self.env.distraction.fixed:
            return {}
        return {'backgrounds held out for a test split': self.env.split is not None}

    @functools.cached_property
    def recipe_digest(self) -> str:
        """A digest of `recipe()`. A completion marker with another one belongs to another dataset."""
        return hashlib.sha256(json.dumps(self.recipe(), sort_keys=True).encode()).hexdigest()

    @property
    def content_digest(self) -> str:
        """A digest of the shards' checksums, which identifies the episodes."""
        return hashlib.sha256(''.join(shard.first_sha256 for shard in self.shards).encode()).hexdigest()

    def to_bytes(self) -> bytes:
        """Returns the content of `manifest.json`."""
        head = dataclasses.asdict(dataclasses.replace(self, complete=False, shards=(), tfrecord_copies=()))
        head = env_json.map_envs(head, env_json.to_stored)
        lists = {key: [shard.fields() for shard in getattr(self, key)] for key in ('shards', 'tfrecord_copies')}
        fields = {'format_version': FORMAT_VERSION, **head, 'complete': self.complete, **lists}
        return json.dumps(fields, indent=1).encode() + b'\n'

    @classmethod
    def from_bytes(cls, data: bytes, where: str) -> 'Manifest':
        """Parses the content of a `manifest.json` of any format version up to this one.

        Args:
            data: the file's content.
            where: the file's path, for errors.

        Raises:
            DataError: the file is too large, damaged, or from a newer pixelroll.
        """
        if len(data) > MAX_BYTES:
            raise DataError(f'{where} is over the limit of {MAX_BYTES >> 20} MiB, so pixelroll did not write it.')
        try:
            fields = json.loads(data)
            version = fields.pop('format_version', None) if isinstance(fields, dict) else None
            if type(version) is not int or version < 1:
                raise ValueError('it has no format_version')
            if version > FORMAT_VERSION:
                raise DataError(
                    f'{where} has format version {version}, from a newer pixelroll; this one reads up to version '
                    f'{FORMAT_VERSION}, so upgrade it.'
                )
            if version == 1:
                fields = migration.manifest_from_version_1(fields)
            return typed_json.decode(cls, env_json.map_envs(fields, env_json.from_stored), 'manifest')
        except typed_json.UnknownFieldError as error:
            raise DataError(f'{where} may come from a newer pixelroll ({error}); upgrade this one.') from error
        except (ValueError, RecursionError) as error:
            cause = ' '.join(str(error).split())[:200].rstrip('.')
            raise DataError(f'{where} is damaged ({cause}); restore it, or generate with `overwrite=True`.') from error


def check_settings(name: str, n_step: int, discount: float) -> None:
    """Raises UsageError unless a dataset can have this name and these n-step returns."""
    require(
        re.fullmatch(r'[a-z][a-z0-9_]{0,99}', name),
        '`name` must start with a letter and have up to 100 lower-case letters, digits and underscores, as TFDS '
        f'requires; got {name!r}.',
    )
    require_int('n_step_returns', n_step, 1, 1_000_000)
    require(0 <= discount <= 1, f'`discount` must be from 0 to 1; got {discount}.')
