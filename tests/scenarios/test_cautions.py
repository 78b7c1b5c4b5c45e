"""What could mislead is said: weighted probabilities, a count taken for classes, and omissions."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest

import vertree
from support import vertree as command
from support import vertree_json
from support.service import Service
from support.sites import OWNERS, Sites
from vertree import VerticalTreeClassifier, VertreeWarning
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.model.predictions import Question
from vertree.core.prepare.labels import looks_like_count
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.system.progress import quiet

ROWS = np.arange(120)
BANK = pd.DataFrame({"id": ROWS, "income": ROWS % 7, "y": np.where(ROWS % 5, "no", "yes")})
SHOP = pd.DataFrame({"id": ROWS, "spend": ROWS % 3})
STAYS = 1 + ROWS % 24
TREE, BOOST = {"max_depth": 1}, {"learner": "boost", "trees": 2, "max_depth": 1}


def scenario(bank=BANK, shop=SHOP):
    bank = {"data": bank, "id": "id", "label": "y"}
    return {"protocol": "plain", "owners": {"bank": bank, "shop": {"data": shop, "id": "id"}}}


def warned(action):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = action()
    return result, [
        str(warning.message) for warning in caught if warning.category is VertreeWarning
    ]


@pytest.mark.parametrize("learner", [TREE, BOOST], ids=["tree", "boost"])
@pytest.mark.parametrize("class_weight", ["none", "balanced"])
def test_weighted_probabilities_are_marked_wherever_they_appear(tmp_path, learner, class_weight):
    vertree.run(scenario(), out=tmp_path / "m", class_weight=class_weight, **learner)
    is_weighted, data = class_weight != "none", {"bank": BANK, "shop": SHOP}
    frame, notes = warned(lambda: vertree.load(tmp_path / "m").predict(data, probabilities=True))
    assert [*frame] == ["id", "prediction", "probability_no", "probability_yes"] + [
        "weighted_probabilities"
    ] * is_weighted
    assert ["are weighted" in note for note in notes] == [True] * is_weighted
    words = ["predict", tmp_path / "m"]
    for name, table in data.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        words += ["--data", f"{name}={tmp_path / name}.csv"]
    done = command(*words, "--probabilities")
    pd.testing.assert_frame_equal(frame, pd.read_csv(io.StringIO(done.stdout), dtype={"id": str}))
    assert ("are weighted" in done.stderr) is is_weighted
    facts = vertree_json(*words, "--probabilities", "--out", tmp_path / "p.csv")
    assert facts.get("weighted_probabilities", False) is is_weighted
    assert ("weighted" in command("show", tmp_path / "m" / "bank").stdout) is is_weighted
    classes_only = command(*words)
    assert "weighted" not in classes_only.stdout + classes_only.stderr


@pytest.mark.parametrize("learner", [TREE, BOOST], ids=["tree", "boost"])
def test_a_deployed_label_owner_marks_its_files_and_answers(tmp_path, learner):
    sites = Sites(
        tmp_path,
        serving=True,
        probabilities=True,
        explanations=True,
        allow={"class_weight": ["balanced"]},
    )
    for name, table in zip(OWNERS, (BANK, SHOP), strict=True):
        table.to_csv(tmp_path / name / "data.csv", index=False)
        sites.configs[name]["datasets"]["training"] = {"data": "data.csv", "id": "id"}
    sites.configs["bank"]["datasets"]["training"]["label"] = "y"
    with Service(sites).owners() as service:
        train_model(sites.coordinator(tree=learner | {"class_weight": "balanced"}), quiet)
        use_model(sites.coordinator(), Prediction, Question(probabilities=True))
        with service.coordinator():
            questions = {"probabilities": True}, {"explain": True}, {}
            row = {"id": 1, "income": 1}
            answers = [service.ask(row, **question)[1]["predictions"][0] for question in questions]
    assert [answer.get("weighted_probabilities") for answer in answers] == [True, True, None]
    assert pd.read_csv(*tmp_path.glob("bank/state/predictions/*")).weighted_probabilities.all()


def test_an_estimator_warns_of_weighted_probabilities():
    model = VerticalTreeClassifier(protocol="plain", class_weight={"yes": 4}).fit(SHOP, BANK.y)
    with pytest.warns(VertreeWarning, match="probabilities are weighted"):
        model.predict_proba(SHOP)
    assert warned(lambda: model.predict(SHOP))[1] == []


@pytest.mark.parametrize(
    ("values", "is_count"),
    [
        (STAYS, True),
        (np.repeat(range(6), [40, 30, 15, 8, 3, 1]), True),
        (ROWS % 10, False),
        (np.repeat([0, 1], [99, 1]), False),
        (np.repeat([1, 2, 3], [90, 9, 1]), False),
    ],
)
def test_what_looks_like_a_count(values, is_count):
    assert looks_like_count(values) is is_count


def test_a_count_gets_a_hint_until_the_task_is_named(tmp_path):
    stays = BANK.assign(y=STAYS)
    (note,) = warned(lambda: vertree.run(scenario(stays)))[1]
    assert "became 24 classes" in note and 'task = "regression"' in note
    stays.to_csv(tmp_path / "t.csv", index=False)
    words = "fit", tmp_path / "t.csv", "--label", "y"
    assert f"note: {note}" in command(*words).stderr and "--task regression" in note
    for task in ("regression", "classification"):
        assert "whole numbers" not in command(*words, "--task", task).stderr


def test_a_classifier_points_a_count_to_the_regressors():
    model = VerticalTreeClassifier(protocol="plain")
    with pytest.warns(VertreeWarning, match="24 classes.*VerticalTreeRegressor") as caught:
        model.fit(SHOP, STAYS)
    assert caught[0].filename == __file__
    assert warned(lambda: model.fit(SHOP, STAYS.astype(str)))[1] == []


def test_run_warns_of_the_rows_and_columns_that_it_leaves_out():
    bank = BANK.assign(y=BANK.y.where(ROWS >= 10))
    shop = SHOP.assign(name=[f"person {row}" for row in ROWS])[:90]
    result, notes = warned(lambda: vertree.run(scenario(bank, shop)))
    said = "\n".join(notes)
    assert len(notes) == 3 and result.rows["aligned"] == 80
    assert "left out 10 of 120 rows that have no label" in said
    assert "left out 30 of 110 labelled rows" in said and "left out column 'name'" in said


def test_an_estimator_warns_of_a_column_that_it_leaves_out():
    frame = SHOP.assign(name=[f"person {row}" for row in ROWS])
    model = VerticalTreeClassifier(protocol="plain")
    with pytest.warns(VertreeWarning, match="left out column 'name', whose .* every row$"):
        model.fit(frame, BANK.y)
