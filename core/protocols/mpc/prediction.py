"""Using a model. Of all that the rows meet on their way, only what was asked for comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from vertree.core.assessment.tallies import ClassRows
from vertree.core.crypto.masked.bits import as_number, from_digits, times_bit, weighted_sum
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, LabelOwner
from vertree.core.crypto.masked.products import bit_product, word_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.errors import expect
from vertree.core.model.explanations import Explainer, Holders, holders_in
from vertree.core.model.parts import CoordinatorPart, LabelPart, OwnerPart
from vertree.core.model.predictions import Answers, Question, base_scores, leaf_scores, least_score
from vertree.core.protocols.mpc.disclosures import ANSWERS, CONTRIBUTIONS, HOLDERS
from vertree.core.protocols.mpc.forest import Forest
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.measuring import boosted_said, class_rows, class_table
from vertree.core.protocols.mpc.scores import ScoreRange
from vertree.core.protocols.mpc.sizes import Sizes
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.system.bitplanes import planes_for
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.threads import Threads
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.losses import loss_for


@dataclass(frozen=True)
class Asker:
    """What only the dealer has."""

    part: OwnerPart
    positive: str | None

    @property
    def label(self) -> LabelPart:
        """It is the label owner."""
        assert self.part.label is not None
        return self.part.label


@dataclass(frozen=True)
class Shown:
    """What the dealer learns. All but `has_answer` cover only the rows that have one."""

    has_answer: Flags
    answers: Answers
    places: Ints
    """(rows,), in `answers`."""
    numbers: Ints
    """(outputs, rows), as they were revealed: the scores, if `shows_scores`."""
    explanations: dict[str, list[float]]


def shows_scores(question: Question, classes: int) -> bool:
    """Whether a boosted model's scores must come out. Many classes' shares need an exponential."""
    return (
        not classes or question.probabilities or (question.threshold is not None and classes != 2)
    )


def is_tabulated(question: Question, classes: int, is_boosted: bool) -> bool:
    """Whether an evaluation gives the coordinator a table, or the label owner each row's answer."""
    return bool(classes) and not (is_boosted and shows_scores(question, classes))


class Predictor:
    """One model for any number of batches. In each, the dealer has the rows' own `values`."""

    def __init__(
        self,
        party: Party,
        sizes: Sizes,
        owners: Sequence[str],
        is_boosted: bool,
        whole: AtCoordinator[CoordinatorPart],
        asker: AtLabelOwner[Asker],
        progress: Progress = quiet,
    ) -> None:
        """Only the coordinator has `whole`."""
        self._party, self._owners, self._whole, self._asker = party, owners, whole, asker
        self._classes, self._is_boosted = sizes.label.classes, is_boosted
        self._shares = len(sizes.label_owners_columns) + len(owners) - 1
        self._forest = forest = Forest(party, sizes, whole, asker.map(lambda asker: asker.part))
        self._progress = progress
        self._by_leaf: Masked | None = None
        if is_boosted:
            outputs = outputs_for(self._classes)
            self._range = ScoreRange(loss_for(self._classes), forest.trees // outputs)
            self._base = Masked.from_label_owner(
                party,
                self._range.ring,
                (outputs,),
                asker.map(lambda asker: base_scores(asker.part)),
            )
            self._scores = asker.map(lambda asker: forest.framed(leaf_scores(asker.part)))

    def answer(
        self, joined: Joined, question: Question, values: AtLabelOwner[Floats]
    ) -> AtLabelOwner[Shown]:
        """At the dealer."""
        party, asker = self._party, self._asker
        if not self._is_boosted:
            by_leaf = asker.map(lambda asker: Answers.of_tree(question, asker.part, asker.positive))
            numbers, why = self._summed(
                joined, values, by_leaf.map(lambda answers: answers.places), question.explain
            )
        else:
            numbers, why = self._summed(joined, values, self._scores, question.explain)
            if not shows_scores(question, self._classes):
                numbers = self._verdicts(numbers, question)[None]
        ones = Masked.public(party, numbers.ring, np.ones((1, len(joined.kept)), np.int64))
        revealed = times_bit(joined.kept, concatenate([ones, numbers])).masked().reveal(ANSWERS)
        shares = None if why is None else times_bit(joined.kept, why).masked().reveal(CONTRIBUTIONS)

        def shown(asker: Asker, revealed: Ints) -> Shown:
            has_answer = revealed[0] == 1
            own = revealed[1:, has_answer]
            if not self._is_boosted:
                answers, places = by_leaf.value, own[0]
            elif shows_scores(question, self._classes):
                answers = Answers.of_scores(question, asker.label, asker.positive, own)
                places = answers.places
            else:
                places, names = own[0], list(asker.label.classes or ())
                answers = Answers(places, names, {}, asker.label.weighs_classes)
            expect(
                ((places >= 0) & (places < len(answers.values))).all(),
                "the parts are not of one model",
            )
            explanations = (
                {} if shares is None else self._explainer.value.columns(shares.value[:, has_answer])
            )
            return Shown(has_answer, answers, places, own, explanations)

        return asker.map(shown, revealed)

    def tabulate(
        self,
        joined: Joined,
        question: Question,
        values: AtLabelOwner[Floats],
        truth: AtLabelOwner[Ints],
    ) -> AtCoordinator[Ints | ClassRows]:
        """At the coordinator, by the dealer's true classes: counts by leaf, or boosting's rows."""
        used, classes = joined.kept, self._classes
        if self._is_boosted:
            scores = self._summed(joined, values, self._scores)[0]
            said = boosted_said(self._verdicts(scores, question), scores, classes)
            return class_rows(said, truth, truth.map(np.zeros_like), used, classes)
        count = self._forest.leaves
        groups = self._summed(joined, values, self._party.only_at(LabelOwner, np.arange(count)))[0][
            0
        ]
        return class_table(groups, truth, used, classes, count)

    def _summed(
        self,
        joined: Joined,
        values: AtLabelOwner[Floats],
        by_leaf: AtLabelOwner[Ints],
        explains: bool = False,
    ) -> tuple[Masked, Masked | None]:
        """The (outputs, rows) sums over the trees of the dealer's number for each row's leaf, from
        any starting scores. If it `explains`, also the (shares, rows) contributions."""
        table, sums, shares = self._contributions() if explains else None, [], []
        add_up = partial(self._added_scores, by_leaf) if self._is_boosted else self._picker(by_leaf)
        for rows, leaves in self._forest.leaves_by_block(joined.bins, values, self._progress):
            sums.append(add_up(leaves, rows))
            if table is not None:
                reached = as_number(leaves.unpacked(rows), WORD64).masked()
                shares.append(table.product(reached, partial(word_product, threads=Threads(1))))
        total = concatenate(sums, axis=1).masked()
        why = concatenate(shares, axis=1).masked() if shares else None
        return total + self._base[:, None] if self._is_boosted else total, why

    def _added_scores(self, by_leaf: AtLabelOwner[Ints], leaves: Masked, rows: int) -> Shares:
        """(outputs, rows), from the (leaves · trees, bytes) rows of each leaf."""
        flags, ring, outputs = leaves.unpacked(rows), self._range.ring, len(self._base)
        return stack(
            [
                weighted_sum(
                    flags[at::outputs], ring, by_leaf.map(lambda values: values[at::outputs])
                )
                for at in range(outputs)
            ]
        )

    def _picker(self, by_leaf: AtLabelOwner[Ints]) -> Callable[[Masked, int], Shares]:
        """The same for a single tree, whose numbers are leaves or classes.

        A row is in just one leaf, so each bit of its number is an XOR over the leaves. That takes a
        product of bits, whose traffic does not grow with the leaves.
        """
        count = self._forest.leaves
        places = np.arange(planes_for(max(count, self._classes)))
        bits = Masked.from_label_owner(
            self._party,
            FLAGS,
            (len(places), count),
            by_leaf.map(lambda values: values >> places[:, None] & 1),
        )

        def picked(leaves: Masked, rows: int) -> Shares:
            own = bits.product(leaves, bit_product).map(np.asarray, PACKED).masked()
            return from_digits(own.unpacked(rows), WORD32, 1 << places)[None]

        return picked

    def _verdicts(self, scores: Masked, question: Question) -> Masked:
        asker, bound = self._asker, self._range.bound

        def least(asker: Asker) -> list[int]:
            return [min(max(least_score(question, asker.label, asker.positive), -bound), bound)]

        return self._range.verdicts(
            scores, Masked.from_label_owner(self._party, scores.ring, (1,), asker.map(least))
        )

    def _contributions(self) -> Masked:
        """(shares, leaves · trees), which is dealt when it is first needed."""
        party, asker, forest = self._party, self._asker, self._forest
        if self._by_leaf is None:
            holders = party.tell(HOLDERS, Holders, self._whole.map(holders_in))
            self._explainer = asker.map(
                lambda asker, holders: Explainer(asker.part, self._owners, holders, asker.positive),
                holders,
            )
            shape = self._shares, forest.leaves * forest.trees
            self._by_leaf = Masked.from_label_owner(
                party,
                WORD64,
                shape,
                self._explainer.map(lambda explainer: forest.framed(explainer.by_leaf).T),
            )
        return self._by_leaf
