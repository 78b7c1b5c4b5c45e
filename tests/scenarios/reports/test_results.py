"""A result in the terminal, the report and a notebook."""

import copy
import json
import pickle
import re
import subprocess
import sys
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from support import vertree
from vertree import VerticalTreeClassifier
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.reports import charts, tables
from vertree.scenarios.reports.axes import Axis
from vertree.scenarios.reports.model_report import run_page
from vertree.scenarios.train import fit_scenario

MARKUP = "<script>alert(1)</script> $x_{$ & <img src=x>"


@cache
def fitted(kind="two", test_fraction=0.25, **settings):
    """The shop's column, and one of the classes, have a name that looks like markup."""
    income, other, noise = np.random.default_rng(0).normal(size=(3, 1200))
    signal = income + 2 * other + noise
    labels = {
        "two": np.where(signal > 1, MARKUP, "paid"),
        "four": np.array(["a", "b", "c", MARKUP])[np.digitize(signal, [-1.5, 0, 1.5])],
        "number": 1000 * signal,
    }
    ids = np.arange(len(income))
    bank = pa.table({"id": ids, "income": income, "outcome": labels[kind]})
    reading = ReadSettings(id=("id",))
    labelled = reading.changed(label="outcome", positive=MARKUP if kind == "two" else None)
    owners = [
        OwnerSetup(name="bank", data=bank, reading=labelled),
        OwnerSetup(name="shop", data=pa.table({"id": ids, MARKUP: other}), reading=reading),
    ]
    job = JobSettings().with_settings(test_fraction=test_fraction, max_depth=4, **settings)
    return fit_scenario(job, owners)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        if text.strip():
            self.texts.append((self.tags[-1], text.strip()))

    def within(self, *tags):
        return [text for tag, text in self.texts if tag in tags]


def page_of(result):
    return Page(run_page(result.model, result.as_json()))


@pytest.mark.parametrize(
    ("kind", "plots"),
    [
        ("two", ["ROC", "Calibration", "Gains", "KS"]),
        ("four", ["AUC by class"]),
        ("number", ["Predicted against actual"]),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"learner": "boost", "trees": 5}], ids=["cart", "boost"])
def test_the_report_goes_from_the_verdict_to_the_tree(kind, plots, settings):
    result = fitted(kind, **settings)
    page = page_of(result)
    assert result.verdict["finding"] == "lift"
    assert page.within("p", "h2", "td")[:3] == result.verdict["text"].splitlines()
    expected = [*plots, "Learning curve", "Importance by owner", "Importance by column"]
    expected += [f"{MARKUP} [shop]", "income [bank]"]
    assert [title.partition(":")[0] for title in page.within("h3")] == expected
    assert page.tags.index("svg") < page.tags.index("img")
    assert "script" not in page.tags and f"{MARKUP} [shop]" in page.within("span")
    assert [source.partition(";")[0] for source in page.sources] == ["data:image/svg+xml"]
    figure = result.plot()
    assert {part.get_suptitle() for part in figure.subfigs} == {*page.within("h3")}
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_curves_follow_from_the_bands():
    """Of 100 rows, the lowest 50 hold 5 positives, the next 30 hold 15, and the top 20 hold 20."""
    bands = [(0.5, 0.2, 0.1), (0.3, 0.4, 0.5), (0.2, 0.9, 1.0)]
    roc, calibration, gains, ks = charts.curves(
        {
            "task": "classification",
            "positive": "bad",
            "metrics": {"test": {"auc": 0.875, "ks": 0.625, "classes": {"bad": {}, "good": {}}}},
            "assessment": {
                "test": {
                    "bands": [
                        {"share": share, "predicted": predicted, "actual": actual}
                        for share, predicted, actual in bands
                    ]
                }
            },
        }
    )
    labels = np.repeat([1, 0, 1, 0, 1], [5, 45, 15, 15, 20])
    area = np.trapezoid(roc.lines[1].ys, roc.lines[1].xs)
    assert area == pytest.approx(roc_auc_score(labels, np.repeat([0.2, 0.4, 0.9], [50, 30, 20])))
    assert (calibration.lines[1].xs, calibration.lines[1].ys) == ([0.9, 0.4, 0.2], [1, 0.5, 0.1])
    assert gains.lines[1].xs == pytest.approx([0, 0.2, 0.5, 1])
    assert gains.lines[1].ys == pytest.approx([0, 0.5, 0.875, 1]) and "about 50%" in gains.caption
    assert [line.name for line in ks.lines] == ["bad", "good", "widest gap"]
    assert ks.lines[2].ys == pytest.approx([0.25, 0.875])


def test_the_roc_of_a_real_run_is_that_of_its_positive_class():
    result = fitted()
    line = charts.curves(result.as_json())[0].lines[1]
    assert np.trapezoid(line.ys, line.xs) == pytest.approx(result.metrics["test"]["auc"], abs=0.02)


@pytest.mark.parametrize(
    ("values", "is_whole", "ticks"),
    [
        ([0, 1], False, "0 0.2 0.4 0.6 0.8 1"),
        ([0, 2], True, "0 1 2"),
        ([0.3, 0.1 + 0.2], False, "0.3 0.4 0.5 0.6"),
        ([0], True, "0 1"),
        ([-0.013, 0.031], False, "-0.02 -0.01 0 0.01 0.02 0.03 0.04"),
        ([120_000, 990_000], False, "0 200k 400k 600k 800k 1M"),
    ],
)
def test_an_axis_covers_its_values_in_round_steps(values, is_whole, ticks):
    axis = Axis.covering(values, 200, 10, is_whole)
    assert " ".join(map(axis.text, axis.ticks)) == ticks
    assert all(10 <= axis.pixel(value) <= 200 for value in values)


def test_without_held_out_rows_the_report_says_so():
    result = fitted(test_fraction=0)
    page = page_of(result)
    assert result.verdict["finding"] == "untested" and "How well it predicts" not in page.within(
        "h2"
    )
    assert any("flatters columns of noise" in text for text in page.within("p"))
    assert result.frames["lift"].empty and len(result.plot().axes) == 4


def test_weighted_probabilities_are_marked():
    assert "Calibration, weighted" in page_of(fitted(class_weight="balanced")).within("h3")
    assert "Calibration" in page_of(fitted()).within("h3")


def test_rounded_figures_get_no_fourth_digit():
    result = fitted(folds=3)
    (folds,) = tables.folds(result.as_json())
    scores = [[fold["joint"], fold["alone"]] for fold in result.assessment["cv"]["folds"]]
    assert [[*map(float, row[1:3])] for row in folds[1:]] == scores
    alone = [row[2:] for row in tables.metrics(result.as_json()) if "alone" in row[0]]
    cells = [cell for row in (*alone, *folds[1:]) for cell in row]
    assert len(alone) == 2 and max(len(cell.lstrip("+-0.")) for cell in cells) == 3


def test_a_notebook_gets_the_verdict_and_no_style_that_reaches_outside():
    html = fitted()._repr_html_()
    page = Page(html)
    selectors = ",".join(re.findall(r"([^{}]+)\{", "".join(page.within("style")))).split(",")
    assert {selector.split()[0] for selector in selectors} == {".vertree"}
    assert not {"html", "body", "script"} & {*page.tags}
    assert page.within("p")[0] == fitted().verdict["text"].splitlines()[0]


def test_every_figure_is_an_attribute_and_the_tables_are_frames():
    result = fitted(folds=3)
    described = result.as_json()
    described["notes"] = tuple(described["notes"])
    assert {key: getattr(result, key) for key in described} == described
    assert described.keys() <= {*dir(result)} and not hasattr(result, "verdikt")
    frames, test = result.frames, result.assessment["test"]
    assert frames["metrics"].auc["cv", "alone"] == result.label_owner_alone["cv"]["auc"]
    assert frames["lift"].low["test", "lift"] == test["lift"]["low"]
    assert frames["folds"].to_dict("records") == result.assessment["cv"]["folds"]
    assert frames["confusion"].query("set == 'test'").rows.sum() == result.rows["test"]
    assert frames["importance"].column[0] == MARKUP
    curve = frames["learning_curve"].query("set == 'test'")
    assert curve.held_out.tolist() == test["learning_curve"]["held_out"]
    assert not any(frame.empty for frame in frames.values())
    with pytest.raises(AttributeError, match="has trees, not one tree"):
        _ = fitted(learner="boost", trees=5).tree


def alternating(rows):
    """Each split of these rows can only peel one off."""
    return pd.DataFrame({"x": np.arange(rows), "same": 0, "y": np.arange(rows) % 2})


def test_the_terminal_leads_with_the_verdict_and_shortens_a_long_tree(tmp_path):
    alternating(80).to_csv(tmp_path / "t.csv", index=False)
    fit = ("fit", "t.csv", "--label", "y", "--max-depth", 0, "--min-leaf", 1, "--max-bins", 0)
    printed = vertree(*fit, "--out", "my model", cwd=tmp_path).stdout
    assert printed.startswith("No verdict: no rows were held out")
    assert printed.count("─ ") < 40 and "all 159 nodes, run: vertree show 'my model'" in printed
    assert vertree("show", "my model", cwd=tmp_path).stdout.count("─ ") == 158
    assert "shortened" not in vertree(*fit[:4], cwd=tmp_path).stdout


def test_saving_a_run_does_not_load_matplotlib(tmp_path):
    (tmp_path / "result").write_bytes(pickle.dumps(fitted()))
    program = (
        "import pickle, sys; pickle.load(open('result', 'rb')).save('m');"
        "print('matplotlib' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"False\n"
    assert "ROC" in (tmp_path / "m" / "report.html").read_text()


def test_a_very_deep_tree_pickles_copies_and_turns_into_json(tmp_path):
    frame = alternating(600)
    cells, labels = frame[["x", "same"]], frame.y
    settings = {"max_depth": None, "min_leaf": 1, "max_bins": 0, "protocol": "plain"}
    estimator = VerticalTreeClassifier(2, **settings).fit(cells, labels)
    described = estimator.result_.as_json()
    for twin in (pickle.loads(pickle.dumps(estimator)), copy.deepcopy(estimator)):
        assert twin.result_.as_json() == described
    assert twin.score(cells, labels) == 1
    estimator.result_.save(tmp_path / "m")
    assert json.loads((tmp_path / "m" / "result.json").read_text()) == described
    assert json.loads(json.dumps(described)) == described
    shown = json.loads(vertree("show", tmp_path / "m", "--json").stdout)
    assert shown["subtrees"] == described["subtrees"]

    def tests_in(tree):
        tests, waiting = [], [tree]
        for node in waiting:
            whole = described["subtrees"][node["subtree"]] if "subtree" in node else node
            tests += [branch["test"] for branch in whole.get("branches", ())]
            waiting += [branch["node"] for branch in whole.get("branches", ())]
        return tests

    assert tests_in(described["tree"]) == tests_in(estimator.result_.tree)
    assert len(tests_in(described["tree"])) == 2 * 599
