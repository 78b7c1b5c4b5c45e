"""Tables that need no file: those that scikit-learn ships, and synthetic ones."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vertree.core.tables.table import RULES, Column, ColumnType, Table, row_numbers

Bundled = Literal["breast_cancer", "wine", "iris", "digits", "diabetes"]


def bundled(name: Bundled) -> Table:
    """One of scikit-learn's tables, labelled by `class`, or by `target` for regression."""
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    label = number_column("target", bunch.target)
    if "target_names" in bunch:
        classes, codes = np.unique(
            np.array(bunch.target_names, str)[bunch.target], return_inverse=True
        )
        label = Column(
            "class", ColumnType(kind="category", rules=RULES), codes, tuple(classes.tolist())
        )
    columns = tuple(map(number_column, map(str, bunch.feature_names), bunch.data.T))
    return Table(name, row_numbers(len(bunch.data)), (), columns, label)


def synthetic(rows: int, columns: int, classes: int) -> Table:
    """Generate a table for classification, with the label `y`.

    Half the columns are informative, a sixth are mixtures of those, and the rest are noise.
    """
    from sklearn.datasets import make_classification

    values, labels = make_classification(
        rows,
        n_features=columns,
        n_informative=max(columns // 2, (2 * classes - 1).bit_length()),
        n_redundant=columns // 6,
        n_classes=classes,
        random_state=0,
    )
    named = tuple(number_column(f"x{number}", column) for number, column in enumerate(values.T))
    return Table("synthetic", row_numbers(rows), (), named, number_column("y", labels))


def number_column(name: str, values: NDArray[Any]) -> Column:
    """Return a numeric column that holds these (rows,) numbers or flags."""
    return Column(name, ColumnType(kind="number", rules=RULES), np.ascontiguousarray(values, float))
