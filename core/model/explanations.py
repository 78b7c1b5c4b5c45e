"""Why a row got its score: the changes of node value along its paths, summed by who split there.

This is XGBoost's `approx_contribs`. Each of the label owner's columns is a *reason*, and so is each
name that a partner publishes for some of its columns, and each partner for the rest of its columns.
Reasons are numbered from 1, and 0 stands for the base. The published names come last.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertree.core.errors import RefusalError
from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.core.model.predictions import positive_class
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.reasons import Grouping, Published
from vertree.core.tree.gradients import ONE
from vertree.core.tree.tree import Shape

TREE_UNIT = 2.0**-48
"""A single tree's outcomes lie from 0 to 1, and are made integers in this unit."""

Groupings = Mapping[str, Grouping]
"""By partner, which of its columns share a name. The label owner never gets these."""
PartnersNames = Mapping[str, Sequence[str]]
"""By partner, the names that it publishes. The coordinator never gets these."""


@dataclass(frozen=True)
class NodeScores:
    """The integers that are explained: a row's score is `start` plus the values of its leaves."""

    shapes: Sequence[Shape]
    values: Sequence[Ints]
    """For each tree, the (nodes,) values."""
    start: int

    def steps(self) -> list[Ints]:
        """Return each node's value less its parent's. The first root's includes the start."""
        steps = [
            values - np.append(0, np.repeat(values, shape))
            for values, shape in zip(self.values, self.shapes, strict=True)
        ]
        steps[0][0] += self.start
        return steps


def reasons_in(whole: CoordinatorPart, groupings: Groupings) -> list[Ints]:
    """For each tree, return the (nodes,) reason for each node's step, which is its parent's."""
    counts = dict(zip(whole.owners, whole.column_counts, strict=True))
    columns = whole.column_counts[whole.label_owner]
    by_owner = {whole.owners[whole.label_owner]: 1 + np.arange(columns)}
    last_reason = columns + len(whole.partners)
    for rest, partner in enumerate(whole.partners, start=1 + columns):
        grouping = np.array(groupings.get(partner) or [0] * counts[partner], np.int64)
        by_owner[partner] = np.where(grouping, last_reason + grouping, rest)
        last_reason += grouping.max(initial=0)
    reason_of = np.concatenate([by_owner[name] for name in whole.owners])
    by_split = (
        [reason_of[split.route.column] if split else 0 for split in tree.splits]
        for tree in whole.trees
    )
    return [
        np.append(0, np.repeat(reasons, tree.shape))
        for reasons, tree in zip(by_split, whole.trees, strict=True)
    ]


def along_paths(shape: Shape, terms: NDArray[Any]) -> NDArray[Any]:
    """Add up (nodes, …) terms from the root to each leaf, into (leaves, …)."""
    sums = terms.copy()
    parents = np.append(0, np.repeat(np.arange(len(shape)), shape))
    level = slice(0, 1)
    while children := sum(shape[level]):
        level = slice(level.stop, level.stop + children)
        sums[level] += sums[parents[level]]
    return np.asarray(sums[np.array(shape) == 0])


def leaf_contributions(
    whole: CoordinatorPart, groupings: Groupings, scores: NodeScores
) -> list[Ints]:
    """For each tree, return (leaves, 1 + reasons) integers: base and contributions."""
    named = sum(max(grouping, default=0) for grouping in groupings.values())
    reasons = np.arange(whole.column_counts[whole.label_owner] + len(whole.owners) + named)
    by_tree = zip(scores.shapes, scores.steps(), reasons_in(whole, groupings), strict=True)
    return [
        along_paths(shape, steps[:, None] * (reason[:, None] == reasons))
        for shape, steps, reason in by_tree
    ]


def contributions(
    whole: CoordinatorPart, groupings: Groupings, scores: NodeScores, leaves: Sequence[Ints]
) -> Ints:
    """From each tree's leaves, return (1 + reasons, rows) integers: base and contributions."""
    by_tree = leaf_contributions(whole, groupings, scores)
    sums = np.zeros((len(leaves[0]), by_tree[0].shape[1]), np.int64)
    for by_leaf, reached in zip(by_tree, leaves, strict=True):
        sums += by_leaf[reached]
    return sums.T


def published_by(part: OwnerPart, changes: ReadSettings, origin: str) -> Published:
    """Return the `reasons` in an owner's `changes`, or else those that it had in training.

    The label owner publishes none, since each of its columns is a reason already.
    """
    if part.label:
        return Published()
    reading = changes if "reasons" in changes.model_fields_set else part.reading
    return Published.of(reading.reasons, part.column_names, origin)


def explained_class(part: OwnerPart, positive: str | None) -> int:
    """Return the class whose score is explained, or 0 for a number. May raise a `RefusalError`."""
    label = part.label
    assert label is not None
    if None in label.outcomes:
        raise RefusalError("this model has no values for its inner nodes; train it again")
    return positive_class(label, positive) if label.classes else 0


def explained_sign(classes: int, positive: int) -> int:
    """Return −1 if the explained score is the negative of a boosted model's own, and else 1.

    Of two classes only the second has an output, and the first's log-odds are its negative.
    """
    return -1 if classes in (1, 2) and not positive else 1


class Explainer:
    """Names the contributions, and puts them in the units of the score.

    The score is a number's prediction, or the logarithm of a count's. For classes it is the
    positive class's probability in a single tree, and its log-odds in a boosted model.
    """

    def __init__(self, part: OwnerPart, owners: Sequence[str], published: PartnersNames) -> None:
        """`part` is the label owner's."""
        label = part.label
        assert label is not None
        partners = [name for name in owners if name != part.owner]
        columns = [
            f"{part.owner}.{name}" if name in partners else name for name in part.column_names
        ]
        self._names = [*columns, *partners]
        named = [(partner, name) for partner in partners for name in published.get(partner, ())]
        uses = Counter([*self._names, *(name for _, name in named)])
        for partner, name in named:
            shown = name if uses[name] == 1 else f"{partner}.{name}"
            while shown in self._names:  # No partner's name may replace another contribution.
                shown = f"{partner}.{shown}"
            self._names.append(shown)
        origin, unit = 0.0, TREE_UNIT
        if part.is_boosted:
            origin, unit = (0.0, 1 / ONE) if label.classes else label.integer_scale
        self._origin = label.low + origin * label.span
        self._unit = unit
        self._span = label.span
        if label.is_count:
            self._origin, self._unit = label.log_scale
            self._span = 1.0

    def columns(self, sums: Ints) -> dict[str, Floats]:
        """Return `base` and each `why:NAME`, from the (1 + reasons, rows) `contributions`."""
        # The unit times a tiny span would underflow, so the span comes last.
        base, *reasons = sums * self._unit * self._span + 0.0  # Adding 0 turns −0 into 0.
        named = zip(self._names, reasons, strict=True)
        return {"base": self._origin + base} | {f"why:{name}": by_row for name, by_row in named}
