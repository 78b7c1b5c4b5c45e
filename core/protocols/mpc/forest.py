"""A stored model's trees, ready to send any rows down all of them at once.

The owners bring their rows' bins, as in training, and the coordinator puts in the splits.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from vertree.core.crypto.masked.factors import CoordinatorsFactor, Factor, MaskedFactor
from vertree.core.crypto.masked.gates import all_of
from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.products import bit_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED, Elements
from vertree.core.crypto.masked.values import Masked, concatenate
from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.core.model.sealed import splits_in_bins
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.disclosures import FRAME
from vertree.core.protocols.mpc.levels import leaves_of, siblings
from vertree.core.protocols.mpc.matrix import packed_columns
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Ints
from vertree.core.system.memory import require_memory
from vertree.core.system.progress import Progress, in_per_cent
from vertree.core.tree.tree import Shape, Split

_TEST_BYTES_AT_ONCE = 2**15
_BITS_WORTH_THE_TRIPS = 2**19


class Forest:
    """The trees all lie within one frame."""

    def __init__(
        self,
        party: Party,
        sizes: Sizes,
        whole: AtCoordinator[CoordinatorPart],
        unsealed: AtLabelOwner[OwnerPart] | None,
    ) -> None:
        """A model of format 2 is not sealed, and only its label owner can apply its own splits."""
        self._party = party
        self._places = Places(sizes)
        self._own_columns = sizes.label_owners_columns
        self.frame, self.trees = party.announce(
            FRAME, tuple[tuple[int, ...], int], whole.map(frame_of)
        )
        self.leaves = self.frame.count(0)
        self.depth = frames.depth_of(self.frame)
        shape = (self.leaves - 1) * self.trees, self._places.count
        require_memory(8 * math.prod(shape), "the model has too many deep trees to apply under mpc")

        def coordinators(whole: CoordinatorPart) -> Ints:
            trees = [(tree.shape, tree.splits) for tree in whole.trees]
            return self._selected(trees, () if unsealed is None else self._own_columns)

        self._selections: Factor
        """(inner nodes · trees, places) `FLAGS`."""
        if unsealed is None:
            self._selections = CoordinatorsFactor.of(party, FLAGS, shape, whole.map(coordinators))
        else:
            # Both parties send every row left where they have no split, and that must count once.
            everyone = np.arange(self._places.count) == 0
            trees = unsealed.map(lambda part: splits_in_bins(part, self._own_columns.start))
            selected = trees.map(lambda trees: self._selected(trees, ()) - everyone)
            self._selections = MaskedFactor(
                Masked.from_coordinator(party, FLAGS, shape, whole.map(coordinators))
                + Masked.from_label_owner(party, FLAGS, shape, selected)
            )

    def leaves_by_block(
        self, partners_bins: Masked, own_bins: AtLabelOwner[Ints], progress: Progress
    ) -> Iterator[tuple[int, Masked]]:
        """For each block of rows, yield their number and the (leaves, trees, bytes) of each leaf.

        The label owner's bins are (columns, rows), and the partners' come from the join.
        """
        leaves = self.leaves * self.trees
        title = f"sorting {len(partners_bins):,} rows into {leaves:,} leaves"
        by_block = blocks(len(partners_bins), self._places.count // 4 + leaves // 8)
        for rows in in_per_cent(by_block, progress, title):
            count = rows.stop - rows.start
            everyone = Masked.public(self._party, FLAGS, np.ones((count, 1))).shares()
            partners = one_hot(partners_bins[rows], FLAGS)
            label_owners = self._places.label_owners_one_hot(self._party, FLAGS, own_bins, rows)
            flags = concatenate([everyone, partners, label_owners.shares()], axis=1)
            planes = flags.map(packed_columns, PACKED)
            tests = self._selections.product(planes, _tests).masked()
            by_node = tests.reshape(self.leaves - 1, self.trees, planes.shape[1])
            yield count, self._leaves_of(by_node, count)

    def framed(self, shapes: Sequence[Shape], by_leaf: Sequence[Ints]) -> Ints:
        """Move each tree's (its leaves, …) numbers into one array of (leaves, trees, …)."""
        by_tree = zip(shapes, by_leaf, strict=True)
        return np.stack([frames.at_leaves(self.frame, *tree) for tree in by_tree], axis=1)

    def _leaves_of(self, tests: Masked, rows: int) -> Masked:
        """Turn (inner nodes, trees, bytes) tests into (leaves, trees, bytes) members.

        Going down by levels takes a trip for each. For a few rows it is quicker to put each whole
        path through one gate, though what is dealt for a gate doubles with each level.
        """
        gates = self.leaves * self.trees * rows
        if self.depth <= 2 or gates << self.depth > _BITS_WORTH_THE_TRIPS:
            return leaves_of(self.frame, tests)
        goes_left = tests.unpacked(rows)
        by_child = siblings(Masked.public(self._party, FLAGS, np.ones(goes_left.shape)), goes_left)
        return all_of(by_child[frames.paths(self.frame) - 1]).packed()

    def _selected(
        self, trees: Sequence[tuple[Shape, Sequence[Split | None]]], left_out: Sequence[int]
    ) -> Ints:
        """Return (inner nodes · trees, places) selections, without the columns `left_out`."""
        by_tree = [
            self._places.selections(
                [
                    None if split is None or split.route.column in left_out else split
                    for split in frames.at_inner_nodes(self.frame, shape, splits)
                ]
            )
            for shape, splits in trees
        ]
        return np.stack(by_tree, axis=1).reshape(-1, self._places.count)


def _tests(selections: Elements, planes: Elements) -> Elements:
    """Give `bit_product` of (tests, places) and (places, bytes), in parts that fit the cache."""
    step = max(1, _TEST_BYTES_AT_ONCE // planes.shape[1])
    parts = np.split(selections, range(step, len(selections), step))
    return np.concatenate([bit_product(part, planes) for part in parts])


def frame_of(whole: CoordinatorPart) -> tuple[tuple[int, ...], int]:
    """Return the frame of a model's trees, and their number."""
    max_depth = whole.settings.tree.model_dump()["max_depth"]
    levels = max_depth if whole.is_boosted else frames.hidden_levels(max_depth)
    return frames.around(whole.trees[0].shape, levels), len(whole.trees)
