"""Multiplying many large numbers modulo one odd number, with gmpy2 or the vector kernel.

Everything is a *chain*: start from one value, then at each step multiply by another or square.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from vertree.core.errors import expect
from vertree.core.system.arrays import Ints, run_starts
from vertree.core.system.threads import Threads

try:
    from vertree.core.crypto.paillier import _montgomery

    HAS_KERNEL = _montgomery.supported()
except ImportError:
    HAS_KERNEL = False

Residues = NDArray[Any]
"""Numbers along the first axis, in the form that one `Arithmetic` keeps them."""

SQUARE = -1
_LONGEST_PIECE = 256
_STEPS_WORTH_A_THREAD = 4096


class Arithmetic(ABC):
    def __init__(self, modulus: int, threads: Threads) -> None:
        self.modulus, self._threads = modulus, threads
        self.width = (modulus.bit_length() + 7) // 8

    def load(self, data: bytes) -> Residues:
        """From numbers of `width` bytes each, lowest byte first."""
        expect(len(data) % self.width == 0, "the ciphertexts are cut short")
        return self._load(data)

    def of(self, numbers: Iterable[int]) -> Residues:
        return self._load(b"".join(number.to_bytes(self.width, "little") for number in numbers))

    @abstractmethod
    def dump(self, values: Residues) -> bytes: ...

    @abstractmethod
    def powers(self, values: Residues, exponent: int) -> Residues: ...

    def chains(self, values: Residues, steps: Ints, starts: Ints) -> Residues:
        """A step is a place in `values`, or `SQUARE`. A chain runs from one start to the next."""
        steps = np.ascontiguousarray(steps.ravel(), np.int64)
        bounds = np.append(starts, len(steps)).astype(np.int64)
        out = np.empty((len(starts), *values.shape[1:]), values.dtype)
        threads = max(1, min(self._threads.count, len(steps) // _STEPS_WORTH_A_THREAD))
        shares = pairwise(bounds.searchsorted(np.linspace(0, len(steps), threads + 1)))
        Threads(threads).map(
            lambda at: self._run(values, steps, bounds[at[0] : at[1] + 1], out[at[0] : at[1]]),
            shares,
        )
        return out

    def rows(self, values: Residues, steps: Ints) -> Residues:
        """A chain for each row of a matrix of steps."""
        return self.chains(values, steps, np.arange(len(steps)) * steps.shape[1])

    def multiply(self, left: Residues, right: Residues) -> Residues:
        return self.rows(np.concatenate([left, right]), np.arange(2 * len(left)).reshape(2, -1).T)

    def products(self, values: Residues, members: Ints, keys: Ints) -> tuple[Ints, Residues]:
        """The distinct `keys` in order, and for each the product of its `members` of `values`."""
        order = np.argsort(keys)
        keys, starts = keys[order], run_starts(keys[order])
        if np.diff(starts, append=len(keys)).max(initial=0) <= _LONGEST_PIECE:
            return keys[starts], self.chains(values, members[order], starts)
        # A few long chains would leave lanes and threads idle.
        starts = np.union1d(starts, np.arange(0, len(keys), _LONGEST_PIECE))
        pieces = self.chains(values, members[order], starts)
        return self.products(pieces, np.arange(len(pieces)), keys[starts])

    @abstractmethod
    def _load(self, data: bytes) -> Residues: ...

    @abstractmethod
    def _run(
        self, values: Residues, steps: NDArray[np.int64], bounds: NDArray[np.int64], out: Residues
    ) -> None: ...


class Gmp(Arithmetic):
    _SIDE_BY_SIDE = 512

    def dump(self, values: Residues) -> bytes:
        return b"".join(value.to_bytes(self.width, "little") for value in values)

    def powers(self, values: Residues, exponent: int) -> Residues:
        shares = self._threads.map(
            lambda share: gmpy2.powmod_base_list(list(share), exponent, self.modulus),
            np.array_split(values, self._threads.count),
        )
        return np.array([power for share in shares for power in share], object)

    def _load(self, data: bytes) -> Residues:
        modulus, starts = gmpy2.mpz(self.modulus), range(0, len(data), self.width)
        numbers = (gmpy2.mpz.from_bytes(data[at : at + self.width], "little") for at in starts)
        return np.fromiter((number % modulus for number in numbers), object)

    def _run(
        self, values: Residues, steps: NDArray[np.int64], bounds: NDArray[np.int64], out: Residues
    ) -> None:
        # Chains advance side by side, because gmpy2 reduces a whole list without the GIL. Letting
        # go of it for single numbers would cost threads more than they gain.
        modulus, lengths = gmpy2.mpz(self.modulus), np.diff(bounds)
        longest_first = np.argsort(-lengths)
        for start in range(0, len(lengths), self._SIDE_BY_SIDE):
            chains = longest_first[start : start + self._SIDE_BY_SIDE]
            firsts, own_lengths = bounds[chains], lengths[chains]
            products = values[steps[firsts]]
            for place in range(1, own_lengths[0]):
                step = steps[firsts[own_lengths > place] + place]
                going = products[: len(step)]
                unreduced = going * np.where(step == SQUARE, going, values[step])
                reduced = gmpy2.powmod_base_list(unreduced.tolist(), 1, modulus)
                going[:] = np.fromiter(reduced, object, len(step))
            out[chains] = products


class Kernel(Arithmetic):
    """Keeps x as x·R, in limbs of 52 bits. Two limbs make 13 bytes."""

    _LIMB_BITS = 52
    _WINDOW = 5

    def __init__(self, modulus: int, threads: Threads) -> None:
        super().__init__(modulus, threads)
        self._limbs = -(-(modulus.bit_length() + 2) // (8 * self._LIMB_BITS)) * 8
        self._inverse = pow(-modulus, -1, 2**self._LIMB_BITS)
        r_squared = pow(2, 2 * self._LIMB_BITS * self._limbs, modulus)
        self._modulus, self._r_squared, self._one = (
            self._split(number.to_bytes(self.width, "little")) for number in (modulus, r_squared, 1)
        )

    def dump(self, values: Residues) -> bytes:
        limbs = self._times(values, self._one)
        limbs[(limbs == self._modulus).all(axis=1)] = 0
        low, high = limbs[:, 0::2], limbs[:, 1::2]
        words = np.stack([low | high << self._LIMB_BITS, high >> 64 - self._LIMB_BITS], axis=2)
        digits = words.view(np.uint8)[:, :, :13].reshape(len(limbs), self._limbs // 2 * 13)
        return digits[:, : self.width].tobytes()

    def powers(self, values: Residues, exponent: int) -> Residues:
        table = [self.of([1]).repeat(len(values), axis=0), values]
        while len(table) < 2**self._WINDOW:
            table.append(self.multiply(table[-1], values))
        shifts = reversed(range(0, max(1, exponent.bit_length()), self._WINDOW))
        digits = np.array([(exponent >> shift) % 2**self._WINDOW for shift in shifts])
        steps = np.full((len(values), len(digits), self._WINDOW + 1), SQUARE)
        steps[:, :, -1] = digits * len(values) + np.arange(len(values))[:, None]
        chains = steps.reshape(len(values), len(digits) * (self._WINDOW + 1))
        return self.rows(np.concatenate(table), chains[:, self._WINDOW :])

    def _load(self, data: bytes) -> Residues:
        return self._times(self._split(data), self._r_squared)

    def _split(self, data: bytes) -> Residues:
        count, pairs = len(data) // self.width, self._limbs // 2
        digits = np.zeros((count, pairs * 13), np.uint8)
        digits[:, : self.width] = np.frombuffer(data, np.uint8).reshape(count, self.width)
        digits_of_pairs = digits.reshape(count, pairs, 13)
        low = digits_of_pairs[:, :, :8].view("<u8") & 2**self._LIMB_BITS - 1
        high = digits_of_pairs[:, :, 5:].view("<u8") >> 64 - self._LIMB_BITS
        return np.concatenate([low, high], axis=2).reshape(count, self._limbs)

    def _times(self, values: Residues, factor: Residues) -> Residues:
        steps = np.stack([np.arange(len(values)), np.full(len(values), len(values))], axis=1)
        return self.rows(np.concatenate([values, factor]), steps)

    def _run(
        self, values: Residues, steps: NDArray[np.int64], bounds: NDArray[np.int64], out: Residues
    ) -> None:
        _montgomery.run_chains(self._modulus, self._inverse, values, steps, bounds, out)


def uses_kernel() -> bool:
    return HAS_KERNEL and not os.environ.get("VERTREE_NO_KERNEL")


def arithmetic_for(modulus: int, threads: Threads) -> Arithmetic:
    return (Kernel if uses_kernel() else Gmp)(modulus, threads)
