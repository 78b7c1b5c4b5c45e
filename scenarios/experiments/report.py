"""An experiment's page and plots."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from vertree.core.render.summary import Json
from vertree.core.system.files import write_private
from vertree.scenarios.experiments.running import Finished
from vertree.scenarios.reports import plots
from vertree.scenarios.reports import tables as figures
from vertree.scenarios.reports.html import REPORT_FILE, Section, page

_COSTS = {
    "seconds": ("Seconds, whole job", 1.0),
    "cpu_seconds": ("CPU seconds, all parties", 1.0),
    "bytes": ("Megabytes sent", 1e-6),
    "rounds": ("Rounds", 1.0),
}
_AXES = {
    "table": "{}",
    "rows": "{:,} rows",
    "owners": "of {} owners",
    "deal": "{}",
    "learner": "{}",
    "protocol": "{}",
    "key_bits": "{} bits",
    "network": "{}",
}
_SHAPE_THE_TREE = ("rows", "owners", "deal", "learner")


def write_report(out: Path, finished: Sequence[Finished]) -> None:
    done = [it for it in finished if not it.outcome.error]
    sections = [Section("", overview(finished))]
    if failed := [it for it in finished if it.outcome.error]:
        rows = [[_title(it.row(), list(_AXES)), it.outcome.error or ""] for it in failed]
        sections.append(
            Section("Failed cells", tables=[[["cell", "cause"], *rows]], text_columns=2)
        )
    if done:
        sections += [_costs(done), _accuracy(done), _traffic(done), *_audits(done), *_trees(done)]
        sections.append(Section("Means over the repeats", tables=[means(done)]))
    for section in sections:
        for name, svg in section.pictures.items():
            write_private(out / "plots" / f"{name}.svg", svg)
    write_private(out / REPORT_FILE, page("vertree: an experiment", sections))


def overview(finished: Sequence[Finished]) -> str:
    done = [it.outcome for it in finished if not it.outcome.error]
    equal = sum(bool(outcome.equals_pooled) for outcome in done)
    return (
        f"{len(done)} of {len(finished)} runs finished, and {equal} grew exactly the pooled tree."
    )


def means(done: Sequence[Finished]) -> figures.Rows:
    rows = [it.row() for it in done]
    table = [["run", "owners", "seconds", "CPU seconds", "sent", "rounds", "held-out score"]]
    for title, points in _grouped(rows, _varying(rows)).items():
        for owners, own in sorted(points.items()):
            mean = {key: fmean(row[key] for row in own) for key in _COSTS}
            score = figures.figure(fmean(row[_score_name(row)] or 0 for row in own))
            times = (f"{mean[key]:.2f}" for key in ("seconds", "cpu_seconds"))
            table.append(
                [
                    title,
                    str(owners),
                    *times,
                    figures.size(mean["bytes"]),
                    f"{mean['rounds']:.0f}",
                    score,
                ]
            )
    return table


def _costs(done: Sequence[Finished]) -> Section:
    rows = [it.row() for it in done]
    groups = _grouped(rows, _varying(rows))
    pictures = {
        key: _plot(title, {name: _values(points, key, scale) for name, points in groups.items()})
        for key, (title, scale) in _COSTS.items()
    }
    text = (
        "Each mark is a mean, and its band or whisker runs from the lowest repeat to the highest. "
        "With more parties than cores, wall time mostly measures contention, so read CPU time too."
    )
    return Section("Cost", text, pictures=pictures)


def _accuracy(done: Sequence[Finished]) -> Section:
    pictures = {}
    for number, table in enumerate(dict.fromkeys(it.cell.table for it in done), 1):
        rows = [it.row() for it in done if it.cell.table == table]
        axes, score = (
            [axis for axis in _varying(rows) if axis in _SHAPE_THE_TREE],
            _score_name(rows[0]),
        )
        sides = {
            "together": score,
            "all columns pooled": f"pooled_{score}",
            "label owner alone": f"alone_{score}",
        }
        series = {
            ", ".join(filter(None, (name, side))): _values(points, key, 1.0)
            for name, points in _grouped(rows, axes).items()
            for side, key in sides.items()
        }
        title = f"Held-out {'R²' if score == 'r2' else score} on {table}"
        pictures[f"accuracy-{number}"] = _plot(title, series, from_zero=False)
    text = (
        "The protocol never changes the tree. When every owner takes part, the joint tree is the "
        "pooled one and scores the same."
    )
    return Section("Accuracy", text, pictures=pictures)


def _traffic(done: Sequence[Finished]) -> Section:
    most = max(it.cell.taking_part for it in done)
    axes = [axis for axis in _varying([it.row() for it in done]) if axis != "network"]
    costs = {
        _title(it.row(), axes): it.outcome.result["cost"]
        for it in done
        if it.cell.taking_part == most
    }
    by_phase = {
        title: {phase: sum(own.values()) / 1e6 for phase, own in cost["bytes_by_phase"].items()}
        for title, cost in costs.items()
    }
    tables = [figures.bytes_by_phase(cost, title) for title, cost in costs.items()]
    picture = plots.stacked(f"Megabytes by phase, {most} owners", by_phase)
    return Section("Bytes by phase and party", tables=tables, pictures={"phases": picture})


def _audits(done: Sequence[Finished]) -> list[Section]:
    axes, rows = _varying([it.row() for it in done]), figures.Rows()
    for it in done:
        if it.outcome.audit:
            header, *own = figures.audit(it.outcome.audit)
            title = f"{_title(it.row(), axes)}, {it.cell.taking_part} owners"
            rows = (rows or [["run", *header]]) + [[title, *row] for row in own]
    return [Section("Audit", figures.AUDIT_TEXT, [rows], text_columns=3)] if rows else []


def _trees(done: Sequence[Finished]) -> list[Section]:
    """For each table, the tree of a run with the most owners."""
    drawn = sorted((it for it in done if it.outcome.tree_svg), key=lambda it: it.cell.taking_part)
    return [
        Section(
            f"The tree on {table}",
            figures.headline(it.outcome.result).splitlines()[0],
            pictures={f"tree-{number}": it.outcome.tree_svg},
        )
        for number, (table, it) in enumerate({it.cell.table: it for it in drawn}.items(), 1)
    ]


def _plot(title: str, series: dict[str, dict[float, list[float]]], from_zero: bool = True) -> str:
    if len({x for points in series.values() for x in points}) > 1:
        return plots.lines(title, "owners taking part", series, from_zero)
    return plots.bars(title, {name: next(iter(points.values())) for name, points in series.items()})


def _varying(rows: Sequence[Json]) -> list[str]:
    """The axes that tell runs apart. The protocol is always named."""
    axes = [axis for axis in _AXES if len({row[axis] for row in rows} - {None}) > 1]
    if all(row["owners"] == row["taking_part"] for row in rows):
        axes = [axis for axis in axes if axis != "owners"]
    if len({(row["table"], row["rows"]) for row in rows}) == len({row["table"] for row in rows}):
        axes = [axis for axis in axes if axis != "rows"]
    return [axis for axis in _AXES if axis in axes or axis == "protocol"]


def _title(row: Json, axes: Sequence[str]) -> str:
    return ", ".join(_AXES[axis].format(row[axis]) for axis in axes if row[axis] is not None)


def _grouped(rows: Sequence[Json], axes: Sequence[str]) -> dict[str, dict[int, list[Json]]]:
    groups: dict[str, dict[int, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[_title(row, axes)][row["taking_part"]].append(row)
    return groups


def _values(points: dict[int, list[Json]], key: str, scale: float) -> dict[float, list[float]]:
    return {x: [(row[key] or 0) * scale for row in rows] for x, rows in points.items()}


def _score_name(row: Json) -> str:
    return "r2" if row["accuracy"] is None else "accuracy"
