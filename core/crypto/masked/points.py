"""Products so large that each party should multiply only once, where `Masked.product` takes five.

A secret x = m − λ₀ − λ₁ lies on the line x + s·t, whose slope is s = λ₁ − λ₀. The coordinator can
work out the *point* x + s, which is m − 2λ₀. The partner can work out x − s, and the dealer s. This
is Shamir's sharing at 1, −1 and ∞. For a second secret y with slope u,

    (x + s)(y + u) + (x − s)(y − u) − 2su = 2xy.

Words cannot be divided by 2, so the result stays doubled until `comparison.halved` takes it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from vertree.core.crypto.masked.rings import Elements
from vertree.core.crypto.masked.values import Masked, Shares


@dataclass(frozen=True)
class OnLine:
    """A secret under fresh masks, with this party's point of it."""

    masked: Masked
    point: Elements

    @classmethod
    def of(cls, shares: Shares) -> "OnLine":
        """Do as `Shares.masked` does, in the same one trip."""
        party = shares.party
        ring = shares.ring
        m, masks = party.masked_apart(ring, shares.term, shares.with_dealer)
        if m is None:
            coordinators_mask, partners_mask = masks
            masked = Masked(party, ring, None, ring.add(*masks))
            return cls(masked, ring.subtract(partners_mask, coordinators_mask))
        (mask,) = masks
        return cls(Masked(party, ring, m, mask), ring.subtract(m, ring.add(mask, mask)))

    def map(self, linear: Callable[[Elements], Elements]) -> "OnLine":
        """Apply a linear map, such as a rearrangement."""
        return OnLine(self.masked.map(linear), linear(self.point))

    def doubled_product(self, times_point: Callable[[Elements], Elements]) -> Shares:
        """Return 2xy, given what multiplies by this party's point of y. It takes no trip."""
        masked = self.masked
        term = times_point(self.point)
        if masked.party.is_dealer:
            term = masked.ring.multiply(masked.ring.of([-2]), term)
        return Shares(masked.party, masked.ring, term, with_dealer=True)
