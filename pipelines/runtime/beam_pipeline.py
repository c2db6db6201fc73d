"""The Beam pipeline: one element for each shard. Elements only name the work, so no frame travels through Beam.

The DoFn hands its elements to worker processes. That keeps simulators out of the runner's threads, and on the local
runner it adds what Beam's own multi-processing mode lacks: dynamic load balancing, retries, and no open ports.
"""

import contextlib
import importlib
import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ...datagen.core.errors import PixelrollError, UsageError, require
from .beam_import import beam, contained
from .job import Packed
from .pool import Pool

_LOCAL_RUNNERS = (None, 'directrunner', 'direct', 'fnapirunner')
_DASK_RUNNER = 'apache_beam.runners.dask.dask_runner.DaskRunner'
_lock = threading.Lock()
_idle_pools: dict[str, list[Pool]] = {}  # By run. Dask makes a new DoFn for each element, so pools outlive them.


class Runner:
    """A Beam runner with its options. Creating one checks the options, so that a mistake shows before any work.

    Args:
        arguments: Beam's own options, as on its command line, such as `--runner=DaskRunner`.

    Attributes:
        local: whether the pipeline runs in this process.
    """

    @contained()
    def __init__(self, arguments: Sequence[str]) -> None:
        arguments = list(arguments)
        for argument in arguments:
            require(not argument.startswith('--direct_'), f"Use `num_workers` in place of Beam's {argument}.")
        name = self._parse(arguments).view_as(beam.options.pipeline_options.StandardOptions).runner
        self.local = (name and name.lower()) in _LOCAL_RUNNERS
        self._dask = not self.local and name.lower().rpartition('.')[2] in ('dask', 'daskrunner')
        if self._dask:
            name = _DASK_RUNNER
            if not any(argument.startswith(('--dask_partition_size', '--dask_npartitions')) for argument in arguments):
                arguments.append('--dask_partition_size=1')  # By default 128 shards would go to one worker.
        try:
            if self._dask:
                importlib.import_module('dask.distributed')
            # Left unnamed, the local runner would try to download Prism.
            self._runner = beam.runners.create_runner('FnApiRunner' if self.local else name)
        except ImportError as error:
            remedy = "install pixelroll's extra `dask`" if self._dask else "install Beam's extra for it"
            raise UsageError(f'The runner {name} cannot load ({error}); {remedy}.') from error
        except ValueError as error:
            raise UsageError(f'Beam has no runner {name}; try DaskRunner, DataflowRunner or FlinkRunner.') from error
        self._options = self._parse(arguments)
        if self.local or self._dask:  # Other runners take options that only their servers know.
            known = self._options.get_all_options()
            unknown = self._options.get_all_options(retain_unknown_options=True).keys() - known.keys()
            require(
                not unknown,
                f"Beam has no option --{min(unknown, default='')}; keep pixelroll's options out of `beam_options`.",
            )

    @contained()
    def connect(self) -> None:
        """Raises UsageError if a Dask scheduler is named and does not answer. Other runners cannot be asked."""
        options = self._options.get_all_options(drop_default=True) if self._dask else {}
        where = {name: options[name] for name in ('address', 'scheduler_file', 'timeout') if name in options}
        if where.keys() - {'timeout'}:
            try:
                importlib.import_module('dask.distributed').Client(**where).close()
            except (OSError, ValueError) as error:
                raise UsageError(f"Dask's scheduler does not answer ({error}); check its address.") from error

    @contained()
    def run(self, job: Packed, items: Mapping[Any, str], stall_seconds: float, pool: Pool | None) -> None:
        """Runs a pipeline that does every item of the job, and returns when all are done.

        Args:
            items: maps each item to its name in error messages.
            stall_seconds: how long a worker may report nothing, or Dask's scheduler may have no worker.
            pool: the workers of a local run. With None, each of the runner's own workers starts one process.
        """
        run_id = secrets.token_hex(8)
        if pool:
            _idle_pools[run_id] = [pool]
        result = None
        try:
            pipeline = beam.Pipeline(runner=self._runner, options=self._options)
            shards = pipeline | 'Plan' >> beam.Create(list(items.items()), reshuffle=not (self.local or self._dask))
            _ = shards | 'Write' >> beam.ParDo(_Write(run_id, job, stall_seconds))  # Dask runs one branch only.
            result = pipeline.run()
            if self._dask:
                _wait_for_dask(result, stall_seconds)
            state = result.wait_until_finish()
        except _NoWorkersError as error:
            raise PixelrollError(
                f"Dask's scheduler has had no worker for {stall_seconds:g} seconds. Start one with `dask worker`, or "
                'raise `stall_seconds` if the workers wait in a queue.'
            ) from error
        except Exception as error:
            if pool and pool.error:
                raise pool.error from None  # The error as it was before Beam wrapped it.
            lines = str(error).strip().splitlines()
            cause = lines[-1].partition(' [while running')[0] if lines else type(error).__name__
            raise PixelrollError(f'The Beam pipeline failed: {cause}') from error
        finally:
            _idle_pools.pop(run_id, None)
            if self._dask and result is not None:
                result.client.close()  # Also cancels what is left, after an error or Ctrl-C.
        if state != 'DONE':
            raise PixelrollError(f"The Beam pipeline ended as {state}; see the runner's logs, and run it again.")

    @staticmethod
    def _parse(arguments: list[str]) -> Any:
        return beam.options.pipeline_options.PipelineOptions(arguments)


class _NoWorkersError(Exception):
    """Dask's scheduler has had no worker for too long."""


def _wait_for_dask(result: Any, stall_seconds: float) -> None:
    """Returns when the job has ended. Dask itself would wait for ever on a scheduler that has no worker."""
    distributed: Any = importlib.import_module('dask.distributed')
    last_had_worker = time.monotonic()
    while True:
        with contextlib.suppress(TimeoutError):
            distributed.wait(result.futures, timeout=1)
            return
        if result.client.nthreads():
            last_had_worker = time.monotonic()
        elif time.monotonic() - last_had_worker > stall_seconds:
            raise _NoWorkersError


class _Write(beam.DoFn):
    """Submits each element, an item and its name, to a pool of worker processes."""

    def __init__(self, run_id: str, job: Packed, stall_seconds: float) -> None:
        self._run_id = run_id
        self._job = job
        self._stall_seconds = stall_seconds
        self._pool: Pool | None = None

    def process(self, element: Any) -> None:
        if self._pool is None or self._pool.error:
            self._pool = self._take_pool()
        self._pool.submit(*element)

    def finish_bundle(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.drain()
            with _lock:
                _idle_pools.setdefault(self._run_id, []).append(pool)

    def _take_pool(self) -> Pool:
        """Returns an idle pool of this run, or a new pool. Closes the pools that earlier runs left in this process."""
        with _lock:
            for earlier in [run_id for run_id in _idle_pools if run_id != self._run_id]:
                for pool in _idle_pools.pop(earlier):
                    pool.close()
            idle = _idle_pools.get(self._run_id)
            return idle.pop() if idle else Pool(self._job, 1, self._stall_seconds)
