"""A whole training job, as core/fit/training.py runs it in the clear."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from vertree.core.assessment.diagnostics import conclude
from vertree.core.assessment.held_out import HeldOut
from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.model.building import Skeleton, label_part, skeletons_of
from vertree.core.model.parts import Conclusions, CoordinatorPart, LabelPart
from vertree.core.model.trained import Trained
from vertree.core.prepare.folds import schedule
from vertree.core.protocols.mpc.alone import alone_of
from vertree.core.protocols.mpc.boosting import Booster
from vertree.core.protocols.mpc.cart import SingleTree
from vertree.core.protocols.mpc.disclosures import CONCLUSIONS, OWN_SPLITS
from vertree.core.protocols.mpc.folds import Division, LabelledRows, check_enough_rows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.matrix import Matrix
from vertree.core.protocols.mpc.sizes import ELEMENTS_AT_ONCE, Sizes
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.system.progress import Progress, quiet, titled
from vertree.core.system.workspace import Workspace
from vertree.core.tree.layout import ColumnLayout


@dataclass(frozen=True)
class Learnt:
    """Each field is for one party, and is None at the others. A partner learns nothing."""

    whole: CoordinatorPart
    seconds: float
    """The coordinator's."""
    label: LabelPart
    skeletons: list[Skeleton]
    """The label owner's."""


def matrix_for(
    sizes: Sizes, settings: TreeSettings, workspace: Workspace, is_dealer: bool
) -> Matrix:
    """An empty one that suits the learner, or a `RefusalError` if the job cannot fit."""
    learner = Booster if settings.is_boosting else SingleTree
    working = learner.working_bytes(sizes, settings) + 64 * ELEMENTS_AT_ONCE
    ring = ring_for(learner.bounds(sizes, settings).sums)
    return Matrix(sizes, ring, workspace, working, is_dealer)


def train(
    matrix: Matrix,
    joined: Joined,
    labelled: LabelledRows,
    settings: TrainingSettings,
    progress: Progress = quiet,
    stored: Callable[[Trained], CoordinatorPart] | None = None,
) -> Learnt:
    """Grow a model for each fold, and keep the last.

    Only the dealer has `labelled`, and only the coordinator `stored`, which makes its part.
    """
    party, sizes, tree = joined.party, joined.sizes, settings.tree
    start = time.perf_counter()
    divisions = [Division(fold, joined, labelled) for fold in schedule(settings)]
    check_enough_rows(divisions, settings.join == "left")
    matrix.fill(joined, party.at_dealer(lambda: labelled.binned.bins), progress)

    alpha, price, held_out = tree.alpha, None, dict[str, list[HeldOut]]()
    for division in divisions:
        title = (
            f"{'boosting' if tree.is_boosting else 'growing'} {division.fold.title(settings.folds)}"
        )
        model = (Booster if tree.is_boosting else SingleTree)(
            matrix, division, tree, titled(progress, title)
        )
        if isinstance(model, SingleTree) and division.fold.for_pruning:
            alpha = model.best_alpha()
            continue
        if isinstance(model, SingleTree):
            price = model.prune(alpha)
        seconds = time.perf_counter() - start
        if name := division.tested_as:
            progress(f"testing {division.fold.title(settings.folds)}")
            held_out.setdefault(name, []).append(model.tally_held_out())
        start = time.perf_counter()

    progress("measuring the model")
    on_training, values = model.tally_training(), model.values()
    if held_out:
        progress("training the label owner's model alone")
    alone = alone_of(joined, labelled, settings)

    def own_part() -> CoordinatorPart:
        assert stored is not None
        single = None if tree.is_boosting else model.trees[0]
        concluded = conclude(single, model.target, on_training, held_out, alone.scorecards)
        return stored(Trained(model.trees, model.target, sizes.shapes, *concluded, seconds, price))

    whole = party.at_coordinator(own_part)
    skeletons = party.tell(
        OWN_SPLITS,
        Seat.COORDINATOR,
        list[Skeleton],
        lambda: skeletons_of(
            model.trees, ColumnLayout(whole.label_owner, whole.column_counts), whole.label_owner
        ),
    )
    told = party.tell(CONCLUSIONS, Seat.COORDINATOR, Conclusions, lambda: whole.for_label_owner())
    label = party.at_dealer(
        lambda: label_part(labelled.dataset, values).concluded(alone.metrics, told)
    )
    return Learnt(whole, seconds, label, skeletons)
