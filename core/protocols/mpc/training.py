"""A whole training job on masked values. core/fit/job.py has the loop over its folds."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.held_out import OnTraining
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.fit.comparison import Variant
from vertree.core.fit.job import Series
from vertree.core.fit.training import FoldModel
from vertree.core.model.building import label_part
from vertree.core.model.conclusions import verdict_of
from vertree.core.model.parts import Conclusions, CoordinatorPart, LabelPart
from vertree.core.model.trained import Trained
from vertree.core.prepare.folds import folds_of, tested_folds
from vertree.core.protocols.mpc.alone import grow_against_alone
from vertree.core.protocols.mpc.backend import Room, held_out_of
from vertree.core.protocols.mpc.best_columns import ground_for
from vertree.core.protocols.mpc.checkpoints import Checkpoints
from vertree.core.protocols.mpc.disclosures import CONCLUSIONS
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.progress import Progress, quiet


@dataclass(frozen=True)
class Learnt:
    """What a training leaves with the coordinator and the label owner. A partner learns nothing."""

    whole: AtCoordinator[CoordinatorPart]
    label: AtLabelOwner[LabelPart]
    seconds: float
    """The time from the joined rows to the finished model."""


def train(
    room: Room,
    joined: Joined,
    labelled: AtLabelOwner[LabelledRows],
    settings: TrainingSettings,
    make_part: AtCoordinator[Callable[[Trained], CoordinatorPart]],
    progress: Progress = quiet,
    checkpoints: Checkpoints | None = None,
) -> Learnt:
    """Grow a model for each of the job's folds, and keep and assess the last."""
    party = joined.party
    sizes = joined.sizes
    started = time.perf_counter()
    kept = Variant(frozenset(sizes.layout.others))
    ground = ground_for(room, joined, labelled, settings, [kept], progress, checkpoints)
    set_up_seconds = time.perf_counter() - started
    series = Series(ground.backend(kept, progress, is_kept=True), folds_of(settings), progress)
    tested = tested_folds(settings, sizes.label.holds_out)
    (grown,), alone = grow_against_alone(ground, [series], tested, progress)
    seconds = set_up_seconds + grown.seconds

    progress("measuring the model")
    on_training = grown.model.tally_training()
    columns = len(sizes.shapes)

    def assessed(model: FoldModel, tally: OnTraining, alone: Alone) -> Trained:
        return model.assessed(columns, tally, held_out_of(grown), alone, seconds)

    trained = ground.rewriting().of(grown.model.numbers.map(assessed, on_training, alone))
    whole = make_part.map(lambda make, trained: make(trained), trained)
    told = whole.map(verdict_of)
    if checkpoints:
        checkpoints.close(whole)
    conclusions = party.tell(CONCLUSIONS, Conclusions, told)
    dataset = labelled.map(lambda labelled: labelled.dataset)
    label = dataset.map(partial(label_part, values=None), grown.model.scale)
    return Learnt(whole, label.map(LabelPart.concluded, conclusions), seconds)
