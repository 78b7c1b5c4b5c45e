"""What a coalition makes of `mpc`'s masked values.

A secret is m − λ₀ − λ₁. Each member that computes replays its program, and the coalition subtracts
all the masks that it has. With two of the three seats that gives the secret. With one, the same
steps give noise, unless the protocol has lost a safeguard.
"""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from vertree.core.crypto.masked.private import Coordinator, LabelOwner, Private, Seat
from vertree.core.crypto.masked.rings import WORD16
from vertree.core.crypto.masked.values import Masked
from vertree.core.crypto.masked.wide import signed
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.model.parts import CoordinatorPart
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.mpc.join import Disguise, Joined, join
from vertree.core.protocols.mpc.sizes import Sizes
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.layout import first_other_owner
from vertree.core.tree.tree import Node
from vertree.scenarios.audit.chosen.jobs import Ids
from vertree.scenarios.audit.coalitions.coalition import Coalition, of_kind
from vertree.scenarios.audit.coalitions.replay import (
    Replayed,
    dealt_lists,
    masks_under,
    recorded_line,
    trained_model,
)
from vertree.scenarios.audit.people import hint_at, rows_at
from vertree.wire import convert
from vertree.wire.generated.mpc_pb2 import Label, Matched, PaddedColumn, Positions, Seating
from vertree.wire.masked import read_label_facts, read_sizes


class Unmasking:
    """One coalition's attack on one job. It needs a member that `computes`."""

    def __init__(self, coalition: Coalition) -> None:
        self._coalition = coalition
        self._traffic = coalition.traffic
        self._settings = coalition.any_member.settings.spelled_out()
        self._dealer = coalition.label_owner
        self._evaluator = first_other_owner(self._dealer)
        self._seats = [
            seat
            for seat, is_held in (
                (Seat.COORDINATOR, coalition.coordinator is not None),
                (Seat.PARTNER, self._evaluator in coalition.members),
                (Seat.DEALER, self._dealer in coalition.members),
            )
            if is_held
        ]
        self.computes = bool(self._seats)

    def bins(self, partner: int, ids: Ids) -> Ints:
        """Guess a partner's (IDs, columns) bins. A row that the coalition cannot find is `ABSENT`.

        The label owner has a partner's whole padded table, and the coordinator its pads. Any other
        coalition has at most the joined bins of the label owner's rows.
        """
        if Seat.DEALER in self._seats and Seat.COORDINATOR in self._seats:
            table = self._whole_table(partner)
            places = self._coalition.places_at(partner, ids)
        else:
            table = self._joined_bins[:, self._owners_of_columns == partner]
            places = self._rows_of(ids)
        return rows_at(table, places)

    def matches(self, ids: Ids) -> Floats:
        """Return (IDs,) 1 where the unmasked flags say that every partner has the row, else 0."""
        places = self._rows_of(ids)
        is_matched = self._joined_matches[:, places].all(axis=0)
        return np.asarray((is_matched & (places != ABSENT)) * 1.0)

    def label_hints(self, ids: Ids) -> list[Floats]:
        """Return (IDs,) lists that the label owner dealt, from the shares that the members hold.

        The label owner deals each row's statistics, and so its label and weight, as two shares.
        """
        work = self._coalition.terms.work
        by_seat = [dealt_lists(self._join_at(seat), work, self._settings) for seat in self._seats]
        tree = self._settings.tree
        has_buckets = tree.is_boosting and BoostOptions.of(tree).subsample < 1
        first_places = self._rows_of(ids)
        places = first_places
        hints = {}
        for shares in zip(*by_seat, strict=True):
            ring, first = shares[0]
            negated = reduce(ring.add, (share for _, share in shares))
            dealt = signed(ring.subtract(ring.zeros(first.shape), negated))
            if dealt.ndim == 2:
                found = (hint_at(numbers.astype(float), places) for numbers in dealt)
                hints.update({hint.tobytes(): hint for hint in found})
            elif has_buckets and ring is WORD16:  # All later lists are sorted by these buckets.
                new_place = np.argsort(np.argsort(dealt, kind="stable"))
                places = np.where(first_places == ABSENT, ABSENT, new_place[first_places])
        return list(hints.values())

    def trees(self) -> Sequence[Node]:
        """Return the model's trees in numbers, or none.

        The two owners that compute have all that the coordinator received, and its seed. Once they
        have unmasked what it put into the join, they can run its program themselves.
        """
        if coordinator := self._coalition.coordinator:
            assert isinstance(coordinator.part, CoordinatorPart)
            return [tree.root() for tree in coordinator.part.trees]
        if len(self._seats) < 2:
            return []
        columns = zip(self._padded_bins, self._joined_bins.T, strict=True)
        pads = [padded - bins for padded, bins in columns]
        joined = self._coordinators_join(pads, self._joined_matches)
        model = trained_model(joined, self._coalition.terms.work, self._settings)
        return model.trees if model else []

    @cached_property
    def _sizes(self) -> Sizes:
        traffic = self._traffic.get(self._dealer) or self._traffic[self._evaluator]
        (label,) = of_kind(Label, [*traffic.to_owner, *traffic.from_owner])
        (told,) = of_kind(Matched, traffic.to_owner)
        (seating,) = of_kind(Seating, traffic.to_owner)
        return read_sizes(
            read_label_facts(label),
            told.rows,
            told.matched,
            seating.owners,
            self._dealer,
            self._settings.join,
        )

    @property
    def _owners_of_columns(self) -> Ints:
        """(partners' columns,): the owner of each column that comes through the join."""
        places = self._sizes.layout.places
        return np.array([places[column][0] for column in self._sizes.partners_columns], np.int64)

    def _rows_of(self, ids: Ids) -> Ints:
        """Return each ID's place among the label owner's rows, or `ABSENT`.

        Without that owner's tokens, a place is estimated from the size of the ID's token.
        """
        if self._dealer in self._traffic:
            return self._coalition.places_at(self._dealer, ids)
        rows = self._sizes.rows
        fractions = self._coalition.tokens_of(ids)[:, 0] / 2.0**64
        return np.asarray((fractions * rows).astype(np.int64).clip(max=rows - 1))

    @cached_property
    def _joins(self) -> list[Joined]:
        return [self._join_at(seat) for seat in self._seats]

    @cached_property
    def _joined_bins(self) -> Ints:
        """(rows, partners' columns). The label owner alone has no m, and reads the padded bins."""
        if self._seats == [Seat.DEALER]:
            return np.column_stack(self._padded_bins)
        return _unmasked([joined.bins for joined in self._joins])

    @cached_property
    def _joined_matches(self) -> Flags:
        """(joins, rows): whether each row matched."""
        return _unmasked([joined.matches for joined in self._joins]).astype(bool)

    def _join_at(self, seat: Seat) -> Joined:
        """Replay the join in one of the coalition's seats."""
        if seat is Seat.COORDINATOR:
            return self._coordinators_join(*self._coordinators_inputs())
        owner = self._dealer if seat is Seat.DEALER else self._evaluator
        other = self._evaluator if seat is Seat.DEALER else self._dealer
        lines = {Seat.COORDINATOR: recorded_line(self._traffic[owner].to_owner)}
        shared = masks_under(self._coalition.keyrings[owner].pairs[other])
        if seat is Seat.DEALER:
            streams = {Seat.COORDINATOR: Stream(self._seed_of(owner)), Seat.PARTNER: shared}
            padded = Private.here(LabelOwner, self._padded_bins)
        else:
            streams = {Seat.DEALER: shared}
            padded = Private.elsewhere(LabelOwner)
        unknown = Private.elsewhere(Coordinator)
        is_left = self._coalition.terms.is_left_join
        return join(Replayed(seat, lines, streams), self._sizes, is_left, padded, unknown, unknown)

    def _coordinators_join(self, pads: Sequence[Ints], matches: Flags) -> Joined:
        lines = {
            Seat.DEALER: recorded_line(self._traffic[self._dealer].from_owner),
            Seat.PARTNER: recorded_line(self._traffic[self._evaluator].from_owner),
        }
        return join(
            Replayed(Seat.COORDINATOR, lines, {Seat.DEALER: Stream(self._seed_of(self._dealer))}),
            self._sizes,
            self._coalition.terms.is_left_join,
            Private.elsewhere(LabelOwner),
            Private.here(Coordinator, pads),
            Private.here(Coordinator, matches),
        )

    def _coordinators_inputs(self) -> tuple[list[Ints], Flags]:
        """Return each partner column's (rows,) pads, and the (joins, rows) matches."""
        pads = []
        matches = []
        for partner, positions in self._positions.items():
            real_positions, partners_pads = self._disguise_of(partner)
            pads += [pad[positions] for pad in partners_pads]
            matches.append(np.isin(positions, real_positions))
        return pads, np.array(matches[: self._sizes.joins])

    def _whole_table(self, partner: int) -> Ints:
        """Return the (rows, columns) bins of all a partner's rows, in the order of their tokens."""
        positions, pads = self._disguise_of(partner)
        columns = [
            (_padded_at(padded, positions) - pad[positions]) % modulus
            for padded, pad, modulus in zip(
                self._padded_tables[partner], pads, self._moduli_of(partner), strict=True
            )
        ]
        return np.reshape(columns, (len(columns), len(positions))).T

    def _disguise_of(self, partner: int) -> tuple[Ints, list[Ints]]:
        """Return where a partner's rows lie in its shuffled table, and each column's pad."""
        rows = len(self._coalition.tokens_from(partner))
        disguise = Disguise(self._seed_of(partner), rows, self._sizes.rows)
        pads = [disguise.pad(*numbered) for numbered in enumerate(self._moduli_of(partner))]
        return disguise.positions(np.arange(rows), np.zeros(rows, np.int64)), pads

    @cached_property
    def _positions(self) -> dict[int, Ints]:
        """By partner, where each of the label owner's rows lies in that partner's table."""
        messages = of_kind(Positions, self._traffic[self._dealer].to_owner)
        return {
            partner: convert.read_numbers(message.positions, None)
            for partner, message in zip(self._coalition.partners, messages, strict=True)
        }

    @cached_property
    def _padded_tables(self) -> dict[int, list[Ints | None]]:
        """By partner, the padded columns that the label owner unseals. One of one bin is None."""
        view = self._coalition.members[self._dealer]
        unsealed = iter(of_kind(PaddedColumn, view.opened(view.received)))
        tables: dict[int, list[Ints | None]] = {partner: [] for partner in self._coalition.partners}
        for column in self._sizes.partners_columns:
            partner, _ = self._sizes.layout.places[column]
            if self._sizes.shapes[column].bins > 1:
                tables[partner].append(np.frombuffer(next(unsealed).bins, "<u2"))
            else:
                tables[partner].append(None)
        return tables

    @property
    def _padded_bins(self) -> list[Ints]:
        """Each partner column's (rows,) padded bins, at the positions of the label owner's rows."""
        return [
            _padded_at(column, positions)
            for partner, positions in self._positions.items()
            for column in self._padded_tables[partner]
        ]

    def _moduli_of(self, partner: int) -> list[int]:
        shapes = zip(self._sizes.shapes, self._sizes.layout.places, strict=True)
        return [shape.modulus for shape, (owner, _) in shapes if owner == partner]

    def _seed_of(self, owner: int) -> Secret:
        return Secret(of_kind(Matched, self._traffic[owner].to_owner)[0].seed)


def _padded_at(column: Ints | None, positions: Ints) -> Ints:
    """Return a padded column's bins at these positions. A column of one bin is never sent."""
    if column is None:
        return np.zeros(len(positions), np.int64)
    return np.asarray(column[positions], np.int64)


def _unmasked(parts: Sequence[Masked]) -> Ints:
    """Subtract from m all the masks among some parties' parts of one secret."""
    ring = parts[0].ring
    m = next((part.m for part in parts if part.m is not None), ring.zeros(parts[0].shape))
    # The dealer's mask is the sum of both evaluators'.
    masks = [part.mask for part in parts if part.party.is_dealer] or [part.mask for part in parts]
    return reduce(ring.subtract, masks, m)
