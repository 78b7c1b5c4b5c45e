"""The plots of experiments and studies, which read in grey as well as in colour.

Wherever a plot is given several measurements, it shows their mean with a 95% interval.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO, StringIO
from itertools import chain, cycle, pairwise
from textwrap import fill
from typing import Any, TypeVar

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import offset_copy

from vertree.core.errors import printable
from vertree.core.system.arrays import Floats
from vertree.scenarios.reports.means import Mean

K = TypeVar("K")
Series = Mapping[float, Sequence[float]]
"""The measurements at each x. An infinite x is drawn one step beyond the others."""
Look = dict[str, Any]
"""A series' colour, mark and dashes, as matplotlib's keywords."""

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#3b1d6e", "#cc79a7", "#d55e00", "#56b4e9")
"""Okabe and Ito's colours for the colour-blind, with a dark violet for their black."""
_MARKERS = "os^DvPX<>"
_DASHES = ("solid", (0, (6, 2)), (0, (1.5, 1.5)), (0, (6, 2, 1.5, 2)), (0, (3, 3)))
_HATCHES = ("", "////", "+++", "\\\\\\\\", "xxxx", "----", "||||")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "vertree",  # So that the same figures give the same file.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,
    "font.size": 9,
    "hatch.linewidth": 0.5,
    "lines.scale_dashes": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.handlelength": 3.2,
}
_INCHES = (3.7, 2.9)
"""A panel is narrow enough for a phone. The height grows with the title, the key and the bars."""
_TITLE_LETTERS = 38
_KEY_LETTERS = 42
_BAR_LETTERS = 24
_LINE_INCHES = 0.19
_CLOSE = 0.025
"""Marks and lines nearer than this fraction of a plot's height would cover each other."""
_NOTE_SIZE = np.array([0.14, 0.07])
"""A note's width and height, as fractions of the plot's."""
_DASH_POINTS = 5.0
_MARK_POINTS = 5.0
_LOGARITHMIC_RATIO = 20
_MOST_TICKS = 8
_PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:,.10g}")


@dataclass(frozen=True)
class Lines:
    """A panel with a line for each series, over a numeric axis."""

    title: str
    x_name: str
    series: Mapping[str, Series]
    from_zero: bool = True


@dataclass(frozen=True)
class Spot:
    """A mark whose x and y were both measured, and a word to write above it."""

    xs: Sequence[float]
    ys: Sequence[float]
    note: str = ""


@dataclass(frozen=True)
class Scatter:
    """A panel of gains, which shows zero. Each series' spots are joined in their order."""

    title: str
    x_name: str
    y_name: str
    series: Mapping[str, Sequence[Spot]]
    is_x_logarithmic: bool = False


def lines(title: str, x_name: str, series: Mapping[str, Series], from_zero: bool = True) -> str:
    """Return the SVG of a figure whose one panel is these `Lines`."""
    return as_svg(panels([Lines(title, x_name, series, from_zero)]))


@matplotlib.rc_context(_STYLE)
def panels(contents: Sequence[Lines | Scatter], across: int = 2) -> Figure:
    """Draw panels in rows of `across`, over one key. A series looks the same in all of them."""
    names = dict.fromkeys(name for panel in contents for name in panel.series)
    looks = {name: _look(number) for number, name in enumerate(names)}
    across = min(across, len(contents))
    figure, all_axes = _figure([panel.title for panel in contents], across)
    for axes, panel in zip(all_axes, contents, strict=True):
        shown = [looks[name] for name in panel.series]
        if isinstance(panel, Lines):
            _draw_lines_panel(axes, panel, shown)
        else:
            _draw_scatter_panel(axes, panel, shown)
    handles = [
        Line2D([], [], label=_label(name, _KEY_LETTERS), **look) for name, look in looks.items()
    ]
    if all(len(points) == 1 for panel in contents for points in panel.series.values()):
        for handle in handles:
            handle.set_linestyle("none")
    longest = max(map(len, names))
    _add_key(figure, handles, max(1, across * 50 // (min(longest, _KEY_LETTERS) + 10)))
    return figure


@matplotlib.rc_context(_STYLE)
def bars(title: str, values: Mapping[str, Sequence[float]]) -> Figure:
    """Draw a bar for each name's mean, with a whisker for its interval."""
    figure, (axes,) = _figure([title])
    means = [Mean.of(measured) for measured in values.values()]
    margins = [mean.margin or 0 for mean in means]
    axes.barh(range(len(means)), [mean.value for mean in means], xerr=margins, color="#90b8e0")
    _name_bars(figure, axes, list(values))
    return figure


@matplotlib.rc_context(_STYLE)
def stacked(title: str, parts: Mapping[str, Mapping[str, float]]) -> Figure:
    """Draw a bar for each key, divided among its parts."""
    figure, (axes,) = _figure([title])
    ends = np.zeros(len(parts))
    names = dict.fromkeys(name for bar in parts.values() for name in bar)
    for part, colour, hatch in zip(names, cycle(COLOURS), cycle(_HATCHES)):
        widths = [bar.get(part, 0.0) for bar in parts.values()]
        look: Look = {"facecolor": (colour, 0.4), "edgecolor": "black", "hatch": hatch}
        axes.barh(range(len(parts)), widths, left=ends, label=part, linewidth=0.5, **look)
        ends = ends + widths
    axes.set_xlim(0, 1.03 * ends.max() or 1)
    _name_bars(figure, axes, list(parts))
    _add_key(figure, axes.containers, 2)
    return figure


@matplotlib.rc_context(_STYLE)
def as_svg(figure: Figure) -> str:
    """Return a figure as SVG. It keeps its layout from then on, so a second format is quick."""
    output = StringIO()
    unsigned = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(output, format="svg", metadata=unsigned)
    figure.set_layout_engine(None)
    return output.getvalue()


@matplotlib.rc_context(_STYLE)
def as_pdf(figure: Figure) -> bytes:
    """Return a figure as PDF, with its fonts embedded."""
    output = BytesIO()
    figure.savefig(output, format="pdf", metadata={"CreationDate": None})
    return output.getvalue()


def _figure(titles: Sequence[str], across: int = 1) -> tuple[Figure, list[Axes]]:
    """Return a figure, and its empty axes for each title."""
    headings = [fill(printable(title), _TITLE_LETTERS) for title in titles]
    down = math.ceil(len(titles) / across)
    width, height = _INCHES
    height += _LINE_INCHES * max(heading.count("\n") for heading in headings)
    figure = Figure(figsize=(across * width, down * height), layout="constrained")
    all_axes = [figure.add_subplot(down, across, place + 1) for place in range(len(titles))]
    if len(titles) == 1:  # This title has the figure's whole width, however long the bars' names.
        figure.suptitle(headings[0], x=0.01, ha="left", fontsize=10, fontweight="bold")
    else:
        for axes, heading in zip(all_axes, headings, strict=True):
            axes.set_title(heading, loc="left", fontsize=9, fontweight="bold")
    return figure, all_axes


def _look(number: int) -> Look:
    """Return the look of the series with this number. Every second mark is hollow."""
    colour = COLOURS[number % len(COLOURS)]
    return {
        "color": colour,
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": _MARK_POINTS,
        "markeredgewidth": 1.2,
        "markerfacecolor": "white" if number % 2 else colour,
        "linestyle": _DASHES[number % len(_DASHES)],
    }


def _draw_lines_panel(axes: Axes, panel: Lines, looks: Sequence[Look]) -> None:
    drawn_at = _fit_numeric_axis(axes, {x for points in panel.series.values() for x in points})
    means = [
        [(Mean(drawn_at[x], None), Mean.of(points[x])) for x in sorted(points)]
        for points in panel.series.values()
    ]
    heights = [y for line in means for _, y in line]
    lowest = min(y.value for y in heights)
    top = max(y.ends[1] for y in heights)
    if panel.from_zero and 0 < _LOGARITHMIC_RATIO * lowest < max(y.value for y in heights):
        axes.set_yscale("log")
        axes.set_ylim(lowest / 2, top * 1.3)
        _tick_logarithms(axes.yaxis)
    elif panel.from_zero:
        axes.set_ylim(0, 1.08 * top or 1)
    else:
        axes.set_ylim(_span(end for y in heights for end in y.ends))
    axes.set_xlabel(printable(panel.x_name))
    axes.grid(axis="y", color="#eceff1")
    places = [_places(axes, line) for line in means]
    _draw_lines(axes, [line[:, 0] for line in places], looks)
    _draw_marks(axes, places, looks)


def _draw_scatter_panel(axes: Axes, panel: Scatter, looks: Sequence[Look]) -> None:
    means = [
        [(Mean.of(spot.xs), Mean.of(spot.ys)) for spot in spots] for spots in panel.series.values()
    ]
    xs, ys = zip(*chain.from_iterable(means), strict=True)
    if panel.is_x_logarithmic:
        axes.set_xscale("log")
        # A decade or more, so that it has two ticks.
        axes.set_xlim(min(x.value for x in xs) / 3.2, max(x.value for x in xs) * 3.2)
        _tick_logarithms(axes.xaxis)
    else:
        axes.set_xlim(_span(end for x in xs for end in x.ends))
        axes.locator_params(axis="x", nbins=5)
    low, high = _span([0.0, *(end for y in ys for end in y.ends)], least=0.1)
    axes.set_ylim(low, high + 0.08 * (high - low))  # The notes need room.
    axes.set(xlabel=printable(panel.x_name), ylabel=panel.y_name)
    axes.axhline(0, color="#b0bec5", linewidth=0.8, zorder=1)
    places = [_places(axes, line) for line in means]
    for line, look in zip(places, looks, strict=True):
        unmarked: Look = look | {"marker": ""}
        axes.plot(*line[:, 0].T, transform=axes.transAxes, **unmarked)
    _draw_marks(axes, places, looks)
    _write_notes(axes, [*chain(*panel.series.values())], np.concatenate(places))


def _write_notes(axes: Axes, spots: Sequence[Spot], places: Floats) -> None:
    """Write each note once, above its highest whisker. Notes that would collide share a line."""
    tops: dict[str, Floats] = {}
    for spot, ((x, _), _, (_, high)) in zip(spots, places, strict=True):
        if spot.note and (spot.note not in tops or high > tops[spot.note][1]):
            tops[spot.note] = np.array([x, high])
    for crowd in _crowds(tops, _NOTE_SIZE):
        crowd.sort(key=lambda note: tops[note][0])
        corners = np.array([tops[note] for note in crowd])
        top = corners[:, 0].mean(), corners[:, 1].max()
        above: Look = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
        axes.annotate(", ".join(crowd), top, xycoords="axes fraction", fontsize=8, **above)


def _span(values: Iterable[float], least: float = 0.02) -> tuple[float, float]:
    """Return an axis's limits, which have room around the values and are `least` apart or more."""
    ordered = sorted(values)
    width = ordered[-1] - ordered[0]
    room = max(0.08 * width, (least - width) / 2)
    return ordered[0] - room, ordered[-1] + room


def _fit_numeric_axis(axes: Axes, xs: Collection[float]) -> dict[float, float]:
    """Scale and tick the x axis, and return where on it each of the `xs` is drawn.

    It is logarithmic if the values would crowd at its low end.
    """
    ordered = sorted(filter(math.isfinite, xs))
    positive = [x for x in ordered if x > 0]
    if len(positive) > 2 and positive[-1] >= 8 * positive[0] and ordered[0] >= 0:
        gaps = np.diff(positive)
        if gaps[-1] > 3 * gaps[0] and ordered[0] == 0:
            axes.set_xscale("symlog", linthresh=positive[0], linscale=0.5)
        elif gaps[-1] > 3 * gaps[0]:
            axes.set_xscale("log")
    scale = axes.xaxis.get_transform()
    drawn_at = {x: x for x in ordered}
    ticks = {x: _PLAIN_NUMBERS(x) for x in ordered[:: math.ceil(len(ordered) / _MOST_TICKS)]}
    if math.inf in xs:
        first, last = scale.transform(np.array([ordered[0], ordered[-1]], float))
        beyond = np.array([last + ((last - first) / 2 or 1)])
        drawn_at[math.inf] = scale.inverted().transform(beyond)[0]
        ticks[drawn_at[math.inf]] = "∞"
    limits = _span(scale.transform(np.array([*drawn_at.values()], float)), least=1e-9)
    axes.set_xlim(*scale.inverted().transform(np.array(limits)))
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.xaxis.set_minor_locator(NullLocator())
    return drawn_at


def _tick_logarithms(axis: matplotlib.axis.Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 3) if high < 5_000 * low else (1,)))
    axis.set_major_formatter(_PLAIN_NUMBERS)
    axis.set_minor_locator(NullLocator())


def _places(axes: Axes, points: Sequence[tuple[Mean, Mean]]) -> Floats:
    """Return (points, 3, 2) fractions of the plot's size: each mean, low end and high end.

    An interval that leaves the plot is cut at its edge.
    """
    values = np.array([[(x.value, *x.ends), (y.value, *y.ends)] for x, y in points], float)
    pairs = values.transpose(0, 2, 1).reshape(-1, 2)
    lows, highs = zip(axes.get_xlim(), axes.get_ylim(), strict=True)
    fractions = (axes.transScale + axes.transLimits).transform(pairs.clip(lows, highs))
    return np.asarray(fractions).reshape(-1, 3, 2)


def _crowds(places: Mapping[K, Floats], within: float | Floats = _CLOSE) -> list[list[K]]:
    """Group the keys, so that any two whose coordinates are all close are in the same group."""
    crowds: list[list[K]] = []
    for key, place in places.items():
        near = [
            crowd
            for crowd in crowds
            if any((np.abs(places[other] - place) < within).all() for other in crowd)
        ]
        crowds = [crowd for crowd in crowds if crowd not in near]
        crowds.append([*chain.from_iterable(near), key])
    return crowds


def _draw_lines(axes: Axes, places: Sequence[Floats], looks: Sequence[Look]) -> None:
    """Draw the lines from each x to the next. Where they run together, they take turns in dashes.

    `places` has each series' (points, 2) means, as fractions of the plot's size.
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
                look: Look = looks[number] | {"marker": ""}
                if len(crowd) > 1:
                    look["linestyle"] = -turn * _DASH_POINTS, dashes
                axes.plot(xs, heights[number], transform=axes.transAxes, **look)


def _draw_marks(axes: Axes, places: Sequence[Floats], looks: Sequence[Look]) -> None:
    """Draw each series' marks and whiskers. Any that would cover each other move sideways.

    `places` has each series' points, as `_places` returns them.
    """
    means = {
        (number, point): place[0]
        for number, line in enumerate(places)
        for point, place in enumerate(line)
    }
    figure = axes.get_figure(root=True)
    for crowd in _crowds(means):
        # A series' marks move together, so that they keep their order along the axis.
        numbers = sorted({number for number, _ in crowd})
        for number, point in crowd:
            shift = (numbers.index(number) - (len(numbers) - 1) / 2) * (_MARK_POINTS + 1)
            moved = offset_copy(axes.transAxes, figure, x=shift, units="points")
            (x, y), (left, low), (right, high) = places[number][point]
            if left < right or low < high:
                cross = [left, right, math.nan, x, x], [y, y, math.nan, low, high]
                colour = looks[number]["color"]
                axes.plot(*cross, transform=moved, color=colour, linewidth=0.7, alpha=0.7)
            axes.plot(x, y, transform=moved, clip_on=False, zorder=3, **looks[number])


def _name_bars(figure: Figure, axes: Axes, names: Sequence[str]) -> None:
    """Label the bars from the top down, and make the figure tall enough for the labels."""
    labels = [_label(name, _BAR_LETTERS) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    lines_each = 1 + max(label.count("\n") for label in labels)
    figure.set_figheight(max(figure.get_figheight(), 1 + _LINE_INCHES * lines_each * len(labels)))


def _add_key(figure: Figure, handles: Sequence[Any], columns: int) -> None:
    """Put a key of these labelled artists under the panels, and make room for it."""
    entries = sum(1 + handle.get_label().count("\n") for handle in handles)
    figure.set_figheight(figure.get_figheight() + _LINE_INCHES * math.ceil(entries / columns))
    figure.legend(handles=handles, loc="outside lower left", ncols=columns)


def _label(text: str, letters: int) -> str:
    # matplotlib hides labels that start with an underscore.
    return fill(printable(text).lstrip("_"), letters)
