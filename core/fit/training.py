"""A whole training job: cross-validation, pruning and evaluation around the grower."""

import time
from abc import ABC, abstractmethod

from vertree.core.prepare.folds import Fold, schedule
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.threads import ALL_THREADS
from vertree.core.tree import pruning
from vertree.core.tree.grower import Splitter, grow
from vertree.core.tree.learners import Learner, learner_for
from vertree.core.tree.metrics import LeafTable, TestedTree, measure
from vertree.core.tree.splitters import require_memory_to_grow
from vertree.core.tree.trained import Trained
from vertree.core.tree.tree import Node, Schema, sums_of


class TrainingRows(ABC):
    """Aligned rows, pooled or not. The other calls concern the fold that was prepared last."""

    @abstractmethod
    def prepare(self, fold: Fold) -> Schema:
        """Divide the rows for this fold, and bin the columns."""

    @abstractmethod
    def splitter(self, learner: Learner) -> Splitter:
        """For one tree, with all the fold's training rows in its root."""

    @abstractmethod
    def publish(self, root: Node) -> None:
        """Tell whoever holds a column what its splits are."""

    @abstractmethod
    def tabulate(self, root: Node) -> LeafTable:
        """Sort the held-out rows into the published tree's leaves."""


def train(rows: TrainingRows, settings: TrainingSettings, progress: Progress = quiet) -> Trained:
    """Grow a tree for each fold of `schedule(settings)`, and keep the last."""
    tree, tested = settings.tree, list[TestedTree]()
    alpha, start = tree.alpha, time.perf_counter()
    for fold in schedule(settings):
        learner = learner_for(tree, rows.prepare(fold))
        root, schema = _grown(rows, learner, fold.title(settings.folds), progress), learner.schema
        if fold.for_pruning:
            rows.publish(root)
            alpha = pruning.best_alpha(root, learner.objective, rows.tabulate(root).counts)
            continue
        price = None if alpha is None else alpha / schema.span**2
        if price is not None:
            root = pruning.cost_complexity(root, learner.objective, price)
        elif tree.prune == "pessimistic":
            root = pruning.pessimistic(root, learner.objective)
        rows.publish(root)
        if not fold.is_final:
            tested.append(TestedTree(root, schema.target, rows.tabulate(root)))
            start = time.perf_counter()
    seconds = time.perf_counter() - start
    own_rows = LeafTable(sums_of(root.leaves()).T, schema.spread)
    metrics = {"train": measure([TestedTree(root, schema.target, own_rows)])}
    if settings.test_fraction:
        metrics["test"] = measure([TestedTree(root, schema.target, rows.tabulate(root))])
    if tested:
        metrics["cv"] = measure(tested)
    return Trained(root, schema, price, metrics, seconds)


def _grown(rows: TrainingRows, learner: Learner, title: str, progress: Progress) -> Node:
    def open_splitter() -> Splitter:
        threads = ALL_THREADS.for_rows(learner.schema.rows).count
        require_memory_to_grow(learner, min(threads, len(learner.schema.columns)))
        return rows.splitter(learner)

    return grow(learner, open_splitter, lambda level: progress(f"growing {title}: {level}"))
