"""Using a model: the rows go down all trees at once, and only what was asked for comes out.

The label owner knows its own splits, and so deals their tests. The coordinator puts in the others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.rings import FLAGS, WORD32, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.model.parts import CoordinatorPart, LabelPart, OwnerPart
from vertree.core.model.predictions import Answers, Question, base_scores, leaf_scores, least_score
from vertree.core.model.predictor import Router
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.disclosures import ANSWERS, SHAPE
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.levels import leaves_of, value_by_leaf
from vertree.core.protocols.mpc.matrix import as_planes, goes_left
from vertree.core.protocols.mpc.measuring import class_table
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.scores import ScoreRange
from vertree.core.protocols.mpc.sizes import blocks
from vertree.core.protocols.terms import PredictionTask
from vertree.core.system.arrays import Flags, Ints
from vertree.core.system.memory import require_memory
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.metrics import step_groups


@dataclass(frozen=True)
class Asker:
    """What only the dealer has."""

    part: OwnerPart
    routers: Sequence[Router]
    """Each tree's, for the job's rows."""
    positive: str | None
    classes: Ints
    """(rows,): to evaluate classes, the true ones."""


def shows_scores(question: Question, classes: int) -> bool:
    """Whether a boosted model's scores must come out. Many classes' shares need an exponential."""
    return (
        not classes or question.probabilities or (question.threshold is not None and classes != 2)
    )


def is_tabulated(task: PredictionTask, classes: int, is_boosted: bool) -> bool:
    """Whether the coordinator gets a table. Otherwise the label owner gets each row's answer."""
    return (
        task.evaluate
        and bool(classes)
        and not (is_boosted and shows_scores(task.question, classes))
    )


def predict(
    joined: Joined, task: PredictionTask, is_boosted: bool, whole: CoordinatorPart, asker: Asker
) -> Ints:
    """If `is_tabulated`, the (groups, classes) counts at the coordinator, which alone has `whole`.

    Otherwise, at the dealer: for each row a 1 if it has an answer, and below that its scores, its
    class, or its place in `Answers.of_tree`.
    """
    party, classes, question = joined.party, joined.sizes.task.classes, task.question
    forest, tabulates = _Forest(joined, whole, asker), is_tabulated(task, classes, is_boosted)
    if not is_boosted:
        groups = forest.leaves
        places = party.at_dealer(
            lambda: (
                np.arange(groups)
                if tabulates
                else Answers.of_tree(question, asker.part, asker.positive).places
            )
        )
        answers = forest.sums([places], WORD32, outputs=1)
    else:
        outputs, groups = outputs_for(classes), step_groups(classes)
        scale = ScoreRange(classes, forest.trees // outputs)
        label = party.at_dealer(lambda: asker.part.label)
        base = Masked.dealt(party, scale.ring, (outputs,), lambda: base_scores(asker.part))
        values = party.at_dealer(lambda: leaf_scores(asker.part))
        answers = scores = base[:, None] + forest.sums(values, scale.ring, outputs)
        if not shows_scores(question, classes):
            least = Masked.dealt(
                party,
                scale.ring,
                (1,),
                lambda: np.clip(
                    [least_score(question, cast(LabelPart, label), asker.positive)],
                    -scale.bound,
                    scale.bound,
                ),
            )
            verdicts = scale.verdicts(scores, least)
            answers = (scale.groups(scores, verdicts) if tabulates else verdicts)[None]
    if tabulates:
        return class_table(answers[0], lambda: asker.classes, joined.kept, classes, groups)
    ones = Masked.public(party, answers.ring, np.ones((1, joined.sizes.rows), np.int64))
    return times_bit(joined.kept, concatenate([ones, answers])).masked().reveal(ANSWERS)


class _Forest:
    """A model's trees within one frame: a complete tree, or a single tree's own shape."""

    def __init__(self, joined: Joined, whole: CoordinatorPart, asker: Asker) -> None:
        self._joined, self._asker, self._places = joined, asker, Places(joined.sizes)
        party = joined.party
        self._frame, self.trees = party.announce(
            SHAPE, tuple[tuple[int, ...], int], lambda: _frame_of(whole)
        )
        self.leaves = self._frame.count(0)
        self._inner_number = np.cumsum(np.array(self._frame) > 0) - 1
        shape = self.leaves - 1, self.trees, self._places.count
        require_memory(8 * math.prod(shape), "the model has too many deep trees to apply under mpc")
        self._selections = Masked.from_coordinator(
            party, FLAGS, shape, lambda: self._selected(whole)
        )

    def sums(self, values: Sequence[Ints], ring: Ring, outputs: int) -> Masked:
        """(outputs, rows), of the dealer's (leaves,) `values` of each tree. Tree t adds to output t
        modulo `outputs`."""
        joined, party, sums = self._joined, self._joined.party, []
        framed = party.at_dealer(lambda: self._framed(values).reshape(-1, outputs))
        for rows in blocks(joined.sizes.rows, (self._places.count + self.leaves * self.trees) // 4):
            count = rows.stop - rows.start
            planes = as_planes([one_hot(joined.bins[rows], FLAGS).masked()])
            shape = self.leaves - 1, self.trees, count
            own = Shares.known_to(party, Seat.DEALER, FLAGS, shape, partial(self._own_tests, rows))
            tests = (goes_left(self._selections, planes) + own.packed()).masked()
            leaves = leaves_of(self._frame, tests).reshape(-1, outputs, planes.shape[1])
            sums.append(
                stack(
                    [
                        value_by_leaf(leaves[:, at], count, ring, lambda: framed[:, at])
                        for at in range(outputs)
                    ]
                )
            )
        return concatenate(sums, axis=1)

    def _selected(self, whole: CoordinatorPart) -> Ints:
        """(inner nodes, trees, places), and zeros where the label owner has the test."""
        selections = np.zeros((self.leaves - 1, self.trees, self._places.count), np.int8)
        selections[..., 0] = 1
        for number, tree in enumerate(whole.trees):
            for node, split in zip(
                frames.nodes_in(self._frame, tree.shape), tree.splits, strict=True
            ):
                if split:
                    is_dealt = split.route.column in self._joined.sizes.dealt
                    selection = 0 if is_dealt else self._places.selections([split.route])[0]
                    selections[self._inner_number[node], number] = selection
        return selections

    def _own_tests(self, rows: slice) -> Flags:
        """(inner nodes, trees, rows): who goes left at the label owner's splits."""
        tests = np.zeros((self.leaves - 1, self.trees, rows.stop - rows.start), bool)
        for number, router in enumerate(self._asker.routers):
            nodes = frames.nodes_in(self._frame, router.shape)
            for node, test in router.tests.items():
                tests[self._inner_number[nodes[node]], number] = (
                    test(np.arange(rows.start, rows.stop)) == 0
                )
        return tests

    def _framed(self, values: Sequence[Ints]) -> Ints:
        """(the frame's leaves, trees)"""
        framed = np.zeros((self.leaves, self.trees), np.int64)
        for number, (router, own) in enumerate(zip(self._asker.routers, values, strict=True)):
            framed[frames.leaves_in(self._frame, router.shape), number] = own
        return framed


def _frame_of(whole: CoordinatorPart) -> tuple[tuple[int, ...], int]:
    if not whole.is_boosted:
        return whole.trees[0].shape, 1
    return frames.complete(whole.settings.tree.model_dump()["max_depth"]), len(whole.trees)
