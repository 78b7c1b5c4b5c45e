"""The short boosting by which `max_columns` ranks the columns: its rows, bins and settings.

Every model has its own ranking, on a sample of the rows that it trains on. So no row on which a
model is measured has a say in its columns. A column's rank is the loss that its splits save.

Most of the cost is the search for splits, which grows with nodes times candidates. So the trees are
shallow, the bins are few, and a round looks at only some columns. That also gives a weaker column
its turn, when the stronger ones sit the round out.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.folds import Use
from vertree.core.prepare.labels import ClassLabels, CountLabels
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Ints, narrow
from vertree.core.tree.boost import MAX_TREES, BoostOptions
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.regrouping import tails_for

_DEPTH = 3
_BINS = 7
_LEARNING_RATE = 0.7
_SPLITS_FOR_EACH_COLUMN = 4
_FEWEST_SPLITS = 100
_FEWEST_ROUNDS = 4
_TURNS = 16
"""The number of rounds in which a column takes part, on average, if there are so many."""
_FEWEST_ROWS = 10_000
_MOST_ROWS = 50_000
_PARTS = 10
"""Between those bounds, the sample has one of the job's rows in so many."""


def chooses_columns(settings: TreeSettings, columns: int) -> bool:
    """Say whether a model with these settings keeps only some of so many columns."""
    return settings.is_boosting and 0 < BoostOptions.of(settings).max_columns < columns


@dataclass(frozen=True)
class Ranking:
    """What every party can work out of one model's ranking."""

    settings: TreeSettings
    """Those of the model."""
    classes: int
    offered: int
    """The number of the label owner's rows, matched or not."""
    in_job: int
    """How many of them the join keeps. It is used to the nearest ten, as the owners know it."""

    @property
    def rows(self) -> int:
        """The size of the sample. The label owner cannot tell who matched, and allows for that."""
        in_job = max(round(self.in_job, -1), 1)
        wanted = min(max(in_job // _PARTS, _FEWEST_ROWS), _MOST_ROWS)
        return min(wanted * self.offered // in_job, self.offered)

    @property
    def changes(self) -> dict[str, float]:
        """How the ranking's settings differ from the model's."""
        depth = min(self.settings.max_depth, _DEPTH)
        kept = BoostOptions.of(self.settings).max_columns
        splits = max(_SPLITS_FOR_EACH_COLUMN * kept, _FEWEST_SPLITS)
        rounds = math.ceil(splits / (2**depth - 1) / outputs_for(self.classes))
        rounds = min(max(rounds, _FEWEST_ROUNDS), MAX_TREES)
        return {
            "trees": rounds,
            "max_depth": depth,
            "max_bins": self._most_bins,
            "learning_rate": _LEARNING_RATE,
            "subsample": 1,
            "colsample": min(_TURNS / rounds, 1),
            "early_stopping": 0,
            "max_columns": 0,
        }

    def coarse_shape(self, shape: ColumnShape) -> ColumnShape:
        """Return the shape that a column has in the ranking. Regrouping sees to a fine one."""
        if shape.is_fine or not shape.ordered or shape.missing <= self._most_bins:
            return shape
        return replace(shape, bins=self._most_bins + 1)

    def coarse_bins(self, shape: ColumnShape) -> Ints:
        """Return the (bins,) bin that each of a column's has there.

        Neighbours merge evenly, except that the narrow bins at either end stay apart from the rest.
        """
        coarse = self.coarse_shape(shape)
        if coarse == shape:
            return narrow(np.arange(shape.bins), shape.bins)
        tail = len(tails_for(True, shape.missing)) // 2
        inner = shape.missing - 2 * tail
        ends = 1 if tail else 0
        middle = ends + np.arange(inner) * (coarse.missing - 2 * ends) // inner
        bins = [*[0] * tail, *middle, *[coarse.missing - 1] * tail, coarse.missing]
        return narrow(np.array(bins), coarse.bins)

    def coarsened(self, binned: BinnedColumns, rows: Ints) -> BinnedColumns:
        """Return these rows of a party's columns, in the ranking's bins."""
        pairs = zip(binned.shapes, binned.bins, strict=True)
        return replace(
            binned,
            bins=tuple(self.coarse_bins(shape)[bins[rows]] for shape, bins in pairs),
            shapes=tuple(map(self.coarse_shape, binned.shapes)),
        )

    def sample_of(self, dataset: Dataset, uses: Ints) -> Dataset:
        """Return the label owner's dataset for the ranking, given the `Use` of each of its rows.

        Its `usable` rows are the sample. Each class has as many of them as any other, or else all
        its training rows. If the training rows are too few, others fill it up and are not used.
        """
        by_lot = dataset.usable[np.argsort(dataset.sampler.lots[dataset.usable])]
        is_training = uses[by_lot] == Use.TRAINING
        training = by_lot[is_training]
        taken = np.sort(training[_in_turns(_strata_of(dataset)[training])[: self.rows]])
        fillers = by_lot[~is_training][: self.rows - len(taken)]
        sample = dataset.varied(self.changes)
        sample.usable = np.union1d(taken, fillers)
        sample.holds_out = False
        sample.settings = sample.settings.changed(folds=0)
        sample.sampler = sample.sampler.training_on(taken)
        return sample

    @property
    def _most_bins(self) -> int:
        return min(self.settings.max_bins or _BINS, _BINS)


def _strata_of(dataset: Dataset) -> Ints:
    """Number each row of the file by its class, or by whether its count is above 0."""
    labels = dataset.labels
    if isinstance(labels, ClassLabels):
        return labels.classes
    if isinstance(labels, CountLabels):
        return np.asarray(labels.amounts[:, 0] > 0, np.uint8)
    return np.zeros(len(dataset.table), np.uint8)


def _in_turns(strata: Ints) -> Ints:
    """Order (rows,) so that each stratum's first row comes first, then each second, and so on."""
    by_stratum = np.argsort(strata, kind="stable")
    in_order = strata[by_stratum]
    turns = np.arange(len(strata)) - in_order.searchsorted(in_order)
    return by_stratum[np.argsort(turns, kind="stable")]
