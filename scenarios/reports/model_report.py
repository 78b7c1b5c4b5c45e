"""The report on one model: the verdict, the evidence for it, and then the tree."""

import re
from pathlib import Path

from vertree.core.errors import printable
from vertree.core.model.findings import FINDING_FILE, load_finding
from vertree.core.model.storage import Model, load_model
from vertree.core.render.kinds import SEALED, kind_of
from vertree.core.render.nodes import NamedNode
from vertree.core.render.pictures import as_svg
from vertree.core.render.summary import Json, summary
from vertree.core.render.text import as_text
from vertree.core.render.verdict import assessed_sets, verdict, withheld_note
from vertree.core.system.files import write_private
from vertree.scenarios.reports import charts, tables, validation
from vertree.scenarios.reports.effect_charts import effect_charts, effects_note
from vertree.scenarios.reports.findings import finding_page
from vertree.scenarios.reports.html import REPORT_FILE, Section, page

_LARGEST_PRINTED = 1200
"""In pixels. A larger picture of a tree would have letters of under five points on paper."""
_MOST_PRINTED_LINES = 300
_PLOTTED_ROWS = {
    "test": "The plots show the joint model on the held-out rows.",
    "cv": "The plots show each fold's joint model on the rows that it did not train on.",
}


def run_page(model: Model, result: Json) -> str:
    """Return the HTML report of one run or fit. `result` is `Result.as_json()`."""
    protocol = result["protocol"]
    cost = result["cost"]
    sections = model_sections(model, result)
    costs = [tables.costs({protocol or "pooled": cost})]
    if protocol:
        costs += [tables.bytes_by_phase(cost), tables.parties(cost)]
    sections.append(Section("What it cost", tables=costs))
    if protocol:
        seen = [tables.disclosures(protocol, result["settings"]["join"])]
        sections.append(Section("Who saw what", tables=seen, text_columns=2))
    return page(f"vertree: {f'a run under {protocol}' if protocol else 'a pooled fit'}", sections)


def stored_page(model: Model) -> str:
    """Return the HTML report on a stored model, as far as the parts at hand can name it."""
    described = summary(model)
    title = f"vertree: a model of {described['label']}" if "label" in described else "vertree"
    return page(printable(title), model_sections(model, described))


def write_report_in(folder: Path) -> Path | None:
    """Report on the finding or the label owner's part in `folder`, and return the page's path."""
    if (folder / FINDING_FILE).exists():
        html = finding_page(load_finding(folder))
    elif (model := load_model(folder)).label:
        html = stored_page(model)
    else:
        return None
    write_private(folder / REPORT_FILE, html)
    return folder / REPORT_FILE


def model_sections(model: Model, described: Json) -> list[Section]:
    """Return a report's sections, from the verdict to the tree.

    `described` is the model's `summary`, or a result's JSON.
    """
    if not described.get("metrics"):  # A partner's part, or a label owner's from 0.1.0.
        text = "These parts hold no figures. Add the label owner's or the coordinator's part."
        return [Section("", text), _trees(model)]
    notes = [f"Note: {printable(note)}" for note in described.get("notes", ())]
    sections = [
        Section(
            "",
            "\n".join([tables.headline(described), *notes]),
            tables.folds(described),
            verdict=verdict(described, model.pooled),
        ),
        Section(
            "How it was trained",
            tables=[validation.origin(described), *validation.settings_tables(described)],
            text_columns=2,
        ),
    ]
    curves = charts.curves(described)
    aucs = charts.class_aucs(described)
    if curves or aucs:
        rows = _PLOTTED_ROWS[assessed_sets(described)[0]]
        rows = rows.replace("joint ", "") if model.pooled else rows
        if "positive" in described:
            rows += printable(f" The positive class is “{described['positive']}”.")
        sections.append(Section("How well it predicts", rows, charts=curves, bars=aucs))
    if deciles := validation.deciles(described):
        sections.append(
            Section("By decile", printable(validation.deciles_note(described)), deciles)
        )
    if note := tables.importance_note(described):
        sections.append(Section("What matters", note, bars=charts.importance(described)))
    if effects := effect_charts(model, described):
        sections.append(
            Section("What each column does", effects_note(model, described), charts=effects)
        )
    metrics, *by_class = tables.scores(described)
    figures = [metrics, *tables.validation_metrics(described), *by_class]
    return [*sections, Section("Metrics", withheld_note(described), figures), _trees(model)]


def _trees(model: Model) -> Section:
    kind = kind_of(model)
    if not model.shapes:
        return Section(kind.heading, SEALED)
    root = kind.tree()
    lines = kind.introduction()
    if any(node.children and not node.column for node in root.depth_first()):
        lines.append("A ? is a split on another owner's column.")
    picture = as_svg(root)
    outline = "" if _fits_on_paper(picture) else _outline(root)
    pictures = {kind.picture_title: picture}
    return Section(kind.heading, "\n".join(lines), pictures=pictures, outline=outline)


def _fits_on_paper(picture: str) -> bool:
    """Say whether the SVG of a tree can still be read once it is shrunk to a page."""
    size = re.search(r'viewBox="0 0 (\d+) (\d+)"', picture)
    assert size is not None
    return max(map(int, size.groups())) <= _LARGEST_PRINTED


def _outline(root: NamedNode) -> str:
    outline = as_text(root, _MOST_PRINTED_LINES)
    if (nodes := len(root.depth_first())) > _MOST_PRINTED_LINES:
        outline += f"\nThe tree is shortened. vertree show prints all {nodes:,} nodes."
    return outline
