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
Octets = bytes | memoryview | NDArray[np.uint8]


class Ring(ABC):
    """Operations broadcast as numpy's do, and never change their operands."""

    dtype: np.dtype[Any]
    bits: int

    @abstractmethod
    def add(self, left: Elements, right: Elements) -> Elements:
        """Return left + right."""

    @abstractmethod
    def subtract(self, left: Elements, right: Elements) -> Elements:
        """Return left − right."""

    @abstractmethod
    def multiply(self, left: Elements, right: Elements) -> Elements:
        """Return left · right."""

    def sum(self, values: Elements, axis: int) -> Elements:
        """Add up along one axis."""
        return reduce(self.add, np.moveaxis(values, axis, 0))

    def cumsum(self, values: Elements, axis: int) -> Elements:
        """Return the running sums along one axis."""
        return np.stack([*accumulate(np.moveaxis(values, axis, 0), self.add)], axis)

    def matmul(self, left: Elements, right: Elements) -> Elements:
        """Multiply as matrices, over the last two axes."""
        return self.sum(self.multiply(left[..., None], right[..., None, :, :]), axis=-2)

    def where(self, flags: Elements, one: Elements, other: Elements) -> Elements:
        """Take `one` where the uint8 flags are 1, and `other` where they are 0."""
        return np.where(flags.view(bool), one, other)

    def of(self, integers: ArrayLike) -> Elements:
        """Return the residues of integers of any sign."""
        values = np.asarray(integers)
        if values.dtype == object:
            values = np.asarray(values % 2**self.bits)
        return values.astype(self.dtype)

    def zeros(self, shape: tuple[int, ...]) -> Elements:
        """Return zeros that are read-only, and take no memory."""
        return np.ndarray(shape, self.dtype, bytes(self.dtype.itemsize), strides=(0,) * len(shape))

    def size(self, shape: tuple[int, ...]) -> int:
        """Count the bytes that `write` gives for this shape."""
        return math.prod(shape) * self.dtype.itemsize

    def write(self, values: Elements) -> memoryview:
        """Lay the elements out as bytes, for another party."""
        return np.ravel(values).view(np.uint8).data

    def read(self, data: Octets, shape: tuple[int, ...]) -> Elements:
        """Take the elements back from the `size(shape)` bytes that `write` gave."""
        return np.frombuffer(data, self.dtype).reshape(shape)

    def random(self, stream: Stream, shape: tuple[int, ...]) -> Elements:
        """Draw uniform elements from the stream."""
        return self.read(stream.octets(self.size(shape)), shape)


class Words(Ring):
    """Integers modulo 2⁸, 2¹⁶, 2³² or 2⁶⁴, which is how machine words wrap."""

    def __init__(self, bits: int) -> None:
        self.dtype = np.dtype(f"<u{bits // 8}")
        self.bits = bits

    add = staticmethod(np.add)  # type: ignore[assignment]
    subtract = staticmethod(np.subtract)  # type: ignore[assignment]
    multiply = staticmethod(np.multiply)  # type: ignore[assignment]
    matmul = staticmethod(np.matmul)  # type: ignore[assignment]

    def sum(self, values: Elements, axis: int) -> Elements:
        """Add up in words of this width, where numpy would widen them."""
        return np.asarray(values.sum(axis, self.dtype))

    def cumsum(self, values: Elements, axis: int) -> Elements:
        """Keep the running sums in words of this width, where numpy would widen them."""
        return values.cumsum(axis, self.dtype)

    def where(self, flags: Elements, one: Elements, other: Elements) -> Elements:
        """Choose by arithmetic, as a branch on random flags is mispredicted half the time."""
        return np.asarray(other + (one - other) * flags)


class Bits(Ring):
    """Bits under XOR and AND. Each uint8 holds eight of them if `packed`, and otherwise one."""

    def __init__(self, packed: bool) -> None:
        self.dtype = np.dtype(np.uint8)
        self.bits = 1
        self._packed = packed

    add = subtract = staticmethod(np.bitwise_xor)  # type: ignore[assignment]
    multiply = staticmethod(np.bitwise_and)  # type: ignore[assignment]

    def sum(self, values: Elements, axis: int) -> Elements:
        """Return the parity along one axis."""
        return np.asarray(np.bitwise_xor.reduce(values, axis))

    def of(self, integers: ArrayLike) -> Elements:
        """Return the integers' lowest bits. If the ring is packed, each fills its whole byte."""
        flags = np.asarray(np.asarray(integers).astype(np.uint8) & 1)
        return np.negative(flags) if self._packed else flags

    def size(self, shape: tuple[int, ...]) -> int:
        """Count the bytes of this many bits, which always travel eight to a byte."""
        return math.prod(shape) if self._packed else plane_bytes(math.prod(shape))

    def write(self, values: Elements) -> memoryview:
        """Lay the bits out eight to a byte."""
        return super().write(values if self._packed else np.packbits(values))

    def read(self, data: Octets, shape: tuple[int, ...]) -> Elements:
        """Take the bits back from bytes that hold eight each."""
        octets = np.frombuffer(data, np.uint8)
        if not self._packed:
            octets = np.unpackbits(octets, count=math.prod(shape))
        return octets.reshape(shape)


class Moduli(Ring):
    """A modulus for each place along the last axis, such as a column's number of bins."""

    def __init__(self, moduli: Ints) -> None:
        self.dtype = np.dtype("<u2")
        self.bits = 0
        self.moduli = moduli.astype("<u2")

    def add(self, left: Elements, right: Elements) -> Elements:
        """Add, and reduce by each place's modulus."""
        return np.asarray((left + right) % self.moduli)

    def subtract(self, left: Elements, right: Elements) -> Elements:
        """Add the complement, since the elements have no sign."""
        return np.asarray((left + (self.moduli - right % self.moduli)) % self.moduli)

    def multiply(self, left: Elements, right: Elements) -> Elements:
        """Multiply in 64 bits, and reduce by each place's modulus."""
        return self.of(left.astype(np.int64) * right)

    def of(self, integers: ArrayLike) -> Elements:
        """Reduce integers of any sign by each place's modulus."""
        return np.asarray(np.asarray(integers) % self.moduli).astype(self.dtype)

    def random(self, stream: Stream, shape: tuple[int, ...]) -> Elements:
        """Reduce 64 random bits for each element, which leaves a bias below 2⁻⁴⁸."""
        return self.of(WORD64.random(stream, shape))


FLAGS = Bits(packed=False)
PACKED = Bits(packed=True)
WORD16 = Words(16)
WORD32 = Words(32)
WORD64 = Words(64)
