"""What a training job needs from its rows, pooled or not."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from vertree.core.assessment.held_out import HeldOut
from vertree.core.assessment.intervals import Scorecard
from vertree.core.assessment.tallies import TrainingTally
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
    """Regression: the label's range, but only if a given alpha must be scaled by it."""

    def check(self, fold: Fold) -> None:
        """Refuse a fold whose matched rows leave nothing to train or to test on."""
        if not self.training_rows or (fold.is_final and self.holds_out and not self.held_out_rows):
            share = "none" if self.training_rows else "all"
            raise RefusalError(
                f"{share} of the matched rows are held out; change the share or the seed"
            )


class TrainingRows(ABC):
    """The calls after `prepare` concern that fold, and those after `publish` that tree."""

    @abstractmethod
    def prepare(self, fold: Fold) -> FoldFacts:
        """Divide the rows for this fold."""

    @abstractmethod
    def next_schema(self) -> Schema:
        """For the next tree."""

    @abstractmethod
    def splitter(self, learner: BaseLearner) -> Splitter:
        """For that tree, with all the fold's training rows in its root."""

    @abstractmethod
    def publish(self, root: Node) -> None:
        """Tell each column's holder its splits. In boosting, also add the tree to the scores."""

    @abstractmethod
    def held_out_sums(self) -> Ints:
        """(statistics, leaves): of the held-out rows, in a single tree."""

    @abstractmethod
    def improved(self) -> bool:
        """After a round of boosting: whether the loss on the rows set aside is the lowest yet."""

    @abstractmethod
    def tally_training(self) -> TrainingTally:
        """Under the fold's finished model."""

    @abstractmethod
    def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
        """Under the fold's finished model, which keeps these trees."""

    def scorecards_alone(self) -> dict[str, Scorecard]:
        """After the last fold: the label owner's own model's by set, if it has partners."""
        return {}


def facts_of(dataset: Dataset, side: LabelSide, columns: tuple[ColumnShape, ...]) -> FoldFacts:
    """As the label owner knows them."""
    held_out, span = len(side.held_out), span_of(dataset)
    return FoldFacts(columns, side.target, len(side.train), held_out, dataset.holds_out, span)


def span_of(dataset: Dataset) -> float:
    """`FoldFacts.span`."""
    labels, has_alpha = dataset.labels, dataset.settings.tree.alpha is not None
    return labels.span if has_alpha and isinstance(labels, NumberLabels) else 1.0


def grow_on(rows: TrainingRows, learner: BaseLearner, progress: Progress = quiet) -> Node:
    """One tree, unless it would not fit in memory."""

    def open_splitter() -> Splitter:
        threads = ALL_THREADS.for_rows(learner.schema.rows).count
        require_memory_to_grow(learner, min(threads, len(learner.schema.columns)))
        return rows.splitter(learner)

    return grow(learner, open_splitter, progress)
