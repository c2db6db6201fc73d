"""The reference pages match the docstrings, and the docstrings cover the public interface."""

import dataclasses
import inspect
import re

import pytest
from markdown_it import MarkdownIt

from scripts import write_reference
from scripts.write_reference import PACKAGES


def undescribed(value):
    """Returns the arguments that a docstring neither lists nor names in backticks."""
    text = inspect.getdoc(value) or ''
    names = [parameter.name for parameter in write_reference.parameters(value)]
    return [name for name in names if not re.search(rf'^ +(\w+, )*\**{name}(, \w+)*: |`\**{name}[`=]', text, re.M)]


@pytest.mark.parametrize('package', PACKAGES)
def test_the_page_is_up_to_date(package):
    stored = (write_reference.FOLDER / f'{package}.md').read_text(encoding='utf-8')
    assert stored == write_reference.page(package), 'run .venv/bin/python scripts/write_reference.py'


@pytest.mark.parametrize('package', PACKAGES)
def test_docstrings_describe_every_argument(package):
    public = write_reference.documented(package)
    for kind in [value for value in public.values() if inspect.isclass(value)]:
        public |= {f'{kind.__name__}.{name}': member for name, member in write_reference.members(kind)}
    assert [name for name, value in public.items() if not inspect.getdoc(value)] == []
    called = {
        name: value
        for name, value in public.items()
        if inspect.isfunction(value) or (dataclasses.is_dataclass(value) and name.startswith(f'{package}.'))
    }
    assert called
    assert {name: missing for name, value in called.items() if (missing := undescribed(value))} == {}


def test_an_argument_that_is_left_out_is_noticed():
    def scale(frames, factor, mode, *, copy):
        """Resizes `frames` by some factor, and makes a copy.

        Args:
            mode: how to interpolate.
        """

    assert undescribed(scale) == ['factor', 'copy']


def test_a_page_keeps_the_docstrings_text_as_text():
    html = MarkdownIt('commonmark').enable('table').render(write_reference.page('pipelines'))
    assert '&lt;save_dir&gt;/&lt;name&gt;' in html and '<save_dir>' not in html
    assert '<td><code>num_episodes</code></td>' in html and '<code>DatasetResult</code></h2>' in html
