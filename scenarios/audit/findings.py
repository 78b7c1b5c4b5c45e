"""Running every attack on one recorded run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from vertree.core.protocols.terms import JobSettings
from vertree.core.render.summary import Json
from vertree.core.settings.base import parse
from vertree.scenarios.audit.attacks import ATTACKS, Attack
from vertree.scenarios.audit.examiner import Examiner
from vertree.scenarios.audit.recording import record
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
    """The JSON of `vertree audit`: under `parties`, each attack's score or None for each party."""
    attacks = configured(options or {})
    settings, _ = settings.for_local_job()
    recording = record(settings, owners)
    views, examiner = recording.views, Examiner(settings, recording)
    parties: Json = {}
    for party, view in views.items():
        parties[party] = {"role": "owner" if view.role == "other owners" else view.role}
        for name, attack in attacks.items():
            if view.role == attack.role:
                score = attack.run(view, examiner)
                parties[party][name] = score and {
                    key: value for key, value in asdict(score).items() if value is not None
                }
    return {
        "protocol": settings.protocol,
        "rows": {"known": len(examiner.known), "scored": len(examiner.unknown)},
        "aims": {name: attack.aim for name, attack in attacks.items()},
        "parties": parties,
    }
