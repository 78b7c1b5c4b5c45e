"""Notes on what is lost when the label owner's targets and weights become integers."""

import numpy as np

from vertree.core.errors import quoted
from vertree.core.prepare.fixed_point import are_distorted
from vertree.core.prepare.labels import Labels, NumberLabels
from vertree.core.prepare.targets import weight_bits
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table

_FEWEST_STEPS = 100
"""With fewer integers than this between them, most targets are told apart too coarsely."""


def precision_notes(table: Table, labels: Labels, usable: Ints, is_boosting: bool) -> list[str]:
    """Return a note if extreme targets, or a single tree's extreme weights, drown the others."""
    assert table.label is not None
    notes = []
    if isinstance(labels, NumberLabels) and _bulk_is_blurred(table, labels, usable):
        notes.append(
            f"the label {quoted(table.label.name)} is learnt in steps of a billionth of its range, "
            "and its extreme values stretch that so far that most rows look alike; correct those "
            "values, or train on the label's logarithm"
        )
    if table.weights is not None and not is_boosting:
        weights = table.weights[usable]
        if count := int(are_distorted(weights, weight_bits(labels, weights)).sum()):
            notes.append(
                f"{count:,} of {len(weights):,} rows have weights too small beside the others to "
                "keep their proportions; give them a weight of 0, or narrow the range of weights"
            )
    return notes


def _bulk_is_blurred(table: Table, labels: NumberLabels, usable: Ints) -> bool:
    """Whether the middle 80% of the targets differ, yet lie within a few integers."""
    assert table.label is not None
    low, high = np.quantile(labels.integers[usable], [0.1, 0.9], method="nearest")
    if high - low >= _FEWEST_STEPS:
        return False
    low, high = np.quantile(table.label.values[usable], [0.1, 0.9], method="nearest")
    return bool(low < high)
