"""A stored model's trees, ready to send any rows down all of them at once.

The label owner knows its own splits, and so deals their tests. The coordinator puts in the others.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.rings import FLAGS
from vertree.core.crypto.masked.values import Masked, Shares
from vertree.core.model.parts import CoordinatorPart, OwnerPart, SplitTest
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.disclosures import SHAPE
from vertree.core.protocols.mpc.levels import leaves_of
from vertree.core.protocols.mpc.matrix import as_planes, goes_left
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.system.memory import require_memory
from vertree.core.system.progress import Progress, in_per_cent


class Forest:
    """The trees lie within one frame: a complete tree, or a single tree's own shape."""

    def __init__(
        self,
        party: Party,
        sizes: Sizes,
        whole: AtCoordinator[CoordinatorPart],
        part: AtLabelOwner[OwnerPart],
    ) -> None:
        self._party = party
        self._sizes = sizes
        self._places = Places(sizes)
        self._part = part
        self._frame, self.trees = party.announce(
            SHAPE, tuple[tuple[int, ...], int], whole.map(frame_of)
        )
        self.leaves = self._frame.count(0)
        self._inner_number = np.cumsum(np.array(self._frame) > 0) - 1
        shape = self.leaves - 1, self.trees, self._places.count
        require_memory(8 * math.prod(shape), "the model has too many deep trees to apply under mpc")
        self._selections = Masked.from_coordinator(party, FLAGS, shape, whole.map(self._selected))
        self._own = part.map(lambda part: _OwnTests(part, self._frame))

    def leaves_by_block(
        self, bins: Masked, values: AtLabelOwner[Floats], progress: Progress
    ) -> Iterator[tuple[int, Masked]]:
        """For each block of rows, their number and the (leaves · trees, bytes) rows of each leaf.

        `bins` are the partners', and the dealer has the `values` that `comparable_rows` gives.
        """
        leaves = self.leaves * self.trees
        title = f"sorting {len(bins):,} rows into {leaves:,} leaves"
        for rows in in_per_cent(
            blocks(len(bins), (self._places.count + leaves) // 4), progress, title
        ):
            shape = self.leaves - 1, self.trees, rows.stop - rows.start
            planes = as_planes([one_hot(bins[rows], FLAGS).masked()])
            own = Shares.known_to(
                self._party,
                FLAGS,
                shape,
                self._own.map(lambda tests, values: tests.go_left(values[:, rows], shape), values),
            )
            tests = (goes_left(self._selections, planes) + own.packed()).masked()
            yield shape[2], leaves_of(self._frame, tests).reshape(-1, planes.shape[1])

    def framed(self, values: Sequence[Ints]) -> Ints:
        """At the dealer, from each tree's (its leaves, …) values to (leaves · trees, …)."""
        framed = np.zeros((self.leaves, self.trees, *values[0].shape[1:]), np.int64)
        for number, (tree, own) in enumerate(zip(self._part.value.trees, values, strict=True)):
            framed[frames.leaves_in(self._frame, tree.shape), number] = own
        return framed.reshape(self.leaves * self.trees, *framed.shape[2:])

    def _selected(self, whole: CoordinatorPart) -> Ints:
        """(inner nodes, trees, places), and zeros where the label owner has the test."""
        selections = np.zeros((self.leaves - 1, self.trees, self._places.count), np.int8)
        selections[..., 0] = 1
        for number, tree in enumerate(whole.trees):
            for node, split in zip(
                frames.nodes_in(self._frame, tree.shape), tree.splits, strict=True
            ):
                if split:
                    is_dealt = split.route.column in self._sizes.label_owners_columns
                    selection = 0 if is_dealt else self._places.selections([split])[0]
                    selections[self._inner_number[node], number] = selection
        return selections


class _OwnTests:
    """All the label owner's tests side by side, so that a single row costs little."""

    def __init__(self, part: OwnerPart, frame: tuple[int, ...]) -> None:
        inner_number, names = np.cumsum(np.array(frame) > 0) - 1, list(part.columns)
        places, tests = [], list[SplitTest]()
        for number, tree in enumerate(part.trees):
            nodes = frames.nodes_in(frame, tree.shape)
            places += [(inner_number[nodes[node]], number) for node in tree.tests]
            tests += tree.tests.values()
        self._nodes, self._trees = np.array(places, np.intp).reshape(-1, 2).T
        self._columns = np.array([names.index(test.column) for test in tests], np.intp)
        self._has_bins = np.array([bool(part.columns[test.column].bins) for test in tests], np.bool)
        self._thresholds = np.array(
            [np.inf if test.threshold is None else test.threshold for test in tests]
        )
        self._is_left = np.array(
            [branch == 0 for test in tests for branch in test.branches], np.bool
        )
        self._starts = np.cumsum([0, *(len(test.branches) for test in tests)])[:-1]

    def go_left(self, values: Floats, shape: tuple[int, ...]) -> Flags:
        """(inner nodes, trees, rows), as `SplitTest.branches` says, and false at others' nodes."""
        own, left = values[self._columns], np.zeros(shape, bool)
        sides = np.where(np.isnan(own), 2, own > self._thresholds[:, None])
        outcomes = np.where(self._has_bins[:, None], own, sides).astype(np.intp)
        left[self._nodes, self._trees] = self._is_left[self._starts[:, None] + outcomes]
        return left


def frame_of(whole: CoordinatorPart) -> tuple[tuple[int, ...], int]:
    """With the number of trees."""
    if not whole.is_boosted:
        return whole.trees[0].shape, 1
    return frames.complete(whole.settings.tree.model_dump()["max_depth"]), len(whole.trees)
