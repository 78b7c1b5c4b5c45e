"""What a validator asks of a model besides its scores: how it was made, and its deciles."""

import math
from itertools import accumulate
from typing import Any

from vertree.core.render.summary import Json
from vertree.core.render.text import percentage
from vertree.core.render.verdict import assessed_sets
from vertree.core.tables.table import number_text
from vertree.scenarios.reports.tables import Rows

_SAMPLE = (
    "At most {:,} of the label owner's rows, with weights. Rates and metrics stand for all its "
    "rows, and counts of rows are the sample's."
)
_SETTINGS_IN_A_TABLE = 10
_COLUMN_ROLES = {
    "label": "label",
    "positive": "positive class",
    "weight": "row weights",
    "exposure": "exposure",
}


def origin(described: Json) -> Rows:
    """Return a table of what trained a summary's model, on which rows, and under which limits."""
    version = described.get("version")
    rows = [
        ["the training", ""],
        ["vertree version", version or "0.2.0 or earlier"],
        ["job", described["job"]],
        ["protocol", described["protocol"] or "none: the files were pooled"],
    ]
    rows += [[title, described[key]] for key, title in _COLUMN_ROLES.items() if key in described]
    if most := described.get("resolved_settings", {}).get("sample_rows"):
        rows.append(["sample", _SAMPLE.format(most)])
    rows.append(["held out", hold_out_rule(described)])
    for partner, rate in described.get("match_rates", {}).items():
        rows.append([f"match rate of {partner}", f"{percentage(rate)} of the label owner's rows"])
    for owner, directions in described.get("monotone", {}).items():
        listed = ", ".join(f"{column} {direction}" for column, direction in directions.items())
        rows.append([f"monotone at {owner}" if described["match_rates"] else "monotone", listed])
    return rows


def hold_out_rule(described: Json) -> str:
    """Return how the rows were chosen on which a summary's model was measured."""
    settings = described.get("resolved_settings", {})
    lots = f"lot (seed {settings['seed']})" if "seed" in settings else "lot"
    group = f", with each {described['group']}'s rows together" if "group" in described else ""
    rules = []
    if tests := described.get("hold_out"):
        conditions = " and ".join(f"{column} {test.strip()}" for column, test in tests.items())
        rules.append(f"The rows with {conditions}.")
        if "group" in described:
            rules.append(f"Any {described['group']} with rows on both sides was kept to one.")
    elif fraction := settings.get("test_fraction"):
        rules.append(f"{percentage(fraction)} of the rows, by {lots}{group}.")
    elif "test" in described["metrics"]:
        rules.append("A test set, by a rule that these parts do not hold.")
    if "cv" in described["metrics"]:
        folds = f"{settings['folds']} folds" if "folds" in settings else "folds"
        rules.append(f"Each of {folds} of the training rows in turn, by {lots}{group}.")
    return " ".join(rules) or "No rows."


def settings_tables(described: Json) -> list[Rows]:
    """Return every setting that took effect, in tables short enough to stand side by side."""
    settings = described.get("resolved_settings", {})
    rows = [[name, _setting_text(value)] for name, value in settings.items()]
    half = (len(rows) + 1) // 2 if len(rows) > _SETTINGS_IN_A_TABLE else len(rows)
    return [[["setting", "value"], *part] for part in (rows[:half], rows[half:]) if part]


def deciles(described: Json) -> list[Rows]:
    """Return one table by decile on the rows of the verdict, or none if the summary has none."""
    sets = assessed_sets(described)
    found = described["assessment"][sets[0]]["deciles"] if sets else []
    if not found:
        return []
    columns = {"decile": [decile["decile"] for decile in found]}
    if found[0]["rows"] is not None:
        columns["rows"] = [f"{decile['rows']:,}" for decile in found]
    unit = next((key for key in ("exposure", "weight") if key in described), "rows")
    share = f"share of {unit}"
    columns[share] = [f"{decile['share']:.1%}" for decile in found]
    if described["task"] == "regression":
        names = ("mean prediction", "actual mean")
        if "exposure" in described:
            names = ("predicted rate", "actual rate")
        for name, key in zip(names, ("predicted", "actual"), strict=True):
            columns[name] = [_mean_text(decile[key], found) for decile in found]
    else:
        columns |= _rate_columns(found, bool(described.get("weighted_probabilities")))
    return [[list(columns), *map(list, zip(*columns.values(), strict=True))]]


def deciles_note(described: Json) -> str:
    """Return the sentences that stand above the table by decile."""
    if described["task"] == "regression":
        order = "Decile 1 has the highest predictions."
    else:
        order = f"Decile 1 is the likeliest to be “{described['positive']}”."
    return (
        f"{order} Rows that were measured as one group stay together, such as a leaf's or those in "
        "one step of the score, so a line may hold more or less than a tenth."
    )


def _rate_columns(found: list[Json], is_weighted: bool) -> dict[str, list[str]]:
    predicted = "weighted probability" if is_weighted else "predicted rate"
    columns = {
        predicted: [_rate_text(decile["predicted"]) for decile in found],
        "actual rate": [_rate_text(decile["actual"]) for decile in found],
    }
    positives = [decile["share"] * decile["actual"] for decile in found]
    if total := sum(positives):
        mean = total / sum(decile["share"] for decile in found)
        columns["times the mean"] = [f"{decile['actual'] / mean:.1f}" for decile in found]
        columns["positives so far"] = [f"{so_far / total:.0%}" for so_far in accumulate(positives)]
    return columns


def _rate_text(rate: float) -> str:
    """Return a rate with its point where the other lines have theirs, unless it is very small."""
    return f"{rate:.1%}" if rate >= 0.01 or not rate else percentage(rate)


def _mean_text(mean: float, found: list[Json]) -> str:
    """Return a mean of the label to three digits of the deciles' range."""
    width = found[0]["predicted"] - found[-1]["predicted"]
    if not 1e-6 < width < 1e12 or abs(mean) > 1e15:
        return f"{mean:.6g}"
    return f"{mean:z,.{max(0, 2 - math.floor(math.log10(width)))}f}"


def _setting_text(value: Any) -> str:
    if isinstance(value, dict):
        return (
            ", ".join(f"{key} = {_setting_text(inner)}" for key, inner in value.items()) or "none"
        )
    if isinstance(value, bool):
        return str(value).lower()
    return number_text(value) if isinstance(value, float) else str(value)
