"""Integers modulo 2¹²⁸ and beyond, for comparing fractions exactly.

`Wide` does their arithmetic in numpy, and `CompiledWide` does the same in one pass of a C kernel.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vertree.core.crypto.masked.rings import WORD32, WORD64, Elements, Ring

try:
    from vertree.core.crypto.masked import _limbs

    HAS_KERNEL = True
except ImportError:
    HAS_KERNEL = False

_ELEMENTS_WORTH_A_CALL = 256
_ELEMENTS_WORTH_HALVING = 2**14
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)


class Wide(Ring):
    """An element is some 64-bit limbs, lowest first, as one opaque item of a numpy array."""

    def __init__(self, limbs: int) -> None:
        self.dtype = np.dtype(f"V{8 * limbs}")
        self.bits = 64 * limbs
        self._count = limbs

    def add(self, left: Elements, right: Elements) -> Elements:
        """Add limb by limb. A sum that is less than its operand has wrapped, and carries."""
        sums = []
        carry = None
        for one, other in zip(self._limbs_of(left), self._limbs_of(right), strict=True):
            total = one + other
            sums.append(total if carry is None else total + carry)
            if len(sums) < self._count:
                carry = total < one if carry is None else (total < one) | (sums[-1] < total)
        return self._joined(sums)

    def subtract(self, left: Elements, right: Elements) -> Elements:
        """Subtract limb by limb, and borrow wherever that wraps."""
        differences = []
        borrow = None
        for one, other in zip(self._limbs_of(left), self._limbs_of(right), strict=True):
            rest = one - other
            differences.append(rest if borrow is None else rest - borrow)
            if len(differences) < self._count:
                borrow = one < other if borrow is None else (one < other) | (differences[-1] > rest)
        return self._joined(differences)

    def multiply(self, left: Elements, right: Elements) -> Elements:
        """Multiply by the schoolbook method on half limbs, whose products fit a limb."""
        ones = self._limbs_of(left)
        others = self._limbs_of(right)
        top = self._count - 1
        # The top limb needs only the low halves of its products, which whole limbs give at once.
        last = reduce(np.add, (ones[at] * others[top - at] for at in range(self._count)))
        columns: list[Any] = [np.uint64(0)] * (2 * self._count)
        theirs = [half for limb in others[:top] for half in (limb & _LOW_HALF, limb >> _HALF)]
        for i, half in enumerate(
            half for limb in ones[:top] for half in (limb & _LOW_HALF, limb >> _HALF)
        ):
            for j in range(2 * (top - i // 2)):
                partial_product = half * theirs[j]
                columns[i + j] = columns[i + j] + (partial_product & _LOW_HALF)
                columns[i + j + 1] = columns[i + j + 1] + (partial_product >> _HALF)
        limbs = self._carried(columns)
        return self._joined([*limbs[:top], limbs[top] + last])

    def sum(self, values: Elements, axis: int) -> Elements:
        """Half limbs add up without overflow, and are carried once."""
        halves = self._halves(values).sum(axis % values.ndim, np.uint64)
        return self._joined(self._carried(list(np.moveaxis(halves[None], -1, 0))))[0, ...]

    def cumsum(self, values: Elements, axis: int) -> Elements:
        """Half limbs give running sums without overflow, and are carried once."""
        halves = self._halves(values).cumsum(axis % values.ndim, np.uint64)
        return self._joined(self._carried(list(np.moveaxis(halves, -1, 0))))

    def of(self, integers: ArrayLike) -> Elements:
        """Return the residues of machine integers, signed or not, or of Python's."""
        values = np.atleast_1d(integers)
        if values.dtype == object:
            shifted = (values >> 64 * at & 2**64 - 1 for at in range(self._count))
            return self._joined([limb.astype(np.uint64) for limb in shifted])
        sign = -(values < 0).astype(np.uint64)
        return self._joined([values.astype(np.uint64), *[sign] * (self._count - 1)])

    def _limbs_of(self, values: Elements) -> list[Elements]:
        limbs = np.atleast_1d(values)[..., None].view("<u8")
        return [limbs[..., at] for at in range(self._count)]

    def _halves(self, values: Elements) -> Elements:
        return values[..., None].view("<u4")

    def _carried(self, columns: Sequence[Elements]) -> list[Elements]:
        """Make limbs from sums of half limbs that have outgrown 32 bits."""
        limbs = []
        carry = np.uint64(0)
        for low, high in zip(columns[::2], columns[1::2], strict=True):
            low = low + carry
            high = high + (low >> _HALF)
            limbs.append(low & _LOW_HALF | high << _HALF)
            carry = high >> _HALF
        return limbs

    def _joined(self, limbs: Sequence[Elements]) -> Elements:
        joined = np.empty((*limbs[-1].shape, self._count), "<u8")
        for at, limb in enumerate(limbs):
            joined[..., at] = limb
        return joined.view(self.dtype)[..., 0]


class CompiledWide(Wide):
    """A `Wide` ring whose arithmetic the C kernel does."""

    def add(self, left: Elements, right: Elements) -> Elements:
        """Add in one pass of the kernel."""
        return self._each(_limbs.add, left, right)

    def subtract(self, left: Elements, right: Elements) -> Elements:
        """Subtract in one pass of the kernel."""
        return self._each(_limbs.subtract, left, right)

    def multiply(self, left: Elements, right: Elements) -> Elements:
        """Multiply in one pass of the kernel."""
        return self._each(_limbs.multiply, left, right)

    def sum(self, values: Elements, axis: int) -> Elements:
        """Add a few long terms one by one in the kernel.

        Of many terms it adds one half to the other, until so little is left that numpy is as quick.
        """
        if _are_few(values, axis):
            return Ring.sum(self, values, axis)
        while values.size > _ELEMENTS_WORTH_HALVING and (half := values.shape[axis] // 2):
            first, second, odd = np.split(values, [half, 2 * half], axis)
            values = np.concatenate([self.add(first, second), odd], axis)
        return super().sum(values, axis)

    def cumsum(self, values: Elements, axis: int) -> Elements:
        """Add a few long terms one by one in the kernel, and many short ones in numpy."""
        if _are_few(values, axis):
            return Ring.cumsum(self, values, axis)
        return super().cumsum(values, axis)

    def where(self, flags: Elements, one: Elements, other: Elements) -> Elements:
        """Choose by arithmetic, as a branch on random flags is mispredicted half the time."""
        return self.add(other, self._each(_limbs.keep, self.subtract(one, other), flags))

    def _each(self, operation: Callable[..., None], left: Elements, right: Elements) -> Elements:
        out = np.empty(np.broadcast(left, right).shape or 1, self.dtype)
        operation(left, right, out)
        return out


def _are_few(values: Elements, axis: int) -> bool:
    """Say whether each term along this axis is long enough to be worth a call of the kernel."""
    return 0 < _ELEMENTS_WORTH_A_CALL * int(values.shape[axis]) <= values.size


@cache
def _wide(limbs: int) -> Wide:
    is_compiled = HAS_KERNEL and not os.environ.get("VERTREE_NO_KERNEL")
    return CompiledWide(limbs) if is_compiled else Wide(limbs)


def ring_for(bound: int) -> Ring:
    """Pick the narrowest ring from which numbers of size up to `bound` can still be widened."""
    bits = bound.bit_length() + 2
    return WORD32 if bits <= 32 else WORD64 if bits <= 64 else _wide(-(-bits // 64))


def signed(values: Elements) -> NDArray[Any]:
    """Read `Words` as int64, or `Wide` as Python's integers, in two's complement."""
    if values.dtype.kind == "u":
        return np.ascontiguousarray(values).view(f"<i{values.itemsize}").astype(np.int64)
    numbers = [int.from_bytes(item, "little", signed=True) for item in values.ravel().tolist()]
    return np.array(numbers, object).reshape(values.shape)


def low_bytes(values: Elements) -> NDArray[np.uint8]:
    """View elements of `Words` or `Wide` as (…, bytes), lowest byte first."""
    return values[..., None].view(np.uint8)


def low_word(values: Elements) -> Elements:
    """Reduce elements of `Wide` modulo 2⁶⁴. Machine words stay as they are."""
    return values if values.dtype.kind == "u" else values[..., None].view("<u8")[..., 0]
