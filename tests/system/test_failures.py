"""Parties that die or freeze. test_mpc_failures.py does the same for `mpc`."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Semaphore

import pytest

from support.faulty import Party
from support.sites import OWNERS, TABLE, Sites
from support.tables import assert_same, settings_of, setups
from vertree.core.crypto.secret import Secret
from vertree.core.fit import pooled
from vertree.core.model.storage import load_model
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.guards import Guards
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.audit.recording import record

SETTINGS = {"test_fraction": 0.25, "tree": {"max_depth": 2}}
SHARED_STEPS = {"Tokens", "Prepared", "TableShares", "PadShares", "Stage", "Finish"}
# Many cases wait for their time-outs side by side, but few compute at once.
COMPUTING = Semaphore(2)


def survive(folder, protocol, victim, step, signal_number):
    allowed = {key: [value] for key, value in PROTOCOLS[protocol].exact_with.items()}
    sites, parties = Sites(folder, allow=allowed), {}

    def start(name, trap=None):
        if name in OWNERS:
            party = Party(folder / f"{name}.log", "owner", sites.path(name), trap=trap)
            stack.callback(party.kill)
            sites.ports[name] = int(party.wait_for("listening").rpartition(":")[2])
        else:
            sites.coordinator(protocol=protocol, **SETTINGS)
            party = Party(
                folder / "notary.log", "coordinator", "train", sites.path(name), trap=trap
            )
            stack.callback(party.kill)
        parties[name] = party
        return party

    with ExitStack() as stack:
        with COMPUTING:
            for name in (*OWNERS, "notary"):
                start(name, (step, signal_number) if name == victim else None)
            failed_at = float(parties[victim].wait_for("trapped at").split()[-1])
        for name in parties.keys() - {victim}:
            if victim != "notary" and name != "notary" and step == "Finish":
                parties[name].wait_for("finished")
            else:
                parties[name].wait_for(
                    f"{'the coordinator' if victim == 'notary' else victim} stopped"
                )
        assert time.time() - failed_at < 30
        committed = list((folder / "notary").glob("state/models/main/*"))
        assert len(committed) == (step == "Finish")
        with COMPUTING:
            parties[victim].kill()
            if victim in OWNERS:
                start(victim)
                sites.coordinator(protocol=protocol, **SETTINGS)
            if committed:
                user = Party(folder / "use.log", "coordinator", "predict", sites.path("notary"))
                stack.callback(user.kill)
                user.wait_for("bank has the results")
            start("notary").wait_for("saved in")
        guards = Guards(Secret((folder / "bank/state/lots.key").read_bytes()), 1)
        dataset = Dataset(TABLE, settings_of(**SETTINGS), ReadSettings(), guards=guards)
        for job in (folder / "notary").glob("state/models/main/*"):
            model = load_model(*folder.glob(f"*/state/models/main/{job.name}"))
            assert_same(model, pooled.fit(dataset)[0])


@pytest.mark.parametrize(
    "protocol", [name for name in PROTOCOLS.names if not PROTOCOLS[name].has_own_jobs]
)
def test_each_role_may_die_or_freeze_at_each_phase(protocol, tmp_path):
    """At each kind of message that the protocol adds. One protocol stands for the shared steps."""
    steps = {*PROTOCOLS[protocol].discloses, *(SHARED_STEPS if protocol == "shuffle" else ())}
    settings = settings_of(protocol=protocol, **SETTINGS)
    views = record(settings, setups(TABLE, {"bank": range(3), "shop": range(3, 6)})).views
    cases = [
        (party, step, signal_number)
        for party, view in zip((*OWNERS, "notary"), views.values(), strict=True)
        for step in {message.DESCRIPTOR.name for message in (*view.received, *view.sent)}
        if step in steps
        for signal_number in (signal.SIGKILL, signal.SIGSTOP)
    ]
    assert {step for _, step, _ in cases} >= steps & SHARED_STEPS and len(cases) >= 6
    with ThreadPoolExecutor(len(cases)) as pool:
        outcomes = [
            pool.submit(survive, tmp_path / "-".join(map(str, case)), protocol, *case)
            for case in cases
        ]
    assert {
        case: it.exception() for case, it in zip(cases, outcomes, strict=True) if it.exception()
    } == {}
