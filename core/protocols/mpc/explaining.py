"""Each row's contributions, under masks. core/model/explanations.py is the clear form."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from vertree.core.crypto.masked.bits import as_number, times_bit
from vertree.core.crypto.masked.comparison import widened
from vertree.core.crypto.masked.factors import CoordinatorsFactor, Factor, MaskedFactor
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.products import word_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED, WORD32, WORD64, Ring
from vertree.core.crypto.masked.values import Masked, Shares, stack
from vertree.core.model.explanations import (
    Groupings,
    NodeScores,
    PartnersNames,
    along_paths,
    leaf_contributions,
    reasons_in,
)
from vertree.core.model.parts import CoordinatorPart
from vertree.core.protocols.chunks import chunks
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.forest import Forest
from vertree.core.system.arrays import Ints
from vertree.core.system.threads import Threads
from vertree.core.tree.tree import Shape

WIDENABLE = 2**30
"""A number in `WORD32` that is smaller than this can be widened."""
_LEAVES_WORTH_WIDENING = 8
"""Widening a sum sends about as much as narrow words save on so many leaves."""


@dataclass(frozen=True)
class NamedReasons:
    """The names that the partners publish, as far as each of the three parties knows them."""

    count: int
    groupings: AtCoordinator[Groupings]
    names: AtLabelOwner[PartnersNames]


@dataclass(frozen=True)
class Contributions:
    """What every leaf adds to each reason. A row's sums are the product with its leaves' flags."""

    of_first_leaves: Masked
    """(1 + reasons, 1) in `WORD64`: the base and the contributions, of every tree's first leaf."""
    by_leaf: Factor
    """(1 + reasons, trees · other leaves): how each other leaf differs from its tree's first."""
    ring: Ring
    trees_in_run: int
    """The sums over so many trees can still be widened from the `ring`."""
    output: Masked | None = None
    """(outputs, 1) `PACKED`. If `by_leaf` has only one output's trees, this marks that output."""

    @classmethod
    def of_sealed(
        cls,
        party: Party,
        forest: Forest,
        reasons: int,
        whole: AtCoordinator[CoordinatorPart],
        groupings: AtCoordinator[Groupings],
        scores: AtCoordinator[NodeScores],
        output: AtCoordinator[int],
        outputs: int,
        largest_value: int,
    ) -> "Contributions":
        """Let the coordinator work them out, for the trees of one `output` of the `outputs`.

        No node's value is larger than `largest_value`.
        """

        def by_leaf(
            whole: CoordinatorPart, groupings: Groupings, scores: NodeScores, output: int
        ) -> Ints:
            framed = forest.framed(scores.shapes, leaf_contributions(whole, groupings, scores))
            if output:  # The start is in the first tree, which is not among this output's.
                framed[:, output, 0] += scores.start
            return np.ascontiguousarray(framed[:, output::outputs].T)

        # Each leaf's contribution adds or subtracts each value on its path at most once.
        largest_difference = 2 * (forest.depth + 1) * largest_value
        trees_in_run = (WIDENABLE - 1) // largest_difference
        rounds = forest.trees // outputs
        ring = WORD32
        if trees_in_run * forest.leaves < _LEAVES_WORTH_WIDENING * (1 + reasons):
            ring = WORD64
            trees_in_run = rounds
        table = whole.map(by_leaf, groupings, scores, output)
        firsts = table.map(lambda table: table[..., :1].sum(axis=1))
        others = table.map(lambda table: (table[..., 1:] - table[..., :1]).reshape(len(table), -1))
        of_first_leaves = Masked.from_coordinator(party, WORD64, (1 + reasons, 1), firsts)
        shape = 1 + reasons, rounds * (forest.leaves - 1)
        factor = CoordinatorsFactor.of(party, ring, shape, others)
        chosen = None
        if outputs > 1:
            marks = output.map(lambda output: np.arange(outputs)[:, None] == output)
            chosen = Masked.from_coordinator(party, PACKED, (outputs, 1), marks)
        return cls(of_first_leaves, factor, ring, trees_in_run, chosen)

    @classmethod
    def of_unsealed(
        cls,
        party: Party,
        forest: Forest,
        reasons: int,
        whole: AtCoordinator[CoordinatorPart],
        groupings: AtCoordinator[Groupings],
        scores: AtLabelOwner[NodeScores],
    ) -> "Contributions":
        """Work them out under masks, where the label owner has the values."""
        table = _masked_by_leaf(party, forest, reasons, whole, groupings, scores)
        others = (table[..., 1:] - table[..., :1]).reshape(len(table), -1)
        return cls(table[..., :1].sum(axis=1), MaskedFactor(others), WORD64, forest.trees)

    def of_rows(self, members: Masked, rows: int) -> Masked:
        """From the (leaves, trees, bytes) leaf members, return (1 + reasons, rows) in `WORD64`."""
        members = members[1:]
        leaves, _, octets = members.shape
        if self.output is not None:
            by_output = members.reshape(leaves, -1, len(self.output), octets)
            members = (by_output & self.output).sum(axis=2).masked()
        flags = members.transpose(1, 0, 2).reshape(-1, octets)
        runs = chunks(len(flags), self.trees_in_run * leaves)
        sums = stack([self._sum_over(run, flags, rows) for run in runs])
        return widened(sums.masked(), WORD64).sum(axis=0) + self.of_first_leaves

    def _sum_over(self, run: slice, flags: Masked, rows: int) -> Shares:
        """Add up what this `run` of the (trees · leaves, bytes) `flags` gives each row."""
        times = partial(word_product, threads=Threads(1))
        step = 8 * max(1, self.by_leaf.elements_at_once // (8 * rows))  # The kernel takes eights.
        terms = (
            self.by_leaf[:, piece].product(as_number(flags[piece].unpacked(rows), self.ring), times)
            for piece in chunks(run.stop, step, first=run.start)
        )
        return reduce(operator.add, terms)


def _masked_by_leaf(
    party: Party,
    forest: Forest,
    reasons: int,
    whole: AtCoordinator[CoordinatorPart],
    groupings: AtCoordinator[Groupings],
    scores: AtLabelOwner[NodeScores],
) -> Masked:
    """Return (1 + reasons, trees, leaves): the part of the base, and then each contribution.

    The label owner puts in each node's step, and the coordinator the reason that it is for.
    """
    frame = forest.frame
    shape = len(frame), forest.trees

    def framed(shapes: Sequence[Shape], by_tree: Sequence[Ints]) -> Ints:
        by_node = np.zeros(shape, np.int64)
        for tree, (nodes, values) in enumerate(zip(shapes, by_tree, strict=True)):
            by_node[frames.nodes_in(frame, nodes), tree] = values
        return by_node

    def is_for(whole: CoordinatorPart, groupings: Groupings) -> Ints:
        by_node = framed([tree.shape for tree in whole.trees], reasons_in(whole, groupings))
        return np.asarray(by_node == np.arange(1 + reasons)[:, None, None])

    known = scores.map(lambda scores: framed(scores.shapes, scores.steps()))
    steps = Shares.known_to(party, WORD64, shape, known).masked()
    by_reason = whole.map(is_for, groupings)
    flags = Masked.from_coordinator(party, FLAGS, (1 + reasons, *shape), by_reason)
    by_node = times_bit(flags, steps).masked().transpose(1, 0, 2)
    return by_node.map(lambda terms: along_paths(frame, terms)).transpose(1, 2, 0)
