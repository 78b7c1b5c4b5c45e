import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from support.tables import column, fit, table_of
from vertree.core.model.pooled_prediction import leaves_of
from vertree.core.prepare.binning import make_bins


def test_an_edge_value_belongs_to_the_bin_below():
    for distinct in (5, 200):
        values = np.arange(distinct, dtype=float)
        bins = make_bins(column("x", values), 0)
        assert bins.of(values).tolist() == list(range(distinct))
        assert bins.of(np.array([0.001, np.nan, -9, 1e9])).tolist() == [
            1,
            distinct,
            0,
            distinct - 1,
        ]
        assert bins.threshold(1) == 1.5


def test_a_repeated_value_does_not_eat_the_budget():
    values = np.concatenate([np.zeros(9000), np.arange(1, 1001)])
    sizes = np.bincount(make_bins(column("x", values), 11).of(values))
    assert sizes.tolist() == [9000] + [100] * 10


@given(
    st.lists(st.floats(-1e300, 1e300) | st.sampled_from([0.0, 1.0]), min_size=1), st.integers(2, 9)
)
def test_thresholds_divide_the_rows_as_their_bins_do(cells, most):
    values = np.array(cells)
    bins = make_bins(column("x", values), most)
    numbers = bins.of(values)
    assert len(set(numbers)) == min(most, len(set(cells)))
    for cut in range(numbers.max()):
        assert np.array_equal(values <= bins.threshold(cut), numbers <= cut)


def test_a_value_at_the_threshold_passes_the_test():
    model = fit(table_of(list("ab"), x=[1, 2]), min_leaf=1)
    assert leaves_of(model, table_of(list("aa"), x=[1.5, 1.5001])).tolist() == [0, 1]


def test_the_rarest_categories_share_a_bin():
    letters = column("x", list("aaabbbbcde"))
    assert make_bins(letters, 3).of(letters.values).tolist() == [0, 0, 0, 1, 1, 1, 1, 2, 2, 2]
