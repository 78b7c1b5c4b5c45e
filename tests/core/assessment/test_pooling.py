"""The coordinator gets no sum of targets over fewer than five rows, and no exact score."""

import numpy as np
import pytest
from greenlet import getcurrent
from hypothesis import given
from hypothesis import strategies as st

from support.mpc_views import World, trained
from vertree.core.assessment import pooling
from vertree.core.assessment.pooling import evened_out, leaf_run_ends, left_to_right, run_ends
from vertree.core.crypto.masked.values import Masked
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.disclosures import ERRORS, HELD_OUT_SUMS, TABLE
from vertree.core.tree.gradients import ONE

COUNTS = st.lists(st.integers(0, 7), min_size=16, max_size=16).map(np.array)
SHAPES = st.lists(st.booleans(), min_size=15, max_size=15).map(frames.shape_within)


def assert_pooled(counts, is_end):
    """Every row is in a run, and no run has one to four rows unless that is all of them."""
    runs = np.diff(np.cumsum(counts)[is_end], prepend=0)
    assert runs.sum() == counts.sum()
    assert (runs >= min(5, counts.sum())).all()


@given(COUNTS)
def test_groups_join_into_runs_of_five_rows(counts):
    assert_pooled(counts, run_ends(counts))


@given(SHAPES, COUNTS)
def test_leaves_join_into_runs_of_five_rows(shape, counts):
    counts = counts[: shape.count(0)]
    order = left_to_right(shape)
    assert_pooled(counts[order], leaf_run_ends(shape, counts)[order])


def test_a_small_leaf_joins_its_sibling_and_large_ones_stay_apart():
    assert leaf_run_ends(frames.complete(2), np.array([9, 1, 5, 6])).tolist() == [0, 1, 1, 1]


def test_a_runs_sums_are_spread_over_its_rows_wherever_they_lay():
    counts = [9, 1, 5, 6]
    for sums in ([70, 30, 4, 5], [0, 100, 4, 5]):
        evened = evened_out(frames.complete(2), np.array([sums, counts]))
        assert evened.tolist() == [[90, 10, 4, 5], counts]


def opened_in_training(patch, reveals, settings, method="reveal"):
    """All that the coordinator opens under these names, model by model. Few rows are held out."""
    opened, reveal = {}, getattr(Masked, method)

    def recording(masked, what):
        result = reveal(masked, what)
        if what in reveals and result.is_here:
            opened.setdefault(getcurrent(), []).append(result.value.copy())
        return result

    patch.setattr(Masked, method, recording)
    trained(World(), {"max_depth": 4, "test_fraction": 0.1} | settings)
    return [values for of_model in opened.values() for values in of_model]


def smallest_summed_group(patch, settings):
    """Sums come as counts by group, and then as running totals that are 0 where none is shown."""
    opened = opened_in_training(patch, (ERRORS, HELD_OUT_SUMS), settings | {"task": "regression"})
    assert len(opened) >= 6
    sizes = []
    for counts, running in zip(opened[::2], opened[1::2], strict=True):
        if len(running) == 1:  # A tree's leaves are counted in another order.
            counts = counts[left_to_right(frames.complete(4))]
        sizes += np.diff(np.cumsum(counts)[running.any(axis=0)], prepend=0).tolist()
    return min(size for size in sizes if size)


@pytest.mark.parametrize(
    "settings",
    [{}, {"learner": "boost", "trees": 2}, {"learner": "boost", "trees": 2, "weight": True}],
    ids=["tree", "boosted", "weighted"],
)
@pytest.mark.parametrize("fewest", [5, 1], ids=["pooled", "but not without pooling"])
@pytest.mark.quick("*-tree")
def test_the_coordinator_opens_no_sum_over_fewer_than_five_rows(monkeypatch, settings, fewest):
    monkeypatch.setattr(pooling, "FEWEST_ROWS", fewest)
    assert (smallest_summed_group(monkeypatch, settings) >= 5) == (fewest == 5)


def test_the_coordinator_opens_held_out_scores_in_steps_of_a_thirty_second(monkeypatch):
    settings = {"learner": "boost", "trees": 5, "learning_rate": 0.2}
    lists = opened_in_training(monkeypatch, (TABLE,), settings, "reveal_unordered")
    joint, _, alone = (rows[rows[:, 0] != 0, 2] for rows in lists if rows.ndim == 2)
    # Five rounds reach log-odds of 1 to 2, which is that many times 32 steps.
    assert 32 <= abs(joint).max() < 64
    # The label owner deals its own model's scores as the middles of their steps.
    assert set(alone % (ONE // 32)) == {ONE // 64}
