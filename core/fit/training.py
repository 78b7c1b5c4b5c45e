"""A whole training job: cross-validation, pruning and evaluation around the grower."""

import time

from vertree.core.fit.boosting import boost
from vertree.core.fit.label_side import Tally
from vertree.core.fit.rows import TrainingRows, grow_on
from vertree.core.prepare.folds import schedule
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.progress import Progress, quiet, titled
from vertree.core.tree import pruning
from vertree.core.tree.learners import Learner, learner_for
from vertree.core.tree.metrics import ClassTable, ErrorSums, Evaluation, measure
from vertree.core.tree.objectives import Target
from vertree.core.tree.trained import Trained
from vertree.core.tree.tree import Node, sums_of


def train(rows: TrainingRows, settings: TrainingSettings, progress: Progress = quiet) -> Trained:
    """Grow a model for each fold of `schedule(settings)`, and keep the last."""
    tree, tested = settings.tree, list[Evaluation]()
    alpha, price, start = tree.alpha, None, time.perf_counter()
    for fold in schedule(settings):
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
        single = None if tree.is_boosting else trees[0]
        if not fold.is_final:
            tested.append(evaluation_of(rows.tally(held_out=True), single, facts.target))
            start = time.perf_counter()
    seconds, metrics = time.perf_counter() - start, {}
    if single and facts.target.classes and facts.target.row_weight is None:
        own_rows: Tally = sums_of(single.leaves()).T  # The tree has counted them already.
    else:
        own_rows = rows.tally(held_out=False)
    metrics["train"] = measure([evaluation_of(own_rows, single, facts.target)])
    if facts.holds_out:
        metrics["test"] = measure([evaluation_of(rows.tally(held_out=True), single, facts.target)])
    if tested:
        metrics["cv"] = measure(tested)
    return Trained(trees, facts.target, facts.columns, metrics, seconds, price)


def pruned(root: Node, learner: Learner, price: float | None) -> Node:
    """By cost and complexity if there is a `price`, and otherwise as the settings say."""
    if price is not None:
        return pruning.cost_complexity(root, learner.objective, price)
    is_pessimistic = learner.settings.prune == "pessimistic"
    return pruning.pessimistic(root, learner.objective) if is_pessimistic else root


def evaluation_of(tally: Tally, single_tree: Node | None, target: Target) -> Evaluation:
    """A tally with what its groups predict: a single tree's leaves, or else boosting's steps."""
    if isinstance(tally, ErrorSums):
        return tally
    return (
        ClassTable.of_leaves(tally, single_tree, target)
        if single_tree
        else ClassTable.of_steps(tally)
    )
