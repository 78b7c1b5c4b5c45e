"""A whole training job: cross-validation, pruning and evaluation around the grower."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from vertree.core.assessment.diagnostics import conclude
from vertree.core.assessment.held_out import HeldOut
from vertree.core.assessment.tallies import TrainingTally
from vertree.core.fit.boosting import boost
from vertree.core.fit.rows import FoldFacts, TrainingRows, grow_on
from vertree.core.model.trained import Trained
from vertree.core.prepare.folds import Fold, schedule
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.progress import Progress, quiet, titled
from vertree.core.tree import pruning
from vertree.core.tree.learners import Learner, learner_for
from vertree.core.tree.tree import Node, sums_of


@dataclass(frozen=True)
class GrownFolds:
    """The last fold's model, and what every fold's held-out rows showed."""

    trees: list[Node]
    facts: FoldFacts
    held_out: dict[str, list[HeldOut]]
    """Under `test` and `cv`, as far as the job holds rows out."""
    seconds: float
    price: float | None


def train(rows: TrainingRows, settings: TrainingSettings, progress: Progress = quiet) -> Trained:
    """Grow a model for each fold of `schedule(settings)`, and keep and assess the last."""
    grown = grow_folds(rows, settings, schedule(settings), progress)
    single, target = None if settings.tree.is_boosting else grown.trees[0], grown.facts.target
    if single and target.classes and target.row_weight is None:
        own_rows: TrainingTally = sums_of(single.leaves()).T  # The tree has counted them already.
    else:
        own_rows = rows.tally_training()
    alone = rows.scorecards_alone() if grown.held_out else {}
    metrics, diagnostics = conclude(single, target, own_rows, grown.held_out, alone)
    columns = grown.facts.columns
    return Trained(grown.trees, target, columns, metrics, diagnostics, grown.seconds, grown.price)


def grow_folds(
    rows: TrainingRows,
    settings: TrainingSettings,
    folds: Sequence[Fold],
    progress: Progress = quiet,
) -> GrownFolds:
    """Grow each fold's model, and measure it on that fold's held-out rows."""
    tree, held_out = settings.tree, dict[str, list[HeldOut]]()
    alpha, price, start = tree.alpha, None, time.perf_counter()
    for fold in folds:
        facts, title = rows.prepare(fold), fold.title(settings.folds)
        facts.check(fold)
        if tree.is_boosting:
            trees = boost(rows, tree, facts, titled(progress, f"boosting {title}"))
        else:
            learner = learner_for(tree, rows.next_schema())
            root = grow_on(rows, learner, titled(progress, f"growing {title}"))
            if fold.for_pruning:
                rows.publish(root)
                alpha = pruning.best_alpha(root, learner.objective, rows.held_out_sums())
                continue
            price = None if alpha is None else alpha / facts.span**2
            trees = [pruned(root, learner, price)]
            rows.publish(trees[0])
        seconds = time.perf_counter() - start
        if name := fold.tested_as(facts.holds_out):
            held_out.setdefault(name, []).append(rows.tally_held_out(trees))
        start = time.perf_counter()
    return GrownFolds(trees, facts, held_out, seconds, price)


def pruned(root: Node, learner: Learner, price: float | None) -> Node:
    """By cost and complexity if there is a `price`, and otherwise as the settings say."""
    if price is not None:
        return pruning.cost_complexity(root, learner.objective, price)
    is_pessimistic = learner.settings.prune == "pessimistic"
    return pruning.pessimistic(root, learner.objective) if is_pessimistic else root
