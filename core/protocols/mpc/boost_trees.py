"""Growing one round's trees together. Each is complete, so that its shape stays hidden."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.private import AtCoordinator, gathered
from vertree.core.crypto.masked.rings import FLAGS
from vertree.core.crypto.masked.values import Masked, Shares
from vertree.core.fit.training import NumberedRound
from vertree.core.model.parts import NumberedTree
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.boost_splits import GradientSearch
from vertree.core.protocols.mpc.levels import Level, children_of, leaves_of, siblings
from vertree.core.protocols.mpc.submatrix import Submatrix
from vertree.core.system.arrays import Ints
from vertree.core.tree.tree import Split


@dataclass(frozen=True)
class GradedRound:
    """All that the coordinator learns in a round."""

    trees: NumberedRound
    values: tuple[tuple[int, ...], ...]
    """By tree and node."""


@dataclass(frozen=True)
class CompleteTrees:
    """A tree for each output. Where one has stopped splitting, all rows go left."""

    trees: AtCoordinator[NumberedRound]
    members: Masked
    """(trees, leaves, bytes) `PACKED`: the rows in each leaf."""
    leaf_sums: Masked
    """(trees, statistics, leaves): the sums of each leaf's training rows."""


def grow_complete(
    matrix: Submatrix,
    search: GradientSearch,
    statistics: Shares,
    sample: Sequence[slice],
    depth: int,
) -> CompleteTrees:
    """Grow trees of this depth, from the (trees, statistics, rows) of the `sample`'s rows."""
    places = matrix.places
    trees = len(statistics)
    level = Level.of_roots(matrix, statistics, sample)
    wide_sums = search.widened(level.sums)
    by_level = []
    for children_depth in range(1, depth + 1):
        nodes = len(level.members)
        by_level.append(search.splits(level.sums, wide_sums))
        selections = Masked.from_coordinator(
            statistics.party,
            matrix.ring,
            (nodes * trees, places.count),
            by_level[-1].map(places.selections),
        ).reshape(nodes, trees, -1)
        tests = matrix.goes_left(selections.narrowed(FLAGS))
        # A root holds every row, so its left child's rows are just those that pass its test.
        children = (children_of if nodes > 1 else siblings)(level.members, tests)
        if children_depth < depth:
            level = level.below(np.arange(nodes), children)
            wide_sums = siblings(wide_sums, search.widened(level.sums[::2]))
    # The last level's histograms hold the leaves' sums already.
    sums = level.sums
    left_sums = (sums * selections[:, :, None]).sum(axis=3).masked()
    numbered = gathered(by_level).map(lambda splits: _numbered(splits, trees))
    leaf_sums = siblings(sums[..., 0], left_sums)
    return CompleteTrees(numbered, children.transpose(1, 0, 2), leaf_sums.transpose(1, 2, 0))


def members_of(
    matrix: Submatrix, trees: AtCoordinator[NumberedRound], outputs: int, depth: int
) -> Masked:
    """Send the rows down a round's finished trees, into what `CompleteTrees.members` holds."""
    frame = frames.complete(depth)

    def selections(trees: NumberedRound) -> Ints:
        framed = (frames.at_inner_nodes(frame, tree.shape, tree.splits) for tree in trees)
        return np.stack([*map(matrix.places.selections, framed)], axis=1)

    shape = (1 << depth) - 1, outputs, matrix.places.count
    masked = Masked.from_coordinator(matrix.planes.party, FLAGS, shape, trees.map(selections))
    return leaves_of(frame, matrix.goes_left(masked)).transpose(1, 0, 2)


def _numbered(by_level: list[list[Split | None]], trees: int) -> NumberedRound:
    """Sort the splits into their trees. Each level lists a node's split in every tree in turn."""
    splits = [split for level in by_level for split in level]
    return tuple(_within_frame(splits[tree::trees]) for tree in range(trees))


def _within_frame(splits: list[Split | None]) -> NumberedTree:
    """Make a tree from the splits of a complete tree's inner nodes."""
    shape = frames.shape_within([split is not None for split in splits])
    nodes = frames.nodes_in(frames.complete(len(splits).bit_length()), shape)
    kept = (splits[node] if children else None for node, children in zip(nodes, shape, strict=True))
    return NumberedTree(shape=shape, splits=tuple(kept))
