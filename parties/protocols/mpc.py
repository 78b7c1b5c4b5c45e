"""An owner under `mpc`. The label owner deals, the first other owner evaluates, and any further
owner hands in its table and waits for the end."""

from collections.abc import Callable

import numpy as np

from vertree.core.crypto.masked.private import Coordinator, LabelOwner, Private
from vertree.core.model.building import owner_part
from vertree.core.model.hidden import partner_part
from vertree.core.model.parts import OwnerPart
from vertree.core.model.pooled_prediction import evaluate_scores, evaluate_values
from vertree.core.model.predictions import Predictions, Question, known_classes
from vertree.core.model.predictor import comparable_rows
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.labels import ClassLabels
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import HandedColumn
from vertree.core.protocols.mpc.prediction import (
    Asker,
    Predictor,
    Shown,
    is_tabulated,
)
from vertree.core.protocols.mpc.sizes import LabelFacts
from vertree.core.protocols.mpc.training import matrix_for, train
from vertree.core.system.arrays import Ints
from vertree.core.system.workspace import Workspace
from vertree.core.tables.table import Table
from vertree.parties.half import OwnerJobs
from vertree.parties.protocols.hidden_join import HiddenJoin
from vertree.parties.site import LabelUse, Product
from vertree.parties.withholding import hear_withheld, keep_granted
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Stage


class MpcOwner(OwnerJobs):
    """Every job starts with the hidden join."""

    def train(self, settings: JobSettings, dataset: Dataset) -> None:
        """A partner's part holds all its bins, and so is the same whatever won."""
        job, name, hidden = self.job, self.job.site.name, HiddenJoin(self.job)
        rows = hidden.offer(dataset.table, dataset.usable)
        task = (
            hidden.tell(_task_of(dataset), LabelUse.of(dataset))
            if dataset.labels
            else hidden.hear()
        )
        binned = dataset.binned(not task.classes, job.threads(job.keys.owners))
        offered = binned.take(rows)
        columns = [
            HandedColumn(bins, shape, shape.missing)
            for bins, shape in zip(offered.bins, offered.shapes, strict=True)
        ]
        sizes = hidden.hand_in(task, columns)
        if sizes:
            workspace = Workspace(job.site.scratch, job.neighbours(3))
            matrix = matrix_for(sizes, settings, workspace, is_dealer=job.keys.has_label)
            joined = hidden.joined(sizes)
            labelled = joined.party.only_at(LabelOwner, LabelledRows(dataset, rows, offered))
            learnt = train(matrix, joined, labelled, settings, Private.elsewhere(Coordinator))
        if job.keys.has_label:
            part = owner_part(
                dataset,
                binned,
                job.terms.job,
                name,
                learnt.skeletons.value,
                learnt.label.value,
                settings.protocol,
            )
        else:
            part = partner_part(dataset, binned, job.terms.job, name, settings.protocol)
        job.admission.note_dominance(job.channel.receive(Stage).rests_on_one_column)
        job.admission.keep(part)
        job.channel.send(Done())

    def predict(self, question: Question, part: OwnerPart, table: Table) -> None:
        """A partner hands in all its rows, and so does not learn who is scored."""
        self._use_model(question, part, table, lambda classes: False)

    def evaluate(self, question: Question, part: OwnerPart, table: Table) -> None:
        """The coordinator gets a table where that will do, and else the label owner the answers."""
        self._use_model(
            question, part, table, lambda classes: is_tabulated(question, classes, part.is_boosted)
        )

    def _use_model(
        self, question: Question, part: OwnerPart, table: Table, tabulates: Callable[[int], bool]
    ) -> None:
        """`tabulates` gets the number of classes, which a partner hears only during the join."""
        job = self.job
        label = part.label
        asker = Asker(part, job.admission.positive)
        hidden = HiddenJoin(job)
        rows = hidden.offer(table, np.arange(len(table)))
        if (sizes := hidden.bring(question, part, table, rows)) is None:
            return
        joined = hidden.joined(sizes)
        asking = joined.party.only_at(LabelOwner, asker)
        values = asking.map(lambda asker: comparable_rows(asker.part, table)[:, rows])
        predictor = Predictor(
            joined.party,
            sizes,
            job.terms.owners,
            part.is_boosted,
            Private.elsewhere(Coordinator),
            asking,
        )
        if tabulates(sizes.label.classes):
            truth = Private.unless_none(LabelOwner, table.label).map(
                lambda column: known_classes(asker.label, column.take(rows), table.origin)
            )
            predictor.tabulate(joined, question, values, truth)
            return
        shown = predictor.answer(joined, question, values)
        if label:
            result = _result(question, asker, table, rows[shown.value.has_answer], shown.value)
            if isinstance(result, Predictions):
                keep_granted(job, result, hear_withheld(job, table, rows))
            else:
                job.admission.keep(result)


def _task_of(dataset: Dataset) -> LabelFacts:
    return LabelFacts(
        classes=len(dataset.labels.names) if isinstance(dataset.labels, ClassLabels) else 0,
        weighs_rows=dataset.table.weights is not None,
        weighs_classes=dataset.settings.tree.weighs_classes,
        holds_out=dataset.holds_out,
    )


def _result(question: Question, asker: Asker, table: Table, rows: Ints, shown: Shown) -> Product:
    """At the label owner, for these rows of its table: predictions, or metrics if it has labels."""
    if table.label is None:
        return shown.answers.for_rows(table, rows, shown.places, shown.explanations)
    if asker.part.is_boosted:
        return evaluate_scores(question, asker.label, asker.positive, table, rows, shown.numbers)[0]
    return evaluate_values(
        asker.label, table.label.values[rows], np.array(shown.answers.values)[shown.places]
    )
