"""Our trees, held against Weka's trees and scikit-learn's accuracy.

The public tables need ../shared. Those of weka/regenerate.py need nothing.
"""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from support import shared
from support.tables import FULL, divided, fit, metrics, partition, public
from vertree.core.prepare.folds import Fold
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.reader import read_table
from vertree.scenarios.data.join import pool
from vertree.scenarios.scenario import OwnerFile

WEKA = Path(__file__).with_name("weka")
SCRIPT = runpy.run_path(WEKA / "regenerate.py")
LIKE_WEKA = {
    "id3": {"learner": "id3"},
    "j48-unpruned": {"learner": "c45", "min_leaf": 2},
    "j48-pruned": {"learner": "c45", "min_leaf": 2, "prune": "pessimistic"},
}
NOMINAL = ["car", "contact-lenses", "kr-vs-kp", "nursery", "tic-tac-toe", "weather.nominal"]
MIXED = ["credit-g", "diabetes", "iris", "segment", "weather.numeric"]
WEKA_NAMES = {
    "kappa": "Kappa statistic",
    "mae": "Mean absolute error",
    "rmse": "Root mean squared error",
    "rae": "Relative absolute error",
    "rrse": "Root relative squared error",
}


def wekas_partition(text, table):
    columns = {column.name: column for column in table.columns}
    leaves = set()
    path = []
    for bars, name, sign, value, leaf in re.findall(
        r"^((?:\| +)*)(\S+) (=|!=|<=|>) (.+?)(: .*)?$", text[: text.index("=== Error")], re.M
    ):
        tested = columns[name]
        if tested.ordered:  # Weka prints a value of the column, to six decimals.
            passes = tested.values <= tested.values[np.abs(tested.values - float(value)).argmin()]
        else:
            passes = tested.values == tested.categories.index(value)
        path[bars.count("|") :] = [passes if sign in ("=", "<=") else ~passes]
        if leaf:
            leaves.add(frozenset(np.flatnonzero(np.all(path, axis=0)).tolist()))
    return leaves - {frozenset()}


def assert_as_weka(name, kind, **settings):
    table = public(f"{name}.arff")
    text = shared(f"weka/{name}.{kind}.txt").read_text()
    model = fit(table, **FULL | settings)
    if kind != "cart":
        assert partition(model, table) == wekas_partition(text, table)
    assert_wekas_metrics(model, text)


def assert_wekas_metrics(model, text):
    for key, title in WEKA_NAMES.items():
        printed, percent = re.search(rf"{title} +([\d.]+) *(%?)", text).groups()
        assert metrics(model)[key] * (100 if percent else 1) == pytest.approx(
            float(printed), abs=6e-5
        )


def weka_table(name, folder):
    return read_table(SCRIPT["write_arff"](name, folder), ReadSettings(label="class"))


@pytest.mark.parametrize(("name", "learner"), SCRIPT["RUNS"])
def test_generated_and_bundled_tables_give_wekas_trees(name, learner, tmp_path):
    table = weka_table(name, tmp_path)
    text = (WEKA / f"{name}.{learner}.txt").read_text()
    model = fit(table, **FULL | LIKE_WEKA[learner])
    assert partition(model, table) == wekas_partition(text, table)
    assert_wekas_metrics(model, text)


@pytest.mark.parametrize("name", NOMINAL)
def test_id3_is_wekas(name):
    assert_as_weka(name, "id3", **LIKE_WEKA["id3"])


@pytest.mark.parametrize("name", NOMINAL + MIXED)
def test_c45_is_j48(name):
    for kind in ("j48-unpruned", "j48-pruned"):
        assert_as_weka(name, kind, **LIKE_WEKA[kind])


@pytest.mark.parametrize("name", ["spect-original", "spect-modified"])
def test_spect_gives_wekas_figures(name):
    assert_as_weka(name, "j48", learner="c45", binary=True)
    assert_as_weka(name, "cart")


def held_out_accuracies(table, seed=0):
    """Ours by default, and scikit-learn's with the same limits, exact splits and one-hot codes."""
    values = np.column_stack(
        [
            column.values if column.ordered else column.values[:, None] == np.unique(column.values)
            for column in table.columns
        ]
    )
    train, test = divided(table, Fold(), test_fraction=0.25, seed=seed)
    theirs = DecisionTreeClassifier(max_depth=6, min_samples_leaf=5, random_state=0)
    theirs.fit(values[train], table.label.values[train])
    # Bins come from the whole table, so their edges' luck averages out only if their number varies.
    chosen = {"test_fraction": 0.25, "seed": seed, "max_bins": 32 - seed % 5}
    ours = metrics(fit(table, **chosen), "test")["accuracy"]
    return ours, theirs.score(values[test], table.label.values[test])


@pytest.mark.parametrize("name", ["adult", "bank", "credit"])
def test_default_accuracy_is_within_half_a_point_of_exact_splits(name):
    if name == "adult":
        table = read_table(shared("adult.data"), ReadSettings(header=False, label="15"))
    elif name == "bank":
        table = read_table(shared("bank-full.csv"), ReadSettings(label="y"))
    else:
        guest = OwnerFile(data=shared("default_credit_hetero_guest.csv"), id="id", label="y")
        host = OwnerFile(data=shared("default_credit_hetero_host.csv"), id="id")
        table = pool({"guest": guest, "host": host}).table
    ours, theirs = held_out_accuracies(table)
    assert ours >= theirs - 0.005


@pytest.mark.parametrize("name", [*SCRIPT["GENERATED"], *SCRIPT["BUNDLED"]])
@pytest.mark.wide
def test_default_accuracy_is_near_scikit_learns_on_small_tables(name, tmp_path):
    table = weka_table(name, tmp_path)
    # On one small test set the two differ by several points either way, so many are averaged.
    ours, theirs = np.mean([held_out_accuracies(table, seed) for seed in range(30)], axis=0)
    assert ours >= theirs - 0.02
