"""CART's best split of each node, as core/tree/splitting.py finds it in the clear.

There, empty bins are left out. Here nobody knows which they are, so each candidate has a *witness*:
a number of rows that is 0 just if the plain search would not have tried it at this place.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.private import AtCoordinator, gathered
from vertree.core.crypto.masked.rings import FLAGS
from vertree.core.crypto.masked.values import Masked, concatenate, stack
from vertree.core.protocols.mpc.choosing import (
    NO_SPLIT,
    WORDS_PER_CANDIDATE,
    both_sides,
    winners_in,
)
from vertree.core.protocols.mpc.criteria import MaskedCriterion
from vertree.core.protocols.mpc.disclosures import NODE_TOTALS, OCCUPIED, WINNER
from vertree.core.protocols.mpc.places import Listing, Places
from vertree.core.protocols.mpc.prefixes import ComparedPrefixes, Prefixes, SortedPrefixes
from vertree.core.protocols.mpc.sizes import Bounds, Sizes, blocks
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.candidates import Decision, decision_of
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.learners import Learner
from vertree.core.tree.splitting import MAX_EXHAUSTIVE, subsets_without_last
from vertree.core.tree.tree import Node

_WORDS_PER_SORTED_BIN = 4


def words_per_node(sizes: Sizes, sorted_shapes: Container[ColumnShape] = ()) -> int:
    """Estimate how many words the search of one node works on, after any sorting of some bins."""
    orderings = sizes.label.classes or 1
    words = 0
    for shape in sizes.shapes:
        if shape.ordered or shape.missing <= MAX_EXHAUSTIVE:
            words += (2 * shape.bins if shape.ordered else 2**shape.missing) * (orderings + 1)
        else:
            pairs = 0 if shape in sorted_shapes else shape.bins // 2
            words += orderings * shape.bins * (orderings + 1 + pairs)
    return words * WORDS_PER_CANDIDATE // 2


@dataclass(frozen=True)
class SplitSearch:
    """The search for one tree. Sums have their statistics along the first axis, as in the clear."""

    sizes: Sizes
    places: Places
    bounds: Bounds
    criterion: MaskedCriterion
    learner: AtCoordinator[Learner]

    def decisions(
        self, sums: Masked, nodes: AtCoordinator[Sequence[Node]]
    ) -> AtCoordinator[list[Decision | None]]:
        """Decide on each of the `nodes`, from their (statistics, nodes, places) histograms."""
        if not self.places.alike:
            return nodes.map(lambda nodes: [None] * len(nodes))
        by_block = [
            decided
            for block in blocks(sums.shape[1], self._words_to_sort(), multiple=1)
            for decided in self._sort_and_decide(sums[:, block], nodes.map(itemgetter(block)))
        ]
        return gathered(by_block).map(lambda found: [choice for part in found for choice in part])

    @property
    def _lists_by_shape(self) -> dict[ColumnShape, int]:
        """How many orderings a node has in all the columns of each shape with many categories."""
        return {
            shape: len(columns) * (self.sizes.label.classes or 1)
            for shape, columns in self.places.alike.items()
            if not shape.ordered and shape.missing > MAX_EXHAUSTIVE
        }

    def _words_to_sort(self) -> int:
        """Estimate how many words the sorting of one node's bins works on."""
        bins = sum(shape.bins * lists for shape, lists in self._lists_by_shape.items())
        return bins * _WORDS_PER_SORTED_BIN

    def _sort_and_decide(
        self, sums: Masked, nodes: AtCoordinator[Sequence[Node]]
    ) -> Iterator[AtCoordinator[list[Decision | None]]]:
        """A sort takes many trips and little memory, so one serves several blocks of nodes."""
        count = sums.shape[1]
        sorts = {
            shape: SortedPrefixes.of(self.places.by_shape(sums)[shape], self.sizes, self.bounds)
            for shape, lists in self._lists_by_shape.items()
            if SortedPrefixes.are_cheaper(count * lists, shape.bins, len(sums))
        }
        for block in blocks(count, words_per_node(self.sizes, sorts), multiple=1):
            of_block = {shape: prefixes[block] for shape, prefixes in sorts.items()}
            yield self._decide(sums[:, block], nodes.map(itemgetter(block)), of_block)

    def _decide(
        self,
        sums: Masked,
        nodes: AtCoordinator[Sequence[Node]],
        sorts: Mapping[ColumnShape, Prefixes],
    ) -> AtCoordinator[list[Decision | None]]:
        party = sums.party
        tables = self.places.by_shape(sums)
        prefixes = {
            shape: sorts.get(shape) or ComparedPrefixes.of(tables[shape], self.sizes, self.bounds)
            for shape in self._lists_by_shape
        }
        candidates = self.places.listing(
            [self._candidates(table, shape, prefixes.get(shape)) for shape, table in tables.items()]
        )
        left = candidates.values[:-1]
        witness = candidates.values[-1]
        listed = concatenate([sums[..., :1], left], axis=2)
        fewest = nodes.map(self._least_rows, self.learner)
        least = Masked.from_coordinator(party, sums.ring, (sums.shape[1], 1), fewest)
        margins = concatenate([both_sides(self._rows(listed)) - least, witness[None] - 1])
        is_allowed = ~is_negative(margins, self.sizes.rows + 1)
        flags = self.criterion.best(listed, is_allowed)
        best = flags.reveal(WINNER).map(winners_in)

        marks = best.map(lambda best: best[:, None] == np.arange(witness.shape[1]))
        is_best = Masked.from_coordinator(party, FLAGS, witness.shape, marks)
        left_totals = times_bit(is_best, left).sum(axis=2).masked().reveal(NODE_TOTALS)
        subsets = {
            shape: of_shape.chosen(
                is_best[:, np.isin(candidates.column, self.places.alike[shape])]
            ).reveal(WINNER)
            for shape, of_shape in prefixes.items()
        }
        bins = self.places.listing([self._rows(table) for table in tables.values()])
        occupied = self._occupied(bins, candidates, best)

        def decision(number: int, node: Node, winner: int) -> Decision:
            column = int(candidates.column[winner])
            shape = self.places.shapes[column]
            place = int(candidates.within[winner])
            has_rows, from_next_occupied = occupied.value[:, number, bins.column == column]
            seen = np.flatnonzero(has_rows)
            left_sums = left_totals.value[:, number]
            sides = np.stack([left_sums, node.sums - left_sums], axis=1)
            cut = 0
            if shape.ordered:
                last, missing_left = divmod(place, 2)
                following = int(from_next_occupied.argmax())
                # The cut falls midway across the bins that hold none of the node's rows.
                cut = (last + following - 1) // 2 if following else shape.missing - 1
                taken = np.full(len(seen), 1 - missing_left)
            else:
                if shape in subsets:
                    subset = subsets[shape].value[number]
                else:
                    subset = subsets_without_last(shape.bins)[place]
                taken = subset[seen] ^ subset[seen[0]]  # The first branch holds the lowest bin.
                sides = sides if subset[seen[0]] else sides[:, ::-1]
            return decision_of(column, shape, self.learner.value.objective, sides, cut, seen, taken)

        def decisions(nodes: Sequence[Node], best: Ints) -> list[Decision | None]:
            return [
                None if winner == NO_SPLIT else decision(number, node, winner)
                for number, (node, winner) in enumerate(zip(nodes, best.tolist(), strict=True))
            ]

        return nodes.map(decisions, best)

    def _least_rows(self, nodes: Sequence[Node], learner: Learner) -> Ints:
        """A closed node asks for more rows than there are, so the others cannot tell that it is."""
        is_open = np.array([[learner.is_open(node)] for node in nodes])
        return np.where(is_open, learner.settings.min_leaf, self.sizes.rows + 1)

    def _rows(self, sums: Masked) -> Masked:
        label = self.sizes.label
        return sums.sum(axis=0) if label.classes and not label.weighs_rows else sums[-1]

    def _candidates(self, table: Masked, shape: ColumnShape, prefixes: Prefixes | None) -> Masked:
        """List each candidate's left sums, followed by its witness.

        `table` is (statistics, nodes, columns, bins), and the result (statistics + 1, nodes,
        columns, candidates).
        """
        if shape.ordered:  # At each cut the missing values go right, and then left.
            below = table[..., :-1].cumsum(axis=3)
            left = stack([below, below + table[..., -1:]], axis=4).reshape(*table.shape[:3], -1)
            witness = self._rows(below)[..., np.arange(shape.missing).repeat(2)]
        elif prefixes is None:
            left = table @ subsets_without_last(shape.bins).T
            witness = self._rows(left)
        else:
            left = prefixes.sums(table)
            witness = self._rows(table)[..., np.arange(left.shape[3]) % shape.bins]
        return concatenate([left, witness[None]])

    def _occupied(
        self, bins: Listing, candidates: Listing, best: AtCoordinator[Ints]
    ) -> AtCoordinator[Ints]:
        """Reveal just as much of the winning column's occupied bins as its route holds.

        The result is (2, nodes, bins). The first half marks the categories, or the missing bin,
        that hold rows. The second marks the bins from the next occupied one after the cut onwards.
        """
        values_in = np.array(
            [shape.missing if shape.ordered else 0 for shape in self.places.shapes]
        )
        is_value = bins.within < values_in[bins.column]

        def asked(best: Ints) -> Flags:
            is_winners = (bins.column == candidates.column[best, None]) & (best != NO_SPLIT)[
                :, None
            ]
            is_after_cut = bins.within > candidates.within[best, None] // 2
            return np.stack([is_winners & ~is_value, is_winners & is_value & is_after_cut])

        rows = bins.values
        questions = Masked.from_coordinator(rows.party, FLAGS, (2, *rows.shape), best.map(asked))
        # Only bins of one column are asked for, so the running sum stays 0 up to its next one.
        in_each, after_cut = times_bit(questions, rows).masked()
        counts = stack([in_each, after_cut.cumsum(axis=1)])
        return is_negative(-counts, self.sizes.rows).reveal(OCCUPIED)
