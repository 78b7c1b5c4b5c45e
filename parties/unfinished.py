"""An owner's record of a training that may be resumed, and its checks of a job that resumes it.

The first few resumptions are not charged. That is safe only if they can give nothing but what the
first job would have given. So each owner checks its own inputs against its record. An owner could
edit that record, and so the coordinator also holds it to the *fingerprint* from the first job.
"""

from typing import Annotated, Literal

from pydantic import StringConstraints

from vertree.core.crypto.secret import Secret
from vertree.core.errors import ProtocolError, RefusalError, expect
from vertree.core.model.parts import JobId, Record
from vertree.core.model.storage import load_record
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.digest import digest_of
from vertree.core.protocols.jobs.train import Training
from vertree.core.protocols.resuming import Facts, changed_names, job_facts, require_same_terms
from vertree.core.protocols.terms import Terms
from vertree.core.system.files import write_private
from vertree.parties.site import Admission

Hex = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]

FREE_RESUMPTIONS = 3
"""Each further one counts as a job. An owner that sends an old fingerprint with new rows learns a
number of matches from each, as it would from a `match`."""


class _Inputs(Record):
    """All that an owner brings to a training."""

    settings: Facts
    data: Hex
    lots: Hex | None
    """A digest of the label owner's `lots.key`, if it has one."""

    @classmethod
    def of(cls, dataset: Dataset, admission: Admission) -> "_Inputs":
        # By moving its floors, an owner could search for exact counts in the refusals.
        floors = {"min_rows": admission.min_rows, "min_class_rows": admission.min_class_rows}
        chosen = dataset.settings.tree.model_dump(mode="json", include={"task", "class_weight"})
        lot_key = dataset.guards.lot_key
        return cls(
            settings=dataset.reading.model_dump(mode="json") | chosen | floors,
            data=digest_of(dataset).hex(),
            lots=lot_key.derive("digest").reveal().hex() if lot_key else None,
        )

    def change_to(self, now: "_Inputs") -> str | None:
        """Name what differs `now`, in words that a peer may hear, or return None."""
        if names := changed_names(self.settings, now.settings):
            return f"setting {names[0]}"
        if self.lots != now.lots:
            return "lots.key"
        return "data" if self.data != now.data else None


class _Unfinished(Record):
    """The file that an owner keeps from when a training is charged until its verdict."""

    format: Literal[1] = 1
    jobs: tuple[JobId, ...]
    """The first job, and each that has resumed it."""
    terms: Facts
    inputs: _Inputs
    key: Hex


class Attempt:
    """One job's attempt at a training that keeps a checkpoint."""

    def __init__(
        self, admission: Admission, owner: str, terms: Terms, training: Training, dataset: Dataset
    ) -> None:
        """Raise a `RefusalError` if the job resumes anything but a like one of this owner's."""
        if admission.unfinished is None:
            raise ProtocolError("this owner keeps no record of unfinished jobs")
        self._path = admission.unfinished / f"{training.resumes or terms.job}.json"
        facts = job_facts(terms.owners, training.settings, terms.dataset, terms.model)
        inputs = _Inputs.of(dataset, admission)
        jobs: tuple[str, ...] = ()
        self.key = Secret.fresh()
        """It hides this owner's inputs in its fingerprint, and the label owner's pads follow."""
        if training.resumes:
            if not self._path.exists():
                raise RefusalError(
                    f"cannot resume: {owner} has no unfinished job {training.resumes}"
                )
            earlier = load_record(self._path, _Unfinished)
            require_same_terms(earlier.terms, facts)
            if change := earlier.inputs.change_to(inputs):
                raise RefusalError(
                    f"cannot resume: {owner}'s {change} has changed since the job began"
                )
            jobs = earlier.jobs
            self.key = Secret(bytes.fromhex(earlier.key))
        # A job's name picks its pads, which must not be used twice.
        expect(terms.job not in jobs, "that job is over")
        if len(jobs) > FREE_RESUMPTIONS:
            admission.charge_again()
        self._record = _Unfinished(
            jobs=(*jobs, terms.job), terms=facts, inputs=inputs, key=self.key.reveal().hex()
        )
        self.fingerprint = self.key.derive("fingerprint", inputs.model_dump_json()).reveal()
        """It follows from the rows that this job has read, and never from a stored digest."""

    def record(self) -> None:
        """Store the training as unfinished. It must have been charged by now."""
        write_private(self._path, self._record.model_dump_json())

    def forget(self) -> None:
        """Remove the record, after which this owner refuses to resume the training."""
        self._path.unlink(missing_ok=True)
