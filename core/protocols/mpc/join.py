"""The hidden join, after which the three hold the partners' bins of the label owner's rows.

A partner adds a blank row for each of the label owner's, shuffles and pads its table under a seed
that it shares with the coordinator, and seals it to the label owner. The coordinator, which matched
the tokens, names a position for each of the label owner's rows: its match, or its own blank. To the
label owner those are distinct random positions of random bins, and a partner hears nothing.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import (
    AtCoordinator,
    AtLabelOwner,
    Coordinator,
    Private,
)
from vertree.core.crypto.masked.rings import FLAGS, Elements
from vertree.core.crypto.masked.values import Masked, Shares, concatenate
from vertree.core.crypto.randomness import Randomness
from vertree.core.crypto.secret import Secret
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.mpc.disclosures import SAMPLE
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.histogram import ColumnShape

_UNKNOWN = Private.elsewhere(Coordinator)


@dataclass(frozen=True)
class HandedColumn:
    """One of a partner's columns, before it is handed in."""

    bins: Ints
    """(rows,): the partner's rows come in the order of their tokens."""
    shape: ColumnShape
    blank: int
    """The bin of a row that the partner lacks."""


class Disguise:
    """The shuffle and the pads of one partner's table, which it and the coordinator draw alike."""

    def __init__(self, seed: Secret, rows: int, blanks: int) -> None:
        self._randomness = Randomness(seed)
        self._rows = rows
        self._size = rows + blanks
        self._positions = self._randomness.draw("shuffle").permutation(self._size)

    def padded(self, number: int, column: HandedColumn) -> Ints:
        """At the partner: shuffle and pad its column of this number, for the label owner."""
        modulus = column.shape.modulus
        shuffled = np.full(self._size, column.blank, "<u2")
        shuffled[self._positions[: self._rows]] = column.bins
        return np.asarray((shuffled + self.pad(number, modulus)) % modulus, "<u2")

    def positions(self, matches: Ints, numbers: Ints | None = None) -> Ints:
        """At the coordinator: name a position for each label owner's row, by its match or `ABSENT`.

        Each ID has a blank of its own. `numbers` says which, or else its place among the rows does.
        """
        blanks = self._rows + (np.arange(len(matches)) if numbers is None else numbers)
        return np.asarray(self._positions[np.where(matches == ABSENT, blanks, matches)])

    def pad(self, column: int, modulus: int) -> Ints:
        """Draw a column's pad: a number below `modulus` for each position."""
        return self._randomness.draw("pad", column).below(modulus, self._size)


@dataclass(frozen=True)
class Joined:
    """The partners' side of the label owner's rows."""

    sizes: Sizes
    bins: Masked
    """(rows, partners' columns), each modulo its shape's `modulus`."""
    matches: Masked
    """(joins, rows) `FLAGS`."""
    kept: Masked
    """(rows,) `FLAGS`: the rows that the join keeps."""
    is_kept: AtCoordinator[Flags] = _UNKNOWN
    """The same (rows,) flags in the clear, for as long as the rows have their first order."""

    @property
    def party(self) -> Party:
        """The party whose view this is."""
        return self.bins.party

    def of_partners(self, partners: Collection[int]) -> "Joined":
        """Leave out the other partners' columns. Those that stay are numbered anew."""
        layout = self.sizes.layout
        columns = layout.columns_with(partners)
        if len(columns) == len(self.sizes.shapes):
            return self
        counts = tuple(
            count if owner == layout.label_owner or owner in partners else 0
            for owner, count in enumerate(layout.column_counts)
        )
        shapes = tuple(self.sizes.shapes[column] for column in columns)
        sizes = replace(self.sizes, shapes=shapes, layout=replace(layout, column_counts=counts))
        stays = np.isin(self.sizes.partners_columns, columns)
        bins = self.bins.map(lambda bins: bins[:, stays], sizes.joined_ring)
        return replace(self, sizes=sizes, bins=bins)

    def sampled(
        self, is_taken: AtLabelOwner[Flags], count: int
    ) -> tuple["Joined", AtLabelOwner[Ints]]:
        """Return the `count` rows that the label owner marks, and their (count,) former places.

        Nobody else learns which they are. The two owners shuffle all the rows alike, and the
        partner passes its m to the coordinator under a pad. The coordinator is told which places of
        that order to keep. The kept rows get fresh masks, or the partner would know them by m.
        """
        party = self.party
        rows = self.sizes.rows
        order = party.hidden_order(rows)
        marks = is_taken.map(lambda is_taken: is_taken[order])
        told = Masked.from_label_owner(party, FLAGS, (rows,), marks).reveal(SAMPLE)

        def by_row(values: Masked) -> Masked:
            ring = values.ring
            kept: list[Elements] = []
            for block in blocks(*values.shape):
                padded = party.passed_on(ring, values.half()[order[block]])
                kept += (padded[at.value[block] != 0] for at in (told, marks) if at.is_here)

            def term_of(places: Private[Any, Any]) -> Shares:
                half = places.map(lambda _: np.concatenate(kept))
                return Shares.known_to(party, ring, (count, values.shape[1]), half)

            return (term_of(told) - term_of(marks)).masked()

        sample = self._rearranged(by_row)
        sizes = replace(self.sizes, rows=count)
        return replace(sample, sizes=sizes), marks.map(lambda marks: order[marks])

    def reordered(
        self, at_coordinator: AtCoordinator[Ints], at_label_owner: AtLabelOwner[Ints]
    ) -> "Joined":
        """Put the rows in a (rows,) order that those two both know, and the third does not.

        Of each secret m − λ, the coordinator rearranges m and the label owner λ. The result gets
        fresh masks, or the other evaluator would find each row again by its m.
        """

        def of_block(values: Masked, rows: slice) -> Masked:
            shape = rows.stop - rows.start, values.shape[1]

            def term_of(order: Private[Any, Ints]) -> Shares:
                taken = order.map(lambda order: values.half()[order[rows]])
                return Shares.known_to(self.party, values.ring, shape, taken)

            return (term_of(at_coordinator) - term_of(at_label_owner)).masked()

        def by_row(values: Masked) -> Masked:
            return concatenate([of_block(values, rows) for rows in blocks(*values.shape)])

        return self._rearranged(by_row)

    def _rearranged(self, by_row: Callable[[Masked], Masked]) -> "Joined":
        """Apply a step on (rows, …) values to the bins and to the flags."""
        flags = concatenate([self.kept[None], self.matches]).transpose(1, 0)
        flags = by_row(flags).transpose(1, 0)
        return Joined(self.sizes, by_row(self.bins), matches=flags[1:], kept=flags[0])


def join(
    party: Party,
    sizes: Sizes,
    is_left: bool,
    padded_bins: AtLabelOwner[Sequence[Ints]],
    pads: AtCoordinator[Sequence[Ints]],
    matches: AtCoordinator[Flags],
) -> Joined:
    """Take the pads off under masks. The `matches` are (joins, rows).

    `padded_bins` and `pads` hold, for each partner's column, what lies at the rows' positions.
    """
    ring = sizes.joined_ring
    width = len(sizes.partners_columns)

    def shares_of(columns: Private[Any, Sequence[Ints]], rows: slice) -> Shares:
        shape = rows.stop - rows.start, width
        table = columns.map(
            lambda columns: np.reshape([bins[rows] for bins in columns], shape[::-1]).T
        )
        return Shares.known_to(party, ring, shape, table)

    def unpadded(rows: slice) -> Masked:
        return (shares_of(padded_bins, rows) - shares_of(pads, rows)).masked()

    found = Masked.from_coordinator(party, FLAGS, (sizes.joins, sizes.rows), matches)
    kept = Masked.public(party, FLAGS, np.ones(sizes.rows)) if is_left else found[0]
    # Drawing the masks takes several times their room, so a large table goes in blocks.
    by_block = [*blocks(sizes.rows, width)] or [slice(0, 0)]
    is_kept = matches.map(lambda matches: matches[0] | is_left)
    return Joined(sizes, concatenate([*map(unpadded, by_block)]), found, kept, is_kept)
