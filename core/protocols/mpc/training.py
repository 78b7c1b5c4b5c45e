"""A whole training job, as core/fit/training.py runs it in the clear."""

import time
from dataclasses import dataclass, replace

from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.training import evaluation_of
from vertree.core.model.building import Skeleton, label_part
from vertree.core.model.parts import LabelPart
from vertree.core.prepare.folds import Use, schedule
from vertree.core.protocols.mpc.alone import measure_alone
from vertree.core.protocols.mpc.boosting import Booster
from vertree.core.protocols.mpc.cart import SingleTree
from vertree.core.protocols.mpc.disclosures import OWN_SPLITS
from vertree.core.protocols.mpc.folds import Division, LabelledRows, check_enough_rows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.matrix import Matrix
from vertree.core.protocols.mpc.sizes import ELEMENTS_AT_ONCE, Sizes
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.system.progress import Progress, titled
from vertree.core.system.workspace import Workspace
from vertree.core.tree.metrics import Evaluation, measure
from vertree.core.tree.trained import Trained
from vertree.core.tree.tree import Node, routes_of, shape_of


@dataclass(frozen=True)
class Learnt:
    """Each field is for one party, and is None at the others. A partner learns nothing."""

    trained: Trained
    """The coordinator's."""
    label: LabelPart
    skeletons: list[Skeleton]
    """The label owner's."""


def matrix_for(sizes: Sizes, settings: TreeSettings, workspace: Workspace) -> Matrix:
    """An empty one that suits the learner, or a `RefusalError` if the job cannot fit."""
    learner = Booster if settings.is_boosting else SingleTree
    working = learner.working_bytes(sizes, settings) + 64 * ELEMENTS_AT_ONCE
    return Matrix(sizes, ring_for(learner.bounds(sizes, settings).sums), workspace, working)


def train(
    matrix: Matrix,
    joined: Joined,
    labelled: LabelledRows,
    settings: TrainingSettings,
    progress: Progress,
) -> Learnt:
    """Grow a model for each fold, and keep the last. Only the dealer has `labelled`."""
    party, sizes, tree = joined.party, joined.sizes, settings.tree
    start, divisions = (
        time.perf_counter(),
        [Division(fold, joined, labelled) for fold in schedule(settings)],
    )
    check_enough_rows(divisions, settings.join == "left")
    dealt = party.at_dealer(
        lambda: labelled.dataset.binned(not sizes.task.classes).take(labelled.rows).bins
    )
    matrix.fill(joined, dealt, progress)

    def evaluation(*uses: Use) -> Evaluation:
        tally, single = model.tally(division.rows_for(*uses)), not tree.is_boosting
        return party.at_coordinator(
            lambda: evaluation_of(tally, model.trees[0] if single else None, model.target)
        )

    alpha, price, tested = tree.alpha, None, list[Evaluation]()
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
        if not division.fold.is_final:
            tested.append(evaluation(Use.HELD_OUT))
            start = time.perf_counter()
    seconds = time.perf_counter() - start

    progress("measuring the model")
    parts = {"train": [evaluation(Use.TRAINING, Use.SET_ASIDE)]}
    parts |= {"test": [evaluation(Use.HELD_OUT)]} if sizes.task.holds_out else {}
    parts |= {"cv": tested} if tested else {}
    values, alone = model.values(), measure_alone(joined, labelled, settings)
    skeletons = party.tell(
        OWN_SPLITS,
        Seat.COORDINATOR,
        list[Skeleton],
        lambda: [_skeleton(root, sizes.dealt) for root in model.trees],
    )
    metrics = party.at_coordinator(lambda: {name: measure(own) for name, own in parts.items()})
    return Learnt(
        party.at_coordinator(
            lambda: Trained(model.trees, model.target, sizes.shapes, metrics, seconds, price)
        ),
        party.at_dealer(
            lambda: label_part(labelled.dataset, values).model_copy(update={"alone": alone})
        ),
        skeletons,
    )


def _skeleton(root: Node, columns: range) -> Skeleton:
    routes = routes_of(root).items()
    return shape_of(root), {
        node: replace(route, column=route.column - columns.start)
        for node, route in routes
        if route.column in columns
    }
