"""Randomised response on one owner's table."""

import math

import numpy as np
import pyarrow as pa
import pytest

from vertree.core.errors import InputError
from vertree.core.prepare.dataset import Dataset
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings

ROWS = 20_000
CHANCE = np.random.default_rng(0)
CELLS = {
    "id": [f"p{number}" for number in range(ROWS)],
    "diagnosis": CHANCE.choice(np.array(["a", "b", "c", None]), ROWS, p=[0.5, 0.2, 0.2, 0.1]),
    "income": CHANCE.normal(size=ROWS),
    "y": CHANCE.integers(2, size=ROWS),
}
TABLE = pa.table(CELLS)
FEW = TABLE.slice(0, 500)


def read(noise, table=TABLE, job=(), **reading):
    reading = parse(ReadSettings, {"id": "id", "label": "y", "noise": noise} | reading)
    return Dataset.read(table, parse(TrainingSettings, dict(job)), reading)


def cells_of(dataset, name):
    (column,) = (column for column in dataset.table.label_and_columns if column.name == name)
    return np.array(column.texts())


def with_cells(table, **cells):
    return pa.table(table.to_pydict() | cells)


def is_near(rate, expected, rows):
    return abs(rate - expected) < 4 * math.sqrt(expected * (1 - expected) / rows)


@pytest.mark.parametrize("epsilon", [0.5, 1, 2, 4])
@pytest.mark.parametrize(("name", "size"), [("diagnosis", 4), ("y", 2)])
def test_each_value_turns_into_each_other_at_the_rate_that_epsilon_gives(name, size, epsilon):
    true = cells_of(read({}), name)
    noisy = cells_of(read({name: epsilon}), name)
    assert len(set(true)) == len(set(noisy)) == size
    for before in set(true):
        rows = true == before
        for after in set(true):
            expected = math.exp(epsilon * (before == after)) / (math.exp(epsilon) + size - 1)
            assert is_near((noisy[rows] == after).mean(), expected, rows.sum())


@pytest.mark.parametrize(("epsilon", "ranges"), [(1, 2), (2, 3), (3, 4), (4, 5)])
def test_a_number_becomes_the_median_of_one_of_a_few_equal_ranges(epsilon, ranges):
    noisy = read({"income": epsilon}).table.columns[1].values
    medians = np.unique(noisy[~np.isnan(noisy)])
    middles = (np.arange(ranges) + 0.5) / ranges
    assert np.allclose(medians, np.quantile(CELLS["income"], middles), atol=0.01)
    true = medians[np.argsort(np.argsort(CELLS["income"])) * ranges // ROWS]
    assert is_near((noisy == true).mean(), 1 / (1 + ranges * math.exp(-epsilon)), ROWS)
    assert is_near(np.isnan(noisy).mean(), 1 / (math.exp(epsilon) + ranges), ROWS)


def test_the_draws_never_change_since_an_upgrade_would_spend_epsilon_again():
    dataset = read({"diagnosis": 1, "income": 1}, FEW)
    assert (
        "".join(cell or "-" for cell in cells_of(dataset, "diagnosis")[:24])
        == "bab-c-bbabcb-ccaaba--ac-"
    )
    assert np.isnan(dataset.table.columns[1].values[:40]).nonzero()[0].tolist() == [
        1,
        12,
        14,
        15,
        20,
        22,
        26,
        28,
        30,
        31,
        33,
        34,
        36,
    ]


def test_neither_the_order_of_rows_nor_that_of_a_key_changes_a_draw():
    table = with_cells(FEW, month=["may"] * len(FEW))
    first = read({"income": 1}, table, id=["id", "month"])
    backwards = table.take(np.arange(len(table))[::-1])
    second = read({"income": 1}, backwards, id=["month", "id"])
    assert (cells_of(first, "income") == cells_of(second, "income")[::-1]).all()


def test_a_changed_value_is_drawn_afresh_so_that_a_change_does_not_prove_it_true():
    flipped = with_cells(TABLE, y=1 - CELLS["y"])
    before = cells_of(read({"y": 1}), "y")
    after = cells_of(read({"y": 1}, flipped), "y")
    has_changed = before != after
    is_true = before.astype(int) == CELLS["y"]
    assert is_near(is_true[has_changed].mean(), 1 / (1 + math.exp(-2)), has_changed.sum())


def test_two_epsilons_and_two_columns_are_drawn_independently():
    true = CELLS["y"].astype(str)
    twins = read({"y": 1, "twin": 1}, with_cells(TABLE, twin=true), categorical="twin")
    is_kept = cells_of(twins, "y") == true
    for other in (cells_of(read({"y": 1.001}), "y"), cells_of(twins, "twin")):
        assert abs(np.corrcoef(is_kept, other == true)[0, 1]) < 0.03


def test_a_row_without_a_label_stays_out():
    labels = [None if row % 5 == 0 else row % 2 for row in range(len(FEW))]
    dataset = read({"y": 1}, with_cells(FEW, y=labels))
    assert dataset.table.label.missing.tolist() == [label is None for label in labels]
    assert "measured against the noisy label" in dataset.notes[0]
    assert "protects nothing" in dataset.notes[0]


def test_rare_categories_count_as_missing_unless_they_are_listed():
    codes = [f"c{number:02}" for number in range(30)]
    table = with_cells(FEW, diagnosis=[codes[min(row % 30, row % 47)] for row in range(len(FEW))])
    dataset = read({"diagnosis": 1}, table)
    assert dataset.alphabets[0].size == 9
    assert any("counts as missing" in note for note in dataset.notes)
    for listing in ("order", "ordinal"):
        listed = read({"diagnosis": 1}, table, **{listing: {"diagnosis": codes}})
        assert set(cells_of(listed, "diagnosis")) == {*codes, ""}


def test_a_blank_column_and_a_huge_epsilon_do_no_harm():
    table = with_cells(FEW, income=pa.nulls(len(FEW), pa.float64()))
    dataset = read({"income": 1, "diagnosis": 1e300}, table)
    assert set(cells_of(dataset, "income")) == {""}
    assert (cells_of(dataset, "diagnosis") == cells_of(read({}, FEW), "diagnosis")).all()


@pytest.mark.parametrize(
    ("noise", "reading", "message"),
    [
        ({"diagnosys": 1}, {}, "no column 'diagnosys' for noise; did you mean"),
        ({"ID": 1}, {}, "since id needs its true values"),
        ({"income": 1}, {"hold_out": {"income": "> 0"}}, "since hold_out needs"),
        ({"income": 1}, {"weight": "income"}, "since weight needs"),
        ({"income": 1}, {"latest": "income"}, "since latest needs"),
        ({"diagnosis": 1}, {"group": "diagnosis"}, "since group needs"),
        ({"income": 1}, {"label": "income"}, "noise on a label needs classes"),
        ({"y": 1}, {"job": {"tree": {"task": "regression"}}}, "noise on a label needs classes"),
        ({"y": 0}, {}, "noise.y: should be greater than 0"),
        ({"y": -1}, {}, "noise.y: should be greater than 0"),
        ({"y": math.nan}, {}, "noise.y: should be a finite number"),
        ({"y": math.inf}, {}, "noise.y: should be a finite number"),
    ],
)
def test_bad_input_gets_one_message(noise, reading, message):
    with pytest.raises(InputError, match=message):
        read(noise, FEW, **reading)
