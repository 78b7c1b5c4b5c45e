"""Which rows train and which are held out. The label owner decides, and tells nobody."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.bits import as_number
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.gates import all_of
from vertree.core.crypto.masked.private import AtLabelOwner
from vertree.core.crypto.masked.rings import FLAGS, WORD32
from vertree.core.crypto.masked.values import Masked, stack
from vertree.core.errors import RefusalError
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.prepare.labels import ClassLabels
from vertree.core.protocols.mpc.disclosures import ENOUGH_ROWS
from vertree.core.protocols.mpc.join import Joined
from vertree.core.system.arrays import Flags, Ints

_HELD_OUT_PARTS = 10
"""Of `min_rows`, one part in this many must be held out, if any rows are."""


@dataclass(frozen=True)
class LabelledRows:
    """What the label owner brings to a training."""

    dataset: Dataset
    rows: Ints
    """The job's rows, as places in its file."""
    binned: BinnedColumns
    """Its columns, for those rows."""


class Division:
    """One fold's use of the rows."""

    def __init__(self, fold: Fold, joined: Joined, labelled: AtLabelOwner[LabelledRows]) -> None:
        self.fold = fold
        self.joined = joined
        self.party = joined.party
        self.sizes = joined.sizes
        self.labelled = labelled
        self.is_tested = fold.is_tested(joined.sizes.label.holds_out)
        self.uses = labelled.map(lambda labelled: labelled.dataset.sampler.uses(fold))
        """The `Use` of each row of the label owner's file."""

    def subsamples(self) -> AtLabelOwner[Ints]:
        """Return the subsample of each of the job's rows that is held out."""
        return self.labelled.map(
            lambda labelled: labelled.dataset.sampler.subsamples(self.fold)[labelled.rows]
        )

    def rows_for(self, *uses: Use) -> Masked:
        """Mark the rows that the join keeps and that have one of these uses, in (rows,) `FLAGS`."""
        return (self.offered_for(*uses) & self.joined.kept).masked()

    def offered_for(self, *uses: Use) -> Masked:
        """Mark the rows that have one of these uses, matched or not, in (rows,) `FLAGS`."""
        has_use = self.uses.map(
            lambda of_file, labelled: np.isin(of_file[labelled.rows], uses), self.labelled
        )
        return Masked.from_label_owner(self.party, FLAGS, (self.sizes.rows,), has_use)


def check_enough_rows(divisions: Sequence[Division], is_left: bool) -> None:
    """Refuse unless every fold has rows to train on and to hold out, as many as the policies ask.

    Otherwise a label owner could hold out all of a partner's rows but one, and learn that one.
    With a class for each row, it would learn who matched.
    """
    *others, final = divisions
    joined = final.joined
    sizes = joined.sizes
    # A left join keeps its rows whether or not they match.
    at_least_one = 0 if is_left else 1
    least_held = sizes.min_rows // _HELD_OUT_PARTS

    to_train = [(division.offered_for(Use.TRAINING), at_least_one) for division in divisions]
    to_train.append((final.offered_for(Use.TRAINING, Use.SET_ASIDE), sizes.min_rows))
    to_test = [(fold.offered_for(Use.HELD_OUT), least_held) for fold in others if fold.is_tested]
    least_tested = max(least_held, at_least_one) if final.is_tested else 0
    to_test.append((final.offered_for(Use.HELD_OUT), least_tested))
    verdicts = [_have_matches(joined, to_train), _have_matches(joined, to_test)]
    if sizes.label.classes and sizes.min_class_rows:
        of_each_class = [(rows, sizes.min_class_rows) for rows in _rows_by_class(final)]
        verdicts.append(_have_matches(joined, of_each_class))
    revealed = stack(verdicts).reshape(len(verdicts)).reveal_to_all(ENOUGH_ROWS)
    if all(revealed):
        return
    trains, holds_out = revealed[:2]
    if trains and holds_out:
        raise RefusalError(
            f"a class has fewer matched rows than a policy's min_class_rows = "
            f"{sizes.min_class_rows}; merge it into another with rename"
        )
    if sizes.min_rows > 1:
        raise RefusalError(
            f"too few matched rows {'are held out' if trains else 'train'}: a policy has "
            f"min_rows = {sizes.min_rows}, so that many must train, and {least_held} be held out"
        )
    how_many = "none" if trains else "all"
    raise RefusalError(f"{how_many} of the matched rows are held out; change the share or the seed")


def _rows_by_class(division: Division) -> list[Masked]:
    """Mark each class's rows, matched or not, in (rows,) `FLAGS`."""
    sizes = division.sizes
    classes = sizes.label.classes

    def members(labelled: LabelledRows) -> Flags:
        labels = labelled.dataset.labels
        assert isinstance(labels, ClassLabels)
        return np.asarray(labels.classes[labelled.rows] == np.arange(classes)[:, None])

    flags = division.labelled.map(members)
    marked = Masked.from_label_owner(division.party, FLAGS, (classes, sizes.rows), flags)
    return [marked[number] for number in range(classes)]


def _have_matches(joined: Joined, needs: Sequence[tuple[Masked, int]]) -> Masked:
    """Say in (1,) `FLAGS` whether each set of rows has its number of matches, in every join."""
    too_many = joined.sizes.rows + 1
    sets = stack([rows for rows, _ in needs])
    least = np.array([count for _, count in needs]).clip(max=too_many)
    counts = as_number((sets[:, None] & joined.matches).masked(), WORD32).sum(axis=2).masked()
    return all_of(~is_negative(counts - least[:, None], too_many).reshape(-1, 1))
