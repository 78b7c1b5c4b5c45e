"""An owner under `mpc`.

The label owner deals, and the first other owner evaluates. Any further owner hands in its table
and waits for the end.
"""

from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.private import AtLabelOwner, Coordinator, LabelOwner, Private
from vertree.core.model.evaluation import LaterRows
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Question
from vertree.core.model.score_drift import with_psi
from vertree.core.model.sealed import bins_of, sealed_part
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.labels import CountLabels, class_count
from vertree.core.prepare.sample import matches_in_file
from vertree.core.prepare.scores import has_small_weights
from vertree.core.prepare.targets import FINE_WEIGHT_BITS, weight_bits
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.compare import Comparison
from vertree.core.protocols.mpc.backend import Room
from vertree.core.protocols.mpc.checkpoints import Checkpoints
from vertree.core.protocols.mpc.comparison import compare
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import HandedColumn, Joined
from vertree.core.protocols.mpc.prediction import Predictor
from vertree.core.protocols.mpc.sample_rates import rates_in_file
from vertree.core.protocols.mpc.sizes import LabelFacts
from vertree.core.protocols.mpc.training import train
from vertree.core.system.arrays import Ints
from vertree.core.system.workspace import Workspace
from vertree.core.tables.table import Table
from vertree.parties.half import OwnerJobs
from vertree.parties.protocols.hidden_join import HiddenJoin, Seated
from vertree.parties.site import LabelUse
from vertree.parties.withholding import hear_withheld, keep_granted
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Stage


class MpcOwner(OwnerJobs):
    """An owner's programs under `mpc`, each of which starts with the hidden join."""

    def train(self, settings: JobSettings, dataset: Dataset) -> None:
        """Help train a sealed model. An owner's part holds all its bins, whichever won."""
        job = self.job
        binned, seated, labelled = self.hand_in(dataset)
        label = None
        if seated:
            room = self._room(seated)
            unknown = Private.elsewhere(Coordinator)
            checkpoints = self._checkpoints(seated)
            joined = seated.join_all()
            if joined.sizes.label.population:
                rates_in_file(joined, labelled, unknown)
            learnt = train(room, joined, labelled, settings, unknown, checkpoints=checkpoints)
            if learnt.label.is_here:
                label = learnt.label.value
                self._forget_attempt()
        elif job.attempt:
            self._before_verdict()
        stage = job.channel.receive(Stage)
        self._forget_attempt()
        part = sealed_part(dataset, binned, job.terms.job, job.site.name, settings.protocol, label)
        job.admission.note_dominance(stage.rests_on_one_column)
        job.admission.keep(part)
        job.channel.send(Done())

    def compare(self, comparison: Comparison, dataset: Dataset) -> None:
        """Help grow a comparison's models. The label owner keeps the figures that it is told."""
        job = self.job
        _, seated, labelled = self.hand_in(dataset)
        if seated:
            room = self._room(seated)
            contest = comparison.contest(job.terms.owners, job.keys.label_owner)
            _, told = compare(room, seated.join_all(), labelled, contest)
            if told.is_here:
                job.admission.keep(told.value)
                job.channel.send(Done())

    def predict(self, question: Question, part: OwnerPart, table: Table) -> None:
        """A partner hands in all its rows, and so does not learn who is scored."""
        if use := self._join_for(part, table, question):
            shown = use.predictor.answer(use.joined, question, use.bins)
            psi = use.predictor.psi(use.joined, question, shown)
            if shown.is_here:
                answered = use.rows[shown.value.has_answer]
                why = shown.value.explanations
                predictions = shown.value.answers.for_rows(table, answered, why)
                predictions = with_psi(predictions, psi.value)
                keep_granted(self.job, predictions, hear_withheld(self.job, table, use.rows))
                self.job.channel.send(Done())

    def evaluate(self, question: Question, part: OwnerPart, table: Table) -> None:
        """The coordinator measures. The label owner keeps the coarse metrics that it is told."""
        if use := self._join_for(part, table, None):
            key = self.job.admission.source.guards.lot_key
            label = Private.unless_none(LabelOwner, part.label)
            later = label.map(lambda label: LaterRows.of(label, table, use.rows, question, key))
            _, told = use.predictor.evaluate(use.joined, question, use.bins, later)
            if told.is_here:
                self.job.admission.keep(told.value if question.segmenting else told.value.metrics)

    def hand_in(
        self, dataset: Dataset
    ) -> tuple[BinnedColumns, Seated | None, AtLabelOwner[LabelledRows]]:
        """Bin a training's file, and hand it in. Return its bins, and what those that compute need.

        A further owner has then done its part, and gets no seat.
        """
        job = self.job
        hidden = HiddenJoin(job, dataset.table, dataset.usable)
        hidden.check_rows()
        if job.attempt:
            job.attempt.record()
        if dataset.labels:
            facts = hidden.tell_label(_facts_of(dataset), LabelUse.of(dataset))
        else:
            facts = hidden.hear_label()
        in_file = matches_in_file(hidden.rows_in_job, hidden.offered, facts.population)
        binned = dataset.binned(in_file, job.threads(job.keys.owners))
        offered = binned.take(hidden.rows)
        columns = [
            HandedColumn(bins, shape, shape.missing)
            for bins, shape in zip(offered.bins, offered.shapes, strict=True)
        ]
        labelled = LabelledRows(dataset, hidden.rows, offered) if dataset.labels else None
        return binned, hidden.hand_in(facts, columns), Private.unless_none(LabelOwner, labelled)

    def _checkpoints(self, seated: Seated) -> Checkpoints | None:
        if (attempt := self.job.attempt) is None:
            return None
        return Checkpoints(
            self.job.terms.job,
            Private.elsewhere(Coordinator),
            seated.party.only_at(LabelOwner, attempt.key),
            close=lambda whole: self._before_verdict(),
        )

    def _before_verdict(self) -> None:
        """Fail now if the part has no room, while the training can still be resumed."""
        self.job.channel.receive(Done)
        self.job.admission.check_room()
        self.job.channel.send(Done())

    def _forget_attempt(self) -> None:
        """The verdict has been told, so this owner will not let the training be resumed."""
        if self.job.attempt and self.job.admission.is_charged:
            self.job.attempt.forget()

    def _room(self, seated: Seated) -> Room:
        job = self.job
        workspace = Workspace(job.site.scratch, job.neighbours(3), job.cluster)
        return Room(seated.sizes, job.terms.work, workspace, is_dealer=job.keys.has_label)

    def _join_for(self, part: OwnerPart, table: Table, asked: Question | None) -> "_Use | None":
        """Join a later table, for any question that is `asked` of each row.

        A further owner has then done its part, and gets None.
        """
        hidden = HiddenJoin(self.job, table, np.arange(len(table)))
        hidden.check_rows()
        bins = bins_of(part, table)[:, hidden.rows]
        weighs_rows = asked is None and table.weights is not None
        if (seated := hidden.hand_in_later(asked, part, bins, weighs_rows)) is None:
            return None
        joined = seated.join_all()
        dealt = seated.party.only_at(LabelOwner, bins)
        return _Use(seated.predictor(part), joined, hidden.rows, dealt)


@dataclass(frozen=True)
class _Use:
    """A later table that is joined, at an owner that computes."""

    predictor: Predictor
    joined: Joined
    rows: Ints
    """This owner's rows in the order of their tokens."""
    bins: AtLabelOwner[Ints]


def _facts_of(dataset: Dataset) -> LabelFacts:
    return LabelFacts(
        classes=class_count(dataset.labels),
        weighs_rows=dataset.table.weights is not None,
        weighs_classes=dataset.settings.tree.weighs_classes,
        holds_out=dataset.holds_out,
        has_light_rows=_has_light_rows(dataset),
        positive=dataset.positive if dataset.settings.tree.is_boosting else None,
        is_count=isinstance(dataset.labels, CountLabels),
        population=dataset.population,
        has_small_weights=has_small_weights(dataset),
    )


def _has_light_rows(dataset: Dataset) -> bool:
    weights = dataset.table.weights
    if dataset.labels is None or weights is None or dataset.settings.tree.is_boosting:
        return False
    return weight_bits(dataset.labels, weights[dataset.usable]) == FINE_WEIGHT_BITS
