"""The estimators that boost."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from vertree.core.system.arrays import Floats
from vertree.scenarios.estimators.base import (
    OwnerColumns,
    VerticalClassifier,
    VerticalRegressor,
    values_in,
)


class VerticalBoostingClassifier(VerticalClassifier):
    """Gradient-boosted trees for classes, grown and applied across owners.

    `trees` is the number of rounds, and `l2` defaults to 10, or 0.5 with more than two classes. The
    `protocol` must be one that can boost. `class_weight` makes `predict_proba` weighted. For that
    and the other parameters see `VerticalTreeClassifier`.

    `monotone` maps columns, by name or number, to "rising" or "falling". That is the way in which
    the probability of the last of `classes_` must go. It needs `mpc`, as `subsample`,
    `colsample` and `max_columns` do.
    """

    _fixed_settings: ClassVar[Mapping[str, Any]] = {"learner": "boost"}

    def __init__(
        self,
        owners: OwnerColumns = 2,
        *,
        protocol: str | None = None,
        trees: int = 50,
        learning_rate: float = 0.2,
        l2: float | None = None,
        loss: str = "auto",
        subsample: float = 1.0,
        colsample: float = 1.0,
        max_columns: int = 0,
        monotone: Mapping[str | int, str] | None = None,
        early_stopping: int = 0,
        max_depth: int = 4,
        min_leaf: int = 5,
        max_bins: int = 32,
        class_weight: str | Mapping[Any, float] | None = None,
        key_bits: int = 2048,
        sample_rows: int = 0,
        seed: int = 0,
        processes: bool = False,
        options: Mapping[str, Any] | None = None,
        accept_drift: str | Sequence[str] = (),
    ) -> None:
        self.owners = owners
        self.protocol = protocol
        self.processes = processes
        self.trees = trees
        self.learning_rate = learning_rate
        self.l2 = l2
        self.loss = loss
        self.subsample = subsample
        self.colsample = colsample
        self.max_columns = max_columns
        self.monotone = monotone
        self.early_stopping = early_stopping
        self.class_weight = class_weight
        self.max_depth = max_depth
        self.min_leaf = min_leaf
        self.max_bins = max_bins
        self.key_bits = key_bits
        self.sample_rows = sample_rows
        self.seed = seed
        self.options = options
        self.accept_drift = accept_drift


class VerticalBoostingRegressor(VerticalRegressor):
    """Gradient-boosted trees for a number. See `VerticalBoostingClassifier`.

    With `loss="poisson"` the number is a count, and no prediction is negative.
    """

    _fixed_settings: ClassVar[Mapping[str, Any]] = {"learner": "boost"}

    def __init__(
        self,
        owners: OwnerColumns = 2,
        *,
        protocol: str | None = None,
        trees: int = 50,
        learning_rate: float = 0.2,
        l2: float | None = None,
        loss: str = "auto",
        subsample: float = 1.0,
        colsample: float = 1.0,
        max_columns: int = 0,
        monotone: Mapping[str | int, str] | None = None,
        early_stopping: int = 0,
        max_depth: int = 4,
        min_leaf: int = 5,
        max_bins: int = 32,
        target_bins: int | None = None,
        key_bits: int = 2048,
        sample_rows: int = 0,
        seed: int = 0,
        processes: bool = False,
        options: Mapping[str, Any] | None = None,
        accept_drift: str | Sequence[str] = (),
    ) -> None:
        self.owners = owners
        self.protocol = protocol
        self.processes = processes
        self.trees = trees
        self.learning_rate = learning_rate
        self.l2 = l2
        self.loss = loss
        self.subsample = subsample
        self.colsample = colsample
        self.max_columns = max_columns
        self.monotone = monotone
        self.early_stopping = early_stopping
        self.target_bins = target_bins
        self.max_depth = max_depth
        self.min_leaf = min_leaf
        self.max_bins = max_bins
        self.key_bits = key_bits
        self.sample_rows = sample_rows
        self.seed = seed
        self.options = options
        self.accept_drift = accept_drift

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Train on `X`, a frame or a (rows, columns) array. The other arguments are (rows,).

        Rows with the same value in `groups` stay together wherever training sets rows aside. Under
        the Poisson loss, `exposure` says how long each row's count was observed for.
        """
        columns, labels = self._columns_and_labels(X, y)
        return self._fit(columns, labels, (), sample_weight, groups, exposure, task="regression")

    def predict(self, X: Any, exposure: Any = None) -> Floats:
        """Return a (rows,) float64 array with each row's predicted value.

        A model that was fitted with exposures gives the counts for this (rows,) `exposure`. Without
        one it gives those for an exposure of 1, with a `VertreeWarning`.
        """
        return values_in(self._predict(X, exposure=exposure))
