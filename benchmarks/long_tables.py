"""A long table with a rare class, on which `sample_rows` is set beside XGBoost on all the rows.

python benchmarks/long_tables.py [ROWS SAMPLE_ROWS]

The defaults are 5,000,000 and 200,000, which take about 6 GB of memory and three CPU minutes.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w
from accuracy import TWO_CLASSES, by_xgboost
from sklearn.metrics import roc_auc_score
from workload import Timing, boosting, peak_memory, print_row, timed

from vertree.core.model.pooled_prediction import predict_pooled
from vertree.core.model.predictions import Question
from vertree.core.model.storage import load_model
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.predict import read_tables

COLUMNS = 30
RATE = 0.005
LATER_ROWS = 1_000_000
OWNERS = ("owner0", "owner1")


@dataclass(frozen=True)
class Sampled:
    """A job with `sample_rows`, and how its model does on rows that it has not seen."""

    job: Timing
    short_job: Timing
    """A job without a sample, on a table of half as many rows as the sample has."""
    auc: float
    xgboost_auc: float
    predicted_over_actual: list[float]
    """The ratio of the two rates in all the rows, and in the highest tenth and hundredth."""


def rare_table(rows: int, seed: int) -> pa.Table:
    """Make a table whose label `y` depends on every other column, and on some pairs of them."""
    random = np.random.default_rng(seed)
    values = random.standard_normal((COLUMNS, rows), np.float32)
    informative = values[::2]
    log_odds = np.linspace(0.7, 0.1, len(informative), dtype=np.float32) @ informative
    log_odds += 0.5 * informative[0] * informative[-1] + 0.8 * (abs(informative[9]) > 1.5)
    risks = log_odds + random.logistic(size=rows)
    labels = (risks > np.quantile(risks, 1 - RATE)).astype(np.int8)
    columns = {f"x{number}": column for number, column in enumerate(values)}
    return pa.table({"id": np.arange(rows), **columns, "y": labels})


def write_scenario(folder: Path, table: pa.Table) -> Path:
    """Deal the table's columns to two owners, and return the path of their scenario."""
    folder.mkdir()
    features = table.column_names[1:-1]
    hands = [*features[: COLUMNS // 2], "y"], features[COLUMNS // 2 :]
    for owner, hand in zip(OWNERS, hands, strict=True):
        pq.write_table(table.select(["id", *hand]), folder / f"{owner}.parquet")
    owners = {owner: {"data": f"{owner}.parquet", "id": "id"} for owner in OWNERS}
    owners[OWNERS[0]]["label"] = "y"
    (folder / "scenario.toml").write_text(tomli_w.dumps({"owners": owners}))
    return folder / "scenario.toml"


def sampled(rows: int = 5_000_000, sample_rows: int = 200_000) -> Sampled:
    """Boost 50 trees on a sample of so many `rows`, and score a million further ones."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        later = rare_table(LATER_ROWS, seed=1)
        pq.write_table(later.drop_columns("id"), folder / "test.parquet")
        table = rare_table(rows, seed=0)
        pq.write_table(table.drop_columns("id"), folder / "train.parquet")
        scenario = write_scenario(folder / "long", table)
        short = write_scenario(folder / "short", table.slice(0, sample_rows // 2))
        del table
        flags = [*boosting(50), "--out"]
        run = folder / "run"
        job = timed(["run", str(scenario), "--sample-rows", str(sample_rows), *flags, str(run)])
        short_job = timed(["run", str(short), *flags, str(folder / "short-run")])
        predicted = probabilities(run, later)
        by_peer = by_xgboost(folder, TWO_CLASSES, 32)
    labels = later["y"].to_numpy()
    riskiest_first = np.argsort(-predicted)
    tops = (riskiest_first[: LATER_ROWS // parts] for parts in (1, 10, 100))
    return Sampled(
        job,
        short_job,
        roc_auc_score(labels, predicted),
        roc_auc_score(labels, by_peer),
        [predicted[top].sum() / labels[top].sum() for top in tops],
    )


def probabilities(run: Path, later: pa.Table) -> np.ndarray:
    """Score a pooled table in this process, with all the parts of a run's model."""
    model = load_model(run)
    tables = read_tables(model, dict.fromkeys(OWNERS, (later, ReadSettings())), labelled=False)
    found = predict_pooled(model, tables, Question(probabilities=True), None, {})
    return np.array(found.probabilities["1"])[found.answer_of_row]


def main() -> None:
    found = sampled(*map(int, sys.argv[1:]))
    for name, job in (("with the sample", found.job), ("half as many rows", found.short_job)):
        sent = f"{job.cost['bytes'] / 1e9:.1f} GB sent"
        print_row(name, f"fit {job.fit:.1f} s", f"{job.cpu:.1f} CPU s", sent, peak_memory(job))
    print_row("AUC", f"{found.auc:.4f}", f"XGBoost {found.xgboost_auc:.4f}")
    print_row("predicted over actual", *(f"{ratio:.3f}" for ratio in found.predicted_over_actual))


if __name__ == "__main__":
    main()
