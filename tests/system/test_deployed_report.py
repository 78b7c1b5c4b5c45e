"""In a deployment the label owner gets the report, under its own names."""

import re
from contextlib import ExitStack, contextmanager

import pandas as pd

from support import vertree
from support.sites import OWNERS, Sites
from vertree.parties.deployed import DeployedSite
from vertree.parties.owner import Owner
from vertree.parties.server import serving
from vertree.parties.state import State
from vertree.scenarios.reports.model_report import write_beside_part


@contextmanager
def reporting(folder, write_report):
    sites = Sites(folder)
    bank = pd.read_csv(folder / "bank/data.csv", dtype=str)
    label = sites.configs["bank"]["datasets"]["training"]["label"]
    bank[label] = (bank[label] == bank[label][0]).map({True: "defaulted", False: "repaid"})
    bank.to_csv(folder / "bank/data.csv", index=False)
    sites.configs["bank"]["datasets"]["training"].pop("order", None)
    sites.write("bank")
    with ExitStack() as stack:
        for name in OWNERS:
            owner = Owner(DeployedSite(sites.path(name), lambda text: None, write_report))
            sites.ports[name] = stack.enter_context(serving(owner, "127.0.0.1:0"))
        sites.coordinator(protocol="mpc", test_fraction=0.25, tree={"max_depth": 2})
        yield sites


def test_only_the_label_owner_gets_a_report_and_show_makes_the_same(tmp_path):
    with reporting(tmp_path, write_beside_part) as sites:
        printed = vertree("coordinator", "train", sites.path("notary")).stdout
    (report,) = tmp_path.glob("*/state/models/main/*/report.html")
    assert report.is_relative_to(tmp_path / "bank") and report.stat().st_mode & 0o077 == 0
    assert [entry["text"] for entry in sites.log("bank") if entry["event"] == "reported"] == [
        str(report)
    ]
    page = report.read_text()
    assert "The lift is" in page and "On about " in page and "Left out: the other metrics" in page
    assert "ROC" not in page and "No column helped" not in page
    figures = re.findall(r'<td class="figure">0\.0*(\d+)<', page)
    assert {*map(len, figures)} == {2}
    assert "class 1" not in page and "defaulted" not in printed
    assert vertree("show", report.parent, "--format", "html").stdout.strip() == page.strip()
    shown = vertree("show", report.parent).stdout
    assert "The lift is" in shown and "only when more rows match" in shown


def test_a_report_that_fails_loses_no_model(tmp_path):
    def failing(folder):
        raise ZeroDivisionError("a fault in a plot")

    with reporting(tmp_path, failing) as sites:
        vertree("coordinator", "train", sites.path("notary"))
        note, ending = sites.log("bank")[-2:]
        vertree("coordinator", "predict", sites.path("notary"))
    assert "a fault in a plot" in note["text"] and ending["event"] == "finished"
    assert len([*tmp_path.glob("bank/state/predictions/*.csv")]) == 1


def test_a_part_whose_commit_is_heard_late_is_reported_once(tmp_path):
    (tmp_path / "models" / "main" / ".pending-7").mkdir(parents=True)
    committed = []
    state = State(tmp_path, print, lambda *told: committed.append(told))
    state.commit("main", "7")
    state.commit("main", "7")
    assert committed == [("7", tmp_path / "models" / "main" / "7")]
