"""Boosting with default settings beside XGBoost, on the same held-out rows.

python benchmarks/accuracy.py DATA_FOLDER [adult] [bank] [credit] [segment] [motor] [rare]
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
from scipy.io import arff
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import KFold
from workload import print_row

FOLDS = 5


@dataclass(frozen=True)
class Scoring:
    """How predictions are scored, and what XGBoost needs to be told."""

    metric: str
    score: Callable[[Any, Any], float]
    column: str
    """The column of vertree's predictions that is scored."""
    xgboost: dict[str, Any]


TWO_CLASSES = Scoring(
    "AUC", roc_auc_score, "probability_1", {"objective": "binary:logistic", "lambda": 10}
)
SEVEN_CLASSES = Scoring(
    "accuracy",
    accuracy_score,
    "prediction",
    {"objective": "multi:softmax", "num_class": 7, "lambda": 1},
)
NUMBER = Scoring("R²", r2_score, "prediction", {"objective": "reg:squarederror", "lambda": 10})


@dataclass(frozen=True)
class Case:
    """A table with the label `y`, and how far vertree's score may fall below XGBoost's."""

    table: pd.DataFrame
    scoring: Scoring
    allowed: float
    folds_run: int = FOLDS


def adult(folder: Path) -> Case:
    table = pd.concat(
        pd.read_csv(folder / name, header=None, comment="|", na_values="?", skipinitialspace=True)
        for name in ("adult.data", "adult.test")
    )
    labels = table.pop(14).str.startswith(">").astype(int)
    return Case(table.add_prefix("x").assign(y=labels), TWO_CLASSES, 0.003)


def bank(folder: Path) -> Case:
    table = pd.read_csv(folder / "bank-full.csv", sep=";")
    return Case(table.assign(y=(table["y"] == "yes").astype(int)), TWO_CLASSES, 0.003)


def credit(folder: Path) -> Case:
    return Case(joined(folder, "default_credit", "id"), TWO_CLASSES, 0.003)


def segment(folder: Path) -> Case:
    table = pd.DataFrame(arff.loadarff(folder / "segment.arff")[0])
    labels, _ = pd.factorize(table.pop("class"))
    return Case(table.assign(y=labels), SEVEN_CLASSES, 0.01)


def motor(folder: Path) -> Case:
    return Case(joined(folder, "motor", "idx").rename(columns={"motor_speed": "y"}), NUMBER, 0.005)


def rare(_: Path) -> Case:
    """A million training rows, of which 0.4% are positive."""
    values, labels = make_classification(
        1_250_000,
        30,
        n_informative=15,
        n_redundant=5,
        weights=[0.996],
        flip_y=0,
        class_sep=0.5,
        random_state=0,
    )
    table = pd.DataFrame(values).add_prefix("x").assign(y=labels)
    return Case(table, TWO_CLASSES, 0.005, folds_run=1)


def joined(folder: Path, name: str, key: str) -> pd.DataFrame:
    guest, host = (
        pd.read_csv(folder / f"{name}_hetero_{side}.csv", index_col=key)
        for side in ("guest", "host")
    )
    return guest.join(host.add_prefix("host_"))


def by_vertree(folder: Path, scoring: Scoring) -> np.ndarray:
    """(rows,) predictions for the folder's test.parquet, after training on its train.parquet."""
    extra = ["--probabilities"] if scoring is TWO_CLASSES else []
    for words in (
        ["fit", "train.parquet", "--label", "y", "--learner", "boost", "--out", "model"],
        ["predict", "model", "--data", "test.parquet", "--out", "vertree.csv", *extra],
    ):
        command = [sys.executable, "-P", "-m", "vertree", *words]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
    return pd.read_csv(folder / "vertree.csv").sort_values("id")[scoring.column].to_numpy()


def by_xgboost(folder: Path, scoring: Scoring, bins: int) -> np.ndarray:
    """Return XGBoost's (rows,) predictions, with vertree's default trees, depth, rate and λ."""
    settings = {"trees": 50, "max_depth": 4, "eta": 0.2, "max_bin": bins} | scoring.xgboost
    peers.run_isolated("xgboost", "peer_xgboost_pooled.py", folder, json.dumps(settings))
    return np.load(folder / "xgboost.npy")


def scores(case: Case) -> np.ndarray:
    """Return the mean scores over the folds: vertree's, and XGBoost's with 256 bins and with 32."""
    texts = case.table.select_dtypes(exclude="number").columns
    table = case.table.astype(dict.fromkeys(texts, "category"))
    scoring = case.scoring
    by_fold = []
    for train, test in islice(
        KFold(FOLDS, shuffle=True, random_state=0).split(table), case.folds_run
    ):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            table.iloc[train].to_parquet(folder / "train.parquet", index=False)
            table.iloc[test].to_parquet(folder / "test.parquet", index=False)
            predictions = [
                by_vertree(folder, scoring),
                *(by_xgboost(folder, scoring, bins) for bins in (256, 32)),
            ]
        by_fold.append(
            [scoring.score(table["y"].iloc[test], predicted) for predicted in predictions]
        )
    return np.mean(by_fold, axis=0)


def main(folder: Path, names: list[str]) -> bool:
    """Print a row for each table, and return whether all meet their targets."""
    cases = {case.__name__: case for case in (adult, bank, credit, segment, motor, rare)}
    print_row("Table", "Metric", "vertree", "XGBoost", "Difference", "Target", "XGBoost, 32 bins")
    met = []
    for name in names or cases:
        case = cases[name](folder)
        ours, theirs, coarse = scores(case)
        met.append(ours >= theirs - case.allowed)
        difference = f"{ours - theirs:+.4f}" if met[-1] else f"**{ours - theirs:+.4f}**"
        print_row(
            name,
            case.scoring.metric,
            f"{ours:.4f}",
            f"{theirs:.4f}",
            difference,
            -case.allowed,
            f"{coarse:.4f}",
        )
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]), sys.argv[2:]))
