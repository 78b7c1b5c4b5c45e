"""Running every attack on one recorded run."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean

import numpy as np

from vertree.core.errors import InputError
from vertree.core.prepare.targets import ClassLabels
from vertree.core.render.summary import Json
from vertree.core.settings.base import COORDINATOR
from vertree.core.settings.training import JobSettings
from vertree.scenarios.audit import attacks, clues
from vertree.scenarios.audit.recording import Recording, Tap, record
from vertree.scenarios.local.messages import OwnerSetup


def audit(settings: JobSettings, owners: Sequence[OwnerSetup]) -> Json:
    recording = record(settings, owners)
    taps = recording.taps
    label_owner = next(tap for tap in taps.values() if tap.job.keys.has_label)
    dataset, binned = label_owner.task.dataset, label_owner.task.growth.binned
    if len(binned.train) < 2:
        raise InputError("an audit needs at least two training rows")
    # In the order of their IDs, so that the seed alone decides which rows the attacker knows.
    by_id = binned.train[np.argsort(dataset.table.ids[binned.train])]
    rows = np.random.default_rng(settings.seed).permutation(by_id)
    known, unknown = np.split(rows, [min(attacks.KNOWN_ROWS, len(rows) // 2)])
    learner = settings.tree.changed(
        task="classification", class_weight="none", prune="none", alpha=None
    )
    assert dataset.table.label is not None
    is_classes = isinstance(dataset.labels, ClassLabels)
    labels = binned.label.classes if is_classes else attacks.two_valued(dataset.table.label)
    parties: Json = {}
    for name, tap in taps.items():
        own = tap.task.dataset.table
        if tap is label_owner:
            with_label = replace(own, columns=(*own.columns, dataset.table.label), label=None)
            attacker = attacks.Attacker(with_label, known, unknown, learner)
            parties[name] = {"role": "label owner", "value_inference": _values(attacker, tap, taps)}
        else:
            attacker = attacks.Attacker(own, known, unknown, learner)
            parties[name] = {
                "role": "owner",
                "label_inference": asdict(attacker.guess(labels, clues.trails_in_view(tap))),
                "own_splits": asdict(attacker.guess(labels, [clues.trail_of_own_splits(tap)])),
            }
    parties[COORDINATOR] = {"role": COORDINATOR, "pinned_rows": _pinned(recording, label_owner)}
    return {
        "protocol": settings.protocol,
        "rows": {"known": len(known), "scored": len(unknown)},
        "parties": parties,
    }


def _values(attacker: attacks.Attacker, label_owner: Tap, taps: dict[str, Tap]) -> Json | None:
    trails = clues.trails_in_view(label_owner)
    columns: list[Json] = [
        {"owner": name, "column": column.name}
        | asdict(attacker.guess(attacks.two_valued(column), trails))
        for name, tap in taps.items()
        if tap is not label_owner
        for column in tap.task.dataset.table.columns
    ]
    if not columns:
        return None
    means = {key: fmean(column[key] for column in columns) for key in ("attack", "baseline")}
    return means | {"most_exposed": max(columns, key=lambda it: it["attack"] - it["baseline"])}


def _pinned(recording: Recording, label_owner: Tap) -> Json:
    """The share of training rows whose every bin the coordinator can name. Alone it knows none."""
    bins = (own.tolist() for tap in recording.taps.values() for own in tap.task.growth.binned.bins)
    truth = list(zip(label_owner.task.growth.binned.classes.tolist(), *bins, strict=True))
    right = attacks.pinned_rows(recording.tables) & set(truth)
    return {"attack": len(right) / len(truth), "baseline": 0.0}
