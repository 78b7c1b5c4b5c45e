"""Measuring a model of counts, on rows that nobody knows. core/assessment/counts.py is the clear
form."""

from vertree.core.assessment.counts import STRATUM_FACTOR, known_terms, tally_of
from vertree.core.assessment.tallies import Errors
from vertree.core.assessment.weights import TOTAL_BITS
from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import widened
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.rings import WORD64
from vertree.core.crypto.masked.values import Masked, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.protocols.mpc.disclosures import TARGET
from vertree.core.protocols.mpc.measuring import (
    Weights,
    by_subsample,
    pooled_errors,
    stratum_sums,
)
from vertree.core.protocols.mpc.poisson import measured_counts, within_tables
from vertree.core.system.arrays import Ints

_LARGEST_TERM = 2**62


def deviances(
    scores: Masked,
    amounts: AtLabelOwner[Ints],
    weights: Weights,
    subsamples: AtLabelOwner[Ints] | None,
    used: Masked,
    scale: AtLabelOwner[tuple[float, float]],
    by_stratum: bool = False,
) -> AtCoordinator[Errors]:
    """Add up the deviances of the `used` rows, whose scores are (rows,) `WORD64`.

    It takes the place of `errors`, with (rows, 2) `amounts` for the truth. The coordinator gets as
    many sums for each subsample as it does there, and none over fewer than five rows.
    """
    party = used.party
    origin = scale.map(lambda scale: scale[0])
    known = Masked.from_label_owner(
        party, WORD64, (5, *used.shape), amounts.map(known_terms, origin)
    )
    counts, exposures, offsets, saturated, constants = known
    margins = within_tables(scores + offsets)
    expected = measured_counts(margins)
    halves = constants - (counts * margins).masked() + expected
    ones = Masked.public(party, WORD64, [1])
    terms = times_bit(used, stack([ones, counts, exposures, saturated, halves, expected])).masked()

    terms = widened(terms, ring_for(2**TOTAL_BITS * _LARGEST_TERM))
    rows = terms[:1]
    if weights is not None:
        fine = weights.map(lambda weights: weights.fine)
        terms = (terms * Masked.from_label_owner(party, terms.ring, used.shape, fine)).masked()
    sums = pooled_errors(by_subsample(rows, terms[1:5].shares(), subsamples))
    told_origin = party.tell(TARGET, float, origin)
    if not by_stratum:
        return told_origin.map(lambda origin, sums: tally_of(sums, None, origin), sums)
    weight, counts, exposures, *_, expected = terms
    by_row = concatenate([rows, stack([expected, counts, exposures, weight])])
    strata = pooled_errors(stratum_sums(scores.times(STRATUM_FACTOR), by_row))
    return sums.map(tally_of, strata, told_origin)
