"""Where a chart's values lie on a page.

A run's report draws its own few lines, because matplotlib would slow every saved run, and needs a
font cache that a deployed owner's read-only root cannot keep.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    """An axis whose ticks are round values at equal steps, from pixel `start` to pixel `end`."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def covering(
        cls, values: Iterable[float], start: float, end: float, is_whole: bool = False
    ) -> Self:
        """Return an axis that holds all `values`. With `is_whole`, its ticks are whole numbers."""
        ordered = sorted(values)
        low = ordered[0]
        high = ordered[-1]
        if math.isclose(low, high):
            high = low + (abs(low) or 1)
        least = max((high - low) / _MOST_STEPS, 1 if is_whole else 0)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        # The quotients are rounded first, or 0.6 / 0.2 would gain a tick from its last bit.
        first = math.floor(round(low / step, 6))
        last = math.ceil(round(high / step, 6))
        return cls([step * number for number in range(first, last + 1)], start, end)

    @classmethod
    def spanning(cls, values: Iterable[float], start: float, end: float, room: float) -> Self:
        """Return an axis with no ticks but its ends, which lie `room` beyond the `values`."""
        ordered = sorted(values)
        return cls([ordered[0] - room, ordered[-1] + room], start, end)

    def labels(self) -> dict[float, str]:
        """Return the text of each tick."""
        return {tick: self.text(tick) for tick in self.ticks}

    def pixel(self, value: float) -> float:
        """Return the pixel at which `value` lies."""
        fraction = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + fraction * (self.end - self.start), 1)

    @staticmethod
    def text(tick: float) -> str:
        """Return a tick's label, short enough for the margin."""
        for size, suffix in ((1e15, ""), (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
            if abs(tick) >= size:
                return f"{tick / size:g}{suffix}" if suffix else f"{tick:g}"
        return f"{tick:g}"
