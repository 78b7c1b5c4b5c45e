"""A boosted leaf's grade and a split's cover, in the clear and under masks."""

import numpy as np
import pytest

from support.three import run_three
from vertree.core.crypto.masked.private import Coordinator, LabelOwner, Seat
from vertree.core.crypto.masked.rings import WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.grades import MaskedGrader
from vertree.core.protocols.mpc.sizes import Bounds
from vertree.core.tree.grades import Grades, covers_of, node_values
from vertree.core.tree.losses import loss_for
from vertree.core.tree.tree import node_sums

each_loss = pytest.mark.parametrize("loss", [loss_for(2), loss_for(0)], ids=["classes", "number"])
LARGEST_SUM = 2**50
L2 = 7


@each_loss
def test_there_are_under_128_grades_and_two_to_an_octave(loss):
    sizes = Grades(loss, 0.2).sizes
    assert 2 * len(sizes) - 1 < 128 and sizes[-1] == loss.largest_grade
    assert sizes[-20:] / sizes[-21:-1] == pytest.approx(2**0.5, rel=1e-3)


def test_an_inner_node_is_the_mean_of_its_children_by_cover():
    shape = frames.complete(1)
    covers = covers_of(shape, np.array([100, 25, 75]))
    assert covers.tolist() == [16, 0, 0]
    assert node_values(shape, np.array([64, -128]), covers).tolist() == [-80, 64, -128]


def sums_at_the_borders(grades):
    """(2, trees, 4) G and H: on each border and just beside it, empty, and the largest possible."""
    leaves = [(0, 0), (5, 0), (LARGEST_SUM, 0), (LARGEST_SUM, LARGEST_SUM // 4)]
    for border in grades.borders:
        # H + Λ is the gradient's factor, so that this G lies exactly on the border.
        if border < LARGEST_SUM:
            leaves += [(border + step, grades.gradient_factor - L2) for step in (-1, 0, 1, 2)]
    leaves += [(-gradient, curvature // 3) for gradient, curvature in leaves]
    leaves += [(-gradient, curvature) for gradient, curvature in leaves]
    return np.random.default_rng(0).permutation(np.array(leaves, np.int64)).T.reshape(2, -1, 4)


@each_loss
@pytest.mark.parametrize("rate", [1.0, 0.2, 0.037])
def test_masked_grades_and_covers_are_the_clear_ones(loss, rate):
    grades = Grades(loss, rate)
    sums = sums_at_the_borders(grades)

    def program(party):
        bounds = Bounds(LARGEST_SUM, LARGEST_SUM**3, LARGEST_SUM**2)
        grader = MaskedGrader(party, grades, bounds, party.only_at(LabelOwner, np.array([L2])))
        held = party.only_at(Coordinator, sums)
        return grader.graded(Masked.from_coordinator(party, WORD64, sums.shape, held))

    values, covers = run_three(program)[Seat.COORDINATOR].value
    shape = frames.complete(2)
    for tree, leaf_sums in enumerate(sums.transpose(1, 0, 2)):
        assert values[tree].tolist() == grades.of(leaf_sums, L2).tolist()
        assert (
            covers[tree].tolist() == covers_of(shape, node_sums(shape, leaf_sums)[1])[:3].tolist()
        )
    assert set(abs(values).ravel()) == set(grades.sizes)
