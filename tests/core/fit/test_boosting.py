"""Boosting is accurate, and stops when it should."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from support.tables import divided, fit, metrics, numbers, settings_of
from vertree.core.fit.pooled_rows import PooledRows
from vertree.core.fit.rounds import BoostingState, step
from vertree.core.fit.training import ClearBackend, NumberedRound
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.render.summary import summary
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.typed_json import read_json, write_json
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import ONE
from vertree.core.tree.losses import loss_for
from vertree.scenarios.data.builtin import bundled


@pytest.mark.parametrize(
    ("name", "margin"),
    [("breast_cancer", 0.02), ("wine", 0.03), ("iris", 0.03), ("diabetes", 0.05)],
)
@pytest.mark.wide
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
@pytest.mark.wide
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
    alone = [loss_for(12).link(scores[:, [row]])[0].tolist() for row in range(50)]
    for batch in (scores, np.asfortranarray(scores)):
        assert loss_for(12).link(batch).tolist() == alone


def test_a_stored_state_is_all_that_is_needed_to_go_on():
    table = noisy(3)
    settings = settings_of(learner="boost", trees=6, early_stopping=4, learning_rate=1)
    dataset = Dataset(table, settings, ReadSettings())
    options = BoostOptions.of(settings.tree)

    def fresh_booster():
        rows = PooledRows(dataset, dataset.usable, [dataset.binned()])
        return ClearBackend(rows, settings).start_boosting(Fold())

    first = fresh_booster()
    halfway = BoostingState()
    for _ in range(3):
        halfway = step(halfway, first, options)
    kind = BoostingState[NumberedRound]
    stored = read_json(kind, write_json(kind, halfway), "the state")
    assert stored.rounds == halfway.rounds and 0 < stored.kept == halfway.kept < 3

    second = fresh_booster()
    for trees in stored.rounds:
        for tree in trees:
            second.rows.next_schema()
            second.rows.publish(tree.root())
        second.improved()
    assert step(stored, second, options) == step(halfway, first, options)
