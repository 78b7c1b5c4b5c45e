"""A deployed partner answers about people only from a training that its operator approved."""

import subprocess
import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w

from support import VERTREE, one_line_error, sweep, vertree, vertree_json
from support.service import Service, bank_and_shop, eventually
from support.sites import OWNERS, Sites
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.system.progress import quiet


def train(sites, **settings):
    config = sites.coordinator(**{"tree": {"max_depth": 2}} | settings)
    return train_model(config, quiet, use=True).job


def predict(sites, kind=Prediction, **settings):
    return use_model(sites.coordinator(**settings), kind, Question())


def approve(sites, *flags, owner="shop"):
    return vertree("approve", sites.path(owner), "--yes", "--dominant", *flags)


@pytest.mark.parametrize("protocol", sweep(PROTOCOLS.builtin, ["mpc", "shuffle"]))
def test_answers_need_approval_and_stop_when_it_is_withdrawn(tmp_path, protocol):
    with Sites(tmp_path, approval="each").serving() as sites:
        job = train(sites, protocol=protocol, model="credit risk")
        command = f"vertree approve CONFIG --model 'credit risk' --job {job}"
        with pytest.raises(InputError, match=f"^shop refused .* must run {command}$"):
            predict(sites, model="credit risk")
        assert predict(sites, Evaluation, model="credit risk").measured.metrics.rows == 300
        shown = approve(sites, "--model", "credit risk")
        predict(sites, model="credit risk")
        vertree("approve", sites.path("shop"), "--model", "credit risk", "--withdraw")
        with pytest.raises(InputError, match="has not approved"):
            predict(sites, model="credit risk")
    assert len(list(tmp_path.glob("bank/state/predictions/*"))) == 1
    facts = " ".join(shown.stdout.split())
    for fact in ("label owner bank", "max_depth = 2", "rows offered 300", "classes 5"):
        assert fact in facts
    assert ("not sealed" in shown.stderr) == (protocol != "mpc")
    events = [entry["event"] for entry in sites.log("shop") if entry["job"] == job]
    assert events[-2:] == ["approved", "withdrawn"]


def test_an_approval_is_for_one_training_and_the_refusal_names_every_partner(tmp_path):
    hands = {"bank": range(2), "shop": range(2, 4), "telco": range(4, 6)}
    with Sites(tmp_path, hands=hands, approval="each", evaluators=["shop"]).serving() as sites:
        train(sites)
        for partner in ("shop", "telco"):
            approve(sites, owner=partner)
        predict(sites)
        second = train(sites)
        with pytest.raises(InputError, match=f"shop refused .*{second}. telco refused .*{second}"):
            predict(sites)
        third = train_model(sites.coordinator(tree={"max_depth": 1}), quiet).job
        assert third in one_line_error("approve", sites.path("shop"), "--yes")
        approve(sites, "--job", second)
        with pytest.raises(InputError, match=r"^telco refused"):
            predict(sites)


def test_the_operator_is_asked_and_mistakes_get_one_message(tmp_path):
    with Sites(tmp_path, approval="each").serving() as sites:
        config = sites.path("shop")
        assert "no model called 'main'" in one_line_error("approve", config)
        train(sites)
        assert "only partners approve" in one_line_error("approve", sites.path("bank"))
        assert "has no job" in one_line_error("approve", config, "--job", "../x")
        assert "neither" in one_line_error("approve", config, "--withdraw", "--open")
        command = [*VERTREE, "approve", config, "--dominant"]
        assert subprocess.run(command, input=b"", capture_output=True).returncode == 2
        with pytest.raises(InputError, match="has not approved"):
            predict(sites)
        assert subprocess.run(command, input=b"y\n", capture_output=True).returncode == 0
        predict(sites)


def test_a_withdrawal_stops_a_service_even_under_automatic_approval(tmp_path):
    with Service(sites := bank_and_shop(tmp_path)).owners() as service:
        train(sites)
        with service.coordinator():
            assert service.ask({"id": 0})[0] == 200
            vertree("approve", sites.path("shop"), "--withdraw")
            eventually(lambda: any("has not approved" in line for line in service.news))
            assert service.ask({"id": 0})[0] == 503
            approve(sites)
            eventually(lambda: service.ask({"id": 0})[0] == 200)


def test_an_owner_that_allows_only_mpc_does_not_use_an_older_protocols_model(tmp_path):
    with Sites(tmp_path).serving() as sites:
        train(sites, protocol="shuffle")
        del sites.configs["shop"]["policy"]["protocols"]
        sites.write("shop")
        for kind in (Prediction, Evaluation):
            with pytest.raises(InputError, match=r"shop refused.*allows only mpc"):
                predict(sites, kind)
    assert [entry["event"] for entry in sites.log("shop")][-4:] == ["asked", "failed"] * 2


@pytest.mark.parametrize("protocol", ["mpc", "shuffle"])
def test_only_a_bundle_for_one_operator_approves_itself_and_allows_any_label(tmp_path, protocol):
    labels = np.array([f"class {row % 12}" for row in range(240)], object)
    labels[0] = "unmatched"
    pd.DataFrame({"id": range(240), "y": labels, "a": 1}).to_csv(tmp_path / "bank.csv", index=False)
    pd.DataFrame({"id": range(1, 240), "b": 2}).to_csv(tmp_path / "shop.csv", index=False)
    owners = {name: {"data": f"{name}.csv", "id": "id"} for name in OWNERS}
    owners["bank"]["label"] = "y"
    scenario = tmp_path / "scenario.toml"
    scenario.write_text(tomli_w.dumps({"protocol": protocol, "owners": owners}))

    def policy_of_shop(bundle, *flags):
        vertree_json("deploy", scenario, "--out", tmp_path / bundle, *flags)
        return tomllib.loads((tmp_path / bundle / "shop" / "config.toml").read_text())["policy"]

    names = "approval", "max_classes", "min_class_rows"
    assert [*map(policy_of_shop("all").get, names)] == ["automatic", 13, 0]
    assert [*map(policy_of_shop("one", "--party", "shop").get, names)] == ["each", 10, 5]


@pytest.mark.parametrize("tree", [{"max_depth": 2}, {"learner": "boost", "trees": 2}])
def test_the_label_owner_gets_a_copy_only_if_every_partner_opens_it(tmp_path, tree):
    hands = {"bank": range(2), "shop": range(2, 4), "telco": range(4, 6)}
    with Sites(tmp_path, hands=hands, evaluators=["shop"]).serving() as sites:
        job = train(sites, tree=tree)
        command = "coordinator", "open", sites.path("notary")
        approve(sites, "--open")
        approve(sites, owner="telco")
        refusal = one_line_error(*command)
        assert "shop" not in refusal and refusal.endswith(f"--job {job} --open")
        assert not (tmp_path / "bank/state/readable").exists()
        approve(sites, "--open", owner="telco")
        copy = tmp_path / "bank/state" / vertree_json(*command)["folder"]
        shown = vertree("show", copy, "--format", "rules").stdout
        assert "c0 in {" in shown and "? takes branch 1" in shown
        predict(sites)
        (copy / "model.json").write_text("edited")
        predict(sites)
        train(sites, protocol="shuffle")
        assert "not sealed" in one_line_error(*command)
    first, second = (path.read_text() for path in tmp_path.glob("bank/state/predictions/*"))
    assert first == second


@pytest.mark.parametrize("protocol", sweep(PROTOCOLS.builtin, ["mpc", "plain"]))
@pytest.mark.parametrize("is_dominant", [False, True])
def test_a_model_that_rests_on_one_column_needs_its_own_flag(tmp_path, protocol, is_dominant):
    sites = bank_and_shop(tmp_path, approval="each")
    first, second = np.random.default_rng(0).integers(0, 2, (2, 300))
    shop = pd.DataFrame({"id": range(300), "first": first, "second": second})
    shop.to_csv(tmp_path / "shop" / "data.csv", index=False)
    labels = first if is_dominant else first + 2 * second
    sites.bank.assign(y=[f"k{at}" for at in labels]).to_csv(tmp_path / "bank/data.csv", index=False)
    with Service(sites).owners():
        train(sites, protocol=protocol)
        done = vertree("approve", sites.path("shop"), "--yes", status=2 if is_dominant else 0)
        assert ("add --dominant" in done.stderr) == is_dominant
        if is_dominant:
            with pytest.raises(InputError, match="has not approved"):
                predict(sites)
            approve(sites)
        predict(sites)
