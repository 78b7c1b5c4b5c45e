"""The two roles in a local job, where one user holds every file and no policy is needed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vertree.coordinator.alignment import NoOverlapError
from vertree.coordinator.budgets import Budgets
from vertree.coordinator.checkpoints import Checkpoint
from vertree.coordinator.half import Watcher
from vertree.coordinator.jobs.side import Inputs, run_job
from vertree.coordinator.rounds import Owners
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import AbortError, InputError
from vertree.core.model.findings import Finding
from vertree.core.model.match_rates import MatchRateError, rates_to_keep, with_local_advice
from vertree.core.model.parts import OwnerPart
from vertree.core.protocols.terms import Terms
from vertree.core.system.progress import Progress
from vertree.core.system.workspace import Workspace
from vertree.parties.site import Admission, DataSource, Event, Matching, Product, Site
from vertree.scenarios.local.messages import (
    CoordinatorReport,
    CoordinatorSetup,
    OwnerReport,
    OwnerSetup,
)
from vertree.wire.link import Link


class LocalSite(Site):
    """Admits any job, and gathers all that comes of it in `report`."""

    shares_host = True

    def __init__(
        self,
        setup: OwnerSetup,
        identity: Identity,
        pins: Sequence[Certificate],
        when_ended: Callable[[OwnerReport], None] = lambda report: None,
    ) -> None:
        """`pins` holds the owners' certificates, and then the coordinator's."""
        super().__init__(setup.name, identity, pins[-1])
        self._setup = setup
        self._pins = pins[:-1]
        self._when_ended = when_ended
        self.report = OwnerReport()

    def admit(self, terms: Terms) -> Admission:
        """Let the job in, with the data and the part that the user gave this owner."""
        setup = self._setup
        source = DataSource(setup.data, setup.reading, setup.class_weight)
        return LocalAdmission(self._pins, source, setup.part, self.report, setup.unfinished)

    def log(self, job: str, event: Event, detail: str | Exception) -> None:
        """Put notes and the ending in the report. A run's result already says what is disclosed."""
        if event == "note":
            self.report.notes.append(str(detail))
        elif event != "disclosed":
            self.report.abandoned = event == "abandoned"
            if isinstance(detail, Exception) and not isinstance(detail, AbortError):
                self.report.blame(detail, self.name)
            self._when_ended(self.report)


@dataclass
class LocalAdmission(Admission):
    """Objects to nothing, and puts what the job leaves into the owner's report."""

    report: OwnerReport
    records: Path | None = None

    @property
    def unfinished(self) -> Path | None:
        """The `records` lie in the checkpoint's folder, and are removed with it."""
        return self.records

    def check_rows(self, matching: Matching) -> None:
        """Report how the rows matched, however few they are."""
        self.report.matching = matching

    def note_columns(self, names: Sequence[str]) -> None:
        """Report the names, since the one user holds every file."""
        self.report.columns = list(names)

    def keep(self, product: Product) -> None:
        """Put the product in the report. The launcher stores it, if the user wants it stored."""
        if isinstance(product, OwnerPart):
            self.report.part = product
        elif isinstance(product, Finding):
            self.report.finding = product
        else:
            self.report.result = product


def coordinate(
    setup: CoordinatorSetup,
    links: Sequence[Link],
    progress: Progress,
    watcher: Watcher | None = None,
) -> CoordinatorReport:
    """Run one job with the owners at the other ends of `links`. A failure goes into the report."""
    report = CoordinatorReport()
    try:
        with Owners(setup.terms, links, step_seconds=math.inf) as owners:
            report.traffic = owners.meter.traffic
            budgets = Budgets(rates=rates_to_keep(setup.part) if setup.part else None)
            checkpoint = Checkpoint(setup.checkpoint) if setup.checkpoint else None
            inputs = Inputs(
                Workspace(sharers=3),
                progress,
                setup.part,
                setup.verdicts,
                watcher,
                budgets,
                checkpoint,
            )
            outcome = run_job(owners, inputs)
            report.alignment = outcome.alignment
            report.part = outcome.new_part
            report.fit_seconds = outcome.fit_seconds
            report.measured = outcome.measured
            report.finding = outcome.finding
            owners.finish()
    except MatchRateError as error:
        report.has_few_matches = True
        report.blame(InputError(with_local_advice(error)), "the coordinator")
    except Exception as error:
        report.has_no_overlap = isinstance(error, NoOverlapError)
        report.blame(error, "the coordinator")
    return report
