"""The masked logarithm equals its twin in integers, and the twin is close to the truth."""

import math
import random
from functools import partial

import numpy as np
import pytest

from support.three import computed
from vertree.core.crypto.masked.logarithm import FRACTION_BITS, log2
from vertree.core.crypto.masked.rings import WORD64
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.system.fixed_log import ERROR_BITS, MOST_BITS, fixed_log2


def numbers_of(bits, count=300):
    """Numbers of every length up to `bits`, with those around each power of two."""
    chance = random.Random(bits)
    near = [2**at + step for at in range(bits) for step in (-1, 0, 1)]
    some = [chance.getrandbits(chance.randint(1, bits)) for _ in range(count)]
    return np.minimum(np.array([*near, *some, 2**bits], object), 2**bits - 1)


@pytest.mark.parametrize("bits", [1, 9, 10, 14, 17, 22, 23, 30, 31, 32, 45, 62, 84, MOST_BITS])
def test_the_masked_logarithm_equals_its_twin(bits):
    bound = 2**bits - 1
    values = numbers_of(bits)
    for ring in (WORD64, ring_for(2**100)):
        found = computed(partial(log2, bound=bound, ring=ring), (ring_for(bound), values))
        assert found.tolist() == fixed_log2(values).tolist()


def test_every_small_number_in_any_shape():
    values = np.arange(2**13).reshape(8, 32, 32)
    found = computed(
        lambda numbers: log2(numbers.transpose(2, 0, 1), 2**13, WORD64), (ring_for(2**13), values)
    )
    assert np.array_equal(found, fixed_log2(values.transpose(2, 0, 1)))


def test_the_twin_is_within_its_error():
    mantissas = np.random.default_rng(0).integers(2**40, 2**41, 10**6)
    errors = fixed_log2(mantissas) / 2**FRACTION_BITS - np.log2(mantissas)
    assert np.abs(errors).max() < 2**-ERROR_BITS
    values = numbers_of(MOST_BITS)
    truth = [math.log2(max(value, 1)) for value in values]
    assert np.abs(fixed_log2(values) / 2**FRACTION_BITS - truth).max() < 2**-ERROR_BITS


def test_a_logarithm_does_not_depend_on_the_numbers_beside_it():
    values = numbers_of(62)
    alone = [fixed_log2(np.array([value], np.int64))[0] for value in values]
    assert fixed_log2(values).tolist() == fixed_log2(values.astype(np.int64)).tolist() == alone


def test_the_logarithms_of_small_factors_add_up_exactly():
    pairs = [(one, other) for one in range(1, 513) for other in range(1, 512 // one + 1)]
    one, other = np.array(pairs).T
    assert np.array_equal(fixed_log2(one * other), fixed_log2(one) + fixed_log2(other))
    assert fixed_log2(np.array([0, 1, 2])).tolist() == [0, 0, 2**FRACTION_BITS]
