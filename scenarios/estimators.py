"""scikit-learn estimators that deal a table out to owners, and run the real protocol on it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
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

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.model.predictions import Predictions, Question
from vertree.core.render.summary import column_importance
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import JobSettings, TreeSettings
from vertree.core.system.arrays import Floats
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.table import Column, ColumnType, category_key
from vertree.scenarios import predict as using
from vertree.scenarios import train as runs
from vertree.scenarios.data.split import arrow_bytes, blocks, cut, free_name
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import Backend

OwnerColumns = int | Mapping[str, Sequence[str | int]]


class _VerticalTree(BaseEstimator):  # type: ignore[misc]
    owners: OwnerColumns
    processes: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _fit(self, columns: pa.Table, labels: Column, **tree: Any) -> Self:
        names = columns.column_names
        # As everywhere in scikit-learn, values that differ only in case are different values.
        reading = ReadSettings(keep_case=tuple(names))
        table = read_table(arrow_bytes(columns), reading, name="X")
        if len(table.columns) < len(names):
            raise InputError("every column of X needs a name")
        table = replace(table, label=replace(labels, name=free_name("label", names)))
        self._hands = self._deal(names)
        setups = [share.setup(name) for name, share in cut(table, reading, self._hands).items()]
        self.result_ = runs.train(self._settings(tree), setups, self._backend)
        parts = self.result_.model.owners
        kept = [
            place
            for owner, places in self._hands.items()
            for place in places
            if table.columns[place].name in parts[owner].column_names
        ]
        self.feature_importances_ = np.zeros(len(names))
        self.feature_importances_[kept] = column_importance(self.result_.model)
        self._names = names
        return self

    def _predict(self, X: Any, probabilities: bool = False) -> Predictions:
        check_is_fitted(self, "result_")
        columns, model = (
            self._columns(X, reset=False).rename_columns(self._names),
            self.result_.model,
        )
        files = {}
        for owner, places in self._hands.items():
            (id_name,), ids = model.owners[owner].reading.id, pa.array(np.arange(len(columns)))
            own = pa.table({id_name: ids} | {self._names[at]: columns[at] for at in places})
            files[owner] = arrow_bytes(own), ReadSettings()
        question = Question(probabilities=probabilities)
        return using.predict(model, files, question, backend=self._backend).predictions

    def _columns(self, X: Any, reset: bool) -> pa.Table:
        if isinstance(X, pd.DataFrame) and X.size:
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")
            X = pd.DataFrame(X).infer_objects().add_prefix("x")
        return pa.table([_arrow(column) for _, column in X.items()], [str(name) for name in X])

    def _targets(self, y: Any, columns: pa.Table, dtype: Any) -> NDArray[Any]:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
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
        job = {key: given[key] for key in given.keys() & JobSettings.model_fields}
        own = {key: given[key] for key in given.keys() & TreeSettings.model_fields}
        return parse(JobSettings, job | {"tree": own | tree})

    @property
    def _backend(self) -> Backend:
        return as_processes if self.processes else in_memory


class VerticalTreeClassifier(ClassifierMixin, _VerticalTree):  # type: ignore[misc]
    """A classification tree, grown and applied across owners.

    `owners` is a count, or maps each owner to its columns; the first owner holds the label.
    `processes` starts the parties as processes instead of joining them in memory. The other
    parameters are a scenario's settings. After `fit`, `result_` is as from `vertree.run`.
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
    ) -> None:
        self.owners, self.protocol, self.processes = owners, protocol, processes
        self.learner, self.criterion, self.binary = learner, criterion, binary
        self.max_depth, self.min_leaf, self.max_bins = max_depth, min_leaf, max_bins
        self.class_weight, self.prune, self.alpha = class_weight, prune, alpha
        self.key_bits, self.seed = key_bits, seed

    def fit(self, X: Any, y: Any) -> Self:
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
        labels = Column("", ColumnType(kind="category", keep_case=True), codes, tuple(names), True)
        return self._fit(columns, labels, task="classification", class_weight=weights)

    def predict(self, X: Any) -> NDArray[Any]:
        numbers = self._predict(X).answer_of_row
        return np.asarray(self.classes_[numbers])

    def predict_proba(self, X: Any) -> Floats:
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
    ) -> None:
        self.owners, self.protocol, self.processes = owners, protocol, processes
        self.max_depth, self.min_leaf, self.max_bins = max_depth, min_leaf, max_bins
        self.target_bins, self.prune, self.alpha = target_bins, prune, alpha
        self.key_bits, self.seed = key_bits, seed

    def fit(self, X: Any, y: Any) -> Self:
        columns = self._columns(X, reset=True)
        labels = Column("", ColumnType(kind="number"), self._targets(y, columns, dtype=float))
        return self._fit(columns, labels, task="regression")

    def predict(self, X: Any) -> Floats:
        predictions = self._predict(X)
        return np.array(predictions.answers, float)[predictions.answer_of_row]


def _arrow(column: "pd.Series[Any]") -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        used = column.cat.remove_unused_categories()
        codes, names = used.cat.codes.to_numpy(), [str(value) for value in used.cat.categories]
        codes_or_null, dictionary = pa.array(codes, mask=codes < 0), pa.array(names, pa.string())
        return pa.DictionaryArray.from_arrays(codes_or_null, dictionary, ordered=True)
    if column.dtype == object:
        return pa.array(
            [None if pd.isna(cell) is True else str(cell) for cell in column], pa.string()
        )
    return pa.array(column)
