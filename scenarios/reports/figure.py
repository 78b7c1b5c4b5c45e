"""A result's charts as one matplotlib figure, for notebooks and slides."""

import math
from collections.abc import Sequence
from io import BytesIO
from textwrap import fill
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.ticker import MaxNLocator

from vertree.core.errors import printable
from vertree.core.render.text import shortened
from vertree.scenarios.reports.charts import BLUE, Bars, Chart

_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 8,
    "legend.frameon": False,
}
_FORMATS = {"line": "-", "points": "o", "guide": "--"}
_PANEL_INCHES = 4.2
_BAR_INCHES = 0.22
_LONGEST_NAME = 90
_LEGEND_WIDTH = 24
_CAPTION_WIDTH = 56


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot, which a library should not load."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()


@matplotlib.rc_context(_STYLE)
def figure_of(title: str, charts: Sequence[Chart], bars: Sequence[Bars]) -> Figure:
    """Return the charts in a grid, above the bars, which take the full width for their names."""
    columns = 3 if len(charts) > 2 else 2
    chart_rows = math.ceil(len(charts) / columns)
    heights = [_PANEL_INCHES] * chart_rows + [0.8 + _BAR_INCHES * len(chart.bars) for chart in bars]
    figure = NotebookFigure((_PANEL_INCHES * columns, 0.6 + sum(heights)), layout="constrained")
    figure.suptitle(fill(title, 45 * columns), fontsize=11)
    cells = figure.add_gridspec(len(heights) or 1, columns, height_ratios=heights or None)

    def panel(name: str, cell: SubplotSpec) -> Axes:
        # Subfigures keep one panel's long names from narrowing those above and below it.
        part = figure.add_subfigure(cell)
        part.suptitle(_name(name), fontweight="bold")
        return part.subplots()

    for number, chart in enumerate(charts):
        _draw_lines(panel(chart.title, cells[number]), chart)
    for row, bar_chart in enumerate(bars, chart_rows):
        _draw_bars(panel(bar_chart.title, cells[row, :]), bar_chart)
    return figure


def _draw_lines(axes: Axes, chart: Chart) -> None:
    drawn = [
        axes.plot(line.xs, line.ys, _FORMATS[line.style], color=line.colour, markersize=4)[0]
        for line in chart.lines
    ]
    named = {
        artist: fill(_name(line.name), _LEGEND_WIDTH)
        for artist, line in zip(drawn, chart.lines, strict=True)
        if line.name
    }
    if named:
        axes.legend(list(named), list(named.values()))
    for axis, ticks in ((axes.xaxis, chart.x_ticks), (axes.yaxis, chart.y_ticks)):
        if ticks:
            axis.set_ticks(list(ticks), [*map(_name, ticks.values())])
    axes.set_title(fill(printable(chart.caption), _CAPTION_WIDTH, max_lines=4))
    axes.set(xlabel=chart.x_name, ylabel=chart.y_name)
    if chart.has_whole_xs:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_bars(axes: Axes, chart: Bars) -> None:
    places = range(len(chart.bars))
    drawn = axes.barh(places, [bar.value for bar in chart.bars], color=BLUE)
    axes.bar_label(drawn, [bar.text for bar in chart.bars], padding=3)
    axes.set_yticks(places, [_name(bar.name) for bar in chart.bars])
    axes.set(xticks=[], xmargin=0.15, ylim=(len(places) - 0.4, -0.6), xlabel=chart.caption)
    axes.spines["bottom"].set_visible(False)


def _name(text: str) -> str:
    return shortened(printable(text), _LONGEST_NAME)
