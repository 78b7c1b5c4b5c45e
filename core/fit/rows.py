"""What a training job needs from its rows, pooled or not."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.held_out import HeldOut, OnTraining
from vertree.core.errors import RefusalError
from vertree.core.fit.label_side import LabelSide
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.prepare.labels import NumberLabels
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.threads import ALL_THREADS
from vertree.core.tree.grower import Splitter, grow
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.objectives import Target
from vertree.core.tree.splitters import require_memory_to_grow
from vertree.core.tree.tree import Node, Schema


@dataclass(frozen=True)
class FoldFacts:
    """What is known of a fold before its first tree."""

    columns: tuple[ColumnShape, ...]
    target: Target
    training_rows: int
    held_out_rows: int
    holds_out: bool
    """Whether the job has a test set, by `test_fraction` or the label owner's `hold_out`."""
    span: float = 1.0
    """In regression, the label's range if a given alpha must be scaled by it, and otherwise 1."""

    def check(self, fold: Fold) -> None:
        """Refuse a fold whose matched rows leave nothing to train or to test on."""
        if not self.training_rows or (fold.is_final and self.holds_out and not self.held_out_rows):
            how_many = "none" if self.training_rows else "all"
            raise RefusalError(
                f"{how_many} of the matched rows are held out; change the share or the seed"
            )


class TrainingRows(ABC):
    """The calls after `prepare` concern that fold, and those after `publish` that tree."""

    @abstractmethod
    def prepare(self, fold: Fold) -> FoldFacts:
        """Divide the rows for this fold."""

    @abstractmethod
    def next_schema(self) -> Schema:
        """Return what is known of the training rows before the next tree is grown."""

    @abstractmethod
    def splitter(self, learner: BaseLearner) -> Splitter:
        """Return that tree's splitter, with all the fold's training rows in its root."""

    @abstractmethod
    def publish(self, root: Node) -> None:
        """Tell each column's holder its splits. In boosting, also add the tree to the scores."""

    @abstractmethod
    def held_out_sums(self) -> Ints:
        """Return the (statistics, leaves) sums of the held-out rows in a single tree."""

    @abstractmethod
    def improved(self) -> bool:
        """After a round of boosting: say whether the rows set aside have their lowest loss yet."""

    @abstractmethod
    def tally_training(self, trees: Sequence[Node]) -> OnTraining:
        """Tally the training rows under the fold's finished model, which keeps these trees."""

    @abstractmethod
    def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
        """Tally the held-out rows under the fold's finished model, which keeps these trees."""

    def measure_alone(self) -> Alone:
        """After the last fold: score the label owner alone on each set, if it has partners."""
        return Alone.of({})


def facts_of(dataset: Dataset, side: LabelSide, columns: tuple[ColumnShape, ...]) -> FoldFacts:
    """Gather a fold's facts at the label owner."""
    return FoldFacts(
        columns,
        side.target,
        len(side.train),
        len(side.held_out),
        dataset.holds_out,
        span_of(dataset),
    )


def span_of(dataset: Dataset) -> float:
    """Return `FoldFacts.span`. The label's range is told to nobody unless pruning needs it."""
    labels = dataset.labels
    has_alpha = dataset.settings.tree.alpha is not None
    return labels.span if has_alpha and isinstance(labels, NumberLabels) else 1.0


def grow_on(rows: TrainingRows, learner: BaseLearner, progress: Progress = quiet) -> Node:
    """Grow one tree, or raise a `RefusalError` if it would not fit in memory."""

    def open_splitter() -> Splitter:
        threads = ALL_THREADS.for_rows(learner.schema.rows).count
        require_memory_to_grow(learner, min(threads, len(learner.schema.columns)))
        return rows.splitter(learner)

    return grow(learner, open_splitter, progress)
