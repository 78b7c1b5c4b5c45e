"""CART's best split of each node, as core/tree/splitting.py finds it in the clear.

There, empty bins are left out. Here nobody knows which they are, so each candidate has a *witness*:
a number of rows that is 0 just if the plain search would not have tried it at this place.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.bits import as_number, times_bit
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.rings import FLAGS
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.protocols.mpc.choosing import (
    NO_SPLIT,
    WORDS_PER_CANDIDATE,
    both_sides,
    merits_of,
    winners,
)
from vertree.core.protocols.mpc.disclosures import NODE_TOTALS, OCCUPIED, WINNER
from vertree.core.protocols.mpc.places import Listing, Places
from vertree.core.protocols.mpc.sizes import Bounds, Sizes, blocks
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.candidates import Decision, decision_of
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.learners import Learner
from vertree.core.tree.splitting import MAX_EXHAUSTIVE, subsets_without_last
from vertree.core.tree.tree import Node


def words_per_node(sizes: Sizes) -> int:
    """About how many words the search of one node works on."""
    orderings, words = sizes.task.classes or 1, 0
    for shape in sizes.shapes:
        if shape.ordered or shape.missing <= MAX_EXHAUSTIVE:
            words += (2 * shape.bins if shape.ordered else 2**shape.missing) * (orderings + 1)
        else:
            words += orderings * shape.bins * (orderings + 1 + shape.bins // 2)
    return words * WORDS_PER_CANDIDATE // 2


@dataclass(frozen=True)
class SplitSearch:
    """For one tree. Sums have their statistics along the first axis, as in the clear."""

    sizes: Sizes
    places: Places
    bounds: Bounds
    class_weights: Masked | None
    """(classes, 1, 1), in the ring of the merits."""
    learner: Learner
    """Only the coordinator has it."""

    def decisions(self, sums: Masked, nodes: Sequence[Node]) -> list[Decision | None]:
        """At the coordinator. Only it has the `nodes` of the (statistics, nodes, places)."""
        if not self.places.alike:
            return [None] * len(nodes)
        batches = blocks(sums.shape[1], words_per_node(self.sizes), multiple=1)
        return [own for batch in batches for own in self._decide(sums[:, batch], nodes[batch])]

    def _decide(self, sums: Masked, nodes: Sequence[Node]) -> list[Decision | None]:
        party, count, tables = sums.party, sums.shape[1], self.places.by_shape(sums)
        members = {
            shape: self._prefixes(table)
            for shape, table in tables.items()
            if not shape.ordered and shape.missing > MAX_EXHAUSTIVE
        }
        candidates = self.places.listing(
            [self._candidates(table, shape, members.get(shape)) for shape, table in tables.items()]
        )
        left, witness = candidates.values[:-1], candidates.values[-1]
        listed = concatenate([sums[..., :1], left], axis=2)
        # A closed node asks for more rows than there are, so the others cannot tell that it is.
        least = Masked.from_coordinator(party, sums.ring, (count, 1), lambda: self._least(nodes))
        margins = concatenate([both_sides(self._rows(listed)) - least, witness[None] - 1])
        best = winners(self._merits(listed), margins, None, self.bounds)

        is_best = Masked.from_coordinator(
            party, FLAGS, witness.shape, lambda: best[:, None] == np.arange(witness.shape[1])
        )
        left_totals = times_bit(is_best, left).sum(axis=2).masked().reveal(NODE_TOTALS)
        subsets = {
            shape: self._chosen_subset(
                own, is_best[:, np.isin(candidates.column, self.places.alike[shape])]
            )
            for shape, own in members.items()
        }
        bins = self.places.listing([self._rows(table) for table in tables.values()])
        occupied = self._occupied(bins, candidates, best)

        def decision(node: int) -> Decision:
            column, place = int(candidates.column[best[node]]), int(candidates.within[best[node]])
            shape, (seen, onwards) = (
                self.places.shapes[column],
                occupied[:, node, bins.column == column],
            )
            sides = np.stack(
                [left_totals[:, node], nodes[node].sums - left_totals[:, node]], axis=1
            )
            seen, cut = np.flatnonzero(seen), 0
            if shape.ordered:
                # The cut falls midway across the bins that hold none of the node's rows.
                (last, missing_left), following = divmod(place, 2), int(onwards.argmax())
                cut = (last + following - 1) // 2 if following else shape.missing - 1
                taken = np.full(len(seen), 1 - missing_left)
            else:
                subset = (
                    subsets[shape][node]
                    if shape in subsets
                    else subsets_without_last(shape.bins)[place]
                )
                taken = subset[seen] ^ subset[seen[0]]  # The first branch holds the lowest bin.
                sides = sides if subset[seen[0]] else sides[:, ::-1]
            return decision_of(column, shape, self.learner.objective, sides, cut, seen, taken)

        return [None if best[node] == NO_SPLIT else decision(node) for node in range(len(nodes))]

    def _least(self, nodes: Sequence[Node]) -> Ints:
        min_leaf, too_many = self.learner.settings.min_leaf, self.sizes.rows + 1
        return np.array([[min_leaf if self.learner.is_open(node) else too_many] for node in nodes])

    def _rows(self, sums: Masked) -> Masked:
        task = self.sizes.task
        return sums.sum(axis=0) if task.classes and not task.weighs_rows else sums[-1]

    def _terms_and_weight(self, sums: Masked) -> tuple[Masked, Masked]:
        """A group's merit is Σ terms² / weight, and its key in an ordering is a term / weight."""
        classes = self.sizes.task.classes
        return (sums[:classes], sums[:classes].sum(axis=0)) if classes else (sums[:1], sums[1])

    def _merits(self, listed: Masked) -> Shares:
        wide = widened(listed[: self.sizes.task.classes or 2], ring_for(self.bounds.lead))
        if self.class_weights is not None:
            wide = (wide * self.class_weights).masked()
        return merits_of(*map(both_sides, self._terms_and_weight(wide)))

    def _candidates(self, table: Masked, shape: ColumnShape, members: Masked | None) -> Masked:
        """From (statistics, nodes, columns, bins) to (statistics + 1, nodes, columns, candidates):
        each candidate's left sums, and then its witness."""
        if shape.ordered:  # At each cut the missing values go right, and then left.
            prefixes = table[..., :-1].cumsum(axis=3)
            left = stack([prefixes, prefixes + table[..., -1:]], axis=4).reshape(
                *table.shape[:3], -1
            )
            witness = self._rows(prefixes)[..., np.arange(shape.missing).repeat(2)]
        elif members is None:
            left = table @ subsets_without_last(shape.bins).T
            witness = self._rows(left)
        else:
            inside = as_number(members, table.ring).masked()
            left = inside.dot(table.transpose(1, 2, 3, 0)).masked().transpose(3, 0, 1, 2)
            witness = self._rows(table)[..., np.arange(members.shape[2]) % shape.bins]
        return concatenate([left, witness[None]])

    def _prefixes(self, table: Masked) -> Masked:
        """(nodes, columns, candidates, bins) `FLAGS`: for each ordering and bin, the bins up to it.

        Comparing all pairs takes the place of sorting. Equal keys go by bin.
        """
        bound, bins = self.bounds.sums * self.sizes.total_weight, np.arange(table.shape[3])
        terms, weight = self._terms_and_weight(widened(table, ring_for(bound)))
        low, high = np.triu_indices(len(bins), 1)
        lead = terms[..., high] * weight[..., low] - terms[..., low] * weight[..., high]
        pair = np.zeros((len(bins), len(bins)), np.intp)
        pair[low, high] = pair[high, low] = np.arange(len(low))
        # Bin j comes before bin i if the pair is in order and j < i, or swapped and j > i. Adding
        # a public 1 to a bit negates it, and puts each bin in its own prefix.
        is_swapped = is_negative(lead, bound)[..., pair].times(bins != bins[:, None])
        members = (is_swapped + (bins <= bins[:, None])).transpose(1, 2, 0, 3, 4)
        return members.reshape(*table.shape[1:3], -1, len(bins))

    def _chosen_subset(self, members: Masked, is_best: Masked) -> Ints:
        """At the coordinator, (nodes, bins): the winner's bins, or zeros if it is elsewhere."""
        # At most one candidate is the best, so the XOR over all of them is that one's bins.
        listed = members.reshape(*is_best.shape, -1)
        return (listed & is_best[..., None]).sum(axis=1).masked().reveal(WINNER)

    def _occupied(self, bins: Listing, candidates: Listing, best: Ints) -> Ints:
        """At the coordinator, (2, nodes, bins): just what a route holds. First, the winner's
        categories or missing bin that hold rows. Then the bins from its next occupied one on."""

        def asked() -> Flags:
            column, cut = candidates.column[best, None], candidates.within[best, None] // 2
            is_value = (
                np.array([own.missing * own.ordered for own in self.places.shapes])[bins.column]
                > bins.within
            )
            is_winners = (bins.column == column) & (best != NO_SPLIT)[:, None]
            return np.stack([is_winners & ~is_value, is_winners & is_value & (bins.within > cut)])

        questions = Masked.from_coordinator(
            bins.values.party, FLAGS, (2, *bins.values.shape), asked
        )
        # Only bins of one column are asked for, so the running sum stays 0 up to its next one.
        each, following = times_bit(questions, bins.values).masked()
        return is_negative(-stack([each, following.cumsum(axis=1)]), self.sizes.rows).reveal(
            OCCUPIED
        )
