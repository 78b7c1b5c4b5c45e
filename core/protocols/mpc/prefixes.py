"""The candidates of a column with many categories: the prefixes of each ordering of its bins.

A bin's key in an ordering is one of its terms over its weight, and equal keys go by bin. Each bin
ends one prefix. Comparing all pairs of bins takes few trips, and sorting few comparisons.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.bits import as_number
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.knockout import COMPARISONS_WORTH_A_TRIP
from vertree.core.crypto.masked.sorting import TRIPS_IN_A_STAGE, Orders, largest_lead, network
from vertree.core.crypto.masked.values import Masked
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.protocols.mpc.criteria import terms_and_weight
from vertree.core.protocols.mpc.sizes import Bounds, Sizes

_COMPARISONS_WORTH_AN_EXCHANGE = 2
"""A sorting network's comparison also moves its two entries."""
_SUMS_WORTH_A_COMPARISON = 4
"""Sums along a secret order send more than sums by members do."""


class Prefixes(ABC):
    """The prefixes in some nodes and columns. Candidates come by ordering, and then by last bin."""

    @abstractmethod
    def sums(self, table: Masked) -> Masked:
        """Add up a (statistics, nodes, columns, bins) table, with candidates in place of bins."""

    @abstractmethod
    def chosen(self, is_best: Masked) -> Masked:
        """Mark each node's (nodes, bins) subset, given at most one of its (nodes, candidates).

        An empty bin's flag shows no more than that it is empty, and which candidate has won.
        """


@dataclass(frozen=True)
class ComparedPrefixes(Prefixes):
    """Prefixes that come from comparing all pairs of bins."""

    members: Masked
    """(nodes, columns, candidates, bins) `FLAGS`."""

    @classmethod
    def of(cls, table: Masked, sizes: Sizes, bounds: Bounds) -> "ComparedPrefixes":
        """Find the prefixes of a (statistics, nodes, columns, bins) table."""
        bound = bounds.sums * sizes.total_weight
        bins = np.arange(table.shape[3])
        terms, weight = terms_and_weight(widened(table, ring_for(bound)), sizes)
        low, high = np.triu_indices(len(bins), 1)
        lead = terms[..., high] * weight[..., low] - terms[..., low] * weight[..., high]
        pair = np.zeros((len(bins), len(bins)), np.intp)
        pair[low, high] = pair[high, low] = np.arange(len(low))
        # Bin j comes before bin i if the pair is in order and j < i, or swapped and j > i. Adding
        # a public 1 to a bit negates it, and puts each bin in its own prefix.
        is_swapped = is_negative(lead, bound)[..., pair].times(bins != bins[:, None])
        members = (is_swapped + (bins <= bins[:, None])).transpose(1, 2, 0, 3, 4)
        return cls(members.reshape(*table.shape[1:3], -1, len(bins)))

    def sums(self, table: Masked) -> Masked:
        """The sums are a product with the members."""
        inside = as_number(self.members, table.ring).masked()
        return inside.dot(table.transpose(1, 2, 3, 0)).masked().transpose(3, 0, 1, 2)

    def chosen(self, is_best: Masked) -> Masked:
        """At most one candidate is the best, so the XOR over all of them is that one's bins."""
        listed = self.members.reshape(*is_best.shape, -1)
        return (listed & is_best[..., None]).sum(axis=1).masked()


@dataclass(frozen=True)
class SortedPrefixes(Prefixes):
    """Prefixes that come from sorting the bins."""

    orders: Orders
    """Of (nodes, columns, orderings) lists."""
    orderings: int
    bins: int

    @staticmethod
    def are_cheaper(lists: int, bins: int, statistics: int) -> bool:
        """Say whether sorting so many lists of so many bins beats comparing all their pairs."""
        stages = network(bins)
        exchanges = sum(len(earlier) for earlier, _ in stages)
        saved = bins * (bins - 1) // 2 - _COMPARISONS_WORTH_AN_EXCHANGE * exchanges
        saved -= bins * statistics // _SUMS_WORTH_A_COMPARISON
        return lists * saved > len(stages) * TRIPS_IN_A_STAGE * COMPARISONS_WORTH_A_TRIP

    @classmethod
    def of(cls, table: Masked, sizes: Sizes, bounds: Bounds) -> "SortedPrefixes":
        """Find the prefixes of a (statistics, nodes, columns, bins) table."""
        bins = table.shape[3]
        # Two bins share the total weight, so their product is largest at half each.
        bound = bounds.sums * sizes.total_weight // 4 + sizes.total_weight
        ring = ring_for(largest_lead(bound, bins))
        terms, weight = terms_and_weight(widened(table, ring), sizes)
        # As 0 / 0 an empty bin would tie with all, and upset the sort. As 1 / 0 it comes last.
        is_empty = as_number(is_negative(weight - 1, sizes.total_weight), ring).masked()
        numerators = (terms + is_empty).transpose(1, 2, 0, 3)
        return cls(Orders.rising(numerators, weight[:, :, None], bound), len(terms), bins)

    def __getitem__(self, nodes: slice) -> "SortedPrefixes":
        return SortedPrefixes(self.orders[nodes], self.orderings, self.bins)

    def sums(self, table: Masked) -> Masked:
        """The sums run along each ordering."""
        by_ordering = table[:, :, :, None][:, :, :, np.zeros(self.orderings, np.intp)]
        return self.orders.running_sums(by_ordering).reshape(*table.shape[:3], -1)

    def chosen(self, is_best: Masked) -> Masked:
        """The bins after the best candidate's last one are those with an odd running sum."""
        nodes = len(is_best)
        is_last = is_best.reshape(1, nodes, -1, self.orderings, self.bins)
        is_after = self.orders.running_sums(is_last) - is_last
        # Only one ordering can have any flags, so all the others drop out of the XOR.
        return is_best.sum(axis=1)[:, None] - is_after.reshape(nodes, -1, self.bins).sum(axis=1)
