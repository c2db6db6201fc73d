"""The card's charts: columns with no spread or an extreme one, users' text, and the caller's matplotlib."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from pixelroll.datasets.card import charts
from tests.datasets.importing import imported
from tests.support import ok

ROWS = 501
VARYING = np.random.default_rng(0).normal(size=(ROWS, 2))
LAST_BIT = np.where(np.arange(ROWS) % 2, np.float32(0.1), np.nextafter(np.float32(0.1), np.float32(1)))


def texts(chart):
    return [each.text for each in ElementTree.fromstring(chart).iter('{http://www.w3.org/2000/svg}text')]


@pytest.mark.filterwarnings('error::RuntimeWarning', 'error::UserWarning')
@pytest.mark.parametrize(
    'state',
    [
        np.column_stack([VARYING, np.full(ROWS, 0.1)]),  # Its float32 mean is not 0.1, so its deviation is not 0.
        np.column_stack([VARYING, LAST_BIT, np.full(ROWS, 3e38)]),
        np.full((ROWS, 3), 0.1),
        VARYING[:2],
    ],
    ids=['constant', 'last_bit_and_huge', 'all_constant', 'one_step'],
)
def test_a_card_has_no_nan_and_a_histogram_of_each_column(tmp_path, state):
    (tmp_path / 'theirs').mkdir()
    np.savez(tmp_path / 'theirs/a.npz', state=state, action=np.zeros((len(state), 2)), reward=np.zeros(len(state)))
    imported(tmp_path / 'theirs')
    ok('show', tmp_path / 'd', f'--card={tmp_path}/card.html')
    card = (tmp_path / 'card.html').read_text()
    assert not re.search(r'[ ">]nan[ "<]', card) and all(f'state[{index}]' in card for index in range(state.shape[1]))
    assert ('principal components' in card) == (len(state) > 2 and np.ptp(state[:, 0]) > 0)


@pytest.mark.parametrize(
    ('values', 'counts', 'edges'),
    [
        ([1e17] * 3, [3], [1e17, 1e17]),
        ([1, 1, np.nan, np.inf], [2], [1, 1]),
        ([np.nan], [0], [0, 0]),
        ([2, 2, 4], [2, 0, 1], [1.5, 2.5, 3.5, 4.5]),
        ([0, 0.25, 30], [2, *[0] * 28, 1], list(range(31))),
    ],
)
def test_a_histogram_counts_every_value(values, counts, edges):
    assert [each.tolist() for each in charts.bins(np.array(values))] == [counts, edges]
    chart = charts.histogram(np.array(values), 'x', x_label='return', y_label='episodes')
    left_out = len(values) - sum(counts)
    assert (f'{left_out} not finite' in chart) == (left_out > 0)
    assert {'return', 'episodes'} <= set(texts(chart))


def test_a_small_histogram_shows_nothing_of_the_one_before():
    columns = {'wide': VARYING[:, 0] * 1e9, 'constant': np.full(9, 0.5), 'narrow': VARYING[:, 1]}
    together = charts.small_histograms(columns, y_label='steps')
    assert together == [charts.small_histograms({name: columns[name]}, y_label='steps')[0] for name in columns]
    assert {'constant', '0.5', 'steps'} <= set(texts(together[1]))


@pytest.mark.filterwarnings('error')
def test_users_text_stays_text_in_a_chart():
    names = ['$x^2$', r'$\nonsense{$', '_private', '</svg><script>&', '学習', 'bell\a', 'caf\udce9']
    series = [charts.Line(name, color, [0, 1], [0, color], None) for color, name in enumerate(names)]
    shown = texts(charts.lines(series, '<b>', x_label='$a$', y_label='<i>'))
    assert {*names[:5], r'bell\x07', r'caf\udce9', '$a$', '<i>'} <= set(shown)


def test_charts_neither_use_nor_change_the_callers_matplotlib():
    program = """
import sys
import numpy as np
from pixelroll.datasets.card import charts, page
assert 'matplotlib' not in sys.modules

import matplotlib
def chart():
    return charts.histogram(np.arange(5), 'x', x_label='a', y_label='b')
plain = chart()
matplotlib.rcParams.update({'backend': 'pdf', 'text.usetex': True, 'font.size': 30, 'svg.fonttype': 'path'})
before = dict(matplotlib.rcParams)
assert chart() == plain
assert dict(matplotlib.rcParams) == before and 'matplotlib.pyplot' not in sys.modules
"""
    subprocess.run([sys.executable, '-P', '-c', program], check=True)
