"""Jobs under `mpc` with chosen keys, and all that each party receives in them."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pytest

from support.tables import settings_of
from vertree.coordinator.checkpoints import Checkpoint
from vertree.core.crypto.agreement import Agreement, SharedKey
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import Seat
from vertree.core.crypto.secret import Secret
from vertree.core.fit import ranking, rounds
from vertree.core.model.parts import new_job_id
from vertree.core.model.predictions import Question, Segmenting
from vertree.core.prepare import dataset
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios import predict as using
from vertree.scenarios.audit.view import contents, unpacked
from vertree.scenarios.inquiries import compare, profile
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.train import train
from vertree.wire.link import MemoryLink

OWNERS = LABEL_OWNER, EVALUATOR, FURTHER_OWNER = "bank", "shop", "clinic"
COORDINATOR = "coordinator"
PARTIES = (*OWNERS, COORDINATOR)
ROWS, MATCHED, PARTNER_ROWS = 601, 400, 500
BINS = 5
"""Of each number: four values, and missing."""

SAMPLED = 300
"""The rows in the sample of a ranking for `max_columns`."""

_FIRST_JOB = new_job_id()

HOLDERS = {
    # The coordinator lacks this one. Fixing it keeps the rows in one order, and only helps it.
    "group": set(PARTIES),
    **{f"seed {number}": {owner, COORDINATOR} for number, owner in enumerate(OWNERS)},
    **{f"pair {a} {b}": {OWNERS[a], OWNERS[b]} for a, b in ((0, 1), (0, 2), (1, 2))},
}
"""Every key of a job, and who holds it."""


@dataclass(frozen=True)
class World:
    """The owners' secrets. All worlds have the same public sizes."""

    causes: tuple[str, ...] = ("shop a", "clinic a")
    """The columns that the label follows, and so the winners."""
    noise: float = 0.6
    labels: int = 0
    columns: int = 0
    matches: int = 0
    """Seeds. `columns` and `matches` leave the evaluator's file as it is."""
    scrambled: int = 0
    """If not 0, the seed of a shuffle of the partners' cells, which leaves the label as it is."""

    def files(self, is_regression=False, is_count=False):
        """Each owner's Arrow table."""
        people, cells = np.arange(1000), {}
        for number, owner in enumerate(OWNERS):
            rng = np.random.default_rng([number, 0 if owner == EVALUATOR else self.columns])
            cells |= {f"{owner} {name}": rng.integers(0, BINS - 1, 1000) for name in "ab"}
            cells[f"{owner} kind"] = np.array([*"klmnopqrstuv"])[rng.permutation(people) % 12]
        label = sum(cells[name] for name in self.causes) / len(self.causes)
        label = label + np.random.default_rng([3, self.labels]).normal(0, self.noise, 1000)
        cells["bank y"] = label if is_regression else np.where(label > 1.4, "yes", "no")
        if is_count:
            random = np.random.default_rng([6, self.labels])
            cells["bank years"] = random.uniform(0.1, 2, 1000)
            cells["bank y"] = random.poisson(np.exp(label) * cells["bank years"])
        if self.scrambled:
            order = np.random.default_rng([4, self.scrambled]).permutation(people)
            cells |= {name: cells[name][order] for name in cells if not name.startswith("bank")}
        shared = np.random.default_rng(self.matches).permutation(PARTNER_ROWS)[:MATCHED]
        rows = {
            LABEL_OWNER: np.r_[shared, 500 : 500 + ROWS - MATCHED],
            EVALUATOR: people[:PARTNER_ROWS],
            FURTHER_OWNER: np.r_[shared, 800 : 800 + PARTNER_ROWS - MATCHED],
        }
        return {
            owner: pa.table(
                {"id": [f"person-{person}" for person in held]}
                | {name: values[held] for name, values in cells.items() if name.startswith(owner)}
            )
            for owner, held in rows.items()
        }


@dataclass
class Run:
    """One job, as its parties saw it."""

    to_owner: dict = field(default_factory=lambda: {owner: [] for owner in OWNERS})
    from_owner: dict = field(default_factory=lambda: {owner: [] for owner in OWNERS})
    masked: dict = field(default_factory=lambda: {party: [] for party in PARTIES})
    """The bytes of each m, which an evaluator gets by adding what it sends to what it receives."""
    keys: dict = field(default_factory=lambda: {party: [] for party in PARTIES})
    model: object = None
    finding: object = None

    def received(self, party):
        """In order, with what the party can unseal in place of its box."""
        if party == COORDINATOR:
            return [message for owner in OWNERS for message in self.from_owner[owner]]
        return [
            [*contents(message, self.keys[party])][1]
            if message.DESCRIPTOR.name == "Sealed"
            else message
            for message in self.to_owner[party]
        ]


class _Tap(MemoryLink):
    def __init__(self, run, owner):
        super().__init__()
        self._to, self._from = run.to_owner[owner], run.from_owner[owner]

    def send(self, message):
        self._to.append(unpacked(message))
        super().send(message)

    def receive(self):
        self._from.append(unpacked(message := super().receive()))
        return message


@contextmanager
def _watching(fixed_for, draw):
    """Yields a `Run` and its backend. Keys that nobody in `fixed_for` holds change with `draw`."""
    run, seeds, coordinators_thread = Run(), count(), threading.current_thread()
    pair_keys, masked = Agreement.pair_keys, Party.masked_apart

    def secret(name):
        holders = HOLDERS.get(name, {COORDINATOR})  # The older protocols draw further seeds.
        version = "fixed" if holders & set(fixed_for) else draw
        return Secret(sha256(f"{name}, {version}".encode()).digest())

    def fresh():
        is_seed = threading.current_thread() is coordinators_thread
        return secret(f"seed {next(seeds)}" if is_seed else "group")

    def chosen_pairs(agreement, offers, pins):
        others = pair_keys(agreement, offers, pins).keys()
        (me,) = set(range(len(OWNERS))) - others
        keys = {to: SharedKey(secret(f"pair {min(me, to)} {max(me, to)}")) for to in others}
        run.keys[OWNERS[me]] += keys.values()
        return keys

    def keeping_m(party, ring, *given, **named):
        m, mask = masked(party, ring, *given, **named)
        if m is not None:
            run.masked[EVALUATOR if party.seat is Seat.PARTNER else COORDINATOR].append(
                bytes(ring.write(m))
            )
        return m, mask

    def step_by_step(party, steps, exchange=Party._exchange):
        """Models side by side share a message. Here each has its own, whose ring the checks see."""
        return [exchange(party, [step])[0] for step in steps]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Party, "_exchange", step_by_step)
        patch.setattr(Secret, "fresh", fresh)
        patch.setattr(Agreement, "pair_keys", chosen_pairs)
        patch.setattr(Party, "masked_apart", keeping_m)
        # Any column with more values than `max_bins` is then regrouped.
        patch.setattr(dataset, "_NARROW_OVERLAP", 1)
        # A ranking is then short, leaves rows out, and merges the numbers' bins.
        patch.setattr(ranking, "_FEWEST_SPLITS", 1)
        patch.setattr(ranking, "_FEWEST_ROWS", SAMPLED * MATCHED // ROWS + 1)
        patch.setattr(ranking, "_BINS", 3)
        # As on separate hosts, a partner brings all its columns to a prediction.
        patch.setattr(using, "with_used_columns", lambda part, whole: part)
        yield run, partial(in_memory, link_to=partial(_Tap, run))


def trained(world, settings, fixed_for=(), draw=0):
    """The `Run` of a training job, under `mpc` unless the settings name another protocol.

    The setting `weight` gives the label owner's rows weights, and `monotone` each owner a rising
    column. With `compare`, which holds the
    values to try, the job is a comparison. With `profile`, it is that.
    """
    is_count = settings.get("loss") == "poisson"
    files = world.files(settings.get("task") == "regression", is_count)
    settings = {"protocol": "mpc"} | settings
    reading = {"label": "bank y", "exposure": "bank years" if is_count else None}
    if settings.pop("weight", False):
        weights = np.random.default_rng([5, world.labels]).choice([0.5, 1, 4], ROWS)
        files[LABEL_OWNER] = files[LABEL_OWNER].append_column("bank w", pa.array(weights))
        reading["weight"] = "bank w"
    direction = settings.pop("monotone", False) and "rising"
    setups = [
        OwnerSetup(
            name=owner,
            data=table,
            reading=ReadSettings(
                id="id",
                monotone={f"{owner} a": direction} if direction else {},
                **reading if owner == LABEL_OWNER else {},
            ),
        )
        for owner, table in files.items()
    ]
    choices = settings.pop("compare", None)
    is_profile = settings.pop("profile", False)
    if settings.pop("resumed", False):
        return _resumed(settings_of(**settings), setups, fixed_for, draw)
    with _watching(fixed_for, draw) as (run, backend):
        if is_profile:
            run.finding = profile(settings_of(**settings), setups, backend).finding
        elif choices is None:
            run.model = train(settings_of(**settings), setups, backend).model
        else:
            run.finding = compare(settings_of(**settings), setups, choices, backend).finding
    return run


def _resumed(settings, setups, fixed_for, draw):
    """The `Run` of a job that takes up each model's first round, and grows and saves the rest."""
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(rounds, "ROUNDS_BETWEEN_CHECKPOINTS", 1)
        checkpoint = Checkpoint(Path(folder))
        with patch.context() as first:  # The owners are told this job's name again.
            first.setattr("vertree.scenarios.train.new_job_id", lambda: _FIRST_JOB)
            train(settings, setups, in_memory, checkpoint=checkpoint)
        for later in checkpoint.folder.glob("rounds/*-from-[1-9].json"):
            later.unlink()
        with _watching(fixed_for, draw) as (run, backend):
            run.model = train(settings, setups, backend, checkpoint=checkpoint).model
    return run


def applied(use, model, world, fixed_for=(), draw=0):
    """The `Run` of a job that is to "predict", "explain", "evaluate" or "segment"."""
    tables = world.files(not model.coordinator.target.classes, model.is_count)
    files = {owner: (table, ReadSettings()) for owner, table in tables.items()}
    with _watching(fixed_for, draw) as (run, backend):
        job = using.evaluate if use in ("evaluate", "segment") else using.predict
        classes = model.label.classes
        positive = classes[-1] if classes and use == "explain" else None
        segmenting = Segmenting(by="bank a", segments=2) if use == "segment" else None
        question = Question(explain=use == "explain", segmenting=segmenting)
        job(model, files, question, positive, backend)
    run.model = model
    return run
