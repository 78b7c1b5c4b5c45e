"""Secret orders: the network, the sums along them, and what the parties see of them."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

from support.three import computed, run_three
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import Seat
from vertree.core.crypto.masked.rings import FLAGS, WORD32, WORD64
from vertree.core.crypto.masked.sorting import Orders, network
from vertree.core.crypto.masked.values import Masked
from vertree.core.crypto.masked.wide import ring_for


def test_the_network_sorts_lists_of_any_length():
    rng = np.random.default_rng(0)
    lists = [np.array([*product((0, 1), repeat=length)]).T for length in range(2, 13)]
    lists += [rng.integers(0, 300, (length, 50)) for length in (33, 64, 100, 256, 257)]
    for values in lists:
        expected = np.sort(values, axis=0)
        for earlier, later in network(len(values)):
            assert not set(earlier) & set(later)
            values[[earlier, later]] = np.sort(values[[earlier, later]], axis=0)
        assert (values == expected).all()


@pytest.mark.parametrize(
    ("key_ring", "ring"), [(WORD32, WORD64), (WORD64, FLAGS), (ring_for(2**100), WORD32)]
)
def test_sums_run_in_the_order_of_the_fractions_and_then_of_the_places(key_ring, ring):
    rng = np.random.default_rng(0)
    denominators = rng.integers(0, 4, (3, 2, 13))
    numerators = np.where(denominators, rng.integers(0, 5, denominators.shape), 1)
    values = rng.integers(0, 100, (2, *denominators.shape))

    def sums(numerators, denominators, values):
        return Orders.rising(numerators, denominators, bound=12)[1:].running_sums(values[:, 1:])

    found = computed(sums, (key_ring, numerators), (key_ring, denominators), (ring, values))
    keys = np.where(denominators, numerators / denominators.clip(min=1), np.inf)
    order = np.argsort(keys, kind="stable")[None]
    running = np.take_along_axis(values, order, axis=-1).cumsum(axis=-1)
    expected = np.take_along_axis(running, np.argsort(order), axis=-1)[:, 1:]
    assert found.tolist() == (expected % 2 if ring is FLAGS else expected).tolist()


@pytest.mark.parametrize("seat", [Seat.COORDINATOR, Seat.PARTNER])
def test_an_evaluator_sees_a_uniform_order_whatever_its_own_key_draws(seat, monkeypatch):
    lists = 1200
    seen = {}
    draw = Party.drawn_with_dealer
    open_it = Party.opened_to_evaluators

    def drawn(party, evaluator, ring, shape):
        elements = draw(party, evaluator, ring, shape)
        is_fixed = evaluator is seat and elements is not None
        return np.zeros_like(elements) if is_fixed else elements

    def opened(party, ring, term):
        return seen.setdefault(party.seat, open_it(party, ring, term))

    def program(party):
        numerators = Masked.public(party, WORD32, np.tile([2, 0, 1], (lists, 1)))
        Orders.rising(numerators, Masked.public(party, WORD32, np.ones(3, int)), bound=2)

    monkeypatch.setattr(Party, "drawn_with_dealer", drawn)
    monkeypatch.setattr(Party, "opened_to_evaluators", opened)
    run_three(program)
    counts = Counter(map(tuple, seen[seat].tolist()))
    assert seen[Seat.DEALER] is None
    assert len(counts) == 6
    assert min(counts.values()) > lists / 6 * 0.6
