"""The coordinator's messages in `mpc`'s hidden join, which core/protocols/mpc/join.py describes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from vertree.coordinator.alignment import Offered
from vertree.coordinator.rounds import Owners
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import Coordinator, LabelOwner, Private, Seat
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.errors import expect
from vertree.core.model.parts import CoordinatorPart
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.mpc.explaining import NamedReasons
from vertree.core.protocols.mpc.join import Disguise, Joined, join
from vertree.core.protocols.mpc.prediction import Predictor
from vertree.core.protocols.mpc.predictors import predictor_for
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.tree.layout import first_other_owner
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Sealed
from vertree.wire.generated.mpc_pb2 import Columns, Grouping, Label, Matched, Seating
from vertree.wire.masked import MessageLine, read_label_facts, read_sizes

UNKNOWN = Private.elsewhere(LabelOwner)
"""Stands in for whatever the label owner puts into a program."""


class HiddenJoin:
    """Making one hands out the seeds, and gathers the job's sizes."""

    def __init__(self, owners: Owners, offered: Offered, rows: int, matched: Sequence[int]) -> None:
        """Each partner adds a blank for each of `rows`. Each owner is told its `matched`."""
        self._owners = owners
        self._offered = offered
        self._seeds = [Secret.fresh() for _ in owners.everyone]
        for owner, seed in enumerate(self._seeds):
            owners.send(owner, Matched(matched=matched[owner], rows=rows, seed=seed.reveal()))
        label = owners.receive(offered.label_owner, Label)
        owners.send_all(label, offered.partners)
        self._columns = owners.receive_all(Columns)
        self._groupings = {
            partner: self._hear_grouping(partner)
            for partner in offered.partners
            if self._columns[partner].reasons
        }
        expect(not self._columns[offered.label_owner].reasons, "only a partner publishes names")
        self.sizes = read_sizes(
            read_label_facts(label),
            rows,
            matched[offered.label_owner],
            self._columns,
            offered.label_owner,
            owners.terms.work.join,
        )

    def seat(self) -> Party:
        """Tell the two owners that compute the job's sizes, and return this end of the three."""
        owners = self._owners
        dealer = self._offered.label_owner
        seats = {Seat.DEALER: dealer, Seat.PARTNER: first_other_owner(dealer)}
        owners.meter.phase = "set-up"
        owners.send_all(Seating(owners=self._columns), seats.values())
        for partner in self._groupings:  # Its names are sealed to the label owner.
            owners.send(dealer, owners.receive(partner, Sealed))
        lines = {
            seat: MessageLine(partial(owners.send, owner), partial(owners.receive, owner))
            for seat, owner in seats.items()
        }
        return Party(Seat.COORDINATOR, lines, {Seat.DEALER: Stream(self._seeds[dealer])})

    def disguise_of(self, partner: int) -> Disguise:
        """Draw the shuffle and the pads that this partner has put on its table."""
        return Disguise(self._seeds[partner], len(self._offered.tokens[partner]), self.sizes.rows)

    def relay_table(self, partner: int, disguise: Disguise) -> Iterator[Ints]:
        """Pass each of a partner's sealed columns on to the label owner, and yield its pad."""
        for number, shape in enumerate(self._columns[partner].shapes):
            if shape.bins > 1:
                self._owners.send(self._offered.label_owner, self._owners.receive(partner, Sealed))
            yield disguise.pad(number, convert.read_shape(shape).modulus)

    def joined(self, party: Party, places: Ints, pads: Sequence[Ints]) -> Joined:
        """Join the rows whose places among the partners' tokens are (partners, rows) `places`.

        `pads` holds, for each of the partners' columns, the (rows,) pads at those rows' positions.
        """
        sizes = replace(self.sizes, rows=places.shape[1])
        found = Private.here(Coordinator, places[: sizes.joins] != ABSENT)
        is_left = self._owners.terms.is_left_join
        return join(party, sizes, is_left, UNKNOWN, Private.here(Coordinator, pads), found)

    def predictor(
        self, party: Party, part: CoordinatorPart, progress: Progress = quiet
    ) -> Predictor:
        """Get ready to use the model that `part` belongs to."""
        # The columns of any partners that have left come last, and are not in the job.
        counts = part.column_counts[: len(self._owners.terms.owners)]
        is_alike = self.sizes.layout.column_counts == counts
        is_alike &= self.sizes.label.classes == part.target.classes
        expect(is_alike, "the parts are not of one model")
        whole = Private.here(Coordinator, part)
        kind = predictor_for(part.is_boosted)
        groupings = {part.owners[owner]: grouping for owner, grouping in self._groupings.items()}
        count = sum(columns.reasons for columns in self._columns)
        named = NamedReasons(count, Private.here(Coordinator, groupings), UNKNOWN)
        owners = len(part.owners)
        return kind(party, self.sizes, owners, part.is_sealed, whole, UNKNOWN, named, progress)

    def _hear_grouping(self, partner: int) -> tuple[int, ...]:
        """Receive the number of the name, if any, that a partner gives each of its columns."""
        grouping = tuple(self._owners.receive(partner, Grouping).names)
        columns = self._columns[partner]
        expect(
            len(grouping) == len(columns.shapes)
            and max(grouping, default=0) == len(set(grouping) - {0}) == columns.reasons,
            "the published names do not match the columns",
        )
        return grouping
