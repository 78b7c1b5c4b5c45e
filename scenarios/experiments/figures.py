"""An experiment's figures, by the names of their files."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from vertree.core.render.verdict import METRIC_NAMES
from vertree.scenarios.audit.findings import largest_gain
from vertree.scenarios.experiments.naming import (
    grouped,
    measured,
    protocol_axes,
    title_of,
    varying,
)
from vertree.scenarios.experiments.results import Finished, Runs
from vertree.scenarios.experiments.summary import gains_of
from vertree.scenarios.reports import plots

Figures = dict[str, Figure]

LEAST_GAIN = 0.02
"""An attack that never gains this much gets no panel, unless the plan names it."""
_COSTS = {
    "cpu_seconds": ("CPU seconds, all parties", 1.0),
    "bytes": ("Megabytes sent", 1e-6),
    "seconds": ("Seconds, whole job", 1.0),
    "rounds": ("Rounds", 1.0),
}
_SIDES = {
    "score": "together",
    "pooled_score": "all columns pooled",
    "alone_score": "label owner alone",
}
_ATTACKERS = {
    "others": ("partners and coordinator", ("owner", "coordinator")),
    "label-owner": ("label owner", ("label owner",)),
}
_AXIS_NAMES = {"taking_part": "owners taking part", "noise": "ε of the noise"}
_GAIN = "gain over the baseline"


def costs(done: Runs, x_axis: str | None) -> Figures:
    """Draw each kind of cost: as lines over the numeric `x_axis`, or without one as bars."""
    return {column: _drawn(_cost_panel(done, x_axis, column)) for column in _COSTS}


def scores(done: Runs, x_axis: str | None) -> Figures:
    """Draw the held-out scores on each table, with the label owner's own and the pooled model's."""
    figures = {}
    for number, runs in enumerate(_comparable(done), 1):
        series = _score_series(runs, x_axis)
        title = f"{_score_name(runs)} on {runs[0].cell.table}"
        figures[f"score-{number}"] = _drawn(plots.Lines(title, _name(x_axis), series, False))
    return figures


def overviews(done: Runs, x_axis: str | None) -> Figures:
    """Draw the score, CPU, bytes and time over the `x_axis` in one figure for each table."""
    figures = {}
    for number, runs in enumerate(_comparable(done), 1):
        if x_axis is None or len({run.axes[x_axis] for run in runs} - {None}) < 2:
            continue
        series = _series(runs, varying(runs), x_axis, "score")
        series |= _side_series(runs, x_axis, "alone_score")
        panels = [plots.Lines(_score_name(runs), _name(x_axis), series, from_zero=False)]
        panels += [_cost_panel(runs, x_axis, cost) for cost in ("cpu_seconds", "bytes", "seconds")]
        figures[f"overview-{number}"] = plots.panels(panels)
    return figures


def phases(by_title: dict[str, list[Finished]], owners: int) -> Figure:
    """Draw the mean bytes of each phase, for groups of runs with this many owners."""
    megabytes: dict[str, dict[str, float]] = {}
    for title, runs in by_title.items():
        megabytes[title] = defaultdict(float)
        for run in runs:
            for phase, sent in run.outcome.result["cost"]["bytes_by_phase"].items():
                megabytes[title][phase] += sum(sent.values()) / 1e6 / len(runs)
    return plots.stacked(f"Megabytes by phase, {owners} owners", megabytes)


def gains_against_scores(audited: Runs) -> Figures:
    """Draw, for each table, a panel for each attack: its gain against the model's score.

    A line joins the values of ε, from the most noise to none. If all runs of a repeat score the
    same there is no trade to show, and only attacks that the plan names are drawn.
    """
    figures = {}
    for number, runs in enumerate(_comparable(audited), 1):
        are_named = bool(runs[0].cell.only_attacks)
        if not are_named and _decide([], runs, "score"):
            continue
        by_gain: dict[str, dict[str, list[plots.Spot]]] = defaultdict(lambda: defaultdict(list))
        has_noise = any(run.cell.noise for run in runs)
        for title, line in _lines_over_noise(runs).items():
            for repeats in grouped(line, ["noise"] if has_noise else []).values():
                note = _noise_note(repeats[0]) if has_noise else ""
                for name, gains in gains_of(repeats).items():
                    spot = plots.Spot(measured(repeats, "score"), gains, note)
                    by_gain[name][title].append(spot)
        panels = [
            plots.Scatter(title, _score_name(runs), _GAIN, by_gain[name])
            for name, title in _gain_titles(runs).items()
            if name in by_gain and (are_named or _gains_enough(by_gain[name]))
        ]
        if panels:
            figures[f"privacy-{number}"] = plots.panels(panels, 2 if len(panels) < 7 else 3)
    return figures


def gains_against_costs(audited: Runs) -> Figures:
    """Draw each side's largest gain over a baseline against CPU time, and against bytes."""
    figures = {}
    points = grouped(audited, varying(audited))
    for side, (attackers, roles) in _ATTACKERS.items():
        gains = {}
        for title, repeats in points.items():
            largest = (largest_gain(run.outcome.audit or {}, roles) for run in repeats)
            if found := [gain for gain in largest if gain is not None]:
                gains[title] = found
        for cost in ("cpu_seconds", "bytes") if gains else ():
            x_name, scale = _COSTS[cost]
            series = {
                title: [plots.Spot(measured(points[title], cost, scale), gains[title])]
                for title in gains
            }
            panel = plots.Scatter(f"Largest gain: {attackers}", x_name, _GAIN, series, True)
            figures[f"audit-{side}-{cost}"] = plots.panels([panel])
    return figures


def _comparable(runs: Runs) -> list[Runs]:
    """Group the runs that have a score by their table and metric."""
    groups = defaultdict(list)
    for run in runs:
        row = run.row()
        if row["score"] is not None:
            groups[run.cell.table, row["metric"]].append(run)
    return list(groups.values())


def _score_name(runs: Runs) -> str:
    name = f"Held-out {METRIC_NAMES[runs[0].row()['metric']]}"
    has_noisy_labels = any(run.cell.noise_on in ("label", "both") for run in runs)
    return f"{name} (noisy labels)" if has_noisy_labels else name


def _name(axis: str | None) -> str:
    return _AXIS_NAMES.get(axis, axis) if axis else ""


def _drawn(panel: plots.Lines) -> Figure:
    """Draw a panel as it is, or as bars if it has only one x."""
    if len({x for points in panel.series.values() for x in points}) > 1:
        return plots.panels([panel])
    values = {name: next(iter(points.values())) for name, points in panel.series.items()}
    return plots.bars(panel.title, values)


def _cost_panel(runs: Runs, x_axis: str | None, column: str) -> plots.Lines:
    title, scale = _COSTS[column]
    networks = {run.axes["network"] for run in runs}
    if column == "seconds" and len(networks) == 1 and networks != {"local"}:
        title += f", over {networks.pop()}"
    return plots.Lines(title, _name(x_axis), _series(runs, varying(runs), x_axis, column, scale))


def _series(
    runs: Runs, axes: Sequence[str], x_axis: str | None, column: str, scale: float = 1.0
) -> dict[str, plots.Series]:
    """Return a column's figures at each x, for each title on the other `axes`.

    Runs that have no value on the `x_axis`, such as those of a protocol that does not take that
    option, give a level line.
    """
    xs = {_x_of(run, x_axis) for run in runs} - {None}
    others = [axis for axis in axes if axis != x_axis]
    series: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        x = _x_of(run, x_axis)
        title = title_of(run, others)
        for value in measured([run], column, scale):
            for place in (xs or [0]) if x is None else [x]:
                series[title][place].append(value)
    return dict(series)


def _x_of(run: Finished, x_axis: str | None) -> Any:
    """Return the run's number on the axis, or None. No noise is an infinite ε."""
    if x_axis == "noise":
        return run.cell.noise or math.inf
    return run.axes[x_axis] if x_axis else None


def _score_series(runs: Runs, x_axis: str | None) -> dict[str, plots.Series]:
    series: dict[str, plots.Series] = {}
    for column in _SIDES:
        series |= _side_series(runs, x_axis, column)
    return series


def _side_series(runs: Runs, x_axis: str | None, column: str) -> dict[str, plots.Series]:
    """Return the lines of one kind of score. Protocols share a line only where they agree."""
    axes = varying(runs, besides=["network"])
    shared = [axis for axis in axes if axis not in protocol_axes(runs) or axis == x_axis]
    are_exact = column != "score" or all(run.outcome.equals_pooled for run in runs)
    if are_exact and _decide(shared, runs, column):
        axes = shared
    # Runs that differ only in protocol or network are one measurement, and must not narrow
    # the interval as if they were repeats.
    distinct = {(title_of(run, axes), run.cell.repeat): run for run in runs}
    series = _series(list(distinct.values()), axes, x_axis, column)
    side = _SIDES[column]
    return {f"{title}, {side}" if title else side: points for title, points in series.items()}


def _decide(axes: Sequence[str], runs: Runs, column: str) -> bool:
    """Return whether the runs of one repeat that match on these axes also match in this column."""
    values = defaultdict(set)
    for run in runs:
        values[title_of(run, axes), run.cell.repeat].add(run.row()[column])
    return all(len(distinct) == 1 for distinct in values.values())


def _lines_over_noise(runs: Runs) -> dict[str, list[Finished]]:
    """Group runs by all but their ε, in rising order of it. Runs without noise end each line."""
    axes = varying(runs, besides=["noise"])
    without_target = [axis for axis in axes if axis != "noise_on"]
    clean = grouped([run for run in runs if not run.cell.noise], without_target)
    noisy = sorted(runs, key=lambda run: _x_of(run, "noise"))
    lines = grouped([run for run in noisy if run.cell.noise], axes)
    for line in lines.values():
        line += clean.get(title_of(line[0], without_target), [])
    return lines or clean


def _noise_note(run: Finished) -> str:
    return f"ε={run.cell.noise:g}" if run.cell.noise else "no noise"


def _gain_titles(runs: Runs) -> dict[str, str]:
    """Return the title of each panel, by its key in `gains_of`."""
    titles = {}
    for run in runs:
        assert run.outcome.audit is not None
        for attack, aim in run.outcome.audit["aims"].items():
            titles[f"gain_{attack}"] = f"{attack}: {aim}"
            titles[f"gain_{attack}_granted"] = f"{attack}, with every consent: {aim}"
    return titles


def _gains_enough(series: dict[str, list[plots.Spot]]) -> bool:
    return any(fmean(spot.ys) >= LEAST_GAIN for spots in series.values() for spot in spots)
