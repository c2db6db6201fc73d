"""Many workers begin, write and finish at once, in threads that switch at random file operations."""

import concurrent.futures
import dataclasses
import random
import time

import pytest

from pixelroll import datasets
from pixelroll.datagen import UsageError
from pixelroll.datasets.storage import folder, lifecycle
from pixelroll.datasets.storage import store as stores
from tests.support import NUMPY, STARPILOT, tree


@pytest.fixture
def work(made, tmp_path, monkeypatch):
    source, delays = made(*STARPILOT, NUMPY), random.Random(0)
    episodes = list(datasets.load(source))
    manifest = dataclasses.replace(stores.find(source).manifest, complete=False, shards=())
    for name in ('sizes', 'open', 'publish', 'create', 'remove', 'tidy'):

        def delayed(*arguments, operation=getattr(folder._LocalFolder, name), **options):  # noqa: B008
            time.sleep(delays.choice([0, 0, 0.001, 0.01]))
            return operation(*arguments, **options)

        monkeypatch.setattr(folder._LocalFolder, name, delayed)

    def one_worker(name, index, **changes):
        store = lifecycle.begin(folder.open_folder(tmp_path / name / '1.0.0'), dataclasses.replace(manifest, **changes))
        for shard in lifecycle.missing(store, [('train', index)]):
            store.write_shard(shard, episodes[2 * index : 2 * index + 2])
        lifecycle.finish(store)

    return one_worker


def test_someone_always_completes_the_dataset(made, work, tmp_path):
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        for attempt in map(str, range(15)):
            list(threads.map(work, [attempt] * 8, [0, 1, 2, 3] * 2))
            assert tree(tmp_path / attempt) == tree(made(*STARPILOT, NUMPY))


def test_of_two_plans_that_start_together_exactly_one_goes_ahead(work):
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        for attempt in map(str, range(15)):
            errors = [each.exception() for each in [threads.submit(work, attempt, 0, n_step=n) for n in (1, 2)]]
            assert {type(error) for error in errors} == {type(None), UsageError}
