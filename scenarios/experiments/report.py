"""An experiment's page and plots."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean

from vertree.core.errors import printable
from vertree.core.render.summary import Json
from vertree.core.system.files import write_private
from vertree.scenarios.audit.findings import largest_gain
from vertree.scenarios.experiments.running import Finished
from vertree.scenarios.reports import plots, tables
from vertree.scenarios.reports.html import REPORT_FILE, Section, page

Runs = Sequence[Finished]

_COSTS = {
    "seconds": ("Seconds, whole job", 1.0),
    "cpu_seconds": ("CPU seconds, all parties", 1.0),
    "bytes": ("Megabytes sent", 1e-6),
    "rounds": ("Rounds", 1.0),
}
_SCORE_TITLES = {"accuracy": "accuracy", "r2": "R²"}
_ATTACKERS = {
    "others": ("partners and coordinator", ("owner", "coordinator")),
    "label-owner": ("label owner", ("label owner",)),
}
_AXIS_FORMATS = {
    "table": "{}",
    "rows": "{:,} rows",
    "owners": "of {} owners",
    "deal": "{}",
    "learner": "{}",
    "protocol": "{}",
    "key_bits": "{} bits",
    "network": "{}",
}
"""How titles give these axes, in this order. Any other follows them as `name = value`."""


def write_report(out: Path, finished: Runs) -> None:
    """Write the page into the folder `out`, and each of its pictures into `out/plots`."""
    done = [run for run in finished if not run.outcome.error]
    sections = [Section("", overview(finished))]
    if failed := [run for run in finished if run.outcome.error]:
        axes = list(dict.fromkeys([*_AXIS_FORMATS, *_varying(finished)]))
        rows = [[_title(run, axes), run.outcome.error or ""] for run in failed]
        causes = [["cell", "cause"], *rows]
        sections.append(Section("Failed cells", tables=[causes], text_columns=2))
    if done:
        sections += [_costs(done), _accuracy(done), _traffic(done), *_audits(done), *_trees(done)]
        sections.append(Section("Means over the repeats", tables=[means(done)]))
    for section in sections:
        for name, svg in section.pictures.items():
            write_private(out / "plots" / f"{name}.svg", svg)
    write_private(out / REPORT_FILE, page("vertree: an experiment", sections))


def overview(finished: Runs) -> str:
    """How many runs finished and grew the pooled tree, and under which protocols they did not."""
    done = [run for run in finished if not run.outcome.error]
    differing = [run for run in done if not run.outcome.equals_pooled]
    lines = [
        f"{len(done)} of {len(finished)} runs finished, and {len(done) - len(differing)} grew "
        "exactly the pooled tree."
    ]
    axes = [axis for axis in _varying(done) if axis in _protocol_axes(done)]
    totals = Counter(_title(run, axes) for run in done)
    for title, count in Counter(_title(run, axes) for run in differing).items():
        lines.append(f"Under {title}, {count} of {totals[title]} grew a different tree.")
    return "\n".join(map(printable, lines))


def means(done: Runs) -> tables.Rows:
    """A row for each point of the grid, with its costs and score averaged over the repeats."""
    scores = _score_names(done)
    table = [["run", "owners", "seconds", "CPU seconds", "sent", "rounds"]]
    table[0] += [f"held-out {_SCORE_TITLES[score]}" for score in scores]
    for title, by_owners in _grouped(done, _varying(done)).items():
        for owners, repeats in sorted(by_owners.items()):
            score = _score_name(repeats[0])
            mean = {key: fmean(row[key] or 0 for row in repeats) for key in (*_COSTS, score)}
            table.append(
                [
                    title,
                    str(owners),
                    f"{mean['seconds']:.2f}",
                    f"{mean['cpu_seconds']:.2f}",
                    tables.size(mean["bytes"]),
                    f"{mean['rounds']:.0f}",
                    *(tables.figure(mean[score]) if name == score else "" for name in scores),
                ]
            )
    return table


def accuracy_series(runs: Runs) -> dict[str, plots.Series]:
    """The lines of a plot of held-out scores: for each, the repeats' scores by number of owners.

    The runs share a table and a kind of score. Protocols share a line only where they agree.
    """
    score = _score_name(runs[0].row())
    axes = [axis for axis in _varying(runs) if axis != "network"]
    besides_protocol = [axis for axis in axes if axis not in _protocol_axes(runs)]
    columns = {
        "together": score,
        "all columns pooled": f"pooled_{score}",
        "label owner alone": f"alone_{score}",
    }
    series = {}
    for side, column in columns.items():
        agree = _decided_by(besides_protocol, runs, column)
        if side == "together":
            agree = agree and all(run.outcome.equals_pooled for run in runs)
        for title, by_owners in _grouped(runs, besides_protocol if agree else axes).items():
            series[f"{title}, {side}" if title else side] = _values(by_owners, column)
    return series


def _decided_by(axes: Sequence[str], runs: Runs, column: str) -> bool:
    """Whether the runs of one repeat that match on these axes also match in this column."""
    values = defaultdict(set)
    for run in runs:
        values[_title(run, axes), run.cell.taking_part, run.cell.repeat].add(run.row()[column])
    return all(len(distinct) == 1 for distinct in values.values())


def _costs(done: Runs) -> Section:
    groups = _grouped(done, _varying(done))
    pictures = {}
    for column, (title, scale) in _COSTS.items():
        series = {name: _values(by_owners, column, scale) for name, by_owners in groups.items()}
        pictures[column] = _plot(title, series)
    text = (
        "Each mark is a mean, and its band or whisker runs from the lowest repeat to the highest. "
        "With more parties than cores, wall time mostly measures contention, so read CPU time too. "
        "Lines that run together take turns in dashes, and their marks stand side by side."
    )
    return Section("Cost", text, pictures=pictures)


def _accuracy(done: Runs) -> Section:
    comparable = defaultdict(list)
    for run in done:
        comparable[run.cell.table, _score_name(run.row())].append(run)
    pictures = {}
    for number, ((table, score), runs) in enumerate(comparable.items(), 1):
        title = f"Held-out {_SCORE_TITLES[score]} on {table}"
        pictures[f"accuracy-{number}"] = _plot(title, accuracy_series(runs), from_zero=False)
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
    names = " and ".join(_SCORE_TITLES[score] for score in _score_names(done))
    return Section(f"Held-out {names}", text, pictures=pictures)


def _traffic(done: Runs) -> Section:
    most = max(run.cell.taking_part for run in done)
    axes = [axis for axis in _varying(done) if axis != "network"]
    costs = {
        _title(run, axes): run.outcome.result["cost"]
        for run in done
        if run.cell.taking_part == most
    }
    megabytes = {
        title: {phase: sum(sent.values()) / 1e6 for phase, sent in cost["bytes_by_phase"].items()}
        for title, cost in costs.items()
    }
    by_party = [tables.bytes_by_phase(cost, title) for title, cost in costs.items()]
    picture = plots.stacked(f"Megabytes by phase, {most} owners", megabytes)
    return Section("Bytes by phase and party", tables=by_party, pictures={"phases": picture})


def _audits(done: Runs) -> list[Section]:
    axes = _varying(done)
    header: list[str] = []
    rows = []
    gains: dict[str, dict[str, tuple[float, Json]]] = defaultdict(dict)
    for run in done:
        if found := run.outcome.audit:
            header, *findings = tables.audit(found)
            title = f"{_title(run, axes)}, {run.cell.taking_part} owners"
            rows += [[title, *finding] for finding in findings]
            for side, (_, roles) in _ATTACKERS.items():
                if (gain := largest_gain(found, roles)) is not None:
                    gains[side][title] = gain, run.row()
    if not rows:
        return []
    pictures = {}
    for (side, runs), cost in product(gains.items(), ("cpu_seconds", "bytes")):
        x_name, scale = _COSTS[cost]
        title = f"Largest gain over a baseline: {_ATTACKERS[side][0]}"
        points = {name: (row[cost] * scale, gain) for name, (gain, row) in runs.items()}
        pictures[f"audit-{side}-{cost}"] = plots.scatter(title, x_name, points)
    table = [["run", *header], *rows]
    return [Section("Audit", tables.AUDIT_TEXT, [table], pictures=pictures, text_columns=3)]


def _trees(done: Runs) -> list[Section]:
    """For each table, the tree of a run with the most owners."""
    drawn = [run for run in done if run.outcome.tree_svg]
    drawn.sort(key=lambda run: run.cell.taking_part)
    chosen = {run.cell.table: run for run in drawn}
    axes = _varying(done)
    sections = []
    for number, (table, run) in enumerate(chosen.items(), 1):
        headline = tables.headline(run.outcome.result).splitlines()[0]
        text = f"From the run {_title(run, axes)}, {run.cell.taking_part} owners.\n{headline}"
        pictures = {f"tree-{number}": run.outcome.tree_svg}
        which = "first tree" if run.cell.settings.tree.is_boosting else "tree"
        sections.append(Section(f"The {which} on {table}", text, pictures=pictures))
    return sections


def _plot(title: str, series: dict[str, plots.Series], from_zero: bool = True) -> str:
    if len({owners for points in series.values() for owners in points}) > 1:
        return plots.lines(title, "owners taking part", series, from_zero)
    return plots.bars(title, {name: next(iter(points.values())) for name, points in series.items()})


def _point(run: Finished) -> Json:
    """The run's axes, as they are for all its repeats and any number of owners taking part."""
    axes = dict(run.axes)
    axes["seed"] -= axes.pop("repeat") - 1
    del axes["taking_part"]
    return axes


def _varying(runs: Runs) -> list[str]:
    """The axes that tell runs apart. The protocol is always named."""
    values = defaultdict(set)
    for run in runs:
        for axis, value in _point(run).items():
            if value is not None:
                values[axis].add(value)
    named = {"protocol", *(axis for axis in values if len(values[axis]) > 1)}
    if all(run.cell.owners == run.cell.taking_part for run in runs):
        named.discard("owners")
    if len({(run.cell.table, run.cell.rows) for run in runs}) == len(values["table"]):
        named.discard("rows")
    return [axis for axis in dict.fromkeys([*_AXIS_FORMATS, *values]) if axis in named]


def _protocol_axes(runs: Runs) -> set[str]:
    """The protocol, and the options of the protocols that ran."""
    options = {run.column(key) for run in runs for key in dict(run.cell.settings.options)}
    return {"protocol", *options}


def _title(run: Finished, axes: Sequence[str]) -> str:
    point = _point(run)
    return ", ".join(
        _AXIS_FORMATS.get(axis, axis + " = {}").format(point[axis])
        for axis in axes
        if point[axis] is not None
    )


def _grouped(runs: Runs, axes: Sequence[str]) -> dict[str, dict[int, list[Json]]]:
    """The rows of results.csv, by their title on these axes and then by owners taking part."""
    groups: dict[str, dict[int, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        groups[_title(run, axes)][run.cell.taking_part].append(run.row())
    return groups


def _values(by_owners: dict[int, list[Json]], column: str, scale: float = 1.0) -> plots.Series:
    return {
        owners: [(row[column] or 0) * scale for row in rows] for owners, rows in by_owners.items()
    }


def _score_names(runs: Runs) -> list[str]:
    return sorted({_score_name(run.row()) for run in runs})


def _score_name(row: Json) -> str:
    return "r2" if row["accuracy"] is None else "accuracy"
