"""How the score follows each main column, worked out from the stored model alone.

This is partial dependence by recursion. A split on the column sends a value its own way. At any
other split both branches count, each by its part of the training rows. A weighted mean of rising
curves rises, so a monotone column's effect is monotone too.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from vertree.core.model.explanations import TREE_UNIT
from vertree.core.model.kinds import kind_of
from vertree.core.model.parts import OwnerPart, SplitTest, UsedColumn
from vertree.core.model.storage import Model
from vertree.core.render.labels import positive_of_two
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.spelling import category_finder
from vertree.core.tree.gradients import ONE
from vertree.core.tree.tree import children_in

MAIN_COLUMNS = 6
MOST_CLASSES = 6

Tests = Mapping[int, Mapping[int, SplitTest]]
"""One column's tests, by tree and node."""


@dataclass(frozen=True)
class Effect:
    """The score at each *step* of one column: a range between two thresholds, or a category."""

    owner: str
    name: str
    column: UsedColumn
    thresholds: Sequence[float]
    """Of an ordered column, all that the model tests, in rising order."""
    scores: Mapping[str | None, Sequence[float]]
    """By class, or under None for a number: the score at each step, and then for a missing value.
    A boosted model's scores are differences from its mean score, for a count in logarithms."""
    has_gaps: bool
    """Whether training may have met missing values."""
    direction: str | None
    """`rising` or `falling`, if the column is monotone."""

    @property
    def steps(self) -> list[str]:
        """The steps in words, without the last one for a missing value."""
        if self.column.bins:
            return [", ".join(categories) for categories in self.column.bins]
        edges = [*map(self.column.type.text, self.thresholds)]
        if not edges:
            return ["any value"]
        between = (f"> {low}, <= {high}" for low, high in pairwise(edges))
        return [f"<= {edges[0]}", *between, f"> {edges[-1]}"]


def effects_of(model: Model, ranked: Sequence[Mapping[str, Any]]) -> list[Effect]:
    """Return the effects of the main columns, and then of any other monotone ones that are used.

    `ranked` is a summary's `importance.columns`. The result covers only the columns that the parts
    at hand name, and is empty unless those hold the values of all nodes.
    """
    parts = model.opened().owners
    label_owner = next((part for part in parts.values() if part.label and part.trees), None)
    if label_owner is None or not (trees := _Trees(model, label_owner)).can_be_averaged:
        return []
    tests = _tests_by_column(parts)
    importance = {
        (entry["owner"] or label_owner.owner, entry["column"]): entry["share"] for entry in ranked
    }
    in_order = sorted(
        tests, key=lambda key: (-importance.get(key, 0), -sum(map(len, tests[key].values())), key)
    )
    effects = []
    for place, (owner, name) in enumerate(in_order):
        part = parts[owner]
        direction = _direction(part, name)
        if place >= MAIN_COLUMNS and direction is None:
            continue
        its_tests = tests[owner, name]
        cuts = {test.threshold for by_node in its_tests.values() for test in by_node.values()}
        thresholds = sorted(cut for cut in cuts if cut is not None)
        column = part.columns[name]
        profile = part.profiles.get(name)
        may_be_unmatched = part.join == "left" and part.label is None
        has_gaps = profile is None or profile.missing > 0 or may_be_unmatched
        scores = trees.scores(its_tests, column, thresholds)
        effects.append(Effect(owner, name, column, thresholds, scores, has_gaps, direction))
    return effects


def _tests_by_column(parts: Mapping[str, OwnerPart]) -> Mapping[tuple[str, str], Tests]:
    tests = defaultdict[tuple[str, str], dict[int, dict[int, SplitTest]]](dict)
    for owner, part in parts.items():
        for number, tree in enumerate(part.trees):
            for node, test in tree.tests.items():
                tests[owner, test.column].setdefault(number, {})[node] = test
    return tests


def _direction(part: OwnerPart, name: str) -> str | None:
    """Return a column's direction. The setting may spell the column's name in another case."""
    directions = part.reading.monotone
    find = category_finder(part.column_names, keep_case=False)
    for written, direction in directions.items():
        if written == name or (
            written not in part.column_names and find(written) == part.column_names.index(name)
        ):
            return direction
    return None


def _branches(test: SplitTest, column: UsedColumn, thresholds: Sequence[float]) -> Ints:
    """Return the branch that each of a column's steps takes, and then a missing value."""
    branches = np.array(test.branches)
    if column.bins:
        return branches[:-1]
    limit = np.inf if test.threshold is None else test.threshold
    is_above = np.array([*thresholds, np.inf]) > limit
    return np.asarray(branches[np.append(is_above, 2)])


class _Trees:
    """The values of a model's nodes, and how the training rows divided at each."""

    def __init__(self, model: Model, label_owner: OwnerPart) -> None:
        assert label_owner.label is not None
        self._model = model
        self._label = label_owner.label
        self._kind = kind_of(label_owner)

    @property
    def can_be_averaged(self) -> bool:
        """Whether inner nodes have values, and the sizes of their branches can be worked out."""
        is_binary = all(max(shape) <= 2 for shape in self._model.shapes)
        return None not in self._label.outcomes and (is_binary or bool(self._model.coordinator))

    def scores(
        self, tests: Tests, column: UsedColumn, thresholds: Sequence[float]
    ) -> dict[str | None, list[float]]:
        """Return `Effect.scores` for the column that has these tests."""
        changes = sum(
            self._change_in(
                tree, {at: _branches(test, column, thresholds) for at, test in by_node.items()}
            )
            for tree, by_node in tests.items()
        )
        return dict(zip(self._classes, self._in_units(np.asarray(changes)).tolist(), strict=True))

    @cached_property
    def _classes(self) -> dict[str | None, int]:
        """The numbers of the classes that are shown, by name. The positive one is among them."""
        names = self._label.classes
        if names is None:
            return {None: 0}
        positive = min(positive_of_two(self._model), len(names) - 1)
        others = [number for number in range(len(names)) if number != positive]
        shown = [positive, *others[: MOST_CLASSES - 1]] if len(names) > 2 else [positive]
        return {names[number]: number for number in sorted(shown)}

    @cached_property
    def _values(self) -> list[Floats]:
        """Each tree's (classes shown, nodes) values, as `NodeScores` has them."""
        by_class = [self._kind.node_scores(number).values for number in self._classes.values()]
        return [np.array(values, float) for values in zip(*by_class, strict=True)]

    def _change_in(self, tree: int, branches: Mapping[int, Ints]) -> Floats:
        """Return how far one tree's (classes shown, steps) values lie from that of its root.

        `branches` says, for each node that splits on the column, where each step goes.
        """
        values = self._values[tree]
        children = children_in(self._model.shapes[tree])
        parents = np.repeat(np.arange(len(children)), self._model.shapes[tree])
        affected = set[int]()
        for node in branches:
            above = node
            while above not in affected:
                affected.add(above)
                above = int(parents[above - 1]) if above else 0
        steps = np.arange(len(next(iter(branches.values()))))
        unchanged = np.zeros((len(values), len(steps)))
        changes: dict[int, Floats] = {}
        for node in sorted(affected, reverse=True):
            below = np.stack([changes.pop(child, unchanged) for child in children[node]])
            if node in branches:
                below += (values[:, children[node]] - values[:, [node]]).T[:, :, None]
                changes[node] = below[branches[node], :, steps].T
            else:
                fractions = self._fractions(tree, node, children[node])
                changes[node] = (fractions[:, None, None] * below).sum(axis=0)
        return changes[0]

    def _fractions(self, tree: int, node: int, children: Sequence[int]) -> Floats:
        """Return each child's part of the node's training rows."""
        if self._weights is not None:
            return np.asarray(self._weights[children] / self._weights[children].sum())
        # A node's value is the mean of its two children's, weighted by those parts.
        values = self._values[tree]
        left, right = values[:, children].T
        gap = left - right
        if not gap.any():
            return np.array([0.5, 0.5])
        fraction = np.clip((values[:, node] - right) @ gap / (gap @ gap), 0, 1)
        return np.array([fraction, 1 - fraction])

    @cached_property
    def _weights(self) -> Floats | None:
        """The (nodes,) weights of a single tree's training rows, if the parts at hand hold them."""
        whole = self._model.coordinator
        if whole is None or whole.is_boosted:
            return None
        return np.asarray(whole.objective.weight(whole.sums), float)

    def _in_units(self, changes: Floats) -> Floats:
        """Turn (classes shown, steps) changes into the scores that a reader knows."""
        label = self._label
        if label.is_count:
            return changes * label.log_scale[1]
        if self._model.is_boosted:
            return changes / ONE if label.classes else changes * label.integer_scale[1] * label.span
        outcomes = (self._values[0][:, :1] + changes) * TREE_UNIT
        return outcomes if label.classes else label.low + outcomes * label.span
