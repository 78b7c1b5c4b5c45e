"""Rare events, gaps, many categories and narrow overlaps each give the right value.

Every case runs under `fit` and under `mpc`, with its column at a partner and at the label owner.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from support import wide
from support.joins import assert_run_equals_fit
from support.tables import settings_of
from vertree.core.model.predictions import Question
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.predict import predict
from vertree.scenarios.train import fit_scenario, train

BOOST = {"learner": "boost", "max_depth": 2, "trees": 20, "learning_rate": 0.5}


def sigmoid(log_odds):
    return 1 / (1 + np.exp(-log_odds))


@dataclass(frozen=True)
class Way:
    """How a table is trained on: under `mpc` or pooled, and with its columns at which owner."""

    is_joint: bool
    holder: str

    def tables(self, columns, **labelled):
        ids = {"id": np.arange(len(next(iter(columns.values()))))}
        tables = {"bank": ids | labelled, "shop": ids}
        tables[self.holder] = tables[self.holder] | columns
        return {name: pa.table(cells) for name, cells in tables.items()}

    def setups(self, columns, labels, weights=None, matched=None):
        """With `matched`, the owner without the columns has only that many of the first rows."""
        labelled = {"y": labels} | ({} if weights is None else {"w": weights})
        reading = {"label": "y"} | ({} if weights is None else {"weight": "w"})
        return [
            OwnerSetup(
                name=name,
                data=table if name == self.holder else table[:matched],
                reading=ReadSettings(id="id", **reading if name == "bank" else {}),
            )
            for name, table in self.tables(columns, **labelled).items()
        ]

    def train(self, *table, weights=None, matched=None, **settings):
        job = settings_of(**settings)
        setups = self.setups(*table, weights, matched)
        return train(job, setups, in_memory) if self.is_joint else fit_scenario(job, setups)

    def predict(self, result, **columns):
        """Each row's number, or its probability of the last class."""
        files = {name: (table, ReadSettings()) for name, table in self.tables(columns).items()}
        question = Question(probabilities=bool(result.model.label.classes))
        found = predict(result.model, files, question, None, in_memory).predictions
        by_answer = (
            np.array(found.probabilities[[*found.probabilities][-1]])
            if question.probabilities
            else np.array(found.answers)
        )
        return by_answer[found.answer_of_row]


FIT = Way(False, "shop")
each_way = pytest.mark.parametrize(
    "way",
    [FIT, Way(False, "bank"), Way(True, "shop"), Way(True, "bank")],
    ids=["fit, partner", "fit, label owner", "mpc, partner", "mpc, label owner"],
)


def groups_with(*sizes_and_positives):
    """A column of group numbers, and labels with just so many positives in each group."""
    sizes, _ = zip(*sizes_and_positives, strict=True)
    labels = [np.arange(size) < positives for size, positives in sizes_and_positives]
    return {"x": np.arange(len(sizes)).repeat(sizes)}, np.concatenate(labels) * 1


@each_way
def test_a_rate_of_one_in_ten_thousand_is_predicted(way):
    table = groups_with((40_000, 4), (2_000, 20))
    result = way.train(*table, **BOOST | {"max_depth": 1, "l2": 0})
    assert way.predict(result, x=[0, 1]) == pytest.approx([1e-4, 1e-2], rel=0.25)


@pytest.mark.parametrize(
    ("rate", "trees"),
    [(1e-2, 50), (1e-3, 500), *(wide(rate, trees) for rate in (1e-4, 1e-5) for trees in (50, 500))],
)
def test_rare_rates_hold_with_any_number_of_trees(rate, trees):
    table = groups_with((round(20 / rate), 20), (2_000, 20), (2_000, 1_000))
    result = FIT.train(*table, learner="boost", trees=trees)
    assert FIT.predict(result, x=[0, 1, 2]) == pytest.approx([rate, 0.01, 0.5], rel=0.25)


def test_a_group_without_positives_stops_at_the_tables_end():
    result = FIT.train(*groups_with((500, 0), (500, 250)), **BOOST | {"trees": 300, "l2": 0})
    assert 1e-8 < FIT.predict(result, x=[0])[0] < 1e-4


@each_way
def test_a_rare_flag_gets_its_split(way):
    result = way.train(*groups_with((8_000, 17), (40, 31)), **BOOST)
    assert way.predict(result, x=[0, 1]) == pytest.approx([17 / 8_000, 31 / 40], rel=0.15)


@pytest.mark.parametrize(("rows", "is_split"), [(5, True), (4, False)])
def test_min_leaf_counts_rows(rows, is_split):
    result = FIT.train(*groups_with((3_000, 3), (rows, rows)), **BOOST)
    common, flagged = FIT.predict(result, x=[0, 1])
    assert (flagged > common) == is_split


@each_way
@pytest.mark.parametrize("sign", [1, -1], ids=["most rows low", "most rows high"])
def test_a_gap_that_a_node_never_saw_goes_with_most_of_its_rows(way, sign):
    """Only the second segment has gaps. In the first, the rows with most curvature are fewest."""
    rng = np.random.default_rng(0)
    segment = np.arange(1_200) >= 1_000
    debt = rng.random(1_200)
    is_bad = np.where(segment, 1, rng.random(1_200) < np.where(debt > 0.85, 0.5, 0.005))
    columns = {
        "segment": segment * 1,
        "debt": pa.array(sign * debt, mask=segment & (debt < 0.1)),
        "age": sign * debt,
    }
    for name in ("debt", "age"):
        result = way.train({"segment": segment * 1, name: columns[name]}, is_bad, **BOOST)
        later = pa.array(sign * np.r_[0.95, np.full(20, 0.4)], mask=np.arange(21) == 1)
        highest, blank, *_ = way.predict(result, segment=np.zeros(21, int), **{name: later})
        assert blank < 0.1 and highest > 0.35


@each_way
@pytest.mark.parametrize("end", [0, 1])
def test_a_class_in_a_columns_outer_hundredth_is_predicted(way, end):
    x = np.random.default_rng(0).random(4_000)
    result = way.train({"x": x}, (abs(x - end) < 0.01) * 1, **BOOST)
    distances = np.array([0.001, 0.005, 0.008, 0.025, 0.5])
    assert (way.predict(result, x=abs(end - distances)) > 0.5).tolist() == [1, 1, 1, 0, 0]


@each_way
def test_a_samples_light_positives_keep_their_rates(way):
    columns, labels = groups_with((1_100, 100), (1_900, 900))
    weights = np.where(labels, 1.0, 10_000)
    result = way.train(columns, labels, weights=weights, **BOOST)
    assert way.predict(result, x=[0, 1]) == pytest.approx([1e-5, 9e-5], rel=0.25)


def coded_table(rows, categories, seed=0):
    """A column of codes, and each row's code's effect."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, categories, rows)
    effects = np.random.default_rng(0).normal(0, 1.5, categories)
    return {"code": [f"c{code}" for code in codes]}, effects[codes], rng


@each_way
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_hundreds_of_categories_are_told_apart(way, task):
    def table(seed):
        columns, effects, rng = coded_table(9_000, 300, seed)
        if task == "regression":
            return columns, effects + rng.normal(size=len(effects)), effects
        return columns, (rng.random(len(effects)) < sigmoid(effects)) * 1, effects

    result = way.train(*table(1)[:2], **BOOST | {"trees": 8, "task": task})
    columns, labels, effects = table(2)
    score = r2_score if task == "regression" else roc_auc_score
    assert score(labels, way.predict(result, **columns)) > score(labels, effects) - 0.03
    assert not result.notes


def test_codes_that_are_noise_do_no_harm():
    codes, _, rng = coded_table(4_000, 1_000)
    x = rng.normal(size=4_000)
    labels = (rng.random(4_000) < sigmoid(x)) * 1
    plain, with_codes = (
        FIT.train(columns, labels, learner="boost", test_fraction=0.5).metrics["test"]["auc"]
        for columns in ({"x": x}, {"x": x} | codes)
    )
    assert with_codes > plain - 0.015


@pytest.mark.parametrize(
    "settings", [{}, BOOST | {"regroup": False}, BOOST | {"protocol": "plain"}], ids=str
)
def test_a_note_counts_the_rows_that_share_the_last_bin(settings):
    codes = [f"c{code}" for code in np.arange(40).repeat(np.arange(40, 0, -1))]
    result = FIT.train({"code": codes}, np.arange(len(codes)) % 2, **settings)
    (note,) = result.notes
    assert "40 categories, so the 45 rows of the rarest 9 share one bin; raise max_bins" in note


def niche(rows=400):
    """The first `rows` are the customers, whose incomes span a hundredth of the range."""
    rng = np.random.default_rng(0)
    income = np.r_[rng.uniform(0.515, 0.525, rows), rng.random(50 * rows)]
    return {"income": income}, (income > 0.519) * 1


@each_way
@pytest.mark.parametrize("settings", [{}, BOOST | {"trees": 3}], ids=["tree", "boosted"])
def test_matched_rows_within_one_of_a_files_bins_are_told_apart(way, settings):
    result = way.train(*niche(), matched=400, test_fraction=0.25, **settings)
    assert result.metrics["test"]["auc"] > 0.95
    assert (way.predict(result, income=[0.1, 0.517, 0.521, 0.9]) > 0.5).tolist() == [0, 0, 1, 1]


def test_without_regrouping_they_are_not():
    result = FIT.train(*niche(), matched=400, test_fraction=0.25, regroup=False)
    assert result.metrics["test"]["auc"] < 0.8


def mixed_setups(task, has_weights):
    """Three owners each have fine and ordinary columns, with gaps. A fifth of the rows match."""
    rng = np.random.default_rng(0)
    signal = np.zeros(3_000)
    setups = []
    for number, name in enumerate(["shop", "bank", "clinic"]):
        codes = rng.integers(0, [40, 70, 1_100][number], 3_000)
        amount = np.where(rng.random(3_000) < 0.3, 0, rng.normal(size=3_000))
        signal += np.sin(codes) + amount
        cells = {
            "id": np.arange(3_000) + np.where(np.arange(3_000) < 600, 0, 10_000 * (number + 1)),
            f"{name} kind": rng.integers(0, 3, 3_000),
            f"{name} code": pa.array([f"c{code}" for code in codes], mask=codes == 3),
            f"{name} amount": pa.array(amount, mask=(amount > 1.5) & (number > 0)),
        }
        setups.append((name, cells))
    labels = signal if task == 0 else np.digitize(signal, np.linspace(-1, 1, task - 1))
    setups[1][1].update(
        {"y": labels} | ({"w": rng.choice([0.01, 1, 3], 3_000)} if has_weights else {})
    )
    reading = {"label": "y"} | ({"weight": "w"} if has_weights else {})
    return [
        OwnerSetup(
            name=name,
            data=pa.table(cells),
            reading=ReadSettings(id="id", **reading if name == "bank" else {}),
        )
        for name, cells in setups
    ]


@pytest.mark.parametrize(
    ("classes", "has_weights", "settings"),
    [
        (2, False, BOOST | {"trees": 2, "folds": 2}),
        (3, True, BOOST | {"trees": 2, "join": "left", "max_bins": 8}),
        (0, False, BOOST | {"trees": 3, "early_stopping": 1}),
        (2, False, {"max_depth": 3, "max_bins": 12}),
        wide(0, True, BOOST | {"trees": 2, "max_bins": 2}),
        wide(3, False, BOOST | {"trees": 2, "max_bins": 64, "class_weight": "balanced"}),
        wide(0, True, {"max_depth": 3, "prune": "cost_complexity"}),
    ],
    ids=str,
)
def test_run_regroups_as_fit_does(tmp_path, classes, has_weights, settings):
    setups = mixed_setups(classes, has_weights)
    result = assert_run_equals_fit(setups, tmp_path, protocol="mpc", test_fraction=0.25, **settings)
    splits = [split for tree in result.model.coordinator.trees for split in tree.splits if split]
    assert max(split.route.starts[-1] for split in splits) > 64
