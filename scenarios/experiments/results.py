"""A finished cell as a row of results.csv."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vertree.core.render.summary import Json
from vertree.core.tables.write import csv_text
from vertree.scenarios.audit.findings import flat_scores
from vertree.scenarios.experiments.cells import MAIN_SETTINGS, Cell, CellResult

_COSTS = ("network_seconds", "cpu_seconds", "launcher_cpu_seconds", "bytes", "rounds", "trips")
_SCORES = ("accuracy", "auc", "kappa", "r2", "rmse")


@dataclass(frozen=True)
class Finished:
    """A cell that has run, whether or not it failed."""

    cell: Cell
    outcome: CellResult
    further_axes: Sequence[str]
    """The settings that the plan's results list beside the main ones."""

    def column(self, key: str) -> str:
        """The column of a setting. A plug-in's option may have the name of another column."""
        taken = key not in MAIN_SETTINGS and key in self.cell.axes() | self._measured
        return f"option_{key}" if taken else key

    @cached_property
    def axes(self) -> Json:
        """What ran, by column of results.csv."""
        further = {self.column(key): self.cell.setting(key) for key in self.further_axes}
        return self.cell.axes() | further

    def row(self) -> Json:
        """The cell's row of results.csv, by column."""
        return self.axes | self._measured

    @cached_property
    def _measured(self) -> Json:
        outcome = self.outcome
        result = self.outcome.result
        cost = result.get("cost", {"seconds": {}, "parties": {}})
        parties = cost["parties"]
        metrics = result.get("metrics", {})
        row = {
            "status": "failed" if outcome.error else "done",
            "seconds": cost["seconds"].get("total"),
            "fit_seconds": cost["seconds"].get("fit"),
            **{key: cost.get(key) for key in _COSTS},
            "peak_memory": max((party["peak_memory"] for party in parties.values()), default=None),
            "equals_pooled": outcome.equals_pooled,
            **_verdict_columns(outcome),
        }
        scores_by_prefix = {
            "": metrics.get("test", {}),
            "alone_": result.get("label_owner_alone", {}).get("test", {}),
            "pooled_": outcome.pooled_metrics,
        }
        if "folds" in self.further_axes:
            scores_by_prefix["cv_"] = metrics.get("cv", {})
        for prefix, scores in scores_by_prefix.items():
            row |= {prefix + key: scores.get(key) for key in _SCORES}
        row |= {key: cost.get(key) for key in ("arithmetic", "matrix_product")}
        row |= outcome.dealt
        row |= flat_scores(outcome.audit) if outcome.audit else {}
        row["error"] = outcome.error
        row["cell"] = self.cell.key(outcome.code)
        row |= {f"{name}_version": version for name, version in outcome.versions.items()}
        row |= {f"cpu_seconds_{name}": party["cpu_seconds"] for name, party in parties.items()}
        return row


Runs = Sequence[Finished]


def rows_csv(rows: Sequence[Json]) -> str:
    """Return rows as CSV with every column that any of them has, safe to open in a spreadsheet."""
    header = list(dict.fromkeys(column for row in rows for column in row))
    return csv_text(header, ([row.get(column) for column in header] for row in rows))


def _verdict_columns(outcome: CellResult) -> Json:
    """Return the verdict's metric, its figures on the held-out rows, and its finding."""
    assessment = outcome.result.get("assessment", {}).get("test", {})
    columns = {"metric": assessment.get("metric")}
    for column, key in (("score", "joint"), ("lift", "lift")):
        estimate = assessment.get(key) or {}
        columns[column] = estimate.get("value")
        columns |= {f"{column}_{end}": estimate.get(end) for end in ("low", "high")}
    columns["verdict"] = outcome.result.get("verdict", {}).get("finding")
    columns["alone_score"] = (assessment.get("alone") or {}).get("value")
    columns["pooled_score"] = outcome.pooled_score
    return columns
