"""What a paper takes from an experiment: scores, intervals, tables and plots."""

import csv
import json
import shutil

import pytest
from scipy.stats import ttest_1samp

from support import ROOT, vertree, vertree_json
from vertree.core.settings.base import parse
from vertree.scenarios.experiments.cells import CellResult, cells_of
from vertree.scenarios.experiments.figures import scores
from vertree.scenarios.experiments.plan import Plan
from vertree.scenarios.experiments.results import Finished
from vertree.scenarios.experiments.summary import summary_csv, summary_latex

PLAN = """
synthetic = { rows = 400, columns = 4 }
audit = ["label_inference", "value_inference"]
audit_repeats = "all"
[grid]
protocol = "plain"
max_depth = 3
noise = [1, "none"]
repeats = 2
"""


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "plan.toml").write_text(PLAN)
    return folder / "out", vertree("experiment", "plan.toml", "--out", "out", cwd=folder)


def invented(grid, score_of, table="table"):
    """Return a grid's runs without running them, with the scores that `score_of` gives a cell."""
    plan = parse(Plan, {"bundled": "iris", "grid": grid})
    runs = []
    for cell in cells_of(plan, table, plan)[1]:
        assessment = {"metric": "auc", "joint": {"value": score_of(cell)}}
        outcome = CellResult(result={"assessment": {"test": assessment}}, equals_pooled=True)
        runs.append(Finished(cell, outcome, list(plan.grid.setting_axes)))
    return runs


def test_progress_tells_every_cell_apart(study):
    _, done = study
    lines = [line for line in done.stderr.splitlines() if line.startswith("cell ")]
    assert [line.partition("(")[2] for line in lines] == [
        f"2 owners, plain, {noise}, repeat {repeat}): done"
        for repeat in (1, 2)
        for noise in ("ε = 1", "no noise")
    ]


def test_the_score_and_the_lift_are_the_verdicts(study):
    out, done = study
    for row in rows_of(out / "results.csv"):
        result = json.loads((out / "cells" / f"{row['cell']}.json").read_text())["result"]
        assert f"AUC is {float(row['score']):.3f}" in result["verdict"]["text"]
        lift = [float(row[column]) for column in ("lift", "lift_low", "lift_high")]
        assert lift == list(result["assessment"]["test"]["lift"].values())
        assert (row["metric"], row["verdict"]) == ("auc", result["verdict"]["finding"])
        assert row["equals_pooled"] == "True" and row["pooled_score"] == row["score"]
    for text in (done.stdout, (out / "plots" / "score-1.svg").read_text()):
        assert "eld-out AUC" in text and "accuracy" not in text


def test_the_summary_has_each_mean_with_its_interval(study):
    out, _ = study
    runs = rows_of(out / "results.csv")
    noisy, clean = rows_of(out / "summary.csv")
    for point in (noisy, clean):
        repeats = [run for run in runs if run["noise"] == point["noise"]]
        values = [float(run["cpu_seconds"]) for run in repeats]
        ends = float(point["cpu_seconds_low"]), float(point["cpu_seconds_high"])
        assert ends == pytest.approx(tuple(ttest_1samp(values, 0).confidence_interval()))
        assert all(run["audit_label_inference"] for run in repeats)
        assert point["gain_label_inference_low"] and "gain_own_splits" not in point
    assert float(noisy["score"]) < float(clean["score"])
    assert r"{plain, $\varepsilon$ = 1} & {2} &" in (out / "summary.tex").read_text()


def test_each_plot_is_also_a_pdf_and_each_attack_has_a_panel(study):
    out, _ = study
    for path in (out / "plots").glob("*.svg"):
        if not path.name.startswith("tree"):
            pdf = path.with_suffix(".pdf").read_bytes()
            assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    privacy = (out / "plots" / "privacy-1.svg").read_text()
    for text in ("label_inference", "value_inference", "ε=1", "Held-out AUC"):
        assert text in privacy


def test_a_users_text_stays_text_in_latex_and_in_a_spreadsheet():
    name = r"=[a_b] 5% & $x^2$ \input{c}#~"
    runs = [*invented({}, lambda cell: 0.5, name), *invented({}, lambda cell: 0.5)]
    assert summary_csv(runs).splitlines()[1].startswith(f"'{name},")
    escaped = r"{=[a\_b] 5\% \& \$x\textasciicircum 2\$ \textbackslash input\{c\}\#\textasciitilde "
    assert f"\n{escaped}, mpc}} & " in summary_latex(runs)


def test_protocols_that_share_a_line_do_not_count_as_repeats():
    def limits(protocols):
        grid = {"protocol": protocols, "max_depth": [2, 6], "repeats": 2}
        (axes,) = scores(invented(grid, lambda cell: cell.repeat / 4), "max_depth")["score-1"].axes
        assert (axes.get_xlabel(), list(axes.get_xticks())) == ("max_depth", [2, 6])
        return axes.get_ylim()

    assert limits(["plain", "paillier", "shuffle"]) == limits("plain")


def test_results_that_other_code_made_are_set_aside_whole(tmp_path):
    stored = ROOT / "tests" / "stored" / "format-1" / "experiment"
    out = shutil.copytree(stored, tmp_path / "experiment") / "out"
    shutil.copytree(stored.parent / "tables", tmp_path / "tables")
    command = "experiment", out.parent / "plan.toml", "--out", out, "--set", "protocol=plain"
    assert f"are now in {out / 'earlier' / '1'}" in vertree(*command).stderr
    for path in (stored / "out").rglob("*.*"):
        kept = out if path.parent.name == "cells" else out / "earlier" / "1"
        assert (kept / path.relative_to(stored / "out")).read_bytes() == path.read_bytes()


@pytest.mark.wide
def test_a_plan_tunes_the_dealing_and_measures_it(tmp_path):
    grid = "protocol = 'plain'\nowners = 3\nimbalance = [0, 1000]\ncorrelation = [0, 1]"
    plan = f"bundled = 'breast_cancer'\nplot_over = 'correlation'\n[grid]\n{grid}"
    (tmp_path / "plan.toml").write_text(plan)
    command = "experiment", tmp_path / "plan.toml", "--out", tmp_path / "out"
    even, lopsided, together, apart = vertree_json(*command)["runs"]
    assert even["measured_imbalance"] < lopsided["measured_imbalance"]
    assert together["measured_correlation"] + 0.2 < apart["measured_correlation"]
    assert ">correlation<" in (tmp_path / "out" / "plots" / "score-1.svg").read_text()
    assert vertree_json(*command)["skipped"] == 4 and not (tmp_path / "out" / "earlier").exists()


@pytest.mark.wide
def test_noise_goes_where_the_plan_says(tmp_path):
    grid = "protocol = 'plain'\nnoise = [1, inf]\nnoise_on = ['columns', 'label', 'both']"
    (tmp_path / "plan.toml").write_text(
        f"synthetic = {{ rows = 400, columns = 4 }}\n[grid]\n{grid}"
    )
    done = vertree("experiment", "plan.toml", "--out", "out", cwd=tmp_path)
    assert "held-out labels get noise too" in done.stderr
    noisy_owners = {}
    for row in rows_of(tmp_path / "out" / "results.csv"):
        cell = json.loads((tmp_path / "out" / "cells" / f"{row['cell']}.json").read_text())
        notes = [note for note in cell["result"]["notes"] if "noise" in note]
        noisy_owners[row["noise_on"]] = [note.partition(":")[0] for note in notes]
    assert noisy_owners == {
        "columns": ["owner2"],
        "label": ["owner1"],
        "both": ["owner1", "owner2"],
        "": [],
    }
