"""Wide gates on secret bits, each of which takes one trip however many bits go in.

A product ∏(mⱼ ⊕ λⱼ) is a polynomial in the m's, and its coefficients are the products of the λ's.
The dealer deals those, and each evaluator evaluates its shares of them at the m's.
"""

import math

import numpy as np

from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.rings import PACKED, Elements
from vertree.core.crypto.masked.values import Masked, Shares

NARROW_GATE = 4
WIDEST_GATE = 12
_BYTES_WORTH_A_TRIP = 2**18
"""About what 100 Mbit/s carry in 25 ms."""


def widest_gate(count: int) -> int:
    """The most inputs that `count` gates should have. What is dealt doubles with each input."""
    affordable = (8 * _BYTES_WORTH_A_TRIP // max(count, 1)).bit_length() - 1
    return min(max(affordable, NARROW_GATE), WIDEST_GATE)


def carry_out(party: Party, generates: Elements, propagates: Elements) -> Shares:
    """Return in (chains, …) `PACKED` the last of c₀ = g₀ and cᵢ = gᵢ ⊕ pᵢ·cᵢ₋₁, at no trip.

    The inputs are each party's `half` of the (k, chains, …) bits g₀ to gₖ₋₁, and of the (k − 1, …)
    bits p₁ to pₖ₋₁, which serve all the chains.

    Let Tᵢ list the products of the masks of every subset of the p's above i. Then Tᵢ₋₁ is Tᵢ
    followed by λ(pᵢ)·Tᵢ, so shares of Tᵢ₋₁·cᵢ₋₁ fold into shares of Tᵢ·pᵢ·cᵢ₋₁, half as many.
    The evaluators add m(gᵢ)·Tᵢ, and λ(gᵢ)·Tᵢ is the dealer's to add. The last list is just 1.
    """
    length = 1 << len(propagates)
    chains, *shape = generates.shape[1:]

    def tables() -> Elements:
        """List T₀, and each chain's λ(gᵢ)·Tᵢ. Those go at the end, which no fold multiplies."""
        dealt = np.zeros((length, 1 + chains, *shape), np.uint8)
        products = dealt[:, :1]
        terms = dealt[:, 1:]
        products[0] = 255
        for above, mask in enumerate(propagates[::-1]):
            products[1 << above : 2 << above] = products[: 1 << above] & mask
        for at, mask in enumerate(generates):
            terms[-(length >> at) :] ^= products[: length >> at] & mask
        return dealt

    shares = party.share_out(PACKED, (length, 1 + chains, *shape), tables)
    if party.is_dealer:
        return Shares(party, PACKED, shares[0, 1:])
    products = shares[:, :1]
    carry = shares[:, 1:] ^ generates[0] & products
    for generate, propagate in zip(generates[1:], propagates, strict=True):
        length //= 2
        carry = carry[length:] ^ propagate & carry[:length] ^ generate & products[:length]
    return Shares(party, PACKED, carry[0])


def all_of(flags: Masked) -> Masked:
    """Return the AND of `FLAGS` along the first axis. It takes one trip, unless they are many."""
    count = math.prod(flags.shape[1:])
    bits = flags.reshape(len(flags), count).packed()
    while len(bits) > 1:
        gates = -(-len(bits) // widest_gate(count))
        # Repeating a bit changes no AND.
        inputs = bits.half()[np.resize(np.arange(len(bits)), (-(-len(bits) // gates), gates))]
        # It is a chain in which only the first bit generates a carry.
        generates = np.zeros_like(inputs[:, None])
        generates[0] = inputs[0]
        bits = carry_out(flags.party, generates, inputs[1:])[0].masked()
    return bits[0].unpacked(count).reshape(*flags.shape[1:])
