"""Each leaf's contributions, under masks. core/model/explanations.py is the clear form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, Private
from vertree.core.crypto.masked.rings import FLAGS, WORD64
from vertree.core.crypto.masked.values import Masked, Shares
from vertree.core.model.explanations import (
    Groupings,
    NodeScores,
    PartnersNames,
    along_paths,
    reasons_in,
)
from vertree.core.model.parts import CoordinatorPart
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.forest import Forest
from vertree.core.system.arrays import Ints
from vertree.core.tree.tree import Shape


@dataclass(frozen=True)
class NamedReasons:
    """The names that the partners publish, as far as each of the three parties knows them."""

    count: int
    groupings: AtCoordinator[Groupings]
    names: AtLabelOwner[PartnersNames]


def contributions_by_leaf(
    party: Party,
    forest: Forest,
    reasons: int,
    whole: AtCoordinator[CoordinatorPart],
    groupings: AtCoordinator[Groupings],
    scores: Private[Any, NodeScores],
) -> Masked:
    """Return (1 + reasons, leaves, trees): the part of the base, and then each contribution.

    Whoever has the values puts in each node's step, and the coordinator the reason that it is for.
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
    return by_node.map(lambda terms: along_paths(frame, terms)).transpose(1, 0, 2)
