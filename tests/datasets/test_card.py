"""`show` on columns that have no spread, or an extreme one."""

import numpy as np
import pytest

from pixelroll.datasets.card import charts
from tests.datasets.importing import imported
from tests.support import ok

ROWS = 501
VARYING = np.random.default_rng(0).normal(size=(ROWS, 2))
LAST_BIT = np.where(np.arange(ROWS) % 2, np.float32(0.1), np.nextafter(np.float32(0.1), np.float32(1)))


@pytest.mark.filterwarnings('error::RuntimeWarning')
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
    assert '"nan"' not in card and all(f'state[{index}]' in card for index in range(state.shape[1]))
    assert ('principal components' in card) == (len(state) > 2 and np.ptp(state[:, 0]) > 0)


@pytest.mark.parametrize(
    ('values', 'said'),
    [([1e17] * 3, '<title>3 from'), ([1, 1, np.nan, np.inf], '2 not finite'), ([np.nan], '1 not finite')],
)
def test_a_histogram_counts_every_value(values, said):
    assert said in charts.histogram(np.array(values), 'x')
