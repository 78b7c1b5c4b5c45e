"""A run with the parties joined in memory, keeping every message and every key."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from google.protobuf.message import Message

from vertree.core.crypto.agreement import Keys
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.crypto.tokens import sorted_tokens
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import ABSENT, Dataset
from vertree.core.prepare.folds import schedule
from vertree.core.prepare.join import joined_rows
from vertree.core.prepare.keys import paired_ids, reordered
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.terms import Terms
from vertree.core.settings.base import COORDINATOR
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.core.tree.grower import Splitter
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.splitters import (
    CandidateSplitter,
)
from vertree.parties.site import Admission
from vertree.scenarios.audit.evidence import SeenTree, Watched
from vertree.scenarios.audit.labelled import labelled
from vertree.scenarios.audit.view import View, unpacked
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.local.roles import LocalAdmission, LocalSite
from vertree.scenarios.results import Result
from vertree.scenarios.train import train
from vertree.wire.generated.job_pb2 import Align, KeyOrder, Prepare
from vertree.wire.link import MemoryLink


class Tap(MemoryLink):
    """The coordinator's end of a link, which keeps what passes as the owner would list it."""

    def __init__(self) -> None:
        super().__init__()
        self.to_owner: list[Message] = []
        self.from_owner: list[Message] = []

    def send(self, message: bytes) -> None:
        """Keep a copy of a message to the owner, and send it."""
        self.to_owner.append(unpacked(message))
        super().send(message)

    def receive(self) -> bytes:
        """Receive the owner's next message, and keep a copy of it."""
        message = super().receive()
        self.from_owner.append(unpacked(message))
        return message


@dataclass(frozen=True)
class AlignedFile:
    """An owner's file, and its row for each of the job's."""

    dataset: Dataset
    rows: Ints

    def table(self) -> Table:
        """Return the table in the job's order. A row that it lacks has missing values and no ID."""
        table = self.dataset.table.take(self.rows)
        absent = self.rows == ABSENT
        blanked = (
            replace(
                column, values=np.where(absent, np.nan if column.ordered else -1, column.values)
            )
            for column in table.columns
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
    """Train under the real protocol, and return the result with every party's view."""
    given = settings
    settings, _ = given.for_local_job()
    taps = {owner.name: Tap() for owner in owners}
    keys: dict[str, Keys] = {}
    seen: dict[int, list[SeenTree | None]] = defaultdict(list)

    def watched(splitter: Splitter) -> Splitter:
        fold = sum(isinstance(message, Prepare) for message in taps[owners[0].name].to_owner) - 1
        watching = Watched(splitter) if isinstance(splitter, CandidateSplitter) else None
        seen[fold].append(watching.seen if watching else None)
        return watching or splitter

    site_of = partial(_KeyKeepingSite, keys)
    backend = partial(in_memory, site_of=site_of, link_to=taps.__getitem__, watcher=watched)
    result = train(given, owners, backend)
    used = settings.spelled_out()
    datasets = {
        owner.name: Dataset.read(owner.data, used, owner.reading, owner.name) for owner in owners
    }
    _pair_keys(list(datasets.values()))
    views, files = _owners_views(settings, result.model, datasets, taps, keys)
    by_fold = [seen[fold] for fold in range(len(schedule(settings)))]
    is_opaque = any(tree is None for trees in by_fold for tree in trees)
    part = result.model.whole()[0]
    places = ColumnLayout(part.label_owner, part.column_counts).places
    views[COORDINATOR] = View(
        COORDINATOR,
        "coordinator",
        settings,
        part,
        [message for tap in taps.values() for message in tap.from_owner],
        [message for tap in taps.values() for message in tap.to_owner],
        evidence=None if is_opaque else [[*filter(None, trees)] for trees in by_fold],
        partners_columns=[
            column for column, (owner, _) in enumerate(places) if owner != part.label_owner
        ],
    )
    return Recording(result, views, files)


def _pair_keys(datasets: Sequence[Dataset]) -> None:
    """Give every table the label owner's order of the key, so that one person has one ID."""
    label_owner = next(at for at, dataset in enumerate(datasets) if dataset.labels)
    lead = datasets[label_owner].table
    ids = paired_ids([dataset.table for dataset in datasets], label_owner)
    for dataset, paired in zip(datasets, ids, strict=True):
        dataset.table = replace(
            dataset.table, ids=paired, id_names=lead.id_names, id_kinds=lead.id_kinds
        )


def _owners_views(
    settings: JobSettings,
    model: Model,
    datasets: Mapping[str, Dataset],
    taps: Mapping[str, Tap],
    keys: Mapping[str, Keys],
) -> tuple[dict[str, View], dict[str, AlignedFile]]:
    label_owner = next(name for name in datasets if keys[name].has_label)
    heard = taps[label_owner].to_owner
    key_order = next((message.places for message in heard if isinstance(message, KeyOrder)), [0])
    offered = {}
    for name, dataset in datasets.items():
        as_hashed = reordered(dataset.table.ids[dataset.usable], key_order)
        _, order = sorted_tokens(as_hashed, keys[name].group.token_key)
        offered[name] = dataset.usable[order]
    ids = [dataset.table.ids for dataset in datasets.values()]
    joined = joined_rows(ids, keys[label_owner].me, offered[label_owner], settings.join)
    rows = dict(zip(datasets, joined, strict=True))
    files = {name: AlignedFile(datasets[name], file_rows) for name, file_rows in rows.items()}
    is_open = any(isinstance(message, Align) for message in taps[label_owner].to_owner)
    views = {}
    for name, tap in taps.items():
        offered_table = datasets[name].table.take(offered[name])
        views[name] = View(
            name,
            "label owner" if name == label_owner else "other owners",
            settings,
            model.owners[name],
            tap.to_owner,
            tap.from_owner,
            [keys[name].group, *keys[name].pairs.values()],
            files[name].table() if is_open else offered_table,
            offered_table,
        )
    extras = labelled(model, datasets, offered[label_owner], rows if is_open else None)
    views[label_owner] = replace(views[label_owner], labelled=extras)
    return views, files


class _KeyKeepingSite(LocalSite):
    def __init__(
        self, keys: dict[str, Keys], setup: OwnerSetup, identity: Identity, pins: list[Certificate]
    ) -> None:
        super().__init__(setup, identity, pins)
        self._keys = keys

    def admit(self, terms: Terms) -> Admission:
        name = self.name
        kept = self._keys

        class KeyKeeping(LocalAdmission):
            def check_roles(self, keys: Keys) -> None:
                kept[name] = keys

        return KeyKeeping(**vars(super().admit(terms)))
