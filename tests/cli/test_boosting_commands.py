"""Boosting, row weights, hold_out and the left join, as a user types them."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import vertree as package
from support import VERTREE, one_line_error, vertree, vertree_json
from support.tables import without_owners

SCENARIO = """
test_fraction = 0.25
[owners.bank]
data = "bank.csv"
id = "id"
label = "default"
[owners.telco]
data = "telco.csv"
id = "id"
"""
BOOST = ("--learner", "boost", "--trees", 4, "--learning-rate", 0.5, "--l2", 2)
STEERING = ("--weight", "exposure", "--hold-out", "opened >= 2024-01-01", "--positive", "no")
TABLE = ("bank.csv", "--id", "id", "--label", "default")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A bank with 300 rows, of which 100 are from 2024 on, and a partner that has 210 of them."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    income, bills = rng.normal(size=(2, 300)).round(2)
    bank = {
        "id": range(300),
        "default": np.where(bills - income + rng.normal(size=300) / 2 > 0, "yes", "no"),
        "income": income,
        "exposure": rng.choice([0.5, 1, 4], 300),
        "opened": pd.date_range(end="2024-04-09", periods=300),
    }
    pd.DataFrame(bank).to_csv("bank.csv", index=False)
    telco = pd.DataFrame({"id": range(300), "<b>dépenses": bills}).sample(210, random_state=0)
    telco.to_csv("telco.csv", index=False)
    (tmp_path / "s.toml").write_text(SCENARIO)
    return tmp_path


def test_help_shows_the_new_flags_and_real_defaults():
    for command in ("run", "fit"):
        text = " ".join(vertree(command, "--help").stdout.split())
        assert "Default: 6, or 4 for boost. --min-leaf" in text and "Undefined" not in text
        for flag in ("early-stopping N", "join inner|left", "hold-out", "encoding"):
            assert f"--{flag}" in text


def test_run_equals_fit_and_both_models_predict_alike(here):
    flags = ("s.toml", *BOOST, *STEERING, "--join", "left")
    joint = vertree_json("run", *flags, "--protocol", "plain", "--out", "joint")
    pooled = vertree_json("fit", *flags, "--out", "pooled")
    for key in ("trees", "base", "rows", "metrics", "importance", "label_owner_alone"):
        assert joint[key] == pooled[key]
    assert (len(joint["trees"]), joint["weight"]) == (4, "exposure") and "tree" not in joint
    assert [joint["rows"][key] for key in ("train", "test", "matched")] == [200, 100, 210]
    question = ("--probabilities", "--threshold", 0)
    predicted = vertree("predict", "joint", "--scenario", "s.toml", *question).stdout
    assert predicted.count(",no,") == 300
    for files in ("--scenario s.toml", "--data bank=bank.csv --data telco=telco.csv"):
        assert vertree("predict", "pooled", *files.split(), *question).stdout == predicted


def test_the_terminal_and_the_page_describe_the_job(here):
    flags = (*BOOST, *STEERING, "--join", "left", "--protocol", "plain")
    printed = vertree("run", "s.toml", *flags, "--out", "m").stdout
    page = (here / "m" / "report.html").read_text()
    for text in (printed, page):
        assert "4 boosted trees" in text
        assert "Rows count by exposure in training, and in the metrics." in text
        assert "has 210 (70%)" in text and "by the join" in text
        assert "AUC" in text and "RRSE" not in text and "None" not in text
    assert "<b>" not in page and "Tree 1 of 4" in page


def test_a_weighted_tree_gives_shares_of_weight(here):
    bank = pd.read_csv("bank.csv")
    share = bank.exposure[bank.default == "no"].sum() / bank.exposure.sum()
    text = vertree("fit", *TABLE, "--weight", "exposure", "--max-depth", 1).stdout
    assert f"300 rows, by weight: no ({100 * share:.3g}%)" in text and "% wrong by weight" in text


@pytest.mark.parametrize("weight", [(), ("--weight", "exposure")])
def test_fit_resolves_a_regressions_defaults_as_the_run_that_can_serve_it(here, weight):
    (here / "s.toml").write_text(SCENARIO.replace('"default"', '"income"'))
    joint = vertree_json("run", "s.toml", *weight)
    pooled = vertree_json("fit", "s.toml", *weight)
    assert (joint["tree"], joint["metrics"]) == (pooled["tree"], pooled["metrics"])


def test_a_file_that_the_default_cannot_serve_may_leave_the_protocol_to_a_flag(here):
    (here / "s.toml").write_text(SCENARIO + "[tree]\nlearner = 'boost'\ntrees = 2\nmax_bins = 0")
    assert "every value; use protocol" in one_line_error("run", "s.toml")
    joint = vertree_json("run", "s.toml", "--protocol", "plain", "--out", "m")
    assert joint["trees"] == vertree_json("fit", "s.toml")["trees"]
    assert vertree_json("evaluate", "m", "--scenario", "s.toml")["rows"]["aligned"] == 210


def test_keywords_reach_the_owners(here):
    text = (here / "telco.csv").read_text()
    (here / "telco.csv").write_text(text, "cp1252")
    chosen = {"weight": "exposure", "positive": "no", "encoding": "cp1252", "protocol": "plain"}
    expected = vertree_json("fit", "s.toml", *STEERING, "--encoding", "cp1252")
    for test in ("opened >= 2024-01-01", {"opened": ">= 2024-01-01"}):
        result = package.run("s.toml", hold_out=test, **chosen)
        assert (result.tree, result.metrics) == (expected["tree"], expected["metrics"])
    assert "dépenses" in str(result) and result.model.owners["bank"].reading.positive == "no"


def test_show_sums_an_ensemble_up_and_draws_any_tree(here):
    trees = vertree_json("fit", "s.toml", *BOOST, "--out", "m")["trees"]
    verdict, overview = vertree("show", "m").stdout.split("\n\n")
    assert "The lift is" in verdict and overview.startswith("4 boosted trees of depth up to")
    leaf = trees[2]
    while "branches" in leaf:
        leaf = leaf["branches"][0]["node"]
    value = f"{leaf['value']:+.4g}"
    shown = {
        form: vertree("show", "m", "--tree", 3, "--format", form).stdout
        for form in ("text", "rules", "dot", "svg", "json")
    }
    assert json.loads(shown.pop("json"))["tree"] == trees[2]
    assert all(value in text for text in shown.values())
    assert shown["text"].startswith("Tree 3 of 4. Each leaf adds to the log-odds of default = yes.")
    assert ElementTree.fromstring(shown["svg"]).tag.endswith("svg")
    first = vertree("show", "m", "--format", "rules")
    assert value not in first.stdout and "Tree 1 of 4" in first.stderr
    assert "no tree 5; the model has 4" in one_line_error("show", "m", "--tree", 5)
    partners = vertree("show", "m/telco", "--tree", 3).stdout
    assert "dépenses" in partners and value not in partners and "income" not in partners
    shares = vertree_json("show", "m/coordinator")["importance"]["owners"]
    assert shares == vertree_json("show", "m")["importance"]["owners"]


def test_many_classes_and_numbers_are_named(here):
    boosted = ("fit", "bank.csv", "--id", "id", *BOOST, "--label")
    vertree(*boosted, "income", "--out", "number")
    assert "adds to the predicted income" in vertree("show", "number", "--tree", 1).stdout
    text = vertree(*boosted, "exposure", "--task", "classification", "--out", "classes").stdout
    assert "12 boosted trees, 4 for each of 3 classes" in text and "MAE" not in text
    assert "score of exposure = 1." in vertree("show", "classes", "--tree", 5).stdout


@pytest.mark.wide
def test_a_terminal_shows_trees_done_and_time_left(here):
    ours, theirs = pty.openpty()
    command = [*VERTREE, "fit", *TABLE, "--learner", "boost", "--trees", "500", "--json"]
    environment, shown = os.environ | {"TERM": "xterm", "COLUMNS": "100"}, b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=environment):
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while text := terminal.read(4096):
                shown += text
    assert re.search(rb"\d+ of 500 trees done, about \d+:\d\d:\d\d left", shown)


def test_the_demo_boosts_under_the_protocols_that_can():
    found = vertree_json("demo", "--protocols", "--learner", "boost", "--trees", 2)
    assert len(found["trees"]) == 2 and "shuffle" not in found["protocols"]


def assert_split_equals_fit(*table):
    vertree("split", *table, "--owners", 2, "--out", "cut")
    joint = vertree_json("run", "cut/scenario.toml", "--protocol", "plain")
    pooled = vertree_json("fit", *table)
    assert (without_owners(joint["tree"]), joint["metrics"]) == (pooled["tree"], pooled["metrics"])
    return joint


def test_split_keeps_weights_and_held_out_rows_wherever_the_tested_column_goes(here):
    assert assert_split_equals_fit(*TABLE, *STEERING)["rows"]["test"] == 100
    assert "opened" in (here / "cut" / "owner2.csv").read_text()
    assert 'positive = "no"' in (here / "cut" / "scenario.toml").read_text()


def test_split_keeps_the_row_weights_of_arff(here):
    rows = (f"{at % 7},{at % 4},{'ab'[at % 2]},{{{1 + 4 * (at % 2)}}}\n" for at in range(40))
    header = "@relation t\n@attribute weight real\n@attribute x real\n@attribute y {a,b}\n@data\n"
    (here / "t.arff").write_text(header + "".join(rows))
    assert assert_split_equals_fit("t.arff", "--label", "y")["tree"]["counts"] == {
        "a": 20,
        "b": 100,
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run s.toml --protocol shuffle --weight exposure", "cannot take row weights; use"),
        ("fit s.toml --protocol shuffle --learner boost", "cannot boost; use"),
        ("run s.toml --positive yse", "there is no class 'yse'; did you mean 'yes'?"),
        ("fit bank.csv --label income --positive 1", "positive needs classes"),
        ("fit s.toml --hold-out income>0 --test-fraction 0.1", "takes the place of test_fraction"),
        ("run s.toml --hold-out income>99", "holds out none of the 300 rows"),
        ("fit s.toml --learner boost --trees 0", "trees: should be greater"),
        ("fit s.toml --label income", "set label under [owners.NAME]"),
        ("fit bank.csv --label default --join left", "--join needs a scenario"),
        ("hide s.toml --list --learner boost", "takes no boosting"),
        ("hide bank.csv --label default --list --weight exposure", "No such option: --weight"),
        ("unrealize bank.csv --label default --out u --learner boost", "no boosting or weights"),
        ("unrealize bank.csv --label default --out u --hold-out income>0", "No such option"),
    ],
)
def test_what_cannot_be_honoured_is_refused_in_one_line(here, words, message):
    assert message in one_line_error(*words.split())
    assert len(list(here.iterdir())) == 3


def test_a_scenario_is_refused_where_its_settings_would_be_lost(here):
    (here / "s.toml").write_text("join = 'left'" + SCENARIO)
    assert 'needs join = "inner"' in one_line_error("hide", "s.toml", "--list")
    (here / "s.toml").write_text(SCENARIO + "weight = 'id'")
    assert "weight is for bank, which has the label, not telco" in one_line_error("run", "s.toml")


def test_a_kind_of_id_goes_to_every_owner_and_keeps_the_kinds_of_other_columns(here):
    for name, spelling, office in (("bank", "{:05}", "North"), ("telco", "{}", "NORTH")):
        table = pd.read_csv(f"{name}.csv")
        ids = [spelling.format(number) for number in range(len(table))]
        table.assign(id=ids, office=office).to_csv(f"{name}.csv", index=False)
    keyed = SCENARIO.replace('id = "id"', 'id = ["id", "office"]\nid_kind = { office = "text" }')
    Path("keyed.toml").write_text(keyed)
    found = vertree_json("match", "keyed.toml", "--pooled", "--id-kind", "id=digits")
    assert found["matched"] == {"telco": 210}
    with pytest.raises(package.InputError, match="monotone"):
        package.run("keyed.toml", monotone="income")


def test_split_gives_the_label_owner_the_groups(here):
    vertree("split", *TABLE, "--group", "exposure", "--owners", 2, "--out", "cut")
    assert vertree_json("fit", "cut/scenario.toml", "--max-depth", 1)["group"] == "exposure"
