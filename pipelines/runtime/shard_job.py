"""What every command that writes shards does: skip the finished ones, write the rest, and complete the dataset."""

from collections.abc import Mapping

from ...datagen.core.errors import DataError
from ...datagen.core.progress import Progress
from ...datasets.storage import lifecycle
from ...datasets.storage.store import Store
from .execution import Execution
from .worker import Job


def write_missing(
    store: Store, job: Job, sizes: Mapping[tuple[str, int], int], unit: str, execution: Execution
) -> tuple[Store, int]:
    """Returns the dataset, and how many shards it lacks beyond those in `sizes`, which gives each shard's units."""
    lacking = {shard_id: sizes[shard_id] for shard_id in lifecycle.missing(store, list(sizes))}
    total = sum(sizes.values())
    before = total - sum(lacking.values())
    try:
        with Progress(total, unit, store.manifest.name, initial=before) as progress:
            execution.run(job, lacking, progress, before, store.claimed)
    except BaseException:
        lifecycle.abandon(store)
        raise
    store, others = lifecycle.finish(store)
    if others and len(store.finished(sizes)) < len(sizes) and len(store.refreshed().finished(sizes)) < len(sizes):
        raise DataError(f'The runner reported success, but shards of {store.path} are missing; run the command again.')
    return store, others
