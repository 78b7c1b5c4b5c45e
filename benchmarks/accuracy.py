"""Boosting with default settings beside XGBoost, on the same held-out rows.

python benchmarks/accuracy.py DATA_FOLDER [TABLE ...] [--folds N]

The exit status is 1 if any target is missed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
from scipy.io import arff
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.metrics import (
    mean_poisson_deviance,
    mean_squared_error,
    r2_score,
    recall_score,
    roc_auc_score,
)
from sklearn.model_selection import KFold
from workload import print_row

FOLDS = 5
MADE_UP_ROWS = 25_000
"""Each fold of a made-up table trains on 20,000 of these."""


@dataclass(frozen=True)
class Task:
    """What each program is told about the label, and where vertree's predictions are."""

    columns: list[str]
    """The columns of vertree's predictions that are scored."""
    flags: list[str]
    xgboost: dict[str, Any]
    fit_flags: tuple[str, ...] = ()


TWO_CLASSES = Task(
    ["probability_1"], ["--probabilities"], {"objective": "binary:logistic", "lambda": 10}
)
SEVEN_CLASSES = Task(
    [f"probability_{number}" for number in range(7)],
    ["--probabilities"],
    {"objective": "multi:softprob", "num_class": 7, "lambda": 1},
)
NUMBER = Task(["prediction"], [], {"objective": "reg:squarederror", "lambda": 10})
COUNT = Task(["prediction"], [], {"objective": "count:poisson", "lambda": 10}, ("--loss=poisson",))
EXPOSED_COUNT = replace(COUNT, fit_flags=(*COUNT.fit_flags, "--exposure=exposure"))


@dataclass(frozen=True)
class Measure:
    """A way to score predictions, and the worst difference from XGBoost that meets the target."""

    name: str
    score: Callable[[Any, Any], float]
    """Takes the (rows,) labels and the predictions: (rows,), or (rows, classes) beyond two."""
    target: float
    is_loss: bool = False
    """A loss may exceed XGBoost's by the fraction `target`. A score must lead by `target`."""

    def difference(self, ours: float, theirs: float) -> float:
        return ours / theirs - 1 if self.is_loss else ours - theirs

    def is_met(self, difference: float) -> bool:
        return difference <= self.target if self.is_loss else difference >= self.target

    def text(self, difference: float) -> str:
        return f"{difference:+.1%}" if self.is_loss else f"{difference:+.4f}"


def log_loss(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the mean log loss, with the same floor for XGBoost's float32 as for float64."""
    if probabilities.ndim == 1:
        probabilities = np.stack([1 - probabilities, probabilities], axis=1)
    return float(-np.log(probabilities[np.arange(len(labels)), labels].clip(1e-15)).mean())


def accuracy(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return float((probabilities.argmax(axis=1) == labels).mean())


def recall(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return recall_score(labels, probabilities > 0.5)


def auc(target: float) -> Measure:
    return Measure("AUC", roc_auc_score, target)


LOG_LOSS = Measure("log loss", log_loss, 0.02, is_loss=True)
SQUARED_ERROR = Measure("squared error", mean_squared_error, 0.02, is_loss=True)
DEVIANCE = Measure("Poisson deviance", mean_poisson_deviance, 0.02, is_loss=True)


@dataclass(frozen=True)
class Case:
    """A table with the label `y`, and the measures on which vertree must keep up with XGBoost."""

    table: pd.DataFrame
    task: Task
    measures: list[Measure]
    folds_run: int = FOLDS


def adult(folder: Path) -> Case:
    table = pd.concat(
        pd.read_csv(folder / name, header=None, comment="|", na_values="?", skipinitialspace=True)
        for name in ("adult.data", "adult.test")
    )
    labels = table.pop(14).str.startswith(">").astype(int)
    return Case(table.add_prefix("x").assign(y=labels), TWO_CLASSES, [auc(-0.003), LOG_LOSS])


def bank(folder: Path) -> Case:
    table = pd.read_csv(folder / "bank-full.csv", sep=";")
    return Case(
        table.assign(y=(table["y"] == "yes").astype(int)), TWO_CLASSES, [auc(-0.003), LOG_LOSS]
    )


def credit(folder: Path) -> Case:
    return Case(joined(folder, "default_credit", "id"), TWO_CLASSES, [auc(-0.003), LOG_LOSS])


def segment(folder: Path) -> Case:
    table = pd.DataFrame(arff.loadarff(folder / "segment.arff")[0])
    labels, _ = pd.factorize(table.pop("class"))
    return Case(
        table.assign(y=labels), SEVEN_CLASSES, [Measure("accuracy", accuracy, -0.01), LOG_LOSS]
    )


def motor(folder: Path) -> Case:
    table = joined(folder, "motor", "idx").rename(columns={"motor_speed": "y"})
    return Case(table, NUMBER, [Measure("R²", r2_score, -0.005), SQUARED_ERROR])


def visits(folder: Path) -> Case:
    """Visits to a doctor in a year, from the RAND Health Insurance Experiment."""
    table = pd.read_csv(folder / "randhie.csv").rename(columns={"mdvis": "y"})
    return Case(table, COUNT, [DEVIANCE])


def claims(mean: float, _: Path) -> Case:
    """Counts with this mean and a heavy tail, over exposures from a day to five years."""
    random = np.random.default_rng(0)
    table = numbers(random)
    codes = random.integers(60, size=len(table))
    years = np.exp(random.uniform(np.log(1 / 365), np.log(5), len(table)))
    effects = 0.6 * table["x0"] + 0.5 * np.sin(2 * table["x1"]) * (table["x2"] > 0)
    rates = np.exp(effects + random.normal(0, 0.3, 60)[codes]) * random.gamma(2, size=len(table))
    counts = random.poisson(rates * years * mean / (rates * years).mean())
    table = table.assign(code=code_names(codes), exposure=years, y=counts)
    return Case(table, EXPOSED_COUNT, [DEVIANCE])


def constrained(free: Callable[[Path], Case], folder: Path) -> Case:
    """Every numeric column is monotone, in the direction of its rank correlation with the label."""
    table = free(folder).table
    correlations = table.select_dtypes("number").corr("spearman")["y"].drop("y")
    signs = {name: 1 if correlation > 0 else -1 for name, correlation in correlations.items()}
    flags = (f"--monotone={name}={'rising' if signs[name] > 0 else 'falling'}" for name in signs)
    xgboost = TWO_CLASSES.xgboost | {"monotone_constraints": signs}
    return Case(table, replace(TWO_CLASSES, xgboost=xgboost, fit_flags=tuple(flags)), [auc(-0.003)])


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
    return Case(table, TWO_CLASSES, [auc(-0.005)], folds_run=1)


def categories(count: int, _: Path) -> Case:
    """Each of `count` equally common categories has an effect of its own on the log-odds."""
    random = np.random.default_rng(count)
    table = numbers(random)
    codes = random.integers(count, size=len(table))
    log_odds = random.normal(0, 1.5, count)[codes] + table["x0"] - 0.5 * table["x1"]
    table = table.assign(code=code_names(codes), y=random.binomial(1, expit(log_odds)))
    return Case(table, TWO_CLASSES, [auc(-0.005)])


def noise(folder: Path) -> Case:
    """Credit Default, with columns of 100, 300 and 1,000 categories that mean nothing."""
    random = np.random.default_rng(0)
    table = credit(folder).table
    for count in (100, 300, 1000):
        table[f"code{count}"] = code_names(random.integers(count, size=len(table)))
    return Case(table, TWO_CLASSES, [auc(0.03)])


def flag(_: Path) -> Case:
    """A flag is set in 40 of 20,000 rows. It raises the rate from about 1% to 78%."""
    random = np.random.default_rng(0)
    table = numbers(random)
    is_flagged = np.arange(len(table)) % 500 == 0
    rates = np.where(is_flagged, 0.78, expit(table["x0"] - 5))
    table = table.assign(flag=is_flagged.astype(int), y=random.binomial(1, rates))
    # With its default least curvature in a leaf, XGBoost would not split on the flag at all.
    task = replace(TWO_CLASSES, xgboost=TWO_CLASSES.xgboost | {"min_child_weight": 0})
    return Case(table, task, [LOG_LOSS])


def tail(_: Path) -> Case:
    """The positive class is the top 1% of one column."""
    table = numbers(np.random.default_rng(0))
    table["y"] = (table["x0"] > table["x0"].quantile(0.99)).astype(int)
    return Case(table, TWO_CLASSES, [Measure("recall", recall, -0.1)])


CASES: dict[str, Callable[[Path], Case]] = {
    **{case.__name__: case for case in (adult, bank, credit, segment, motor, visits)},
    **{f"claims{mean}": partial(claims, mean) for mean in (0.01, 0.2, 2000)},
    **{f"monotone_{free.__name__}": partial(constrained, free) for free in (credit, bank)},
    **{f"categories{count}": partial(categories, count) for count in (100, 300, 1000)},
    **{case.__name__: case for case in (noise, flag, tail, rare)},
}


def numbers(random: np.random.Generator) -> pd.DataFrame:
    """Return four columns of standard normal values, `x0` to `x3`."""
    return pd.DataFrame(random.normal(size=(MADE_UP_ROWS, 4))).add_prefix("x")


def code_names(codes: np.ndarray) -> list[str]:
    return [f"c{code}" for code in codes]


def joined(folder: Path, name: str, key: str) -> pd.DataFrame:
    guest, host = (
        pd.read_csv(folder / f"{name}_hetero_{side}.csv", index_col=key)
        for side in ("guest", "host")
    )
    return guest.join(host.add_prefix("host_"))


def by_vertree(folder: Path, task: Task) -> np.ndarray:
    """Return the predictions for the folder's test.parquet, after training on its train.parquet."""
    for words in (
        [
            "fit",
            "train.parquet",
            "--label",
            "y",
            "--learner",
            "boost",
            "--out",
            "model",
            *task.fit_flags,
        ],
        ["predict", "model", "--data", "test.parquet", "--out", "vertree.csv", *task.flags],
    ):
        command = [sys.executable, "-P", "-m", "vertree", *words]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
    return pd.read_csv(folder / "vertree.csv").sort_values("id")[task.columns].to_numpy().squeeze()


def by_xgboost(folder: Path, task: Task, bins: int) -> np.ndarray:
    """Return XGBoost's predictions, with vertree's default trees, depth, rate and λ."""
    settings = {"trees": 50, "max_depth": 4, "eta": 0.2, "max_bin": bins} | task.xgboost
    peers.run_isolated("xgboost", "peer_xgboost_pooled.py", folder, json.dumps(settings))
    return np.load(folder / "xgboost.npy").astype(float)


def scores(case: Case) -> np.ndarray:
    """Return (measures, 3) means over the folds: vertree, and XGBoost with 256 bins and with 32."""
    texts = case.table.select_dtypes(exclude="number").columns
    table = case.table.astype(dict.fromkeys(texts, "category"))
    by_fold = []
    for train, test in islice(
        KFold(FOLDS, shuffle=True, random_state=0).split(table), case.folds_run
    ):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            table.iloc[train].to_parquet(folder / "train.parquet", index=False)
            table.iloc[test].to_parquet(folder / "test.parquet", index=False)
            predictions = [
                by_vertree(folder, case.task),
                *(by_xgboost(folder, case.task, bins) for bins in (256, 32)),
            ]
        labels = table["y"].to_numpy()[test]
        by_fold.append(
            [
                [measure.score(labels, predicted) for predicted in predictions]
                for measure in case.measures
            ]
        )
    return np.mean(by_fold, axis=0)


def main(folder: Path, names: list[str], folds: int) -> bool:
    """Print a row for each table and measure, and return whether all meet their targets."""
    print_row("Table", "Metric", "vertree", "XGBoost", "Difference", "Target", "XGBoost, 32 bins")
    met = []
    for name in names or CASES:
        case = CASES[name](folder)
        case = replace(case, folds_run=min(case.folds_run, folds))
        for measure, (ours, theirs, coarse) in zip(case.measures, scores(case), strict=True):
            difference = measure.difference(ours, theirs)
            met.append(measure.is_met(difference))
            print_row(
                name,
                measure.name,
                f"{ours:#.4g}",
                f"{theirs:#.4g}",
                measure.text(difference) if met[-1] else f"**{measure.text(difference)}**",
                measure.text(measure.target),
                f"{coarse:#.4g}",
            )
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare boosting's accuracy with XGBoost's.")
    parser.add_argument("folder", type=Path, help="where the public tables are")
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument(
        "--folds",
        type=int,
        choices=range(1, FOLDS + 1),
        default=FOLDS,
        help="run only so many of the folds, for a quicker and noisier answer",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.tables if name not in CASES]:
        parser.error(f"there is no table {unknown[0]}; choose from {', '.join(CASES)}")
    sys.exit(not main(arguments.folder, arguments.tables, arguments.folds))
