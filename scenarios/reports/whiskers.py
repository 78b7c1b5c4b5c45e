"""Plots of estimates with their intervals, each on a line of its own beside zero."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vertree.core.assessment.intervals import Estimate
from vertree.scenarios.reports.axes import Axis


@dataclass(frozen=True)
class Whisker:
    """One named estimate. Its `text` is the estimate as it is printed."""

    name: str
    estimate: Estimate
    text: str

    @property
    def ends(self) -> tuple[float, float]:
        """The ends of its interval, or else twice its value."""
        value, low, high = self.estimate.value, self.estimate.low, self.estimate.high
        return (value, value) if low is None or high is None else (low, high)


@dataclass(frozen=True)
class Whiskers:
    """One plot. Its `axis` runs from 0 to 100 per cent of the width."""

    title: str
    whiskers: Sequence[Whisker]
    axis: Axis

    @classmethod
    def on_one_scale(cls, by_title: Mapping[str, Sequence[Whisker]]) -> list["Whiskers"]:
        """Make a plot for each title that has any whiskers. The scale always includes zero."""
        ends = (end for plot in by_title.values() for whisker in plot for end in whisker.ends)
        axis = Axis.covering([0.0, *ends], start=4, end=96)
        return [cls(title, whiskers, axis) for title, whiskers in by_title.items() if whiskers]
