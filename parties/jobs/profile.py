"""An owner's side of ranking the columns."""

from vertree.core.fit.profile import Counted, check_classes, figures_of, with_classes
from vertree.core.model.findings import Profiled
from vertree.core.protocols.jobs.profile import Profile
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.profile import profile
from vertree.core.tables.reasons import published_names
from vertree.parties.jobs.opening import Opening
from vertree.parties.protocols.mpc import MpcOwner
from vertree.parties.published import hear_names, send_names
from vertree.parties.training import dataset_for
from vertree.wire.generated.common_pb2 import Done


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
                job.terms.owners[partner]: hear_names(job, partner, counts[partner])
                for partner in seated.partners
            }
            job.admission.keep(_with_own_columns(told.value.named(names), labelled.value))
            job.channel.send(Done())
    if not job.keys.has_label:
        send_names(job, published)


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
