"""Deployed jobs of real processes, in which one party dies or freezes.

The steps at which it does so come from a recording of the same job, so no list of messages is kept.
"""

import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial
from threading import Semaphore

from support import faulty
from support.faulty import Party, Step
from support.service import eventually
from support.sites import TABLE, Sites
from support.tables import assert_same, fit, settings_of
from vertree.core.crypto.secret import Secret
from vertree.core.fit import pooled
from vertree.core.model.storage import load_model
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.guards import Guards
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.settings.reading import ReadSettings
from vertree.core.system import workspace
from vertree.wire import timeouts
from vertree.wire.timeouts import Timeouts

HANDS = {"bank": range(2), "shop": range(2, 4), "clinic": range(4, 6)}
PARTIES = LABEL_OWNER, EVALUATOR, FURTHER_OWNER, COORDINATOR = (*HANDS, "notary")
SIGNALS = (signal.SIGKILL, signal.SIGSTOP)

SHORT = Timeouts(heartbeat=0.25, patience=5, grace=2)
"""A healthy party is blamed only if it misses twenty heartbeats, so a busy machine does no harm."""

_BOOSTED_STUMP = {"learner": "boost", "trees": 1, "max_depth": 1}
"""The smallest model of its kind, since a larger one only repeats the same kinds of step."""
_HELD_OUT_TREE = {"test_fraction": 0.25, "tree": {"max_depth": 2}}
_LAST_WORDS = {"train": "saved in", "predict": "bank has the results"}
# Many cases wait for their time-outs side by side, but few compute at once.
_CASES_AT_ONCE = 12
_COMPUTING = Semaphore(2)


@dataclass(frozen=True)
class Case:
    """In a job to "train" or "predict", the `victim` gets a signal at a step."""

    job: str
    victim: str
    step: Step
    signal_number: signal.Signals
    is_midway: bool = False
    """Whether the step is in the middle of the masked program."""

    @property
    def trapper(self):
        """The party whose step it is. A further owner is idle midway, and has no step there."""
        return COORDINATOR if self.is_midway and self.victim == FURTHER_OWNER else self.victim

    def __str__(self):
        return f"{self.job}-{self.victim}-{self.step}-{self.signal_number.name}"


def three_sites(folder):
    return Sites(folder, hands=HANDS, evaluators=[EVALUATOR])


class Rehearsal:
    """A protocol's training and prediction with no failure. Each case starts from a copy of it."""

    def __init__(self, folder, protocol):
        self.is_mpc = protocol == "mpc"
        if self.is_mpc:
            self.sites = three_sites(folder)
            self.settings = {"protocol": protocol, "tree": _BOOSTED_STUMP}
        else:
            allowed = {key: [value] for key, value in PROTOCOLS[protocol].exact_with.items()}
            self.sites = Sites(folder, allow=allowed)
            self.settings = {"protocol": protocol, **_HELD_OUT_TREE}
        self.parties = (*self.sites.hands, COORDINATOR)
        self.steps = {job: self._record(job) for job in _LAST_WORDS}
        """For each job and party, all its steps in order."""
        (self.first_job,) = _jobs(folder)
        (self.predictions,) = (path.read_text() for path in _predictions(folder))
        self.pooled_model = self._pooled_model()

    def cases(self, job, victim, signal_number):
        """A case for each kind of message that the victim sends, and for each that it receives.

        A kind that comes again once the job stands counts anew. Under `mpc` there is also a case
        in the middle of the masked program.
        """
        firsts = {}
        for step in self.steps[job][victim]:
            firsts.setdefault((step.action, step.kind, self.stands(job, victim, step)), step)
        cases = [Case(job, victim, step, signal_number) for step in firsts.values()]
        return [*cases, self.midway(job, victim, signal_number)] if self.is_mpc else cases

    def first(self, job, victim, kind, signal_number):
        """The case at the victim's first message of this kind."""
        step = next(step for step in self.steps[job][victim] if step.kind == kind)
        return Case(job, victim, step, signal_number)

    def midway(self, job, victim, signal_number):
        """The case in the middle of the masked program, during which a further owner is idle."""
        trapper = COORDINATOR if victim == FURTHER_OWNER else victim
        masked = [step for step in self.steps[job][trapper] if step.kind == "Uniform"]
        return Case(job, victim, masked[len(masked) // 2], signal_number, is_midway=True)

    def stands(self, job, party, step):
        """Whether the coordinator has committed the job by this step of the party."""
        steps = self.steps[job][party]
        return any(earlier.kind == "Finish" for earlier in steps[: steps.index(step) + 1])

    def _record(self, job):
        paths = {name: self.sites.folder / f"{name}.{job}.steps" for name in self.parties}
        with _COMPUTING, _deployed(self.sites, self.settings, limits=None) as deployment:
            for name, path in paths.items():
                deployment.start(name, job, partial(faulty.record_steps, path))
            deployment.parties[COORDINATOR].wait_for(_LAST_WORDS[job])
        return {name: faulty.recorded_steps(path) for name, path in paths.items()}

    def _pooled_model(self):
        if self.is_mpc:
            return fit(TABLE, protocol="mpc", **_BOOSTED_STUMP)
        lots = Secret((self.sites.folder / LABEL_OWNER / "state" / "lots.key").read_bytes())
        settings = settings_of(**_HELD_OUT_TREE)
        return pooled.fit(Dataset(TABLE, settings, ReadSettings(), guards=Guards(lots, 1)))[0]


def survive_all(rehearsal, cases, folder):
    """Run `survive` for these cases side by side, and name each one that fails."""
    with ThreadPoolExecutor(_CASES_AT_ONCE) as pool:
        outcomes = {
            str(case): pool.submit(survive, rehearsal, case, folder / str(case)) for case in cases
        }
    errors = {name: outcome.exception() for name, outcome in outcomes.items()}
    failed = [f"{name}: {error!r}" for name, error in errors.items() if error]
    assert cases and not failed, "\n".join(failed)


def survive(rehearsal, case, folder, limits=SHORT):
    """Check that the others name the victim, that nothing is left over, and that a rerun works.

    `limits` are the parties' time-outs, or None to leave them as a user has them.
    Returns the seconds from the failure until all the others knew of it.
    """
    sites = copy(rehearsal.sites)
    sites.ports = {}
    sites.configs = dict(sites.configs)
    sites.folder = shutil.copytree(rehearsal.sites.folder, folder)
    stands = rehearsal.stands(case.job, case.trapper, case.step)
    has_new_model = case.job == "train" and stands
    with _deployed(sites, rehearsal.settings, limits) as deployment:
        with _COMPUTING:
            trapped = _run_into_trap(deployment, case)
        if case.job == "train" and case.is_midway:
            assert trapped["files"] == 1, "the matrix is not on disk"
        _wait_until_all_know(deployment, case, stands)
        seconds = time.time() - trapped["time"]
        assert seconds < 30

        # Under mpc a frozen owner wakes, since it must then let go of its matrix too.
        wakes = rehearsal.is_mpc and case.signal_number == signal.SIGSTOP and case.victim in HANDS
        if wakes:
            os.kill(deployment.parties[case.victim].process.pid, signal.SIGCONT)
        else:
            deployment.parties[case.victim].kill()
        _assert_nothing_is_left(deployment)
        assert len(_jobs(folder) - {rehearsal.first_job}) == has_new_model

        with _COMPUTING:
            if case.victim in HANDS and not wakes:
                deployment.start(case.victim)
            if has_new_model:
                deployment.run("predict")
            deployment.run(case.job)
    for job in _jobs(folder):
        assert_same(stored_model(folder, job), rehearsal.pooled_model)
    predictions = [path.read_text() for path in _predictions(folder)]
    assert set(predictions) == {rehearsal.predictions}
    assert case.job == "train" or len(predictions) > 1
    return seconds


class _Deployment:
    """The parties' processes, by name."""

    def __init__(self, sites, settings, limits, stack):
        self.sites = sites
        self.parties = {}
        self._settings = settings
        self._limits = limits
        self._stack = stack

    def start(self, name, job=None, hook=None):
        """Start an owner, or the coordinator on this job. `hook` runs first in its process."""
        if name == COORDINATOR:
            self.sites.coordinator(**self._settings)
        command = ("coordinator", job) if name == COORDINATOR else ("owner",)
        log = self.sites.folder / f"{name}.log"
        prepare = partial(_prepare, self._limits, hook)
        self.parties[name] = party = Party(log, *command, self.sites.path(name), prepare=prepare)
        self._stack.callback(party.kill)
        if name != COORDINATOR:
            self.sites.ports[name] = int(party.wait_for("listening").rpartition(":")[2])

    def run(self, job):
        self.start(COORDINATOR, job)
        self.parties[COORDINATOR].wait_for(_LAST_WORDS[job])


@contextmanager
def _deployed(sites, settings, limits):
    with ExitStack() as stack:
        yield _Deployment(sites, settings, limits, stack)


def _prepare(limits, hook):
    if limits:
        timeouts.use(limits)
    workspace.MOST_IN_MEMORY = 0  # The matrix is then on disk, where a leak shows.
    faulty.connect_before_the_first_step()
    if hook:
        hook()


def _run_into_trap(deployment, case):
    """Start all parties, and return what the trap printed."""
    for name in (*deployment.sites.hands, COORDINATOR):
        hook = None
        if name == case.trapper:
            pid = None if name == case.victim else deployment.parties[case.victim].process.pid
            folder = deployment.sites.folder
            hook = partial(faulty.set_trap, case.step, case.signal_number, folder, pid)
        deployment.start(name, case.job, hook)
    line = deployment.parties[case.trapper].wait_for("trapped: ")
    return json.loads(line.partition("trapped: ")[2])


def _wait_until_all_know(deployment, case, stands):
    culprit = "the coordinator" if case.victim == COORDINATOR else case.victim
    blame = f"{culprit} stopped"
    for name in deployment.parties.keys() - {case.victim}:
        party = deployment.parties[name]
        if not stands or name == COORDINATOR or case.step == Step("send", "Finish", 1):
            party.wait_for(blame)
        elif case.victim == COORDINATOR:
            party.wait_for("finished", blame)  # This owner's Finish may not have left in time.
        else:
            party.wait_for("finished")


def _assert_nothing_is_left(deployment):
    """An owner lives on, and would fill its disk if a failed job kept the matrix mapped."""
    folder = deployment.sites.folder
    owners = [deployment.parties[name].process for name in deployment.sites.hands]
    living = [owner.pid for owner in owners if owner.is_alive()]
    eventually(lambda: not any(faulty.mapped_files(folder, pid) for pid in living), seconds=30)
    left = {path.name for path in folder.glob("*/state/*") if path.is_file()}
    ledger = {f"answers.sqlite{ending}" for ending in ("", "-wal", "-shm")}
    assert left <= {"jobs.log", "lots.key", "people.key", *ledger}


def _jobs(folder):
    """The trainings that the coordinator has committed."""
    return {path.name for path in folder.glob(f"{COORDINATOR}/state/models/main/[0-9]*")}


def stored_model(folder, job):
    return load_model(*folder.glob(f"*/state/models/main/{job}"))


def _predictions(folder):
    return folder.glob(f"{LABEL_OWNER}/state/predictions/*.csv")
