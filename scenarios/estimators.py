"""scikit-learn estimators that deal a table out to owners, and run the real protocol on it."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from vertree.core.errors import InputError, VertreeWarning, quoted, suggestion
from vertree.core.model.predictions import Predictions, Question
from vertree.core.protocols.terms import JobSettings
from vertree.core.render.summary import column_importance
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Floats
from vertree.core.tables.read.reader import tidy_name
from vertree.core.tables.table import category_key
from vertree.scenarios.data.split import blocks, free_name
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import Backend, OwnerSetup
from vertree.scenarios.predict import predict
from vertree.scenarios.train import train

OwnerColumns = int | Mapping[str, Sequence[str | int]]

_NOT_SETTINGS = {"owners", "processes", "options", "accept_drift"}
_ABOUT_A_CELL = re.compile(r", row \d+, column .*; ")


class _VerticalTree(BaseEstimator):  # type: ignore[misc]
    owners: OwnerColumns
    processes: bool
    accept_drift: str | Sequence[str]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags

    def _fit(
        self, columns: pa.Table, labels: pa.Array, classes: Sequence[str], **tree: Any
    ) -> Self:
        """`classes` lists the values of `labels` in order, and is empty in regression."""
        self._names = names = [tidy_name(name) for name in columns.column_names]
        if not all(names) or len(set(names)) < len(names):
            raise InputError("every column of X needs a name of its own")
        self._hands, label = self._deal(columns.column_names), free_name("label", names)
        setups = list[OwnerSetup]()
        for owner, table in self._tables(columns).items():
            id_name, *own = table.column_names
            # As everywhere in scikit-learn, values that differ only in case are different values.
            reading = ReadSettings(id=(id_name,), keep_case=tuple(own))
            if not setups:
                table = table.append_column(label, labels)
                order = {label: classes} if classes else {}
                reading = reading.changed(label=label, order=order, keep_case=(*own, label))
            setups.append(OwnerSetup(name=owner, data=table, reading=reading))
        with _advising_on_frames():
            self.result_ = train(self._settings(tree), setups, self._backend)
        parts = self.result_.model.owners
        kept = [names.index(name) for owner in self._hands for name in parts[owner].column_names]
        self.feature_importances_ = np.zeros(len(names))
        self.feature_importances_[kept] = column_importance(self.result_.model)
        return self

    def _predict(self, X: Any, probabilities: bool = False) -> Predictions:
        check_is_fitted(self, "result_")
        tables = self._tables(self._columns(X, reset=False))
        changes = parse(ReadSettings, {"accept_drift": self.accept_drift})
        files = {owner: (table, changes) for owner, table in tables.items()}
        model, question = self.result_.model, Question(probabilities=probabilities)
        with _advising_on_frames():
            predicted = predict(model, files, question, backend=self._backend)
        for note in predicted.notes:
            warnings.warn(note, VertreeWarning, stacklevel=3)
        return predicted.predictions

    def _tables(self, columns: pa.Table) -> dict[str, pa.Table]:
        """Each owner's columns, after a column of row numbers that serves as the ID."""
        ids = {free_name("id", self._names): pa.array(np.arange(1, len(columns) + 1))}
        return {
            owner: pa.table(ids | {self._names[place]: columns[place] for place in places})
            for owner, places in self._hands.items()
        }

    def _columns(self, X: Any, reset: bool) -> pa.Table:
        if isinstance(X, pd.DataFrame) and X.size:
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            checks = {"dtype": None, "ensure_all_finite": "allow-nan", "accept_sparse": "csc"}
            X = validate_data(self, X, reset=reset, **checks)
            X = X if isinstance(X, np.ndarray) else X.toarray()
            X = pd.DataFrame(X).infer_objects().add_prefix("x")
        return pa.table([_arrow(column) for _, column in X.items()], [str(name) for name in X])

    def _targets(self, y: Any, columns: pa.Table, dtype: Any) -> NDArray[Any]:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if isinstance(y, pd.Series | pd.DataFrame):
            y = y.to_numpy()  # scikit-learn would turn nullable integers and booleans into floats.
        targets = check_array(
            column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y"
        )
        check_consistent_length(range(len(columns)), targets)
        return np.asarray(targets)

    def _deal(self, names: list[str]) -> dict[str, list[int]]:
        if not isinstance(self.owners, Mapping):
            return blocks(range(len(names)), self.owners)

        def place(column: str | int) -> int:
            if str(column) in names:
                return names.index(str(column))
            if isinstance(column, int | np.integer) and 0 <= column < len(names):
                return int(column)
            raise InputError(
                f"owners: X has no column {column!r}; {suggestion(str(column), names)}"
            )

        hands = {owner: [*map(place, columns)] for owner, columns in self.owners.items()}
        holders = np.bincount([at for hand in hands.values() for at in hand], minlength=len(names))
        for name, count in zip(names, holders, strict=True):
            if count != 1:
                raise InputError(f"owners: column {quoted(name)} needs one owner, and has {count}")
        return hands

    def _settings(self, tree: dict[str, Any]) -> JobSettings:
        given = self.get_params() | {"max_depth": self.get_params()["max_depth"] or 0}
        if given["alpha"] is not None and given["prune"] == "none":
            given["prune"] = "cost_complexity"  # As scikit-learn's ccp_alpha implies.
        settings = {key: given[key] for key in given.keys() - _NOT_SETTINGS}
        return JobSettings().with_settings(**{**settings, **(given["options"] or {}), **tree})

    @property
    def _backend(self) -> Backend:
        return as_processes if self.processes else in_memory


class VerticalTreeClassifier(ClassifierMixin, _VerticalTree):  # type: ignore[misc]
    """A classification tree, grown and applied across owners.

    `owners` is a count, or maps each owner to its columns; the first owner holds the label.
    `processes` starts the parties as processes instead of joining them in memory. The other
    parameters are a scenario's settings, and `options` holds any that a plug-in adds.
    `accept_drift` names the columns that may differ widely from training's, or is `"*"`.

    After `fit`, `result_` is as from `vertree.run`.
    """

    def __init__(
        self,
        owners: OwnerColumns = 2,
        *,
        protocol: str = "shuffle",
        learner: str = "cart",
        criterion: str | None = None,
        max_depth: int | None = 6,
        min_leaf: int = 5,
        max_bins: int = 32,
        class_weight: str | Mapping[Any, float] | None = None,
        prune: str = "none",
        alpha: float | None = None,
        binary: bool = False,
        key_bits: int = 2048,
        seed: int = 0,
        processes: bool = False,
        options: Mapping[str, Any] | None = None,
        accept_drift: str | Sequence[str] = (),
    ) -> None:
        self.owners, self.protocol, self.processes = owners, protocol, processes
        self.learner, self.criterion, self.binary = learner, criterion, binary
        self.max_depth, self.min_leaf, self.max_bins = max_depth, min_leaf, max_bins
        self.class_weight, self.prune, self.alpha = class_weight, prune, alpha
        self.key_bits, self.seed, self.options = key_bits, seed, options
        self.accept_drift = accept_drift

    def fit(self, X: Any, y: Any) -> Self:
        """`X` is a frame or a (rows, columns) array, and `y` is (rows,)."""
        columns = self._columns(X, reset=True)
        targets = self._targets(y, columns, dtype=None)
        check_classification_targets(targets)
        self.classes_, codes = np.unique(targets, return_inverse=True)
        names = [category_key(str(value), keep_case=True) for value in self.classes_]
        if len(set(filter(None, names))) < len(names):
            names = [f"class {number + 1}" for number in range(len(names))]
        weights = self.class_weight or "none"
        if isinstance(weights, Mapping):
            name_of = dict(zip(self.classes_.tolist(), names, strict=True))
            weights = {name_of.get(value, str(value)): weight for value, weight in weights.items()}
        labels = pa.array(names).take(codes)
        return self._fit(columns, labels, names, task="classification", class_weight=weights)

    def predict(self, X: Any) -> NDArray[Any]:
        """(rows,): the likeliest of `classes_`."""
        numbers = self._predict(X).answer_of_row
        return np.asarray(self.classes_[numbers])

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes), in the order of `classes_`."""
        predictions = self._predict(X, probabilities=True)
        return np.array(list(predictions.probabilities.values())).T[predictions.answer_of_row]


class VerticalTreeRegressor(RegressorMixin, _VerticalTree):  # type: ignore[misc]
    """A CART regression tree, grown and applied across owners. See `VerticalTreeClassifier`."""

    def __init__(
        self,
        owners: OwnerColumns = 2,
        *,
        protocol: str = "shuffle",
        max_depth: int | None = 6,
        min_leaf: int = 5,
        max_bins: int = 32,
        target_bins: int = 32,
        prune: str = "none",
        alpha: float | None = None,
        key_bits: int = 2048,
        seed: int = 0,
        processes: bool = False,
        options: Mapping[str, Any] | None = None,
        accept_drift: str | Sequence[str] = (),
    ) -> None:
        self.owners, self.protocol, self.processes = owners, protocol, processes
        self.max_depth, self.min_leaf, self.max_bins = max_depth, min_leaf, max_bins
        self.target_bins, self.prune, self.alpha = target_bins, prune, alpha
        self.key_bits, self.seed, self.options = key_bits, seed, options
        self.accept_drift = accept_drift

    def fit(self, X: Any, y: Any) -> Self:
        """`X` is a frame or a (rows, columns) array, and `y` is (rows,)."""
        columns = self._columns(X, reset=True)
        labels = pa.array(self._targets(y, columns, dtype=float))
        return self._fit(columns, labels, (), task="regression")

    def predict(self, X: Any) -> Floats:
        """(rows,), float64"""
        predictions = self._predict(X)
        return np.array(predictions.answers)[predictions.answer_of_row]


@contextmanager
def _advising_on_frames() -> Iterator[None]:
    """Replace the advice that ends an error about a cell: it names settings for reading files."""
    try:
        yield
    except InputError as error:
        if not _ABOUT_A_CELL.search(str(error)):
            raise
        fault = str(error).rpartition("; ")[0]
        raise InputError(
            f"{fault}; correct it in X, or give the column a number, datetime or category dtype"
        ) from None


def _arrow(column: "pd.Series[Any]") -> pa.Array:
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(column.to_numpy())
    if isinstance(column.dtype, pd.CategoricalDtype):
        ordered = bool(column.cat.ordered)
        # A level that training lacks still has its place in the order.
        kept = column if ordered else column.cat.remove_unused_categories()
        codes, names = kept.cat.codes.to_numpy(), [str(value) for value in kept.cat.categories]
        codes_or_null, dictionary = pa.array(codes, mask=codes < 0), pa.array(names, pa.string())
        return pa.DictionaryArray.from_arrays(codes_or_null, dictionary, ordered=ordered)
    if column.dtype == object:
        return pa.array(
            [None if pd.isna(cell) is True else str(cell) for cell in column], pa.string()
        )
    return pa.array(column)
