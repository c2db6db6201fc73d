"""Imports a folder into the dataset `d` beside it."""

from pixelroll import datasets
from tests.support import NUMPY, ok, refused


def imported(source, *flags):
    ok('import', source, f'--save_dir={source.parent}', '--name=d', '--overwrite', NUMPY, *flags)
    return datasets.load(source.parent / 'd')


def refusal(source, *flags):
    return refused('import', source, f'--save_dir={source.parent}', '--name=d', NUMPY, *flags)
