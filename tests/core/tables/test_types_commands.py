"""Each kind of column, from a file through a stored model to a later file."""

import csv

import pandas as pd
import pytest

from support import vertree, vertree_json
from vertree import VerticalTreeClassifier

STAGES = ("--ordinal", "x=low,mid,high,top")


def write(path, cells, labels=("no", "yes")):
    """Six rows for each cell. The first half of the cells have the first label."""
    rows = [(cell, labels[2 * at >= len(cells)]) for at, cell in enumerate(cells)] * 6
    lines = [f"{number},{cell},{number % 5},{label}" for number, (cell, label) in enumerate(rows)]
    path.write_text("\n".join(["id,x,z,y", *lines]) + "\n")
    return [label for _, label in rows]


def predictions(path):
    return [row["prediction"] for row in csv.DictReader(path.read_text().splitlines())]


@pytest.mark.parametrize(
    ("trained", "later", "flags", "test"),
    [
        (["False", "True"], ["0", "1"], (), "x = False"),
        (["0", "1"], ["FALSE", "TRUE"], (), "x <= 0.5"),
        (["5%", "40%"], ["0.05", "0.4"], (), "x <= 0.225"),
        (["1 days", "2 days"], ["24:00:00", "48:00:00"], (), "x <= 1.5 days"),
        (["3/15/25", "3/15/35"], ["3/16/24", "3/16/36"], ("--century", "1900"), "x <= 1930-03-15"),
        (["0001-01-01", "0003-01-01"], ["0001-05-01", "9999-12-31"], (), "x <= 0002-01-01"),
        (["250.0", "401.0"], ["250", "401"], ("--categorical", "x"), "x = 250.0"),
        (["low", "mid", "high", "top"], ["MID", "high"], STAGES, "x <= mid"),
    ],
)
def test_a_later_file_means_what_training_did(tmp_path, trained, later, flags, test):
    write(tmp_path / "train.csv", trained)
    expected = write(tmp_path / "later.csv", later)
    common = ("--id", "id", "--label", "y", "--out", "model")
    assert test in vertree("fit", "train.csv", *common, *flags, cwd=tmp_path).stdout
    vertree("predict", "model", "--data", "later.csv", "--out", "out.csv", cwd=tmp_path)
    assert predictions(tmp_path / "out.csv") == expected


def test_a_boolean_label_may_later_be_digits(tmp_path):
    write(tmp_path / "train.csv", ["1", "2"], ("False", "True"))
    write(tmp_path / "later.csv", ["1", "2"], ("0.0", "1.0"))
    vertree("fit", "train.csv", "--id", "id", "--label", "y", "--out", "model", cwd=tmp_path)
    scores = vertree_json("evaluate", "model", "--data", "later.csv", cwd=tmp_path)
    assert scores["metrics"]["test"]["accuracy"] == 1


def test_an_ordinal_column_survives_split_unrealize_and_hide(tmp_path):
    write(tmp_path / "t.csv", ["low", "mid", "high", "top"])
    table = ("t.csv", "--id", "id", "--label", "y", *STAGES)
    vertree("split", *table, "--owners", "2", "--out", "cut", cwd=tmp_path)
    assert "x <= mid" in vertree("run", "cut/scenario.toml", "--out", "m", cwd=tmp_path).stdout
    vertree("unrealize", *table, "--tables", "--out", "sets", cwd=tmp_path)
    assert "up to mid" in (tmp_path / "sets" / "du.csv").read_text()
    assert "x <= mid" in vertree("fit", "--unrealized", "sets", cwd=tmp_path).stdout
    vertree("hide", *table, "--rule", "x > mid", "--out", "hidden.csv", cwd=tmp_path)
    assert (tmp_path / "hidden.csv").read_text() != (tmp_path / "t.csv").read_text()


@pytest.mark.parametrize("trained", [bool, object, float, "boolean"])
def test_a_frames_booleans_mean_the_same_in_any_dtype(trained):
    flags = pd.DataFrame({"x": [False, True] * 10, "z": False})
    labels = ["no", "yes"] * 10
    model = VerticalTreeClassifier().fit(flags.astype(trained), labels)
    for later in (bool, object, float, int, "category"):
        assert model.predict(flags.astype(later)).tolist() == labels


def test_a_predicted_duration_is_shown_with_its_unit(tmp_path):
    write(tmp_path / "t.csv", ["1", "2"], ("1.5 days", "4 hours"))
    flags = ("--id", "id", "--label", "y", "--task", "regression")
    assert "x > 1.5 → 4 hours" in vertree("fit", "t.csv", *flags, cwd=tmp_path).stdout
