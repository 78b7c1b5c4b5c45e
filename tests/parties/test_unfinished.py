"""Resuming in a deployment, where it is free and so must give nothing new."""

import errno
import json
import os
import shutil
import tempfile

import pandas as pd
import pytest

from support import one_line_error, vertree, wide
from support.interruptions import rounds_grown
from support.sites import Sites
from vertree.coordinator import checkpoints
from vertree.coordinator.deployed import could_resume, train_model
from vertree.coordinator.protocols import mpc
from vertree.core.errors import InputError, VertreeError
from vertree.core.system.progress import quiet
from vertree.parties import unfinished

TREE = {"learner": "boost", "trees": 6, "max_depth": 1}


@pytest.fixture
def sites(tmp_path):
    with Sites(tmp_path, jobs_per_dataset=1).serving() as serving:
        yield serving


def train(sites, resume=False, **tree):
    return train_model(sites.coordinator(protocol="mpc", tree=TREE | tree), quiet, resume=resume)


def interrupt(sites):
    with rounds_grown(stop_at=5):
        train(sites)


def no_room_in(folder, patch):
    temporary_file = tempfile.TemporaryFile

    def failing(dir):
        if dir.is_relative_to(folder):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return temporary_file(dir=dir)

    patch.setattr(tempfile, "TemporaryFile", failing)


def test_resuming_is_free_until_the_verdict(sites):
    with pytest.raises(InputError, match="no interrupted training of model main"):
        train(sites, resume=True)
    interrupt(sites)
    config = sites.coordinator(protocol="mpc", tree=TREE)
    assert could_resume(config)
    copy = shutil.copytree(config.checkpoints, sites.folder / "copy")
    with pytest.raises(InputError, match="jobs_per_dataset"):
        train(sites)
    with rounds_grown() as grown:
        train(sites, resume=True)
    assert [*grown.values()] == [{5}]
    assert len([*sites.folder.glob("*/state/jobs/*/*")]) == len(sites.hands)
    assert not [*sites.folder.glob("*/state/unfinished/*")] and not config.checkpoints.exists()

    copy.rename(config.checkpoints)
    with pytest.raises(InputError, match="bank has no unfinished job"):
        train(sites, resume=True)


def test_after_its_free_resumptions_a_training_is_charged_for_each(sites, monkeypatch):
    def interrupt_again():
        with rounds_grown(stop_at=5):
            train(sites, resume=True)

    monkeypatch.setattr(unfinished, "FREE_RESUMPTIONS", 1)
    interrupt(sites)
    interrupt_again()
    with pytest.raises(InputError, match="jobs_per_dataset"):
        train(sites, resume=True)
    for owner in sites.hands:
        sites.configs[owner]["policy"]["jobs_per_dataset"] = 2
        sites.write(owner)
    with rounds_grown() as grown:
        train(sites, resume=True)
    assert [*grown.values()] == [{5}]
    assert len([*sites.folder.glob("*/state/jobs/*/*")]) == 2 * len(sites.hands)


def swap_labels(sites, folder):
    table = pd.read_csv(folder / "data.csv", dtype=str, keep_default_na=False)
    label = sites.configs[folder.name]["datasets"]["training"]["label"]
    table.assign(**{label: table[label].to_numpy()[::-1]}).to_csv(folder / "data.csv", index=False)


def drop_a_row(sites, folder):
    lines = (folder / "data.csv").read_text().splitlines(keepends=True)
    (folder / "data.csv").write_text("".join(lines[:-1]))


def draw_new_lots(sites, folder):
    (folder / "state" / "lots.key").unlink()


def raise_the_floor(sites, folder):
    sites.configs[folder.name]["policy"]["min_rows"] = 299
    sites.write(folder.name)


def change_key(sites, folder):
    (path,) = folder.glob("state/unfinished/*")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"key": "0" * 64}))


def test_an_owner_that_changes_its_inputs_is_caught_even_if_it_edits_its_record(sites):
    interrupt(sites)
    for owner, change, its_own_word in (
        ("bank", swap_labels, "bank's data has changed"),
        ("bank", drop_a_row, "bank's data has changed"),
        ("bank", draw_new_lots, "bank's lots.key has changed"),
        ("bank", raise_the_floor, "bank's setting min_rows has changed"),
        ("bank", change_key, "bank's data, settings or keys"),
        ("shop", drop_a_row, "shop's data has changed"),
    ):
        folder = sites.folder / owner
        files = [
            folder / "data.csv",
            sites.path(owner),
            *folder.glob("state/*.key"),
            *folder.glob("state/unf*/*"),
        ]
        before = {path: path.read_bytes() for path in files}
        change(sites, folder)
        with pytest.raises(InputError, match=its_own_word):
            train(sites, resume=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(unfinished._Inputs, "change_to", lambda then, now: None)
            with pytest.raises(InputError, match=f"{owner}'s data, settings or keys"):
                train(sites, resume=True)
        for path, content in before.items():
            path.write_bytes(content)
    # No owner was told even a number of matches.
    assert [entry["event"] for entry in sites.log("bank")].count("aligned") == 1
    assert train(sites, resume=True).part.trees


@pytest.mark.wide
def test_the_command_resumes(sites):
    interrupt(sites)
    command = ("coordinator", "train", sites.path("notary"), "--resume")
    assert "trees was 6 and is now 7" in one_line_error(*command, "--trees", 7)
    assert "resuming after 5 trees" in vertree(*command).stderr


def test_an_owner_refuses_other_terms_whatever_the_coordinator_stores(sites):
    interrupt(sites)
    (path,) = sites.folder.glob("notary/state/checkpoints/main/*/job.json")
    first = json.loads(path.read_text())
    first["terms"]["trees"] = 9
    path.write_text(json.dumps(first))
    with pytest.raises(
        InputError, match="refused the job: cannot resume: trees was 6 and is now 9"
    ):
        train(sites, resume=True, trees=9)


def test_a_job_that_fails_after_its_verdict_cannot_be_resumed(sites, monkeypatch):
    def fail(owners, part, stage_parts=mpc.stage_parts):
        stage_parts(owners, part)
        raise VertreeError("the power failed")

    monkeypatch.setattr(mpc, "stage_parts", fail)
    with pytest.raises(VertreeError, match=r"the power failed$"):
        train(sites)
    assert not checkpoints.interrupted_in(sites.folder / "notary/state/checkpoints/main")
    assert not [*sites.folder.glob("*/state/unfinished/*")]


@pytest.mark.parametrize("party", [wide("bank"), "shop", wide("notary")])
def test_a_full_disk_is_found_before_training_or_else_before_the_verdict(sites, party):
    state = sites.folder / party / "state"
    cause = f"cannot write to {state}" if party == "notary" else f"{party} failed: its disk is full"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(VertreeError, match=cause):
        no_room_in(state, patch)
        train(sites)
    assert not [*sites.folder.glob("*/state/jobs/*/*")]
    assert party == "notary" or f"cannot write to {state}" in sites.log(party)[-1]["text"]

    def fill_the_disk(news):
        if "trees done" in news:
            no_room_in(state, patch)

    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(VertreeError, match=f"{cause}.*--resume"),
    ):
        train_model(sites.coordinator(protocol="mpc", tree=TREE), fill_the_disk)
    with rounds_grown() as grown:
        train(sites, resume=True)
    assert not grown
