"""The commands, as a user types them."""

import csv
import io
import json
import os
import socket

import pytest
import typer.main

import vertree as package
from support import one_line_error, shared, vertree, vertree_json
from support.tables import random_table, without_owners
from vertree.cli import app
from vertree.core.tables.write import table_csv

SCENARIO = """
[owners.clinic]
data = "clinic.csv"
id = "patient"
label = "sick"

[owners.lab]
data = "lab.csv"
id = "No"
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Two owners who use the same column name, and whose IDs partly overlap."""
    monkeypatch.chdir(tmp_path)
    clinic = (f"{at},{at % 2},{'yes' if at % 2 and at % 5 > 1 else 'no'}\n" for at in range(1, 101))
    lab = (f"{at % 5};{at}.0\n" for at in range(110, 10, -1))
    (tmp_path / "clinic.csv").write_text("patient,score,sick\n" + "".join(clinic))
    (tmp_path / "lab.csv").write_text("score;No\n" + "".join(lab))
    (tmp_path / "s.toml").write_text(SCENARIO)
    return tmp_path


def test_every_command_has_help_with_an_example():
    for name, command in typer.main.get_command(app).commands.items():
        assert f"Example: vertree {name}" in command.help
    assert "--max-depth" in vertree("run", "--help").stdout


def test_the_demo_tells_its_story_on_one_screen(tmp_path):
    text = vertree("demo", "--out", tmp_path / "demo").stdout
    lines = text.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    assert "550 patients, lab has 531 and imaging has 531" in text
    assert "P0005 is predicted malignant" in text and "towards malignant" in text
    # The demo's small model must not flatter the partners beside the default one.
    default = vertree_json("fit", tmp_path / "demo" / "scenario.toml", "--learner", "boost")
    assert default["verdict"]["finding"] == "lift"
    assert default["verdict"]["text"].splitlines()[0] in lines


@pytest.mark.wide
def test_the_demo_answers_without_reasons_where_mpc_cannot_serve():
    done = vertree("demo", "--learner", "c45")
    assert "this job used shuffle" in done.stderr
    assert "P0005 is predicted" in done.stdout and "main reasons" not in done.stdout


def test_the_demo_compares_the_protocols():
    text = vertree("demo", "--protocols").stdout
    assert all(f"[{owner}]" in text for owner in ("clinic", "lab", "imaging"))
    assert "512 of 550" in text and text.count("got to see") == 4
    assert "Every protocol grew this same tree" in text


@pytest.mark.parametrize("join", ["inner", "left"])
def test_a_run_says_that_only_under_mpc_a_partner_sees_no_match_and_no_split(here, join):
    for protocol in ("mpc", "shuffle"):
        text = vertree("run", "s.toml", "--protocol", protocol, "--join", join).stdout
        for seen in ("IDs all owners have" if join == "inner" else "IDs the label", "every owner"):
            assert (seen in text) == (protocol == "shuffle")
        assert "trips" in text


def test_shuffle_stands_in_for_the_default_and_says_so(here):
    note = "but not c45, so this job used shuffle"
    done = vertree("run", "s.toml", "--learner", "c45")
    assert note in done.stderr and "under shuffle" in done.stdout
    with pytest.warns(package.VertreeWarning, match=note) as caught:
        assert package.run("s.toml", learner="c45").as_json()["protocol"] == "shuffle"
    assert caught[0].filename == __file__
    assert (
        "note" not in vertree("run", "s.toml", "--learner", "c45", "--protocol", "shuffle").stderr
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run s.toml --protocol mpc --learner c45", "not c45; use protocol shuffle, paillier or"),
        ("run s.toml --learner boost --max-bins 0", "every value; use protocol paillier or plain"),
        ("run s.toml --learner c45 --weight score", "row weights; use protocol paillier or plain"),
        ("deploy c45.toml --out bundle", "not c45; use protocol shuffle, paillier or plain"),
    ],
)
def test_where_nothing_may_stand_in_a_protocol_is_asked_for(here, words, message):
    (here / "c45.toml").write_text("tree.learner = 'c45'\n" + SCENARIO)
    assert message in one_line_error(*words.split())


def test_a_deployed_coordinator_takes_no_stand_in(here):
    with socket.create_server(("127.0.0.1", 0)) as server:
        owner = f"{{ address = '127.0.0.1:{server.getsockname()[1]}', certificate = 'a.pem' }}"
        config = f"identity = 'me'\nfolder = 'state'\nowners.a = {owner}\nowners.b = {owner}"
        (here / "c.toml").write_text(config)
        line = one_line_error("coordinator", "train", "c.toml", "--learner", "c45")
    assert "but not c45; use protocol shuffle, paillier or plain" in line


@pytest.mark.parametrize("learner", ["--learner=cart", "--learner=boost --trees=2"])
def test_a_partners_part_shows_its_splits_only_beside_the_coordinators(here, learner):
    vertree("run", "s.toml", "--out", "m", *learner.split())
    for form in ("text", "json", "svg"):
        assert "lab's part holds its bins and no" in one_line_error(
            "show", "m/lab", "--format", form
        )
    for command in ("predict", "evaluate"):
        line = one_line_error(command, "m/lab", "--scenario", "s.toml")
        assert "the coordinator's part of the model is absent" in line
    assert "score > 1.5" in vertree("show", "m/lab", "m/coordinator", "--format", "rules").stdout
    assert "no tree" in one_line_error("show", "m/lab", "m/clinic", "--format", "rules")
    assert "The model is sealed" in vertree("show", "m/lab", "m/clinic").stdout
    unnamed = vertree("show", "m/coordinator", "m/clinic", "--format", "rules").stdout
    assert "takes branch" in unnamed and "1.5" not in unnamed


def test_run_save_show_predict_and_evaluate(here):
    result = vertree_json("run", "s.toml", "--out", "m", "--test-fraction", 0.2, "--folds", 2)
    assert result["protocol"] == "mpc" and result["rows"]["aligned"] == 90
    assert (
        result["metrics"]["test"]["accuracy"] == 1 > result["label_owner_alone"]["test"]["accuracy"]
    )
    assert json.loads((here / "m" / "result.json").read_text()) == result
    assert {path.name for path in (here / "m").iterdir()} == {
        "clinic",
        "lab",
        "coordinator",
        "result.json",
        "report.html",
    }
    assert "already exists" in one_line_error("run", "s.toml", "--out", "m")
    assert (
        "clinic.score > 0.5 and lab.score > 1.5 => yes"
        in vertree("show", "m", "--format", "rules").stdout
    )
    assert vertree_json("show", "m")["tree"] == result["tree"]

    (here / "new.csv").write_text("score,PATIENT\n1,13\n1,5\n0,12\n")
    files = ("--data", "clinic=new.csv", "--data", "lab=lab.csv")
    done = vertree("predict", "m", *files, "--out", "p.csv")
    assert (here / "p.csv").read_text() == "PATIENT,prediction\n13,yes\n5,\n12,no\n"
    assert "1 of 3 rows have no prediction" in done.stderr
    assert "already exists" in one_line_error("predict", "m", *files, "--out", "p.csv")
    assert "13,yes,0.0,1.0" in vertree("predict", "m", *files, "--probabilities").stdout
    assert "12,yes" in vertree("predict", "m", *files, "--threshold", 0).stdout
    assert "add --data lab=FILE" in one_line_error("predict", "m", *files[:2])
    assert vertree_json("evaluate", "m", "--scenario", "s.toml")["metrics"]["test"]["correct"] == 90


def test_overwriting_leaves_no_part_of_the_earlier_model(here):
    vertree("run", "s.toml", "--out", "m")
    (here / "m" / "lab" / "mine.txt").write_text("kept")
    vertree("fit", "clinic.csv", "--label", "sick", "--id", "patient", "--out", "m", "--overwrite")
    assert vertree_json("show", "m")["protocol"] is None
    assert [path.name for path in (here / "m").glob("[cl][la]*/*")] == ["mine.txt"]


def test_predict_guards_against_slips(here):
    (here / "lab.csv").write_text(
        (here / "lab.csv").read_text().replace("\n", ";1\n").replace("No;1", "patient;extra")
    )
    (here / "s.toml").write_text(SCENARIO.replace('"No"', '"patient"'))
    vertree("run", "s.toml", "--out", "m")
    swapped = ("--data", "clinic=lab.csv", "--data", "lab=clinic.csv")
    assert "seem to be swapped" in one_line_error("predict", "m", *swapped)
    predict = ("predict", "m", "--scenario", "s.toml", "--overwrite", "--out")
    assert "would be lost" in one_line_error(*predict, "lab.csv")
    for name in ("p.xlsx", "p.csv.zip", "p.BZ2", "p.sav"):
        assert "should end in .csv" in one_line_error(*predict, name)
    found = vertree_json("evaluate", "m", "--scenario", "s.toml", "--threshold", 0)
    yes = found["metrics"]["test"]["classes"]["yes"]
    assert (yes["rows"], yes["precision"], yes["recall"]) == (27, 0.3, 1)
    assert "PSI is 0.000" in vertree("evaluate", "m", "--scenario", "s.toml").stdout


def test_output_is_utf8_in_any_locale(here):
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "├─" in vertree("fit", "clinic.csv", "--label", "sick", env=ascii_only).stdout


def test_the_python_entry_point(here):
    result = package.run("s.toml", protocol="paillier", max_depth=1, out="m")
    assert result.tree["column"] == "score" and result.cost["arithmetic"]
    assert "[clinic]" in str(result) and (here / "m" / "lab" / "model.json").exists()


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "lab.csv",
            ".0\n",
            "x\n",
            "no ID is common to all owners. IDs at clinic: 1 to 3 characters",
        ),
        ("lab.csv", ";12.0", ";13.0", "duplicate ID '13' on lines"),
        ("s.toml", "lab.csv", "absent.csv", "absent.csv: No such file"),
        ("s.toml", '"sick"', '"sik"', "no column 'sik'; did you mean 'sick'?"),
        (
            "s.toml",
            "[owners.clinic]",
            "[tree]\nmax_dept = 3\n[owners.clinic]",
            "did you mean 'max_depth'?",
        ),
        (
            "s.toml",
            "[owners.clinic]",
            "key_bits = 1024\n[owners.clinic]",
            "key_bits: should be greater",
        ),
        ("s.toml", "[owners.clinic]", "max_depth = 3\n[owners.clinic]", "belongs under [tree]"),
        ("s.toml", 'label = "sick"', "", "exactly one owner must set a label"),
        ("s.toml", "[owners.lab]", "[owners.lab", "not valid TOML"),
        ("clinic.csv", "\n50,0", "\n50,12 kg", "line 51, column 'score': '12 kg'"),
    ],
)
def test_bad_input_gets_one_line(here, file, old, new, message):
    (here / file).write_text((here / file).read_text().replace(old, new))
    assert message in one_line_error("run", "s.toml", "--out", "m")
    assert len(list(here.iterdir())) == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run s.toml --max-depth deep", "max_depth: should be a valid integer"),
        ("run s.toml --learner c45 --criterion gini", "takes criterion gain_ratio"),
        ("run s.toml --class-weight maybe=2", "there is no class 'maybe'"),
        ("run s.toml --class-weight yes=0", "should be greater than 0"),
        ("run s.toml --bogus", "No such option"),
        ("run s.toml --set max_dept=3", "unknown key 'max_dept'; did you mean 'max_depth'?"),
        ("run s.toml --set max_depth", "--set takes KEY=VALUE"),
        ("run s.toml --set max_depth=deep", "max_depth: should be a valid integer"),
        ("run s.toml --set key_bits=1024", "key_bits: should be greater"),
        ("run s.toml --set tree=3", "unknown key 'tree'"),
        ("run s.toml --set owners=3", "unknown key 'owners'"),
        ("run s.toml --set seed=1 --seed 2", "seed is given twice"),
        ("fit clinic.csv --label sick --set protocol=plain", "protocol does not apply to fit"),
        ("demo --set protocol=plain", "protocol does not apply to demo"),
        ("hide s.toml --list --set max_bins=4", "max_bins does not apply to hide"),
        ("unrealize clinic.csv --label sick --out u --set folds=2", "folds does not apply"),
        ("audit s.toml --set own_split.x=1", "did you mean 'own_splits'?"),
        ("audit s.toml --set own_splits.x=1", "attack own_splits: unknown key 'x'"),
        ("coordinator predict c.toml --set seed=1", "No such option: --set"),
        ("coordinator train c.toml --set sed=1", "did you mean 'seed'?"),
        ("fit clinic.csv", "--label"),
        ("split clinic.csv --label sick --owners 9 --out o", "2 to 3 owners, not 9"),
        ("show .", "holds no model"),
    ],
)
def test_bad_flags_get_one_line(here, words, message):
    assert message in one_line_error(*words.split())


@pytest.mark.parametrize("command", ["run s.toml", "fit clinic.csv --label sick", "demo"])
def test_set_gives_settings_of_the_job_and_of_the_tree(here, command):
    words = "--set max_depth=1 --set seed=7 --set learner=c45 --set binary=true --min-leaf 2"
    settings = vertree_json(*command.split(), *words.split())["settings"]
    expected = {"max_depth": 1, "learner": "c45", "binary": True, "min_leaf": 2}
    assert settings["seed"] == 7 and settings["tree"].items() >= expected.items()


@pytest.mark.parametrize("weights", ["yes=3,no=1", "{ yes = 3, no = 1 }"])
def test_set_takes_weights_as_the_flag_does_or_as_toml(here, weights):
    fit = ("fit", "clinic.csv", "--label", "sick", "--id", "patient")
    weighted = vertree_json(*fit, "--set", f"class_weight={weights}")["tree"]
    assert weighted == vertree_json(*fit, "--class-weight", "yes=3,no=1")["tree"]
    assert weighted != vertree_json(*fit)["tree"]


def test_few_matches_show_each_owners_pattern(here):
    (here / "lab.csv").write_text(
        "No,score\n100,1\n" + "".join(f"{at:03},{at % 5}\n" for at in range(99))
    )
    done = vertree("run", "s.toml")
    assert "1 of 100 at clinic" in done.stdout
    assert "no leading zeros; at lab: 3 characters, digits only, leading zeros" in done.stderr


def test_a_split_table_gives_the_tree_of_fit(here):
    text = (
        table_csv(random_table(9, rows=200, columns=7))
        .replace("v1,", "=v1,")
        .replace("v0,", "007,")
    )
    rows = [[*row, f"name{at}"] for at, row in enumerate(csv.reader(io.StringIO(text)))]
    (here / "t.csv").write_text("".join(",".join(row[1:]) + "\n" for row in rows))
    vertree("split", "t.csv", "--label", "y", "--owners", 3, "--out", "s")
    flags = ("--learner", "c45", "--test-fraction", 0.3, "--seed", 4)
    joint, pooled = (
        vertree_json("run", "s/scenario.toml", *flags),
        vertree_json("fit", "t.csv", "--label", "y", *flags),
    )
    assert (without_owners(joint["tree"]), joint["metrics"]) == (pooled["tree"], pooled["metrics"])


def test_a_class_that_training_never_saw_is_named_and_can_be_mapped(here):
    vertree("fit", shared("adult.data"), "--no-header", "--label", 15, "--out", "m")
    evaluate = ("evaluate", "m", "--data", shared("adult.test"))
    assert "never saw the class '<=50K.'" in one_line_error(*evaluate)
    renames = ("--rename", "15:>50K.=>50K", "--rename", "15:<=50K.=<=50K")
    assert vertree_json(*evaluate, *renames)["metrics"]["test"]["accuracy"] > 0.85


def test_unrealize_and_fit_from_the_sets(here):
    table = ("clinic.csv", "--label", "sick", "--id", "patient")
    done = vertree("unrealize", *table, "--out", "u", "--algorithm", "mua", "--tables")
    assert "recovered" in done.stdout and "agree" in done.stdout
    assert (
        vertree_json("fit", "--unrealized", "u", "--out", "m")["tree"]
        == vertree_json("fit", *table)["tree"]
    )
    assert vertree("predict", "m", "--data", "clinic.csv").stdout.startswith(
        "patient,prediction\n1,yes"
    )


@pytest.mark.parametrize("name", ["SPECT.test", "spect-original.arff"])
@pytest.mark.wide
def test_reproducing_the_hiding_paper(name):
    found = vertree_json("reproduce", "hiding", "--data", shared(name))
    found["printed"]["before"]["c45"]["rae"] = 0.23296
    for when, learners in found["printed"].items():
        for learner, printed in learners.items():
            ours = found["metrics"][when][learner]
            assert {key: ours[key] for key in printed} == pytest.approx(printed, abs=5e-4)


@pytest.mark.wide
def test_reproducing_the_unrealization_paper(here):
    text = vertree("reproduce", "unrealization", "--data", shared("diabetes.arff")).stdout
    assert text.count("agree") == 12 and "(2.76)" in text
    assert len(list(here.glob("unrealization-plots/*.svg"))) == 3


def test_a_threshold_is_about_a_named_class(tmp_path):
    rows = "old,died\n" * 3 + "old,survived\n" * 7 + "young,survived\n" * 10
    (tmp_path / "t.csv").write_text("age,outcome\n" + rows)
    vertree("fit", "t.csv", "--label", "outcome", "--out", "m", cwd=tmp_path)
    predict = ("predict", "m", "--data", "t.csv", "--threshold", 0.2)
    assert "positive class named" in one_line_error(*predict, cwd=tmp_path)
    done = vertree(*predict, "--positive", "died", cwd=tmp_path)
    assert done.stdout.count("died") == 10 and "the positive class is 'died'" in done.stderr
