"""A result's figures as small tables of text, for the terminal and for pages alike."""

from collections.abc import Callable, Mapping
from functools import partial

from vertree.core.assessment.stability import extent_of
from vertree.core.errors import printable
from vertree.core.protocols.protocol import PROTOCOLS, SEEN_BY_EVERY_OWNER
from vertree.core.render.summary import Json
from vertree.core.render.text import percentage
from vertree.core.render.verdict import (
    METRIC_NAMES,
    digits_of,
    figure_text,
    row_count,
    short_figure,
)
from vertree.core.settings.training import Join

Rows = list[list[str]]
"""A table of text, whose first row is the header."""

_SETS = {"evaluated": "evaluated", "train": "training", "test": "held out", "cv": "cross-validated"}
_CLASS_METRICS = {
    "accuracy": "accuracy",
    "kappa": "kappa",
    "auc": "AUC",
    "ks": "KS",
    "mae": "MAE",
    "rmse": "RMSE",
    "rae": "RAE",
    "rrse": "RRSE",
}
_VALIDATION_METRICS = {"gini": "Gini", "brier": "Brier score", "log_loss": "log loss"}
_ERROR_METRICS = {
    "d2": "deviance explained",
    "deviance": "deviance",
    "r2": "R²",
    "mae": "MAE",
    "rmse": "RMSE",
}
AUDIT_TEXT = (
    "Decimals are AUC, where 0.5 is a blind guess, and per cents are shares of the rows.\n"
    "The baseline is what a party reaches without the run. A stronger attack may reach more.\n"
    "A label owner that chooses its inputs is held to the default policy. Granted is what it\n"
    "reaches with answers, any classes, the opened model and all the coordinator's figures."
)
_SEEN_BY_JOIN = {
    "inner": {"every owner": SEEN_BY_EVERY_OWNER},
    "left": {
        "every owner": "the tree's shape, and its own splits",
        "other owners, by the join": (
            "which of their IDs the label owner has, and its number of rows"
        ),
    },
}
_IMPORTANCE_NOTES = {
    "test": "Importance is measured on the held-out rows.",
    "cv": "Importance is measured on each fold's held-out rows.",
    "train": (
        "Importance is measured on the training rows, because no rows were held out. "
        "That flatters columns of noise."
    ),
}
_USE_IS_NOT_WORTH = (
    "It is what this model uses, not what a partner is worth: of two alike, one may get it all.\n"
    "To see what each partner is worth, run compare --partners."
)
WITHOUT_UNITS = (
    "Only the label owner has the label's units. Any errors or deviance here are for the label "
    "scaled to 0–1."
)
_MOST_CLASSES = 12
_MOST_COLUMNS = 10
_WIDEST_CLASS_NAMES = 60
"""Beyond this many letters in all, the confusion matrix numbers its classes."""


def headline(result: Json) -> str:
    """Return what was grown on how many rows, and for a joint run how many rows matched."""
    rows = result.get("rows", {})
    sets = result["metrics"]
    learner = result["settings"]["tree"]["learner"] if "settings" in result else result["learner"]
    text = f"{result['task'].capitalize()} by {learner} on {row_count(result, 'train')} rows"
    text += f", with {row_count(result, 'test')} held out" if "test" in sets else ""
    text += f", pruned at alpha {result['alpha']:.4g}" if result.get("alpha") is not None else ""
    lines = [f"{text}."]
    if "owners" in rows:
        lines += matched_rows(rows)
    elif not rows:
        lines.append(f"Trained in job {result['job']}.")
    if result["task"] == "classification" and "label" not in result:
        lines.append("Only the label owner has the classes' names. They are listed in its order.")
    if result["task"] == "regression" and "label" not in result:
        lines.append(WITHOUT_UNITS)
    if result.get("weighted_probabilities"):
        lines.append("Probabilities are weighted by class, and so are not the classes' rates.")
    if "weight" in result:
        # A model without a version is from a release whose metrics took no weights.
        in_metrics = "in the metrics" if result.get("version") else "once each in the metrics"
        lines.append(f"Rows count by {result['weight']} in training, and {in_metrics}.")
    return "\n".join(map(printable, lines))


def matched_rows(rows: Json) -> list[str]:
    """Return a line on the rows that the join keeps, and one on each partner's match rate."""
    owners = rows["owners"]
    kept = rows["aligned"]
    if "matched" in rows:
        files = ", ".join(f"{count:,} at {name}" for name, count in owners.items())
        joined = f"Left join: {kept:,} rows are kept, matched or not. Rows: {files}."
    else:
        files = ", ".join(f"{kept:,} of {count:,} at {name}" for name, count in owners.items())
        joined = f"Matched rows: {files}."
    (offered,) = (count for name, count in owners.items() if name not in rows["partners"])
    rates = ", ".join(
        f"{name} has {count:,} ({percentage(count / max(offered, 1))})"
        for name, count in rows["partners"].items()
    )
    return [joined, f"Of the label owner's {offered:,} rows, {rates}."]


def drift(evaluated: Json) -> str:
    """Return a sentence on one set of metrics' PSI, by the customary limits of 0.1 and 0.25."""
    if (psi := evaluated.get("psi")) is None:
        return "The model has no record of its training scores, so their drift is unknown."
    return f"PSI is {psi:.3f}: the scores have drifted {extent_of(psi)} from those of training."


def evaluation_remarks(evaluated: Json) -> str:
    """Return the lines under an evaluation's tables: why any R² is absent, and the `drift`."""
    metric = "d2" if "d2" in evaluated else "r2"
    if metric in evaluated and evaluated[metric] is None:
        name = "R²" if metric == "r2" else "The deviance explained"
        undefined = f"{name} is undefined, because the label does not vary among these rows."
        return f"{undefined}\n{drift(evaluated)}"
    return drift(evaluated)


def scores(result: Json) -> list[Rows]:
    """Return a table of metrics and, unless there are many classes or none, one of the classes."""
    tables = [metrics(result)]
    sets = result["metrics"]
    most_telling = next(name for name in ("evaluated", "test", "cv", "train") if name in sets)
    if 0 < len(sets[most_telling].get("classes", ())) <= _MOST_CLASSES:
        tables.append(_classes(_SETS[most_telling], sets[most_telling], _writer(result)))
    return tables


def folds(result: Json) -> list[Rows]:
    """Return one table with each fold's score and any lift, or none without cross-validation."""
    assessment = result.get("assessment", {}).get("cv")
    if not assessment or not assessment["folds"]:
        return []
    metric = METRIC_NAMES[assessment["metric"]]
    digits = digits_of(result)
    has_lift = assessment["alone"] is not None
    rows = [["fold", *([f"{metric}, joint", "alone", "lift"] if has_lift else [metric])]]
    for number, fold in enumerate(assessment["folds"], 1):
        joint = fold["joint"]
        alone = fold["alone"]
        rows.append([str(number), "undefined" if joint is None else figure_text(result, joint)])
        if has_lift:
            rows[-1] += [figure_text(result, alone), _difference(joint, alone, digits)]
    return [rows]


def importance(result: Json) -> list[Rows]:
    """Return tables of the leading columns' and the owners' importance, where there is any."""
    found = result.get("importance", {})
    tables = []
    if columns := found.get("columns"):
        rows = [[column_name(entry), f"{entry['share']:.1%}"] for entry in columns[:_MOST_COLUMNS]]
        tables.append([["column", "importance"], *rows])
    if any(found.get("owners", {}).values()):
        rows = [[name, f"{fraction:.1%}"] for name, fraction in found["owners"].items()]
        tables.append([["owner", "importance (use, not worth)"], *rows])
    return tables


def importance_note(result: Json) -> str:
    """Return where importance was measured, or nothing if the parts at hand do not hold it."""
    found = result.get("importance", {})
    if "rows" not in found:
        return ""
    if importance(result):
        note = _IMPORTANCE_NOTES[found["rows"]]
        if _is_label_owners(result):
            note += " A partner's columns show only in its total."
        return f"{note}\n{_USE_IS_NOT_WORTH}" if found.get("owners") else note
    if found["rows"] == "train":
        return "Without held-out rows, there is no importance to show."
    if "owners" in result.get("told", {}).get("withheld", ()):
        return ""
    return "No column helped on the held-out rows."


def column_name(entry: Json) -> str:
    """Return an entry of `importance.columns` in words: the column, and any owner in brackets."""
    return f"{entry['column']} [{entry['owner']}]" if entry["owner"] else entry["column"]


def costs(by_protocol: Mapping[str, Json]) -> Rows:
    """Return a row of time and traffic for each protocol's cost."""
    rows = [["cost", "seconds", "of which fit", "CPU seconds", "sent", "rounds", "trips"]]
    for protocol, cost in by_protocol.items():
        name = f"{protocol} ({cost['arithmetic']})" if "arithmetic" in cost else protocol
        times = (cost["seconds"]["total"], cost["seconds"]["fit"], cost["cpu_seconds"])
        rows.append(
            [
                name,
                *(f"{seconds:.2f}" for seconds in times),
                size(cost["bytes"]),
                f"{cost['rounds']:,}",
                f"{cost['trips']:,}",
            ]
        )
    return rows


def bytes_by_phase(cost: Json, title: str = "to and from") -> Rows:
    """Return a row for each owner, with its traffic in each phase of the job."""
    phases = cost["bytes_by_phase"]
    owners = next(iter(phases.values()))
    rows = ([name, *(size(phase[name]) for phase in phases.values())] for name in owners)
    return [[title, *phases], *rows]


def parties(cost: Json) -> Rows:
    """Return a row for each party, with its CPU time and memory."""
    return [["party", "CPU seconds", "peak memory"]] + [
        [name, f"{party['cpu_seconds']:.2f}", size(party["peak_memory"])]
        for name, party in cost["parties"].items()
    ]


def disclosures(protocol: str, join: Join = "inner") -> Rows:
    """Return a row for each role, with what it sees under this protocol and join."""
    seen: list[tuple[str, str]] = [*PROTOCOLS[protocol].seen_by_role.items()]
    if not PROTOCOLS[protocol].has_own_jobs:  # The join and the splits are open to the owners.
        seen += _SEEN_BY_JOIN[join].items()
    return [[f"under {protocol}", "got to see"], *map(list, seen)]


def audit(found: Json) -> Rows:
    """Return a row for each party and each attack that it can try."""

    def figures(score: Json, is_auc: bool) -> list[str]:
        form = ".3f" if is_auc else ".1%"
        keys = ("attack", "baseline", "granted")
        return [format(score[key], form) if key in score else "" for key in keys]

    rows = [["party", "tries to learn", "attack", "baseline", "granted"]]
    failed = {(fault["party"], fault["attack"]) for fault in found.get("faults", ())}
    for name, party in found["parties"].items():
        for attack, aim in found["aims"].items():
            if score := party.get(attack):
                is_auc = score.get("measure") == "auc"
                rows.append([name, aim, *figures(score, is_auc)])
                if worst := score.get("most_exposed"):
                    which = f"the most exposed of them: {worst['column']} [{worst['owner']}]"
                    rows.append([name, which, *figures(worst, is_auc)])
            elif attack in party:
                rows.append(
                    [name, aim, "failed" if (name, attack) in failed else "not measured", "-", ""]
                )
    return rows


def size(count: float) -> str:
    """Return a number of bytes in B, kB or MB."""
    if count >= 1e6:
        return f"{count / 1e6:,.1f} MB"
    return f"{count / 1e3:.0f} kB" if count >= 1e3 else f"{count:.0f} B"


def figure(value: float | None) -> str:
    """Return a metric to four decimals, or four digits if very large or small. None is a dash."""
    if value is None:
        return "-"
    return f"{value:.4f}" if value == 0 or 0.01 <= abs(value) < 1e4 else f"{value:.4g}"


def metrics(result: Json) -> Rows:
    """Return a row for each set of rows that was measured, and for the label owner alone."""
    sets = [
        (_SETS[name], measured, _writer(result)) for name, measured in result["metrics"].items()
    ]
    for name, measured in result.get("label_owner_alone", {}).items():
        sets.append((f"{_SETS[name]}, label owner alone", measured, _short_writer(result)))
    names = _ERROR_METRICS if "r2" in sets[0][1] else _CLASS_METRICS
    shown = [key for key in names if any(measured.get(key) is not None for _, measured, _ in sets)]
    rows = [["", "rows", *(names[key] for key in shown)]]
    for name, measured, written in sets:
        title = f"{name} (estimates)" if measured.get("estimated") else name
        rows.append(
            [title, f"{measured['rows']:,}", *(written(measured.get(key)) for key in shown)]
        )
    return rows


def validation_metrics(result: Json) -> list[Rows]:
    """Return one table of Gini, Brier score and log loss, or none if no set has any of them."""
    sets = {_SETS[name]: measured for name, measured in result["metrics"].items()}
    for name, measured in result.get("label_owner_alone", {}).items():
        sets[f"{_SETS[name]}, label owner alone"] = measured
    known = {
        title: {key: measured[key] for key in _VALIDATION_METRICS if measured.get(key) is not None}
        for title, measured in sets.items()
    }
    shown = [key for key in _VALIDATION_METRICS if any(key in found for found in known.values())]
    rows = [
        [title, *(figure_text(result, found.get(key)) for key in shown)]
        for title, found in known.items()
        if found
    ]
    return [[["", *(_VALIDATION_METRICS[key] for key in shown)], *rows]] if rows else []


def _is_label_owners(result: Json) -> bool:
    """Return whether `result` sums up a model from what the label owner was told."""
    return "told" in result


def _writer(result: Json) -> Callable[[float | None], str]:
    """Return what formats the joint model's metrics. The label owner is told only a few digits."""
    return _short_writer(result) if _is_label_owners(result) else figure


def _short_writer(result: Json) -> Callable[[float | None], str]:
    return partial(figure_text, result)


def _difference(joint: float | None, alone: float | None, digits: int) -> str:
    """Return a fold's lift, with no more decimals than its two scores have digits."""
    if joint is None or alone is None:
        return "-"
    lift = joint - alone
    return f"{lift:+z.{digits}f}" if abs(lift) < 1 else short_figure(lift, "+", digits)


def _classes(title: str, measured: Json, written: Callable[[float | None], str]) -> Rows:
    classes = measured["classes"]
    keys = {"precision": "precision", "recall": "recall"}
    if len(classes) > 2 and any(figures.get("auc") is not None for figures in classes.values()):
        keys["auc"] = "AUC"
    is_numbered = sum(map(len, classes)) > _WIDEST_CLASS_NAMES
    guesses = range(1, len(classes) + 1) if is_numbered else classes
    rows = [[f"class, {title}", *keys.values(), *(f"as {guess}" for guess in guesses)]]
    for number, (name, figures) in enumerate(classes.items(), 1):
        taken = (f"{measured['confusion'].get(name, {}).get(guess, 0):,}" for guess in classes)
        named = f"{number}: {name}" if is_numbered else name
        rows.append([named, *(written(figures[key]) for key in keys), *taken])
    return rows
