"""Boosting is accurate, and stops when it should."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from support.tables import divided, fit, metrics, numbers
from vertree.core.prepare.folds import Fold
from vertree.core.render.summary import summary
from vertree.core.tree.gradients import ONE, probabilities_of
from vertree.scenarios.data.builtin import bundled


@pytest.mark.parametrize(
    ("name", "margin"),
    [("breast_cancer", 0.02), ("wine", 0.03), ("iris", 0.03), ("diabetes", 0.05)],
)
def test_it_is_about_as_good_as_scikit_learns_on_the_same_rows(name, margin):
    table = bundled(name)
    values = np.column_stack([column.values for column in table.columns])
    labels, (train, test) = table.label.values, divided(table, Fold(), test_fraction=0.3)
    is_number = name == "diabetes"
    kind = HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier
    theirs = kind(
        max_iter=50,
        learning_rate=0.2,
        max_depth=4,
        min_samples_leaf=5,
        max_bins=32,
        l2_regularization=1 if len(table.label.categories) > 2 else 10,
    ).fit(values[train], labels[train])
    ours = metrics(fit(table, learner="boost", test_fraction=0.3), "test")
    assert (
        ours["r2" if is_number else "accuracy"] > theirs.score(values[test], labels[test]) - margin
    )


def noisy(classes):
    """One useful column among noise, which many rounds overfit. 0 classes means a number."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(600, 6))
    signal = values[:, 0] + rng.normal(size=600)
    return numbers(values, np.digitize(signal, [0, 1][: classes - 1]) if classes else signal)


@pytest.mark.parametrize(("classes", "outputs"), [(0, 1), (2, 1), (3, 3)])
def test_early_stopping_keeps_the_best_rounds_and_beats_going_on(classes, outputs):
    table, chosen = noisy(classes), {"learner": "boost", "learning_rate": 0.5, "test_fraction": 0.4}
    stopped = fit(table, **chosen, trees=60, early_stopping=3)
    rounds, rest = divmod(len(stopped.shapes), outputs)
    assert 1 < rounds < 20 and rest == 0
    # A job that may grow no more than those rounds ends with the same model and metrics.
    capped = fit(table, **chosen, trees=rounds, early_stopping=3)
    for key in ("trees", "metrics"):
        assert summary(stopped)[key] == summary(capped)[key]
    score, unstopped = "accuracy" if classes else "r2", fit(table, **chosen, trees=60)
    assert metrics(stopped, "test")[score] > metrics(unstopped, "test")[score]
    assert metrics(stopped)["rows"] == metrics(unstopped)["rows"]


def test_a_rows_probabilities_do_not_depend_on_its_batch():
    scores = np.random.default_rng(0).integers(-4 * ONE, 4 * ONE, (12, 50))
    alone = [probabilities_of(scores[:, [row]], 12)[0].tolist() for row in range(50)]
    for batch in (scores, np.asfortranarray(scores)):
        assert probabilities_of(batch, 12).tolist() == alone
