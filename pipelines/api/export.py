"""`pipelines.export`: writes a dataset in another tool's format."""

import pathlib

from ...datagen.core.errors import require
from ...datasets.exchange import exporting
from .function import public
from .kinds import PATH, TEXT
from .options import REQUIRED, Option, Options
from .shared import DatasetOptions

_FORMATS = ', '.join(exporting.FORMATS)


class _Target(Options):
    destination = Option(PATH, '', 'The local file or folder to write.', positional=True)
    format = Option(TEXT, None, f'One of {_FORMATS}.', REQUIRED)
    split = Option(TEXT, None, 'The split to write: train or test.', 'train, or in parquet every split')


class ExportOptions(DatasetOptions, _Target):
    """The arguments of `export`."""


@public
def export(options: ExportOptions) -> pathlib.Path:
    """Writes a dataset in another tool's format. Frames stay lossless, and no file is replaced.

    A parquet export is a folder that Hugging Face's datasets library loads and that the Hub can host.

    Returns:
        The file or folder that was written.
    """
    require(options.format, f'Give `format`: one of {_FORMATS}.')
    return exporting.export(options.path, options.destination, options.format or '', options.split)
