"""Files that turn a training's figures into equations in the rows' secrets.

In each, the training rows' label follows from the label owner's own columns, so that it knows the
model without being shown it. The held-out rows then get labels that make telling equations. Each
function runs one job, and returns the figures that came back.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from vertree.core.model.parts import Conclusions
from vertree.core.prepare.folds import Fold, Sampler, Use
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.table import Table
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.losses import SquaredLoss
from vertree.core.tree.metrics import ClassMetrics, Metrics, RegressionMetrics
from vertree.scenarios.audit.chosen.equations import Figure, rounded_figure, score_figure
from vertree.scenarios.audit.chosen.jobs import (
    Ids,
    Jobs,
    as_classes,
    as_quantity,
    file_of,
    settings_for,
)

Formula = Callable[[Floats], Floats]
Design = Callable[[Jobs, Ids, np.random.Generator], list[Figure]]

TEST_FRACTION = 0.25
EXACT_DIGITS = 3
"""The coordinator's own figures have so many digits."""
_CLASSES = 10
_ROWS_IN_A_GROUP = 40
_MOST_GROUPS = 20
_CURVE_COLUMNS = 12
_ROUNDS = 32
_OWN_MODELS_ERRORS = 0.25


def held_out(ids: Ids) -> Flags:
    """Return which of these rows the label owner holds out. It draws their lots itself."""
    settings = settings_for(test_fraction=TEST_FRACTION)
    return np.asarray(
        Sampler(ids, np.arange(len(ids)), settings, None).uses(Fold()) == Use.HELD_OUT
    )


def many_classes(jobs: Jobs, ids: Ids, chance: np.random.Generator) -> list[Figure]:
    """Each cell of a confusion matrix of ten classes counts the matches among known rows."""
    is_held = held_out(ids)
    predicted = chance.permutation(len(ids)) % _CLASSES
    is_relabelled = is_held & (chance.random(len(ids)) < 0.55)
    actual = np.where(is_relabelled, chance.integers(_CLASSES, size=len(ids)), predicted)
    told = _told(jobs, file_of(ids, as_classes(actual), [predicted]))
    figures = []
    for name, rows in (("test", is_held), ("train", ~is_held)):
        cells = _counter(actual, predicted, rows, _CLASSES)
        figures += _class_figures(told.scores[name], told.digits, cells, _CLASSES)
    return figures


def two_models(jobs: Jobs, ids: Ids, chance: np.random.Generator) -> list[Figure]:
    """The verdict's two scores are separate equations if the own model is unlike the joint one."""
    table, joint, alone = _with_decoys(ids, chance)
    told = _told(jobs, table, max_depth=1)
    by_model = ((told.scores["test"], joint), (told.diagnostics.alone["test"], alone))
    figures = []
    for metrics, cells in by_model:
        assert isinstance(metrics, ClassMetrics) and metrics.auc is not None
        figures.append(score_figure(metrics.auc, told.digits, _auc_of(cells, 1)))
        figures += _cell_figures(metrics, told.digits, cells, 2)
    return figures


def compared_partners(jobs: Jobs, ids: Ids, chance: np.random.Generator) -> list[Figure]:
    """A comparison of the partners on such a file tells only the difference of the two scores."""
    table, joint, alone = _with_decoys(ids, chance)
    told = jobs.compare(table, (), test_fraction=TEST_FRACTION, max_depth=1)
    lift = next(iter(told.partners.values())).adds
    assert lift is not None

    def difference(matches: Floats) -> Floats:
        return _auc_of(joint, 1)(matches) - _auc_of(alone, 1)(matches)

    return [score_figure(lift.value, told.decimals or EXACT_DIGITS, difference)]


def banded_errors(jobs: Jobs, ids: Ids, chance: np.random.Generator) -> list[Figure]:
    """A regression's errors and each of its bands are means over the matches among known rows."""
    groups = min(len(ids) // _ROWS_IN_A_GROUP, _MOST_GROUPS)
    group = chance.permutation(len(ids)) % groups
    is_held = held_out(ids)
    targets = np.where(is_held, chance.normal(group, groups), group)
    told = _told(jobs, file_of(ids, as_quantity(targets), [group]))
    predicted = (group - targets.min()) / np.ptp(targets)
    actual = (targets - targets.min()) / np.ptp(targets)
    figures = _error_figures(told, actual, predicted, is_held)
    bands = told.diagnostics.assessments["test"].bands
    # A band is a run of groups, and ends with the one that its running share comes closest to.
    running = np.cumsum([0, *np.bincount(group[is_held], minlength=groups)]) / is_held.sum()
    shares = np.cumsum([0, *(band.share for band in bands)])
    ends = np.abs(shares[:, None] - running).argmin(axis=1)
    for band, start, stop in zip(bands, ends, ends[1:], strict=False):
        if (is_member := is_held & (start <= group) & (group < stop)).any():
            figures.append(
                score_figure(band.share, told.digits, _mean_of(is_member * 1.0, is_held))
            )
            figures.append(rounded_figure(band.actual, told.digits, _mean_of(actual, is_member)))
    return figures


def geometric_errors(jobs: Jobs, ids: Ids, chance: np.random.Generator) -> list[Figure]:
    """If held-out targets fall geometrically, each digit of an error settles a few more rows."""
    is_held = held_out(ids)
    targets = np.zeros(len(ids))
    rows = chance.permutation(np.flatnonzero(is_held))
    targets[rows] = 0.8 ** np.arange(len(rows))
    # This prediction is about one deviation from their mean, which keeps R² within its range.
    prediction = targets[is_held].mean() + 0.6 * targets[is_held].std()
    targets[~is_held] = prediction
    told = _told(jobs, file_of(ids, as_quantity(targets)))
    return _error_figures(told, targets, np.full(len(ids), prediction), is_held)


def boosted_curve(jobs: Jobs, ids: Ids, chance: np.random.Generator) -> list[Figure]:
    """Each point of the learning curve, and each column's importance, sums known rows' savings.

    Every column marks its own group of training rows, whose targets fall geometrically, so that
    the rounds take the columns in a known order. Held-out rows have random marks.
    """
    is_held = held_out(ids)
    group = chance.permutation(len(ids)) % (_CURVE_COLUMNS + 2)
    marks = group == np.arange(_CURVE_COLUMNS)[:, None]
    targets = (-0.85) ** np.arange(_CURVE_COLUMNS) @ marks
    targets = (targets - targets[~is_held].mean()) / targets[~is_held].std()
    marks[:, is_held] = chance.random((_CURVE_COLUMNS, is_held.sum())) < 0.5
    targets[is_held] = chance.choice([-4.0, 4.0], is_held.sum())
    table = file_of(ids, as_quantity(targets), list(marks * 1))
    told = _told(jobs, table, learner="boost", trees=_ROUNDS, max_depth=1)
    columns, savings = _expected_rounds(marks, targets, is_held)
    curve = told.diagnostics.assessments["test"].curve
    # Where the curve is straight, its points were not measured but drawn between others.
    is_bent = np.abs(np.diff([*curve, np.inf], 2)) > 0.02 * np.abs(curve[1:])
    by_row = [
        (curve[step + 1], savings[: step + 1].sum(axis=0)) for step in np.flatnonzero(is_bent)
    ]
    by_row += [
        (saved, savings[columns == column].sum(axis=0))
        for column, saved in enumerate(told.diagnostics.importance)
        if saved
    ]
    looseness = 0.3 / np.sqrt(is_held.sum())
    figures = [
        rounded_figure(saved, told.digits, _mean_of(rows, is_held), looseness * rows[is_held].std())
        for saved, rows in by_row
        if rows.any()
    ]
    if (r2 := told.diagnostics.assessments["test"].joint) is not None:
        errors = targets**2 - savings.sum(axis=0)
        doubt = looseness * errors[is_held].std() / targets[is_held].var()
        figures.append(score_figure(r2.value, told.digits, _r2_of(targets, errors, is_held), doubt))
    return figures


def partners_column(
    jobs: Jobs, ids: Ids, chance: np.random.Generator, known: dict[str, bool], classes: int
) -> list[Figure]:
    """Return equations in a yes-or-no fact of a partner's column, which is `known` of some rows.

    All the `ids` match. The known training rows teach the model that fact, and an own column sets
    the other training rows apart. A held-out row's prediction is then its secret.
    """
    is_held = held_out(ids)
    teaches = ~is_held & np.isin(ids, list(known))
    spare = chance.integers(2, classes, size=len(ids)) if classes > 2 else np.zeros(len(ids), int)
    actual = np.where(teaches, [known.get(text, False) for text in ids], spare)
    # Rows of the first two classes make the accuracy an equation, and the rest fill other cells.
    in_accuracy = is_held & (chance.random(len(ids)) < (0.5 if classes > 2 else 1))
    actual[in_accuracy] = chance.integers(2, size=in_accuracy.sum())
    apart = np.where(is_held | teaches, 0, 1 + spare)
    told = _told(jobs, file_of(ids, as_classes(actual), [apart]))
    by_class = (actual[:, None] == np.arange(classes)) & is_held[:, None]

    def cells(secrets: Floats) -> Floats:
        counts = np.zeros((len(secrets), classes, classes))
        counts[:, :, 0] = (1 - secrets) @ by_class
        counts[:, :, 1] = secrets @ by_class
        return counts

    return _class_figures(told.scores["test"], told.digits, _remembering(cells), classes)


def _with_decoys(ids: Ids, chance: np.random.Generator) -> tuple[Table, Formula, Formula]:
    """Return a file, and the formulas of its joint and its own model's held-out confusion.

    The two models differ through made-up rows, which never match and so train only the own one.
    """
    made_up = np.array([f"decoy {number}" for number in range(2 * len(ids))], object)
    offered = np.concatenate([ids, made_up])
    is_real = np.arange(len(offered)) < len(ids)
    is_held = held_out(offered)
    joint, alone = chance.integers(2, size=(2, len(offered)))
    # The own model must score higher, or the one on the matched rows would be told in its place.
    held_classes = alone ^ (chance.random(len(offered)) < _OWN_MODELS_ERRORS)
    actual = np.where(is_held, held_classes, np.where(is_real, joint, alone))
    return (
        file_of(offered, as_classes(actual), [joint, alone]),
        _counter(actual[is_real], joint[is_real], is_held[is_real], 2),
        _counter(actual[is_real], alone[is_real], is_held[is_real], 2),
    )


def _told(jobs: Jobs, table: Table, **settings: Any) -> Conclusions:
    part = jobs.train(table, test_fraction=TEST_FRACTION, **settings)
    assert part and part.label and part.label.conclusions, "the default policy accepts these files"
    return part.label.conclusions


def _remembering(formula: Formula) -> Formula:
    """Keep a formula's latest result, which all the figures of one table ask for in turn."""
    latest: list[Floats] = []

    def remembered(secrets: Floats) -> Floats:
        if not latest or latest[0] is not secrets:
            latest[:] = secrets, formula(secrets)
        return latest[1]

    return remembered


def _counter(actual: Ints, predicted: Ints, rows: Flags, classes: int) -> Formula:
    """Return the formula from matches to the (worlds, classes, classes) confusion of `rows`."""
    in_cell = ((actual * classes + predicted)[:, None] == np.arange(classes**2)) & rows[:, None]
    return _remembering(lambda matches: (matches @ in_cell).reshape(-1, classes, classes))


def _class_figures(metrics: Metrics, digits: int, cells: Formula, classes: int) -> list[Figure]:
    """List the figures of a model with pure leaves, which all follow from its confusion matrix."""
    assert isinstance(metrics, ClassMetrics)

    def accuracy(secrets: Floats) -> Floats:
        counts = cells(secrets)
        return np.asarray(np.trace(counts, axis1=1, axis2=2) / counts.sum(axis=(1, 2)))

    aucs = (None, metrics.auc) if classes == 2 else metrics.class_aucs
    told: list[tuple[float | None, Formula]] = [(metrics.accuracy, accuracy)]
    told += [(auc, _auc_of(cells, number)) for number, auc in enumerate(aucs)]
    figures = [score_figure(value, digits, formula) for value, formula in told if value]
    return figures + _cell_figures(metrics, digits, cells, classes)


def _cell_figures(metrics: ClassMetrics, digits: int, cells: Formula, classes: int) -> list[Figure]:
    told = {(actual, guess): rows for actual, guess, rows in metrics.confusion}
    doubt = 0.3 if any(rows % 10 for rows in told.values()) else 10 / 12**0.5

    def count_in(actual: int, guess: int) -> Formula:
        return lambda secrets: cells(secrets)[:, actual, guess]

    every_cell = np.ndindex(classes, classes) if told else ()
    return [Figure(told.get(cell, 0), doubt, count_in(*cell)) for cell in every_cell]


def _auc_of(cells: Formula, number: int) -> Formula:
    """With scores of only 0 and 1, a class's AUC is the mean of its two rates of right answers."""

    def auc(secrets: Floats) -> Floats:
        counts = cells(secrets)
        found = counts[:, number, number]
        members = counts[:, number].sum(axis=1)
        false_alarms = counts[:, :, number].sum(axis=1) - found
        others = counts.sum(axis=(1, 2)) - members
        return np.asarray((1 + found / members.clip(1e-9) - false_alarms / others) / 2)

    return auc


def _mean_of(values: Floats, rows: Flags) -> Formula:
    return lambda matches: matches @ (values * rows) / (matches @ rows)


def _r2_of(targets: Floats, squared_errors: Floats, rows: Flags) -> Formula:
    error, square, mean = (_mean_of(terms, rows) for terms in (squared_errors, targets**2, targets))
    return lambda matches: 1 - error(matches) / (square(matches) - mean(matches) ** 2)


def _error_figures(
    told: Conclusions, actual: Floats, predicted: Floats, rows: Flags
) -> list[Figure]:
    """List the held-out errors of (rows,) values on the coordinator's scale."""
    metrics = told.scores["test"]
    assert isinstance(metrics, RegressionMetrics)
    errors = np.abs(actual - predicted)
    squared = _mean_of(errors**2, rows)
    formulas: list[tuple[float | None, Formula]] = [
        (metrics.mae, _mean_of(errors, rows)),
        (metrics.rmse, lambda matches: np.sqrt(squared(matches))),
    ]
    figures = [rounded_figure(value, told.digits, formula) for value, formula in formulas if value]
    if metrics.r2 is not None and metrics.r2 > -1:  # A lower one is told as -1.
        figures.append(score_figure(metrics.r2, told.digits, _r2_of(actual, errors**2, rows)))
    return figures


def _expected_rounds(marks: Flags, targets: Floats, is_held: Flags) -> tuple[Ints, Floats]:
    """Boost stumps on (columns, rows) `marks`, as if half of each training row had matched.

    Return the (rounds,) columns that are split, and the (rounds, rows) squared error saved.
    """
    options = BoostOptions()
    penalty = options.l2_for(SquaredLoss())
    weights = ~is_held / 2
    sides = np.stack([~marks, marks], axis=1)
    residuals = targets
    columns = []
    savings = []
    for _ in range(_ROUNDS):
        sums = sides @ (weights * residuals)
        steps = sums / (sides @ weights + penalty)
        columns.append(int((sums * steps).sum(axis=1).argmax()))
        after = residuals - options.learning_rate * steps[columns[-1]] @ sides[columns[-1]]
        savings.append(residuals**2 - after**2)
        residuals = after
    return np.array(columns), np.array(savings)
