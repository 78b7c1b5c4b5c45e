"""What all the estimators have in common: dealing the columns out, training and predicting."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from vertree.core.errors import InputError, VertreeWarning, quoted, suggestion
from vertree.core.model.drift import FEWEST_VALUES, is_familiar
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Predictions, Question
from vertree.core.model.rereading import read_later
from vertree.core.prepare.labels import looks_like_count
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.render.importance import column_importance
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Floats
from vertree.core.tables.read.reader import tidy_name
from vertree.core.tables.spelling import category_key
from vertree.scenarios.data.split import blocks, free_name
from vertree.scenarios.estimators.inputs import (
    advising_on_frames,
    columns_of,
    exposures_of,
    groups_of,
    targets_of,
    weights_of,
    without_file_advice,
)
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import Backend, OwnerSetup
from vertree.scenarios.predict import predict
from vertree.scenarios.train import train

OwnerColumns = int | Mapping[str, Sequence[str | int]]

_NOT_SETTINGS = {"owners", "processes", "options", "accept_drift", "monotone"}


class VerticalEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that deals the columns of X out to owners, who train and predict jointly.

    A subclass's parameters are `owners`, `processes`, `options`, `accept_drift` and settings. As
    scikit-learn requires, `__init__` only stores those, and `fit` makes every other attribute.
    """

    owners: OwnerColumns
    processes: bool
    accept_drift: str | Sequence[str]
    _fixed_settings: ClassVar[Mapping[str, Any]] = {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags

    def _fit(
        self,
        columns: pa.Table,
        labels: pa.Array,
        classes: Sequence[str],
        sample_weight: Any,
        groups: Any,
        exposure: Any = None,
        **tree: Any,
    ) -> Self:
        """Train on `columns` and `labels`, with any further settings of the `tree`.

        `classes` lists the values of `labels` in order, and is empty in regression.
        """
        names = [tidy_name(name) for name in columns.column_names]
        self._names = names
        if not all(names) or len(set(names)) < len(names):
            raise InputError("every column of X needs a name of its own")
        self._hands = self._deal(columns.column_names)
        label = free_name("label", names)
        setups: list[OwnerSetup] = []
        weights = None
        group_codes = None if groups is None else groups_of(groups, len(columns))
        exposures = None if exposure is None else exposures_of(exposure, len(columns))
        directions = self._directions(columns.column_names)
        if sample_weight is not None:
            weights = weights_of(sample_weight, len(columns))
            # Rows of weight zero are dropped, or they would still place the bins' edges.
            rows = np.flatnonzero(weights)
            columns = columns.take(rows)
            labels = labels.take(rows)
            weights = weights[rows]
            group_codes = None if group_codes is None else group_codes.take(rows)
            exposures = None if exposures is None else exposures.take(rows)
        for owner, table in self._tables(columns).items():
            id_name, *features = table.column_names
            # As everywhere in scikit-learn, values that differ only in case are different values.
            reading = ReadSettings(id=(id_name,), keep_case=tuple(features)).changed(
                monotone={name: directions[name] for name in features if name in directions}
            )
            if not setups:  # The first owner holds the label.
                table = table.append_column(label, labels)
                order = {label: classes} if classes else {}
                reading = reading.changed(label=label, order=order, keep_case=(*features, label))
                if classes and directions:
                    reading = reading.changed(positive=classes[-1])
                if exposures is not None:
                    table = table.append_column(free_name("exposure", names), exposures)
                    reading = reading.changed(exposure=table.column_names[-1])
                if weights is not None:
                    weight = free_name("sample_weight", names)
                    table = table.append_column(weight, pa.array(weights))
                    reading = reading.changed(weight=weight)
                if group_codes is not None:
                    group = free_name("groups", names)
                    table = table.append_column(group, group_codes)
                    reading = reading.changed(group=group)
            setups.append(OwnerSetup(name=owner, data=table, reading=reading))
        with advising_on_frames():
            self.result_ = train(self._settings(tree), setups, self._backend)
        for note in self.result_.notes:
            warnings.warn(without_file_advice(note), VertreeWarning, stacklevel=3)
        parts = self.result_.model.owners
        kept = [names.index(name) for owner in self._hands for name in parts[owner].column_names]
        self.feature_importances_ = np.zeros(len(names))
        self.feature_importances_[kept] = column_importance(self.result_.model)
        return self

    def _predict(self, X: Any, probabilities: bool = False, exposure: Any = None) -> Predictions:
        check_is_fitted(self, "result_")
        tables = self._tables(columns_of(self, X, reset=False))
        if exposure is not None:
            tables = self._with_exposures(tables, exposure)
        changes = parse(ReadSettings, {"accept_drift": self.accept_drift})
        model = self.result_.model
        question = Question(probabilities=probabilities)
        with advising_on_frames():
            files = {
                owner: (table, _accepting_constants(model.owners[owner], table, changes))
                for owner, table in tables.items()
            }
            predicted = predict(model, files, question, backend=self._backend)
        for note in predicted.notes:
            warnings.warn(note, VertreeWarning, stacklevel=3)
        return predicted.predictions

    def _with_exposures(self, tables: dict[str, pa.Table], exposure: Any) -> dict[str, pa.Table]:
        """Add a column of exposures to the first owner's table, under its name in training."""
        owner, table = next(iter(tables.items()))
        name = self.result_.model.owners[owner].reading.exposure
        if name is None:
            raise InputError("predict takes an exposure only if fit was given one")
        return tables | {owner: table.append_column(name, exposures_of(exposure, len(table)))}

    def _directions(self, names: list[str]) -> dict[str, str]:
        """Return the direction of each monotone column, under the name that its owner gets."""
        monotone = self.get_params().get("monotone") or {}
        if not isinstance(monotone, Mapping):
            raise InputError('monotone maps columns to "rising" or "falling"')
        return {
            self._names[_place_of(column, names, "monotone")]: direction
            for column, direction in monotone.items()
        }

    def _tables(self, columns: pa.Table) -> dict[str, pa.Table]:
        """Return each owner's columns, after a column of row numbers that serves as the ID."""
        ids = {free_name("id", self._names): pa.array(np.arange(1, len(columns) + 1))}
        return {
            owner: pa.table(ids | {self._names[place]: columns[place] for place in places})
            for owner, places in self._hands.items()
        }

    def _deal(self, names: list[str]) -> dict[str, list[int]]:
        """Return each owner's hand: the places in X of its columns. A column has one owner."""
        if not isinstance(self.owners, Mapping):
            return blocks(range(len(names)), self.owners)
        places = {
            owner: [_place_of(column, names, "owners") for column in columns]
            for owner, columns in self.owners.items()
        }
        holders = np.bincount([*chain.from_iterable(places.values())], minlength=len(names))
        for name, count in zip(names, holders, strict=True):
            if count != 1:
                raise InputError(f"owners: column {quoted(name)} needs one owner, and has {count}")
        return places

    def _settings(self, tree: dict[str, Any]) -> JobSettings:
        given = self.get_params() | {"max_depth": self.get_params()["max_depth"] or 0}
        if given["protocol"] is None:
            del given["protocol"]
        if given.get("alpha") is not None and given["prune"] == "none":
            given["prune"] = "cost_complexity"  # As scikit-learn's ccp_alpha implies.
        settings = {key: given[key] for key in given.keys() - _NOT_SETTINGS}
        settings |= {**(given["options"] or {}), **self._fixed_settings, **tree}
        return JobSettings().with_settings(**settings)

    @property
    def _backend(self) -> Backend:
        return as_processes if self.processes else in_memory


def _place_of(column: str | int, names: list[str], parameter: str) -> int:
    """Find the column of X that a parameter gives by its name or its number."""
    if str(column) in names:
        return names.index(str(column))
    if isinstance(column, int | np.integer) and 0 <= column < len(names):
        return int(column)
    raise InputError(f"{parameter}: X has no column {column!r}; {suggestion(str(column), names)}")


class VerticalClassifier(ClassifierMixin, VerticalEstimator):  # type: ignore[misc]
    """An estimator of classes, by whichever learner the parameters name."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on `X`, a frame or a (rows, columns) array. The other arguments are (rows,).

        Rows with the same value in `groups` stay together wherever training sets rows aside.
        """
        columns = columns_of(self, X, reset=True)
        targets = targets_of(self, y, len(columns), dtype=None)
        check_classification_targets(targets)
        self.classes_, codes = np.unique(targets, return_inverse=True)
        if targets.dtype.kind in "iuf" and looks_like_count(targets):
            regressor = 'VerticalTreeRegressor or VerticalBoostingRegressor (loss="poisson")'
            warnings.warn(
                f"y has whole numbers, which became {len(self.classes_):,} classes; if it is a "
                f"count or an amount, use {regressor}, and otherwise give the classes as text",
                VertreeWarning,
                stacklevel=2,
            )
        names = [category_key(str(value), keep_case=True) for value in self.classes_]
        if len(set(filter(None, names))) < len(names):
            names = [f"class {number + 1}" for number in range(len(names))]
        weights = self.class_weight or "none"
        if isinstance(weights, Mapping):
            name_of = dict(zip(self.classes_.tolist(), names, strict=True))
            weights = {name_of.get(value, str(value)): weight for value, weight in weights.items()}
        labels = pa.array(names).take(codes)
        return self._fit(
            columns,
            labels,
            names,
            sample_weight,
            groups,
            task="classification",
            class_weight=weights,
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a (rows,) array with each row's likeliest member of `classes_`."""
        numbers = self._predict(X).answer_of_row
        return np.asarray(self.classes_[numbers])

    def predict_proba(self, X: Any) -> Floats:
        """Return (rows, classes) probabilities, in the order of `classes_`.

        With `class_weight` they are weighted: they overstate the heavier classes, and a
        `VertreeWarning` says so. For true rates, leave it out and lower the threshold instead.
        """
        predictions = self._predict(X, probabilities=True)
        return np.array(list(predictions.probabilities.values())).T[predictions.answer_of_row]


class VerticalRegressor(RegressorMixin, VerticalEstimator):  # type: ignore[misc]
    """An estimator of a number, by whichever learner the parameters name."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on `X`, a frame or a (rows, columns) array. The other arguments are (rows,).

        Rows with the same value in `groups` stay together wherever training sets rows aside.
        """
        columns, labels = self._columns_and_labels(X, y)
        return self._fit(columns, labels, (), sample_weight, groups, task="regression")

    def predict(self, X: Any) -> Floats:
        """Return a (rows,) float64 array with each row's predicted value."""
        return values_in(self._predict(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on these rows. If `y` does not vary it is NaN, with a `VertreeWarning`."""
        predicted = self.predict(X)
        actual = targets_of(self, y, len(predicted), dtype=float)
        weights = weights_of(1 if sample_weight is None else sample_weight, len(actual))
        counted = actual[weights > 0]
        if counted.min() == counted.max():
            warnings.warn("R² is undefined, because y does not vary", VertreeWarning, stacklevel=2)
            return np.nan
        # R² is the same on any scale, and on this one no square overflows or vanishes.
        _, exponent = np.frexp(np.abs(counted).max())
        scaled = np.ldexp([actual, predicted], -exponent)
        return float(r2_score(*scaled, sample_weight=weights / weights.max()))

    def _columns_and_labels(self, X: Any, y: Any) -> tuple[pa.Table, pa.Array]:
        columns = columns_of(self, X, reset=True)
        return columns, pa.array(targets_of(self, y, len(columns), dtype=float))


def values_in(predictions: Predictions) -> Floats:
    """Return a regression's (rows,) predictions, of rows that all have one."""
    return np.array(predictions.answers)[predictions.answer_of_row]


def _accepting_constants(part: OwnerPart, table: pa.Table, changes: ReadSettings) -> ReadSettings:
    """Return `changes`, accepting the drift of each column that one familiar value fills.

    The caller holds all of X, so any owner's column may pick a segment, or be fixed on purpose.
    """
    if len(table) < FEWEST_VALUES:
        return changes
    constant = {
        name
        for name in table.column_names
        if name in part.columns and table[name][0] == table[name][-1]
        if len(table[name].unique()) == 1
    }
    if not constant:
        return changes
    first_row = read_later(part, table.slice(0, 1), changes, labelled=False)
    familiar = {column.name for column in first_row.columns if is_familiar(column, part)}
    return changes.changed(accept_drift=(*changes.accept_drift, *sorted(constant & familiar)))
