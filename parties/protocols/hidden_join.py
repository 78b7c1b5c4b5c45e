"""An owner's messages in `mpc`'s hidden join, which core/protocols/mpc/join.py describes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cache

import numpy as np

from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import Coordinator, LabelOwner, Private, Seat
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.errors import expect
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Question
from vertree.core.model.sealed import later_shape
from vertree.core.protocols.mpc.ensemble_prediction import shows_scores
from vertree.core.protocols.mpc.join import Disguise, HandedColumn, Joined, join
from vertree.core.protocols.mpc.prediction import Asker, Predictor
from vertree.core.protocols.mpc.predictors import predictor_for
from vertree.core.protocols.mpc.sizes import LabelFacts, Sizes
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.core.tree.layout import first_other_owner
from vertree.parties.alignment import check_rows, send_tokens
from vertree.parties.job import Job
from vertree.parties.site import LabelUse
from vertree.wire import convert
from vertree.wire.generated import mpc_pb2
from vertree.wire.generated.mpc_pb2 import Columns, Matched, PaddedColumn, Positions, Seating
from vertree.wire.masked import MessageLine, read_label_facts, read_sizes


class HiddenJoin:
    """Its steps come in the order below. Rows go by token, which hides the file's order."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def send_tokens(self, table: Table, usable: Ints) -> Ints:
        """Send the `usable` rows' tokens, and return those rows in the tokens' order."""
        rows = send_tokens(self.job, table, usable)
        self._reply = self.job.channel.receive(Matched)
        return rows

    def offer(self, table: Table, usable: Ints) -> Ints:
        """As `send_tokens`, and then put the numbers of rows to this owner's policy."""
        rows = self.send_tokens(table, usable)
        reply = self._reply
        expect(reply.rows == len(rows) or not self.job.keys.has_label, "the rows are miscounted")
        check_rows(self.job, table, usable, reply.rows, reply.matched, is_rounded=True)
        return rows

    def tell(self, task: LabelFacts, use: LabelUse) -> LabelFacts:
        """At the label owner."""
        self.job.channel.send(mpc_pb2.Task(**asdict(task), use=use.written()))
        return task

    def hear(self) -> LabelFacts:
        """At the others."""
        message = self.job.channel.receive(mpc_pb2.Task)
        self.job.admission.check_label(message.classes, LabelUse.read(message.use))
        return read_label_facts(message)

    def hand_in(self, task: LabelFacts, columns: Sequence[HandedColumn]) -> Sizes | None:
        """A partner seals its table. Returns the job's sizes, if this owner is to compute."""
        job, keys, rows = self.job, self.job.keys, self._reply.rows
        shapes = [convert.write_shape(column.shape) for column in columns]
        min_rows = job.admission.min_rows
        min_class_rows = job.admission.min_class_rows
        job.channel.send(Columns(shapes=shapes, min_rows=min_rows, min_class_rows=min_class_rows))
        disguise = None
        for number, column in enumerate([] if keys.has_label else columns):
            if column.shape.bins > 1:
                disguise = disguise or Disguise(Secret(self._reply.seed), len(column.bins), rows)
                padded = PaddedColumn(bins=disguise.padded(number, column).tobytes())
                job.channel.send_sealed(keys.pairs[keys.label_owner], f"column {number}", padded)
        if keys.me not in (keys.label_owner, first_other_owner(keys.label_owner)):
            return None
        self._owners = job.channel.receive(Seating).owners
        expect(len(self._owners) == keys.owners, "the columns do not match the owners")
        sizes = read_sizes(task, rows, self._owners, keys.label_owner, job.terms.work.join)
        expect(sizes.min_rows >= min_rows, "this owner's min_rows was dropped")
        expect(sizes.min_class_rows >= min_class_rows, "this owner's min_class_rows was dropped")
        return sizes

    def bring(self, asked: Question | None, part: OwnerPart, bins: Ints) -> Sizes | None:
        """Take the last two steps for a later table's (columns, rows) bins.

        `asked` is the question that each row is to be answered, or None if none is.
        """
        label = part.label
        task = self.tell(LabelFacts(len(label.classes or ())), LabelUse()) if label else self.hear()
        if asked and part.is_boosted and task.classes and shows_scores(asked, task.classes):
            self.job.admission.check_probabilities()
        columns = [
            HandedColumn(column, *later_shape(part.columns.get(name)))
            for name, column in zip(part.column_names, bins, strict=True)
        ]
        return self.hand_in(task, columns)

    def predictor(self, party: Party, sizes: Sizes, part: OwnerPart) -> Predictor:
        """Get ready to use the model that `part` belongs to."""
        owners = self.job.terms.owners
        asker = party.only_at(LabelOwner, Asker(part, self.job.admission.positive, owners))
        whole = Private.elsewhere(Coordinator)
        return predictor_for(part.is_boosted)(
            party, sizes, len(owners), part.is_sealed, whole, asker
        )

    def joined(self, sizes: Sizes) -> Joined:
        """For all the label owner's rows."""
        halves: list[Ints] = []
        for partner in self.job.keys.pairs if self.job.keys.has_label else ():
            positions = self.job.channel.receive(Positions)
            halves += at_positions(self.padded_columns(partner), positions, sizes.rows)
        return self.masked(self.party(), sizes, halves)

    def padded_columns(self, partner: int) -> Iterator[Ints | None]:
        """At the label owner. A column of one bin is not sent."""
        channel, key = self.job.channel, self.job.keys.pairs[partner]
        for number, shape in enumerate(self._owners[partner].shapes):
            if shape.bins == 1:
                yield None
                continue
            data = channel.receive_sealed(key, f"column {number}", PaddedColumn).bins
            expect(len(data) % 2 == 0, "a column is cut short")
            yield np.frombuffer(data, "<u2")

    def party(self) -> Party:
        """This owner's seat among the three."""
        job, keys = self.job, self.job.keys
        log = cache(lambda name: job.site.log(job.terms.job, "disclosed", f"its share in {name}"))
        lines = {Seat.COORDINATOR: MessageLine(job.channel.send, job.channel.receive, log)}
        other = first_other_owner(keys.label_owner) if keys.has_label else keys.label_owner
        shared = keys.pairs[other].randomness.draw("masks")
        if not keys.has_label:
            return Party(Seat.PARTNER, lines, {Seat.DEALER: shared})
        own = Stream(Secret(self._reply.seed))
        return Party(Seat.DEALER, lines, {Seat.COORDINATOR: own, Seat.PARTNER: shared})

    def masked(self, party: Party, sizes: Sizes, halves: Sequence[Ints]) -> Joined:
        """Only the label owner has `halves`."""
        padded_bins = party.only_at(LabelOwner, halves)
        unknown = Private.elsewhere(Coordinator)
        return join(party, sizes, self.job.terms.is_left_join, padded_bins, unknown, unknown)


def at_positions(columns: Iterable[Ints | None], message: Positions, rows: int) -> Iterator[Ints]:
    """What one partner's padded columns hold for that many of the label owner's rows."""
    positions = convert.read_numbers(message.positions, rows)
    for column in columns:
        expect(column is None or positions.max(initial=0) < len(column), "a column is cut short")
        yield np.zeros(rows, np.uint16) if column is None else column[positions]
