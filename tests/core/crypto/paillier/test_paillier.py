import random
import secrets

import gmpy2
import numpy as np
import phe
import pytest

from vertree.core.crypto.paillier import scheme as paillier
from vertree.core.crypto.paillier.packing import Packing
from vertree.core.crypto.paillier.scheme import Encryptor, PrivateKey, PublicKey
from vertree.core.errors import InputError
from vertree.core.protocols.terms import JobSettings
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
    data = Encryptor(ours.public, plaintexts, 5, Threads(1)).encrypt(np.array(choices))
    ciphertexts = [int.from_bytes(data[at:][:width], "little") for at in range(0, len(data), width)]
    assert [*map(theirs.raw_decrypt, ciphertexts)] == [plaintexts[at] for at in choices]
    assert len(set(ciphertexts)) == 5


@pytest.mark.parametrize("uses", [1, 10**3, 10**7])
def test_the_exponent_has_half_the_keys_bits(key, kind, uses, monkeypatch):
    n, drawn = key.public.n, []
    monkeypatch.setattr(secrets, "randbelow", lambda limit: 41)
    base = gmpy2.powmod(-(42**2) % n, n, n**2)
    encryptor = Encryptor(key.public, [0], uses, Threads(1))
    window = encryptor._window

    def exponent_under(source):
        """The exponent that the OS's bytes spell, once the ciphertext is seen to use just that."""

        def token_bytes(size):
            drawn.append(source(size))
            return drawn[-1]

        monkeypatch.setattr(secrets, "token_bytes", token_bytes)
        ciphertext = int.from_bytes(encryptor.encrypt(np.array([0])), "little")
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
        Encryptor(key.public, [key.public.n], 1, Threads(1))


@pytest.mark.parametrize("rows", [1, 2, 255, 256, 2**23 - 1, 2**23, 2**32 - 1])
@pytest.mark.parametrize("classes", [2, 3, 90, 91, 256, 257, 2048, 2049])
def test_full_slots_never_overflow(rows, classes):
    packing = Packing(2048, classes, rows)
    cell_rows = np.array([rows, *(2**bits - 1 for bits in range(1, rows.bit_length())), rows] * 3)
    bits, starts = packing.bundles(cell_rows)
    for full in {0, 1, packing.slots, min(packing.slots + 1, classes - 1), classes - 1}:
        plaintexts = []
        for place in packing.encode(np.array([full]))[0]:
            for cells in np.split(np.arange(len(bits)), starts[1:]):
                packed = 0
                for cell in cells:
                    packed <<= int(bits[cell])
                    packed += int(cell_rows[cell]) * packing.plaintexts()[place]
                plaintexts.append(packed)
        assert max(plaintexts) < 2**2047
        expected = np.outer(np.arange(classes) == full, cell_rows)
        assert np.array_equal(packing.decode(plaintexts, cell_rows), expected)


def test_bundled_sums_decrypt_to_the_counts(key, kind):
    rng, packing = np.random.default_rng(0), Packing(2048, 30, 400)
    classes, cells = rng.integers(0, 30, 400), rng.integers(0, 60, 400) ** 2 // 60
    arithmetic = key.public.arithmetic(Threads(2))
    data = Encryptor(key.public, packing.plaintexts(), 400, Threads(2)).encrypt(
        packing.encode(classes)
    )
    found, sums = arithmetic.products(arithmetic.load(data), np.arange(400), cells)
    expected = np.stack(
        [np.bincount(classes[cells == cell], minlength=30) for cell in found], axis=1
    )
    packed = paillier.bundled(arithmetic, sums, *packing.bundles(expected.sum(axis=0)))
    exports = [paillier.export(key.public, arithmetic, packed) for _ in range(2)]
    assert len({*exports, arithmetic.dump(packed)}) == 3
    assert np.array_equal(packing.decode(key.decrypt(exports[0]), expected.sum(axis=0)), expected)
