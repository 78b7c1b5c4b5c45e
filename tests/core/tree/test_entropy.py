"""How CART ranks splits under entropy, in the clear and on masked sums."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from support.three import computed
from vertree.core.crypto.masked.private import LabelOwner
from vertree.core.crypto.masked.rings import FLAGS, WORD64
from vertree.core.prepare.targets import CLASS_WEIGHT_TOP
from vertree.core.protocols.mpc.choosing import winners_in
from vertree.core.protocols.mpc.criteria import MaskedEntropy
from vertree.core.protocols.mpc.sizes import LabelFacts, Sizes
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.objectives import TIE, IntegerEntropy, Target
from vertree.core.tree.splitting import SplitFinder


def merits_of(objective, totals, lefts):
    """Return the integer merits of one node's splits, from their (splits, classes) left sums."""
    sides = np.stack([lefts, totals - lefts], axis=1).reshape(-1, len(totals)).T
    return objective.split_merits(sides, np.arange(0, sides.shape[1], 2))[0].tolist()


def two_to_the_merit(*sides):
    """Return 2 to the power of a split's true merit, which is a fraction."""
    return math.prod(
        Fraction(math.prod(count**count for count in side), sum(side) ** sum(side))
        for side in sides
    )


def places_in_order(values):
    place_of = {value: place for place, value in enumerate(sorted(set(values)))}
    return [place_of[value] for value in values]


@pytest.mark.parametrize("totals", [(12, 12), (9, 27), (30, 45), (6, 9, 12), (4, 4, 6, 8)])
def test_a_small_nodes_splits_rank_and_tie_as_their_true_gains_do(totals):
    totals = np.array(totals)
    lefts = np.array([*product(*(range(total + 1) for total in totals))])[1:-1]
    truth = [two_to_the_merit(left.tolist(), (totals - left).tolist()) for left in lefts]
    merits = merits_of(IntegerEntropy([1] * len(totals)), totals, lefts)
    assert places_in_order(merits) == places_in_order(truth)


@pytest.mark.parametrize("weights", [(1, 1), (CLASS_WEIGHT_TOP, 12_345)])
@pytest.mark.parametrize("unit", [1, 10**12 + 1])
def test_splits_that_gain_nothing_tie_below_the_least_gain(weights, unit):
    proportions = np.array([3, 7]) * unit
    lefts = np.arange(1, 1001)[:, None] * proportions
    lefts[-1, 0] += 1
    *without_gain, with_gain = merits_of(IntegerEntropy(weights), 5003 * proportions, lefts)
    assert len(set(without_gain)) == 1 and without_gain[0] < with_gain


@pytest.mark.parametrize(
    ("label", "total", "weights"),
    [
        (LabelFacts(2), 10**6, (1, 1)),
        (LabelFacts(3, weighs_classes=True), 2**20, (CLASS_WEIGHT_TOP, 12_345, 1)),
        (LabelFacts(4, weighs_rows=True), 2**32 - 1, (1, 1, 1, 1)),
        (LabelFacts(3, True, True, has_light_rows=True), 2**60 - 1, (CLASS_WEIGHT_TOP,) * 3),
    ],
    ids=["rows", "class weights", "row weights", "the heaviest"],
)
def test_both_sides_pick_the_same_of_splits_that_rounding_ranks(label, total, weights):
    """The nodes are as heavy as can be. Their splits differ in gain by less than the rounding."""
    rng = np.random.default_rng(0)
    nodes = 40
    candidates = 12
    totals = np.full((label.classes, nodes, 1), total // label.classes)
    centres = (totals * rng.uniform(0.499, 0.501, totals.shape)).astype(np.int64)
    centres[:, ::2] = totals[:, ::2] // 2  # Here some splits gain nothing.
    lefts = centres + rng.integers(0, 2, (label.classes, nodes, candidates)) * max(total >> 26, 1)
    lefts[:, 0, -1] = totals[:, 0, 0] * (np.arange(label.classes) == 0)  # This one gains much.
    is_allowed = rng.random((nodes, candidates)) < 0.8
    is_allowed[:, -1] = True
    sizes = Sizes(label, 2**20, (), ColumnLayout(0, (0, 0)), 1)

    def best(listed, flags):
        target = listed.party.only_at(LabelOwner, Target(weights))
        return MaskedEntropy(listed.party, sizes, target).best(listed, flags)

    listed = np.concatenate([totals, lefts], axis=2)
    masked = winners_in(computed(best, (WORD64, listed), (FLAGS, is_allowed)))

    finder = SplitFinder(IntegerEntropy(weights), totals[..., 0], 1, TIE)
    node = np.arange(nodes).repeat(candidates)
    proposed = lefts.reshape(label.classes, -1)
    gains = np.where(is_allowed.ravel(), finder._gains(proposed, node), -np.inf)
    _, clear = finder._first_best(gains, node, lambda proposals: proposed[:, proposals])
    assert masked.tolist() == (clear % candidates).tolist()
    by_floats = gains.reshape(nodes, candidates)
    assert (masked != by_floats.argmax(axis=1)).any()
    assert (by_floats.max(axis=1) - gains[clear]).max() < IntegerEntropy.slack
