"""The report on one model: the verdict, the evidence for it, and then the tree."""

from pathlib import Path

from vertree.core.errors import printable
from vertree.core.model.findings import FINDING_FILE, load_finding
from vertree.core.model.storage import Model, load_model
from vertree.core.render.kinds import SEALED, kind_of
from vertree.core.render.pictures import as_svg
from vertree.core.render.summary import Json, summary
from vertree.core.render.verdict import assessed_sets, verdict, withheld_note
from vertree.core.system.files import write_private
from vertree.scenarios.reports import charts, tables
from vertree.scenarios.reports.findings import finding_page
from vertree.scenarios.reports.html import REPORT_FILE, Section, page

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
        )
    ]
    curves = charts.curves(described)
    aucs = charts.class_aucs(described)
    if curves or aucs:
        rows = _PLOTTED_ROWS[assessed_sets(described)[0]]
        rows = rows.replace("joint ", "") if model.pooled else rows
        if "positive" in described:
            rows += printable(f" The positive class is “{described['positive']}”.")
        sections.append(Section("How well it predicts", rows, charts=curves, bars=aucs))
    if note := tables.importance_note(described):
        sections.append(Section("What matters", note, bars=charts.importance(described)))
    return [
        *sections,
        Section("Metrics", withheld_note(described), tables.scores(described)),
        _trees(model),
    ]


def _trees(model: Model) -> Section:
    kind = kind_of(model)
    if not model.shapes:
        return Section(kind.heading, SEALED)
    root = kind.tree()
    lines = kind.introduction()
    if any(node.children and not node.column for node in root.depth_first()):
        lines.append("A ? is a split on another owner's column.")
    return Section(kind.heading, "\n".join(lines), pictures={kind.picture_title: as_svg(root)})
