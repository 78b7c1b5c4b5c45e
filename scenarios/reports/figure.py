"""A result's charts as one matplotlib figure, for notebooks and slides."""

import math
from collections.abc import Sequence
from io import BytesIO
from textwrap import fill
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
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
_COLUMNS, _PANEL_INCHES, _BAR_INCHES = 3, 4.2, 0.24
_LONGEST_NAME, _CAPTION_WIDTH = 36, 56


class NotebookFigure(Figure):
    """A notebook shows a plain figure only once pyplot is loaded, which a library should avoid."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()


@matplotlib.rc_context(_STYLE)
def figure_of(title: str, panels: Sequence[Chart | Bars]) -> Figure:
    """A grid with each of `panels` under its own title, in their order."""
    columns = max(1, min(_COLUMNS, len(panels)))
    rows = max(1, math.ceil(len(panels) / columns))
    most_bars = max((len(own.bars) for own in panels if isinstance(own, Bars)), default=0)
    height = max(_PANEL_INCHES, 1 + _BAR_INCHES * most_bars)
    figure = NotebookFigure((_PANEL_INCHES * columns, height * rows), layout="constrained")
    figure.suptitle(fill(title, 45 * columns), fontsize=11)
    cells = figure.add_gridspec(rows, columns)
    for number, panel in enumerate(panels):
        # Subfigures keep one panel's long names from narrowing those above and below it.
        part = figure.add_subfigure(cells[number])
        part.suptitle(panel.title, fontweight="bold")
        axes = part.subplots()
        if isinstance(panel, Bars):
            _draw_bars(axes, panel)
        else:
            _draw_lines(axes, panel)
    return figure


def _draw_lines(axes: Axes, chart: Chart) -> None:
    drawn = [
        axes.plot(line.xs, line.ys, _FORMATS[line.style], color=line.colour, markersize=4)[0]
        for line in chart.lines
    ]
    axes.legend(drawn, [_name(line.name) for line in chart.lines])
    axes.set_title(fill(printable(chart.caption), _CAPTION_WIDTH, max_lines=4))
    axes.set(xlabel=chart.x_name, ylabel=chart.y_name)
    if chart.has_whole_xs:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_bars(axes: Axes, chart: Bars) -> None:
    places = range(len(chart.bars))
    drawn = axes.barh(places, [bar.value for bar in chart.bars], color=BLUE)
    axes.bar_label(drawn, [bar.text for bar in chart.bars], padding=3)
    axes.set_yticks(places, [_name(bar.name) for bar in chart.bars])
    # Room for at least eight, so that two owners' bars are not blocks.
    axes.set(xticks=[], xmargin=0.25, ylim=(max(len(places), 8) - 0.4, -0.6))
    axes.set_xlabel(fill(chart.caption, _CAPTION_WIDTH // 2))
    axes.spines["bottom"].set_visible(False)


def _name(text: str) -> str:
    return shortened(printable(text), _LONGEST_NAME)
