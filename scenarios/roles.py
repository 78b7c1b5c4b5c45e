"""The two roles in a local job, where one user holds every file and no policy is needed."""

from collections.abc import Callable, Sequence

from vertree.coordinator.opening import open_job
from vertree.coordinator.owners import Link, Owners, Witness, no_witness
from vertree.coordinator.scoring import use_model
from vertree.coordinator.training import train
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import AbortError
from vertree.core.learning.metrics import ErrorScores
from vertree.core.learning.training import Progress
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Predictions
from vertree.core.terms import Terms
from vertree.parties.desk import Dataset, Desk, Ending, Matching
from vertree.scenarios.briefs import CoordinatorBrief, CoordinatorReport, OwnerBrief, OwnerReport


class LocalDesk(Desk):
    shares_host = True

    def __init__(
        self,
        brief: OwnerBrief,
        identity: Identity,
        pins: Sequence[Certificate],
        when_ended: Callable[[OwnerReport], None] = lambda report: None,
    ) -> None:
        """`pins` holds the owners' certificates, and then the coordinator's."""
        super().__init__(brief.name, identity, pins[-1])
        self._brief, self._pins, self._when_ended = brief, pins[:-1], when_ended
        self.report = OwnerReport()

    def admit(self, terms: Terms) -> tuple[Sequence[Certificate], Dataset]:
        brief = self._brief
        data = brief.path or brief.arrow
        return self._pins, Dataset(data, brief.reading, brief.class_weight, brief.positive)

    def admit_roles(self, terms: Terms, label_owner: int) -> None:
        """Any roles will do."""

    def aligned(self, terms: Terms, matching: Matching) -> None:
        self.report.matching = matching

    def part(self, terms: Terms, model_job: str) -> OwnerPart:
        assert self._brief.part is not None
        return self._brief.part

    def stage(self, terms: Terms, part: OwnerPart) -> None:
        self.report.part = part

    def deliver(self, terms: Terms, result: Predictions | ErrorScores) -> None:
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
    brief: CoordinatorBrief,
    links: Sequence[Link],
    progress: Progress,
    witness: Witness = no_witness,
) -> CoordinatorReport:
    report = CoordinatorReport()
    try:
        with Owners(brief.terms, links, witness) as owners:
            report.traffic = owners.traffic
            report.alignment = open_job(owners)
            if brief.part:
                report.scores = use_model(owners, report.alignment, brief.part, brief.verdicts)
            else:
                grown = train(owners, report.alignment, progress)
                report.part, report.fit_seconds = grown.part, grown.seconds
            owners.finish()
    except Exception as error:
        report.blame(error, "the coordinator")
    return report
