"""Protocols, learners and attacks from other packages, wherever vertree's own can be used."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from distributed import LocalCluster
from sklearn.datasets import load_wine

from support import ROOT, need_example, one_line_error, vertree, vertree_json, wide
from support.forked import path_with
from support.tables import without_owners
from vertree import InputError, VerticalTreeClassifier
from vertree.scenarios.data.demo import write_demo

EXAMPLES = ROOT / "scenarios" / "examples"
WINE = EXAMPLES / "wine" / "scenario.toml"
GROWER = EXAMPLES / "wine" / "grower.csv"
FIT = ("fit", GROWER, "--label", "cultivar", "--id", "cask")
FLIP = ("--protocol", "flip")


@pytest.fixture
def example():
    need_example()


@pytest.fixture
def plan(tmp_path):
    def write(text):
        (tmp_path / "plan.toml").write_text(f"bundled = 'wine'\n{text}")
        return "experiment", tmp_path / "plan.toml", "--out", tmp_path / "out"

    return write


class Site:
    """A folder of packages that only the processes given it, or its `env`, have installed."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.env = os.environ | {"PYTHONPATH": path_with(folder)}

    def register(self, distribution, **entries):
        info = self.folder / f"{distribution}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1\n")
        groups = (f"[vertree.{kind}s]\n{entry}\n" for kind, entry in entries.items())
        (info / "entry_points.txt").write_text("".join(groups))

    def copy_example(self):
        """As the package `mine`, with the protocol `noisy` and the learner `wary`."""
        shutil.copytree(EXAMPLES / "plugin-package" / "vertree_example", self.folder / "mine")
        self.register(
            "mine", protocol="noisy = mine.protocol:FLIP", learner="wary = mine.learner:Cautious"
        )
        return self

    def edit(self, old, new):
        path = self.folder / "mine" / "protocol.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def stop_flipping(self):
        self.edit("round(share * len(classes))", "0")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site")


def test_a_protocol_runs_as_processes_with_its_option(example):
    exact = vertree_json("run", WINE, "--protocol", "plain")["tree"]
    assert vertree_json("run", WINE, *FLIP, "--set", "flip_share=0")["tree"] == exact
    flipped = vertree_json("run", WINE, *FLIP, "--set", "flip_share=0.5")
    assert flipped["protocol"] == "flip" and flipped["tree"] != exact


def test_a_learner_grows_one_tree_pooled_or_joint(example, tmp_path):
    cautious = ("--learner", "cautious", "--set", "min_gain=0.1")
    pooled = vertree_json(*FIT, *cautious)
    assert pooled["settings"]["tree"]["min_gain"] == 0.1
    assert pooled["tree"] != vertree_json(*FIT, "--learner", "cautious")["tree"]
    vertree("split", *FIT[1:], "--owners", 2, "--out", tmp_path / "split")
    joint = vertree_json("run", tmp_path / "split" / "scenario.toml", *cautious)
    assert without_owners(joint["tree"]) == pooled["tree"]


def test_an_attack_is_in_the_audit_with_its_option(example):
    def score(*words):
        found = vertree_json("audit", WINE, *FLIP, "--set", "flip_share=0", *words)
        return found["parties"]["taster"]["short_lists"]

    assert score()["attack"] == 1
    blind = score("--set", "short_lists.most_values=1")
    assert blind["attack"] <= blind["baseline"] < 1


def test_an_estimator_takes_options(example):
    X, y = load_wine(return_X_y=True)

    def predictions(**settings):
        return VerticalTreeClassifier(**settings).fit(X, y).predict(X).tolist()

    assert predictions(protocol="flip", options={"flip_share": 0}) == predictions(protocol="plain")
    assert len(set(predictions(learner="cautious", options={"min_gain": 1}))) == 1
    with pytest.raises(InputError, match="flip_share: should be less"):
        predictions(protocol="flip", options={"flip_share": 2})


@pytest.mark.wide
def test_a_grid_varies_an_option_and_the_report_says_what_differed(example, plan, tmp_path):
    grid = "[grid]\nprotocol = ['plain', 'flip']\nflip_share = [0, 0.5]\nmax_depth = [1, 3]"
    printed = vertree(*plan(grid)).stdout
    with (tmp_path / "out" / "results.csv").open() as file:
        columns = ("protocol", "flip_share", "max_depth", "equals_pooled")
        rows = [tuple(row[column] for column in columns) for row in csv.DictReader(file)]
    assert rows == [
        ("plain", "", "1", "True"),
        ("plain", "", "3", "True"),
        ("flip", "0.0", "1", "True"),
        ("flip", "0.0", "3", "True"),
        ("flip", "0.5", "1", "False"),
        ("flip", "0.5", "3", "False"),
    ]
    page = (tmp_path / "out" / "report.html").read_text()
    for text in (printed, page):
        assert "Under flip, flip_share = 0.5, 2 of 2 grew a different tree." in text
    assert "2 of 6 runs did not grow" in page and "Every run grew" not in page
    plot = tmp_path / "out" / "plots" / "score-1.svg"
    assert plot.read_text().count("together") == 3
    assert plot.read_text().count("pooled") == 1

    assert vertree_json(*plan(grid), "--set", "flip_share=0")["skipped"] == 4
    assert "Every run grew" in (tmp_path / "out" / "report.html").read_text()
    assert plot.read_text().count("together") == 1


@pytest.mark.wide
def test_a_plan_sets_the_options_of_a_protocol_and_an_attack(example, plan, tmp_path):
    text = "flip_share = 0\naudit = true\n[grid]\nprotocol = 'flip'\n[attacks.short_lists]\n"

    def attack_of(run):
        cell = json.loads((tmp_path / "out" / "cells" / f"{run['cell']}.json").read_text())
        return cell["audit"]["parties"]["owner2"]["short_lists"]["attack"]

    command = plan(text + "most_values = 1")
    (blind,) = vertree_json(*command)["runs"]
    (seeing,) = vertree_json(*command, "--set", "short_lists.most_values=3")["runs"]
    assert blind["flip_share"] == 0 and blind["equals_pooled"]
    assert attack_of(blind) < attack_of(seeing) == 1


def test_an_option_with_the_name_of_a_result_gets_a_column_of_its_own(site, plan):
    site.copy_example().edit("flip_share", "rounds")
    command = plan("[grid]\nprotocol = 'noisy'\nrounds = 0.5")
    (run,) = vertree_json(*command, site=site.folder)["runs"]
    assert run["option_rounds"] == 0.5 and run["rounds"] > 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("run", WINE, *FLIP, "--set", "flip_share=0.9"), "flip_share: should be less"),
        (("run", WINE, *FLIP, "--set", "flip_share=some"), "flip_share: should be a valid number"),
        (("run", WINE, *FLIP, "--set", "flip_shar=0"), "did you mean 'flip_share'?"),
        ((*FIT, "--learner", "cautious", "--set", "min_gain=-1"), "min_gain: should be greater"),
        ((*FIT, "--set", "flip_share=0"), "flip_share does not apply to fit"),
        (("audit", WINE, "--set", "short_lists.most_values=0"), "most_values: should be greater"),
    ],
)
def test_a_bad_option_gets_one_line(example, words, message):
    assert message in one_line_error(*words)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[grid]\nprotocol = 'flip'\nflip_share = [0, 0.9]", "flip_share: should be less"),
        ("[grid]\nflip_share = [0, 0.1]", "no cell takes flip_share, which is an option of flip"),
        ("[grid]\nmin_gain = 0.1", "no cell takes min_gain, which is an option of cautious"),
        ("min_gain = 0.1", "min_gain belongs under [tree]"),
        ("audit = true\n[attacks.short_lists]\nmost_values = 0", "most_values: should be greater"),
    ],
)
def test_a_bad_option_stops_a_plan_before_anything_runs(example, plan, tmp_path, text, message):
    assert message in one_line_error(*plan(text))
    assert not (tmp_path / "out").exists()


@pytest.mark.wide
def test_only_the_cells_of_an_edited_plugin_are_run_again(site, plan, tmp_path):
    site.copy_example()
    command = plan("[grid]\nprotocol = ['plain', 'noisy']\n")
    first = vertree_json(*command, site=site.folder)
    assert [run["equals_pooled"] for run in first["runs"]] == [True, False]
    assert vertree_json(*command, site=site.folder) == first | {"skipped": 2}
    site.stop_flipping()
    edited = vertree_json(*command, site=site.folder)
    assert edited["skipped"] == 1 and edited["runs"][0] == first["runs"][0]
    assert edited["runs"][1]["equals_pooled"]
    assert len(list((tmp_path / "out" / "cells").iterdir())) == 3


@pytest.mark.wide  # test_experiments.py has a quick test on a cluster.
def test_on_a_cluster_it_is_the_workers_code_that_counts(site, plan, tmp_path, monkeypatch):
    site.copy_example()
    theirs = Site(tmp_path / "worker").copy_example()
    theirs.stop_flipping()
    command = plan("[grid]\nprotocol = 'noisy'\n")

    def outcome(*words):
        found = vertree_json(*command, *words, site=site.folder)
        return found["skipped"], found["runs"][0]["equals_pooled"]

    assert outcome() == (0, False)
    monkeypatch.syspath_prepend(theirs.folder)
    monkeypatch.setenv("PYTHONPATH", theirs.env["PYTHONPATH"])
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=True, **local) as cluster:
        there = ("--scheduler", cluster.scheduler_address)
        assert [outcome(*there), outcome(*there)] == [(0, True), (1, True)]
        theirs.edit("default=0.1", "default=0.25")
        line = one_line_error(*command, *there, status=1, site=site.folder)
        assert "a worker cannot run this plan: mine was edited" in line


@pytest.fixture
def faulty(site):
    (site.folder / "broken.py").write_text("raise RuntimeError('no licence')\n")
    (site.folder / "odd.py").write_text("THING = 3\n")
    site.register("one", protocol="broken = broken:X\nodd = odd:THING\ntwice = odd:THING")
    site.register("two", protocol="twice = broken:X", learner="broken = broken:X")
    site.register("three", attack="odd = odd:THING")
    return site.folder


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("run", WINE, "--protocol", "broken"), "cannot load the protocol broken from broken:X"),
        (("run", WINE, "--protocol", "odd"), "odd:THING is not a vertree.plugins.Protocol"),
        (("run", WINE, "--protocol", "twice"), "both claim to be the protocol twice"),
        ((*FIT, "--learner", "broken"), "broken.py, line 1"),
        ((*FIT, "--learner", "broken"), "no licence"),
        (("audit", WINE, "--set", "odd.x=1"), "odd:THING is not a vertree.plugins.Attack"),
    ],
)
def test_a_faulty_plugin_gets_one_line(faulty, words, message):
    assert message in one_line_error(*words, site=faulty)


def test_faulty_plugins_do_not_disturb_jobs_that_do_not_use_them(example, faulty, plan):
    exact = vertree_json("run", WINE, *FLIP, "--set", "flip_share=0", site=faulty)
    assert exact["tree"] == vertree_json("run", WINE)["tree"]
    (run,) = vertree_json(*plan("[grid]\nprotocol = 'flip'\nflip_share = 0"), site=faulty)["runs"]
    assert run["equals_pooled"]


def test_an_attack_that_does_not_load_is_a_fault_and_the_others_run(faulty):
    done = vertree("audit", WINE, "--protocol", "plain", "--json", status=1, site=faulty)
    found = json.loads(done.stdout)
    assert [fault["attack"] for fault in found["faults"]] == ["odd"]
    assert found["parties"]["taster"]["label_inference"]["attack"] == 1
    assert "odd:THING is not a vertree.plugins.Attack" in done.stderr


FAILING = """\
from dataclasses import replace
from vertree.plugins import *

def fail():
    return {}["oops"]

class Owner(PlainOwner):
    def disguised(self, targets):
        return fail()

class Stuck(Splitter):
    def decide(self, level):
        return fail()
    descend = decide

class Coordinator(PlainCoordinator):
    def splitter(self, learner):
        return Stuck()

class Choosy(Cart):
    def choose(self, columns):
        return fail()

AT_OWNER = replace(PLAIN, owner_half=Owner)
AT_COORDINATOR = replace(PLAIN, coordinator_half=Coordinator)
"""


@pytest.mark.parametrize(
    "words",
    [
        ("run", WINE, "--protocol", "at_owner"),
        wide(("run", WINE, "--protocol", "at_coordinator")),
        wide(("run", WINE, "--protocol", "plain", "--learner", "choosy")),
        (*FIT, "--learner", "choosy"),
    ],
)
def test_a_plugins_error_gives_its_file_and_line_from_any_process(site, words):
    (site.folder / "failing.py").write_text(FAILING)
    protocols = "at_owner = failing:AT_OWNER\nat_coordinator = failing:AT_COORDINATOR"
    site.register("failing", protocol=protocols, learner="choosy = failing:Choosy")
    *progress, line = vertree(*words, status=1, site=site.folder).stderr.splitlines()
    assert "Traceback" not in str(progress)
    assert f"KeyError('oops') at {site.folder / 'failing.py'}, line 5" in line


@pytest.mark.wide  # test_registry.py has a quick test of the page's code.
def test_the_manuals_plugin_installs_and_works(tmp_path):
    page = (ROOT / "docs" / "plugins.md").read_text()
    for name, text in re.findall(r"^```(?:toml|python)\n# (\S+)\n(.*?)^```", page, re.M | re.S):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (commands,) = re.findall(r"^```console\n(.*?)^```", page, re.M | re.S)
    install, _, run, audit = map(shlex.split, commands.splitlines())
    there = {"cwd": tmp_path, "site": tmp_path / "installed"}
    pip = [sys.executable, "-m", *install, "--no-deps", "--target", there["site"]]
    done = subprocess.run(pip, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    write_demo(tmp_path / "demo")
    tolled = vertree_json(*run[1:], **there)
    assert tolled["settings"]["tree"]["learner"] == "frugal"
    assert tolled["tree"] != vertree_json(*run[1:-2], **there)["tree"]
    assert vertree_json(*audit[1:], **there)["parties"]["lab"]["first_tree"]["attack"] == 1


def test_help_imports_no_plugin(site):
    marker = site.folder / "imported"
    (site.folder / "loud.py").write_text(f"open({str(marker)!r}, 'w').close()\n")
    site.register("loud", protocol="loud = loud:X", learner="loud = loud:X", attack="loud = loud:X")
    vertree("--help", env=site.env)
    assert "--set KEY=VALUE" in vertree("run", "--help", env=site.env).stdout
    assert not marker.exists()
    one_line_error("run", WINE, "--protocol", "loud", env=site.env)
    assert marker.exists()


def test_a_model_shows_and_predicts_where_its_plugins_are_not_installed(site, tmp_path):
    site.copy_example()
    words = ("--protocol", "noisy", "--learner", "wary", "--set", "min_gain=0.02")
    model = tmp_path / "model"
    grown = vertree_json("run", WINE, *words, "--out", model, site=site.folder)
    assert "there is no learner 'wary'" in one_line_error(*FIT, "--learner", "wary")
    assert vertree_json("show", model)["tree"] == grown["tree"]
    predict = ("predict", model, "--scenario", WINE)
    predicted = vertree(*predict).stdout
    assert predicted == vertree(*predict, site=site.folder).stdout
    assert len(predicted.splitlines()) == 179
    assert vertree_json("evaluate", *predict[1:])["rows"]["aligned"] == 178
