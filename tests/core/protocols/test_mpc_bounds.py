"""`Bounds` and `ScoreRange` choose the rings. A value beyond them would wrap without a word."""

from dataclasses import replace

import numpy as np
import pytest

from support.tables import settings_of, table_of
from support.three import SHOWN, computed, run_three
from vertree.core.crypto.masked.private import Coordinator, LabelOwner, Seat
from vertree.core.crypto.masked.rings import FLAGS, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.boosting_side import label_side
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.prepare.scores import boosting_setup
from vertree.core.protocols.mpc.boosting import MaskedBooster
from vertree.core.protocols.mpc.cart import MaskedGrower
from vertree.core.protocols.mpc.choosing import NO_SPLIT, best_of, winners_in
from vertree.core.protocols.mpc.losses import MASKED_LOSSES
from vertree.core.protocols.mpc.scores import ScoreRange
from vertree.core.protocols.mpc.sizes import Bounds, LabelFacts, Sizes
from vertree.core.settings.reading import ReadSettings
from vertree.core.tree.boost import MAX_TREES
from vertree.core.tree.gradients import ONE, STEP_BITS, likeliest_of, steps_of
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.losses import loss_for

LAST_SHORT = 253
"""The most rounds whose log-odds are kept in 32 bits."""
each_length = pytest.mark.parametrize("rounds", [1, LAST_SHORT, LAST_SHORT + 1, MAX_TREES])


def extreme_scores(loss, rounds):
    """The furthest that this many leaves can take a score from its furthest start, and others."""
    furthest = loss.largest_leaf * rounds + (8 * ONE if loss.classes else 0)
    near = [0, 1, 127, 128, 2**STEP_BITS, 8 * ONE - 1, 8 * ONE, furthest - 1, furthest]
    return np.array([*near, *(-score for score in near)])


def test_log_odds_take_32_bits_for_as_long_as_they_fit():
    rings = [ScoreRange(loss_for(2), rounds).ring for rounds in (LAST_SHORT, LAST_SHORT + 1)]
    assert rings == [WORD32, WORD64]


@each_length
def test_the_furthest_scores_get_their_steps(rounds):
    reach = ScoreRange(loss_for(2), rounds)
    scores = extreme_scores(loss_for(2), rounds)
    assert computed(reach.steps, (reach.ring, scores)).tolist() == steps_of(scores).tolist()


@each_length
@pytest.mark.parametrize("classes", [2, 3])
def test_the_furthest_scores_get_their_verdicts(rounds, classes):
    reach = ScoreRange(loss_for(classes), rounds)
    ends = extreme_scores(loss_for(classes), rounds)
    scores = np.stack(np.meshgrid(ends, ends, ends[-2:])).reshape(3, -1)[
        : loss_for(classes).outputs
    ]
    found = computed(reach.verdicts, (reach.ring, scores))
    assert found.tolist() == likeliest_of(scores, classes).tolist()


@each_length
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_threshold_at_the_bound_parts_no_scores(rounds, sign):
    reach = ScoreRange(loss_for(2), rounds)
    scores = extreme_scores(loss_for(2), rounds)[None]
    found = computed(reach.verdicts, (reach.ring, scores), (reach.ring, [sign * reach.bound]))
    assert set(found.tolist()) == {int(sign < 0)}


def test_a_range_that_is_too_short_would_give_wrong_steps():
    reach = ScoreRange(loss_for(2), LAST_SHORT)
    scores = extreme_scores(loss_for(2), LAST_SHORT + 4)
    assert computed(reach.steps, (reach.ring, scores)).tolist() != steps_of(scores).tolist()


@each_length
@pytest.mark.parametrize("classes", [0, 2])
def test_a_masked_loss_equals_its_twin_at_the_furthest_scores_and_goals(rounds, classes):
    """A number's furthest goals are those of held-out rows, far outside the training rows'."""
    scores = extreme_scores(loss_for(classes), rounds).repeat(4)[None]
    rows = scores.shape[1]
    label = np.resize([True, False] if classes else [0.5, 1.5, 1e6, -1e6], rows)
    job = settings_of(learner="boost", trees=rounds)
    setup = boosting_setup(Dataset(table_of(label, x=label), job, ReadSettings()), np.arange(2))
    loss, goals = setup.loss, setup.start.goals
    reach = ScoreRange(loss, rounds)
    twin = MASKED_LOSSES[loss.name]

    def masked(scores, goals):
        return twin(loss, reach, goals, scores.party.only_at(LabelOwner, setup))

    given = (reach.ring, scores), (WORD64, goals)
    (derivatives,) = computed(lambda *both: masked(*both).derivatives(both[0], 7), *given)
    expected = loss.derivatives(scores[0], goals[0], setup.lots, 7)
    assert derivatives.tolist() == expected[: len(derivatives)].tolist()
    losses = computed(lambda *both: masked(*both).of_rows(both[0], ring_for(2**70)), *given)
    assert losses.tolist() == loss.of_rows(scores, goals).tolist()
    assert max(losses) <= twin.row_loss_bound


def winner_among(bounds, fractions, margins):
    """`fractions` are (numerator, denominator) pairs, and no unsplit node competes."""

    def program(party):
        def secret(ring, values):
            values = np.array(values, object)
            return Masked.from_coordinator(
                party, ring, values.shape, party.only_at(Coordinator, values)
            )

        merits = secret(ring_for(bounds.lead), [[terms] for terms in zip(*fractions, strict=True)])
        is_allowed = secret(FLAGS, [[margin >= 0 for margin in margins]])
        return best_of(merits.shares(), is_allowed, None, bounds).reveal(SHOWN).map(winners_in)

    return int(run_three(program)[Seat.COORDINATOR].value[0])


@pytest.mark.parametrize("bits", [32, 64, 128, 192])
def test_merits_at_their_bounds_are_told_apart_in_the_narrowest_ring(bits):
    top, bottom, sums = 2 ** (bits // 2) - 2, 2 ** (bits // 2 - 3) - 1, 2**30 - 1
    bounds = Bounds(sums, top, bottom)
    assert ring_for(bounds.lead).bits == bits < ring_for(2 * bounds.lead).bits
    fractions = [(0, bottom), (top - 1, bottom), (top, bottom), (0, 1), (top, 1)]
    assert winner_among(bounds, fractions, [sums, 0, sums, 0, 0]) == 4
    assert winner_among(bounds, fractions, [sums, 0, sums, -sums, -1]) == 2
    assert winner_among(bounds, fractions, [0, -sums, -sums, -1, -sums - 1]) == 0
    assert winner_among(bounds, fractions, [-1, -sums, -1, -sums, -1]) == NO_SPLIT


ROWS = 400
HALVES = np.arange(ROWS) < ROWS // 2
FIRST = np.arange(ROWS) == 0
WORST_LABELS = {
    "two halves": HALVES,
    "one positive": FIRST,
    "numbers at both ends": HALVES * 1e9 + 0.5,
    "one outlier": FIRST * 1e9 + 0.5,
    "all at the top but one": ~FIRST * 1e9 + 0.5,
}
WORST_WEIGHTS = {"none": None, "one heavy row": FIRST * 1e9 + 1, "uneven": 1 + HALVES * 0.3**0.5}


@pytest.mark.parametrize("learner", [{}, {"learner": "boost", "l2": 1e6}, {"learner": "boost"}])
@pytest.mark.parametrize("label", WORST_LABELS)
@pytest.mark.parametrize("weights", WORST_WEIGHTS)
@pytest.mark.parametrize("balanced", [False, True])
def test_the_worst_tables_stay_within_the_bounds(learner, label, weights, balanced):
    """Each table is cut where that gives the largest sums and merits: at its half, or first row."""
    table = replace(table_of(WORST_LABELS[label], x=HALVES), weights=WORST_WEIGHTS[weights])
    classes = 2 if WORST_LABELS[label].dtype == bool else 0
    balanced &= bool(classes)
    job = settings_of(protocol="mpc", class_weight="balanced" if balanced else "none", **learner)
    dataset = Dataset(table, job.spelled_out(), ReadSettings())
    has_light_rows = bool(classes) and weights == "one heavy row" and not learner
    facts = LabelFacts(classes, weights != "none", balanced, has_light_rows=has_light_rows)
    sizes = Sizes(facts, ROWS, (), ColumnLayout(0, (0, 0)), 1)
    bounds = (MaskedBooster if learner else MaskedGrower).bounds(sizes, job.tree)
    targets = label_side(dataset, dataset.usable, dataset.sampler.uses(Fold())).next_targets()
    objective = targets.target if learner else targets.target.objective()
    assert np.abs(targets.statistics.dense()).astype(object).sum(axis=1).max() <= bounds.sums
    for cut in (HALVES, FIRST):
        (left, right), (below_left, below_right) = objective.fractions(
            targets.statistics.summed(cut * 1, 2)
        )
        numerator = left * below_right + right * below_left
        assert numerator <= bounds.numerator and below_left * below_right <= bounds.denominator


@each_length
@pytest.mark.parametrize("classes", [3, 4, 7])
def test_the_masked_softmax_equals_its_twin_and_is_near_the_true_one(rounds, classes):
    loss = loss_for(classes, 300)
    furthest = loss.largest_grade * rounds
    random = np.random.default_rng(classes)
    scores = np.hstack(
        [random.integers(-reach, reach, (classes, 100)) for reach in (ONE, 5 * ONE)]
        + [random.choice([-furthest - 16 * ONE, 0, furthest], (classes, 100))]
    )
    label = [f"c{row % classes}" for row in range(300)]
    job = settings_of(learner="boost", trees=rounds)
    dataset = Dataset(table_of(label, x=label), job, ReadSettings())
    setup = boosting_setup(dataset, np.arange(300))
    reach = ScoreRange(loss, rounds)

    def masked(scores, goals):
        twin = MASKED_LOSSES[loss.name](loss, reach, goals, scores.party.only_at(LabelOwner, setup))
        return twin.derivatives(scores, 7)

    margins = loss.margins(scores)
    expected = [
        loss.derivatives(*pair, setup.lots, 7).tolist()
        for pair in zip(margins, setup.start.goals, strict=True)
    ]
    assert computed(masked, (reach.ring, scores), (WORD64, setup.start.goals)).tolist() == expected
    for number in range(classes):
        rivals = np.logaddexp.reduce(np.delete(scores, number, axis=0) / ONE)
        assert np.abs((margins[number] - scores[number]) / ONE + rivals).max() < 0.06
