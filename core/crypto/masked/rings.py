"""The rings that masked values live in. Their elements are plain numpy arrays of any shape."""

import math
from abc import ABC, abstractmethod
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vertree.core.crypto.randomness import Stream
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import plane_bytes

Elements = NDArray[Any]


class Ring(ABC):
    """Operations broadcast as numpy's do, and never change their operands."""

    dtype: np.dtype[Any]
    bits: int

    @abstractmethod
    def add(self, left: Elements, right: Elements) -> Elements:
        """left + right"""

    @abstractmethod
    def subtract(self, left: Elements, right: Elements) -> Elements:
        """left − right"""

    @abstractmethod
    def multiply(self, left: Elements, right: Elements) -> Elements:
        """left · right"""

    def sum(self, values: Elements, axis: int) -> Elements:
        """Along one axis."""
        return reduce(self.add, np.moveaxis(values, axis, 0))

    def cumsum(self, values: Elements, axis: int) -> Elements:
        """The running sums along one axis."""
        return np.stack([*accumulate(np.moveaxis(values, axis, 0), self.add)], axis)

    def matmul(self, left: Elements, right: Elements) -> Elements:
        """The matrix product over the last two axes."""
        return self.sum(self.multiply(left[..., None], right[..., None, :, :]), axis=-2)

    def where(self, flags: Elements, one: Elements, other: Elements) -> Elements:
        """`one` where the uint8 flags are 1, and `other` where they are 0."""
        return np.where(flags.view(bool), one, other)

    def of(self, integers: ArrayLike) -> Elements:
        """The residues of integers of any sign."""
        values = np.asarray(integers)
        if values.dtype == object:
            values = np.asarray(values % 2**self.bits)
        return values.astype(self.dtype)

    def zeros(self, shape: tuple[int, ...]) -> Elements:
        """Read-only, and taking no memory."""
        return np.ndarray(shape, self.dtype, bytes(self.dtype.itemsize), strides=(0,) * len(shape))

    def size(self, shape: tuple[int, ...]) -> int:
        """The bytes that `write` takes for this shape."""
        return math.prod(shape) * self.dtype.itemsize

    def write(self, values: Elements) -> memoryview:
        """The bytes for another party."""
        return np.ravel(values).view(np.uint8).data

    def read(self, data: bytes | NDArray[np.uint8], shape: tuple[int, ...]) -> Elements:
        """The reverse of `write`, for `size(shape)` bytes."""
        return np.frombuffer(data, self.dtype).reshape(shape)

    def random(self, stream: Stream, shape: tuple[int, ...]) -> Elements:
        """Uniform elements."""
        return self.read(stream.octets(self.size(shape)), shape)


class Words(Ring):
    """Integers modulo 2⁸, 2¹⁶, 2³² or 2⁶⁴, which is how machine words wrap."""

    def __init__(self, bits: int) -> None:
        self.dtype, self.bits = np.dtype(f"<u{bits // 8}"), bits

    add = staticmethod(np.add)  # type: ignore[assignment]
    subtract = staticmethod(np.subtract)  # type: ignore[assignment]
    multiply = staticmethod(np.multiply)  # type: ignore[assignment]
    matmul = staticmethod(np.matmul)  # type: ignore[assignment]

    def sum(self, values: Elements, axis: int) -> Elements:
        """It wraps."""
        return np.asarray(values.sum(axis, self.dtype))

    def cumsum(self, values: Elements, axis: int) -> Elements:
        """They wrap."""
        return values.cumsum(axis, self.dtype)

    def where(self, flags: Elements, one: Elements, other: Elements) -> Elements:
        """By arithmetic, since a branch on random flags would be mispredicted half the time."""
        return np.asarray(other + (one - other) * flags)


class Bits(Ring):
    """Bits under XOR and AND. Each uint8 holds eight of them if `packed`, and otherwise one."""

    def __init__(self, packed: bool) -> None:
        self.dtype, self.bits, self._packed = np.dtype(np.uint8), 1, packed

    add = subtract = staticmethod(np.bitwise_xor)  # type: ignore[assignment]
    multiply = staticmethod(np.bitwise_and)  # type: ignore[assignment]

    def sum(self, values: Elements, axis: int) -> Elements:
        """The parity."""
        return np.asarray(np.bitwise_xor.reduce(values, axis))

    def of(self, integers: ArrayLike) -> Elements:
        """Their lowest bits, each filling its byte if `packed`."""
        flags = np.asarray(np.asarray(integers).astype(np.uint8) & 1)
        return np.negative(flags) if self._packed else flags

    def size(self, shape: tuple[int, ...]) -> int:
        """They always travel packed."""
        return math.prod(shape) if self._packed else plane_bytes(math.prod(shape))

    def write(self, values: Elements) -> memoryview:
        """Eight to a byte."""
        return super().write(values if self._packed else np.packbits(values))

    def read(self, data: bytes | NDArray[np.uint8], shape: tuple[int, ...]) -> Elements:
        """From eight to a byte."""
        octets = np.frombuffer(data, np.uint8)
        return (octets if self._packed else np.unpackbits(octets, count=math.prod(shape))).reshape(
            shape
        )


class Moduli(Ring):
    """A modulus for each place along the last axis, such as a column's number of bins."""

    def __init__(self, moduli: Ints) -> None:
        self.dtype, self.bits, self.moduli = np.dtype("<u2"), 0, moduli.astype("<u2")

    def add(self, left: Elements, right: Elements) -> Elements:
        """Reduced."""
        return np.asarray((left + right) % self.moduli)

    def subtract(self, left: Elements, right: Elements) -> Elements:
        """Reduced."""
        return np.asarray((left + (self.moduli - right % self.moduli)) % self.moduli)

    def multiply(self, left: Elements, right: Elements) -> Elements:
        """Reduced."""
        return self.of(left.astype(np.int64) * right)

    def of(self, integers: ArrayLike) -> Elements:
        """Reduced."""
        return np.asarray(np.asarray(integers) % self.moduli).astype(self.dtype)

    def random(self, stream: Stream, shape: tuple[int, ...]) -> Elements:
        """From 64 bits each, which leaves a bias below 2⁻⁴⁸."""
        return self.of(WORD64.random(stream, shape))


FLAGS, PACKED = Bits(packed=False), Bits(packed=True)
WORD16, WORD32, WORD64 = Words(16), Words(32), Words(64)
