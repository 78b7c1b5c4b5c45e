"""What a model says of some labelled rows, and the tallies that follow from that."""

from dataclasses import dataclass

from vertree.core.assessment.counts import deviances_of
from vertree.core.assessment.tallies import (
    ClassRows,
    Errors,
    HeldOutTally,
    Strata,
    TrainingTally,
    errors_of,
    stratum_sums,
)
from vertree.core.assessment.weights import RowWeights
from vertree.core.system.arrays import Ints
from vertree.core.tree.metrics import Cells, step_group_of, step_groups
from vertree.core.tree.objectives import TARGET_TOP


@dataclass(frozen=True)
class Scored:
    """Some rows' truth beside what a model says of them."""

    truth: Ints
    """(rows,): a class, or a number as an integer. A count has (rows, 2) amounts."""
    said: Ints
    """(numbers, rows): as in `ClassRows`, or the predicted integer."""
    weights: RowWeights | None
    classes: int = 0
    leaves: int = 0
    """The number of a single tree's leaves. A boosted model has 0."""
    origin: float = 0.0
    unit: float = 1 / TARGET_TOP
    """For a number: an integer n stands for `origin + unit·n` on the scale from 0 to 1."""
    is_count: bool = False
    """Whether that is the logarithm of a rate, and the rows are measured by their deviance."""

    def as_training(self) -> TrainingTally:
        """Tally the rows as those that trained the model."""
        if not self.classes:
            return self._errors(None)
        if self.leaves:
            return Cells.of(self.said[0], self.truth, None, self.leaves, self.classes)
        groups = step_group_of(self.said[1:], self.said[0], self.classes)
        return Cells.of(
            groups, self.truth, self._coarse_weights, step_groups(self.classes), self.classes
        )

    def as_held_out(self, subsamples: Ints) -> HeldOutTally:
        """Tally the rows as held out, in these (rows,) subsamples."""
        if not self.classes:
            return self._errors(subsamples)
        return ClassRows.of(self.said, self.truth, subsamples, self._coarse_weights)

    @property
    def _coarse_weights(self) -> Ints | None:
        return self.weights.coarse if self.weights else None

    def _errors(self, subsamples: Ints | None) -> Errors:
        (predictions,) = self.said
        weights = self.weights.fine if self.weights else None
        if self.is_count:
            return deviances_of(self.truth, predictions, weights, subsamples, self.origin)
        errors = errors_of(self.truth, predictions, weights, subsamples, self.origin, self.unit)
        if self.leaves:
            return Errors(errors)
        sums = stratum_sums(self.truth, predictions, weights)
        return Errors(errors, Strata.of_scores(sums, self.origin, self.unit))
