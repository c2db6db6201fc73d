"""The library names arguments as Python does, and the command line shows them as flags."""

import ast
import logging
import re

import pytest

from pixelroll import pipelines
from pixelroll.pipelines.commands.wording import with_flags
from pixelroll.pipelines.operations import verification
from tests import support
from tests.support import NUMPY, ROOT, STARPILOT

FLAGS = {'masks', 'obs_type', 'overwrite', 'dynamic', 'set', 'epsilon', 'splits', 'policy'}


@pytest.mark.parametrize(
    ('python', 'shell'),
    [
        ("`masks` needs `obs_type='pixels'`.", '--masks needs --obs_type=pixels.'),
        ('`overwrite=True`, `dynamic=False`, `epsilon=0.5`', '--overwrite, --nodynamic, --epsilon=0.5'),
        ("`splits=['train', 'val']`", '--splits=train,val'),
        ("`policy='runs/my run'`", '--policy=runs/my run'),
        ("`settings={'shift': 0}`", '--set=shift=0'),
        ("`settings={'encoder': 'drq', 'state_critic': True}`", '--set=encoder=drq --set=state_critic=true'),
        ("`settings={'hidden': (8, 4), 'sizes': [2, 1]}`", '--set=hidden=8,4 --set=sizes=2,1'),
        ('leave `settings` out', 'leave --set out'),
        ('size it with `beam_options`', 'size it with the options after `--`'),
        ("`beam_options=['--runner=DaskRunner', '--x=1']`", '`-- --runner=DaskRunner --x=1`'),
        ('give `path`', 'give PATH'),
        # Not flags of this command.
        ('`seed=1`, `pixelroll doctor`, `datasets.load`', '`seed=1`, `pixelroll doctor`, `datasets.load`'),
    ],
)
def test_arguments_become_flags(python, shell):
    assert with_flags(python, FLAGS, ['path']) == shell


def test_one_mistake_is_worded_for_python_and_for_the_shell():
    with pytest.raises(ValueError, match=r'`worker_id` needs `total_workers`'):
        pipelines.generate(worker_id=0)
    assert '--worker_id needs --total_workers' in support.refused('generate', '--worker_id=0')


def test_the_command_line_shows_notices_once_and_leaves_logging_as_it_was(made, monkeypatch, caplog):
    def verify(*_, **__):
        logging.getLogger('pixelroll.some.module').info("100% of it; try `replay='all'`.")
        logging.getLogger('pixelroll.some.module').debug('A detail.')
        return verification.VerificationReport(1, 0, [])

    dataset = made(*STARPILOT, NUMPY)
    monkeypatch.setattr(verification, 'verify', verify)
    assert support.run('verify', dataset).err == '100% of it; try --replay=all.\n'
    assert not caplog.records
    logger = logging.getLogger('pixelroll')
    assert (logger.handlers, logger.level, logger.propagate) == ([], logging.NOTSET, True)


def strings_in(node):
    """Yields the text of each string under a syntax node, with {} for the fields of an f-string."""
    if isinstance(node, ast.JoinedStr):
        yield ''.join(part.value if isinstance(part, ast.Constant) else '{}' for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.JoinedStr) and isinstance(child, ast.Constant)):
            yield from strings_in(child)


def flags_named_in(source):
    """Returns those of our flags that a module's messages and docstrings name, other than in a whole shell command."""
    ours = {name for function in pipelines.__all__ for name in getattr(pipelines, function).options.declared()}
    flag = re.compile(rf'--(?:no)?(?:(?:{"|".join([*ours, "set"])})\b|\{{\}})')
    # A string of one word is part of a command that the code builds.
    sentences = [text for text in strings_in(ast.parse(source)) if re.search(r'\s', re.sub(r'\{\}', '', text))]
    allowed = re.compile(r'pixelroll \S+ (\S+ )?--[^`\n]*|Beam has no option --')
    return [found for text in sentences for found in flag.findall(allowed.sub('', text))]


@pytest.mark.parametrize(
    ('source', 'found'),
    [
        ("require(x, 'Add --overwrite, or --nomasks.')", ['--overwrite', '--nomasks']),
        ("require(x, f'{a} is unread; leave --{name} out.')", ['--{}']),
        ("require(x, f'{a} needs ' '--set=shift=0.')", ['--set']),
        ("require(x, 'Beam has no --runner; see `pixelroll list --save_dir=data`.')", []),
        ("words = [f'--{name}={value}']", []),
    ],
)
def test_the_search_for_flags_finds_them(source, found):
    assert flags_named_in(source) == found


def test_no_library_message_names_a_flag():
    command_lines = ('pipelines/cli.py', 'pipelines/commands/', 'policies/zoo/')  # The zoo has maintainers' scripts.
    found = {}
    for package in ('datagen', 'datasets', 'policies', 'pipelines'):
        for path in (ROOT / package).rglob('*.py'):
            name = path.relative_to(ROOT).as_posix()
            if not name.startswith(command_lines) and (flags := flags_named_in(path.read_text())):
                found[name] = flags
    assert found == {}
