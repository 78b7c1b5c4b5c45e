"""How far a later file's scores have drifted from the training rows'."""

from dataclasses import dataclass, replace

import numpy as np

from vertree.core.assessment.bands import band_starts, in_rows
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
    is_weighted: bool = False
    """Whether those fractions go by row weights. In format 2 they never did."""

    @classmethod
    def of_table(cls, table: ClassTable, is_boosted: bool) -> "ScoreProfile":
        """Build the profile of a classification, from the table of its training rows."""
        rows = table.counts.sum(axis=1)
        weights = None if table.weights is None else table.mass.sum(axis=1)
        classes = table.counts.shape[1]
        if classes != 2:  # Classes have no order, so each is a band.
            by_class = np.bincount(table.verdicts, table.mass.sum(axis=1), classes)
            between = tuple(number + 0.5 for number in range(classes - 1))
            return cls(between, _fractions(by_class), weights is not None)
        if not is_boosted:
            return cls.of_leaves(rows, weights, scores_in(table))
        starts = (np.arange(1, STEPS) - STEPS // 2) << STEP_BITS
        tops = 1 / (1 + np.exp((0.5 - starts) / ONE))
        return cls._of_merged(np.tile(np.arange(STEPS), 2), rows, weights, tops)

    @classmethod
    def of_leaves(cls, rows: Ints, weights: Floats | None, scores: Floats) -> "ScoreProfile":
        """Build a single tree's profile, from its (leaves,) counts, any weights, and scores."""
        distinct, ranks = np.unique(scores.round(9), return_inverse=True)
        return cls._of_merged(ranks, rows, weights, (distinct[:-1] + distinct[1:]) / 2)

    @classmethod
    def _of_merged(
        cls, ranks: Ints, rows: Ints, weights: Floats | None, tops: Floats
    ) -> "ScoreProfile":
        """Do as `of_groups` does, after merging the groups of equal rank."""
        merged_weights = None if weights is None else np.bincount(ranks, weights)
        return cls.of_groups(np.bincount(ranks, rows), merged_weights, tops)

    @classmethod
    def of_groups(
        cls, rows: Ints | Floats, weights: Ints | Floats | None, tops: Floats
    ) -> "ScoreProfile":
        """Build a profile by merging groups of rows, which come in rising order of score.

        `rows` holds the size of each group, `weights` any weight of each, and `tops` the highest
        score of each but the last.
        """
        total = int(rows.sum())
        mass = in_rows(rows if weights is None else weights, total)
        starts = band_starts(rows, mass, max(1, total // _BANDS))
        kept = tuple(float(tops[start - 1]) for start in starts[1:])
        return cls(kept, _fractions(np.add.reduceat(mass, starts)), weights is not None)

    def psi(self, scores: Floats, mass: Floats, rows: int) -> float:
        """Return the population stability index of so many other `rows` against this profile.

        They come in groups, each with one of the `scores` and a `mass` on any scale.
        """
        by_band = np.bincount(np.searchsorted(self.tops, scores), mass, len(self.shares))
        return self.psi_of_bands(by_band, rows)

    def psi_of_bands(self, mass: Ints | Floats, rows: int) -> float:
        """Return the index for so many other `rows`, from their mass in each band."""
        return float(psi_terms(in_rows(mass, rows) / rows, np.array(self.shares), rows).sum())


def psi_terms(later: Floats, training: Floats, rows: int) -> Floats:
    """Return each band's term of the PSI, from its fractions in training and in later `rows`."""
    # An empty band would make it infinite, so that counts as half a row.
    later = np.where(later, later, 0.5 / rows)
    training = np.where(training, training, 0.5 / rows)
    return np.asarray((later - training) * np.log(later / training))


def extent_of(psi: float) -> str:
    """Return a word for how far scores have drifted, by the customary limits of 0.1 and 0.25."""
    return "little" if psi < 0.1 else "moderately" if psi < 0.25 else "much"


def scores_in(table: ClassTable) -> Floats:
    """(groups,): each group's score, which a threshold changes at most between tied classes."""
    if table.probabilities is None:
        return table.verdicts.astype(float)
    if table.counts.shape[1] == 2:
        return table.probabilities[:, 1]
    # Coarse scores can tie. The verdict then goes by the exact ones, as the profile did.
    of_verdict = table.probabilities[np.arange(len(table.verdicts)), table.verdicts]
    is_likeliest = of_verdict == table.probabilities.max(axis=1)
    return np.where(is_likeliest, table.verdicts, likeliest(table.probabilities)).astype(float)


def measure_later(table: ClassTable, profile: ScoreProfile | None) -> Metrics:
    """The metrics of a later file's table, with their PSI if the model has a `profile`."""
    metrics = measure([table])
    psi = profile.psi(scores_in(table), table.mass.sum(axis=1), metrics.rows) if profile else None
    return replace(metrics, psi=psi)


def _fractions(rows: Ints | Floats) -> tuple[float, ...]:
    return tuple(map(three_digits, (rows / rows.sum()).tolist()))
