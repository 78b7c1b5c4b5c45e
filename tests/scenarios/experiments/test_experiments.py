import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from distributed import LocalCluster

from support import ROOT, one_line_error, vertree, vertree_json, wide
from support.tables import random_table
from vertree.core.settings.base import parse
from vertree.core.settings.toml import load
from vertree.core.tables.write import table_csv
from vertree.scenarios.experiments.cells import cells_of
from vertree.scenarios.experiments.plan import Plan
from vertree.scenarios.experiments.provenance import code_digest
from vertree.scenarios.experiments.running import run_plan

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


@pytest.mark.wide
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
        parties = [value for key, value in row.items() if key.startswith("cpu_seconds_") and value]
        assert float(row["cpu_seconds"]) == pytest.approx(sum(map(float, parties)))
        assert float(row["launcher_cpu_seconds"]) > 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<i>" not in page and not re.search(r"<script|https?://", page)
    assert (tmp_path / "out" / "plots" / "seconds.svg").exists()
    assert vertree_json(*plan(PLAN.replace("4]", "4, 5]")))["skipped"] == 6
    assert [row["seconds"] for row in results(tmp_path)[:6]] == [row["seconds"] for row in rows]


@pytest.mark.wide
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
    cell = json.loads((tmp_path / "out" / "cells" / f"{rows[0]['cell']}.json").read_text())
    score = cell["audit"]["parties"]["owner2"]["own_splits"]
    assert float(rows[0]["audit_own_splits"]) == score["attack"]
    assert float(rows[0]["audit_own_splits_baseline"]) == score["baseline"]
    assert "Megabytes sent" in (tmp_path / "out" / "plots" / "audit-others-bytes.svg").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4]", "40]", "40 owners cannot share the 6 columns"),
        ("owners", "owner", "did you mean 'owners'"),
        ("[grid]", "[grid]\nrows = 999", "200 labelled rows, not 999"),
        ("[grid]", "[grid]\nnetwork = 'moon'", "local, lan, wan"),
        ("[grid]", "[grid]\nmax_dept = [1, 2]", "did you mean 'max_depth'"),
        ("[grid]", "[grid]\nmax_depth = [1, -1]", "max_depth: should be greater"),
        ("[grid]", "[grid]\nmax_depth = []", "max_depth: Value should have at least 1 item"),
        ("[grid]", "[grid]\ntest_fraction = [0.2, 0]", "test_fraction must be above 0"),
        ("[grid]", "[grid]\nkey_bits = 3072", "no cell takes key_bits, which is an option of pail"),
        ("[grid]", "[grid]\nlearner = 'kart'", "did you mean 'cart'"),
        (
            "[grid]",
            "[grid]\nlearner = ['cart', 'boost']",
            "shuffle only counts rows, so it cannot b",
        ),
        (
            "[grid]",
            "weight = 'id'\n[grid]",
            "on table.csv, shuffle only counts rows, so it cannot t",
        ),
        ("[grid]", "hold_out.id = '> 999'\n[grid]", "hold_out holds out none of the 200 rows"),
        ("[grid]", "hold_out.id = '> 9'\ntest_fraction = 0.1\n[grid]", "takes the place of test_f"),
        ('data = "table.csv"', "bundled = 'iris'\nweight = 'w'", "so they need data"),
        ("[grid]", "[grid]\noverlap = 0", "should be greater than 0"),
        ("[grid]", "[grid]\ncorrelation = 2", "should be less than or equal to 1"),
        ("[grid]", "[grid]\nnoise = [1, 0]", "should be greater than 0"),
        ("[grid]", "[grid]\nnoise_on = 'label'", "noise_on needs noise"),
        ("[grid]", "noise = { c9 = 1 }\n[grid]", "c9"),
        (
            'data = "table.csv"\nlabel = "y"\n[grid]',
            "bundled = 'diabetes'\n[grid]\nnoise = 1\nnoise_on = 'both'",
            "a number, so it cannot have noise",
        ),
        ("[grid]", "audit = ['own_split']\n[grid]", "did you mean 'own_splits'"),
        ("[grid]", "plot_over = 'protocol'\n[grid]", "not an axis with several numbers"),
        ("[grid]", "key_bits = 1024\n[grid]", "key_bits: should be greater"),
        ("[grid]", "folds = 3\n[grid]", "folds belongs under [grid]"),
        ("[grid]", "[attacks.own_split]\n[grid]", "did you mean 'own_splits'"),
    ],
)
def test_an_impossible_cell_is_reported_before_anything_runs(plan, tmp_path, old, new, message):
    assert message in one_line_error(*plan(PLAN.replace(old, new)))
    assert not (tmp_path / "out").exists()


@pytest.mark.wide
def test_boosting_weights_and_joins_equal_their_references(plan, tmp_path):
    text = """
        data = "table.csv"
        label = "y"
        weight = "id"
        hold_out = { id = "> 150" }
        [tree]
        trees = 3
        [grid]
        learner = ["cart", "boost"]
        join = ["inner", "left"]
        overlap = 0.6
        deal = "skewed"
    """
    assert "4 grew exactly" in vertree(*plan(text)).stdout
    for row in results(tmp_path):
        assert row["accuracy"] == row["pooled_accuracy"] and row["overlap"] == "0.6"
        assert row["trees"] == ("3" if row["learner"] == "boost" else "")
        cell = json.loads((tmp_path / "out" / "cells" / f"{row['cell']}.json").read_text())
        rows = cell["result"]["rows"]
        assert cell["result"]["weight"] == "id" and rows["owners"]["owner2"] == 120
        if row["join"] == "left":
            assert (rows["train"], rows["test"]) == (150, 50)
        else:
            assert rows["aligned"] == 120
    assert "The first tree on" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.wide
def test_a_boosted_regression_with_some_owners_and_an_audit(plan, tmp_path):
    text = """
        bundled = "diabetes"
        audit = true
        tree = { learner = "boost", trees = 2, max_depth = 2 }
        grid = { protocol = "paillier", owners = 3, taking_part = 2, rows = 150 }
    """
    (run,) = vertree_json(*plan(text))["runs"]
    assert run["equals_pooled"] and run["r2"] != run["pooled_r2"]


def test_the_row_weights_of_arff_decide_a_cells_tree(plan, tmp_path):
    """Three rows in four are a, but b weighs more."""
    rows = "".join("0,0,a\n" if at % 4 else "0,0,b,{9}\n" for at in range(200))
    header = "@relation t\n@attribute u real\n@attribute v real\n@attribute y {a,b}\n@data\n"
    (tmp_path / "t.arff").write_text(header + rows)
    text = "data = 't.arff'\nlabel = 'y'\ngrid.protocol = '{}'"
    assert "cannot take row weights" in one_line_error(*plan(text.format("shuffle")))
    (run,) = vertree_json(*plan(text.format("plain")))["runs"]
    assert run["equals_pooled"] and run["accuracy"] > 0.5  # By weight, most rows are b.


@pytest.mark.wide
def test_any_setting_is_an_axis(plan, tmp_path):
    text = """
        bundled = "iris"
        [grid]
        class_weight = ["none", { setosa = 2 }]
        max_depth = [1, 2]
        folds = 2
    """
    printed = vertree(*plan(text)).stdout
    rows = results(tmp_path)
    assert [(row["class_weight"], row["max_depth"], row["folds"]) for row in rows] == [
        (weight, depth, "2") for weight in ("none", '{"setosa": 2.0}') for depth in "12"
    ]
    for column in ("accuracy", "cv_accuracy"):
        assert float(rows[0][column]) < 0.7 < float(rows[1][column])
    assert all(row["equals_pooled"] == "True" for row in rows)
    for shown in (printed, (tmp_path / "out" / "report.html").read_text()):
        assert "mpc, max_depth = 2, class_weight = none" in shown


def test_shuffle_stands_in_only_where_no_protocol_is_named(plan, tmp_path):
    command = plan("bundled = 'iris'\ngrid.learner = ['cart', 'c45']")
    assert "but not c45, so this job used shuffle" in vertree(*command).stderr
    assert [row["protocol"] for row in results(tmp_path)] == ["mpc", "shuffle"]
    assert "but not c45; use protocol" in one_line_error(*command, "--set", "protocol=mpc")


def test_an_option_multiplies_only_the_jobs_that_take_it():
    def sizes(**values):
        jobs = parse(Plan, {"bundled": "iris", "key_bits": 4096, **values}).jobs()
        return [(job.protocol, dict(job.options).get("key_bits")) for job in jobs]

    grid = {"protocol": ["plain", "paillier"]}
    assert sizes(grid=grid) == [("plain", None), ("paillier", 4096)]
    assert sizes(grid=grid | {"key_bits": [2048, 3072]}) == [
        ("plain", None),
        ("paillier", 2048),
        ("paillier", 3072),
    ]


def test_the_command_line_replaces_an_axis(plan):
    words = ("--set", "owners=2", "--set", "protocol=plain", "--set", "seed=[3, 9]")
    runs = vertree_json(*plan(PLAN + "max_depth = [1, 2]"), *words, "--max-depth", 3)["runs"]
    assert [(run["owners"], run["protocol"], run["max_depth"], run["seed"]) for run in runs] == [
        (2, "plain", 3, 3),
        (2, "plain", 3, 9),
    ]


@pytest.mark.wide
def test_rerun_runs_saved_cells_again_and_the_columns_of_format_1_remain(plan, tmp_path):
    command = plan("bundled = 'iris'")
    (first,) = vertree_json(*command)["runs"]
    again = vertree_json(*command, "--rerun")
    assert again["skipped"] == 0 and again["runs"][0]["seconds"] != first["seconds"]
    assert vertree_json(*command) == again | {"skipped": 1}
    stored = results(ROOT / "tests" / "stored" / "format-1" / "experiment")
    assert [column for column in results(tmp_path)[0] if column in stored[0]] == list(stored[0])


@pytest.mark.parametrize(
    "edited", ["core/tree/grower.py", wide("core/crypto/paillier/_montgomery.c")]
)
def test_an_edit_to_vertree_changes_the_digest_of_the_code(tmp_path, edited):
    copy = shutil.copytree(ROOT / "src" / "vertree", tmp_path / "vertree")
    script = (
        "from vertree.scenarios.experiments.provenance import code_digest;"
        "print(code_digest(('plain', 'cart', False)), end='')"
    )

    def digest():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    before = code_digest(("plain", "cart", False))
    assert digest() == before
    (copy / edited).write_text((copy / edited).read_text() + "\n")
    assert digest() != before


def two_workers():
    return LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        processes=True,
        dashboard_address="127.0.0.1:0",
        n_workers=2,
        threads_per_worker=1,
    )


@pytest.mark.wide
def test_the_cells_outlive_every_worker_that_held_the_table(tmp_path):
    grid = {"protocol": "plain", "max_depth": 2, "repeats": 6}
    plan = parse(Plan, {"bundled": "iris", "grid": grid})
    killed = []
    with two_workers() as cluster:

        def kill_after_the_first_cell(line):
            if line.startswith("cell 1 of"):
                killed.extend(nanny.pid for nanny in cluster.workers.values())
                for pid in killed:
                    os.kill(pid, signal.SIGKILL)

        ran = run_plan(plan, tmp_path / "out", cluster.scheduler_address, kill_after_the_first_cell)
    assert len(killed) == 2
    assert [run.outcome.error for run in ran.finished] == [None] * 6


@pytest.mark.wide
def test_a_dask_cluster_needs_no_shared_disk(plan, tmp_path):
    plan(PLAN.replace("[2, 3, 4]", "3"))
    with two_workers() as cluster:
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
    "path", sorted((ROOT / "scenarios" / "plans").glob("*.toml")), ids=lambda path: path.stem
)
def test_the_ready_plans_have_only_possible_cells(path):
    plan = load(Plan, path)
    assert all(cells_of(plan, *table)[1] for table in plan.named_tables.items())
