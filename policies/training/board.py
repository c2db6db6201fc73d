"""Writes a run's metrics and pictures for TensorBoard."""

import importlib
import pathlib
import time
from collections.abc import Mapping
from typing import Any

_GROUPS = {'_return': 'returns', '_episodes': 'returns', '_seconds': 'timings'}


class Board:
    """Writes TensorBoard events.

    Args:
        folder: where the event files go.
        step: the step at which the run starts or resumes. TensorBoard drops any later events, which the run is about
            to write again.
    """

    def __init__(self, folder: pathlib.Path, step: int) -> None:
        self._events: Any = importlib.import_module('tensorboard.compat.proto.event_pb2')
        writers = importlib.import_module('tensorboard.summary.writer.event_file_writer')
        self._writer = writers.EventFileWriter(str(folder))
        self._add(step + 1, session_log={'status': 'START'})

    def write(self, row: Mapping[str, Any], pictures: Mapping[str, pathlib.Path]) -> None:
        """Writes one row of the log as scalars, and GIF or PNG files as images under their names."""
        values: list[Any] = [{'tag': _tag(name), 'simple_value': row[name]} for name in row if name != 'step']
        for name, path in pictures.items():
            values.append({'tag': name, 'image': {'encoded_image_string': path.read_bytes()}})
        self._add(row['step'], summary={'value': values})

    def close(self) -> None:
        """Flushes and closes the event file."""
        self._writer.close()

    def _add(self, step: int, **content: Any) -> None:
        self._writer.add_event(self._events.Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()


def _tag(name: str) -> str:
    """Returns a metric's TensorBoard tag, whose first part groups related charts."""
    group = next((group for suffix, group in _GROUPS.items() if name.endswith(suffix)), 'learner')
    return f'{group}/{name}'
