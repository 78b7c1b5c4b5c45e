"""Only a deployed model's first training goes into use by itself."""

import shlex
import socket

import pytest

from support import one_line_error, vertree, vertree_json
from support.dialling import DiallingSites
from support.sites import Sites
from vertree.coordinator.deployed import train_model, use_model
from vertree.coordinator.grants import ask_grants
from vertree.coordinator.models import job_in_use
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.system.progress import quiet


def train(sites, depth=2, **settings):
    return train_model(sites.coordinator(tree={"max_depth": depth}, **settings), quiet).job


def predicting_job(sites):
    return use_model(sites.coordinator(), Prediction, Question()).part.job


def test_a_later_training_says_how_to_put_it_in_use(tmp_path):
    with Sites(tmp_path).serving() as sites:
        sites.coordinator(protocol="shuffle", model="credit risk", test_fraction=0.25)
        command = "coordinator", "train", sites.path("notary"), "--max-depth"
        first = vertree_json(*command, 3)
        *_, news, advice = vertree(*command, 1).stderr.splitlines()
        assert first["in_use"] and f"not in use, and {first['job']} still is" in news
        folder = sites.coordinator(model="credit risk").models
        assert job_in_use(folder) == first["job"]
        words = shlex.split(advice)
        tried = vertree_json("coordinator", "evaluate", *words[3:])
        assert tried["model"] == words[-1] != first["job"]
        old, new = vertree_json(*words[1:])["jobs"]
        assert (old["in_use"], new["in_use"]) == (False, True)
        assert old["settings"] == first["settings"] and old["approvals"] == {"shop": "approved"}
        assessed = first["assessment"]["test"]
        assert (old["score"]["on"], old["score"]["metric"]) == ("test", assessed["metric"])
        assert old["score"]["value"] == pytest.approx(assessed["joint"]["value"], abs=1e-3)
        third = vertree_json(*command, 2, "--use")
        assert third["in_use"] and job_in_use(folder) == third["job"]


def test_a_folder_from_an_earlier_release_keeps_its_latest_in_use(tmp_path):
    with Sites(tmp_path).serving() as sites:
        train(sites, protocol="shuffle")
        latest = train(sites, protocol="shuffle")
        (sites.coordinator().models / "in-use").unlink()
        assert predicting_job(sites) == latest
        train(sites, protocol="shuffle")
        assert predicting_job(sites) == latest


def test_a_trial_does_not_cost_an_owner_the_part_whose_end_it_missed(tmp_path):
    with Sites(tmp_path).serving() as sites:
        first = train(sites, protocol="shuffle")
        folder = tmp_path / "shop/state/models/main" / first
        folder.rename(folder.with_name(f".pending-{first}"))
        train(sites, protocol="shuffle")
        assert predicting_job(sites) == first


def test_approve_report_and_open_find_the_training_that_is_meant(tmp_path):
    with Sites(tmp_path, approval="each").serving() as sites:
        config = sites.path("notary")
        approve = "approve", sites.path("shop"), "--yes", "--dominant"
        first = train(sites)
        vertree(*approve, "--open")
        second = train(sites, depth=1)
        refusal = one_line_error("coordinator", "report", config)
        assert "has not approved" in refusal and f"in use, add --job {first}" in refusal
        listed = vertree_json("coordinator", "jobs", config)["jobs"]
        assert [job["approvals"]["shop"] for job in listed] == ["opened", "not approved"]
        assert vertree_json(*approve)["jobs"] == [second]
        assert vertree_json("coordinator", "report", config)["model"] == second
        assert vertree_json("coordinator", "open", config, "--job", first)["model"] == first
        shown = " ".join(vertree("coordinator", "jobs", config).stdout.split())
        assert f"{first}, in use settings cart under mpc: max_depth = 2 score" in shown
        assert "on 300 training rows approvals shop: approved" in shown
    done = vertree("coordinator", "jobs", config)
    assert "shop: unknown" in done.stdout and "shop could not be reached" in done.stderr


def test_only_the_pinned_coordinator_hears_of_grants_and_only_for_proper_names(tmp_path):
    with Sites(tmp_path).serving() as sites:
        job = train(sites, protocol="shuffle")
        entries = sites.log("shop")
        shop = {"shop": (f"127.0.0.1:{sites.ports['shop']}", sites.identities["shop"].certificate)}
        notary = sites.identities["notary"]
        assert ask_grants(shop, notary, "main", [job]) == {"shop": {job: "approved"}}
        assert ask_grants(shop, notary, "other", [job]) == {"shop": {job: "no part"}}
        for identity, model, name in (
            (sites.identities["shop"], "main", job),
            (sites.identities["bank"], "main", job),
            (notary, "../models/main", job),
            (notary, "main", f"../main/{job}"),
        ):
            assert ask_grants(shop, identity, model, [name]) == {}
        assert sites.log("shop") == entries


@pytest.mark.wide
def test_a_partner_that_dials_is_asked_too(tmp_path):
    with DiallingSites(tmp_path, ["shop"]).serving() as sites:
        train(sites, protocol="shuffle")
        train(sites, protocol="shuffle")
        listed = vertree_json("coordinator", "jobs", sites.path("notary"))["jobs"]
    assert [job["approvals"] for job in listed] == [{"shop": "approved"}] * 2


@pytest.mark.wide
def test_an_owner_that_never_answers_is_given_up(tmp_path):
    sites = Sites(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        shop = {"shop": (address, sites.identities["shop"].certificate)}
        assert ask_grants(shop, sites.identities["notary"], "main", []) == {}
