"""In a deployment the label owner gets the report, under its own names."""

import json
import re
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd

from support import one_line_error, vertree
from support.sites import OWNERS, Sites
from vertree.parties.deployed import DeployedSite
from vertree.parties.owner import Owner
from vertree.parties.server import serving
from vertree.parties.state import State
from vertree.scenarios.reports.model_report import write_report_in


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
    with reporting(tmp_path, write_report_in) as sites:
        printed = vertree("coordinator", "train", sites.path("notary")).stdout
    (report,) = tmp_path.glob("*/state/models/main/*/report.html")
    assert report.is_relative_to(tmp_path / "bank") and report.stat().st_mode & 0o077 == 0
    assert [entry["text"] for entry in sites.log("bank") if entry["event"] == "reported"] == [
        str(report)
    ]
    page = report.read_text()
    assert "The lift is" in page and "On about " in page and "coordinator report" in page
    assert "ROC" not in page and "No column helped" not in page
    figures = re.findall(r'<td class="figure">0\.(\d+)<', page)
    assert {*map(len, figures)} == {2}
    assert "unnamed" not in page and "defaulted" not in printed
    assert vertree("show", report.parent, "--format", "html").stdout.strip() == page.strip()
    shown = vertree("show", report.parent).stdout
    assert "The lift is" in shown and "vertree coordinator report" in shown


def test_the_details_come_only_once_the_partner_has_approved_that_training(tmp_path):
    with reporting(tmp_path, write_report_in) as sites:
        chance = np.random.default_rng(0)
        values = chance.integers(4, size=(3, 2000))
        labels = np.where(values.sum(axis=0) > 4, "defaulted", "repaid")
        files = {"bank": {"y": labels, "a": values[0]}, "shop": {"b": values[1], "c": values[2]}}
        for name, columns in files.items():
            pd.DataFrame({"id": range(2000)} | columns).to_csv(
                tmp_path / name / "data.csv", index=False
            )
            label = {"label": "y"} if name == "bank" else {}
            sites.configs[name]["datasets"]["training"] = {"data": "data.csv", "id": "id"} | label
            sites.configs[name]["policy"]["approval"] = "each"
            sites.write(name)
        config = sites.path("notary")
        for _ in range(2):
            vertree("coordinator", "train", config)
        first, second = sorted(tmp_path.glob("bank/state/models/main/*"))

        def has_details(folder):
            shown = json.loads(vertree("show", folder, "--format", "json").stdout)
            is_waiting = shown["told"]["awaits_approval"]
            assert is_waiting == ("coordinator report" in (folder / "report.html").read_text())
            assert is_waiting == (shown["metrics"]["test"]["ks"] is None)
            return not is_waiting

        approve = "approve", sites.path("shop"), "--yes", "--dominant", "--job"
        vertree(*approve, first.name)
        assert "has not approved" in one_line_error("coordinator", "report", config)
        assert "has no job" in one_line_error("coordinator", "report", config, "--job", "../x")
        assert not has_details(first)
        vertree("coordinator", "report", config, "--job", first.name)
        assert has_details(first) and not has_details(second)
        assert not (tmp_path / "bank/state/readable").exists()
        vertree(*approve, second.name, "--open")
        vertree("coordinator", "open", config)
        assert has_details(second)
        vertree("coordinator", "predict", config)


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
