"""The means over an experiment's repeats, as a table to read, as CSV and as LaTeX."""

from collections import defaultdict
from collections.abc import Sequence

from vertree.core.errors import printable
from vertree.core.render.summary import Json
from vertree.core.render.verdict import METRIC_NAMES
from vertree.scenarios.experiments.naming import grouped, measured, point_of, title_of, varying
from vertree.scenarios.experiments.results import Runs, rows_csv
from vertree.scenarios.reports.means import Mean
from vertree.scenarios.reports.tables import Rows

_AVERAGED = (
    "score",
    "alone_score",
    "pooled_score",
    "lift",
    "seconds",
    "fit_seconds",
    "network_seconds",
    "cpu_seconds",
    "bytes",
    "rounds",
    "trips",
    "measured_imbalance",
    "measured_correlation",
)
_SHOWN = {
    "seconds": ("seconds", 1.0, 2),
    "cpu_seconds": ("CPU seconds", 1.0, 2),
    "bytes": ("MB sent", 1e-6, 2),
    "rounds": ("rounds", 1.0, 0),
    "lift": ("lift", 1.0, 3),
}
"""The heading, scale and digits of the columns that are shown before the score."""
_MATHEMATICS = str.maketrans({"ε": r"$\varepsilon$", "±": r"$\pm$"})
"""Our own signs, which pdfLaTeX's text fonts lack or have only as bitmaps."""


def means(done: Runs) -> Rows:
    """Return a row of text for each point of the grid, with each mean ± its 95% margin."""
    metrics = metrics_of(done)
    axes = varying(done, besides=["taking_part"])
    header = ["run", "owners", *(heading for heading, _, _ in _SHOWN.values())]
    table = [header + [f"held-out {METRIC_NAMES[metric]}" for metric in metrics]]
    for repeats in _points(done):
        first = repeats[0]
        row = [title_of(first, axes), str(first.cell.taking_part)]
        for column, (_, scale, digits) in _SHOWN.items():
            row.append(_text(measured(repeats, column, scale), digits))
        score = _text(measured(repeats, "score"), 3)
        table.append(row + [score if first.row()["metric"] == name else "" for name in metrics])
    return table


def summary_csv(done: Runs) -> str:
    """Return a line for each point of the grid: its axes, and each mean with its interval."""
    rows = []
    for repeats in _points(done):
        row = point_of(repeats[0]) | {"repeats": len(repeats), "metric": repeats[0].row()["metric"]}
        figures = {column: measured(repeats, column) for column in _AVERAGED}
        for column, values in (figures | gains_of(repeats)).items():
            row |= _mean_columns(column, values) if values else {}
        rows.append(row)
    return rows_csv(rows)


def summary_latex(done: Runs) -> str:
    """Return the table of `means` as a LaTeX tabular for booktabs, with all its text escaped.

    The document that includes it needs T1 fonts.
    """
    import pandas as pd

    header, *rows = means(done)
    frame = pd.DataFrame([map(printable, row) for row in rows], columns=header)

    def braced(escaped: object) -> str:
        # Without braces, LaTeX would read a row's opening [ or * as part of the line break before.
        return "{" + str(escaped).translate(_MATHEMATICS) + "}"

    styled = frame.style.hide(axis="index").format(braced, escape="latex")
    return styled.to_latex(hrules=True, column_format="l" + "r" * (len(header) - 1))


def gains_of(repeats: Runs) -> dict[str, list[float]]:
    """Return each attack's gains over its baseline, one for each audited run.

    The keys are `gain_ATTACK`, and `gain_ATTACK_granted` for its gain if every consent is given.
    """
    gains = defaultdict(list)
    for run in repeats:
        row = run.row()
        for attack in run.outcome.audit["aims"] if run.outcome.audit else ():
            for name in (attack, f"{attack}_granted"):
                if f"audit_{name}" in row:
                    gain = row[f"audit_{name}"] - row[f"audit_{attack}_baseline"]
                    gains[f"gain_{name}"].append(gain)
    return gains


def metrics_of(runs: Runs) -> list[str]:
    """Return the metrics by which these runs' verdicts judge them."""
    return sorted({run.row()["metric"] for run in runs} - {None})


def _points(done: Runs) -> list[Runs]:
    """Return the repeats of each point of the grid, with the counts of owners innermost."""
    points: list[Runs] = []
    for runs in grouped(done, varying(done, besides=["taking_part"])).values():
        by_owners = sorted(runs, key=lambda run: run.cell.taking_part)
        points += grouped(by_owners, ["taking_part"]).values()
    return points


def _text(values: Sequence[float], digits: int) -> str:
    return Mean.of(values).text(digits) if values else "-"


def _mean_columns(column: str, values: Sequence[float]) -> Json:
    mean = Mean.of(values)
    low, high = (None, None) if mean.margin is None else mean.ends
    return {column: mean.value, f"{column}_low": low, f"{column}_high": high}
