"""An owner under `mpc`. The label owner deals, the first other owner evaluates, and any further
owner hands in its table and waits for the end."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache
from typing import cast

import numpy as np

from vertree.core.crypto.masked.party import Party, Seat
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.crypto.tokens import sorted_tokens
from vertree.core.errors import RefusalError, expect
from vertree.core.model.building import owner_part
from vertree.core.model.hidden import bins_of, partner_part
from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.core.model.pooled_prediction import evaluate_scores
from vertree.core.model.predictions import Answers, check_question, known_classes
from vertree.core.model.predictor import routers_for
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.labels import ClassLabels
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import Disguise, HandedColumn, Joined, join
from vertree.core.protocols.mpc.prediction import Asker, is_tabulated, predict, shows_scores
from vertree.core.protocols.mpc.protocol import evaluator_for
from vertree.core.protocols.mpc.sizes import Sizes, Task
from vertree.core.protocols.mpc.training import matrix_for, train
from vertree.core.protocols.terms import JobSettings, PredictionTask
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import quiet
from vertree.core.system.workspace import Workspace
from vertree.core.tables.read.ids import describe_ids
from vertree.core.tables.table import Table
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.metrics import measure, regression_metrics
from vertree.parties.half import OwnerJobs
from vertree.parties.site import LabelUse, Matching, Product
from vertree.wire import convert
from vertree.wire.generated import mpc_pb2
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Stage, Tokens
from vertree.wire.generated.mpc_pb2 import Columns, Matched, PaddedColumn, Positions, Seating
from vertree.wire.masked import MessageLine, read_sizes, read_task


class MpcOwner(OwnerJobs):
    """Its rows are in the order of their tokens, which hides that of its file."""

    def train(self, settings: JobSettings, dataset: Dataset) -> None:
        """A partner's part holds all its bins, and so is the same whatever won."""
        job, name = self.job, self.job.site.name
        rows = self._offer(dataset.table, dataset.usable)
        task = (
            self._tell(_task_of(dataset), LabelUse.of(dataset)) if dataset.labels else self._hear()
        )
        binned = dataset.binned(not task.classes, job.threads(job.keys.owners))
        columns = [
            HandedColumn(bins[rows], shape, shape.missing)
            for bins, shape in zip(binned.bins, binned.shapes, strict=True)
        ]
        sizes = self._hand_in(task, columns)
        if sizes:
            matrix = matrix_for(
                sizes, settings.tree, Workspace(job.site.scratch, job.neighbours(3))
            )
            learnt = train(matrix, self._join(sizes), LabelledRows(dataset, rows), settings, quiet)
        if job.keys.has_label:
            part = owner_part(dataset, binned, job.terms.job, name, learnt.skeletons, learnt.label)
        else:
            part = partner_part(dataset, binned, job.terms.job, name, settings.protocol)
        job.channel.receive(Stage)
        job.admission.keep(part.model_copy(update={"protocol": settings.protocol}))
        job.channel.send(Done())

    def apply(self, task: PredictionTask, part: OwnerPart, table: Table) -> None:
        """A partner hands in all its rows, and so does not learn who is scored."""
        job, label, question = self.job, part.label, task.question
        positive = job.admission.source.reading.positive or part.reading.positive
        if label:
            check_question(question, label, positive)
        rows = self._offer(table, np.arange(len(table)))
        target = self._tell(Task(len(label.classes or ())), LabelUse()) if label else self._hear()
        if part.is_boosted and target.classes and shows_scores(question, target.classes):
            job.admission.check_probabilities()
        # The label owner deals its tests, and so needs no bins.
        no_bins = HandedColumn(rows[:0], ColumnShape(1, ordered=True), 0)
        found = {} if label else bins_of(part, table, rows)
        sizes = self._hand_in(
            target,
            [
                HandedColumn(*found[name]) if name in found else no_bins
                for name in part.column_names
            ],
        )
        if sizes is None:
            return
        classes = rows[:0]
        if label and label.classes and table.label:
            classes = known_classes(label, table.label.take(rows), table.origin)
        asker = Asker(part, routers_for(part, table, rows), positive, classes)
        shown = predict(
            self._join(sizes), task, part.is_boosted, cast(CoordinatorPart, None), asker
        )
        if label and not is_tabulated(task, target.classes, part.is_boosted):
            has_answer = shown[0] == 1
            job.admission.keep(_result(task, asker, table, rows[has_answer], shown[1:, has_answer]))

    def _offer(self, table: Table, usable: Ints) -> Ints:
        """Send the `usable` rows' tokens, and return those rows in the tokens' order."""
        job, ids = self.job, table.ids[usable]
        tokens, order = sorted_tokens(ids, job.keys.group.token_key)
        job.channel.send(Tokens(tokens=tokens.tobytes()))
        self._reply = reply = job.channel.receive(Matched)
        expect(reply.rows == len(ids) or not job.keys.has_label, "the rows are miscounted")
        job.admission.check_rows(Matching(len(ids), reply.matched, describe_ids(ids), table.header))
        if job.terms.needs_labels and not reply.matched:
            raise RefusalError("no ID is common to all owners")
        return np.asarray(usable[order])

    def _tell(self, task: Task, use: LabelUse) -> Task:
        self.job.channel.send(mpc_pb2.Task(**asdict(task), use=use.written()))
        return task

    def _hear(self) -> Task:
        message = self.job.channel.receive(mpc_pb2.Task)
        self.job.admission.check_label_use(LabelUse.read(message.use))
        return read_task(message)

    def _hand_in(self, task: Task, columns: Sequence[HandedColumn]) -> Sizes | None:
        """A partner seals its table. Returns the job's sizes, if this owner is to compute."""
        job, keys, rows = self.job, self.job.keys, self._reply.rows
        shapes = [convert.write_shape(column.shape) for column in columns]
        job.channel.send(Columns(shapes=shapes, min_rows=job.admission.min_rows))
        disguise = None
        for number, column in enumerate([] if keys.has_label else columns):
            if column.shape.bins > 1:
                disguise = disguise or Disguise(Secret(self._reply.seed), len(column.bins), rows)
                padded = PaddedColumn(bins=disguise.padded(number, column).tobytes())
                job.channel.send_sealed(keys.pairs[keys.label_owner], f"column {number}", padded)
        if keys.me not in (keys.label_owner, evaluator_for(keys.label_owner)):
            return None
        self._owners = job.channel.receive(Seating).owners
        expect(len(self._owners) == keys.owners, "the columns do not match the owners")
        sizes = read_sizes(task, rows, self._owners, keys.label_owner, job.terms.task.join)
        expect(sizes.min_rows >= job.admission.min_rows, "this owner's min_rows was dropped")
        return sizes

    def _join(self, sizes: Sizes) -> Joined:
        job, keys = self.job, self.job.keys
        halves = [
            half for partner in keys.pairs if keys.has_label for half in self._at_positions(partner)
        ]
        log = cache(lambda name: job.site.log(job.terms.job, "disclosed", f"its share in {name}"))
        lines = {Seat.COORDINATOR: MessageLine(job.channel.send, job.channel.receive, log)}
        other = evaluator_for(keys.label_owner) if keys.has_label else keys.label_owner
        shared = keys.pairs[other].randomness.draw("masks")
        if keys.has_label:
            streams = {Seat.COORDINATOR: Stream(Secret(self._reply.seed)), Seat.PARTNER: shared}
            party = Party(Seat.DEALER, lines, streams)
        else:
            party = Party(Seat.PARTNER, lines, {Seat.DEALER: shared})
        return join(party, sizes, job.terms.task.join == "left", halves, np.empty(0, bool))

    def _at_positions(self, partner: int) -> Iterator[Ints]:
        """At the label owner: each of a partner's padded columns, at its own rows' positions."""
        channel, key = self.job.channel, self.job.keys.pairs[partner]
        positions = convert.read_numbers(channel.receive(Positions).positions, self._reply.rows)
        for number, shape in enumerate(self._owners[partner].shapes):
            if shape.bins == 1:
                yield np.zeros(len(positions), np.uint16)
                continue
            data = channel.receive_sealed(key, f"column {number}", PaddedColumn).bins
            expect(
                2 * int(positions.max(initial=0)) < len(data) and len(data) % 2 == 0,
                "a column is cut short",
            )
            yield np.frombuffer(data, "<u2")[positions]


def _task_of(dataset: Dataset) -> Task:
    return Task(
        classes=len(dataset.labels.names) if isinstance(dataset.labels, ClassLabels) else 0,
        weighs_rows=dataset.table.weights is not None,
        weighs_classes=dataset.settings.tree.class_weight != "none",
        holds_out=dataset.holds_out,
    )


def _result(task: PredictionTask, asker: Asker, table: Table, rows: Ints, shown: Ints) -> Product:
    """At the label owner, from what `predict` has `shown` of these rows of its table."""
    part, label, question = asker.part, asker.part.label, task.question
    assert label is not None
    if not part.is_boosted:
        answers = Answers.of_tree(question, part, asker.positive)
        expect((shown < len(answers.values)).all(), "the parties' parts are not of one tree")
        if table.label:
            return regression_metrics(table.label.values[rows], np.array(answers.values)[shown[0]])
        return answers.for_rows(table, rows, shown[0])
    if not shows_scores(question, len(label.classes or ())):
        return Answers(shown[0], list(label.classes or ()), {}).for_rows(table, rows, shown[0])
    if task.evaluate:
        return measure([evaluate_scores(question, label, asker.positive, table, rows, shown)])
    answers = Answers.of_scores(question, label, asker.positive, shown)
    return answers.for_rows(table, rows, answers.places)
