"""The PSI of a prediction's scores, between two parties that each have half of what it needs.

The label owner has the scores, which the coordinator may not see, even as counts by band: two
batches that differ by one person would show that person's band. The coordinator has training's
profile, which is a set of equations in the training rows. So the scores are counted by band, the
counts looked up in a table of terms, and the sum rounded, all under masks.
"""

import numpy as np

from vertree.core.assessment.stability import MOST_BANDS, ScoreProfile
from vertree.core.crypto.masked.bits import as_number, weighted_sum
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.rings import WORD32, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.model.score_drift import LARGEST_PSI, QUANTILES, STEPS_IN_ONE, terms_by_count
from vertree.core.protocols.mpc.disclosures import SCORES_PSI
from vertree.core.system.arrays import Floats, Ints

_SCORE_UNIT = 2**-36
_LARGEST_SCORE = 2**46
"""In those units. Training's scores lie near the range from 0 to 1, so far within this."""
_TERM_UNIT = 2**-24
_LARGEST_SUM = 2**40
"""In those units. The terms of any counts add up to far less."""


def masked_psi(
    party: Party,
    classes: int,
    quantiles: AtLabelOwner[Floats | None],
    profile: AtCoordinator[ScoreProfile | None],
) -> AtLabelOwner[float | None]:
    """Show the label owner the rounded PSI of its `quantiles`, if both inputs exist.

    The steps are the same if one is lacking, so nobody else learns whether it is.
    """
    bands = max(MOST_BANDS, classes)
    scores = Masked.from_label_owner(party, WORD64, (QUANTILES,), quantiles.map(_whole_scores))
    edges = profile.map(lambda profile: _edges(profile, bands))
    tops = Masked.from_coordinator(party, WORD64, (bands + 1,), edges)
    is_above = is_negative(tops[:, None] - scores, 4 * _LARGEST_SCORE)
    above = as_number(is_above, WORD32).sum(axis=1).masked()
    counts = above[:-1] - above[1:]
    # A band's term is the sum of its rises from one count to the next, as far as its count.
    is_reached = is_negative(-counts[:, None] + (np.arange(QUANTILES + 1) - 1), 2 * QUANTILES)
    rises = profile.map(lambda profile: _rises(profile, bands))
    total = weighted_sum(is_reached.reshape(-1, 1), WORD64, rises).masked()
    # The first limit is passed by any PSI, and the others lie half way between two figures.
    limits = (np.arange(LARGEST_PSI * STEPS_IN_ONE + 1) - 0.5) / STEPS_IN_ONE / _TERM_UNIT
    is_passed = is_negative(-total + limits.astype(np.int64), _LARGEST_SUM)
    passed = as_number(is_passed, WORD32).reshape(1, -1).sum(axis=1).masked().reveal(SCORES_PSI)
    return passed.map(_figure, quantiles)


def _whole_scores(scores: Floats | None) -> Ints:
    if scores is None:
        return np.zeros(QUANTILES, np.int64)
    bounded = (scores / _SCORE_UNIT).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
    return np.asarray(np.floor(bounded), np.int64)


def _edges(profile: ScoreProfile | None, bands: int) -> Ints:
    """Return (bands + 1,) edges, from below all scores to above them. Spare bands stay empty."""
    edges = np.full(bands + 1, _LARGEST_SCORE)
    edges[0] = -_LARGEST_SCORE - 1
    if profile:
        edges[1 : len(profile.shares)] = _whole_scores(np.array(profile.tops))
    return edges


def _rises(profile: ScoreProfile | None, bands: int) -> Ints:
    """Return the flattened (bands, counts) rises. Without a profile they add up to −1."""
    terms = np.zeros((bands, QUANTILES + 1))
    if profile:
        terms[: len(profile.shares)] = terms_by_count(profile)
    else:
        terms[0] = -1
    return np.asarray(np.diff(np.rint(terms / _TERM_UNIT), prepend=0), np.int64).ravel()


def _figure(passed: Ints, quantiles: Floats | None) -> float | None:
    steps = int(passed[0]) - 1
    return None if quantiles is None or steps < 0 else steps / STEPS_IN_ONE
