"""Telling an experiment's runs apart, by the axes on which they differ."""

from collections import defaultdict
from collections.abc import Sequence

from vertree.core.render.summary import Json
from vertree.scenarios.experiments.results import Finished, Runs

_FORMATS = {
    "table": "{}",
    "rows": "{:,} rows",
    "taking_part": "{} owners",
    "owners": "of {} owners",
    "deal": "{}",
    "learner": "{}",
    "protocol": "{}",
    "key_bits": "{} bits",
    "network": "{}",
    "noise": "ε = {:g}",
    "noise_on": "on {}",
}
"""How titles give these axes, in this order. Any other follows them as `name = value`."""


def point_of(run: Finished) -> Json:
    """Return the run's axes, as they are for all its repeats."""
    axes = dict(run.axes)
    axes["seed"] -= axes.pop("repeat") - 1
    return axes


def varying(runs: Runs, besides: Sequence[str] = ()) -> list[str]:
    """Return the axes that tell runs apart, `besides` some. The protocol is always one."""
    values = defaultdict(set)
    for run in runs:
        for axis, value in point_of(run).items():
            # Elsewhere None means that the cell does not take the setting, and here no noise.
            if value is not None or axis == "noise":
                values[axis].add(value)
    named = {"protocol", *(axis for axis in values if len(values[axis]) > 1)} - set(besides)
    if all(run.cell.owners == run.cell.taking_part for run in runs):
        named.discard("owners")
    if len({(run.cell.table, run.cell.rows) for run in runs}) == len(values["table"]):
        named.discard("rows")
    return [axis for axis in dict.fromkeys([*_FORMATS, *values]) if axis in named]


def numeric_axes(runs: Runs) -> list[str]:
    """Return the axes that take several numbers: any count of owners, then the longest first."""
    counts = {}
    for axis in varying(runs, besides=["seed"]):
        values = {run.axes[axis] for run in runs} - {None}
        if len(values) > 1 and all(type(value) in (int, float) for value in values):
            counts[axis] = len(values)
    return sorted(counts, key=lambda axis: (axis != "taking_part", -counts[axis]))


def protocol_axes(runs: Runs) -> list[str]:
    """Return the protocol's axis, and those of the options of the protocols that ran."""
    options = {run.column(key) for run in runs for key in dict(run.cell.settings.options)}
    return ["protocol", *sorted(options)]


def title_of(run: Finished, axes: Sequence[str]) -> str:
    """Return the run's values on these axes, in words."""
    point = point_of(run)
    words = []
    for axis in axes:
        if point[axis] is not None:
            words.append(_FORMATS.get(axis, axis + " = {}").format(point[axis]))
        elif axis == "noise":
            words.append("no noise")
    return ", ".join(words)


def full_titles(runs: Runs) -> list[str]:
    """Return a title for each run that no other has, with its owners and any repeat."""
    axes = list(dict.fromkeys(["taking_part", *varying(runs)]))
    if all(run.cell.repeat == 1 for run in runs):
        return [title_of(run, axes) for run in runs]
    return [f"{title_of(run, axes)}, repeat {run.cell.repeat}" for run in runs]


def grouped(runs: Runs, axes: Sequence[str]) -> dict[str, list[Finished]]:
    """Return the runs by their title on these axes."""
    groups = defaultdict(list)
    for run in runs:
        groups[title_of(run, axes)].append(run)
    return groups


def measured(runs: Runs, column: str, scale: float = 1.0) -> list[float]:
    """Return the figures in a column of results.csv, times `scale`, of the runs that have one."""
    values = (run.row().get(column) for run in runs)
    return [value * scale for value in values if value is not None]
