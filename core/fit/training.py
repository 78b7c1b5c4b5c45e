"""A whole training job: cross-validation, pruning and evaluation around the grower."""

import time
from collections.abc import Sequence
from typing import Protocol

from vertree.core.prepare.folds import Fold
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.progress import Progress, quiet
from vertree.core.tree import pruning
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.grower import Batch, Source, grow
from vertree.core.tree.learners import Learner, learner_for
from vertree.core.tree.metrics import LeafTable, TestedTree, score
from vertree.core.tree.partition import Move
from vertree.core.tree.trained import Trained
from vertree.core.tree.tree import Node, Schema


class Data(Protocol):
    """Aligned rows, pooled or not. The other calls concern the fold that was prepared last."""

    def prepare(self, fold: Fold) -> Schema: ...

    def source(self, learner: Learner) -> Source: ...

    def publish(self, root: Node) -> None:
        """Tell whoever holds a column what its splits are."""

    def tally(self, root: Node) -> LeafTable:
        """Sort the held-out rows into the published tree's leaves."""


def train(data: Data, settings: TrainingSettings, progress: Progress = quiet) -> Trained:
    tree = settings.tree

    def grown(fold: Fold, name: str) -> tuple[Node, Schema]:
        schema = data.prepare(fold)
        learner = learner_for(tree, schema)
        return grow(learner, lambda: _Narrated(data.source(learner), name, progress)), schema

    def fitted(number: int, name: str) -> tuple[Node, Schema, float | None]:
        alpha = tree.alpha
        if tree.chooses_alpha:
            root, schema = grown(Fold(number, for_pruning=True), f"a trial of {name}")
            data.publish(root)
            held_out = data.tally(root).counts
            alpha = pruning.best_alpha(root, schema.target, tree.chosen_criterion, held_out)
        root, schema = grown(Fold(number), name)
        if alpha is not None:
            alpha /= schema.span**2
            root = pruning.cost_complexity(root, schema.target, tree.chosen_criterion, alpha)
        elif tree.prune == "pessimistic":
            root = pruning.pessimistic(root, schema.target)
        data.publish(root)
        return root, schema, alpha

    folds = []
    for number in range(1, settings.folds + 1):
        root, schema, _ = fitted(number, f"fold {number} of {settings.folds}")
        folds.append(TestedTree(root, schema.target, data.tally(root)))
    start = time.perf_counter()
    root, schema, alpha = fitted(0, "the tree")
    seconds = time.perf_counter() - start
    own_rows = LeafTable(root.leaf_counts(), schema.spread)
    scores = {"train": score([TestedTree(root, schema.target, own_rows)])}
    if settings.test_fraction:
        scores["test"] = score([TestedTree(root, schema.target, data.tally(root))])
    if folds:
        scores["cv"] = score(folds)
    return Trained(root, schema, alpha, scores, seconds)


class _Narrated:
    def __init__(self, source: Source, name: str, progress: Progress) -> None:
        self._source, self._name, self._progress, self._depth = source, name, progress, 1

    def candidates(self, batch: Batch) -> Sequence[Candidates]:
        if batch.nodes.start == 0:
            self._progress(f"growing {self._name}: level {self._depth}")
        return self._source.candidates(batch)

    def descend(self, moves: Sequence[Move]) -> None:
        self._depth += 1
        self._source.descend(moves)
