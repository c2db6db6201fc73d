"""`pipelines.merge`: combines and filters datasets."""

import os
from typing import Any

from ...datagen.core.errors import require
from ...datasets.exchange import merging
from ...datasets.reading import reader
from ...datasets.reading.reader import Dataset
from .dataset_result import DatasetResult
from .function import public
from .kinds import INTEGER, NUMBER, PATH, Kind, list_of
from .options import Option, Options
from .shared import OutputOptions

_PATH_OR_SELECTION = Kind[Any](
    str | os.PathLike | Dataset,
    'a path or a dataset',
    convert=lambda value: value if isinstance(value, Dataset) else PATH.convert(value),
    parse=str,
    is_path=True,
)
_SOURCES = list_of(_PATH_OR_SELECTION, 'a path, a dataset or a list of them')


class _Filters(Options):
    TITLE = 'Which episodes to keep'

    min_return = Option(NUMBER, None, 'Keep episodes whose undiscounted return is at least this.')
    max_return = Option(NUMBER, None, 'Keep episodes whose undiscounted return is at most this.')
    max_episodes = Option(
        INTEGER,
        None,
        'The most episodes in each split. Each dataset gives its first ones, in proportion to how many of its episodes '
        'pass the filters.',
    )


class _Output(OutputOptions):
    TITLE = 'Output'

    format = OutputOptions.format.with_default("the first dataset's")  # pyright: ignore[reportAssignmentType]
    compression = OutputOptions.compression.with_default("the first dataset's")
    n_step_returns = OutputOptions.n_step_returns.with_default("the datasets' own, if they agree")  # pyright: ignore[reportAssignmentType]
    discount = OutputOptions.discount.with_default("the datasets' own, if they agree")  # pyright: ignore[reportAssignmentType]
    episodes_per_shard = Option(INTEGER, None, 'Episodes in each shard.', 'enough for 5,000 steps or 256 MiB')


class MergeOptions(_Filters, _Output):
    """The arguments of `merge`."""

    paths = Option(
        _SOURCES,
        (),
        'The datasets, as paths or URLs. In Python, a Dataset or a selection from one gives only its own episodes.',
        positional=True,
    )


@public
def merge(options: MergeOptions) -> DatasetResult:
    """Combines and filters datasets into a new one, which verifies and re-renders as they do.

    Episodes stay in their split, and one that several datasets hold is stored once. Running it again resumes an
    interrupted merge.

    Returns:
        The new dataset's `path` and counts, with `notes` on what each dataset gave.

    Raises:
        UsageError: the datasets do not fit together. The message names the field that differs.
    """
    require(options.save_dir, '`save_dir` is empty; give a folder or a URL.')
    require(options.name is not None, 'Give `name`, for the new dataset.')
    arguments = options.pick([*_Filters.declared(), *_Output.declared()])
    arguments['save_dir'] = options.save_dir
    return DatasetResult.of(reader.store_of(merging.merge(options.paths, **arguments)))
