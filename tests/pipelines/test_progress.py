"""Progress in a log. test_supervision.py has the terminal's bar, and test_notebook.py the notebook's."""

import types

import pytest

from pixelroll.datagen.core import progress


@pytest.mark.parametrize(('total', 'of'), [(2000, ' of 2,000'), (None, '')])
def test_a_log_gets_a_line_every_fifteen_seconds(monkeypatch, capsys, total, of):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, 'time', clock)
    with progress.Progress(total, 'steps', 'walk') as bar:
        for clock.now in range(0, 40, 5):
            bar.update_to(50 * clock.now, 'return 3')
    lines = [f'walk: {done}{of} steps, return 3\n' for done in ('750', '1,500')]
    assert capsys.readouterr() == ('', ''.join(lines))
