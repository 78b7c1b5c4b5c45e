"""The label owner's side of one fold's boosting, when it may know each row's leaf."""

import numpy as np

from vertree.core.assessment.savings import node_savings
from vertree.core.assessment.tallies import boosted_said
from vertree.core.fit.label_side import LabelSide, TreeSide
from vertree.core.fit.scored import Scored
from vertree.core.model.parts import Boosting
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Use
from vertree.core.prepare.scores import BoostingSetup, boosting_setup
from vertree.core.prepare.targets import Targets
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import likeliest_of
from vertree.core.tree.histogram import Statistics
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Shape, children_in, node_sums


class EnsembleValues:
    """The values of a boosted model, as its label owner works them out from each tree's sums."""

    def __init__(self, setup: BoostingSetup, rate: float) -> None:
        self._setup = setup
        self._rate = rate
        self._values: list[tuple[int, ...]] = []
        self._savings: list[float] = []
        self._gains: list[tuple[float, ...]] = []

    def __len__(self) -> int:
        return len(self._values)

    def add(self, shape: Shape, leaf_sums: Ints) -> Ints:
        """Take in a tree's (statistics, leaves) sums, and return the (leaves,) changes of score."""
        is_leaf = np.array(shape) == 0
        sums = node_sums(shape, leaf_sums)
        values = self.values_of(sums)
        merits = self._setup.objective.merit(sums)(sums, np.arange(len(shape))).tolist()
        gains = (
            sum(merits[child] for child in children) - merit if children else 0.0
            for merit, children in zip(merits, children_in(shape), strict=True)
        )
        self._values.append(tuple(values))
        self._gains.append(tuple(gains))
        self._savings.append(float(self.savings(sums)[is_leaf].sum()))
        return np.asarray(np.array(values)[is_leaf])

    def values_of(self, sums: Ints) -> list[int]:
        """Return the change of score for training rows with these (statistics, groups) sums."""
        return self._setup.loss.leaf_values(sums, self._setup.objective.l2, self._rate)

    def savings(self, sums: Ints) -> Floats:
        """Return what each node of the last tree saves on rows with (statistics, nodes) sums."""
        setup = self._setup
        return node_savings(np.array(self._values[-1]), sums, setup.loss, setup.mean_weight)

    def stored(self, trees: int) -> Boosting:
        """Return the first `trees` trees' values, in the form that is stored."""
        start = self._setup.start
        return Boosting(
            base=tuple(start.base.tolist()),
            values=tuple(self._values[:trees]),
            gains=tuple(self._gains[:trees]),
            savings=tuple(self._savings[:trees]),
            origin=start.origin,
            unit=start.unit,
        )


class BoostingSide(LabelSide):
    """It keeps every row's scores."""

    def __init__(self, dataset: Dataset, rows: Ints, uses: Ints) -> None:
        super().__init__(dataset, rows, uses)
        settings = dataset.settings.tree
        setup = boosting_setup(dataset, np.flatnonzero(uses == Use.TRAINING)).take(rows)
        self.target = Target((1.0,) * setup.loss.classes, weighs_classes=settings.weighs_classes)
        self.ensemble = EnsembleValues(setup, BoostOptions.of(settings).learning_rate)
        self.held_out_savings: list[Floats] = []
        """For each tree, what each of its nodes saves on the held-out rows."""
        self._setup = setup
        self._training_setup = setup.take(self.train)
        self._held_out_setup = setup.take(self.held_out)
        # Without early stopping, the scores that count are always the latest.
        self._scores = self._kept_scores = setup.start.base[:, None].repeat(len(rows), axis=1)
        self._lowest_loss: int | None = None
        self._statistics = self._next_statistics(self._training_setup, self.train)

    def next_targets(self) -> Targets:
        """Return w·g and w·h for the next output."""
        return Targets(self._setup.objective, self._statistics)

    def add(self, shape: Shape, leaves: Ints) -> None:
        """Take in the tree that was grown on the last targets, with every row's leaf."""
        output = len(self.ensemble) % len(self._scores)
        leaf_count = list(shape).count(0)
        sums = self._statistics.summed(leaves[self.train], leaf_count)
        held_out = self._next_statistics(self._held_out_setup, self.held_out)
        self._scores[output] += self.ensemble.add(shape, sums)[leaves]
        if self.dataset.holds_out or self.dataset.settings.folds:
            sums = held_out.summed(leaves[self.held_out], leaf_count)
            self.held_out_savings.append(self.ensemble.savings(node_sums(shape, sums)))
        self._statistics = self._next_statistics(self._training_setup, self.train)

    def improved(self) -> bool:
        """After a round: say whether the loss on the rows set aside is the lowest so far."""
        aside = np.flatnonzero(self.uses == Use.SET_ASIDE)
        setup = self._setup.take(aside)
        losses = setup.loss.of_rows(self._scores[:, aside], setup.start.goals)
        loss = int((losses * setup.weights).sum())
        if self._lowest_loss is not None and loss >= self._lowest_loss:
            return False
        self._lowest_loss = loss
        self._kept_scores = self._scores.copy()
        return True

    def scored(self, rows: Ints) -> Scored:
        """Score these rows by the rounds that are kept."""
        start = self._setup.start
        scores = self._kept_scores[:, rows]
        if classes := self.target.classes:
            said = boosted_said(likeliest_of(scores, classes), scores, classes)
            return Scored(start.truth[rows], said, classes)
        return Scored(start.truth[rows], scores, origin=start.origin, unit=start.unit)

    def _next_statistics(self, setup: BoostingSetup, rows: Ints) -> Statistics:
        """Work out these rows' statistics for the next tree. `setup` is cut down to the rows."""
        round_number, output = divmod(len(self.ensemble), len(self._scores))
        derivatives = setup.loss.derivatives(
            self._scores[output, rows], setup.start.goals[output], setup.lots, round_number
        )
        return Statistics(derivatives * setup.weights, counted=setup.objective.is_weighted)


def label_side(dataset: Dataset, rows: Ints, uses: Ints) -> TreeSide | BoostingSide:
    """Make the side that the dataset's learner needs. The arguments are those of `LabelSide`."""
    kind = BoostingSide if dataset.settings.tree.is_boosting else TreeSide
    return kind(dataset, rows, uses)
