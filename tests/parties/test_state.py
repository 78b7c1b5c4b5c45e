"""An owner's folder after a full disk, a kill, or a lost outcome."""

import errno
import os
import resource
import tempfile

import pytest

from support.sites import TABLE, Sites
from support.tables import fit
from vertree.coordinator.deployed import train_model
from vertree.core.errors import ProtocolError, VertreeError
from vertree.core.model.parts import new_job_id
from vertree.core.system.progress import quiet
from vertree.parties import owner, state
from vertree.parties.state import LOG_FILE, State
from vertree.wire.link import MemoryLink


@pytest.mark.parametrize("step", [(state, "_append_whole"), (tempfile, "mkstemp"), (os, "fsync")])
def test_the_coordinator_hears_of_a_full_disk_and_the_owner_carries_on(tmp_path, monkeypatch, step):
    def no_space(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with Sites(tmp_path).serving() as sites:
        config = sites.coordinator(protocol="plain", tree={"max_depth": 1})
        with monkeypatch.context() as patch, pytest.raises(VertreeError, match="its disk is full"):
            patch.setattr(*step, no_space)
            train_model(config, quiet)
        assert train_model(config, quiet).part.same_tree(fit(TABLE, max_depth=1).coordinator)


def test_a_line_that_does_not_fit_is_said_and_not_torn(tmp_path):
    said = []
    folder = State(tmp_path, said.append)
    folder.log("1", "asked", "")
    before = (tmp_path / LOG_FILE).read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 10, limits[1]))
    try:
        with pytest.raises(OSError):
            folder.log("1", "note", "too long")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / LOG_FILE).read_bytes() == before
    assert "too long (cannot write to" in said[-1]


def test_a_killed_job_gets_one_ending_at_the_next_start(tmp_path):
    sites = Sites(tmp_path)
    folder = State(tmp_path / "bank" / "state", quiet)
    folder.open_log()
    events = [("1", "asked"), ("2", "asked"), ("1", "finished")]
    for job, event in events:
        folder.log(job, event, "")
    with (tmp_path / "bank" / "state" / LOG_FILE).open("a") as log:
        log.write('{"time": "20')
    for _ in range(2):
        with sites.serving("bank"):
            found = [(entry["job"], entry["event"]) for entry in sites.log("bank")]
        assert found == [*events, ("2", "abandoned")]


def test_a_busy_refusal_is_logged(tmp_path, monkeypatch):
    with Sites(tmp_path).serving("bank") as sites, pytest.raises(ProtocolError, match="busy"):
        monkeypatch.setattr(owner, "MAX_JOBS_AT_ONCE", 0)
        sites.owners["bank"].start("1", MemoryLink())
    (entry,) = sites.log("bank")
    assert (entry["job"], entry["event"]) == ("1", "failed") and "busy" in entry["text"]


def test_only_pending_parts_that_can_no_longer_be_named_are_cleared(tmp_path):
    folder = State(tmp_path, quiet)
    (part,) = fit(TABLE, max_depth=1).owners.values()
    superseded, running, committed, later = jobs = sorted(new_job_id() for _ in range(4))
    for job in jobs:
        folder.stage("main", part.model_copy(update={"job": job}))
    folder.stage("other", part.model_copy(update={"job": superseded}))
    for job in (superseded, committed, later):
        folder.release(job)
    folder.commit("main", committed)
    assert {str(path.relative_to(tmp_path / "models")) for path in tmp_path.glob("models/*/*")} == {
        f"main/.pending-{running}",
        f"main/{committed}",
        f"main/.pending-{later}",
        f"other/.pending-{superseded}",
    }
