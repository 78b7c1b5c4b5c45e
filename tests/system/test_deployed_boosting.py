"""Boosting, row weights and the left join with deployed owners, and in bundles."""

import shutil
import tomllib
from contextlib import ExitStack

import pandas as pd
import pytest
import tomli_w

from support import ROOT, one_line_error, vertree, vertree_json, wide
from support.sites import OWNERS, Sites
from vertree.parties.deployed import DeployedSite
from vertree.parties.owner import Owner
from vertree.parties.server import serving

JOB = {"join": "left", "tree": {"learner": "boost", "trees": 2, "max_depth": 2}}


def overlapping_sites(folder, **policy):
    """The bank weighs its 300 rows and holds 60 out, and the shop has 200 of them."""
    allow = {"learner": ["boost"], "join": ["left"], "weight": [True], "hold_out": [True]}
    sites = Sites(folder, allow=allow, **policy)
    bank, shop = (pd.read_csv(folder / name / "data.csv", dtype=str) for name in OWNERS)
    bank.assign(w=1 + bank.index % 3, day=bank.index).to_csv(folder / "bank/data.csv", index=False)
    shop[shop.index % 3 > 0].to_csv(folder / "shop/data.csv", index=False)
    steering = {"weight": "w", "hold_out": {"day": ">= 240"}, "ignore": "day"}
    sites.configs["bank"]["datasets"]["training"] |= steering
    sites.write("bank")
    return sites


def pooled_result(sites, job):
    owners = {
        name: sites.configs[name]["datasets"]["training"] | {"data": f"{name}/data.csv"}
        for name in OWNERS
    }
    (sites.folder / "s.toml").write_text(tomli_w.dumps(job | {"owners": owners}))
    return vertree_json("fit", "s.toml", "--out", "pooled", cwd=sites.folder)


@pytest.mark.parametrize("protocol", ["mpc", "plain", wide("paillier")])
def test_training_predicting_and_evaluating_equal_the_pooled_model(tmp_path, protocol):
    job = JOB | {"protocol": protocol}
    sites = overlapping_sites(tmp_path, probabilities=True, matches=True)
    with sites.serving():
        sites.coordinator(**job)
        config = sites.path("notary")
        trained = vertree_json("coordinator", "train", config)
        printed = vertree("coordinator", "predict", config, "--probabilities").stdout
        evaluated = vertree_json("coordinator", "evaluate", config)["metrics"]["test"]
    pooled = pooled_result(sites, job)
    assert trained["rows"] == pooled["rows"] and trained["rows"]["test"] == 60
    assert "Of the label owner's 300 rows, shop has 200 " in printed
    joint = vertree_json("show", *tmp_path.glob("*/state/models/main/*"))
    assert (joint["trees"], joint["metrics"]) == (pooled["trees"], pooled["metrics"])
    (predictions,) = tmp_path.glob("*/state/predictions/*.csv")
    use = ("pooled", "--scenario", "s.toml")
    assert (
        predictions.read_text() == vertree("predict", *use, "--probabilities", cwd=tmp_path).stdout
    )
    expected = vertree_json("evaluate", *use, cwd=tmp_path)["metrics"]["test"]
    assert (evaluated["rows"], evaluated["correct"]) == (300, expected["correct"])


def test_every_owner_must_allow_the_scores_that_a_boosted_model_shows(tmp_path):
    with overlapping_sites(tmp_path).serving() as sites:
        sites.configs["bank"]["policy"]["probabilities"] = True
        sites.write("bank")
        sites.coordinator(**JOB, protocol="plain")
        assert "boosted trees" in vertree("coordinator", "train", sites.path("notary")).stdout
        for action in ("predict", "evaluate"):
            line = one_line_error("coordinator", action, sites.path("notary"))
            assert "shop refused" in line and "needs probabilities = true" in line
    assert not list(tmp_path.glob("*/state/predictions/*"))


def test_shuffle_refuses_the_label_owners_weights(tmp_path):
    with overlapping_sites(tmp_path).serving() as sites:
        sites.coordinator(protocol="shuffle")
        line = one_line_error("coordinator", "train", sites.path("notary"))
        assert "cannot take row weights; use protocol" in line


@pytest.fixture
def wine(tmp_path):
    """The example as a boosted regression with weights, in which no row is at all three owners."""
    folder = shutil.copytree(ROOT / "scenarios" / "examples" / "wine", tmp_path / "wine")
    scenario = tomllib.loads((folder / "scenario.toml").read_text())
    key = scenario["owners"]["grower"]["id"]
    for parity, name in enumerate(("laboratory", "taster")):
        table = pd.read_csv(folder / f"{name}.csv").sort_values(key)
        table[parity::2].to_csv(folder / f"{name}.csv", index=False)
    grower = pd.read_csv(folder / "grower.csv")
    grower = grower.assign(w=grower.index % 4, price=grower.index / 7)
    grower.to_csv(folder / "grower.csv", index=False)
    scenario["owners"]["grower"] |= {"weight": "w", "label": "price"}

    def write(**job):
        (folder / "scenario.toml").write_text(tomli_w.dumps(scenario | job))
        return folder / "scenario.toml"

    return write


@pytest.mark.parametrize("protocol", ["mpc", wide("paillier")])
def test_a_bundles_policies_allow_its_own_job(wine, tmp_path, protocol):
    scenario = wine(
        protocol=protocol, join="left", test_fraction=0, tree=JOB["tree"] | {"target_bins": 0}
    )
    bundle, ports = tmp_path / "bundle", {}
    vertree("deploy", scenario, "--out", bundle)

    def on_this_host(name):
        path = bundle / name / "config.toml"
        config = tomllib.loads(path.read_text()) | {"folder": "state"}
        for owner, entry in config.get("owners", {}).items():
            entry["address"] = f"127.0.0.1:{ports[owner]}"
        path.write_text(tomli_w.dumps(config))
        return path

    with ExitStack() as stack:
        for name in ("grower", "laboratory", "taster"):
            owner = Owner(DeployedSite(on_this_host(name), say=lambda text: None))
            ports[name] = stack.enter_context(serving(owner, "127.0.0.1:0"))
        for action in ("train", "predict", "evaluate"):
            vertree("coordinator", action, on_this_host("coordinator"))
    joint = vertree_json("show", *bundle.glob("*/state/models/main/*"))
    assert joint["trees"] == vertree_json("fit", scenario)["trees"]
    (predictions,) = bundle.glob("grower/state/predictions/*.csv")
    assert pd.read_csv(predictions).prediction.count() == 178


def test_no_bundle_is_written_for_weights_that_its_protocol_cannot_take(wine, tmp_path):
    scenario = wine(protocol="shuffle", join="left")
    assert "cannot take row weights" in one_line_error("deploy", scenario, "--out", tmp_path / "b")
    assert not (tmp_path / "b").exists()
