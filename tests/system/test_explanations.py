"""Contributions equal a plain walk of the pooled trees, and add up to the score."""

import io

import numpy as np
import pandas as pd
import pytest

from support.tables import settings_of, setups, table_of
from vertree.core.crypto.masked.factors import CoordinatorsFactor
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question
from vertree.core.protocols.mpc import ensemble_prediction, explaining, sizes
from vertree.core.render.summary import summary
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.predict import predict
from vertree.scenarios.train import fit_scenario, train

ROWS = np.random.default_rng(0).integers(0, 2, (4, 300))
AMOUNT = ROWS.T @ [3, 1, 2, 0.5] + 2 * ROWS[0] * ROWS[2] + np.sin(np.arange(300))
LABELS = {
    "two": np.where(AMOUNT > 4, "yes", "no"),
    "three": np.array([*"abc"])[(AMOUNT // 3).clip(0, 2).astype(int)],
    "number": AMOUNT,
}


def explained(model, shares, positive=None, explain=True):
    files = {setup.name: (setup.data, ReadSettings()) for setup in shares}
    question = Question(explain=explain, probabilities=bool(model.label.classes))
    return pd.read_csv(
        io.StringIO(predict(model, files, question, positive, in_memory).predictions.csv())
    )


@pytest.mark.parametrize("learner", [{}, {"learner": "boost", "trees": 3}], ids=["cart", "boost"])
@pytest.mark.parametrize(
    ("label", "positive"), [("two", None), ("two", "no"), ("three", "b"), ("number", None)]
)
def test_joint_contributions_equal_pooled_ones_and_add_up(learner, label, positive):
    table = table_of(LABELS[label], **dict(zip("pqrs", ROWS, strict=True)))
    shares = setups(table, {"bank": [0, 1], "shop": [2], "telco": [3]})
    shares[1].data = shares[1].data.slice(20)
    job = settings_of(protocol="mpc", max_depth=3, **learner)
    found = explained(train(job, shares, in_memory).model, shares, positive)
    assert found.equals(explained(fit_scenario(job, shares).model, shares, positive))
    parts = ["base", "why:p", "why:q", "why:shop", "why:telco"]
    assert list(found.columns[-5:]) == parts and found[parts].isna().all(axis=1).sum() == 20
    found = found.dropna()
    total = found[parts].sum(axis=1)
    score = found.prediction if label == "number" else found[f"probability_{positive or 'yes'}"]
    if learner and label == "three":  # One class's log-odds, before the shares are normalised.
        assert np.corrcoef(total, np.log(score / (1 - score)))[0, 1] > 0.95
    else:
        assert np.allclose(1 / (1 + np.exp(-total)) if learner and label == "two" else total, score)


@pytest.mark.parametrize(("label", "positive"), [("two", "no"), ("three", "c"), ("number", None)])
def test_large_batches_and_long_models_answer_as_small_ones_do(label, positive, monkeypatch):
    table = table_of(LABELS[label], **dict(zip("pqrs", ROWS, strict=True)))
    shares = setups(table, {"bank": [0, 1], "shop": [2, 3]})
    job = settings_of(protocol="mpc", max_depth=3, learner="boost", trees=3)
    model = train(job, shares, in_memory).model
    monkeypatch.setattr(ensemble_prediction, "_FLAGS_WORTH_A_TRIP", 0)
    monkeypatch.setattr(explaining, "WIDENABLE", 17 * 2**20)  # A run has two trees.
    monkeypatch.setattr(explaining, "_LEAVES_WORTH_WIDENING", 1)
    monkeypatch.setattr(CoordinatorsFactor, "elements_at_once", 1)
    monkeypatch.setattr(sizes, "ELEMENTS_AT_ONCE", 600)
    pooled = fit_scenario(job, shares).model
    found = explained(model, shares, positive)
    assert found.equals(explained(pooled, shares, positive))
    unexplained = explained(model, shares, positive, explain=False)
    assert unexplained.equals(found[unexplained.columns])


def test_contributions_are_the_changes_of_value_along_the_path():
    table = table_of(AMOUNT, **dict(zip("pqrs", ROWS, strict=True)))
    shares = setups(table, {"bank": [0, 1], "shop": [2, 3]})
    model = train(settings_of(learner="boost", trees=3, max_depth=3), shares, in_memory).model
    expected = np.zeros((300, 3))
    for node_of_root in summary(model)["trees"]:
        for row in range(300):
            node = node_of_root
            while "branches" in node:
                column = "pqrs".index(node["column"])
                child = node["branches"][ROWS[column, row]]["node"]
                expected[row, min(column, 2)] += child["value"] - node["value"]
                node = child
    found = explained(model, shares)
    found = found.sort_values(found.columns[0])
    assert (
        np.allclose(found[["why:p", "why:q", "why:shop"]], expected)
        and expected.std(axis=0).min() > 0.01
    )


def test_what_cannot_be_explained_says_why():
    shares = setups(table_of(LABELS["three"], p=ROWS[0], q=ROWS[1]), 2)
    with pytest.raises(InputError, match="positive class named"):
        explained(train(settings_of(), shares, in_memory).model, shares)
    with pytest.raises(InputError, match="this one is from plain"):
        explained(train(settings_of(protocol="plain"), shares, in_memory).model, shares, "a")
