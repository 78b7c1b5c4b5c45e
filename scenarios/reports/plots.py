"""Plots as SVG text."""

from collections.abc import Mapping, Sequence
from io import StringIO
from statistics import fmean
from textwrap import fill
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from vertree.core.errors import printable

Series = Mapping[float, Sequence[float]]
"""The measurements at each x."""

_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_MARKERS = "osD^vP"
_LABEL_WIDTH = 44
_LINE_INCHES = 0.19


@matplotlib.rc_context(_STYLE)
def lines(title: str, x_name: str, series: Mapping[str, Series], from_zero: bool = True) -> str:
    """Means, with a band from the lowest measurement to the highest."""
    axes = _axes(title)
    for number, (name, points) in enumerate(series.items()):
        xs, label = sorted(points), fill(_label(name), 2 * _LABEL_WIDTH)
        style = {"marker": _MARKERS[number % len(_MARKERS)], "markersize": 4, "label": label}
        (line,) = axes.plot(xs, [fmean(points[x]) for x in xs], **style)  # type: ignore[arg-type]
        lows, highs = [min(points[x]) for x in xs], [max(points[x]) for x in xs]
        axes.fill_between(xs, lows, highs, color=line.get_color(), alpha=0.15, linewidth=0)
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
    axes.set(xlabel=x_name, xticks=sorted({x for points in series.values() for x in points}))
    axes.grid(axis="y", color="#eceff1")
    return _svg(axes, columns=1 if max(map(len, series)) > 24 else 2)


@matplotlib.rc_context(_STYLE)
def bars(title: str, values: Mapping[str, Sequence[float]]) -> str:
    """Means, with a whisker from the lowest measurement to the highest."""
    axes, means, below, above = _axes(title), [], [], []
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
    """A bar for each key, divided among its parts."""
    axes, ends = _axes(title), [0.0] * len(parts)
    for part in dict.fromkeys(name for bar in parts.values() for name in bar):
        widths = [bar.get(part, 0.0) for bar in parts.values()]
        axes.barh(range(len(parts)), widths, left=ends, label=part)
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
    _name_bars(axes, list(parts))
    return _svg(axes, columns=3)


@matplotlib.rc_context(_STYLE)
def scatter(title: str, x_name: str, points: Mapping[str, tuple[float, float]]) -> str:
    """A mark for each name at its (x, y). Every x is positive, and is on a logarithmic scale."""
    axes = _axes(title)
    for number, (name, (x, y)) in enumerate(points.items()):
        label = fill(_label(name), 2 * _LABEL_WIDTH)
        axes.scatter(x, y, marker=_MARKERS[number % len(_MARKERS)], label=label)
    axes.set(xlabel=x_name, xscale="log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    low, high = (extreme(x for x, _ in points.values()) for extreme in (min, max))
    axes.set_xlim(low / 2, high * 2)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.axhline(0, color="#b0bec5", linewidth=0.8)
    return _svg(axes, columns=1)


def _axes(title: str) -> Axes:
    axes = Figure(figsize=(5.6, 3.4), layout="constrained").subplots()
    axes.set_title(title, loc="left", fontweight="bold")
    return axes


def _name_bars(axes: Axes, names: Sequence[str]) -> None:
    """Label the bars from the top down, and make the figure tall enough for the labels."""
    labels = [fill(_label(name), _LABEL_WIDTH) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    lines_each = 1 + max(label.count("\n") for label in labels)
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.set_figheight(max(figure.get_figheight(), 1 + _LINE_INCHES * lines_each * len(labels)))


def _label(text: str) -> str:
    return printable(text).lstrip("_")  # matplotlib hides labels that start with an underscore.


def _svg(axes: Axes, columns: int = 0) -> str:
    figure, output = axes.get_figure(root=True), StringIO()
    assert figure is not None
    if columns:
        entries = len(axes.get_legend_handles_labels()[1])
        figure.set_figheight(figure.get_figheight() + _LINE_INCHES * entries / columns)
        figure.legend(loc="outside lower left", ncols=columns)
    figure.savefig(
        output, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return output.getvalue()
