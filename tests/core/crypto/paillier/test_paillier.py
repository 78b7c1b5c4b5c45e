import random
import secrets
from itertools import product

import gmpy2
import numpy as np
import phe
import pytest

from vertree.core.crypto.paillier import scheme as paillier
from vertree.core.crypto.paillier.packing import Packing
from vertree.core.crypto.paillier.scheme import Encryptor, PrivateKey, PublicKey
from vertree.core.errors import InputError
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.system.threads import Threads


@pytest.fixture(scope="module")
def key():
    return PrivateKey(2048)


def test_a_key_computes_with_the_chosen_arithmetic(key, kind):
    assert type(key.public.arithmetic(Threads(1))) is kind


@pytest.mark.parametrize("bits", [2048, 3072])
def test_phe_decrypts_our_ciphertexts(bits, kind):
    ours = PrivateKey(bits)
    p, q = ours._key.p, ours._key.q
    assert (p % 4, q % 4, ours.public.bits) == (3, 3, bits)
    theirs = phe.PaillierPrivateKey(phe.PaillierPublicKey(p * q), p, q)
    plaintexts, choices, width = [0, 1, p * q - 1], [0, 1, 2, 2, 0], bits // 4
    data = Encryptor(ours.public, 5, Threads(1)).encrypt(plaintexts, np.array(choices))
    ciphertexts = [int.from_bytes(data[at:][:width], "little") for at in range(0, len(data), width)]
    assert [*map(theirs.raw_decrypt, ciphertexts)] == [plaintexts[at] for at in choices]
    assert len(set(ciphertexts)) == 5


@pytest.mark.parametrize("uses", [1, 10**3, 10**7])
@pytest.mark.quick("*-1", "*-1000")
def test_the_exponent_has_half_the_keys_bits(key, kind, uses, monkeypatch):
    n, drawn = key.public.n, []
    monkeypatch.setattr(secrets, "randbelow", lambda limit: 41)
    base = gmpy2.powmod(-(42**2) % n, n, n**2)
    encryptor = Encryptor(key.public, uses, Threads(1))
    window = encryptor._window

    def exponent_under(source):
        """The exponent that the OS's bytes spell, once the ciphertext is seen to use just that."""

        def token_bytes(size):
            drawn.append(source(size))
            return drawn[-1]

        monkeypatch.setattr(secrets, "token_bytes", token_bytes)
        ciphertext = int.from_bytes(encryptor.encrypt([0], np.array([0])), "little")
        words = np.frombuffer(drawn.pop(), np.uint16).tolist()
        exponent = sum((word % 2**window) << (place * window) for place, word in enumerate(words))
        assert ciphertext == gmpy2.powmod(base, exponent, n**2)
        return exponent

    assert exponent_under(lambda size: b"\xff" * size).bit_count() >= key.public.bits // 2
    assert exponent_under(random.Random(0).randbytes) != exponent_under(random.Random(1).randbytes)


def test_short_keys_and_large_plaintexts_are_refused(key):
    with pytest.raises(InputError, match="2048"):
        PublicKey(2**2046 + 1)
    with pytest.raises(InputError, match=r"key_bits: .*2048"):
        JobSettings().changed(key_bits=1024)
    with pytest.raises(OverflowError):
        Encryptor(key.public, 1, Threads(1)).encrypt([key.public.n], np.array([0]))


def round_trip(packing, encoded, cell_rows):
    """Decode the bundles of cells whose rows are all the one that is `encoded`."""
    (plaintexts, (places,)), (bits, starts), bundles = encoded, packing.bundles(cell_rows), []
    for place in places:
        for cells in np.split(np.arange(len(bits)), starts[1:]):
            packed = 0
            for cell in cells:
                packed = (packed << int(bits[cell])) + int(cell_rows[cell]) * plaintexts[place]
            bundles.append(packed)
    assert max(bundles) < 2**2047
    return packing.decode(bundles, cell_rows)


def fullest_cells(rows):
    return np.array([rows, *(2**bits - 1 for bits in range(1, rows.bit_length())), rows] * 3)


@pytest.mark.parametrize("rows", [1, 2, 255, 256, 2**23 - 1, 2**23, 2**32 - 1])
@pytest.mark.parametrize("lanes", [1, 2, 89, 90, 255, 256, 2047, 2048])
def test_full_slots_of_counts_never_overflow(rows, lanes):
    packing, cell_rows = Packing(2048, lanes, rows), fullest_cells(rows)
    for full in {-1, 0, packing.slots - 1, min(packing.slots, lanes - 1), lanes - 1}:
        found = round_trip(packing, packing.encode_ones(np.array([full])), cell_rows)
        assert np.array_equal(found, np.outer(np.arange(lanes) == full, cell_rows))


@pytest.mark.parametrize(("rows", "bits"), [(1, 64), (255, 8), (256, 16), (2**23, 40), (2**31, 32)])
@pytest.mark.parametrize("lanes", [1, 2, 70])
def test_full_slots_of_signed_numbers_never_overflow(rows, bits, lanes):
    packing, cell_rows = Packing(2048, lanes, rows, bits), fullest_cells(rows)
    lowest, highest = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    for pair in product([lowest, -1, 0, highest], repeat=2):
        values = np.resize(pair, lanes)
        found = round_trip(packing, packing.encode(values[:, None]), cell_rows)
        assert np.array_equal(found, np.outer(values, cell_rows))
    with pytest.raises(OverflowError):
        Packing(2048, 1, rows, 8).encode(np.array([[128]]))


def test_bundled_sums_of_g_and_h_decrypt_from_one_plaintext_for_each_row(key, kind):
    rng, packing = np.random.default_rng(0), Packing(2048, 2, 400, 16)
    values, cells = rng.integers(-4096, 4096, (2, 400)), rng.integers(0, 90, 400) ** 2 // 90
    arithmetic = key.public.arithmetic(Threads(2))
    data = Encryptor(key.public, 400, Threads(2)).encrypt(*packing.encode(values))
    assert len(data) == 400 * 512
    found, sums = arithmetic.products(arithmetic.load(data), np.arange(400), cells)
    cell_rows = np.bincount(cells)[found]
    packed = paillier.bundled(arithmetic, sums, *packing.bundles(cell_rows))
    exports = [paillier.export(key.public, arithmetic, packed) for _ in range(2)]
    assert len({*exports, arithmetic.dump(packed)}) == 3
    expected = [np.bincount(cells, lane)[found] for lane in values]
    assert np.array_equal(packing.decode(key.decrypt(exports[0]), cell_rows), expected)
