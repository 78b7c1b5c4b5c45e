"""From scikit-learn's X, y, sample_weight and groups to checked arrays and Arrow tables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    column_or_1d,
    validate_data,
)

from vertree.core.errors import InputError
from vertree.core.system.arrays import Floats

_ABOUT_A_CELL = re.compile(r", row \d+, column .*; ")
_FILE_ADVICE = re.compile(r"; [^;]*\blist (it|them) under [^;]*$")


def columns_of(estimator: BaseEstimator, X: Any, reset: bool) -> pa.Table:
    """Return a frame or a (rows, columns) array as an Arrow table.

    With `reset` the estimator records its columns, and otherwise it checks them.
    """
    if isinstance(X, pd.DataFrame) and X.size:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    else:
        checks = {"dtype": None, "ensure_all_finite": "allow-nan", "accept_sparse": "csc"}
        X = validate_data(estimator, X, reset=reset, **checks)
        X = X if isinstance(X, np.ndarray) else X.toarray()
        X = pd.DataFrame(X).infer_objects().add_prefix("x")
    return pa.table([_arrow(column) for _, column in X.items()], [str(name) for name in X])


def targets_of(estimator: BaseEstimator, y: Any, rows: int, dtype: Any) -> NDArray[Any]:
    """Return `y` as a (rows,) array of this `dtype`. None keeps the dtype that `y` has."""
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None")
    if isinstance(y, pd.Series | pd.DataFrame):
        y = y.to_numpy()  # scikit-learn would turn nullable integers and booleans into floats.
    targets = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")
    check_consistent_length(range(rows), targets)
    return np.asarray(targets)


def weights_of(sample_weight: Any, rows: int) -> Floats:
    """Return (rows,) float64 weights, which are finite, not negative, and not all zero.

    A single number serves for all the rows.
    """
    try:
        weights = np.asarray(sample_weight, float)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold a number for each row") from None
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has shape {weights.shape}, and X has {rows:,} rows")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight has a missing, infinite or negative weight")
    if not weights.any():
        raise InputError("sample_weight must have a weight above zero")
    return np.broadcast_to(weights, rows)


def exposures_of(exposure: Any, rows: int) -> pa.Array:
    """Return (rows,) exposures, which are finite and above zero. One number serves for all."""
    try:
        exposures = np.broadcast_to(np.asarray(exposure, float), rows)
    except (TypeError, ValueError):
        raise InputError(f"exposure must hold a number for each of X's {rows:,} rows") from None
    if not (np.isfinite(exposures) & (exposures > 0)).all():
        raise InputError("exposure has a value that is missing, infinite, zero or negative")
    return pa.array(exposures.copy())


def groups_of(groups: Any, rows: int) -> pa.Array:
    """Return a number for each row's group, which is null where `groups` has a missing value."""
    values = np.asarray(groups, object)
    if values.shape != (rows,):
        raise InputError(f"groups has shape {values.shape}, and X has {rows:,} rows")
    codes, _ = pd.factorize(values)
    return pa.array(codes, mask=codes < 0)


@contextmanager
def advising_on_frames() -> Iterator[None]:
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


def without_file_advice(note: str) -> str:
    """Return a note without any advice to use a reading setting, since estimators have none."""
    return _FILE_ADVICE.sub("", note)


def _arrow(column: "pd.Series[Any]") -> pa.Array:
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(column.to_numpy())
    if isinstance(column.dtype, pd.CategoricalDtype):
        ordered = bool(column.cat.ordered)
        # A category that training lacks still has its place in the order.
        kept = column if ordered else column.cat.remove_unused_categories()
        codes = kept.cat.codes.to_numpy()
        names = [str(value) for value in kept.cat.categories]
        codes_or_null = pa.array(codes, mask=codes < 0)
        dictionary = pa.array(names, pa.string())
        return pa.DictionaryArray.from_arrays(codes_or_null, dictionary, ordered=ordered)
    if column.dtype == object:
        return pa.array(
            [None if pd.isna(cell) is True else str(cell) for cell in column], pa.string()
        )
    return pa.array(column)
