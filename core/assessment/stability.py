"""How far a later file's scores have drifted from the training rows'."""

from dataclasses import dataclass, replace

import numpy as np

from vertree.core.assessment.bands import band_starts
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.gradients import ONE, STEP_BITS, STEPS
from vertree.core.tree.metrics import ClassTable, Metrics, measure, three_digits
from vertree.core.tree.objectives import likeliest

_BANDS = 10
MOST_BANDS = 2 * _BANDS
"""A profile by score has fewer bands than this."""


@dataclass(frozen=True)
class ScoreProfile:
    """The training rows by score, in about ten bands of equal size.

    A score is the second class's probability, a predicted number on the coordinator's scale, or
    with more than two classes the likeliest one's number.
    """

    tops: tuple[float, ...]
    """Band i holds the scores above `tops[i - 1]`, up to and including `tops[i]`."""
    shares: tuple[float, ...]
    """Each band's fraction of the training rows."""

    @classmethod
    def of_table(cls, table: ClassTable, is_boosted: bool) -> "ScoreProfile":
        """Build the profile of a classification, from the table of its training rows."""
        rows = table.counts.sum(axis=1)
        classes = table.counts.shape[1]
        if classes != 2:  # Classes have no order, so each is a band.
            by_class = np.bincount(table.verdicts, rows, classes)
            return cls(tuple(number + 0.5 for number in range(classes - 1)), _fractions(by_class))
        if not is_boosted:
            return cls.of_leaves(rows, scores_in(table))
        starts = (np.arange(1, STEPS) - STEPS // 2) << STEP_BITS
        tops = 1 / (1 + np.exp((0.5 - starts) / ONE))
        return cls.of_groups(rows.reshape(2, STEPS).sum(axis=0), tops)

    @classmethod
    def of_leaves(cls, rows: Ints, scores: Floats) -> "ScoreProfile":
        """Build the profile of a single tree, from the (leaves,) numbers of rows and scores."""
        distinct, ranks = np.unique(scores.round(9), return_inverse=True)
        return cls.of_groups(np.bincount(ranks, rows), (distinct[:-1] + distinct[1:]) / 2)

    @classmethod
    def of_groups(cls, rows: Ints | Floats, tops: Floats) -> "ScoreProfile":
        """Build a profile by merging groups of rows, which come in rising order of score.

        `rows` holds the size of each group, and `tops` the highest score of each but the last.
        """
        starts = band_starts(rows.astype(float), max(1, int(rows.sum()) // _BANDS))
        kept = tuple(float(tops[start - 1]) for start in starts[1:])
        return cls(kept, _fractions(np.add.reduceat(rows, starts)))

    def psi(self, scores: Floats, rows: Ints | None = None) -> float:
        """Return the population stability index of other rows' `scores` against this profile.

        If `rows` is given, each score stands for that many rows.
        """
        return self.psi_of_bands(
            np.bincount(np.searchsorted(self.tops, scores), rows, len(self.shares))
        )

    def psi_of_bands(self, counts: Ints) -> float:
        """Return the index for other rows, from how many of them lie in each band."""
        # An empty band would make it infinite, so that counts as half a row.
        later = np.maximum(counts, 0.5) / counts.sum()
        training = np.where(self.shares, self.shares, 0.5 / counts.sum())
        return float(((later - training) * np.log(later / training)).sum())


def scores_in(table: ClassTable) -> Floats:
    """(groups,): each group's score, which no threshold changes."""
    if table.probabilities is None:
        return table.verdicts.astype(float)
    if table.counts.shape[1] == 2:
        return table.probabilities[:, 1]
    return likeliest(table.probabilities).astype(float)


def measure_later(table: ClassTable, profile: ScoreProfile | None) -> Metrics:
    """The metrics of a later file's table, with their PSI if the model has a `profile`."""
    psi = profile.psi(scores_in(table), table.counts.sum(axis=1)) if profile else None
    return replace(measure([table]), psi=psi)


def _fractions(rows: Ints | Floats) -> tuple[float, ...]:
    return tuple(map(three_digits, (rows / rows.sum()).tolist()))
