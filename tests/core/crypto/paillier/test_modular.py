import math
import random

import gmpy2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vertree.core.crypto.paillier.modular import SQUARE
from vertree.core.system.threads import Threads


def numbers_of(arithmetic, values):
    data, width = arithmetic.dump(values), arithmetic.width
    return [int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)]


@st.composite
def hard_cases(draw):
    """Long runs of ones make carries travel, and the sizes sit at the edges of a block of limbs."""
    bits = draw(st.sampled_from([414, 415, 4095, 4096, 4158, 6144, 16384]))
    rng = random.Random(draw(st.integers(0, 2**32)))
    modulus = rng.choice(
        [2**bits - 1, 2 ** (bits - 1) + 1, rng.getrandbits(bits) | 1 << bits - 1 | 1]
    )
    edges = [0, 1, 3, modulus // 3, modulus - 1, 2 ** rng.randrange(bits) - 1, 2 ** (bits - 1)]
    return modulus, edges + [rng.randrange(modulus) for _ in range(5)], rng


@given(hard_cases())
def test_chains_agree_with_plain_arithmetic(kind, case):
    modulus, values, rng = case
    chains = [
        [rng.randrange(len(values))]
        + [rng.randrange(-1, len(values)) for _ in range(rng.randrange(6))]
        for _ in range(rng.randrange(1, 30))
    ]
    expected = []
    for first, *steps in [*chains, [2, 3]]:
        product = gmpy2.mpz(values[first])
        for step in steps:
            product = product * (product if step == SQUARE else values[step]) % modulus
        expected.append(product)
    arithmetic, starts = kind(modulus, Threads(2)), np.cumsum([0, *map(len, chains)])
    found = arithmetic.chains(arithmetic.of(values), np.concatenate([*chains, [2, 3]]), starts)
    assert numbers_of(arithmetic, found) == expected


@given(hard_cases(), st.integers(0, 2**70))
def test_powers_agree_with_gmpy2(kind, case, exponent):
    modulus, values, _ = case
    arithmetic = kind(modulus, Threads(2))
    found = numbers_of(arithmetic, arithmetic.powers(arithmetic.of(values), exponent))
    assert found == [gmpy2.powmod(value, exponent, modulus) for value in values]


def test_long_and_short_groups_are_multiplied_on_several_threads(kind):
    rng, modulus = np.random.default_rng(0), 2**521 - 1
    values, members = list(range(2, 50)), rng.integers(0, 48, 20_000)
    keys, arithmetic = rng.geometric(0.5, 20_000), kind(modulus, Threads(3))
    distinct, products = arithmetic.products(arithmetic.of(values), members, keys)
    expected = [math.prod(values[at] for at in members[keys == key]) % modulus for key in distinct]
    assert numbers_of(arithmetic, products) == expected


def test_a_step_outside_the_values_is_refused(kind):
    arithmetic = kind(2**521 - 1, Threads(1))
    with pytest.raises((ValueError, IndexError)):
        arithmetic.chains(arithmetic.of([2, 3]), np.array([0, 2]), np.array([0]))
