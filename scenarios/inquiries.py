"""The steps before a training, on a scenario: across its owners, or pooled as the reference."""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from vertree.core.fit.pooled import compare_joined, profile_joined
from vertree.core.fit.profile import with_classes
from vertree.core.model.findings import AnyFinding, MatchCounts, Profiled
from vertree.core.model.parts import new_job_id
from vertree.core.model.storage import RESULT_FILE
from vertree.core.prepare.dataset import ABSENT, Dataset
from vertree.core.prepare.join import joined_rows, pooled_match_notes
from vertree.core.prepare.keys import paired_ids
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.compare import Comparison, trials_of
from vertree.core.protocols.jobs.match import Match
from vertree.core.protocols.jobs.profile import Profile
from vertree.core.protocols.terms import AnyWork, Terms
from vertree.core.render.summary import Json
from vertree.core.settings.base import only, parse
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.files import write_private
from vertree.core.system.folders import new_folder
from vertree.core.system.progress import Progress, quiet
from vertree.core.tables.read.reader import read_only_ids
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import Backend, CoordinatorSetup, OwnerSetup
from vertree.scenarios.reports.findings import finding_page, finding_sections, headline_of
from vertree.scenarios.reports.html import REPORT_FILE, fragment
from vertree.scenarios.results import local_cost
from vertree.scenarios.train import cost_of, notes_of, with_class_names_at_home

_USUAL_TEST_FRACTION = 0.25


@dataclass(frozen=True, repr=False)
class Inquiry:
    """What `match`, `profile` or `compare` found. Each key of its JSON is an attribute."""

    finding: AnyFinding
    cost: Json
    notes: tuple[str, ...]

    def as_json(self) -> Json:
        """Return what `--json` prints and result.json holds."""
        found = self.finding.model_dump(mode="json", exclude={"format"})
        return found | {"cost": self.cost, "notes": [*self.notes]}

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the page and result.json into a new folder, as `--out` does."""
        with new_folder(Path(folder), overwrite, RESULT_FILE) as draft:
            self.written_into(draft)

    def written_into(self, folder: Path) -> Self:
        """Write the page and result.json in `folder`, and return self."""
        write_private(folder / REPORT_FILE, finding_page(self.finding, self.notes))
        write_private(folder / RESULT_FILE, json.dumps(self.as_json(), ensure_ascii=False))
        return self

    def __repr__(self) -> str:
        return headline_of(self.finding)

    def _repr_html_(self) -> str:
        return fragment(finding_sections(self.finding))

    def __getattr__(self, name: str) -> Any:
        # pickle and copy look for private names before there is a finding.
        if name.startswith("_") or name not in (described := self.as_json()):
            raise AttributeError(f"this result has no {name!r}")
        return described[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.as_json()})


def match(owners: Sequence[OwnerSetup], backend: Backend | None = as_processes) -> Inquiry:
    """Count the label owner's rows that each partner has. Without a `backend`, pool the files."""
    if backend:
        return across(Match(), owners, backend, quiet)

    def find() -> tuple[AnyFinding, list[str]]:
        tables = [read_only_ids(owner.data, owner.reading, owner.name) for owner in owners]
        label_owner = next(at for at, owner in enumerate(owners) if owner.reading.label)
        rows = len(tables[label_owner])
        ids = paired_ids(tables, label_owner)
        has = np.array(joined_rows(ids, label_owner, np.arange(rows), "left")) != ABSENT
        matched = {
            owner.name: int(flags.sum())
            for owner, flags in zip(owners, has, strict=True)
            if not owner.reading.label
        }
        found = MatchCounts(rows=rows, matched=matched, common=int(has.all(axis=0).sum()))
        by_name = {owner.name: table for owner, table in zip(owners, tables, strict=True)}
        notes = [note for table in tables for note in table.notes]
        return found, notes + pooled_match_notes(by_name, owners[label_owner].name, matched)

    return timed(find)


def profile(
    settings: JobSettings,
    owners: Sequence[OwnerSetup],
    backend: Backend | None = as_processes,
    progress: Progress = quiet,
) -> Inquiry:
    """Rank all the owners' columns, by name. Without a `backend`, the files are pooled."""
    in_terms, weighing = with_class_names_at_home(settings, owners)
    work = profile_of(in_terms)

    def find() -> tuple[AnyFinding, list[str]]:
        read = pooled_datasets(settings, owners)
        datasets = {name: with_classes(dataset) for name, dataset in read.items()}
        notes = [note for dataset in datasets.values() for note in dataset.notes]
        return profile_joined(datasets), notes

    return across(work, weighing, backend, progress) if backend else timed(find)


def profile_of(settings: JobSettings) -> Profile:
    """Return the work that ranks the columns under these settings, or raise an `InputError`."""
    settings.require_mpc("profile")
    return parse(Profile, {"settings": settings.spelled_out()})


def compare(
    settings: JobSettings,
    owners: Sequence[OwnerSetup],
    choices: Mapping[str, Sequence[object]],
    backend: Backend | None = as_processes,
    progress: Progress = quiet,
) -> Inquiry:
    """Compare these `choices` of values for the tree's settings or, without any, the partners.

    Without a `backend`, the files are pooled.
    """
    notes = []
    if not (
        settings.test_fraction or settings.folds or any(one.reading.hold_out for one in owners)
    ):
        settings = settings.changed(test_fraction=_USUAL_TEST_FRACTION)
        notes.append("no rows were set to be held out, so the comparison holds out a quarter")
    in_terms, weighing = with_class_names_at_home(settings, owners)
    work = comparison_of(in_terms, choices)

    def find() -> tuple[AnyFinding, list[str]]:
        datasets = pooled_datasets(settings, owners)
        found = compare_joined(datasets, work.trials, progress)
        return found, [note for dataset in datasets.values() for note in dataset.notes]

    inquiry = across(work, weighing, backend, progress) if backend else timed(find)
    return replace(inquiry, notes=(*notes, *inquiry.notes))


def comparison_of(settings: JobSettings, choices: Mapping[str, Sequence[object]]) -> Comparison:
    """Return the work that compares these `choices`, or without any the partners."""
    settings.require_mpc("compare")
    spelled_out = settings.spelled_out()
    trials = trials_of(spelled_out, choices) if choices else ()
    return parse(Comparison, {"settings": spelled_out, "trials": trials})


def pooled_datasets(settings: JobSettings, owners: Sequence[OwnerSetup]) -> dict[str, Dataset]:
    """Read every owner's file in this process, under the settings that the job would have."""
    chosen = only(TrainingSettings, settings.spelled_out())
    return {one.name: Dataset.read(one.data, chosen, one.reading, one.name) for one in owners}


def across(
    work: AnyWork, owners: Sequence[OwnerSetup], backend: Backend, progress: Progress
) -> Inquiry:
    """Run one job on `backend`, and return the coordinator's finding."""
    start = time.perf_counter()
    cpu_start = time.process_time()
    terms = Terms(job=new_job_id(), owners=tuple(owner.name for owner in owners), work=work)
    reports = backend(CoordinatorSetup(terms=terms), owners, progress)
    finding = reports.coordinator.finding
    assert finding is not None
    if isinstance(finding, Profiled):
        finding = finding.named({name: report.columns for name, report in reports.owners.items()})
    cost = cost_of(reports, time.perf_counter() - start, time.process_time() - cpu_start)
    return Inquiry(finding, cost, notes_of(reports))


def timed(find: Callable[[], tuple[AnyFinding, Sequence[str]]]) -> Inquiry:
    """Call what works out a finding and its notes in this process, and add the cost."""
    start = time.perf_counter()
    cpu_start = time.process_time()
    finding, notes = find()
    return Inquiry(finding, local_cost(start, cpu_start, fit_seconds=0.0), tuple(notes))
