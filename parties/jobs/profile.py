"""An owner's side of ranking the columns."""

from collections.abc import Sequence

from vertree.core.errors import expect
from vertree.core.fit.profile import Counted, check_classes, figures_of, with_classes
from vertree.core.model.findings import Profiled
from vertree.core.protocols.jobs.profile import Profile
from vertree.core.protocols.mpc.disclosures import PUBLISHED_NAMES
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.profile import profile
from vertree.core.system.typed_json import read_json, write_json
from vertree.core.tables.reasons import published_names
from vertree.parties.job import Job
from vertree.parties.jobs.opening import Opening
from vertree.parties.protocols.mpc import MpcOwner
from vertree.parties.training import dataset_for
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.mpc_pb2 import Disclosed

_NAMES = tuple[str | None, ...]
_SUBJECT = "published names"
_PADDED_BYTES = 4096
"""The names take a multiple of this, so that the coordinator cannot tell them by their length."""


def take_part(work: Profile, opening: Opening) -> None:
    """Hand in this owner's columns as for a training. The label owner keeps what it is told."""
    read = dataset_for(work.settings, opening.admission.source, opening.site.name)
    dataset = with_classes(read)
    check_classes(dataset)
    published = published_names(dataset.table, dataset.reading)
    job = opening.begin(dataset.labels is not None, dataset.notes)
    job.admission.note_columns([column.name for column in dataset.table.columns])
    _, seated, labelled = MpcOwner(job).hand_in(dataset)
    if seated:
        _, told = profile(
            seated.join_all(), labelled, work.settings, job.terms.owners, job.threads(3)
        )
        if told.is_here:
            counts = seated.sizes.layout.column_counts
            names = {
                job.terms.owners[partner]: _hear_names(job, partner, counts[partner])
                for partner in seated.partners
            }
            job.admission.keep(_with_own_columns(told.value.named(names), labelled.value))
            job.channel.send(Done())
    if not job.keys.has_label:
        _publish(job, published)


def _publish(job: Job, names: _NAMES) -> None:
    """Seal to the label owner the name, if any, under which it may know each column."""
    if any(names):
        job.site.log(job.terms.job, "disclosed", "to the label owner, the names in its reasons")
    text = write_json(_NAMES, names)
    padded = text.ljust(len(text) + -len(text) % _PADDED_BYTES)
    message = Disclosed(name=PUBLISHED_NAMES.name, data=padded)
    job.channel.send_sealed(job.keys.pairs[job.keys.label_owner], _SUBJECT, message)


def _hear_names(job: Job, partner: int, columns: int) -> Sequence[str | None]:
    message = job.channel.receive_sealed(job.keys.pairs[partner], _SUBJECT, Disclosed)
    names: _NAMES = read_json(_NAMES, message.data, PUBLISHED_NAMES.name)
    expect(len(names) == columns, "the names do not match the columns")
    return names


def _with_own_columns(told: Profiled, labelled: LabelledRows) -> Profiled:
    """Add the label owner's columns, worked out on all its rows.

    Their figures on the matched rows would be equations in who matched, as many as it liked.
    """
    dataset = labelled.dataset
    counted = Counted.of(dataset, labelled.rows)
    figures = figures_of(told.label_owner, labelled.binned, counted, dataset)
    whole = told.model_copy(update={"rows": counted.rows, "columns": (*told.columns, *figures)})
    names = [column.name for column in dataset.table.columns]
    return whole.named({told.label_owner: names}).ranked()
