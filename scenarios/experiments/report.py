"""An experiment's page, and the files of its plots and its summary."""

from collections import Counter
from pathlib import Path

from vertree.core.errors import printable
from vertree.core.render.verdict import METRIC_NAMES
from vertree.core.system.files import write_private
from vertree.scenarios.experiments import figures, summary
from vertree.scenarios.experiments.folder import PLOTS, SUMMARY_CSV, SUMMARY_LATEX
from vertree.scenarios.experiments.naming import (
    full_titles,
    grouped,
    numeric_axes,
    protocol_axes,
    title_of,
    varying,
)
from vertree.scenarios.experiments.results import Runs
from vertree.scenarios.reports import plots, tables
from vertree.scenarios.reports.html import REPORT_FILE, Section, page

_INTERVALS = (
    "Each figure is a mean over the repeats. A whisker or ± is its 95% interval, by Student's t. "
    "Repeats draw on one table, so it says nothing of other tables."
)


def write_report(out: Path, finished: Runs, x_axis: str | None = None) -> None:
    """Write the page, the summary and the plots into the folder `out`.

    Plots are drawn over `x_axis`, or else over the first of the `numeric_axes`.
    """
    done = [run for run in finished if not run.outcome.error]
    sections = [Section("", overview(finished))]
    if len(done) < len(finished):
        titled = zip(full_titles(finished), finished, strict=True)
        rows = [[title, run.outcome.error] for title, run in titled if run.outcome.error]
        causes = [["cell", "cause"], *rows]
        sections.append(Section("Failed cells", tables=[causes], text_columns=2))
    if done:
        write_private(out / SUMMARY_CSV, summary.summary_csv(done))
        write_private(out / SUMMARY_LATEX, summary.summary_latex(done))
        x_axis = x_axis or next(iter(numeric_axes(done)), None)
        sections += _sections(out / PLOTS, done, x_axis)
    write_private(out / REPORT_FILE, page("vertree: an experiment", sections))


def overview(finished: Runs) -> str:
    """How many runs finished and grew the pooled tree, and under which protocols they did not."""
    done = [run for run in finished if not run.outcome.error]
    differing = [run for run in done if not run.outcome.equals_pooled]
    lines = [
        f"{len(done)} of {len(finished)} runs finished, and {len(done) - len(differing)} grew "
        "exactly the pooled tree."
    ]
    axes = [axis for axis in varying(done) if axis in protocol_axes(done)]
    totals = Counter(title_of(run, axes) for run in done)
    for title, count in Counter(title_of(run, axes) for run in differing).items():
        lines.append(f"Under {title}, {count} of {totals[title]} grew a different tree.")
    return "\n".join(map(printable, lines))


def _sections(folder: Path, done: Runs, x_axis: str | None) -> list[Section]:
    """Return the page's sections on the runs that succeeded, and save their plots in `folder`."""
    # The page has these panels one by one, which suits a narrow screen.
    _saved(folder, figures.overviews(done, x_axis))
    cost_text = (
        "With more parties than cores, wall time mostly measures contention, so read CPU time too. "
        "That is the sum over the parties, without the process that starts them. "
        "Lines that run together take turns in dashes, and their marks stand side by side."
    )
    return [
        Section("Means over the repeats", _INTERVALS, [summary.means(done)]),
        Section("Cost", cost_text, pictures=_saved(folder, figures.costs(done, x_axis))),
        _scores(folder, done, x_axis),
        _traffic(folder, done),
        *_audits(folder, done),
        *_trees(folder, done),
    ]


def _saved(folder: Path, drawn: figures.Figures) -> dict[str, str]:
    """Write each figure as SVG and as PDF, and return the SVG by name."""
    pictures = {}
    for name, figure in drawn.items():
        pictures[name] = plots.as_svg(figure)
        write_private(folder / f"{name}.svg", pictures[name])
        write_private(folder / f"{name}.pdf", plots.as_pdf(figure))
    return pictures


def _scores(folder: Path, done: Runs, x_axis: str | None) -> Section:
    if differing := sum(not run.outcome.equals_pooled for run in done):
        text = (
            f"{differing} of {len(done)} runs did not grow the tree of their owners' columns "
            "pooled. Where a plot has such runs, it shows each protocol apart."
        )
    else:
        text = (
            "Every run grew the tree of its owners' columns pooled, so protocols share a line "
            "unless their scores differ."
        )
    names = " and ".join(METRIC_NAMES[metric] for metric in summary.metrics_of(done))
    return Section(f"Held-out {names}", text, pictures=_saved(folder, figures.scores(done, x_axis)))


def _traffic(folder: Path, done: Runs) -> Section:
    most = max(run.cell.taking_part for run in done)
    largest = [run for run in done if run.cell.taking_part == most]
    by_title = grouped(largest, varying(done, besides=["network", "taking_part"]))
    by_party = [
        tables.bytes_by_phase(runs[0].outcome.result["cost"], title)
        for title, runs in by_title.items()
    ]
    pictures = _saved(folder, {"phases": figures.phases(by_title, most)})
    text = "The tables show the first repeat."
    return Section("Bytes by phase and party", text, by_party, pictures=pictures)


def _audits(folder: Path, done: Runs) -> list[Section]:
    audited = [run for run in done if run.outcome.audit]
    if not audited:
        return []
    header: list[str] = []
    rows = []
    for title, run in zip(full_titles(audited), audited, strict=True):
        header, *findings = tables.audit(run.outcome.audit or {})
        rows += [[title, *finding] for finding in findings]
    text = (
        "An attack's gain is its score less its baseline, at the party that gained most. "
        f"One that never gains {figures.LEAST_GAIN} has no panel, unless the plan names it."
    )
    against_scores = _saved(folder, figures.gains_against_scores(audited))
    against_costs = _saved(folder, figures.gains_against_costs(audited))
    table = [["run", *header], *rows]
    audit = Section("Audit", tables.AUDIT_TEXT, [table], pictures=against_costs, text_columns=3)
    if not against_scores:
        return [audit]
    return [Section("Privacy against the score", text, pictures=against_scores), audit]


def _trees(folder: Path, done: Runs) -> list[Section]:
    """For each table, the tree of a run with the most owners."""
    drawn = [run for run in done if run.outcome.tree_svg]
    drawn.sort(key=lambda run: run.cell.taking_part)
    chosen = {run.cell.table: run for run in drawn}
    axes = varying(done, besides=["taking_part"])
    sections = []
    for number, (table, run) in enumerate(chosen.items(), 1):
        headline = tables.headline(run.outcome.result).splitlines()[0]
        text = f"From the run {title_of(run, axes)}, {run.cell.taking_part} owners.\n{headline}"
        write_private(folder / f"tree-{number}.svg", run.outcome.tree_svg)
        pictures = {f"tree-{number}": run.outcome.tree_svg}
        which = "first tree" if run.cell.settings.tree.is_boosting else "tree"
        sections.append(Section(f"The {which} on {table}", text, pictures=pictures))
    return sections
