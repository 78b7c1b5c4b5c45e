"""The plots of experiments and studies, as SVG text."""

from collections.abc import Mapping, Sequence
from io import StringIO
from itertools import chain, pairwise
from statistics import fmean
from textwrap import fill
from typing import Any, TypeVar

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import offset_copy

from vertree.core.errors import printable
from vertree.core.system.arrays import Floats

K = TypeVar("K")
Series = Mapping[float, Sequence[float]]
"""The measurements at each x."""

_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "lines.scale_dashes": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_MARKERS = "osD^vP"
_INCHES = (3.7, 2.9)
"""A plot is narrow enough for a phone. The height grows with the title, the key and the bars."""
_TITLE_LETTERS = 38
_KEY_LETTERS = 44
_BAR_LETTERS = 24
_LINE_INCHES = 0.19
_CLOSE = 0.025
"""Marks and lines nearer than this fraction of a plot's height would cover each other."""
_DASH_POINTS = 5.0
_MARK_POINTS = 5.0


@matplotlib.rc_context(_STYLE)
def lines(title: str, x_name: str, series: Mapping[str, Series], from_zero: bool = True) -> str:
    """Plot each series' means, with a band from the lowest value to the highest.

    Where lines run together they take turns in dashes, and their marks stand side by side.
    """
    axes = _axes(title)
    means = []
    for number, (name, points) in enumerate(series.items()):
        xs = sorted(points)
        means.append(np.array([(x, fmean(points[x])) for x in xs]))
        axes.plot([], [], label=_label(name, _KEY_LETTERS), **_look(number))  # Only for the key.
        lows = [min(points[x]) for x in xs]
        highs = [max(points[x]) for x in xs]
        axes.fill_between(xs, lows, highs, color=_look(number)["color"], alpha=0.15, linewidth=0)
    values = [
        value for points in series.values() for measured in points.values() for value in measured
    ]
    if min(values) > 0 and max(values) > 20 * min(values):
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    elif from_zero:
        axes.set_ylim(0, 1.08 * max(values))
    axes.margins(x=0.1)
    axes.set(xlabel=x_name, xticks=sorted({x for points in series.values() for x in points}))
    axes.grid(axis="y", color="#eceff1")
    places = [_places(axes, line) for line in means]
    _draw_lines(axes, places)
    _draw_marks(axes, places)
    return _svg(axes, columns=1 if max(map(len, series)) > 18 else 2)


@matplotlib.rc_context(_STYLE)
def bars(title: str, values: Mapping[str, Sequence[float]]) -> str:
    """Plot a bar for each name's mean, with a whisker from the lowest value to the highest."""
    axes = _axes(title)
    means = []
    below = []
    above = []
    for measured in values.values():
        means.append(mean := fmean(measured))
        # Rounding can put the mean of equal values just outside them.
        below.append(max(0, mean - min(measured)))
        above.append(max(0, max(measured) - mean))
    axes.barh(range(len(values)), means, xerr=[below, above], color="#90b8e0")
    _name_bars(axes, list(values))
    return _svg(axes)


@matplotlib.rc_context(_STYLE)
def stacked(title: str, parts: Mapping[str, Mapping[str, float]]) -> str:
    """Plot a bar for each key, divided among its parts."""
    axes = _axes(title)
    ends = [0.0] * len(parts)
    for part in dict.fromkeys(name for bar in parts.values() for name in bar):
        widths = [bar.get(part, 0.0) for bar in parts.values()]
        axes.barh(range(len(parts)), widths, left=ends, label=part)
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
    _name_bars(axes, list(parts))
    return _svg(axes, columns=3)


@matplotlib.rc_context(_STYLE)
def scatter(title: str, x_name: str, points: Mapping[str, tuple[float, float]]) -> str:
    """Plot a mark for each name at its (x, y). The x axis is logarithmic, so x is positive."""
    axes = _axes(title)
    for number, name in enumerate(points):
        axes.plot([], [], linestyle="none", label=_label(name, _KEY_LETTERS), **_look(number))
    axes.set(xlabel=x_name, xscale="log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    xs = [x for x, _ in points.values()]
    axes.set_xlim(min(xs) / 3.2, max(xs) * 3.2)  # A decade or more, so that it has two ticks.
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.axhline(0, color="#b0bec5", linewidth=0.8)
    ys = [0.0, *(y for _, y in points.values())]
    room = 0.08 * (max(ys) - min(ys) or 1)
    axes.set_ylim(min(ys) - room, max(ys) + room)
    _draw_marks(axes, [_places(axes, np.array([point])) for point in points.values()])
    return _svg(axes, columns=1)


def _axes(title: str) -> Axes:
    heading = fill(printable(title), _TITLE_LETTERS)
    width, height = _INCHES
    height += _LINE_INCHES * heading.count("\n")
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(heading, x=0.01, ha="left", fontsize=10, fontweight="bold")
    return figure.subplots()


def _look(number: int) -> dict[str, Any]:
    """Return the colour and mark of the series with this number."""
    marker = _MARKERS[number % len(_MARKERS)]
    return {"color": f"C{number}", "marker": marker, "markersize": _MARK_POINTS}


def _places(axes: Axes, points: Floats) -> Floats:
    """Fix the axes' limits, and return (points, 2) values as fractions of the plot's size."""
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    return np.asarray((axes.transScale + axes.transLimits).transform(points))


def _crowds(places: Mapping[K, Floats]) -> list[list[K]]:
    """Group the keys, so that any two whose coordinates are all close are in the same group."""
    crowds: list[list[K]] = []
    for key, place in places.items():
        near = [
            crowd
            for crowd in crowds
            if any(np.abs(places[other] - place).max() < _CLOSE for other in crowd)
        ]
        crowds = [crowd for crowd in crowds if crowd not in near]
        crowds.append([*chain.from_iterable(near), key])
    return crowds


def _draw_lines(axes: Axes, places: Sequence[Floats]) -> None:
    """Draw the lines from each x to the next, since they may meet and part.

    `places` has each series' points, as `_places` returns them.
    """
    for xs in pairwise(np.unique(np.concatenate(places)[:, 0])):
        heights = {
            number: np.interp(xs, line[:, 0], line[:, 1])
            for number, line in enumerate(places)
            if line[0, 0] <= xs[0] and xs[1] <= line[-1, 0]
        }
        for crowd in _crowds(heights):
            dashes = _DASH_POINTS, _DASH_POINTS * (len(crowd) - 1)
            for turn, number in enumerate(crowd):
                style = (-turn * _DASH_POINTS, dashes) if len(crowd) > 1 else "solid"
                look = {"color": _look(number)["color"], "linestyle": style}
                axes.plot(xs, heights[number], transform=axes.transAxes, **look)


def _draw_marks(axes: Axes, places: Sequence[Floats]) -> None:
    """Draw each series' marks. Any that would cover each other move sideways."""
    marks = {
        (number, point): place
        for number, line in enumerate(places)
        for point, place in enumerate(line)
    }
    figure = axes.get_figure(root=True)
    for crowd in _crowds(marks):
        for turn, (number, point) in enumerate(crowd):
            shift = (turn - (len(crowd) - 1) / 2) * (_MARK_POINTS + 1)
            moved = offset_copy(axes.transAxes, figure, x=shift, units="points")
            x, y = marks[number, point]
            axes.plot(x, y, transform=moved, clip_on=False, zorder=3, **_look(number))


def _name_bars(axes: Axes, names: Sequence[str]) -> None:
    """Label the bars from the top down, and make the figure tall enough for the labels."""
    labels = [_label(name, _BAR_LETTERS) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    lines_each = 1 + max(label.count("\n") for label in labels)
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.set_figheight(max(figure.get_figheight(), 1 + _LINE_INCHES * lines_each * len(labels)))


def _label(text: str, letters: int) -> str:
    # matplotlib hides labels that start with an underscore.
    return fill(printable(text).lstrip("_"), letters)


def _svg(axes: Axes, columns: int = 0) -> str:
    figure = axes.get_figure(root=True)
    output = StringIO()
    assert figure is not None
    if columns:
        entries = sum(1 + label.count("\n") for label in axes.get_legend_handles_labels()[1])
        figure.set_figheight(figure.get_figheight() + _LINE_INCHES * entries / columns)
        figure.legend(loc="outside lower left", ncols=columns)
    figure.savefig(
        output, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return output.getvalue()
