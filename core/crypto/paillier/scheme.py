"""Paillier encryption: multiplying ciphertexts adds their plaintexts.

It hides plaintexts from anyone without the factors of the modulus. It does not authenticate them,
and none of this code resists timing or cache attacks by a process on the same host.
"""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import gmpy2
import numpy as np
import phe

from vertree.core.crypto.paillier.modular import SQUARE, Arithmetic, Residues, arithmetic_for
from vertree.core.crypto.secret import Unexportable
from vertree.core.errors import RefusalError, expect
from vertree.core.settings.training import MIN_KEY_BITS
from vertree.core.system.arrays import Ints
from vertree.core.system.threads import ALL_THREADS, Threads

TABLE_BYTES = 2**28
"""The most that the table of an `Encryptor` takes."""

_MASKS_AT_ONCE = 1024


@dataclass(frozen=True)
class PublicKey:
    """The modulus n. One that is even, or shorter than `MIN_KEY_BITS`, is refused."""

    n: int

    def __post_init__(self) -> None:
        if self.bits < MIN_KEY_BITS:
            raise RefusalError(f"a Paillier key needs {MIN_KEY_BITS} bits or more, not {self.bits}")
        expect(self.n % 2, "the Paillier modulus is even")

    @property
    def bits(self) -> int:
        """Return the length of n. A ciphertext is twice as long."""
        return self.n.bit_length()

    def arithmetic(self, threads: Threads) -> Arithmetic:
        """Return the arithmetic for this key's ciphertexts, which are numbers modulo n²."""
        return arithmetic_for(self.n**2, threads)


class PrivateKey(Unexportable):
    """A fresh key whose modulus has `bits` bits. `public` is the part to hand out."""

    def __init__(self, bits: int) -> None:
        """Draw primes as Damgård, Jurik and Nielsen require. Those of phe seldom qualify."""
        p = _blum_prime(bits // 2)
        q = _blum_prime(bits // 2)
        while math.gcd(p - 1, q - 1) != 2:
            q = _blum_prime(bits // 2)
        self.public = PublicKey(p * q)
        self._key = phe.PaillierPrivateKey(phe.PaillierPublicKey(p * q), p, q)

    def decrypt(self, data: bytes) -> list[int]:
        """Return the plaintext of each ciphertext in `data`, laid out as by `Arithmetic.dump`."""
        width = self.public.bits // 4

        def plaintext(start: int) -> int:
            ciphertext = int.from_bytes(data[start : start + width], "little")
            with gmpy2.context(allow_release_gil=True):
                return int(self._key.raw_decrypt(ciphertext))

        return ALL_THREADS.map(plaintext, range(0, len(data), width))


class Encryptor:
    """Encrypts many plaintexts, as (1 + m·n) · (hⁿ)ᵅ.

    This is the form of Damgård, Jurik and Nielsen: h = −x², and α has at least half the bits of n.
    As the base is fixed, a table holds its power for every value of every window of α. `uses`, the
    number of ciphertexts to expect, decides only how large a table pays.
    """

    def __init__(self, key: PublicKey, uses: int, threads: Threads) -> None:
        self._key = key
        self._arithmetic = key.arithmetic(threads)
        self._window = _best_window(key, uses)
        self._windows = _window_count(key, self._window)
        self._powers = self._table(key)

    def encrypt(self, plaintexts: Sequence[int], choices: Ints) -> bytes:
        """Return a fresh ciphertext for each index into `plaintexts`, as by `Arithmetic.dump`.

        `choices` is an integer array of any shape, and is taken in row-major order.
        """
        arithmetic = self._arithmetic
        n = self._key.n
        if not all(0 <= plaintext < n for plaintext in plaintexts):
            raise OverflowError("a plaintext does not fit under the modulus")
        noise = np.frombuffer(secrets.token_bytes(2 * choices.size * self._windows), np.uint16)
        digits = noise.reshape(-1, self._windows).astype(np.int64) % 2**self._window
        masks = arithmetic.rows(self._powers, digits * self._windows + np.arange(self._windows))
        factors = arithmetic.of(1 + plaintext * n for plaintext in plaintexts)
        steps = np.column_stack([np.arange(len(masks)), len(masks) + choices.ravel()])
        return arithmetic.dump(arithmetic.rows(np.concatenate([masks, factors]), steps))

    def _table(self, key: PublicKey) -> Residues:
        """Return the base's powers. Entry d · windows + i is for digit d in window i of α."""
        arithmetic = self._arithmetic
        modulus = key.n**2
        h = -(_unit(key) ** 2) % key.n
        squares = [gmpy2.powmod(h, key.n, modulus)]
        while len(squares) < self._windows * self._window:
            squares.append(squares[-1] ** 2 % modulus)
        table = arithmetic.of([1] * self._windows)
        # Each pass doubles the table, by adding the digits that have this bit set.
        for bit in range(self._window):
            known = np.arange(len(table))
            values = np.concatenate([table, arithmetic.of(squares[bit :: self._window])])
            steps = np.column_stack([known, len(table) + known % self._windows])
            table = np.concatenate([table, arithmetic.rows(values, steps)])
        return table


def bundled(arithmetic: Arithmetic, sums: Residues, bits: Ints, starts: Ints) -> Residues:
    """Pack the cells' encrypted `sums` into one ciphertext for each bundle.

    The (cells,) `bits` and (bundles,) `starts` come from `Packing.bundles`. This is Horner's rule:
    squaring a ciphertext shifts its plaintext up one bit.
    """
    # Each cell squares once for each of its bits and then multiplies, but the first only starts.
    sizes = bits + 1
    sizes[starts] = 1
    places = np.cumsum(sizes) - 1
    steps = np.full(sizes.sum(), SQUARE)
    steps[places] = np.arange(len(sums))
    return arithmetic.chains(sums, steps, places[starts])


def export(key: PublicKey, arithmetic: Arithmetic, ciphertexts: Residues) -> bytes:
    """Re-randomize ciphertexts for the key holder, and return them as by `Arithmetic.dump`.

    The key holder could otherwise tell which rows went into them. Each is multiplied by a full rⁿ,
    since a short exponent would hide nothing from someone who knows the factors.
    """
    pieces = []
    for start in range(0, len(ciphertexts), _MASKS_AT_ONCE):
        piece = ciphertexts[start : start + _MASKS_AT_ONCE]
        masks = arithmetic.powers(arithmetic.of(_unit(key) for _ in piece), key.n)
        pieces.append(arithmetic.dump(arithmetic.multiply(piece, masks)))
    return b"".join(pieces)


def _unit(key: PublicKey) -> int:
    # Hitting a multiple of a factor is as unlikely as guessing that factor.
    return 1 + secrets.randbelow(key.n - 1)


def _blum_prime(bits: int) -> int:
    """Return a prime that is 3 modulo 4.

    Its two top bits are set, so a product of two has full length.
    """
    while True:
        candidate = secrets.randbits(bits) | (0b11 << (bits - 2)) | 0b11
        if gmpy2.is_prime(candidate, 50):
            return candidate


def _window_count(key: PublicKey, window: int) -> int:
    """Return how many windows of `window` bits an exponent of half the key's bits needs."""
    return math.ceil(key.bits / (2 * window))


def _best_window(key: PublicKey, uses: int) -> int:
    """Return the window, in bits, that needs the fewest multiplications and whose table fits."""

    def table_bytes(window: int) -> int:
        # An entry has twice the key's bits, and takes about a third more in the kernel's limbs.
        return (_window_count(key, window) << window) * key.bits // 3

    def multiplications(window: int) -> int:
        return _window_count(key, window) * ((1 << window) + uses)

    fitting = [window for window in range(1, 13) if table_bytes(window) <= TABLE_BYTES]
    return min(fitting, key=multiplications)
