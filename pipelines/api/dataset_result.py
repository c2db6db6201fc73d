"""The result of the functions that write a dataset."""

import dataclasses
from typing import Self

from ...datasets.storage.store import Store


@dataclasses.dataclass(frozen=True)
class DatasetResult:
    """A dataset that was written. Pass it wherever a dataset's path is taken, `datasets.load` included.

    Attributes:
        path: `<save_dir>/<name>`, as an absolute path or a URL.
        format: of the shards: tfrecord or numpy.
        num_episodes: in the finished shards of all splits.
        num_steps: agent steps in those episodes.
        num_shards: finished shards.
        num_bytes: their size.
        missing_shards: shards that other workers have yet to write. It is 0 unless `total_workers` was given.
        notes: what an imported dataset's source lacks, and what was left out; or what each dataset gave to a merge.
        source_format: the format of an imported dataset's source.
    """

    path: str
    format: str
    num_episodes: int
    num_steps: int
    num_shards: int
    num_bytes: int
    missing_shards: int = 0
    notes: tuple[str, ...] = ()
    source_format: str | None = None

    @classmethod
    def of(cls, store: Store, missing_shards: int = 0) -> Self:
        """Returns the counts of a stored dataset."""
        shards = store.finished(store.shard_ids()) if missing_shards else store.listed
        origin = store.manifest.origin
        return cls(
            path=store.path,
            format=store.format,
            num_episodes=sum(shard.episodes for shard in shards),
            num_steps=sum(shard.steps for shard in shards),
            num_shards=len(store.shard_ids()) - missing_shards if missing_shards else len(shards),
            num_bytes=sum(shard.bytes for shard in shards),
            missing_shards=missing_shards,
            notes=origin.notes if origin else (),
            source_format=origin.format if origin else None,
        )

    @property
    def complete(self) -> bool:
        """Whether every shard is written, so that the dataset can be loaded."""
        return not self.missing_shards

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path  # As for a pathlib.Path, so that f'{dataset}/1.0.0' is a path too.

    def __repr__(self) -> str:
        shown = ['path', 'format', 'num_episodes', 'num_steps']
        shown += [name for name in ('missing_shards', 'notes') if getattr(self, name)]
        return f'DatasetResult({", ".join(f"{name}={getattr(self, name)!r}" for name in shown)})'
