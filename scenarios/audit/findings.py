"""Running the attacks on one recorded run, or on several together."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from typing import Any

from vertree.core.errors import InputError, VertreeError
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.render.summary import Json
from vertree.core.settings.base import COORDINATOR, parse
from vertree.core.settings.options import Options
from vertree.scenarios.audit.attacks import ATTACKS, Attack
from vertree.scenarios.audit.coalitions.coalition import checked_members
from vertree.scenarios.audit.coalitions.scoring import AIMS, CoalitionExaminer
from vertree.scenarios.audit.examiner import Examiner, Score
from vertree.scenarios.audit.pooling import PoolingExaminer
from vertree.scenarios.audit.recording import Recording, record
from vertree.scenarios.audit.view import View
from vertree.scenarios.local.messages import OwnerSetup

AttackOptions = Mapping[str, Mapping[str, Any]]
"""For an attack's name, its options."""


class _Unusable(Attack):
    """Stands in for a plug-in's attack that does not load, so that it is listed under `faults`."""

    aim = "whatever a plug-in that does not load would"
    role = "coordinator"

    def __init__(self, error: VertreeError) -> None:
        super().__init__(Options())
        self._error = error

    def run(self, view: View, examiner: Examiner) -> Score | None:
        raise self._error


def configured(options: AttackOptions) -> dict[str, Attack]:
    """Return every registered attack, by name.

    An unknown attack or option is an `InputError`, and so is a broken plug-in that has options.
    """
    attacks: dict[str, Attack] = {}
    for name in dict.fromkeys([*ATTACKS.names, *options]):
        try:
            kind = ATTACKS[name]
            attacks[name] = kind(parse(kind.options, options.get(name, {}), f"attack {name}"))
        except VertreeError as error:
            if name in options:
                raise
            attacks[name] = _Unusable(error)
    return attacks


def audit(
    settings: JobSettings,
    owners: Sequence[OwnerSetup],
    options: AttackOptions | None = None,
    jobs: int = 1,
    coalitions: Sequence[Sequence[str]] = (),
) -> Json:
    """Record this many `jobs`, and return their `findings`, as `Audit` describes."""
    return Audit(settings, owners, options, jobs, coalitions).run()[1]


class Audit:
    """An audit whose arguments have been checked.

    Each of its `jobs` has the next seed, and so holds other rows out, but has the first's noise.
    If it has `coalitions`, they attack in place of the single parties.
    """

    def __init__(
        self,
        settings: JobSettings,
        owners: Sequence[OwnerSetup],
        options: AttackOptions | None = None,
        jobs: int = 1,
        coalitions: Sequence[Sequence[str]] = (),
    ) -> None:
        if not isinstance(jobs, int) or jobs < 1:
            raise InputError("an audit's number of jobs must be a whole number, and at least 1")
        if coalitions and options:
            raise InputError(
                f"a coalition does not run the attack {min(options)}; drop its options"
            )
        names = [owner.name for owner in owners]
        self._coalitions = [checked_members(members, names) for members in coalitions]
        self._attacks = {} if coalitions else configured(options or {})
        self._settings = settings
        self._owners = owners
        self._jobs = jobs

    def run(self) -> tuple[Recording, Json]:
        """Return the first job's recording, and the findings of all jobs together."""
        settings = self._settings
        first = record(settings, self._owners)
        further = (
            record(settings.changed(seed=settings.seed + step), self._owners, settings.seed)
            for step in range(1, self._jobs)
        )
        return first, findings(first, self._attacks, further, self._coalitions)


def findings(
    recording: Recording,
    attacks: Mapping[str, Attack],
    further: Iterable[Recording] = (),
    coalitions: Sequence[Sequence[str]] = (),
) -> Json:
    """The JSON of `vertree audit`: under `parties`, each attack's score or None for each party.

    The attackers also get their views of `further` jobs on the same tables, which are read one at a
    time. A coalition is listed as a party, by its members' names with `+` between them. An attack
    that fails has no score, and its error is listed under `faults`.
    """
    settings = recording.views[COORDINATOR].settings
    examiner = PoolingExaminer(settings, recording)
    by_coalition = {
        "+".join(members): CoalitionExaminer(settings, recording, members) for members in coalitions
    }
    parties: dict[str, Json] = {
        party: {"role": "owner" if view.role == "other owners" else view.role}
        for party, view in recording.views.items()
    }
    errors: dict[tuple[str, str], str] = {}
    jobs = 0
    for job in chain(further, [recording]):
        jobs += 1
        for name, attack, view in _attempts(job, attacks):
            is_further = job is not recording
            if is_further and not attack.pools_jobs:
                continue
            try:
                score = examiner.examine(attack, view, is_further)
                parties[view.party][name] = _written(score)
            except Exception as error:  # A plug-in's fault must not cost the other findings.
                text = str(error) if isinstance(error, VertreeError) else repr(error)
                errors[view.party, name] = text
        for coalition in by_coalition.values():
            coalition.hear(job)
    for party, name in errors:
        parties[party][name] = None
    for party, coalition in by_coalition.items():
        scores = {aim: _written(score) for aim, score in coalition.scores().items()}
        parties[party] = {"role": "coalition"} | scores
    aims = {name: attack.aim for name, attack in attacks.items()}
    return {
        "protocol": settings.protocol,
        "jobs": jobs,
        "rows": {"known": len(examiner.known), "scored": len(examiner.unknown)},
        "aims": aims | AIMS if coalitions else aims,
        "parties": parties,
        "faults": [
            {"party": party, "attack": name, "error": text}
            for (party, name), text in errors.items()
        ],
    }


def _attempts(
    recording: Recording, attacks: Mapping[str, Attack]
) -> Iterator[tuple[str, Attack, View]]:
    """Yield each attack with its name, once for each party's view that it can be tried on."""
    coordinator = recording.views[COORDINATOR]
    may_coordinate = PROTOCOLS[coordinator.settings.protocol].may_coordinate
    for view in recording.views.values():
        both = replace(
            view, evidence=coordinator.evidence, partners_columns=coordinator.partners_columns
        )
        for name, attack in attacks.items():
            is_barred = attack.also_coordinates and view.role not in may_coordinate
            if view.role == attack.role and not is_barred:
                yield name, attack, both if attack.also_coordinates else view


def _written(score: Score | None) -> Json | None:
    if score is None:
        return None
    if not isinstance(score, Score):
        raise VertreeError(f"its run returned a {type(score).__name__}, and not a Score or None")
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
