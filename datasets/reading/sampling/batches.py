"""The iterator that `Dataset.transitions` and `Dataset.sequences` return."""

import collections
import concurrent.futures
import importlib
import os
from collections.abc import Iterator
from typing import Any, Self

from ....datagen.core import install
from ....datagen.core.errors import require_int
from .draws import Sampler
from .indexed import IndexedBatches
from .transitions import Batch, Transitions, map_batch


class Batches(Iterator[Batch]):
    """An endless iterator over batches. It can be pickled, and then continues from the same batch.

    Its threads start reading ahead when the second batch is asked for, so that the first batch reads only what it
    needs. They end when the iterator is dropped.
    """

    def __init__(self, sampler: Sampler, transitions: Transitions, threads: int) -> None:
        require_int('threads', threads, 0, 256)
        self._sampler = sampler
        self._transitions = transitions
        self._threads = threads
        self._number = 0
        self._pool: concurrent.futures.ThreadPoolExecutor | None = None
        self._owner: int | None = None
        self._ahead: collections.deque[concurrent.futures.Future[Batch]] = collections.deque()

    def __next__(self) -> Batch:
        batch = self._read_ahead() if self._threads else self._sampler(self._transitions, self._number)
        self._number += 1
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {'_pool': None, '_owner': None, '_ahead': collections.deque()}

    def skip(self, batches: int) -> Self:
        """Skips that many `batches` without reading them, as a resumed run needs, and returns this iterator."""
        require_int('batches', batches, 0)
        self._number += batches
        self._ahead.clear()
        return self

    def as_tf_dataset(self) -> Any:
        """Returns an endless `tf.data.Dataset` of the batches from here on. Each pass over it starts here again."""
        install.require_tensorflow('`as_tf_dataset`')
        tf: Any = importlib.import_module('tensorflow')
        sampler = self._sampler
        transitions = self._transitions
        threads = self._threads
        start = self._number
        signature = map_batch(lambda array: tf.TensorSpec(array.shape, array.dtype), sampler(transitions, start))
        return tf.data.Dataset.from_generator(
            lambda: Batches(sampler, transitions, threads).skip(start), output_signature=signature
        )

    def as_torch_dataset(self, num_batches: int) -> IndexedBatches:
        """Returns the next `num_batches` batches as a dataset for `DataLoader(..., batch_size=None)`.

        The loader gives the same batches as this iterator, in the same order, with any number of workers. Each pass
        over it starts here again. PyTorch is not imported.
        """
        require_int('num_batches', num_batches, 1)
        return IndexedBatches(self._sampler, self._transitions, range(self._number, self._number + num_batches))

    def _read_ahead(self) -> Batch:
        depth = self._threads
        if self._pool is None or self._owner != os.getpid():  # Threads do not survive a fork.
            depth = 0
            self._pool = concurrent.futures.ThreadPoolExecutor(self._threads, 'pixelroll')
            self._owner = os.getpid()
            self._ahead.clear()
        while len(self._ahead) <= depth:
            self._ahead.append(self._pool.submit(self._sampler, self._transitions, self._number + len(self._ahead)))
        try:
            return self._ahead.popleft().result()
        except BaseException:  # The next call then tries this batch again, and does not skip it.
            self._ahead.clear()
            raise
