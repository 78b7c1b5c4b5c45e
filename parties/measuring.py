"""The label owner's answers to `Measure`. coordinator/measuring.py asks for them."""

import numpy as np

from vertree.core.fit.boosting_side import BoostingSide
from vertree.core.fit.label_side import TreeSide, rows_used
from vertree.core.model.predictor import Router
from vertree.core.prepare.folds import Fold
from vertree.core.system.arrays import Floats
from vertree.parties.job import Job
from vertree.parties.tabulation import RowLabels, delivered_leaves, help_tabulate
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Measure, Tally
from vertree.wire.tallies import write_tally


def give_labels(
    job: Job, name: str, router: Router, side: TreeSide, fold: Fold, request: Measure
) -> None:
    """Add each row's class or level to a tabulation, for the coordinator to count."""
    rows = rows_used(side.uses, request.held_out)
    targets = side.targets.take(rows)
    assert targets.classes is not None
    subsamples = side.subsamples(fold) if request.held_out and not request.for_pruning else None
    labels = RowLabels(targets.classes, subsamples, targets.levels, side.spread(rows))
    help_tabulate(job, name, router, rows, labels)


def tree_tally(
    job: Job,
    name: str,
    router: Router,
    side: TreeSide,
    fold: Fold,
    request: Measure,
    outcomes: Floats,
) -> Tally:
    """Learn each row's leaf from a tabulation, and add up. `outcomes` is (leaves, outputs)."""
    rows = rows_used(side.uses, request.held_out)
    leaves = delivered_leaves(job, help_tabulate(job, name, router, rows), router.leaves)
    if not request.held_out:
        return write_tally(side.scored(rows, leaves, outcomes).as_training())
    tally = Tally(leaf_sums=convert.write_numbers(side.leaf_sums(rows, leaves, router.leaves)))
    if not request.for_pruning:
        scored = side.scored(rows, leaves, outcomes)
        tally.MergeFrom(write_tally(scored.as_held_out(side.subsamples(fold))))
    return tally


def boosted_tally(side: BoostingSide, fold: Fold, request: Measure) -> Tally:
    """Tally the rows that are asked for, by the scores that the label owner has kept."""
    scored = side.scored(rows_used(side.uses, request.held_out))
    if request.held_out:
        tally = write_tally(scored.as_held_out(side.subsamples(fold)))
    else:
        tally = write_tally(scored.as_training())
    by_tree = side.held_out_savings if request.held_out else side.training_savings
    tally.savings[:] = np.concatenate(by_tree).tolist()
    return tally
