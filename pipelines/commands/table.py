"""The list of commands. It loads no library, so that `pixelroll --help` answers at once."""

from typing import NamedTuple


class Command(NamedTuple):
    """One command of the command line.

    Attributes:
        function: the name in `pixelroll.pipelines` of the function that it calls.
        purpose: its line in `pixelroll --help`.
        json_help: the description of its flag --json, if it has one.
    """

    function: str
    purpose: str
    json_help: str | None = None


COMMANDS = {
    'generate': Command('generate', 'roll out policies and write a dataset'),
    'package': Command('package', 'make a finished dataset loadable by TFDS'),
    'verify': Command('verify', "check a dataset's files, and replay its episodes"),
    'show': Command('show', "print a dataset's statistics, and write its card"),
    'rerender': Command('rerender', "render a dataset's episodes again, or give them another task's rewards"),
    'merge': Command('merge', 'combine and filter datasets'),
    'import': Command('import_dataset', "convert another tool's files into a dataset"),
    'export': Command('export', "write a dataset in another tool's format"),
    'train': Command('train', 'train a policy'),
    'evaluate': Command(
        'evaluate', "measure a policy's return", 'Print JSON, with mean_return, standard_error and returns.'
    ),
    'benchmark': Command('benchmark', 'train and score offline learners on datasets, and write a report'),
    'list': Command(
        'list_available',
        'list the environments, policies, algorithms and datasets',
        'Print one JSON object, with a list for each section.',
    ),
    'doctor': Command('doctor', 'show what works on this machine, and how fast'),
}
