"""A run with the parties joined in memory, keeping every message and every key."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from google.protobuf.message import Message

from vertree.core.crypto.agreement import Keys
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.crypto.paillier.scheme import PrivateKey
from vertree.core.crypto.tokens import sorted_tokens
from vertree.core.model.storage import Model
from vertree.core.prepare.alphabets import UNLISTED
from vertree.core.prepare.dataset import ABSENT, BinnedColumns, Dataset
from vertree.core.prepare.folds import schedule
from vertree.core.prepare.guards import Guards
from vertree.core.prepare.join import joined_rows
from vertree.core.prepare.keys import paired_ids, reordered
from vertree.core.prepare.noise import Noise
from vertree.core.prepare.sample import matches_in_file
from vertree.core.prepare.special_columns import read_for_training
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.terms import Terms
from vertree.core.settings.base import COORDINATOR
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.core.tree.grower import Splitter
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.splitters import CandidateSplitter, HistogramSplitter
from vertree.parties.site import Admission
from vertree.scenarios.audit.evidence import SeenTree, Watched
from vertree.scenarios.audit.labelled import labelled
from vertree.scenarios.audit.view import Traffic, View, unpacked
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
    truth: Table
    """The dataset's table before any noise. Attacks are scored on these values."""

    def true_bins(self) -> BinnedColumns:
        """Return the bins that all the file's rows would be in, if no noise had moved them."""
        binned = self.dataset.binned()
        alphabets = {alphabet.column: alphabet for alphabet in self.dataset.alphabets}
        bins = list(binned.bins)
        for place, column in enumerate(self.truth.columns):
            if alphabet := alphabets.get(column.name):
                symbols = alphabet.symbols_of(column)
                symbols[symbols == UNLISTED] = alphabet.filled
                bins[place] = binned.cuts[place].of(alphabet.column_of(symbols, column).values)
        return replace(binned, bins=tuple(bins))

    def aligned(self, whole: Table) -> Table:
        """Put the file's table in the job's order. A row that it lacks has no values and no ID."""
        table = whole.take(self.rows)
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


def record(
    settings: JobSettings, owners: Sequence[OwnerSetup], noise_seed: int | None = None
) -> Recording:
    """Train under the real protocol, and return the result with every party's view.

    Any noise follows from `noise_seed`, or else the job's seed. Jobs with one `noise_seed` have the
    same noise, as all of a deployed owner's do.
    """
    guards = Guards(noise=Noise(settings.seed if noise_seed is None else noise_seed))
    given = settings
    settings, _ = given.for_local_job()
    taps = {owner.name: Tap() for owner in owners}
    keys: dict[str, Keys] = {}
    seen: dict[int, list[SeenTree | None]] = defaultdict(list)
    private_keys: list[PrivateKey] = []

    def watched(splitter: Splitter) -> Splitter:
        if isinstance(splitter, HistogramSplitter):
            held = getattr(splitter.source, "__dict__", {}).values()
            private_keys.extend(key for key in held if isinstance(key, PrivateKey))
        fold = sum(isinstance(message, Prepare) for message in taps[owners[0].name].to_owner) - 1
        watching = Watched(splitter) if isinstance(splitter, CandidateSplitter) else None
        seen[fold].append(watching.seen if watching else None)
        return watching or splitter

    site_of = partial(_KeyKeepingSite, keys, guards)
    backend = partial(in_memory, site_of=site_of, link_to=taps.__getitem__, watcher=watched)
    result = train(given, owners, backend)
    used = settings.spelled_out()
    datasets = {
        owner.name: Dataset.read(owner.data, used, owner.reading, owner.name, guards)
        for owner in owners
    }
    _pair_keys(list(datasets.values()))
    truths = {owner.name: _without_noise(datasets[owner.name], owner) for owner in owners}
    views, files = _owners_views(settings, result.model, datasets, truths, taps, keys)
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
        traffic=dict(ChainMap(*(dict(view.traffic) for view in views.values()))),
        private_key=private_keys[-1] if private_keys else None,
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


def _without_noise(dataset: Dataset, owner: OwnerSetup) -> Table:
    """Return the dataset's table with the values that its file has."""
    if not dataset.alphabets:
        return dataset.table
    read, _ = read_for_training(owner.data, owner.reading, owner.name)
    if dataset.sample:
        read = read.take(dataset.sample.rows)
    by_name = {column.name: column for column in read.columns}
    columns = tuple(by_name[column.name] for column in dataset.table.columns)
    return replace(dataset.table, columns=columns, label=read.label)


def _owners_views(
    settings: JobSettings,
    model: Model,
    datasets: Mapping[str, Dataset],
    truths: Mapping[str, Table],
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
    files = {name: AlignedFile(datasets[name], rows[name], truths[name]) for name in rows}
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
            files[name].aligned(datasets[name].table) if is_open else offered_table,
            offered_table,
            traffic={keys[name].me: Traffic(tap.to_owner, tap.from_owner)},
            keyring=keys[name],
            key_order=key_order,
        )
    if not is_open:
        _bin_as_in_job(datasets, views, label_owner)
    extras = labelled(model, datasets, offered[label_owner], rows if is_open else None)
    views[label_owner] = replace(views[label_owner], labelled=extras)
    return views, files


def _bin_as_in_job(
    datasets: Mapping[str, Dataset], views: Mapping[str, View], label_owner: str
) -> None:
    """Cut each dataset's bins as its owner did, which went by how many rows a hidden join kept."""
    offered = len(datasets[label_owner].usable)
    population = datasets[label_owner].population
    for name, view in views.items():
        keeps_all = name == label_owner and view.settings.join == "left"
        kept = round(offered, -1) if keeps_all else view.matched
        datasets[name].binned(matches_in_file(kept, offered, population))


class _KeyKeepingSite(LocalSite):
    def __init__(
        self,
        keys: dict[str, Keys],
        guards: Guards,
        setup: OwnerSetup,
        identity: Identity,
        pins: list[Certificate],
    ) -> None:
        super().__init__(setup, identity, pins)
        self._keys = keys
        self._guards = guards

    def admit(self, terms: Terms) -> Admission:
        name = self.name
        kept = self._keys

        class KeyKeeping(LocalAdmission):
            def check_roles(self, keys: Keys) -> None:
                kept[name] = keys

        admission = KeyKeeping(**vars(super().admit(terms)))
        return replace(admission, source=replace(admission.source, guards=self._guards))
