"""An experiment's report names its metric, and every series in its plots can be seen."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from scipy.stats import ttest_1samp

from support import vertree
from vertree.scenarios.reports import plots
from vertree.scenarios.reports.means import Mean


def pixels(panel):
    """Return the (height, width, 3) pixels inside a panel's axes, without the key."""
    figure = plots.panels([panel])
    figure.set_dpi(200)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    left, low, right, high = map(round, figure.axes[0].bbox.extents)
    return np.asarray(canvas.buffer_rgba())[::-1][low:high, left:right, :3] / 255


def seen(picture, series):
    colours = map(to_rgb, plots.COLOURS[:series])
    return [int((abs(picture - colour).max(axis=2) < 0.02).sum()) for colour in colours]


@pytest.mark.parametrize("step", [0, 1e-4], ids=["identical", "nearly"])
@pytest.mark.parametrize("count", [2, 5])
def test_lines_that_run_together_each_show(count, step):
    series = {f"run {at}": {2: [1 + at * step], 4: [2 + at * step]} for at in range(count)}
    picture = pixels(plots.Lines("Rounds", "owners", series))
    width = picture.shape[1]
    between_marks = seen(picture[:, width // 3 : 2 * width // 3], count)
    assert min(between_marks) > max(between_marks) / 3 > 0


def test_a_line_shows_along_another_that_has_other_points():
    series = {"short": {3: [1], 4: [1]}, "long": {2: [1], 5: [1]}}
    picture = pixels(plots.Lines("Rounds", "owners", series))
    middle = picture.shape[1] // 2
    assert min(seen(picture[:, middle - 30 : middle + 30], 2)) > 20


def test_marks_at_one_place_each_show():
    series = {f"run {at}": [plots.Spot([5.0], [0.2])] for at in range(4)}
    assert min(seen(pixels(plots.Scatter("Gain", "bytes", "gain", series)), 4)) > 60


def test_series_differ_in_grey_by_both_mark_and_dashes():
    series = {f"run {at}": {2: [at], 4: [at]} for at in range(4)}
    figure = plots.panels([plots.Lines("Rounds", "owners", series)])
    assert len({line.get_marker() for line in figure.legends[0].legend_handles}) == 4
    assert len(set(re.findall(r"stroke-dasharray: ([^;]*)", plots.as_svg(figure)))) == 3


def test_a_whisker_is_the_interval_of_students_t():
    measured = [3.0, 4.0, 8.0, 5.0]
    ends = tuple(ttest_1samp(measured, 0).confidence_interval())
    assert Mean.of(measured).ends == pytest.approx(ends)
    assert (Mean.of(measured).text(1), Mean.of([2]).text(1)) == ("5.0 ± 3.4", "2.0")
    (axes,) = plots.panels([plots.Lines("Rounds", "owners", {"run": {2: measured, 4: [1]}})]).axes
    (whisker,) = (line for line in axes.lines if len(line.get_ydata()) == 5)
    assert whisker.get_ydata()[3:] * axes.get_ylim()[1] == pytest.approx(ends)


@pytest.mark.parametrize(
    ("xs", "scale"),
    [([1, 2, 3, 9], "log"), (range(1, 12), "linear"), ([0, 0.1, 1, 10], "symlog")],
)
def test_a_numeric_axis_is_logarithmic_where_its_values_would_crowd(xs, scale):
    (axes,) = plots.panels([plots.Lines("Rounds", "x", {"run": {x: [1] for x in xs}})]).axes
    assert axes.get_xscale() == scale
    assert axes.get_xlim()[0] < min(xs) and max(xs) < axes.get_xlim()[1]


def test_infinity_is_the_last_tick():
    series = {"run": {1: [1], 2: [2], float("inf"): [3]}}
    (axes,) = plots.panels([plots.Lines("Score", "ε", series)]).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "2", "∞"]
    assert 2 < axes.get_xticks()[-1] < axes.get_xlim()[1]


def test_a_plot_fits_a_phone_and_keeps_its_whole_title():
    title = "Held-out accuracy on " + "a_very_long_name_" * 4
    svg = ElementTree.fromstring(plots.as_svg(plots.bars(title, {"together": [0.5]})))
    assert float(svg.get("width").removesuffix("pt")) * 4 / 3 <= 390 - 32
    assert title.replace(" ", "") in "".join("".join(svg.itertext()).split())


def test_the_report_and_the_terminal_name_each_metric(tmp_path):
    tables = "[tables.iris]\nbundled = 'iris'\n[tables.diabetes]\nbundled = 'diabetes'\n"
    (tmp_path / "plan.toml").write_text(tables + "[grid]\nprotocol = 'plain'\nmax_depth = 1\n")
    printed = vertree("experiment", "plan.toml", "--out", "out", cwd=tmp_path).stdout
    header, iris, diabetes = printed.splitlines()[:3]
    assert header.endswith("held-out accuracy  held-out R²")
    assert len(iris) == header.index("  held-out R²") and len(diabetes) == len(header)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Held-out accuracy and R²" in page and "held-out score" not in page
    assert "Held-out R² on diabetes" in (tmp_path / "out/plots/score-2.svg").read_text()
