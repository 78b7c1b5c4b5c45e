"""The fast code, held against a naive one on big integers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import naive
from support.tables import FULL, fit, random_table, settings_of, table_of, weighted
from vertree.core.hiding.trees import RecipientTree
from vertree.core.model.pooled_prediction import _Walk
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.scores import boosting_setup
from vertree.core.prepare.targets import tree_targets
from vertree.core.render.naming import name_tree
from vertree.core.settings.reading import ReadSettings
from vertree.core.tree.objectives import Target
from vertree.core.tree.splitting import settle_ties

SEEDS = st.integers(0, 10**6)


def prepared(table, **chosen):
    dataset = Dataset(table, settings_of(protocol="plain", **chosen), ReadSettings())
    binned = dataset.binned()
    return dataset, [column.tolist() for column in binned.bins], binned.shapes


def splits_of(model, table):
    tree, names = RecipientTree(model, table), [column.name for column in table.columns]
    return {
        (
            names.index(node.column),
            frozenset(frozenset(tree.rows[*way, (node.column, side)].tolist()) for side in (0, 1)),
        )
        for way, node in tree.nodes.items()
        if node.children
    }


def assert_cart_is_naive(table, **chosen):
    dataset, bins, shapes = prepared(table, **chosen)
    targets = tree_targets(dataset.labels, table.weights, dataset.usable, dataset.usable)
    statistics = targets.statistics.dense()[: targets.target.classes or 2].T.tolist()
    limits = chosen["min_leaf"], chosen["max_depth"]
    expected = naive.cart(bins, shapes, statistics, targets.target.weights, *limits)
    assert splits_of(fit(table, **chosen), table) == expected


@settings(max_examples=60)
@given(
    SEEDS,
    st.sampled_from([{}, {"class_weight": "balanced"}, {"task": "regression"}]),
    st.booleans(),
)
def test_cart(seed, task, has_weights):
    table = random_table(seed, rows=50, columns=3, regression="task" in task)
    if seed % 2 and "task" in task:  # Whole targets tie often.
        table = replace(table, label=replace(table.label, values=table.label.values.round()))
    table = weighted(table, seed) if has_weights else table
    assert_cart_is_naive(table, min_leaf=1 + seed % 3, max_depth=4, **task)


@pytest.mark.parametrize("seed", range(6))
def test_cart_with_more_classes_than_categories(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(0, 12, (2, 120))
    labels = [f"k{number}" for number in (kinds.sum(axis=0) + rng.integers(0, 9, 120)) % 25]
    table = table_of(
        labels, **{f"c{at}": [f"v{kind}" for kind in column] for at, column in enumerate(kinds)}
    )
    assert_cart_is_naive(weighted(table) if seed % 2 else table, min_leaf=2, max_depth=3)


def test_integers_decide_where_floats_cannot():
    """The second column's split is better by one part in 10¹⁷."""
    scale, objective = 10**8, Target((1.0, 1.0)).objective()
    totals, lefts = (
        np.array([[2 * scale], [2 * scale]]),
        np.array([[scale + 1, scale + 1], [scale, scale - 1]]),
    )
    gains = objective.merit(totals)(lefts, [0, 0]) + objective.merit(totals)(totals - lefts, [0, 0])
    assert abs(gains[0] - gains[1]) < 1e-15
    assert settle_ties(
        objective, totals, np.arange(2), np.zeros(2, int), lambda at: lefts[:, at]
    ).tolist() == [1]


@settings(max_examples=30)
@given(
    SEEDS,
    st.sampled_from([{}, {"class_weight": "balanced"}, {"task": "regression"}]),
    st.booleans(),
)
def test_boosting(seed, task, has_weights):
    table = random_table(seed, rows=60, columns=3, regression="task" in task)
    table = weighted(table, seed) if has_weights else table
    rate, min_leaf = [0.2, 1.0][seed % 2], 1 + seed % 3
    chosen = task | {"learner": "boost", "trees": 3, "max_depth": 3, "min_leaf": min_leaf}
    chosen |= {"regroup": False, "learning_rate": rate, "l2": [0, 1, 10][seed // 7 % 3]}
    dataset, bins, shapes = prepared(table, **chosen)
    expected = naive.boost(
        bins, shapes, boosting_setup(dataset, dataset.usable), rate, min_leaf, 3, 3
    )
    walk = _Walk(fit(table, **chosen), {"pooled": table})
    assert walk.kind.scores(walk.leaves).tolist() == expected


@given(SEEDS, st.sampled_from(["cart", "id3", "c45", "regression"]))
@pytest.mark.wide
def test_a_weight_of_two_is_a_repeated_row(seed, learner):
    table = random_table(seed, regression=learner == "regression")
    times = np.random.default_rng(seed).integers(1, 4, len(table))
    chosen = FULL | ({"task": learner} if learner == "regression" else {"learner": learner})
    chosen |= {"prune": "pessimistic"} if learner == "c45" and seed % 2 else {}
    chosen |= {"class_weight": "balanced"} if learner == "cart" and seed % 2 else {}
    repeated = table.take(np.arange(len(table)).repeat(times))
    trees = [
        name_tree(fit(rows, **chosen)) for rows in (replace(table, weights=times * 1.0), repeated)
    ]
    ours, theirs = (
        [(node.condition, node.counts, node.prediction) for node in tree.depth_first()]
        for tree in trees
    )
    assert ours == theirs
