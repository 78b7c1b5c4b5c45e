"""The mean of repeated measurements, and its 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Self

from scipy.special import stdtrit


@dataclass(frozen=True)
class Mean:
    """A mean, and half the width of its interval by Student's t. One measurement gives none."""

    value: float
    margin: float | None

    @classmethod
    def of(cls, measured: Sequence[float]) -> Self:
        """Return the mean of one or more measurements."""
        count = len(measured)
        if count == 1:
            return cls(measured[0], None)
        student = float(stdtrit(count - 1, 0.975))
        return cls(fmean(measured), student * stdev(measured) / math.sqrt(count))

    @property
    def ends(self) -> tuple[float, float]:
        """The interval's low and high end. Without an interval, both are the mean."""
        margin = self.margin or 0.0
        return self.value - margin, self.value + margin

    def text(self, digits: int) -> str:
        """Return "mean ± margin", or the mean alone, with this many digits after the point."""
        mean = f"{self.value:z,.{digits}f}"
        return mean if self.margin is None else f"{mean} ± {self.margin:,.{digits}f}"
