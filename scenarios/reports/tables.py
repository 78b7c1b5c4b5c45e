"""A result's figures as small tables of text, for the terminal and for pages alike."""

from collections.abc import Mapping

from vertree.core.errors import printable
from vertree.core.protocols.protocol import PROTOCOLS, SEEN_BY_EVERY_OWNER
from vertree.core.render.summary import Json
from vertree.core.settings.training import Join

Rows = list[list[str]]
"""The first row is the header."""

_SETS = {"evaluated": "evaluated", "train": "training", "test": "held out", "cv": "cross-validated"}
_CLASS_METRICS = {
    "accuracy": "accuracy",
    "kappa": "kappa",
    "auc": "AUC",
    "mae": "MAE",
    "rmse": "RMSE",
    "rae": "RAE",
    "rrse": "RRSE",
}
_ERROR_METRICS = {"r2": "R²", "mae": "MAE", "rmse": "RMSE"}
AUDIT_TEXT = (
    "Decimals are AUC, where 0.5 is a blind guess, and per cents are shares of the rows.\n"
    "The baseline is what a party reaches without the run. A stronger attack may reach more."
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
_MOST_CLASSES, _MOST_COLUMNS = 12, 10


def headline(result: Json) -> str:
    """What was grown on how many rows, and for a joint run how many rows matched."""
    rows, tree = result["rows"], result["settings"]["tree"]
    text = f"{result['task'].capitalize()} by {tree['learner']} on {rows['train']:,} rows"
    text += f", with {rows['test']:,} held out" if rows["test"] else ""
    text += f", pruned at alpha {result['alpha']:.4g}" if result["alpha"] is not None else ""
    lines = [f"{text}."]
    if "owners" in rows:
        lines.append(matched_rows(rows))
    if "weight" in result:
        lines.append(f"Rows count by {result['weight']} in training, and once each in the metrics.")
    return "\n".join(map(printable, lines))


def matched_rows(rows: Json) -> str:
    """A sentence on how many rows matched, under either join."""
    if "matched" in rows:
        files = ", ".join(f"{count:,} at {name}" for name, count in rows["owners"].items())
        who = "the other owner has" if len(rows["owners"]) == 2 else "each other owner has at least"
        return (
            f"Left join: {who} {rows['matched']:,} of the label owner's {rows['aligned']:,} rows, "
            f"and all are kept. Rows: {files}."
        )
    each = (f"{rows['aligned']:,} of {count:,} at {name}" for name, count in rows["owners"].items())
    return f"Matched rows: {', '.join(each)}."


def findings(result: Json) -> list[Rows]:
    """The tables of metrics, of classes and of importance, as far as `result` has them."""
    tables = [metrics(result)]
    sets = result["metrics"]
    most_telling = next(name for name in ("evaluated", "test", "cv", "train") if name in sets)
    if 0 < len(sets[most_telling].get("classes", ())) <= _MOST_CLASSES:
        tables.append(_classes(_SETS[most_telling], sets[most_telling]))
    importance = result.get("importance", {})
    if importance.get("columns"):
        columns = []
        for entry in importance["columns"][:_MOST_COLUMNS]:
            owner = f" [{entry['owner']}]" if entry["owner"] else ""
            columns.append([entry["column"] + owner, f"{entry['share']:.1%}"])
        tables.append([["column", "importance"], *columns])
        if importance["owners"]:
            shares = [[name, f"{share:.1%}"] for name, share in importance["owners"].items()]
            tables.append([["owner", "importance"], *shares])
    return tables


def costs(by_protocol: Mapping[str, Json]) -> Rows:
    """A row of time and traffic for each protocol's cost."""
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
    """A row for each owner, with its traffic in each phase of the job."""
    phases = cost["bytes_by_phase"]
    owners = next(iter(phases.values()))
    rows = ([name, *(size(phase[name]) for phase in phases.values())] for name in owners)
    return [[title, *phases], *rows]


def parties(cost: Json) -> Rows:
    """A row for each party, with its CPU time and memory."""
    return [["party", "CPU seconds", "peak memory"]] + [
        [name, f"{party['cpu_seconds']:.2f}", size(party["peak_memory"])]
        for name, party in cost["parties"].items()
    ]


def disclosures(protocol: str, join: Join = "inner") -> Rows:
    """A row for each role, with what it sees under this protocol and join."""
    seen: list[tuple[str, str]] = [*PROTOCOLS[protocol].seen_by_role.items()]
    if not PROTOCOLS[protocol].has_own_jobs:  # The join and the splits are open to the owners.
        seen += _SEEN_BY_JOIN[join].items()
    return [[f"under {protocol}", "got to see"], *map(list, seen)]


def audit(found: Json) -> Rows:
    """A row for each party and each attack that it can try."""

    def figures(score: Json, is_auc: bool) -> list[str]:
        return [format(score[key], ".3f" if is_auc else ".1%") for key in ("attack", "baseline")]

    rows = [["party", "tries to learn", "attack", "baseline"]]
    failed = {(own["party"], own["attack"]) for own in found.get("faults", ())}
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
                    [name, aim, "failed" if (name, attack) in failed else "not measured", "-"]
                )
    return rows


def size(count: float) -> str:
    """A number of bytes in B, kB or MB."""
    if count >= 1e6:
        return f"{count / 1e6:,.1f} MB"
    return f"{count / 1e3:.0f} kB" if count >= 1e3 else f"{count:.0f} B"


def figure(value: float | None) -> str:
    """A metric to four decimals, or four digits if very large or small. None is a dash."""
    if value is None:
        return "-"
    return f"{value:.4f}" if value == 0 or 0.01 <= abs(value) < 1e4 else f"{value:.4g}"


def metrics(result: Json) -> Rows:
    """A row for each set of rows that was measured, and for the label owner alone."""
    sets = {_SETS[name]: scores for name, scores in result["metrics"].items()}
    for name, scores in result.get("label_owner_alone", {}).items():
        sets[f"{_SETS[name]}, label owner alone"] = scores
    first = next(iter(sets.values()))
    names = _ERROR_METRICS if "r2" in first else _CLASS_METRICS
    shown = [key for key in names if any(scores[key] is not None for scores in sets.values())]
    rows = [["", "rows", *(names[key] for key in shown)]]
    for name, scores in sets.items():
        title = f"{name} (estimates)" if scores.get("estimated") else name
        rows.append([title, f"{scores['rows']:,}", *(figure(scores[key]) for key in shown)])
    return rows


def _classes(title: str, scores: Json) -> Rows:
    classes = scores["classes"]
    rows = [[f"class, {title}", "precision", "recall", *(f"as {name}" for name in classes)]]
    for name, own in classes.items():
        taken = (f"{scores['confusion'].get(name, {}).get(guess, 0):,}" for guess in classes)
        rows.append([name, figure(own["precision"]), figure(own["recall"]), *taken])
    return rows
