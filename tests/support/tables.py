"""Small tables, and trees grown from them pooled and jointly."""

from dataclasses import replace

import numpy as np

from support import shared
from vertree.core.fit import pooled
from vertree.core.model.kinds import SingleTree
from vertree.core.model.pooled_prediction import leaves_of
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Use
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.render.summary import summary
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.formats import read_raw
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.table import Column, ColumnType, Table, row_numbers
from vertree.scenarios import train as runs
from vertree.scenarios.data.split import blocks, cut
from vertree.scenarios.local.in_memory import in_memory

FULL = {"max_depth": 0, "min_leaf": 1, "max_bins": 0}


def column(name, values):
    values = np.asarray(values)
    if values.dtype.kind in "fiub":
        return Column(name, ColumnType(kind="number"), values.astype(float))
    names = sorted({value for value in values.tolist() if value is not None})
    codes = np.array([-1 if value is None else names.index(value) for value in values.tolist()])
    return Column(name, ColumnType(kind="category"), codes, tuple(names), declared=True)


def table_of(label, **columns):
    features = tuple(column(name, values) for name, values in columns.items())
    return Table("a test", row_numbers(len(label)), (), features, column("y", label))


def numbers(values, label):
    return table_of(label, **{f"x{at}": cells for at, cells in enumerate(np.asarray(values).T)})


def random_table(seed, rows=None, columns=None, regression=False, missing=True):
    """Few distinct values, so that ties are common."""
    rng = np.random.default_rng(seed)
    rows, cells, signal = rows or int(rng.integers(3, 120)), {}, 0
    for at in range(columns or int(rng.integers(2, 9))):
        codes = rng.integers(0, rng.choice([1, 2, 3, 6, 14, 50]), rows)
        absent = rng.random(rows) < rng.choice([0, 0, 0.2]) * missing
        signal = signal + rng.normal(size=50)[codes]
        if rng.random() < 0.5:
            cells[f"c{at}"] = np.where(absent, np.nan, codes / 4)
        else:
            cells[f"c{at}"] = np.where(
                absent, None, np.array([f"v{code}" for code in codes], object)
            )
    signal = signal + rng.normal(size=rows)
    if regression:
        return table_of(signal, **cells)
    edges = np.quantile(signal, np.sort(rng.random(rng.integers(1, 5))))
    return table_of([f"k{at}" for at in np.searchsorted(edges, signal)], **cells)


def public(name):
    path = shared(name)
    label = read_raw(path, ReadSettings()).columns[0 if name == "spect.test.arff" else -1].name
    return read_table(path, ReadSettings(label=label))


def settings_of(**given):
    """Under these, any protocol grows the pooled tree."""
    exact = PROTOCOLS[given["protocol"]].exact_with if "protocol" in given else {}
    return JobSettings().with_settings(**{**exact, **given})


def fit(table, **settings):
    """Under a named protocol it resolves defaults, and estimates errors, as that protocol does."""
    chosen = settings_of(**{"protocol": "plain"} | settings)
    if "protocol" not in settings:
        return pooled.fit(Dataset(table, chosen, ReadSettings()))[0]
    dataset = Dataset(table, chosen.spelled_out(), ReadSettings())
    return pooled.fit_joined(
        {"pooled": dataset}, counts_only=PROTOCOLS[chosen.protocol].counts_only
    )[0]


def setups(table, owners):
    hands = blocks(range(len(table.columns)), owners) if isinstance(owners, int) else owners
    return [share.setup(name) for name, share in cut(table, ReadSettings(), hands).items()]


def joint(table, owners=2, backend=in_memory, **settings):
    return runs.train(settings_of(**settings), setups(table, owners), backend)


def without_owners(node):
    if isinstance(node, list):
        return [*map(without_owners, node)]
    node = {key: value for key, value in node.items() if key != "owner"}
    if "branches" in node:
        node["branches"] = [
            branch | {"node": without_owners(branch["node"])} for branch in node["branches"]
        ]
    return node


def assert_same(model, reference):
    ours, theirs = summary(model), summary(reference)
    key = "trees" if model.is_boosted else "tree"
    assert without_owners(ours[key]) == without_owners(theirs[key])
    assert model.coordinator.same_tree(reference.coordinator)
    assert ours["metrics"] == theirs["metrics"]


def groups(leaves):
    return {frozenset(np.flatnonzero(leaves == leaf).tolist()) for leaf in np.unique(leaves)}


def partition(model, table):
    return groups(leaves_of(model, table))


def metrics(model, rows="train"):
    return summary(model)["metrics"][rows]


def files_of(table, owners):
    return {setup.name: (setup.data, ReadSettings()) for setup in setups(table, owners)}


def leaf_values(model):
    outcomes = SingleTree.of_label_owner(model.owners["pooled"]).leaf_outcomes[:, 0]
    return np.array([model.label.value(outcome) for outcome in outcomes])


def divided(table, fold, **settings):
    """The training rows and the held-out rows."""
    uses = Dataset(table, settings_of(**settings), ReadSettings()).sampler.uses(fold)
    return np.flatnonzero(uses == Use.TRAINING), np.flatnonzero(uses == Use.HELD_OUT)


def weighted(table, seed=0):
    """With a few distinct row weights, so that ties are still common."""
    return replace(table, weights=np.random.default_rng(seed).choice([0.5, 1, 1, 3], len(table)))
