"""Each step against plain integers, at the edges of its ring."""

import random
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.three import SHOWN, computed, run_three
from vertree.core.crypto.masked import gates, knockout, products, wide
from vertree.core.crypto.masked.bits import as_number, times_bit, weighted_sum
from vertree.core.crypto.masked.comparison import halved, is_negative, shift_right, widened
from vertree.core.crypto.masked.factors import CoordinatorsFactor
from vertree.core.crypto.masked.gates import all_of
from vertree.core.crypto.masked.knockout import champions, first_greatest_of
from vertree.core.crypto.masked.lookup import (
    BitTables,
    WordTables,
    look_up,
    look_up_chosen,
    look_up_signed,
    one_hot,
)
from vertree.core.crypto.masked.points import OnLine
from vertree.core.crypto.masked.private import Coordinator, Disclosure, LabelOwner, Seat
from vertree.core.crypto.masked.products import bit_product, sums_by_bin, word_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED, WORD16, WORD32, WORD64, Moduli
from vertree.core.crypto.masked.values import Masked
from vertree.core.crypto.masked.wide import ring_for, signed
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.system.threads import Threads

RINGS = [WORD32, WORD64, ring_for(2**100), ring_for(2**150), ring_for(2**300)]
RINGS += [wide.Wide(2), wide.Wide(3)] if isinstance(RINGS[-1], wide.CompiledWide) else []
each_ring = pytest.mark.parametrize(
    "ring", RINGS, ids=lambda ring: f"{type(ring).__name__} {ring.bits}"
)
needs_limbs = pytest.mark.skipif(not wide.HAS_KERNEL, reason="the kernel is not built")


def edges(bits, count=40):
    """Signed numbers of this many bits, around every limb's and half limb's edge."""
    near = [2**at + step for at in range(0, bits - 1, 16) for step in (-1, 0, 1)]
    chance = random.Random(bits)
    some = [chance.getrandbits(bits - 1) for _ in range(count)]
    sizes = [0, 2 ** (bits - 1) - 1, *near, *some]
    return np.array([*sizes, *(-size for size in sizes)], object if bits > 64 else np.int64)


def wrapped(values, ring):
    return [
        (int(value) + 2 ** (ring.bits - 1)) % 2**ring.bits - 2 ** (ring.bits - 1)
        for value in np.ravel(values)
    ]


@pytest.fixture(params=["uniform", "all ones", "zero"])
def masks(request, monkeypatch):
    """Masks at the ring's edges make carries run as far as they can."""
    if request.param != "uniform":
        octet = 255 * (request.param == "all ones")
        monkeypatch.setattr(Stream, "octets", lambda stream, count: np.full(count, octet, np.uint8))


@pytest.fixture(params=[0, 10**9], ids=["narrow gates", "wide gates"])
def gate_width(request, monkeypatch):
    monkeypatch.setattr(gates, "_BYTES_WORTH_A_TRIP", request.param)


@each_ring
def test_sums_and_products(ring, masks):
    left = edges(ring.bits, count=5)[:, None]
    right = left.T
    big_left, big_right = left.astype(object), right.astype(object)
    for secret, plain in (
        (lambda x, y: x * y, big_left * big_right),
        (lambda x, y: x + y - 7, big_left + big_right - 7),
        (lambda x, y: (-x - y).times(-3), 3 * (big_left + big_right)),
        (lambda x, y: y.dot(x), big_right @ big_left),
        (lambda x, y: (x + y).cumsum(1), (big_left + big_right).cumsum(1)),
        (lambda x, y: (x * y)[:3].sum(0), (big_left * big_right)[:3].sum(0)),
        (lambda x, y: (x * y).sum(0) + 1, (big_left * big_right).sum(0) + 1),
    ):
        assert computed(secret, (ring, left), (ring, right)).ravel().tolist() == wrapped(
            plain, ring
        )


@each_ring
def test_signs(ring, masks, gate_width):
    for bits in {2, 5, 6, 9, 21, ring.bits - 1, ring.bits}:
        values = edges(bits)
        values = values[abs(values) < 2 ** (bits - 1)]
        found = computed(partial(is_negative, bound=2 ** (bits - 1) - 1), (ring, values))
        assert found.tolist() == (values < 0).tolist()


@each_ring
def test_the_sign_of_a_product_needs_no_deal_of_it(ring, masks):
    left = edges(ring.bits // 2, count=3)[:, None]
    found = computed(
        lambda x, y: is_negative(x * y, 2 ** (ring.bits - 2)), (ring, left), (ring, left.T)
    )
    assert found.tolist() == (left.astype(object) * left.T < 0).tolist()


@pytest.mark.parametrize(
    ("ring", "bits", "narrow"), [(WORD32, 13, WORD16), (WORD64, 8, WORD32), (WORD32, 1, WORD16)]
)
def test_shifts_are_exact(ring, bits, narrow, masks):
    values = np.concatenate([edges(ring.bits), np.arange(-(2**bits) - 2, 2**bits + 2)])
    found = computed(lambda x: shift_right(x, bits, narrow), (ring, values))
    assert found.tolist() == wrapped(values >> bits, narrow)


@pytest.mark.parametrize("narrow", [WORD32, WORD64], ids=["32", "64"])
@each_ring
def test_widening_keeps_the_integer(narrow, ring, masks):
    values = edges(narrow.bits - 1)
    assert computed(lambda x: widened(x, ring), (narrow, values)).tolist() == wrapped(values, ring)


@pytest.mark.parametrize("spare_bits", [0, 1])
@pytest.mark.parametrize("ring", [WORD32, WORD64], ids=["32", "64"])
def test_halving_gives_back_the_lost_bit(ring, spare_bits, masks):
    values = edges(ring.bits - 1 - spare_bits)
    bound = int(values.max())
    found = computed(lambda x: halved(x.shares().times(2), bound), (ring, values))
    assert found.tolist() == values.tolist()


@pytest.mark.parametrize("ring", [WORD32, WORD64], ids=["32", "64"])
def test_one_product_at_each_party_gives_twice_the_product(ring, masks):
    left, right = edges(ring.bits), edges(ring.bits)[::-1]

    def doubled(x, y):
        other = OnLine.of(y.shares())
        return OnLine.of(x.shares()).doubled_product(lambda point: point * other.point)

    expected = wrapped(2 * left.astype(object) * right, ring)
    assert computed(doubled, (ring, left), (ring, right)).tolist() == expected


@each_ring
def test_bits_times_numbers(ring, masks):
    values = edges(ring.bits)
    flags = np.random.default_rng(0).integers(0, 2, (len(values), 9))
    picked = flags * values.astype(object)[:, None]
    assert computed(lambda b: as_number(b, ring), (FLAGS, flags)).tolist() == flags.tolist()
    assert computed(times_bit, (FLAGS, flags), (ring, values[:, None])).tolist() == picked.tolist()


@each_ring
@pytest.mark.parametrize("holder", [LabelOwner, Coordinator])
def test_a_sum_of_bits_with_one_partys_weights(ring, masks, holder):
    values = edges(ring.bits)
    flags = np.random.default_rng(0).integers(0, 2, (len(values), 9))
    found = computed(
        lambda b: weighted_sum(b, ring, b.party.only_at(holder, values)), (FLAGS, flags)
    )
    assert found.tolist() == wrapped((flags * values.astype(object)[:, None]).sum(axis=0), ring)


@pytest.mark.parametrize("ring", [WORD32, WORD64])
def test_a_product_with_the_coordinators_factor(ring, masks):
    values = edges(ring.bits)

    def product(secrets):
        party = secrets.party
        factor = CoordinatorsFactor.of(
            party, ring, values.shape, party.only_at(Coordinator, values)
        )
        return factor.product(secrets * secrets, ring.multiply)

    assert computed(product, (ring, values)).tolist() == wrapped(values.astype(object) ** 3, ring)


@pytest.mark.parametrize("ring", [WORD32, WORD64])
@pytest.mark.parametrize("entries", [1, 16, 256, 700])
def test_each_row_picks_its_entry_of_each_table(ring, entries, masks):
    random = np.random.default_rng(0)
    tables = random.choice(edges(ring.bits), (entries, 3))
    chosen = random.integers(entries, size=(3, 9))

    def picked(flags):
        party = flags.party
        factor = CoordinatorsFactor.of(
            party, ring, tables.shape, party.only_at(Coordinator, tables)
        )
        numbers, signs = factor.picked(flags.packed(), rows=9)
        return numbers * signs

    found = computed(picked, (FLAGS, chosen == np.arange(entries)[:, None, None]))
    assert found.tolist() == np.take_along_axis(tables.T, chosen, axis=1).tolist()


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 9, 13])
def test_ands_of_every_pattern(count, masks, gate_width):
    patterns = np.arange(2**count) >> np.arange(count)[:, None] & 1
    assert computed(all_of, (FLAGS, patterns)).tolist() == patterns.all(axis=0).tolist()


@pytest.mark.parametrize("ring", [WORD32, WORD64, FLAGS], ids=["32", "64", "bits"])
def test_one_hot(ring, masks):
    moduli = np.array([1, 2, 33, 258])
    bins = np.arange(300)[:, None] % moduli
    expected = np.hstack(
        [
            column[:, None] == np.arange(size - 1)
            for column, size in zip(bins.T, moduli, strict=True)
        ]
    )
    assert (
        computed(lambda x: one_hot(x, ring), (Moduli(moduli), bins)).tolist() == expected.tolist()
    )


def test_look_ups(masks):
    bits, indices = np.random.default_rng(0).integers(0, 2, (5, 256)), np.arange(256).repeat(3)
    tables, chosen = BitTables(bits), np.arange(2 * 768).reshape(2, -1) % 5
    assert (
        computed(lambda x: look_up(x, tables), (WORD16, indices)).tolist()
        == bits[:, indices].tolist()
    )
    found = computed(
        lambda x: look_up_chosen(x, tables, 2, x.party.only_at(LabelOwner, chosen)),
        (WORD16, indices),
    )
    assert found.tolist() == bits[chosen, indices].tolist()


@pytest.mark.parametrize("index_ring", [WORD16, PACKED], ids=["words", "bits"])
def test_a_signed_look_up_times_its_sign_is_the_entry(index_ring, masks):
    words = np.random.default_rng(0).integers(-(2**31), 2**31, (3, 256))
    indices = np.arange(256).repeat(3)
    tables = WordTables(words, WORD32, index_ring)

    def entries(numbers, bits):
        signed, sign = look_up_signed(
            numbers if index_ring is WORD16 else bits.packed()[:, 0], tables
        )
        return signed.masked() * sign

    bits = np.unpackbits(indices.astype(np.uint8)[:, None], axis=1)
    found = computed(entries, (WORD16, indices), (FLAGS, bits))
    assert found.tolist() == words[:, indices].tolist()


@given(st.integers(0, 10**6), st.integers(2, 70), st.sampled_from([0, 10, 10**6]))
def test_the_first_greatest_fraction_wins(seed, entrants, worth):
    rng = np.random.default_rng(seed)
    numerators, denominators = rng.integers(-2, 7, (3, entrants)), rng.integers(1, 4, (3, entrants))
    values = np.where(numerators == -2, -np.inf, numerators / denominators)
    fractions = np.stack([numerators, denominators * (numerators > -2)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(knockout, "COMPARISONS_WORTH_A_TRIP", worth)
        patch.setattr(knockout, "_plan", cache(knockout._plan.__wrapped__))
        found = computed(partial(champions, bound=24), (WORD32, fractions))
        plain = computed(lambda x: first_greatest_of(x, 8, WORD16), (WORD32, numerators))
    assert found.tolist() == np.eye(entrants)[values.argmax(axis=1)].tolist()
    assert plain.tolist() == numerators.argmax(axis=1).tolist()


@needs_limbs
@pytest.mark.parametrize("limbs", [2, 3, 5])
def test_the_limbs_kernel_takes_any_layout(limbs):
    plain, compiled, stream = wide.Wide(limbs), wide.CompiledWide(limbs), Stream(Secret.fresh())
    cube = plain.read(stream.octets(1 + plain.size((4, 3, 5)))[1:], (4, 3, 5))
    for left, right in (
        (cube, cube[::-1, :, ::-1]),
        (cube.transpose(2, 0, 1), cube[:, :1, 0]),
        (cube[:, None, :, 1:2], cube[:2]),
        (plain.zeros((1,)), cube),
        (cube[0, 0, 0, ...], cube[1, 1, 1, ...]),
        (cube[:, :0], cube[0, 0]),
    ):
        for name in ("add", "subtract", "multiply"):
            ours, theirs = (getattr(ring, name)(left, right) for ring in (compiled, plain))
            assert ours.shape == theirs.shape and ours.tobytes() == theirs.tobytes()
        flags = FLAGS.random(stream, (2, *theirs.shape))
        assert np.array_equal(compiled.where(flags, left, right), plain.where(flags, left, right))


@needs_limbs
def test_the_limbs_kernel_refuses_arrays_that_do_not_fit():
    out = np.empty((2, 3), "V16")
    for shape, kind in (((2, 3), "V8"), ((2, 2), "V16"), ((1, 2, 3), "V16")):
        with pytest.raises(ValueError, match="do not fit"):
            wide._limbs.add(out.copy(), np.empty(shape, kind), out)


def test_a_reveal_reaches_only_its_recipient_and_may_hide_the_order():
    values, for_dealer = np.arange(-50, 50), Disclosure("for the dealer", LabelOwner)

    def program(party):
        secret = Masked.from_label_owner(party, WORD32, (100,), party.only_at(LabelOwner, values))
        secret = (secret * secret).masked()
        return secret.reveal(SHOWN), secret.reveal(for_dealer), secret.reveal_unordered(SHOWN)

    found = run_three(program)
    assert [[shown.is_here for shown in found[seat]] for seat in Seat] == [
        [0, 1, 0],
        [1, 0, 1],
        [0, 0, 0],
    ]
    ordered, unordered = (shown.value for shown in found[Seat.COORDINATOR][::2])
    assert ordered.tolist() == found[Seat.DEALER][1].value.tolist() == (values**2).tolist()
    assert sorted(unordered) == sorted(ordered) and np.mean(unordered == ordered) < 0.3


@pytest.mark.parametrize("vectors", [0, 128, 256, 512], ids=["BLAS", "any CPU", "AVX2", "AVX-512"])
@pytest.mark.parametrize(
    ("lefts", "rows", "width"), [(1, 1, 1), (3, 7, 33), (4, 70, 1030), (2, 9, 0)]
)
def test_large_products(vectors, lefts, rows, width, monkeypatch):
    if vectors > products.VECTOR_BITS:
        pytest.skip("the kernel is not built, or this CPU lacks these vectors")
    monkeypatch.setattr(products, "VECTOR_BITS", vectors)
    monkeypatch.setattr(products, "_ELEMENTS_WORTH_A_THREAD", 100)
    monkeypatch.setattr(products, "_BLAS_ELEMENTS_AT_ONCE", 9000)
    stream = Stream(Secret.fresh())
    for ring in (WORD32, WORD64):
        left, right = ring.random(stream, (lefts, rows)), ring.random(stream, (rows, width))
        left[0], right[:, :1] = ring.of(-1), ring.of(-1)
        assert np.array_equal(word_product(left, right, Threads(2)), left @ right)
        bins = stream.below(5, rows)
        one_hots = ring.of(bins == np.arange(5)[:, None])
        assert np.array_equal(sums_by_bin(left.T.copy(), bins, 5), one_hots @ left.T)
    flags, packed = FLAGS.random(stream, (lefts, rows)), PACKED.random(stream, (rows, width))
    expected = np.packbits(flags @ np.unpackbits(packed, axis=1) & 1, axis=1)
    assert np.array_equal(bit_product(flags, packed), expected)


@pytest.mark.parametrize(
    ("shape", "axis"), [((70_001,), 0), ((3, 23_457), 1), ((5, 1_001, 7), -2), ((2, 1, 9_000), 1)]
)
def test_a_long_sum_of_wide_integers_has_every_term(shape, axis):
    ring = ring_for(2**100)
    terms = np.random.default_rng(0).integers(-(2**62), 2**62, shape).astype(object) * (2**40 + 1)
    assert np.array_equal(signed(ring.sum(ring.of(terms), axis)), terms.sum(axis))
