"""How a single tree answers under masks. The coordinator's sums give every leaf's outcome."""

from functools import cached_property

import numpy as np

from vertree.core.assessment.held_out import ClassResults
from vertree.core.crypto.masked.bits import from_digits
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, Coordinator
from vertree.core.crypto.masked.rings import WORD32, WORD64, Ring
from vertree.core.crypto.masked.values import Masked
from vertree.core.errors import expect
from vertree.core.model.evaluation import LaterRows, tree_results
from vertree.core.model.explanations import TREE_UNIT
from vertree.core.model.kinds import SingleTree
from vertree.core.model.predictions import Answers, Question, positive_class
from vertree.core.protocols.mpc.disclosures import ANSWERS
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.levels import as_bits, bits_by_leaf
from vertree.core.protocols.mpc.measuring import Weights, class_rows
from vertree.core.protocols.mpc.prediction import Asker, Predictor, Reader, Tallier, reveal_kept
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.objectives import TARGET_TOP, whole_predictions

_FLOAT_BITS = 64


class TreePredictor(Predictor):
    """An answer is a string of bits: the class, and then any outcomes as the floats they are."""

    @cached_property
    def _kind(self) -> AtCoordinator[SingleTree]:
        return self._whole.map(SingleTree.of_coordinator)

    @property
    def _outputs(self) -> int:
        return 1

    @property
    def _largest_value(self) -> int:
        return round(1 / TREE_UNIT)

    @property
    def _class_bits(self) -> int:
        return self._classes.bit_length()

    def _reader(self, question: Question) -> Reader:
        floats = (self._classes or 1) if question.probabilities or not self._classes else 0

        def bits(tree: SingleTree, verdicts: Ints) -> Ints:
            octets = np.ascontiguousarray(tree.leaf_outcomes[:, :floats], "<f8").view(np.uint8)
            return np.hstack([as_bits(verdicts, self._class_bits), np.unpackbits(octets, axis=1)])

        by_leaf = self._kind.map(bits, self._verdicts(question))
        return self._picker(self._class_bits + _FLOAT_BITS * floats, by_leaf)

    def _answers(
        self, read: Masked, question: Question, joined: Joined, kept: AtLabelOwner[Flags]
    ) -> AtLabelOwner[Answers]:
        def answers(packed: Ints, kept: Flags, asker: Asker) -> Answers:
            by_row = np.unpackbits(packed.astype(np.uint8), axis=1, count=len(kept))[:, kept].T
            # Rows of one leaf have one answer, which need be read only once.
            octets = np.ascontiguousarray(np.packbits(by_row, axis=1))
            _, firsts, places = np.unique(
                octets.view(f"V{octets.shape[1]}")[:, 0], return_index=True, return_inverse=True
            )
            class_bits, float_bits = np.split(by_row[firsts], [self._class_bits], axis=1)
            verdicts = class_bits @ (1 << np.arange(self._class_bits))
            expect((verdicts < max(self._classes, 1)).all(), "the parts are not of one model")
            outcomes = np.ascontiguousarray(np.packbits(float_bits, axis=1)).view("<f8")
            return Answers.of_outcomes(question, asker.label, verdicts, outcomes).take(places)

        return reveal_kept(read, joined, ANSWERS).map(answers, kept, self._asker)

    def _predictions(self, joined: Joined, bins: AtLabelOwner[Ints]) -> Masked:
        by_leaf = self._kind.map(lambda tree: whole_predictions(tree.leaf_outcomes))
        return self._numbers(joined, bins, WORD64, TARGET_TOP, by_leaf)

    def _class_tallier(
        self,
        joined: Joined,
        question: Question,
        bins: AtLabelOwner[Ints],
        later: AtLabelOwner[LaterRows],
        weights: Weights,
    ) -> Tallier:
        truth = later.map(lambda later: later.truth)
        subsamples = later.map(lambda later: later.subsamples)
        numbers = self._kind.map(lambda tree: np.arange(len(tree.leaf_outcomes)))
        leaves = self._numbers(joined, bins, WORD32, self._forest.leaves, numbers)
        verdicts = self._verdicts(question)

        def tally(used: Masked) -> AtCoordinator[ClassResults]:
            rows = class_rows(leaves[None], truth, weights, subsamples, used, self._classes)
            return self._whole.map(tree_results, rows, verdicts)

        return tally

    def _verdicts(self, question: Question) -> AtCoordinator[Ints]:
        """Return each leaf's class. Under a threshold, the positive class is revealed first."""
        positive: AtCoordinator[int] = self._party.only_at(Coordinator, 0)
        if question.threshold is not None:
            named = self._asker.map(lambda asker: positive_class(asker.label, asker.positive))
            positive = self._positive_at(self._kind, named)
        return self._kind.map(lambda tree, at: tree.verdicts(question.threshold, at), positive)

    def _picker(self, bits: int, by_leaf: AtCoordinator[Ints]) -> Reader:
        """Return the reader that gives each row its leaf's part of the (leaves, bits) table."""
        framed = self._kind.map(
            lambda tree, by_leaf: self._forest.framed(tree.shapes, [by_leaf])[:, 0], by_leaf
        )
        pick = bits_by_leaf(self._party, self._forest.leaves, bits, framed)
        return lambda leaves, rows: pick(leaves[:, 0]).masked()

    def _numbers(
        self,
        joined: Joined,
        bins: AtLabelOwner[Ints],
        ring: Ring,
        top: int,
        by_leaf: AtCoordinator[Ints],
    ) -> Masked:
        """Give each row its leaf's number, from 0 to `top`."""
        bits = top.bit_length()
        picker = self._picker(bits, by_leaf.map(lambda numbers: as_bits(numbers, bits)))
        (digits,) = self._walk(joined, bins, [picker])
        return from_digits(digits.unpacked(len(joined.kept)), ring, 1 << np.arange(bits)).masked()
