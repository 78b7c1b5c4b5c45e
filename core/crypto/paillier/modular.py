"""Multiplying many large numbers modulo one odd number, with gmpy2 or the vector kernel.

Everything is a *chain*: start from one value, then at each step multiply by another or square.
"""

import math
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
    """Multiplication of arrays of numbers modulo the odd `modulus`, spread over `threads`.

    Numbers enter by `load` or `of`, and leave by `dump`. As bytes, each takes `width` of them.
    """

    def __init__(self, modulus: int, threads: Threads) -> None:
        self.modulus = modulus
        self._threads = threads
        self.width = (modulus.bit_length() + 7) // 8

    def load(self, data: bytes) -> Residues:
        """Read residues from a peer's bytes, with `width` for each number and the lowest first."""
        expect(len(data) % self.width == 0, "the ciphertexts are cut short")
        return self._load(data)

    def of(self, numbers: Iterable[int]) -> Residues:
        """Return the residues of non-negative integers that fit in `width` bytes."""
        return self._load(b"".join(number.to_bytes(self.width, "little") for number in numbers))

    @abstractmethod
    def dump(self, values: Residues) -> bytes:
        """Return the fully reduced numbers as the bytes that `load` reads."""

    @abstractmethod
    def powers(self, values: Residues, exponent: int) -> Residues:
        """Return each of `values` to the power of one non-negative `exponent`."""

    def chains(self, values: Residues, steps: Ints, starts: Ints) -> Residues:
        """Return the result of each chain.

        `steps` holds all chains end to end, and the rising (chains,) `starts` says where each
        begins. A chain's first step is the index in `values` that it starts from. Each later step
        is the index of a factor, or `SQUARE`.
        """
        steps = np.ascontiguousarray(steps.ravel(), np.int64)
        bounds = np.append(starts, len(steps)).astype(np.int64)
        out = np.empty((len(starts), *values.shape[1:]), values.dtype)
        threads = max(1, min(self._threads.count, len(steps) // _STEPS_WORTH_A_THREAD))
        # Each thread takes a range of whole chains, with about the same number of steps.
        cuts = bounds.searchsorted(np.linspace(0, len(steps), threads + 1))

        def run_range(chain_range: tuple[int, int]) -> None:
            first, stop = chain_range
            self._run(values, steps, bounds[first : stop + 1], out[first:stop])

        Threads(threads).map(run_range, pairwise(cuts))
        return out

    def rows(self, values: Residues, steps: Ints) -> Residues:
        """Return the result of each chain, which is a row of the (chains, length) `steps`."""
        return self.chains(values, steps, np.arange(len(steps)) * steps.shape[1])

    def multiply(self, left: Residues, right: Residues) -> Residues:
        """Return the elementwise product of two equally long arrays of residues."""
        pairs = np.arange(2 * len(left)).reshape(2, -1).T
        return self.rows(np.concatenate([left, right]), pairs)

    def products(self, values: Residues, members: Ints, keys: Ints) -> tuple[Ints, Residues]:
        """Multiply by group: `values[members[i]]` belongs to the group `keys[i]`.

        Both are (n,) integers. Returns the distinct keys in rising order, and each one's product.
        """
        order = np.argsort(keys)
        keys = keys[order]
        starts = run_starts(keys)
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
    ) -> None:
        """Write to `out[i]` the result of the chain `steps[bounds[i] : bounds[i + 1]]`."""


class Gmp(Arithmetic):
    """Arithmetic by gmpy2, for any CPU. Residues are (count,) object arrays of `mpz`."""

    _SIDE_BY_SIDE = 512

    def dump(self, values: Residues) -> bytes:
        """Write each number as it is, since this class keeps them reduced."""
        return b"".join(value.to_bytes(self.width, "little") for value in values)

    def powers(self, values: Residues, exponent: int) -> Residues:
        """Give each thread a portion of the values, which gmpy2 raises without the GIL."""
        portions = self._threads.map(
            lambda portion: gmpy2.powmod_base_list(list(portion), exponent, self.modulus),
            np.array_split(values, self._threads.count),
        )
        return np.array([power for portion in portions for power in portion], object)

    def _load(self, data: bytes) -> Residues:
        modulus = gmpy2.mpz(self.modulus)
        starts = range(0, len(data), self.width)
        numbers = (
            gmpy2.mpz.from_bytes(data[start : start + self.width], "little") for start in starts
        )
        return np.fromiter((number % modulus for number in numbers), object)

    def _run(
        self, values: Residues, steps: NDArray[np.int64], bounds: NDArray[np.int64], out: Residues
    ) -> None:
        # Chains advance side by side, because gmpy2 reduces a whole list without the GIL. Letting
        # go of it for single numbers would cost threads more than they gain.
        modulus = gmpy2.mpz(self.modulus)
        lengths = np.diff(bounds)
        longest_first = np.argsort(-lengths)
        for start in range(0, len(lengths), self._SIDE_BY_SIDE):
            chains = longest_first[start : start + self._SIDE_BY_SIDE]
            firsts = bounds[chains]
            chain_lengths = lengths[chains]
            products = values[steps[firsts]]
            for place in range(1, chain_lengths[0]):
                step = steps[firsts[chain_lengths > place] + place]
                unfinished = products[: len(step)]
                unreduced = unfinished * np.where(step == SQUARE, unfinished, values[step])
                reduced = gmpy2.powmod_base_list(unreduced.tolist(), 1, modulus)
                unfinished[:] = np.fromiter(reduced, object, len(step))
            out[chains] = products


class Kernel(Arithmetic):
    """Arithmetic by the AVX-512 IFMA kernel. Residues are (count, limbs) uint64.

    A number x is kept in Montgomery form, as x·R with R = 2^(52·limbs), in limbs of 52 bits with
    the lowest first. Two limbs make 13 bytes.
    """

    _LIMB_BITS = 52
    _WINDOW = 5

    def __init__(self, modulus: int, threads: Threads) -> None:
        super().__init__(modulus, threads)
        # The kernel works on blocks of eight limbs, and needs R above four times the modulus.
        self._limbs = 8 * math.ceil((modulus.bit_length() + 2) / (8 * self._LIMB_BITS))
        self._inverse = pow(-modulus, -1, 2**self._LIMB_BITS)
        r_squared = pow(2, 2 * self._LIMB_BITS * self._limbs, modulus)
        self._modulus, self._r_squared, self._one = (
            self._split(number.to_bytes(self.width, "little")) for number in (modulus, r_squared, 1)
        )

    def dump(self, values: Residues) -> bytes:
        """Leave Montgomery form by a multiplication with 1, and pack the limbs into bytes."""
        limbs = self._times(values, self._one)
        # The kernel never subtracts the modulus, so zero may come out as the modulus itself.
        limbs[(limbs == self._modulus).all(axis=1)] = 0
        low = limbs[:, 0::2]
        high = limbs[:, 1::2]
        # Two limbs fill one 64-bit word and five bytes of the next.
        words = np.stack([low | (high << self._LIMB_BITS), high >> (64 - self._LIMB_BITS)], axis=2)
        digits = words.view(np.uint8)[:, :, :13].reshape(len(limbs), self._limbs // 2 * 13)
        return digits[:, : self.width].tobytes()

    def powers(self, values: Residues, exponent: int) -> Residues:
        """Raise by fixed windows of the exponent, from a table of each value's small powers."""
        table = [self.of([1]).repeat(len(values), axis=0), values]
        while len(table) < 2**self._WINDOW:
            table.append(self.multiply(table[-1], values))
        shifts = reversed(range(0, max(1, exponent.bit_length()), self._WINDOW))
        digits = np.array([(exponent >> shift) % 2**self._WINDOW for shift in shifts])
        # For each digit of the exponent, square once a bit and multiply by that digit's power.
        steps = np.full((len(values), len(digits), self._WINDOW + 1), SQUARE)
        steps[:, :, -1] = digits * len(values) + np.arange(len(values))[:, None]
        chains = steps.reshape(len(values), len(digits) * (self._WINDOW + 1))
        # A chain starts at the first digit's power, so the squarings before that are left out.
        return self.rows(np.concatenate(table), chains[:, self._WINDOW :])

    def _load(self, data: bytes) -> Residues:
        return self._times(self._split(data), self._r_squared)

    def _split(self, data: bytes) -> Residues:
        """Cut `width` bytes for each number into (count, limbs) uint64, with no change of form."""
        count = len(data) // self.width
        pairs = self._limbs // 2
        digits = np.zeros((count, pairs * 13), np.uint8)
        digits[:, : self.width] = np.frombuffer(data, np.uint8).reshape(count, self.width)
        digits_of_pairs = digits.reshape(count, pairs, 13)
        low = digits_of_pairs[:, :, :8].view("<u8") & (2**self._LIMB_BITS - 1)
        high = digits_of_pairs[:, :, 5:].view("<u8") >> (64 - self._LIMB_BITS)
        return np.concatenate([low, high], axis=2).reshape(count, self._limbs)

    def _times(self, values: Residues, factor: Residues) -> Residues:
        steps = np.stack([np.arange(len(values)), np.full(len(values), len(values))], axis=1)
        return self.rows(np.concatenate([values, factor]), steps)

    def _run(
        self, values: Residues, steps: NDArray[np.int64], bounds: NDArray[np.int64], out: Residues
    ) -> None:
        _montgomery.run_chains(self._modulus, self._inverse, values, steps, bounds, out)


def uses_kernel() -> bool:
    """Return whether the kernel is built, suits this CPU, and VERTREE_NO_KERNEL is not set."""
    return HAS_KERNEL and not os.environ.get("VERTREE_NO_KERNEL")


def arithmetic_for(modulus: int, threads: Threads) -> Arithmetic:
    """Return the arithmetic for an odd `modulus`: the kernel's if it is in use, or else gmpy2's."""
    return (Kernel if uses_kernel() else Gmp)(modulus, threads)
