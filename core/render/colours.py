"""A picture's colours: a hue for each owner's splits, and a shade for each leaf."""

import colorsys
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.render.nodes import NamedNode
from vertree.core.render.text import percentage, prediction, rate_name

WHITE = "#ffffff"

# Black text is easy to read on all of these, and none is near the hues of the first four owners.
_RISING = (WHITE, "#fff0b3", "#fed666", "#fdaa3c", "#f57c20")
_AROUND_ZERO = ("#8a9aa2", "#a7b3b9", "#c4cdd1", "#e2e6e8", *_RISING)


@dataclass(frozen=True)
class Shading:
    """The scale on which a tree's leaves are shaded."""

    title: str
    low: float
    high: float
    ends: tuple[str, str]
    """The key's labels for `low` and `high`."""
    ramp: Sequence[str] = _RISING

    @classmethod
    def of(cls, root: NamedNode) -> "Shading | None":
        """Return the scale for this tree's leaves.

        It is None if the parts at hand lack the leaves' numbers, or those span no finite range.
        """
        leaves = [node for node in root.depth_first() if not node.children]
        numbers = [number for number in map(_number, leaves) if number is not None]
        if len(numbers) < len(leaves):
            return None
        low = min(numbers)
        high = max(numbers)
        if not 0 < high - low < math.inf:
            return None
        if rate := leaves[0].rate:
            # The scale starts at zero, so that 49% and 51% look alike. It ends at the highest
            # rate, so that 1% and 9% do not.
            title = rate_name(rate) + (" of the predicted class" if rate.of is None else "")
            return cls(title, 0.0, high, (percentage(0), percentage(high)))
        if leaves[0].value is not None:
            most = max(-low, high)
            ends = f"{-most:+.4g}", f"{most:+.4g}"
            return cls("added to the score", -most, most, ends, _AROUND_ZERO)
        lowest = leaves[numbers.index(low)]
        highest = leaves[numbers.index(high)]
        return cls("predicted value", low, high, (prediction(lowest), prediction(highest)))

    def colour(self, leaf: NamedNode) -> str:
        """Return a leaf's shade as #rrggbb, between the two nearest colours of the ramp."""
        number = _number(leaf)
        assert number is not None
        fraction = (number - self.low) / (self.high - self.low)
        stops = np.linspace(0, 1, len(self.ramp))
        channels = zip(*map(_channels, self.ramp), strict=True)
        return _hex([float(np.interp(fraction, stops, channel)) for channel in channels])


def owner_colours(root: NamedNode) -> dict[str, str]:
    """Return a pale colour for each owner. A golden angle between hues keeps them apart."""
    owners = sorted({node.owner for node in root.depth_first() if node.owner})
    return {
        owner: _hex(colorsys.hls_to_rgb((0.58 + 0.382 * number) % 1, 0.82, 0.7))
        for number, owner in enumerate(owners)
    }


def _number(leaf: NamedNode) -> float | None:
    if leaf.rate:
        return leaf.rate.probability
    return leaf.mean if leaf.value is None else leaf.value


def _channels(colour: str) -> list[float]:
    return [byte / 255 for byte in bytes.fromhex(colour[1:])]


def _hex(channels: Sequence[float]) -> str:
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
