"""An experiment's report names its metric, and every series in its plots can be seen."""

from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb

from support import vertree
from vertree.scenarios.reports import plots


@pytest.fixture
def pixels(monkeypatch):
    """Plots come back as the (height, width, 3) pixels inside their axes, without the key."""

    def painted(axes, columns=0):
        axes.figure.set_dpi(200)
        canvas = FigureCanvasAgg(axes.figure)
        canvas.draw()
        left, low, right, high = map(round, axes.bbox.extents)
        return np.asarray(canvas.buffer_rgba())[::-1][low:high, left:right, :3] / 255

    monkeypatch.setattr(plots, "_svg", painted)


def seen(picture, series):
    return [int((abs(picture - to_rgb(f"C{at}")).max(axis=2) < 0.02).sum()) for at in range(series)]


@pytest.mark.parametrize("step", [0, 1e-4], ids=["identical", "nearly"])
@pytest.mark.parametrize("count", [2, 5])
def test_lines_that_run_together_each_show(pixels, count, step):
    series = {f"run {at}": {2: [1 + at * step], 4: [2 + at * step]} for at in range(count)}
    picture = plots.lines("Rounds", "owners", series)
    width = picture.shape[1]
    between_marks = seen(picture[:, width // 3 : 2 * width // 3], count)
    assert min(between_marks) > max(between_marks) / 3 > 0


def test_a_line_shows_along_another_that_has_other_points(pixels):
    series = {"short": {3: [1], 4: [1]}, "long": {2: [1], 5: [1]}}
    picture = plots.lines("Rounds", "owners", series)
    middle = picture.shape[1] // 2
    assert min(seen(picture[:, middle - 30 : middle + 30], 2)) > 20


def test_marks_at_one_place_each_show(pixels):
    picture = plots.scatter("Gain", "bytes", {f"run {at}": (5.0, 0.2) for at in range(4)})
    assert min(seen(picture, 4)) > 60


def test_a_plot_fits_a_phone_and_keeps_its_whole_title():
    title = "Held-out accuracy on " + "a_very_long_name_" * 4
    svg = ElementTree.fromstring(plots.bars(title, {"together": [0.5]}))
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
    assert "Held-out R² on diabetes" in (tmp_path / "out/plots/accuracy-2.svg").read_text()
