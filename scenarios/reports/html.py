"""Reports as single HTML files that load nothing and run nothing."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from vertree.core.errors import printable
from vertree.core.render.verdict import Verdict
from vertree.scenarios.reports.axes import Axis
from vertree.scenarios.reports.charts import Bars, Chart
from vertree.scenarios.reports.tables import Rows
from vertree.scenarios.reports.whiskers import Whiskers

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class Section:
    """One part of a page. The first `text_columns` of each table are text, the rest figures."""

    heading: str
    text: str = ""
    tables: Sequence[Rows] = ()
    pictures: Mapping[str, str] = field(default_factory=dict)
    """Each picture's SVG, by a phrase that says what it shows."""
    text_columns: int = 1
    verdict: Verdict | None = None
    charts: Sequence[Chart] = ()
    bars: Sequence[Bars] = ()
    whiskers: Sequence[Whiskers] = ()
    outline: str = ""
    """Text that is printed in place of the pictures, if those are too large for paper."""


def page(title: str, sections: Sequence[Section]) -> str:
    """Return the HTML of a page, with all text escaped and the pictures embedded."""
    return _template("page.html.jinja").render(title=title, sections=sections)


def fragment(sections: Sequence[Section]) -> str:
    """Return the sections as one HTML element, whose styles touch nothing else in its page."""
    return _template("sections.html.jinja").render(title="", sections=sections)


def _template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    environment.filters["printable"] = printable
    environment.globals["Axis"] = Axis
    return environment.get_template(name)
