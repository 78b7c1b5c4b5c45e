"""An owner's messages in `mpc`'s hidden join, which core/protocols/mpc/join.py describes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache

import numpy as np

from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import Coordinator, LabelOwner, Private, Seat
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.errors import expect
from vertree.core.model.explanations import published_by
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Question
from vertree.core.model.sealed import later_shape
from vertree.core.protocols.mpc.ensemble_prediction import shows_scores
from vertree.core.protocols.mpc.explaining import NamedReasons
from vertree.core.protocols.mpc.join import Disguise, HandedColumn, Joined, join
from vertree.core.protocols.mpc.prediction import Asker, Predictor
from vertree.core.protocols.mpc.predictors import predictor_for
from vertree.core.protocols.mpc.sizes import LabelFacts, Sizes
from vertree.core.system.arrays import Ints
from vertree.core.tables.reasons import Published
from vertree.core.tables.table import Table
from vertree.core.tree.layout import first_other_owner
from vertree.parties.alignment import agree_on_order, check_rows, send_tokens
from vertree.parties.job import Job
from vertree.parties.published import hear_names, send_names
from vertree.parties.site import LabelUse
from vertree.wire import convert
from vertree.wire.generated.mpc_pb2 import (
    Columns,
    Grouping,
    Label,
    Matched,
    PaddedColumn,
    Positions,
    Seating,
)
from vertree.wire.masked import MessageLine, read_label_facts, read_sizes

_NO_NAMES = Published()


class HiddenJoin:
    """Making one sends this owner's tokens. The other steps come in the order below."""

    def __init__(self, job: Job, table: Table, usable: Ints) -> None:
        """Only the `usable` rows of `table` are offered."""
        self._job = job
        self._table = table
        self._usable = usable
        self.key_order = agree_on_order(job, table)
        """The order in which this job hashes the parts of an ID."""
        self.rows = send_tokens(job, table, usable, self.key_order)
        """The offered rows in the order of their tokens, which hides the file's order."""
        self._reply = job.channel.receive(Matched)

    def check_rows(self) -> None:
        """Put the numbers of rows to this owner's policy. A service has its rows counted later."""
        job = self._job
        reply = self._reply
        expect(reply.rows == len(self.rows) or not job.keys.has_label, "the rows are miscounted")
        check_rows(job, self._table, self._usable, reply.rows, reply.matched, is_rounded=True)

    @property
    def offered(self) -> int:
        """The number of rows that the label owner brings."""
        return self._reply.rows

    @property
    def rows_in_job(self) -> int:
        """In a training, how many of this owner's rows the join keeps, to the nearest ten."""
        keeps_all = self._job.keys.has_label and self._job.terms.is_left_join
        return round(len(self.rows), -1) if keeps_all else self._reply.matched

    def tell_label(self, label: LabelFacts, use: LabelUse) -> LabelFacts:
        """At the label owner, tell the others these facts, and return them."""
        self._job.channel.send(Label(**asdict(label), use=use.written()))
        return label

    def hear_label(self) -> LabelFacts:
        """At a partner, return what the label owner tells, if the policy allows such a label."""
        message = self._job.channel.receive(Label)
        self._job.admission.check_label(message.classes, LabelUse.read(message.use))
        return read_label_facts(message)

    def hand_in(
        self, label: LabelFacts, columns: Sequence[HandedColumn], published: Published = _NO_NAMES
    ) -> "Seated | None":
        """Describe the columns, and at a partner seal them to the label owner.

        A further owner has then done its part, and gets None.
        """
        job = self._job
        keys = job.keys
        shapes = [convert.write_shape(column.shape) for column in columns]
        min_rows = job.admission.min_rows
        min_class_rows = job.admission.min_class_rows
        reasons = len(published.names)
        job.channel.send(
            Columns(
                shapes=shapes, min_rows=min_rows, min_class_rows=min_class_rows, reasons=reasons
            )
        )
        if reasons:
            self._publish(published)
        if not keys.has_label:
            self._send_padded(columns)
        if keys.me not in (keys.label_owner, first_other_owner(keys.label_owner)):
            return None
        owners = job.channel.receive(Seating).owners
        expect(len(owners) == keys.owners, "the columns do not match the owners")
        reply = self._reply
        sizes = read_sizes(
            label, reply.rows, reply.matched, owners, keys.label_owner, job.terms.work.join
        )
        expect(sizes.min_rows >= min_rows, "this owner's min_rows was dropped")
        expect(sizes.min_class_rows >= min_class_rows, "this owner's min_class_rows was dropped")
        return Seated(job, sizes, owners, Secret(self._reply.seed))

    def hand_in_later(
        self, asked: Question | None, part: OwnerPart, bins: Ints, weighs_rows: bool = False
    ) -> "Seated | None":
        """Take the steps from the label on, for a later table's (columns, rows) bins.

        `asked` is the question that each row is to be answered, or None if none is. With
        `weighs_rows`, the label owner evaluates by row weights, which its partners must allow.
        """
        if part.label:
            classes = len(part.label.classes or ())
            facts = LabelFacts(classes, weighs_rows, is_count=part.label.is_count)
            # An answer's exposure never leaves the label owner, but an evaluation's weighs its row.
            is_exposed = asked is None and part.label.exposure is not None
            label = self.tell_label(facts, LabelUse(weight=weighs_rows, exposure=is_exposed))
        else:
            label = self.hear_label()
        if asked and part.is_boosted and label.classes and shows_scores(asked, label.classes):
            self._job.admission.check_probabilities()
        columns = [
            HandedColumn(column, *later_shape(part.columns.get(name)))
            for name, column in zip(part.column_names, bins, strict=True)
        ]
        published = _NO_NAMES
        if asked and asked.explain:
            published = published_by(part, self._job.admission.source.reading, self._table.origin)
        return self.hand_in(label, columns, published)

    def _publish(self, published: Published) -> None:
        """Tell the coordinator which columns share a name, and the label owner only the names."""
        self._job.channel.send(Grouping(names=published.grouping))
        send_names(self._job, published.names)

    def _send_padded(self, columns: Sequence[HandedColumn]) -> None:
        """Seal each column to the label owner, unless it has one bin and so says nothing."""
        keys = self._job.keys
        to_label_owner = keys.pairs[keys.label_owner]
        disguise = Disguise(Secret(self._reply.seed), len(self.rows), self._reply.rows)
        for number, column in enumerate(columns):
            if column.shape.bins > 1:
                padded = PaddedColumn(bins=disguise.padded(number, column).tobytes())
                self._job.channel.send_sealed(to_label_owner, f"column {number}", padded)


class Seated:
    """An owner that is one of the three that compute, once it knows the job's sizes."""

    def __init__(self, job: Job, sizes: Sizes, owners: Sequence[Columns], seed: Secret) -> None:
        """The label owner shares `seed` with the coordinator, for that evaluator's masks."""
        self._job = job
        self._owners = owners
        self.sizes = sizes
        self.party = _party_for(job, seed)
        self.partners = list(job.keys.pairs) if job.keys.has_label else []
        """The owners whose padded tables come to this one."""
        self._names = {
            job.terms.owners[partner]: [*map(str, hear_names(job, partner, count))]
            for partner in self.partners
            if (count := owners[partner].reasons)
        }

    def predictor(self, part: OwnerPart) -> Predictor:
        """Get ready to use the model that `part` belongs to."""
        owners = self._job.terms.owners_of_model
        asker = self.party.only_at(LabelOwner, Asker(part, self._job.admission.positive, owners))
        whole = Private.elsewhere(Coordinator)
        kind = predictor_for(part.is_boosted)
        count = sum(columns.reasons for columns in self._owners)
        names = self.party.only_at(LabelOwner, self._names)
        named = NamedReasons(count, Private.elsewhere(Coordinator), names)
        return kind(self.party, self.sizes, len(owners), part.is_sealed, whole, asker, named)

    def join_all(self) -> Joined:
        """Join all the label owner's rows, while the partners' columns arrive one by one."""
        rows = self.sizes.rows
        padded_bins: list[Ints] = []
        for partner in self.partners:
            positions = self._job.channel.receive(Positions)
            padded_bins += at_positions(self.padded_columns(partner), positions, rows)
        return self.join(rows, padded_bins)

    def padded_columns(self, partner: int) -> Iterator[Ints | None]:
        """At the label owner, receive a partner's columns. One that has a single bin is None."""
        key = self._job.keys.pairs[partner]
        for number, shape in enumerate(self._owners[partner].shapes):
            if shape.bins == 1:
                yield None
                continue
            data = self._job.channel.receive_sealed(key, f"column {number}", PaddedColumn).bins
            expect(len(data) % 2 == 0, "a column is cut short")
            yield np.frombuffer(data, "<u2")

    def join(self, rows: int, padded_bins: Sequence[Ints]) -> Joined:
        """Join that many rows. The label owner has (rows,) `padded_bins` of each partner column."""
        sizes = replace(self.sizes, rows=rows)
        dealt = self.party.only_at(LabelOwner, padded_bins)
        unknown = Private.elsewhere(Coordinator)
        return join(self.party, sizes, self._job.terms.is_left_join, dealt, unknown, unknown)


def _party_for(job: Job, seed: Secret) -> Party:
    """This owner's seat among the three. It logs each kind of reveal before first adding to it."""
    keys = job.keys
    log = cache(lambda name: job.site.log(job.terms.job, "disclosed", f"its share in {name}"))
    lines = {Seat.COORDINATOR: MessageLine(job.channel.send, job.channel.receive, log)}
    other = first_other_owner(keys.label_owner) if keys.has_label else keys.label_owner
    shared = keys.pairs[other].randomness.draw("masks")
    if not keys.has_label:
        return Party(Seat.PARTNER, lines, {Seat.DEALER: shared})
    return Party(Seat.DEALER, lines, {Seat.COORDINATOR: Stream(seed), Seat.PARTNER: shared})


def at_positions(columns: Iterable[Ints | None], message: Positions, rows: int) -> Iterator[Ints]:
    """Yield what each of a partner's padded columns holds at the rows' positions, as (rows,)."""
    positions = convert.read_numbers(message.positions, rows)
    for column in columns:
        expect(column is None or positions.max(initial=0) < len(column), "a column is cut short")
        yield np.zeros(rows, np.uint16) if column is None else column[positions]
