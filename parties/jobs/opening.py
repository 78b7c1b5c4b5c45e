"""What an owner's side of a job is given: a job that is admitted, and whose keys are to come."""

from collections.abc import Iterable
from dataclasses import dataclass

from vertree.core.model.explanations import explained_class
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import check_question
from vertree.core.model.rereading import read_later
from vertree.core.protocols.jobs.model_use import ModelUse
from vertree.core.protocols.terms import Terms
from vertree.core.system.stored import Cluster
from vertree.core.tables.table import Table
from vertree.parties.alignment import agree_on_keys
from vertree.parties.job import Job, Outlet
from vertree.parties.site import Admission, LabelUse, Site


@dataclass(frozen=True)
class Opening:
    """An admitted job. Its side reads the owner's file, and then begins it."""

    terms: Terms
    terms_as_sent: str
    """The JSON that the coordinator sent, which is what the owners sign."""
    site: Site
    admission: Admission
    channel: Outlet
    cluster: Cluster | None = None

    def begin(self, has_label: bool, notes: Iterable[str]) -> Job:
        """Agree on keys, check who holds which role, and log the `notes` on the owner's file."""
        site = self.site
        me = self.terms.owners.index(site.name)
        pins = self.admission.pins
        keys = agree_on_keys(self.channel, site, pins, me, self.terms_as_sent, has_label)
        self.admission.check_roles(keys)
        for note in notes:
            site.log(self.terms.job, "note", note)
        return Job(self.terms, site, self.admission, self.channel, keys, cluster=self.cluster)

    def begin_with_model(self, use: ModelUse, labelled: bool) -> tuple[Job, OwnerPart, Table]:
        """Begin a job that uses a saved model. Returns it with this owner's part and table.

        If `labelled`, the label owner also reads its label and any row weights.
        """
        source = self.admission.source
        part = self.admission.part
        assert part is not None
        use.check_describes(part)
        table = read_later(
            part, source.data, source.reading, labelled, use.segmented_by, source.guards.noise
        )
        job = self.begin(part.label is not None, table.notes)
        if part.label is None:
            self.admission.check_label(use.classes, LabelUse())
        else:
            check_question(use.question, part.label, self.admission.positive)
            if use.question.explain:
                explained_class(part, self.admission.positive)
        return job, part, table
