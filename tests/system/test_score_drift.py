"""The PSI that a prediction gives of its scores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from support import vertree, vertree_json
from support.sites import Sites
from support.tables import files_of, joint, table_of
from vertree import load
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.system.progress import quiet
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.predict import evaluate, predict

BOOST = {"learner": "boost", "trees": 3, "max_depth": 2}
TREE = {"max_depth": 3}
WIDE = pytest.mark.wide


def customers(rows, classes, shift=0.0):
    rng = np.random.default_rng(rows)
    first, second = rng.normal(size=(2, rows))
    signal = first + second + shift + rng.normal(size=rows) / 2
    label = np.digitize(signal, [0, 1][: classes - 1]).astype(str) if classes else signal
    return table_of(label, first=first, second=second + shift)


def psi_of(model, table, probabilities):
    question = Question(probabilities=probabilities)
    return predict(model, files_of(table, 2), question, backend=in_memory).predictions.psi


@pytest.mark.parametrize(
    ("protocol", "classes", "settings"),
    [
        ("mpc", 2, BOOST),
        ("mpc", 0, BOOST),
        ("mpc", 3, TREE),
        ("plain", 0, TREE),
        pytest.param("mpc", 2, TREE, marks=WIDE),
        pytest.param("mpc", 0, TREE, marks=WIDE),
        pytest.param("mpc", 3, BOOST, marks=WIDE),
        pytest.param("plain", 2, BOOST, marks=WIDE),
        pytest.param("plain", 0, BOOST, marks=WIDE),
    ],
)
def test_a_prediction_has_the_psi_that_an_evaluation_finds_later(protocol, classes, settings):
    task = "classification" if classes else "regression"
    training = customers(600, classes)
    model = joint(training, protocol=protocol, task=task, **settings).model
    assert psi_of(model, training, bool(classes)) == 0
    later = customers(1000, classes, shift=0.7)
    exact = evaluate(model, files_of(later, 2), Question(), backend=in_memory).metrics["psi"]
    assert exact > 0.1
    assert psi_of(model, later, bool(classes)) == pytest.approx(exact, abs=0.0051)


def test_the_figure_is_bounded_and_needs_scores_enough_rows_and_a_profile():
    model = joint(customers(600, 2), **BOOST).model
    later = customers(200, 2, shift=5)
    assert psi_of(model, later, probabilities=True) == 2
    assert psi_of(model, later, probabilities=False) is None
    assert psi_of(model, later.take(np.arange(199)), probabilities=True) is None
    diagnostics = replace(model.coordinator.diagnostics, profile=None)
    whole = model.coordinator.model_copy(update={"diagnostics": diagnostics})
    assert psi_of(replace(model, coordinator=whole), later, probabilities=True) is None


def test_the_terminal_json_and_python_give_it(tmp_path):
    flags = np.arange(1000)
    then = pd.DataFrame({"x": flags % 2, "y": flags % 2})
    later = pd.DataFrame({"x": (flags % 5 > 0).astype(int)})
    then.to_csv(tmp_path / "then.csv", index=False)
    later.to_csv(tmp_path / "later.csv", index=False)
    vertree("fit", tmp_path / "then.csv", "--label", "y", "--out", tmp_path / "m")
    command = "predict", tmp_path / "m", "--data", tmp_path / "later.csv", "--probabilities"
    # (0.8 − 0.5) ln(0.8 / 0.5) + (0.2 − 0.5) ln(0.2 / 0.5) = 0.416
    assert "PSI is 0.42: the scores have drifted much" in vertree(*command).stderr
    assert vertree_json(*command, "--out", tmp_path / "out.csv")["psi"] == 0.42
    with pytest.warns(UserWarning, match="PSI 0.42"):
        frame = load(tmp_path / "m").predict({"pooled": later}, probabilities=True)
    assert frame.attrs["psi"] == 0.42


def test_only_a_deployed_label_owners_log_has_it(tmp_path):
    with Sites(tmp_path, probabilities=True).serving() as sites:
        train_model(sites.coordinator(), quiet)
        use_model(sites.coordinator(), Prediction, Question(probabilities=True))
    assert "PSI is 0.0" in str(sites.log("bank"))
    assert "PSI" not in str(sites.log("shop"))
