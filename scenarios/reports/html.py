"""Reports as single HTML files that load nothing and run nothing."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from vertree.core.errors import printable
from vertree.core.model.storage import Model
from vertree.core.render import ensemble
from vertree.core.render.naming import name_tree
from vertree.core.render.pictures import as_svg
from vertree.core.render.summary import Json
from vertree.scenarios.reports import tables
from vertree.scenarios.reports.tables import Rows

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class Section:
    """One part of a page. The first `text_columns` of each table are text, the rest figures."""

    heading: str
    text: str = ""
    tables: Sequence[Rows] = ()
    pictures: Mapping[str, str] = field(default_factory=dict)
    """SVG, by what it shows."""
    text_columns: int = 1


def page(title: str, sections: Sequence[Section]) -> str:
    """The HTML of a page, with all text escaped and the pictures embedded."""
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    environment.filters["printable"] = printable
    return environment.get_template("page.html.jinja").render(title=title, sections=sections)


def run_page(model: Model, result: Json) -> str:
    """The report of one run or fit. `result` is `Result.as_json()`."""
    protocol, cost = result["protocol"], result["cost"]
    notes = [f"Note: {printable(note)}" for note in result["notes"]]
    sections = [
        Section("", "\n".join([tables.headline(result), *notes])),
        _trees(model),
        Section("How good it is", tables=tables.findings(result)),
    ]
    costs = [tables.costs({protocol or "pooled": cost})]
    if protocol:
        costs += [tables.bytes_by_phase(cost), tables.parties(cost)]
    sections.append(Section("What it cost", tables=costs))
    if protocol:
        seen = [tables.disclosures(protocol, result["settings"]["join"])]
        sections.append(Section("Who saw what", tables=seen, text_columns=2))
    return page(f"vertree: {f'a run under {protocol}' if protocol else 'a pooled fit'}", sections)


def _trees(model: Model) -> Section:
    picture = as_svg(name_tree(model))
    if not model.is_boosted:
        return Section("The tree", pictures={"The tree": picture})
    lines = (ensemble.as_overview(model), ensemble.HOW_TO_DRAW, ensemble.caption(model, 0))
    return Section("The trees", "\n".join(lines), pictures={"The first tree": picture})
