"""`manifest.json`: what a dataset is, and which shards it has. It is data only, and holds no path."""

import dataclasses
import functools
import hashlib
import json
import re
from typing import Any

from ...datagen.core.config import EnvConfig
from ...datagen.core.errors import DataError, require, require_choice, require_int
from . import env_json, migration, typed_json
from .origin import Origin
from .plan import MAX_SHARDS, PURPOSES, Plan, ShardId
from .provenance import Provenance
from .schema import Column, Schema

FORMAT_VERSION = 2
TFDS_VERSION = '1.0.0'  # The version folder of a user's own dataset.
CATALOG_VERSION = '2.0.0'  # Of a catalogue dataset in TFDS. Raise it when a name's data changes.
VERSION_FOLDERS = (CATALOG_VERSION, TFDS_VERSION)  # Where a dataset may lie, newest first.
FILE_NAME = 'manifest.json'
MAX_BYTES = 64 * 2**20
SPLITS = tuple(PURPOSES)
COMPRESSIONS = {'tfrecord': ('png',), 'numpy': ('zstd', 'none')}
SHARD_PATTERN = re.compile(r'[a-z][a-z0-9_]*-(train|test)(\.tfrecord-[0-9]{5}|-[0-9]{5}\.npz)')


@dataclasses.dataclass(frozen=True)
class Shard:
    """One shard's entry in the manifest, in its completion marker or in a training checkpoint.

    Attributes:
        format_version: of the file's records. Version 1 did not write this field.
        upgraded_from: the file's checksum before `upgrade.py` rewrote it.
    """

    split: str
    index: int
    episodes: int
    steps: int
    bytes: int
    sha256: str
    machine: str  # `provenance.machine()` of the worker that played it
    source: str | None = None  # In a TFRecord copy, the checksum of the numpy shard that it was made from.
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
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def shard_id(self) -> ShardId:
        return self.split, self.index


@dataclasses.dataclass(frozen=True)
class Manifest:
    """Only `generate` makes a `plan`. Imported data has no `provenance` either, and may have no `env`.

    Attributes:
        origin: what `import` or `rerender` made it from.
        mask_labels: what each value of `segmentation` stands for.
        complete: every shard is written and listed. Until then, finished shards have receipts instead.
        tfrecord_copies: the TFRecord shards that `package` made of a numpy dataset.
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
        check_settings(self.name, self.format, self.compression, self.n_step, self.discount)
        require(self.env is None or self.env.background_dir is None, 'a manifest holds no background_dir')
        require(self.plan is None or (self.env and self.provenance), 'a plan needs its env and provenance')
        if self.plan and self.env:
            side = self.env.image_size
            pixels = Column('uint8', (side, side, 3)) if self.env.obs_type == 'pixels' else None
            masks = Column('uint8', (side, side)) if self.env.masks else None
            stored = [self.schema.columns.get(f'observation/{key}') for key in ('pixels', 'segmentation')]
            require(stored == [pixels, masks], 'the stored frames are not those of its env')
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
            require(self.format == 'numpy' and current, 'the TFRecord copies do not match the shards')

    def split(self, split: str) -> list[Shard]:
        return [shard for shard in self.shards if shard.split == split]

    def shard_ids(self) -> list[ShardId]:
        """The shards that the finished dataset has, as far as that is known."""
        if self.plan:
            return self.plan.shard_ids()
        return list(self._parts) or [shard.shard_id for shard in self.shards]

    @property
    def command(self) -> str:
        """The one that made it."""
        return self.origin.command if self.origin else 'generate' if self.plan else 'train'

    def shard_name(self, split: str, index: int, format: str | None = None) -> str:
        if (format or self.format) == 'numpy':
            return f'{self.name}-{split}-{index:05d}.npz'
        return f'{self.name}-{split}.tfrecord-{index:05d}'

    def is_planned(self, shard: Shard) -> bool:
        """False for the last, short shard of a dataset that has since grown."""
        if self.plan is None:
            return not self._parts or self._parts.get(shard.shard_id) == (shard.episodes, shard.steps)
        inside = shard.index < self.plan.num_shards(shard.split)
        return inside and self.plan.shard_target(*shard.shard_id).fits(shard.episodes, shard.steps)

    def is_current_copy(self, copy: Shard) -> bool:
        original = self._by_place.get(copy.shard_id)
        found = (copy.source, copy.episodes, copy.steps)
        return original is not None and found == (original.sha256, original.episodes, original.steps)

    @functools.cached_property
    def _by_place(self) -> dict[ShardId, Shard]:
        return {shard.shard_id: shard for shard in self.shards}

    @functools.cached_property
    def _parts(self) -> dict[ShardId, tuple[int, int]]:
        """A re-rendered dataset has its source's shards, with the same episodes and steps."""
        parts = self.origin.parts if self.origin else ()
        return {(part.split, part.index): (part.episodes, part.steps) for part in parts}

    def recipe(self) -> dict[str, Any]:
        """Flat, by the names of the flags: everything that sets the shards' content, but for the dataset's size."""
        recipe: dict[str, Any] = {'name': self.name, 'format': self.format, 'compression': self.compression}
        recipe |= {'n_step_returns': self.n_step, 'discount': self.discount}
        recipe |= self.env.options() if self.env else {}
        recipe.pop('split', None)  # Where it matters, it shows in the backgrounds.
        # Completion markers and checkpoints hold the recipe or its digest, and those of format version 1 have no
        # distractor_version. So the key appears only where it gives other pixels than that version did.
        if self.env and (not self.env.has_backgrounds or self.env.distractor_version == 1):
            del recipe['distractor_version']
        recipe |= self.origin.recipe() if self.origin else {}
        if self.plan:
            plan, others = vars(self.plan), ('num_episodes', 'total_steps', 'test_episodes', 'policies')
            recipe |= {key: plan[key] for key in plan if key not in others}
            recipe['size counted in'] = self.plan.unit
            recipe['policy'] = ' + '.join(f'{each.label} ({each.digest[:12]})' for each in self.plan.policies)
            recipe['policy_weights'] = [each.weight for each in self.plan.policies]
        if self.provenance and (self.plan or self.origin):
            backgrounds = self.provenance.backgrounds
            recipe['backgrounds'] = backgrounds and f'{backgrounds.clips} clips ({backgrounds.digest[:12]})'
            recipe['rollout version'] = self.provenance.rollout_version
            recipe |= {'ray caster version': self.provenance.raycaster_version, **self.provenance.simulators}
        return recipe

    def changes(self, other: 'Manifest') -> str:
        """How `other`'s recipe differs, as `seed 1 -> 2; discount 0.9 -> 0.99`; empty if it does not."""
        old, new = self.recipe(), other.recipe()
        if self.env and other.env:
            old['distractor_version'], new['distractor_version'] = (
                self.env.distractor_version,
                other.env.distractor_version,
            )
        return '; '.join(f'{key} {old.get(key)} -> {new.get(key)}' for key in old | new if old.get(key) != new.get(key))

    @functools.cached_property
    def recipe_digest(self) -> str:
        return hashlib.sha256(json.dumps(self.recipe(), sort_keys=True).encode()).hexdigest()

    @property
    def content_digest(self) -> str:
        return hashlib.sha256(''.join(shard.first_sha256 for shard in self.shards).encode()).hexdigest()

    def to_bytes(self) -> bytes:
        head = dataclasses.asdict(dataclasses.replace(self, complete=False, shards=(), tfrecord_copies=()))
        head = env_json.map_envs(head, env_json.to_stored)
        lists = {key: [shard.fields() for shard in getattr(self, key)] for key in ('shards', 'tfrecord_copies')}
        fields = {'format_version': FORMAT_VERSION, **head, 'complete': self.complete, **lists}
        return json.dumps(fields, indent=1).encode() + b'\n'

    @classmethod
    def from_bytes(cls, data: bytes, where: str) -> 'Manifest':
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
            raise DataError(f'{where} is damaged ({cause}); restore it, or generate with --overwrite.') from error


def check_settings(name: str, format: str, compression: str, n_step: int, discount: float) -> None:
    require(
        re.fullmatch(r'[a-z][a-z0-9_]{0,99}', name),
        f'name must be up to 100 lower-case letters, digits and underscores, from a letter on, for TFDS; got {name!r}.',
    )
    require_choice('format', format, tuple(COMPRESSIONS))
    require_choice(f'With {format} shards, compression', compression, COMPRESSIONS[format])
    require_int('n_step_returns', n_step, 1, 1_000_000)
    require(0 <= discount <= 1, f'discount must be from 0 to 1; got {discount}.')
