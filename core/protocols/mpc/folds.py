"""Which rows train and which are held out. The label owner decides, and tells nobody."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vertree.core.crypto.masked.bits import as_number
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.gates import all_of
from vertree.core.crypto.masked.rings import FLAGS, WORD32
from vertree.core.crypto.masked.values import Masked, stack
from vertree.core.errors import RefusalError
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.protocols.mpc.disclosures import ENOUGH_ROWS
from vertree.core.protocols.mpc.join import Joined
from vertree.core.system.arrays import Ints

HELD_OUT_SHARE = 10
"""Of `min_rows`, one part in this many must be held out, if any rows are."""


@dataclass(frozen=True)
class LabelledRows:
    """What only the dealer has."""

    dataset: Dataset
    rows: Ints
    """The job's rows, as places in its file."""
    binned: BinnedColumns
    """Its columns, for those rows."""


@dataclass(frozen=True)
class Division:
    """One fold's use of the rows. Only the dealer has `labelled`, and so `uses`."""

    fold: Fold
    joined: Joined
    labelled: LabelledRows

    @cached_property
    def uses(self) -> Ints:
        """The `Use` of each row of the label owner's file."""
        return self.labelled.dataset.sampler.uses(self.fold)

    @property
    def tested_as(self) -> str | None:
        """As `Fold.tested_as`."""
        return self.fold.tested_as(self.joined.sizes.task.holds_out)

    def subsamples(self) -> Ints:
        """At the dealer, (rows,): each held-out row's."""
        return self.labelled.dataset.sampler.subsamples(self.fold)[self.labelled.rows]

    def rows_for(self, *uses: Use) -> Masked:
        """(rows,) `FLAGS`: those that the join keeps, and that have one of these uses."""
        return (self.dealt(*uses) & self.joined.kept).masked()

    def dealt(self, *uses: Use) -> Masked:
        """The same, whether or not the join keeps them."""
        party, shape = self.joined.party, self.joined.kept.shape
        return Masked.dealt(
            party, FLAGS, shape, lambda: np.isin(self.uses[self.labelled.rows], uses)
        )


def check_enough_rows(divisions: Sequence[Division], is_left: bool) -> None:
    """Refuse unless every fold has rows to train on and to hold out, as many as the policies ask.

    Otherwise a label owner could hold out all of a partner's rows but one, and learn that one.
    """
    joined, final = divisions[-1].joined, divisions[-1]
    sizes, some = joined.sizes, 0 if is_left else 1

    def have(needs: list[tuple[Masked, int]]) -> Masked:
        """(1,) `FLAGS`: whether under every list of matches, these rows are each that many."""
        uses, least = stack([rows for rows, _ in needs]), np.array([own for _, own in needs])
        counts = as_number((uses[:, None] & joined.matches).masked(), WORD32).sum(axis=2).masked()
        spare = counts - least.clip(max=sizes.rows + 1)[:, None]
        return all_of(~is_negative(spare, sizes.rows + 1).reshape(-1, 1))

    least_held = sizes.min_rows // HELD_OUT_SHARE
    to_train = [(own.dealt(Use.TRAINING), some) for own in divisions]
    to_train.append((final.dealt(Use.TRAINING, Use.SET_ASIDE), sizes.min_rows))
    to_test = [
        (own.dealt(Use.HELD_OUT), least_held) for own in divisions[:-1] if not own.fold.for_pruning
    ]
    to_test.append((final.dealt(Use.HELD_OUT), max(least_held, some) * sizes.task.holds_out))
    verdicts = stack([have(to_train), have(to_test)])
    trains, holds_out = verdicts.reshape(2).reveal_to_all(ENOUGH_ROWS)
    if trains and holds_out:
        return
    if sizes.min_rows > 1:
        raise RefusalError(
            f"too few matched rows {'are held out' if trains else 'train'}: a policy has "
            f"min_rows = {sizes.min_rows}, so that many must train, and {least_held} be held out"
        )
    share = "none" if trains else "all"
    raise RefusalError(f"{share} of the matched rows are held out; change the share or the seed")
