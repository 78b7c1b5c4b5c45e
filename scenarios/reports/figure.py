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
_PANEL_INCHES, _BAR_INCHES = 4.2, 0.22
_LONGEST_NAME, _LEGEND_WIDTH, _CAPTION_WIDTH = 90, 24, 56


class NotebookFigure(Figure):
    """A notebook shows a plain figure only once pyplot is loaded, which a library should avoid."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()


@matplotlib.rc_context(_STYLE)
def figure_of(title: str, charts: Sequence[Chart], bars: Sequence[Bars]) -> Figure:
    """The charts in a grid, and below them the bars at full width, which their names need."""
    columns = 3 if len(charts) > 2 else 2
    chart_rows = math.ceil(len(charts) / columns)
    heights = [_PANEL_INCHES] * chart_rows + [0.8 + _BAR_INCHES * len(own.bars) for own in bars]
    figure = NotebookFigure((_PANEL_INCHES * columns, 0.6 + sum(heights)), layout="constrained")
    figure.suptitle(fill(title, 45 * columns), fontsize=11)
    cells = figure.add_gridspec(len(heights) or 1, columns, height_ratios=heights or None)

    def panel(name: str, cell: SubplotSpec) -> Axes:
        # Subfigures keep one panel's long names from narrowing those above and below it.
        part = figure.add_subfigure(cell)
        part.suptitle(name, fontweight="bold")
        return part.subplots()

    for number, chart in enumerate(charts):
        _draw_lines(panel(chart.title, cells[number]), chart)
    for row, own in enumerate(bars, chart_rows):
        _draw_bars(panel(own.title, cells[row, :]), own)
    return figure


def _draw_lines(axes: Axes, chart: Chart) -> None:
    drawn = [
        axes.plot(line.xs, line.ys, _FORMATS[line.style], color=line.colour, markersize=4)[0]
        for line in chart.lines
    ]
    axes.legend(drawn, [fill(_name(line.name), _LEGEND_WIDTH) for line in chart.lines])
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
