"""Parties that die or freeze, at each step of each protocol."""

from functools import cache
from pathlib import Path
from signal import SIGKILL, SIGSTOP

import pytest

from support import need
from support.failures import (
    COORDINATOR,
    EVALUATOR,
    FURTHER_OWNER,
    LABEL_OWNER,
    PARTIES,
    SIGNALS,
    Rehearsal,
    survive,
    survive_all,
)
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.wire.timeouts import Timeouts

OLDER_PROTOCOLS = [name for name in PROTOCOLS.names if not PROTOCOLS[name].has_own_jobs]
SHARED_KINDS = {"Tokens", "Prepared", "TableShares", "PadShares", "Stage", "Finish"}
"""Messages that the older protocols have in common."""


@pytest.fixture(scope="session")
def rehearsed(tmp_path_factory):
    """A function that returns a protocol's `Rehearsal`."""
    need(Path("/proc/self/maps").exists(), "mapped files are listed only on Linux")
    return cache(lambda protocol: Rehearsal(tmp_path_factory.mktemp(protocol), protocol))


def test_each_role_may_die_or_freeze_under_mpc(rehearsed, tmp_path):
    mpc = rehearsed("mpc")
    cases = [
        mpc.midway("train", LABEL_OWNER, SIGSTOP),
        mpc.midway("train", EVALUATOR, SIGKILL),
        mpc.midway("train", FURTHER_OWNER, SIGSTOP),
        mpc.midway("train", COORDINATOR, SIGSTOP),
        mpc.first("train", LABEL_OWNER, "Stage", SIGKILL),
        mpc.first("train", COORDINATOR, "Finish", SIGKILL),
        mpc.midway("predict", EVALUATOR, SIGSTOP),
    ]
    survive_all(mpc, cases, tmp_path)


@pytest.mark.wide
def test_each_role_may_die_or_freeze_under_shuffle(rehearsed, tmp_path):
    shuffle = rehearsed("shuffle")
    cases = [
        shuffle.first("train", "bank", "Prepared", SIGSTOP),
        shuffle.first("train", "shop", "Finish", SIGKILL),
        shuffle.first("train", COORDINATOR, "Stage", SIGKILL),
    ]
    survive_all(shuffle, cases, tmp_path)


@pytest.mark.parametrize("job", ["train", "predict"])
def test_the_sweep_of_mpc_has_each_kind_of_message_at_both_its_ends(rehearsed, job):
    mpc = rehearsed("mpc")

    def kinds(parties, action):
        steps = [case.step for party in parties for case in mpc.cases(job, party, SIGKILL)]
        return {step.kind for step in steps if step.action == action}

    owners = (LABEL_OWNER, EVALUATOR, FURTHER_OWNER)
    assert kinds(owners, "send") >= kinds([COORDINATOR], "receive") >= {"Offer", "Uniform", "Done"}
    assert kinds(owners, "receive") >= kinds([COORDINATOR], "send") >= {"Open", "Uniform", "Finish"}
    assert ("Stage" in kinds([FURTHER_OWNER], "receive")) == (job == "train")


@pytest.mark.wide
@pytest.mark.parametrize("victim", PARTIES)
@pytest.mark.parametrize("job", ["train", "predict"])
def test_a_party_may_die_or_freeze_at_each_step_of_mpc(rehearsed, job, victim, tmp_path):
    mpc = rehearsed("mpc")
    cases = [case for number in SIGNALS for case in mpc.cases(job, victim, number)]
    survive_all(mpc, cases, tmp_path)


@pytest.mark.wide
@pytest.mark.parametrize("protocol", OLDER_PROTOCOLS)
def test_each_role_may_die_or_freeze_at_each_phase(rehearsed, protocol, tmp_path):
    """At each kind of message that the protocol adds. One protocol stands for the shared kinds."""
    rehearsal = rehearsed(protocol)
    kinds = {*PROTOCOLS[protocol].discloses, *(SHARED_KINDS if protocol == "shuffle" else ())}
    cases = [
        case
        for victim in rehearsal.parties
        for number in SIGNALS
        for case in rehearsal.cases("train", victim, number)
        if case.step.kind in kinds
    ]
    assert {case.step.kind for case in cases} >= kinds & SHARED_KINDS and len(cases) >= 6
    survive_all(rehearsal, cases, tmp_path)


@pytest.mark.wide
@pytest.mark.parametrize("victim", [EVALUATOR, COORDINATOR])
def test_a_party_may_die_or_freeze_under_the_default_time_outs(rehearsed, victim, tmp_path):
    """`survive` holds the manual's 30 seconds. The others must not give up much sooner either."""
    mpc = rehearsed("mpc")
    case = mpc.midway("train", victim, SIGSTOP)
    seconds = survive(mpc, case, tmp_path / "case", limits=None)
    assert seconds > Timeouts().redial
