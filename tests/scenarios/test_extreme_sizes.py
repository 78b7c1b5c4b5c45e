"""Targets and weights of any size give the ordinary model, and a constant target has no R²."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from support.tables import divided, files_of, fit, joint, settings_of, setups, table_of
from vertree import InputError, VerticalBoostingRegressor, VerticalTreeRegressor, VertreeWarning
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.render.kinds import kind_of
from vertree.core.render.summary import summary
from vertree.core.render.verdict import verdict
from vertree.core.settings.reading import ReadSettings
from vertree.core.tree.metrics import regression_metrics
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.predict import evaluate, predict
from vertree.scenarios.reports import tables
from vertree.scenarios.reports.model_report import stored_page
from vertree.scenarios.train import train

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 4, 120)
Z = RANDOM.integers(0, 3, 120)
Y = (X + 2 * Z + RANDOM.integers(0, 3, 120)).astype(float)
WEIGHTS = RANDOM.integers(1, 5, 120).astype(float)
TREE = {"max_depth": 2, "test_fraction": 0.4}
BOOST = TREE | {"learner": "boost", "trees": 2}
LEARNERS = pytest.mark.parametrize("learner", [TREE, BOOST], ids=["tree", "boost"])
SIZES = [(0, 1e300), (-5e306, 9e305), (0, 1e-300), (0, 1e-315), (0, 5e-324), (1e15, 1)]
"""Each is an offset and a unit of the target."""


def table(targets, weights=None):
    return replace(table_of(targets, x=X, z=Z), weights=weights)


def shown(model):
    """Return the summary, after checking that it and the report hold only finite numbers."""
    assert not re.search(r"\b(inf|nan)\b", stored_page(model))
    return json.loads(json.dumps(summary(model), allow_nan=False))


def applied(model, targets):
    """Return the explained predictions for the table, and the metrics against these targets."""
    files = files_of(table(targets), hands_of(model))
    predicted = predict(model, files, Question(explain=True), backend=in_memory).predictions
    return predicted, evaluate(model, files, Question(), backend=in_memory).metrics


def by_row(predictions):
    return np.take(predictions.answers, predictions.answer_of_row)


def hands_of(model):
    return {"pooled": [0, 1]} if "pooled" in model.owners else {"owner1": [0], "owner2": [1]}


def assert_scaled(grow, offset, unit):
    ordinary = grow(table(Y))
    model = grow(table(offset + unit * Y))
    assert (
        shown(model)["assessment"]["test"]["joint"]
        == (shown(ordinary)["assessment"]["test"]["joint"])
    )
    expected, expected_metrics = applied(ordinary, Y)
    found, metrics = applied(model, offset + unit * Y)
    close = {"rel": 0, "abs": max(unit * 1e-9, abs(np.spacing(float(offset))))}
    assert by_row(found) == pytest.approx(offset + unit * by_row(expected), **close)
    assert found.explanations["why:x"] == pytest.approx(
        unit * np.array(expected.explanations["why:x"]), **close
    )
    assert metrics["r2"] == pytest.approx(expected_metrics["r2"])
    assert metrics["rmse"] == pytest.approx(unit * expected_metrics["rmse"], **close)


@LEARNERS
@pytest.mark.parametrize(("offset", "unit"), SIZES)
def test_targets_of_any_size(learner, offset, unit):
    assert_scaled(lambda rows: fit(rows, task="regression", **learner), offset, unit)


@LEARNERS
def test_huge_targets_under_mpc(learner):
    settings = {"protocol": "mpc", "task": "regression"} | learner
    assert_scaled(lambda rows: joint(rows, **settings).model, 0, 1e300)


@LEARNERS
@pytest.mark.parametrize("constant", [1e-300, 5e-324, np.finfo(float).max])
def test_a_constant_target_of_any_size_is_predicted(learner, constant):
    targets = np.full(len(Y), constant)
    model = fit(table(targets), task="regression", **learner)
    assert shown(model)["metrics"]["test"]["r2"] is None
    assert set(applied(model, targets)[0].answers) == {constant}


def test_leaves_differ_in_print_despite_a_large_offset():
    model = fit(table(1e15 + 8 * (X > 1)), task="regression", max_depth=1)
    assert "1000000000000008" in kind_of(model).overview()


@pytest.mark.parametrize("targets", [np.where(X > 1, 1.7e308, -1.7e308), 1.7e307 * Y])
def test_a_range_near_the_largest_float_is_refused(targets):
    with pytest.raises(InputError, match=r"too wide a range.*divide it by 100"):
        fit(table(targets), task="regression")


@pytest.mark.parametrize("unit", [1e300, 1e-300])
def test_alpha_in_squared_units_that_no_float_holds(unit):
    pruned = {"task": "regression", "prune": "cost_complexity"}
    chosen = fit(table(unit * Y), **pruned)
    assert chosen.shapes == fit(table(Y), **pruned).shapes
    assert shown(chosen)["alpha"] in (None, 0)
    with pytest.raises(InputError, match="alpha is in the squared units"):
        fit(table(unit * Y), alpha=0.1, **pruned)


@LEARNERS
@pytest.mark.parametrize(
    "targets", [Y + 0.5, np.where(Y > 4, "yes", "no")], ids=["number", "class"]
)
@pytest.mark.parametrize("unit", [1e305, 4e307, 1e-310])
def test_weights_of_any_size(learner, targets, unit):
    ordinary = shown(fit(table(targets, WEIGHTS / 4), **learner))
    found = shown(fit(table(targets, WEIGHTS * unit), **learner))
    for key in ("tree", "trees", "metrics"):
        assert found.get(key) == ordinary.get(key)


@LEARNERS
def test_class_weights_of_any_size(learner):
    rows = table(np.where(Y > 4, "yes", "no"))
    heavy, ordinary = (
        shown(fit(rows, class_weight={"no": unit, "yes": 4 * unit}, **learner))
        for unit in (4e307, 1)
    )
    assert heavy["metrics"] == ordinary["metrics"]


@LEARNERS
def test_huge_weights_under_mpc(learner):
    heavy, ordinary = (
        shown(joint(table(Y + 0.5, WEIGHTS * unit), protocol="mpc", **learner).model)
        for unit in (4e307, 0.25)
    )
    assert heavy["metrics"] == ordinary["metrics"]


@LEARNERS
@pytest.mark.parametrize("protocol", ["plain", "mpc"])
@pytest.mark.parametrize("constant", [0.7, 3.3])
def test_a_constant_held_out_target_has_no_r2(learner, protocol, constant):
    check_undefined(learner | {"protocol": protocol}, constant)


def test_nor_has_one_that_is_known_only_by_its_bin():
    check_undefined(TREE | {"protocol": "shuffle", "target_bins": 3}, 3.3)


def check_undefined(settings, constant):
    _, held_out = divided(table(Y), Fold(), test_fraction=settings["test_fraction"])
    targets = Y.copy()
    targets[held_out] = constant
    model = joint(table(targets), task="regression", **settings).model
    described = shown(model)
    assert described["metrics"]["test"]["r2"] is None
    assert described["metrics"]["test"]["rmse"] > 0
    assert described["label_owner_alone"]["test"]["r2"] is None
    assert [described["assessment"]["test"][key] for key in ("joint", "alone", "lift")] == [
        None
    ] * 3
    assert "R² is undefined, because the label does not vary" in verdict(described, False)["text"]
    if settings["protocol"] != "shuffle":
        files = files_of(table(np.full(len(Y), constant)), 2)
        metrics = evaluate(model, files, Question(), backend=in_memory).metrics
        assert metrics["r2"] is None
        assert tables.evaluation_remarks(metrics).startswith("R² is undefined")


def test_folds_that_round_one_target_differently_have_no_r2():
    """The label varies only among rows that the partner lacks, so each fold has its own scale."""
    labelled, partner = setups(table(np.where(np.arange(len(Y)) < 90, 3.3, Y)), 2)
    partner = partner.model_copy(update={"data": partner.data.slice(0, 90)})
    settings = settings_of(protocol="plain", learner="boost", trees=2, folds=3, task="regression")
    described = shown(train(settings, [labelled, partner], in_memory).model)
    assert described["metrics"]["cv"]["r2"] is None
    assert described["assessment"]["cv"]["lift"] is None
    assert [row[1] for row in tables.folds(described)[0][1:]] == ["undefined"] * 3


def test_equal_floats_have_no_r2():
    assert regression_metrics(np.full(3, 0.1), np.zeros(3)).r2 is None


@pytest.mark.parametrize(
    "estimator",
    [VerticalTreeRegressor(protocol="plain"), VerticalBoostingRegressor(protocol="plain", trees=2)],
    ids=["tree", "boost"],
)
def test_estimators_score_on_any_scale(estimator):
    columns = np.c_[X, Z]
    expected = estimator.fit(columns, Y, WEIGHTS).score(columns, Y, WEIGHTS)
    for unit in (1e300, 1e-300):
        rows = columns, unit * Y, 1e305 * WEIGHTS
        assert estimator.fit(*rows).score(*rows) == pytest.approx(expected)
    with pytest.warns(VertreeWarning, match="R² is undefined"):
        assert np.isnan(estimator.score(columns, np.full(len(Y), 0.1)))


@pytest.mark.parametrize("protocol", ["plain", "mpc", "paillier"])
@pytest.mark.parametrize("light", [1e-9, 1e-13])
def test_a_light_class_and_a_light_group_keep_their_rates(protocol, light):
    """Group 0 has a light class. In group 1 all rows are light, and positives weigh thrice."""
    group = np.arange(120) // 60
    is_positive = np.arange(120) % 2 == 1
    weights = np.where(is_positive, light * (1 + 2 * group), np.where(group, light, 1))
    rows = replace(table_of(is_positive.astype(int), x=0 * group, z=group), weights=weights)
    result = joint(rows, protocol=protocol, max_depth=1)
    whole = result.model.coordinator
    rates = whole.objective.values(whole.sums)[1:, 1]
    assert rates == pytest.approx([light, 0.75], rel=0.01, abs=0)
    assert not any("weights too small" in note for note in result.notes)


@pytest.mark.parametrize(
    ("targets", "weights", "expected"),
    [
        (np.r_[1e300, Y[1:]], None, "most rows look alike"),
        (Y, np.r_[1e-12, WEIGHTS[1:]], "1 of 120 rows have weights too small"),
        (np.r_[1e300, 0 * Y[1:]], WEIGHTS, None),
        (np.r_[1e6, Y[1:]], WEIGHTS, None),
    ],
)
def test_what_integers_cannot_hold_gets_a_note(targets, weights, expected):
    settings = settings_of(task="regression")
    notes = Dataset(table(targets, weights), settings, ReadSettings()).notes
    assert [expected in note for note in notes] == ([True] if expected else [])
