"""The two roles in a local job, where one user holds every file and no policy is needed."""

from collections.abc import Callable, Sequence

from vertree.coordinator.alignment import open_job
from vertree.coordinator.prediction import use_model
from vertree.coordinator.rounds import Link, Owners, Witness, no_witness
from vertree.coordinator.training import train
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import AbortError
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Predictions
from vertree.core.protocols.terms import Terms
from vertree.core.system.progress import Progress
from vertree.core.tree.metrics import RegressionMetrics
from vertree.parties.site import DataSource, Desk, Ending, Matching
from vertree.scenarios.local.messages import (
    CoordinatorReport,
    CoordinatorSetup,
    OwnerReport,
    OwnerSetup,
)


class LocalDesk(Desk):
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
        self._setup, self._pins, self._when_ended = setup, pins[:-1], when_ended
        self.report = OwnerReport()

    def admit(self, terms: Terms) -> tuple[Sequence[Certificate], DataSource]:
        setup = self._setup
        data = setup.path or setup.arrow
        return self._pins, DataSource(data, setup.reading, setup.class_weight, setup.positive)

    def admit_roles(self, terms: Terms, label_owner: int) -> None:
        """Any roles will do."""

    def aligned(self, terms: Terms, matching: Matching) -> None:
        self.report.matching = matching

    def part(self, terms: Terms, model_job: str) -> OwnerPart:
        assert self._setup.part is not None
        return self._setup.part

    def stage(self, terms: Terms, part: OwnerPart) -> None:
        self.report.part = part

    def deliver(self, terms: Terms, result: Predictions | RegressionMetrics) -> None:
        self.report.result = result

    def answering(self, job: str, step: str) -> None:
        """The result says what each role saw."""

    def note(self, job: str, text: str) -> None:
        self.report.notes.append(text)

    def ended(self, job: str, terms: Terms | None, ending: Ending, cause: Exception | None) -> None:
        self.report.abandoned = ending == "abandoned"
        if cause and not isinstance(cause, AbortError):
            self.report.blame(cause, self.name)
        self._when_ended(self.report)


def coordinate(
    setup: CoordinatorSetup,
    links: Sequence[Link],
    progress: Progress,
    witness: Witness = no_witness,
) -> CoordinatorReport:
    report = CoordinatorReport()
    try:
        with Owners(setup.terms, links, witness) as owners:
            report.traffic = owners.traffic
            report.alignment = open_job(owners)
            if setup.part:
                report.scores = use_model(owners, report.alignment, setup.part, setup.verdicts)
            else:
                grown = train(owners, report.alignment, progress)
                report.part, report.fit_seconds = grown.part, grown.seconds
            owners.finish()
    except Exception as error:
        report.blame(error, "the coordinator")
    return report
