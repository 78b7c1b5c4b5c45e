"""The learners, held against brute force and scikit-learn."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, precision_score, r2_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from support.tables import (
    FULL,
    fit,
    groups,
    joint,
    leaf_values,
    metrics,
    numbers,
    partition,
    random_table,
    table_of,
)
from vertree.core.errors import InputError
from vertree.core.hiding.trees import RecipientTree
from vertree.core.model.kinds import SingleTree
from vertree.core.model.pooled_prediction import leaves_of
from vertree.core.render.importance import column_importance
from vertree.core.render.summary import summary
from vertree.core.system import memory
from vertree.core.tree import pruning, splitters


def impurity(classes, criterion):
    fractions = np.unique(classes, return_counts=True)[1] / len(classes)
    per_row = (
        1 - (fractions**2).sum() if criterion == "gini" else -(fractions * np.log2(fractions)).sum()
    )
    return per_row * len(classes)


def every_split(column, rows):
    values = column.values[rows]
    missing = column.missing[rows]
    if column.ordered:
        for edge in np.unique(values[~missing]):
            yield from (values <= edge, (values <= edge) | missing)
    elif len(np.unique(values[~missing])) <= 10:
        for size in range(1, len(np.unique(values))):
            yield from (np.isin(values, side) for side in combinations(np.unique(values), size))


@given(st.integers(0, 10**6), st.sampled_from(["gini", "entropy"]), st.integers(1, 3))
def test_every_cart_split_is_optimal(seed, criterion, min_leaf):
    table = random_table(seed, rows=40, columns=3)
    tree = RecipientTree(fit(table, **FULL | {"criterion": criterion, "min_leaf": min_leaf}), table)
    labels = table.label.values
    for way, node in tree.nodes.items():
        if node.children:
            rows = tree.rows[way]
            ours = sum(
                impurity(labels[tree.rows[*way, (node.column, at)]], criterion) for at in (0, 1)
            )
            for left in (side for feature in table.columns for side in every_split(feature, rows)):
                if min(left.sum(), (~left).sum()) >= min_leaf:
                    other = sum(impurity(labels[rows[side]], criterion) for side in (left, ~left))
                    assert ours <= other + 1e-9


def tie_free(seed, classes=3, rows=600):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, 5)).astype(np.float32)
    signal = values[:, 0] + values[:, 1] * values[:, 2] + rng.normal(size=rows)
    return values, np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal)


def unique_partition(kind, values, labels, **parameters):
    """Return scikit-learn's result, after checking that its random tie-breaks do not matter."""
    trees = [kind(random_state=seed, **parameters).fit(values, labels) for seed in range(8)]
    assert all(groups(tree.apply(values)) == groups(trees[0].apply(values)) for tree in trees)
    return trees[0], groups(trees[0].apply(values))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("weights", [None, "balanced", {0: 1, 1: 3.7, 2: 0.6}])
def test_cart_partitions_rows_as_scikit_learn_does(criterion, weights):
    values, labels = tie_free(1)
    kept = (labels > 0) | (np.arange(600) % 3 == 0)
    values = values[kept]
    labels = labels[kept]
    table = numbers(values, labels)
    limits = {"max_depth": 3, "criterion": criterion}
    theirs, expected = unique_partition(
        DecisionTreeClassifier, values, labels, min_samples_leaf=20, class_weight=weights, **limits
    )
    named = {str(k): w for k, w in weights.items()} if isinstance(weights, dict) else weights
    model = fit(table, max_bins=0, min_leaf=20, class_weight=named or "none", **limits)
    assert partition(model, table) == expected
    assert column_importance(model) == pytest.approx(theirs.feature_importances_)


def test_the_cost_complexity_path_is_scikit_learns():
    values, labels = tie_free(2)
    table = numbers(values, labels)
    limits = {"max_depth": 4, "min_samples_leaf": 20}
    theirs, _ = unique_partition(DecisionTreeClassifier, values, labels, **limits)
    prices = theirs.cost_complexity_pruning_path(values, labels).ccp_alphas
    part = fit(table, max_bins=0, max_depth=4, min_leaf=20).coordinator
    links = pruning.weakest_links(part.trees[0].root(), part.objective)
    assert [price for price, _ in links] == pytest.approx(prices[1:])
    for alpha in prices * 1.001:
        model = fit(
            table, max_bins=0, max_depth=4, min_leaf=20, prune="cost_complexity", alpha=alpha
        )
        pruned = theirs.set_params(ccp_alpha=alpha).fit(values, labels)
        assert partition(model, table) == groups(pruned.apply(values))


def test_a_chosen_alpha_prunes_noise_and_keeps_a_rare_class():
    rng = np.random.default_rng(0)
    values = rng.random((4000, 4))
    labels = rng.random(4000) < np.where(values[:, 0] > 0.9, 0.3, 0.005)
    tree = summary(fit(numbers(values, labels), prune="cost_complexity"))["tree"]
    assert tree["column"] == "x0"
    assert str(tree).count("prediction") < 8


@pytest.mark.parametrize("alpha", [0, 0.05])
def test_regression_on_few_values_is_scikit_learns(alpha):
    values, levels = tie_free(3, classes=20)
    target = np.random.default_rng(0).normal(size=20).cumsum()[levels]
    theirs, expected = unique_partition(
        DecisionTreeRegressor, values, target, max_depth=4, min_samples_leaf=15, ccp_alpha=alpha
    )
    table = numbers(values, target)
    model = fit(table, max_bins=0, max_depth=4, min_leaf=15, prune="cost_complexity", alpha=alpha)
    assert summary(model)["alpha"] == pytest.approx(alpha)
    assert partition(model, table) == expected
    assert leaf_values(model)[leaves_of(model, table)] == pytest.approx(theirs.predict(values))
    assert metrics(model)["r2"] == pytest.approx(theirs.score(values, target))


@pytest.mark.parametrize(
    "warp", [lambda y: y * 1e-6, lambda y: 1e9 + y, lambda y: -50 - y, lambda y: np.exp(3 * y)]
)
def test_regression_works_at_any_scale(warp):
    values = np.random.default_rng(0).normal(size=(2000, 2))
    target = warp(values[:, 0])
    table = numbers(values, target)
    model = fit(table, max_bins=0)
    theirs = DecisionTreeRegressor(max_depth=6, min_samples_leaf=5)
    scaled = (target - target.mean()) / target.std()
    ours = r2_score(target, leaf_values(model)[leaves_of(model, table)])
    assert ours > theirs.fit(values, scaled).score(values, scaled) - 0.005
    assert metrics(model)["r2"] == pytest.approx(ours, abs=0.005)


def test_metrics_are_scikit_learns():
    table = numbers(*tie_free(4, classes=2))
    model = fit(table, max_depth=3)
    chances = SingleTree.of_label_owner(model.owners["pooled"]).leaf_outcomes[
        leaves_of(model, table)
    ]
    truth = table.label.values
    guess = chances.argmax(axis=1)
    ours = metrics(model)
    assert ours["auc"] == pytest.approx(roc_auc_score(truth, chances[:, 1]))
    assert ours["kappa"] == pytest.approx(cohen_kappa_score(truth, guess))
    assert ours["classes"]["1"]["precision"] == pytest.approx(precision_score(truth, guess))


@pytest.mark.parametrize("learner", ["cart", "id3", "c45"])
def test_ties_go_to_the_earlier_column_the_lower_cut_and_the_earlier_class(learner):
    steps = np.repeat([1, 2, 3], 8)
    table = table_of(np.repeat(["b", "a", "b"], 8), first=steps, second=steps)
    if learner == "c45":  # It drops a split that saves no errors.
        table = table_of(np.repeat(["b", "a", "c"], 8), first=steps, second=steps)
    tree = summary(fit(table, learner=learner, max_depth=1))["tree"]
    assert (tree["column"], tree["branches"][0]["test"]) == ("first", "<= 1.5")
    assert tree["branches"][1]["node"]["prediction"] == "a"


def test_cart_sees_through_exclusive_or():
    table = table_of(list("abba") * 5, p=[0, 0, 1, 1] * 5, q=[0, 1, 0, 1] * 5)
    assert metrics(fit(table))["accuracy"] == 1


@given(st.integers(0, 10**6), st.sampled_from(["cart", "id3", "c45"]))
@pytest.mark.wide
def test_row_order_and_batch_size_do_not_change_the_tree(seed, learner):
    table = random_table(seed)
    settings = FULL | {"learner": learner}
    shuffled = table.take(np.random.default_rng(seed).permutation(len(table)))
    expected = summary(fit(table, **settings))["tree"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitters, "SUMS_AT_ONCE", 50)
        assert summary(fit(shuffled, **settings))["tree"] == expected


def test_a_job_that_cannot_fit_is_refused_with_its_estimate(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**9)
    table = numbers(np.arange(20_000)[:, None], np.arange(20_000) % 5000)
    with pytest.raises(InputError, match=r"needs about [\d,]+ MB .* lower max_bins"):
        fit(table, task="classification", **FULL)


def test_c45_neither_tries_nor_counts_cuts_between_near_values():
    """Charged for five cuts, this column would be out. J48 gives two leaves."""
    values = np.repeat([5.0, 6.0], 4) + np.tile(np.arange(4), 2) * 2e-6
    chosen = {"learner": "c45", "min_leaf": 2, "max_bins": 0}
    table = table_of(list("ppqpqpqq"), x=values)
    assert partition(fit(table, **chosen), table) == groups(values > 5.5)
    assert joint(table, protocol="plain", **chosen).tree["branches"][0]["test"] == "<= 5.5"
    assert joint(table, protocol="shuffle", **chosen).tree["branches"][0]["test"] == "<= 5.5"


def test_c45_cuts_between_values_that_are_near_only_by_way_of_another_nodes():
    x = np.repeat([0, 1.6e-5, 0.8e-5], [8, 8, 20])
    table = table_of(np.repeat(list("pqr"), [8, 8, 20]), side=x == 0.8e-5, x=x)
    assert metrics(fit(table, learner="c45", max_bins=0))["accuracy"] == 1
