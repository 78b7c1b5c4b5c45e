"""A secret array that is multiplied by many others, such as a model by each block of rows.

An array w that the coordinator knows is cheaper to multiply by than a `Masked` one. Write the
other operand as u + v, where the coordinator has u, and the partner and the dealer both have v.
The coordinator masks w once, as m − λ, where the partner gets m and the dealer has λ. Then
w·(u + v) = w·u + m·v − λ·v, which is one term for each party.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtCoordinator, Coordinator
from vertree.core.crypto.masked.rings import PACKED, Elements, Ring
from vertree.core.crypto.masked.values import Bilinear, Masked, Shares

_FLAGS_AT_ONCE = 2**18
"""So few stay in the cache."""


class Factor(ABC):
    """The left operand of any number of products."""

    elements_at_once: ClassVar[int]
    """How many elements the right operand had best have, if the caller can cut it into pieces."""

    @abstractmethod
    def __getitem__(self, index: Any) -> "Factor":
        """Return these elements as a factor."""

    @abstractmethod
    def product(self, other: Shares, times: Bilinear) -> Shares:
        """Apply a bilinear map, whose result lies in the ring of `other`."""


@dataclass(frozen=True, eq=False, repr=False)
class MaskedFactor(Factor):
    """An array that no party need know. Each product takes a trip, so its pieces are large."""

    values: Masked
    elements_at_once = 2**22

    def __getitem__(self, index: Any) -> "MaskedFactor":
        return MaskedFactor(self.values[index])

    def product(self, other: Shares, times: Bilinear) -> Shares:
        """Mask `other`, and multiply as any two secrets are multiplied."""
        return self.values.product(other.masked(), times).map(np.asarray, other.ring)


@dataclass(frozen=True, eq=False, repr=False)
class CoordinatorsFactor(Factor):
    """An array of the coordinator's. No owner waits in a product, so its pieces fit the cache."""

    ring: Ring
    held: Elements
    """It is w at the coordinator, m at the partner, and −λ at the dealer."""
    elements_at_once = 2**18

    @classmethod
    def of(
        cls, party: Party, ring: Ring, shape: tuple[int, ...], values: AtCoordinator[ArrayLike]
    ) -> "CoordinatorsFactor":
        """Mask the coordinator's integers."""
        elements = values.map(ring.of)
        m, mask = party.masked_by_coordinator(ring, shape, elements)
        if elements.is_here:
            return cls(ring, elements.value)
        return cls(ring, ring.subtract(ring.zeros(shape), mask) if m is None else m)

    def __getitem__(self, index: Any) -> "CoordinatorsFactor":
        return replace(self, held=self.held[index])

    def product(self, other: Shares, times: Bilinear) -> Shares:
        """Each party multiplies once. The partner sends an element for each of `other`."""
        part = other.party.split_between_sides(other.ring, other.term, other.with_dealer)
        return Shares(other.party, other.ring, times(self.held, part), with_dealer=True)

    def picked(self, one_hots: Masked, rows: int) -> tuple[Masked, Masked]:
        """Pick for each row an entry of each of these (entries, tables) words, up to a sign.

        `one_hots` is (entries, tables, bytes) `PACKED`, and each row has just one 1 in each table.
        Return (tables, rows) numbers and signs of ±1, whose products are the entries. That takes
        a trip, and sends four words for each table and row, however many the entries are.

        Write the bits as c ⊕ s, where the coordinator has c and both others have s. Those differ
        only at the row's entry, so as integers c − s is the one-hot or its negative. Its product
        with the table needs no message, and its sum is the sign.
        """
        party = one_hots.party
        ring = self.ring
        entries, tables = self.held.shape
        bits = party.split(PACKED, one_hots.shape, lambda: one_hots.mask)
        if party.is_coordinator:
            bits = bits ^ one_hots.half()
        held = self.held if party.is_coordinator else np.negative(self.held)
        terms = np.empty((tables, rows), ring.dtype)
        counts = np.empty((tables, rows), np.min_scalar_type(entries))
        step = max(1, _FLAGS_AT_ONCE // (entries * rows))
        for start in range(0, tables, step):
            some = slice(start, start + step)
            flags = np.unpackbits(bits[:, some], axis=-1, count=rows)
            np.einsum("et,etr->tr", held[:, some], flags.astype(ring.dtype), out=terms[some])
            flags.sum(axis=0, dtype=counts.dtype, out=counts[some])
        signs = Masked.from_coordinator(
            party, ring, terms.shape, party.only_at(Coordinator, counts)
        )
        if not party.is_coordinator:  # What the partner and the dealer both know can serve as λ₁.
            signs = replace(signs, mask=ring.add(signs.mask, counts))
        return Shares(party, ring, terms, with_dealer=True).masked(), signs
