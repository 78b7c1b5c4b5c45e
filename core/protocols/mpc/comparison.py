"""A comparison on masked values. Its models share one set-up, and none of them is kept."""

from vertree.core.assessment.diagnostics import Alone
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, Coordinator
from vertree.core.fit.comparison import Contest
from vertree.core.fit.job import Series, grow_series
from vertree.core.model.findings import Compared
from vertree.core.protocols.mpc.alone import grow_against_alone
from vertree.core.protocols.mpc.backend import Room, held_out_of
from vertree.core.protocols.mpc.best_columns import ground_for
from vertree.core.protocols.mpc.disclosures import CONCLUSIONS
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.system.progress import Progress, quiet, titled


def compare(
    room: Room,
    joined: Joined,
    labelled: AtLabelOwner[LabelledRows],
    contest: Contest,
    progress: Progress = quiet,
) -> tuple[AtCoordinator[Compared], AtLabelOwner[Compared]]:
    """Grow the contest's models. Return the finding, and the label owner's coarse copy."""
    label = joined.sizes.label
    folds = contest.folds(label.holds_out)
    ground = ground_for(room, joined, labelled, contest.settings, contest.variants, progress)
    several = [
        Series(ground.backend(variant), folds, titled(progress, f"model {number}"))
        for number, variant in enumerate(contest.variants, 1)
    ]
    if contest.trials:
        grown = grow_series(several)
        alone = joined.party.only_at(Coordinator, Alone.of({}))
    else:
        grown, alone = grow_against_alone(ground, several, folds, progress)
    found = alone.map(lambda alone: contest.judged([*map(held_out_of, grown)], alone))
    return found, joined.party.tell(CONCLUSIONS, Compared, found.map(Compared.for_label_owner))
