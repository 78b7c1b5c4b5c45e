"""What each release stored still opens, and gives what it gave then.

Only the command line is used, so these tests hold however the code behind it is arranged.
"""

import io
import json
import re
import shutil
import sqlite3
import time
import tomllib
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pandas as pd
import pytest
import tomli_w

from support import ROOT, vertree, vertree_json
from support.faulty import Party

STORED = ROOT / "tests" / "stored" / "format-1"
FORMAT_2 = STORED.with_name("format-2")
FORMAT_3 = STORED.with_name("format-3")
OWNERS = ("bank", "shop")
NEW_ROWS = ["--data", "bank=tables/new-bank.csv", "--data", "shop=tables/new-shop.csv"]
EXPLAINED = ["--probabilities", "--explain", "--positive", "left"]
DATA = {
    "binary": ["--data", "owner1=tables/owner1.csv", "--data", "owner2=tables/owner2.csv"],
    "regression": NEW_ROWS,
    "multiway": NEW_ROWS,
    "pooled": ["--data", "tables/new-pooled.csv"],
}


def stored_text(path):
    return (STORED / path).read_text(encoding="utf-8")


def shown(*folders):
    """Its outline, less the rates that now end the leaves' lines."""
    outline = vertree("show", *folders).stdout
    return re.sub(r", (weighted )?P(\(.+\))? = [\d.]+%$", "", outline, flags=re.M)


def assert_holds(new, old, where="the output"):
    """Every old field has its old value. A later release may add fields."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        for key in old:
            assert_holds(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index in range(len(old)):
            assert_holds(new[index], old[index], f"{where}[{index}]")
    else:
        # The last bit of a logarithm or a sum depends on the CPU.
        assert new == (pytest.approx(old, rel=1e-12) if isinstance(old, float) else old), where


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(STORED.parent, tmp_path / "stored") / STORED.name


@pytest.mark.parametrize("name", DATA)
def test_a_model_shows_as_it_did(name):
    model = STORED / name / "model"
    assert shown(model) == stored_text(f"{name}/show.txt")
    rules = vertree("show", model, "--format", "rules").stdout
    unbracketed = re.sub(r"\(([^()]* or missing)\)", r"\1", rules)
    assert unbracketed == stored_text(f"{name}/rules.txt")
    assert_holds(vertree_json("show", model), json.loads(stored_text(f"{name}/show.json")))


@pytest.mark.parametrize("name", DATA)
def test_a_model_predicts_as_it_did(name):
    done = vertree("predict", f"{name}/model", *DATA[name], cwd=STORED)
    assert done.stdout == stored_text(f"{name}/predictions.csv")


@pytest.mark.parametrize("name", ["binary", "multiway", "pooled"])
def test_a_classifier_gives_the_probabilities_that_it_did(name):
    done = vertree("predict", f"{name}/model", *DATA[name], "--probabilities", cwd=STORED)
    header, *rows = stored_text(f"{name}/probabilities.csv").splitlines()
    if name == "multiway":  # It has class weights, which a last column now marks.
        header, rows = f"{header},weighted_probabilities", [f"{row},true" for row in rows]
    assert done.stdout.splitlines() == [header, *rows]


def test_unrealized_sets_grow_the_tree_that_they_did(tmp_path):
    vertree("fit", "--unrealized", STORED / "unrealized" / "sets", "--out", tmp_path / "model")
    assert shown(tmp_path / "model") == stored_text("unrealized/show.txt")


def test_deployed_parts_combine_into_the_tree_that_they_did():
    parts = sorted(STORED.glob("deployed/*/state/models/main/*"))
    assert shown(*parts) == stored_text("deployed/show.txt")


@contextmanager
def running(folder):
    """The parties' folders, with both owners running and every config naming their real ports."""
    paths = {name: folder / name / "config.toml" for name in (*OWNERS, "notary")}
    configs = {name: tomllib.loads(path.read_text()) for name, path in paths.items()}
    with ExitStack() as stack:
        owners = {name: Party(folder / f"{name}.log", "owner", paths[name]) for name in OWNERS}
        for owner in owners.values():
            stack.callback(owner.kill)
        for name, owner in owners.items():
            address = owner.wait_for("listening").split()[-1]
            configs[name]["listen"] = configs["notary"]["owners"][name]["address"] = address
        for name, path in paths.items():
            path.write_text(tomli_w.dumps(configs[name]))
        yield folder


@pytest.fixture
def deployed(copy):
    with running(copy / "deployed") as folder:
        yield folder


def test_an_identity_still_authenticates_its_owner(deployed):
    assert vertree("owner", deployed / "bank" / "config.toml", "--check").stdout == "serving\n"


def test_owners_serve_their_model_and_keep_their_counts_and_logs(deployed):
    predictions = deployed / "bank" / "state" / "predictions"
    (old,) = predictions.iterdir()
    command = ["coordinator", "predict", deployed / "notary" / "config.toml", "--dataset", "new"]
    assert "vertree approve CONFIG --model main" in vertree(*command, status=2).stderr
    approval = vertree("approve", deployed / "shop" / "config.toml", "--yes")
    assert "120 of 120 rows" in approval.stdout and "shuffle" in approval.stdout
    assert "kept no record" in approval.stderr and "not sealed" in approval.stderr
    job = vertree_json(*command, "--probabilities")["job"]
    (new,) = set(predictions.iterdir()) - {old}
    assert new.read_text() == old.read_text() == stored_text(old.relative_to(deployed.parent))
    for name in OWNERS:
        log = (deployed / name / "state" / "jobs.log").read_text()
        assert log.startswith(stored_text(f"deployed/{name}/state/jobs.log")) and job in log
    # The policy allows the dataset two jobs, and 0.1.0 counted the first.
    command = ["coordinator", "evaluate", deployed / "notary" / "config.toml"]
    vertree(*command, status=0)
    assert "jobs_per_dataset" in vertree(*command, status=2).stderr


def test_an_experiment_goes_on_in_its_folder_and_loses_no_cell(copy):
    plan, out = copy / "experiment" / "plan.toml", copy / "experiment" / "out"
    cells = {path: json.loads(path.read_text()) for path in (out / "cells").iterdir()}
    runs = vertree_json("experiment", plan, "--out", out)["runs"]
    assert [(run["protocol"], run["status"]) for run in runs] == [
        ("plain", "done"),
        ("shuffle", "done"),
    ]
    assert [path.exists() for path in cells] == [True, True]
    old_accuracies = [cell["result"]["metrics"]["test"]["accuracy"] for cell in cells.values()]
    assert [run["accuracy"] for run in runs] == old_accuracies


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("tree", ["--probabilities"]),
        ("boosted", ["--probabilities"]),
        ("boosted-regression", ["--explain"]),
        ("boosted-plain", []),
        ("boosted-pooled", []),
    ],
)
def test_a_model_of_format_2_shows_and_predicts_as_it_did(name, flags):
    folder = FORMAT_2 / name
    assert_holds(
        vertree_json("show", folder / "model"), json.loads((folder / "show.json").read_text())
    )
    done = vertree("predict", folder / "model", *NEW_ROWS, *flags, cwd=STORED)
    lines = done.stdout.splitlines()
    if name == "boosted":  # A left join's predictions have gained a last column.
        lines, _, matched = zip(*(line.rpartition(",") for line in lines), strict=True)
        assert matched == ("matched", *["true"] * 30)
    assert_same_table("\n".join(lines) + "\n", (folder / "predictions.csv").read_text())


def test_owners_of_format_2_serve_their_model_and_hold_out_the_same_rows(copy):
    with running(copy.with_name(FORMAT_2.name) / "deployed") as folder:
        config, predictions = folder / "notary" / "config.toml", folder / "bank/state/predictions"
        (old,), (part,) = predictions.iterdir(), folder.glob("notary/state/models/main/*/")
        command = ["coordinator", "predict", config, "--dataset", "new", "--probabilities"]
        assert "has not approved" in vertree(*command, status=2).stderr
        assert "not sealed" in vertree("approve", folder / "shop" / "config.toml", "--yes").stderr
        vertree(*command)
        (new,) = set(predictions.iterdir()) - {old}
        assert_same_table(new.read_text(), old.read_text())
        again = vertree_json("coordinator", "train", config)

    def rows_by_class(described):
        return [of_class["rows"] for of_class in described["metrics"]["test"]["classes"].values()]

    assert rows_by_class(again) == rows_by_class(vertree_json("show", part))


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("boosted", EXPLAINED),
        ("tree", EXPLAINED),
        pytest.param("boosted-classes", ["--probabilities"], marks=pytest.mark.wide),
        pytest.param("boosted-counts", [], marks=pytest.mark.wide),
    ],
)
def test_a_model_of_format_3_shows_and_predicts_as_it_did(name, flags):
    folder = FORMAT_3 / name
    assert_holds(
        vertree_json("show", folder / "model"), json.loads((folder / "show.json").read_text())
    )
    done = vertree("predict", folder / "model", *NEW_ROWS, *flags, cwd=FORMAT_3)
    assert_same_table(done.stdout, (folder / "predictions.csv").read_text())


def test_a_readable_copy_of_format_3_shows_as_it_did():
    (part,) = FORMAT_3.glob("deployed/bank/state/readable/main/*/")
    shown_then = json.loads((FORMAT_3 / "deployed" / "readable.json").read_text())
    assert_holds(vertree_json("show", part), shown_then)


def date_answers_today(ledger):
    """Move the answers in a ledger of format 3 to today, since they count only for a year."""
    with closing(sqlite3.connect(ledger)) as database, database:
        for bucket, entries in database.execute("SELECT bucket, entries FROM answers").fetchall():
            answers = np.frombuffer(entries, [("pseudonym", "<u8"), ("day", "<u2")]).copy()
            answers["day"] = int(time.time() // 86_400)
            database.execute("REPLACE INTO answers VALUES (?, ?)", (bucket, answers.tobytes()))


def test_parties_of_format_3_keep_their_approval_noise_and_counts_of_answers(copy):
    with running(copy.with_name(FORMAT_3.name) / "deployed") as folder:
        date_answers_today(folder / "notary" / "state" / "answers.sqlite")
        config = folder / "notary" / "config.toml"
        predictions = folder / "bank" / "state" / "predictions"
        (old,) = predictions.iterdir()
        command = ["coordinator", "predict", config, "--dataset", "new", "--probabilities"]
        vertree(*command)
        (new,) = set(predictions.iterdir()) - {old}
        assert_same_table(new.read_text(), old.read_text())
        # The shop allows two answers about a person, and 0.3.0 counted the first.
        assert "answers_per_person" in vertree(*command, status=2).stderr


def assert_same_table(new, old):
    pd.testing.assert_frame_equal(
        *(pd.read_csv(io.StringIO(text)) for text in (new, old)), rtol=1e-12
    )
