"""The label owner's side of one fold's boosting, when it may know each row's leaf."""

from dataclasses import replace
from functools import partial

import numpy as np

from vertree.core.assessment.savings import node_savings
from vertree.core.assessment.tallies import boosted_said
from vertree.core.fit.label_side import LabelSide, TreeSide
from vertree.core.fit.scored import Scored
from vertree.core.model.parts import Boosting, ScoreScale
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Use
from vertree.core.prepare.scores import BoostingSetup, boosting_setup
from vertree.core.prepare.targets import Targets
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.grades import Grades, covers_of, node_values
from vertree.core.tree.gradients import likeliest_of
from vertree.core.tree.histogram import Statistics
from vertree.core.tree.objectives import Target
from vertree.core.tree.sampling import Draws
from vertree.core.tree.tree import Shape, node_sums


def scale_of(setup: BoostingSetup) -> ScoreScale:
    """Return what the scores mean that start from this set-up."""
    fields = {"loss": setup.loss.name, "origin": setup.start.origin, "unit": setup.start.unit}
    return ScoreScale.model_validate(fields)


class BoostingSide(LabelSide):
    """It keeps every row's scores."""

    # These are set anew for each round.
    sample: slice | Ints
    """The rows that the round grows on, as places among the training rows."""
    _sampled: Ints
    _sample_setup: BoostingSetup
    _margins: Ints
    _statistics: Statistics

    def __init__(self, dataset: Dataset, rows: Ints, uses: Ints) -> None:
        super().__init__(dataset, rows, uses)
        settings = dataset.settings.tree
        setup = boosting_setup(dataset, np.flatnonzero(uses == Use.TRAINING)).take(rows)
        self.target = Target((1.0,) * setup.loss.classes, weighs_classes=settings.weighs_classes)
        self.scale = scale_of(setup)
        self.training_savings: list[Floats] = []
        self.held_out_savings: list[Floats] = []
        """Each tree's `node_savings`."""
        options = BoostOptions.of(settings)
        self._grades = Grades(setup.loss, options.learning_rate)
        self._hidden_bits = options.hidden_bits
        self._values: list[tuple[int, ...]] = []
        self._setup = setup
        self._training_setup = setup.take(self.train)
        self._stand_for = None
        """If the rows are a weighted sample, what the training rows count for in a cover."""
        if dataset.sample and dataset.table.weights is not None:
            self._stand_for = Statistics(dataset.sample.for_covers[None, rows[self.train]])
        self._held_out_setup = setup.take(self.held_out)
        # Without early stopping, the scores that count are always the latest.
        self._scores = self._kept_scores = setup.start.base[:, None].repeat(len(rows), axis=1)
        self._lowest_loss: int | None = None
        self.draws = Draws(options, dataset.settings.seed, len(dataset.usable))
        self._start_round()

    @property
    def round_number(self) -> int:
        """The number of the round that the next tree belongs to."""
        return len(self._values) // len(self._scores)

    @property
    def output(self) -> int:
        """The number of the output that the next tree belongs to."""
        return len(self._values) % len(self._scores)

    def next_targets(self) -> Targets:
        """Return w·g and w·h for the next output, on the round's `sample` of the training rows."""
        return Targets(self._setup.objective, self._statistics)

    def add(self, shape: Shape, leaves: Ints, directions: Ints | None = None) -> None:
        """Grade the tree that was grown on the last targets, given every row's leaf.

        `directions` are those of its (nodes,) splits, if any column is monotone.
        """
        setup = self._setup
        output = self.output
        leaf_count = list(shape).count(0)
        sums = self._statistics.summed(leaves[self._sampled], leaf_count)
        grades = self._grades.of(sums, setup.objective.l2)
        sizes = (
            sums
            if self._stand_for is None
            else self._stand_for.summed(leaves[self.train], leaf_count)
        )
        values = node_values(
            shape, grades, covers_of(shape, node_sums(shape, sizes)[-1]), directions
        )
        saved_on = partial(
            node_savings, shape, values, loss=setup.loss, mean_weight=setup.mean_weight
        )
        self.training_savings.append(saved_on(sums[:2]))
        if self.dataset.holds_out or self.dataset.settings.folds:
            held_out = replace(
                self._next_statistics(self._held_out_setup, self.held_out), counted=True
            )
            self.held_out_savings.append(
                saved_on(held_out.summed(leaves[self.held_out], leaf_count))
            )
        self._values.append(tuple(values.tolist()))
        self._scores[output] += values[np.array(shape) == 0][leaves]
        if self.output:
            self._statistics = self._next_statistics(self._sample_setup, self._sampled)
        else:
            self._start_round()

    def values(self, trees: int) -> Boosting:
        """Return the values of the first `trees` trees, in the form that is stored."""
        base = tuple(self._setup.final_base.tolist())
        return Boosting(
            base=base, values=tuple(self._values[:trees]), hidden_bits=self._hidden_bits
        )

    def improved(self) -> bool:
        """After a round: say whether the loss on the rows set aside is the lowest so far."""
        aside = np.flatnonzero(self.uses == Use.SET_ASIDE)
        setup = self._setup.take(aside)
        losses = setup.loss.of_rows(
            setup.start.with_offsets(self._scores[:, aside]), setup.start.goals
        )
        loss = int((losses * setup.weights).sum())
        if self._lowest_loss is not None and loss >= self._lowest_loss:
            return False
        self._lowest_loss = loss
        self._kept_scores = self._scores.copy()
        return True

    def scored(self, rows: Ints) -> Scored:
        """Score these rows by the rounds that are kept."""
        start = self._setup.start
        scores = self._kept_scores[:, rows] + self._setup.shift[:, None]
        if classes := self.target.classes:
            said = boosted_said(likeliest_of(scores, classes), scores, classes, self._hidden_bits)
            return Scored(start.truth[rows], said, self.row_weights(rows), classes)
        return Scored(
            start.truth[rows],
            scores,
            self.row_weights(rows),
            origin=start.origin,
            unit=start.unit,
            is_count=self.dataset.settings.tree.is_poisson,
        )

    def _start_round(self) -> None:
        """Fix the margins and the rows that all the round's trees grow on."""
        self._margins = self._setup.loss.margins(self._setup.start.with_offsets(self._scores))
        self._sampled = self.train
        self._sample_setup = self._training_setup
        self.sample = slice(None)
        if self.draws.fraction < 1:
            buckets = self.dataset.sampler.buckets[self._rows[self.train]]
            self.sample = np.flatnonzero(self.draws.takes(buckets, self.round_number))
            self._sampled = self.train[self.sample]
            self._sample_setup = self._training_setup.take(self.sample)
        self._statistics = self._next_statistics(self._sample_setup, self._sampled)

    def _next_statistics(self, setup: BoostingSetup, rows: Ints) -> Statistics:
        """Work out these rows' statistics for the next tree. `setup` is cut down to the rows."""
        output = self.output
        derivatives = setup.loss.derivatives(
            self._margins[output, rows], setup.start.goals[output], setup.lots, self.round_number
        )
        return Statistics(derivatives * setup.weights, counted=setup.objective.counted)


def label_side(dataset: Dataset, rows: Ints, uses: Ints) -> TreeSide | BoostingSide:
    """Make the side that the dataset's learner needs. The arguments are those of `LabelSide`."""
    kind = BoostingSide if dataset.settings.tree.is_boosting else TreeSide
    return kind(dataset, rows, uses)
