"""The Beam pipeline: one element for each shard. Elements only name the work, so no frame travels through Beam.

The DoFn hands its elements to worker processes. That keeps simulators out of the runner's threads, and on the local
runner gives what Beam's own multi-processing mode lacks: work taken as workers come free, retries, no open ports.
"""

import contextlib
import importlib
import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

from ...datagen.core.errors import PixelrollError, UsageError, require
from .pool import Pool
from .quiet import muted_logging
from .worker import Job

with muted_logging():  # Beam warns of every optional package that it lacks.
    beam: Any = importlib.import_module('apache_beam')
logging.getLogger('apache_beam').setLevel(logging.CRITICAL)  # It logs a traceback for each error that it also raises.

_LOCAL_RUNNERS = (None, 'directrunner', 'direct', 'fnapirunner')
_DASK_RUNNER = 'apache_beam.runners.dask.dask_runner.DaskRunner'
_lock = threading.Lock()
_idle_pools: dict[str, list[Pool]] = {}  # By run. Dask makes a new DoFn for each element, so pools outlive them.


class Runner:
    """Beam's options, checked before any work."""

    def __init__(self, arguments: Sequence[str]) -> None:
        arguments = list(arguments)
        for argument in arguments:
            require(
                not argument.startswith('--direct_'), f'Use --num_workers, before the `--`, in place of {argument}.'
            )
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
            require(not unknown, f"Beam has no option --{min(unknown, default='')}; pixelroll's flags go before `--`.")

    def connect(self) -> None:
        options = self._options.get_all_options(drop_default=True) if self._dask else {}
        where = {name: options[name] for name in ('address', 'scheduler_file', 'timeout') if name in options}
        if where.keys() - {'timeout'}:
            try:
                importlib.import_module('dask.distributed').Client(**where).close()
            except (OSError, ValueError) as error:
                raise UsageError(f"Dask's scheduler does not answer ({error}); check its address.") from error

    def run(self, run_id: str, job: Job, items: Sequence[Any], stall_seconds: float, pool: Pool | None) -> None:
        """Does every item: in `pool` on the local runner, and otherwise on the runner's own workers."""
        if pool:
            _idle_pools[run_id] = [pool]
        result = None
        try:
            pipeline = beam.Pipeline(runner=self._runner, options=self._options)
            shards = pipeline | 'Plan' >> beam.Create(items, reshuffle=not (self.local or self._dask))
            _ = shards | 'Write' >> beam.ParDo(_Write(run_id, job, stall_seconds))  # Dask runs one branch only.
            result = pipeline.run()
            if self._dask:
                _wait_for_dask(result, stall_seconds)
            state = result.wait_until_finish()
        except _NoWorkersError as error:
            raise PixelrollError(
                f"Dask's scheduler has had no worker for {stall_seconds:g} seconds. Start one with `dask worker`, or "
                'raise --stall_seconds if the workers wait in a queue.'
            ) from error
        except Exception as error:
            if pool and pool.error:
                raise pool.error from None  # As it was, before Beam wrapped it.
            cause = str(error).strip().splitlines()[-1:] or [type(error).__name__]
            raise PixelrollError(f'The Beam pipeline failed: {cause[0].partition(" [while running")[0]}') from error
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
    pass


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
    def __init__(self, run_id: str, job: Job, stall_seconds: float) -> None:
        self._run_id, self._job, self._stall_seconds = run_id, job, stall_seconds
        self._pool: Pool | None = None

    def process(self, item: Any) -> None:
        if self._pool is None or self._pool.error:
            self._pool = self._take_pool()
        self._pool.submit(item)

    def finish_bundle(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.drain()
            with _lock:
                _idle_pools.setdefault(self._run_id, []).append(pool)

    def _take_pool(self) -> Pool:
        with _lock:
            for earlier in [run_id for run_id in _idle_pools if run_id != self._run_id]:
                for pool in _idle_pools.pop(earlier):
                    pool.close()
            idle = _idle_pools.get(self._run_id)
            return idle.pop() if idle else Pool(self._job, 1, self._stall_seconds)
