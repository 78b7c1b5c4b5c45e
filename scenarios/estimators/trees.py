"""The estimators that grow a single tree."""

from collections.abc import Mapping, Sequence
from typing import Any

from vertree.scenarios.estimators.base import OwnerColumns, VerticalClassifier, VerticalRegressor


class VerticalTreeClassifier(VerticalClassifier):
    """A classification tree, grown and applied across owners.

    `owners` is a count, or maps each owner to its columns; the first owner holds the label.
    `processes` starts the parties as processes instead of joining them in memory. The other
    parameters are a scenario's settings, and `options` holds any that a plug-in adds. None as
    `protocol` or `target_bins` means a scenario's default. That is `mpc`, or with a
    `VertreeWarning` `shuffle` where `mpc` cannot serve the settings.
    `accept_drift` names the columns that may differ widely from training's, or is `"*"`.
    `sample_rows` trains on a weighted sample of at most so many rows, with all of a rare class.
    `class_weight` makes `predict_proba` weighted, so that it overstates the heavier classes.

    Text columns are read as in a file, except that case always matters. The `category` type keeps
    codes such as "007" or "NA" as they are. Rows of weight 0 are dropped before binning. An `alpha`
    turns on cost-complexity pruning.

    After `fit`, `result_` holds the `Result` that `vertree.run` would return.
    """

    def __init__(
        self,
        owners: OwnerColumns = 2,
        *,
        protocol: str | None = None,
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
        sample_rows: int = 0,
        seed: int = 0,
        processes: bool = False,
        options: Mapping[str, Any] | None = None,
        accept_drift: str | Sequence[str] = (),
    ) -> None:
        self.owners = owners
        self.protocol = protocol
        self.processes = processes
        self.learner = learner
        self.criterion = criterion
        self.binary = binary
        self.max_depth = max_depth
        self.min_leaf = min_leaf
        self.max_bins = max_bins
        self.class_weight = class_weight
        self.prune = prune
        self.alpha = alpha
        self.key_bits = key_bits
        self.sample_rows = sample_rows
        self.seed = seed
        self.options = options
        self.accept_drift = accept_drift


class VerticalTreeRegressor(VerticalRegressor):
    """A CART regression tree, grown and applied across owners. See `VerticalTreeClassifier`."""

    def __init__(
        self,
        owners: OwnerColumns = 2,
        *,
        protocol: str | None = None,
        max_depth: int | None = 6,
        min_leaf: int = 5,
        max_bins: int = 32,
        target_bins: int | None = None,
        prune: str = "none",
        alpha: float | None = None,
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
        self.max_depth = max_depth
        self.min_leaf = min_leaf
        self.max_bins = max_bins
        self.target_bins = target_bins
        self.prune = prune
        self.alpha = alpha
        self.key_bits = key_bits
        self.sample_rows = sample_rows
        self.seed = seed
        self.options = options
        self.accept_drift = accept_drift
