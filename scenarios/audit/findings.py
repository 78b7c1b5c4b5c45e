"""Running every attack on one recorded run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.render.summary import Json
from vertree.core.settings.base import COORDINATOR, parse
from vertree.scenarios.audit.attacks import ATTACKS, Attack
from vertree.scenarios.audit.examiner import Examiner, Score
from vertree.scenarios.audit.recording import Recording, record
from vertree.scenarios.local.messages import OwnerSetup

AttackOptions = Mapping[str, Mapping[str, Any]]
"""For an attack's name, its options."""


def configured(options: AttackOptions) -> dict[str, Attack]:
    """Every registered attack, by name. Raises `InputError` at an unknown attack or option."""
    attacks = {}
    for name in dict.fromkeys([*ATTACKS.names, *options]):
        kind = ATTACKS[name]
        attacks[name] = kind(parse(kind.options, options.get(name, {}), f"attack {name}"))
    return attacks


def audit(
    settings: JobSettings, owners: Sequence[OwnerSetup], options: AttackOptions | None = None
) -> Json:
    """Record a run, and return the `findings` of every registered attack."""
    attacks = configured(options or {})
    return findings(record(settings, owners), attacks)


def findings(recording: Recording, attacks: Mapping[str, Attack]) -> Json:
    """The JSON of `vertree audit`: under `parties`, each attack's score or None for each party.

    An attack that fails has no score, and its error is listed under `faults`.
    """
    coordinator = recording.views[COORDINATOR]
    settings = coordinator.settings
    parties: dict[str, Json] = {}
    faults = []
    examiner = Examiner(settings, recording)
    may_coordinate = PROTOCOLS[settings.protocol].may_coordinate
    for party, view in recording.views.items():
        parties[party] = {"role": "owner" if view.role == "other owners" else view.role}
        both = replace(
            view, evidence=coordinator.evidence, partners_columns=coordinator.partners_columns
        )
        for name, attack in attacks.items():
            is_barred = attack.also_coordinates and view.role not in may_coordinate
            if view.role != attack.role or is_barred:
                continue
            try:
                score = attack.run(both if attack.also_coordinates else view, examiner)
                parties[party][name] = None if score is None else _written(score)
            except Exception as error:  # A plug-in's fault must not cost the other findings.
                parties[party][name] = None
                faults.append({"party": party, "attack": name, "error": repr(error)})
    return {
        "protocol": settings.protocol,
        "rows": {"known": len(examiner.known), "scored": len(examiner.unknown)},
        "aims": {name: attack.aim for name, attack in attacks.items()},
        "parties": parties,
        "faults": faults,
    }


def _written(score: Score) -> Json:
    given = {key: value for key, value in asdict(score).items() if value is not None}
    return given | {"attack": float(score.attack), "baseline": float(score.baseline)}


def flat_scores(found: Json) -> dict[str, float]:
    """For results.csv, each attack's figures at the party that gained most by it."""
    columns = {}
    for name in found["aims"]:
        if scores := [party[name] for party in found["parties"].values() if party.get(name)]:
            worst = max(scores, key=_gain)
            columns[f"audit_{name}"] = worst["attack"]
            columns[f"audit_{name}_baseline"] = worst["baseline"]
            if "granted" in worst:
                columns[f"audit_{name}_granted"] = worst["granted"]
    return columns


def largest_gain(found: Json, roles: Collection[str]) -> float | None:
    """The most by which any attack beat its baseline, at the parties with these roles in JSON."""
    parties = (party for party in found["parties"].values() if party["role"] in roles)
    scores = (party[name] for party in parties for name in found["aims"] if party.get(name))
    return max(map(_gain, scores), default=None)


def _gain(score: Json) -> float:
    return float(score["attack"] - score["baseline"])
