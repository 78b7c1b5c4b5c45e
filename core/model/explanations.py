"""Why a row got its score: the changes of node value along its paths, summed by who split there.

This is XGBoost's `approx_contribs`. The label owner's columns each get a share, and each partner
one for all of its own.
"""

from collections.abc import Sequence

import numpy as np

from vertree.core.errors import RefusalError
from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.core.model.predictions import positive_class
from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import ONE
from vertree.core.tree.tree import children_in

Holders = list[list[str | None]]
"""By tree and node, the owner whose column it splits."""

_FINE = 2**48
"""A single tree's outcomes lie from 0 to 1, and are made integers on this scale."""


def holders_in(whole: CoordinatorPart) -> Holders:
    """As the coordinator knows them."""
    return [
        [whole.owner_of(split.route.column)[0] if split else None for split in tree.splits]
        for tree in whole.trees
    ]


def explained_class(part: OwnerPart, positive: str | None) -> int:
    """The class whose score is explained, or 0 for a number. May raise a `RefusalError`."""
    label = part.label
    assert label is not None
    if None in label.outcomes:
        raise RefusalError("this model has no values for its inner nodes; train it again")
    return positive_class(label, positive) if label.classes else 0


class Explainer:
    """The score is a number's prediction, or for the positive class a single tree's probability or
    a boosted model's log-odds."""

    def __init__(
        self, part: OwnerPart, owners: Sequence[str], holders: Holders, positive: str | None
    ) -> None:
        """`part` is the label owner's."""
        partners, label = [name for name in owners if name != part.owner], part.label
        assert label is not None
        own = [f"{part.owner}.{name}" if name in partners else name for name in part.column_names]
        self.names, favoured = [*own, *partners], explained_class(part, positive)
        if boosting := label.boosting:
            outputs = len(boosting.base)
            sign, output = (
                -1 if label.classes and outputs == 1 and not favoured else 1,
                favoured % outputs,
            )
            values = [
                sign * (at % outputs == output) * np.array(tree)
                for at, tree in enumerate(boosting.values)
            ]
            start, origin, unit = (
                sign * boosting.base[output],
                boosting.origin,
                1 / ONE if label.classes else boosting.unit,
            )
        else:
            values = [np.rint(np.array(label.outcomes)[:, favoured] * _FINE).astype(np.int64)]
            start, origin, unit = 0, 0.0, 1 / _FINE
        self._unit = unit * label.span
        self.base = (
            label.low
            + origin * label.span
            + self._unit * (start + sum(int(own[0]) for own in values))
        )
        self.by_leaf: list[Ints] = []
        """For each tree, the (leaves, names) contributions as integers."""
        for tree, value, held_by in zip(part.trees, values, holders, strict=True):
            sums = np.zeros((len(tree.shape), len(self.names)), np.int64)
            for node, children in enumerate(children_in(tree.shape)):
                if children:
                    test = tree.tests.get(node)
                    share = (
                        part.column_names.index(test.column)
                        if test
                        else self.names.index(held_by[node] or "")
                    )
                    sums[children] = sums[node]
                    sums[children, share] += value[children] - value[node]
            self.by_leaf.append(sums[np.array(tree.shape) == 0])

    def columns(self, sums: Ints) -> dict[str, list[float]]:
        """`base` and each `why:NAME`, from the (names, rows) sums of `by_leaf` over the trees."""
        shares = {
            f"why:{name}": (own * self._unit + 0.0).tolist()
            for name, own in zip(self.names, sums, strict=True)
        }
        return {"base": [self.base] * sums.shape[1], **shares}
