"""A run with the parties joined in memory, keeping every message and every key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from google.protobuf.message import Message

from vertree.core.crypto.agreement import Keys
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.crypto.tokens import sorted_tokens
from vertree.core.prepare.dataset import ABSENT, Dataset
from vertree.core.prepare.join import joined_rows
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.protocols.terms import JobSettings, Terms
from vertree.core.settings.base import COORDINATOR
from vertree.core.system.arrays import Ints
from vertree.core.system.threads import ALL_THREADS
from vertree.core.tables.table import Table
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.grower import Splitter
from vertree.core.tree.partition import Move
from vertree.core.tree.splitters import (
    Batch,
    CandidateSplitter,
    HistogramSplitter,
    LevelSums,
    propose_all,
)
from vertree.parties.alignment import job_rows
from vertree.parties.site import Admission
from vertree.scenarios.audit.view import Evidence, View, unpacked
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.local.roles import LocalAdmission, LocalSite
from vertree.scenarios.results import Result
from vertree.scenarios.train import train
from vertree.wire.generated.job_pb2 import Align, Grow
from vertree.wire.link import MemoryLink


class Tap(MemoryLink):
    """The coordinator's end of a link, which keeps what passes as the owner would list it."""

    def __init__(self) -> None:
        super().__init__()
        self.to_owner: list[Message] = []
        self.from_owner: list[Message] = []

    def send(self, message: bytes) -> None:
        """Keep it, and pass it on."""
        self.to_owner.append(unpacked(message))
        super().send(message)

    def receive(self) -> bytes:
        """Keep it, and pass it on."""
        self.from_owner.append(unpacked(message := super().receive()))
        return message


@dataclass(frozen=True)
class AlignedFile:
    """An owner's file, and its row for each of the job's."""

    dataset: Dataset
    rows: Ints

    def table(self) -> Table:
        """In the job's order. A row that the file lacks has missing values, and no ID."""
        table, absent = self.dataset.table.take(self.rows), self.rows == ABSENT
        blanked = (
            replace(own, values=np.where(absent, np.nan if own.ordered else -1, own.values))
            for own in table.columns
        )
        return replace(
            table,
            columns=tuple(blanked),
            ids=np.where(absent, "", table.ids).astype(object),
            weights=None,
        )


@dataclass(frozen=True)
class Recording:
    """A run's result, and each party's view by its name."""

    result: Result
    views: dict[str, View]
    files: dict[str, AlignedFile]
    """The truth, which only an examiner may read."""


def record(settings: JobSettings, owners: Sequence[OwnerSetup]) -> Recording:
    """Train under the real protocol."""
    settings, _ = settings.for_local_job()
    taps, keys = {owner.name: Tap() for owner in owners}, dict[str, Keys]()
    splitters: list[Splitter] = []

    def watched(splitter: Splitter) -> Splitter:
        splitters.append(
            _Watched(splitter) if isinstance(splitter, CandidateSplitter) else splitter
        )
        return splitters[-1]

    site_of = partial(_KeyKeepingSite, keys)
    backend = partial(in_memory, site_of=site_of, link_to=taps.__getitem__, watcher=watched)
    result = train(settings, owners, backend)
    views = {}
    files = {own.name: _aligned(own, settings, keys[own.name], taps[own.name]) for own in owners}
    if PROTOCOLS[settings.protocol].has_own_jobs:
        files = _joined(files, settings)
    for owner in owners:
        tap, own = taps[owner.name], keys[owner.name]
        views[owner.name] = View(
            owner.name,
            "label owner" if own.has_label else "other owners",
            settings,
            result.model.owners[owner.name],
            tap.to_owner,
            tap.from_owner,
            [own.group, *own.pairs.values()],
            files[owner.name].table(),
        )
    *_, (_, last_fold, _) = views[owners[0].name].folds()
    evidence: list[Evidence] | None = None if PROTOCOLS[settings.protocol].has_own_jobs else []
    if any(isinstance(message, Grow) for message in last_fold):
        evidence = splitters[-1].evidence if isinstance(splitters[-1], _Watched) else None
    received = [message for tap in taps.values() for message in tap.from_owner]
    sent = [message for tap in taps.values() for message in tap.to_owner]
    part = result.model.whole()[0]
    views[COORDINATOR] = View(
        COORDINATOR, "coordinator", settings, part, received, sent, evidence=evidence
    )
    return Recording(result, views, files)


def _aligned(owner: OwnerSetup, settings: JobSettings, keys: Keys, tap: Tap) -> AlignedFile:
    dataset = Dataset.read(owner.data, settings.spelled_out(), owner.reading, owner.name)
    _, order = sorted_tokens(dataset.table.ids[dataset.usable], keys.group.token_key)
    reply = next((message for message in tap.to_owner if isinstance(message, Align)), None)
    offered = dataset.usable[order]
    return AlignedFile(dataset, offered if reply is None else job_rows(reply, offered))


def _joined(files: dict[str, AlignedFile], settings: JobSettings) -> dict[str, AlignedFile]:
    """Under a hidden join no message says which rows matched, so the IDs must."""
    own = list(files.values())
    labelled = next(number for number, file in enumerate(own) if file.dataset.labels)
    ids = [file.dataset.table.ids for file in own]
    rows = joined_rows(ids, labelled, own[labelled].rows, settings.join)
    return {name: replace(files[name], rows=at) for name, at in zip(files, rows, strict=True)}


class _KeyKeepingSite(LocalSite):
    def __init__(
        self, keys: dict[str, Keys], setup: OwnerSetup, identity: Identity, pins: list[Certificate]
    ) -> None:
        super().__init__(setup, identity, pins)
        self._keys = keys

    def admit(self, terms: Terms) -> Admission:
        name, kept = self.name, self._keys

        class KeyKeeping(LocalAdmission):
            def check_roles(self, keys: Keys) -> None:
                kept[name] = keys

        return KeyKeeping(**vars(super().admit(terms)))


class _Watched(CandidateSplitter):
    """Sees what any such splitter decides from, so that no protocol has to report it."""

    def __init__(self, splitter: CandidateSplitter) -> None:
        super().__init__(splitter.learner)
        self._splitter = splitter
        self.evidence: list[Evidence] = []

    def candidates(self, batch: Batch) -> Sequence[Candidates]:
        splitter, shapes = self._splitter, self.learner.schema.columns
        if not isinstance(splitter, HistogramSplitter):
            candidates = splitter.candidates(batch)
            self.evidence.append(Evidence(shapes, candidates))
            return candidates
        histograms = [*map(splitter.source.histograms(batch), range(len(shapes)))]
        seen = histograms
        if isinstance(splitter.source, LevelSums):  # Its counts by level show more than their sums.
            seen = [*map(splitter.source.counts.histograms(batch), range(len(shapes)))]
        self.evidence.append(Evidence(shapes, seen))
        return propose_all(self.learner, batch, histograms.__getitem__, ALL_THREADS)

    def descend(self, moves: Sequence[Move]) -> None:
        self._splitter.descend(moves)
