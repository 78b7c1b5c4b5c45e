"""What a model says of some labelled rows, and the tallies that follow from that."""

from dataclasses import dataclass

from vertree.core.assessment.tallies import (
    ClassRows,
    Errors,
    HeldOutTally,
    Strata,
    TrainingTally,
    errors_of,
    stratum_sums,
)
from vertree.core.system.arrays import Ints
from vertree.core.tree.metrics import cross_table, step_counts
from vertree.core.tree.objectives import TARGET_TOP


@dataclass(frozen=True)
class Scored:
    """Some rows' truth beside what a model says of them."""

    truth: Ints
    """(rows,): a class, or a number as an integer."""
    said: Ints
    """(numbers, rows): as in `ClassRows`, or the predicted integer."""
    classes: int = 0
    leaves: int = 0
    """The number of a single tree's leaves. A boosted model has 0."""
    origin: float = 0.0
    unit: float = 1 / TARGET_TOP
    """For a number: an integer n stands for `origin + unit·n` on the scale from 0 to 1."""

    def as_training(self) -> TrainingTally:
        """Tally the rows as those that trained the model."""
        if not self.classes:
            return self._errors(None)
        if self.leaves:
            return cross_table(self.said[0], self.truth, self.leaves, self.classes)
        return step_counts(self.said[1:], self.said[0], self.truth, self.classes)

    def as_held_out(self, subsamples: Ints) -> HeldOutTally:
        """Tally the rows as held out, in these (rows,) subsamples."""
        if not self.classes:
            return self._errors(subsamples)
        return ClassRows.of(self.said, self.truth, subsamples)

    def _errors(self, subsamples: Ints | None) -> Errors:
        (predictions,) = self.said
        errors = errors_of(self.truth, predictions, subsamples, self.origin, self.unit)
        if self.leaves:
            return Errors(errors)
        sums = stratum_sums(self.truth, predictions)
        return Errors(errors, Strata.of_scores(sums, self.origin, self.unit))
