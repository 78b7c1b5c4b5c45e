import csv
import re

import pytest
from distributed import LocalCluster

from support import ROOT, one_line_error, vertree, vertree_json
from support.tables import random_table
from vertree.core.settings.base import load
from vertree.core.tables.write import table_csv
from vertree.scenarios.experiments.cells import cells_of
from vertree.scenarios.experiments.plan import Plan

PLAN = """
data = "table.csv"
label = "y"
[grid]
owners = [2, 3, 4]
protocol = ["plain", "shuffle"]
"""


@pytest.fixture
def plan(tmp_path):
    text = table_csv(random_table(5, rows=200, columns=5)).replace("c1", "<i>$c1$</i>")
    (tmp_path / "table.csv").write_text(text)

    def write(text):
        (tmp_path / "plan.toml").write_text(text)
        return "experiment", tmp_path / "plan.toml", "--out", tmp_path / "out"

    return write


def results(folder):
    with (folder / "out" / "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_the_plain_plan_runs_and_is_not_run_twice(plan, tmp_path):
    vertree(*plan(PLAN))
    rows = results(tmp_path)
    assert [(row["owners"], row["protocol"]) for row in rows] == [
        (n, p) for n in "234" for p in ("plain", "shuffle")
    ]
    for row in rows:
        assert row["equals_pooled"] == "True" and row["accuracy"] == row["pooled_accuracy"]
        for key in (
            "seconds",
            "cpu_seconds",
            "bytes",
            "rounds",
            "peak_memory",
            "alone_accuracy",
            "cpu_seconds_owner2",
        ):
            assert float(row[key]) > 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<i>" not in page and not re.search(r"<script|https?://", page)
    assert (tmp_path / "out" / "plots" / "seconds.svg").exists()
    assert vertree_json(*plan(PLAN.replace("4]", "4, 5]")))["skipped"] == 6
    assert [row["seconds"] for row in results(tmp_path)[:6]] == [row["seconds"] for row in rows]


def test_every_axis_and_a_failing_cell(plan, tmp_path):
    text = """
        audit = true
        [tables.wine]
        bundled = "wine"
        [tables.numbers]
        bundled = "diabetes"
        [grid]
        owners = 4
        taking_part = 2
        rows = 150
        deal = ["random", "skewed"]
        learner = "c45"
        network = "lan"
    """
    assert "2 of 4 cells failed" in vertree(*plan(text), status=1).stderr
    rows = results(tmp_path)
    assert [row["equals_pooled"] for row in rows] == ["True", "True", "", ""]
    assert "cannot do regression" in rows[2]["error"] and float(rows[0]["network_seconds"]) > 0
    assert float(rows[1]["accuracy"]) < float(rows[1]["pooled_accuracy"])
    assert "from its own splits" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4]", "40]", "40 owners cannot share the 6 columns"),
        ("owners", "owner", "did you mean 'owners'"),
        ("[grid]", "[grid]\nrows = 999", "200 labelled rows, not 999"),
        ("[grid]", "[grid]\nnetwork = 'moon'", "local, lan, wan"),
    ],
)
def test_an_impossible_cell_is_reported_before_anything_runs(plan, tmp_path, old, new, message):
    assert message in one_line_error(*plan(PLAN.replace(old, new)))
    assert not (tmp_path / "out").exists()


def test_a_dask_cluster_needs_no_shared_disk(plan, tmp_path):
    plan(PLAN.replace("[2, 3, 4]", "3"))
    with LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        processes=True,
        dashboard_address="127.0.0.1:0",
        n_workers=2,
    ) as cluster:
        vertree(
            "experiment",
            "plan.toml",
            "--out",
            "out",
            "--scheduler",
            cluster.scheduler_address,
            cwd=tmp_path,
        )
        assert cluster.scheduler.task_prefixes["run_cell"].state_counts["memory"] == 2
    assert [row["equals_pooled"] for row in results(tmp_path)] == ["True", "True"]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "scenarios" / "plans").glob("*.toml")), ids=lambda it: it.stem
)
def test_the_ready_plans_have_only_possible_cells(path):
    plan = load(Plan, path)
    assert all(cells_of(plan, *table)[1] for table in plan.named_tables.items())
