"""Edits that are worth trying. Only regrowing can tell whether they work."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np

from vertree.core.fit import pooled
from vertree.core.hiding.rules import Leak, Rule, Verdict
from vertree.core.hiding.trees import Edits
from vertree.core.model.predictions import known_classes
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table

_SAMPLE = 64
_FLATTENINGS = 16


def flattenings(table: Table, rule: Rule, keep: Collection[str]) -> Iterator[Edits]:
    """The paper's edit: make the parent's rows equal, so that nothing can split them.

    Each column takes one of its commonest values there, which changes the fewest cells.
    """
    rows, options = np.flatnonzero(rule.parent_rows), []
    for column in table.columns:
        _, firsts, value, uses = np.unique(column.values[rows], True, True, True)
        if len(uses) > 1 and column.name not in keep:
            options.append(
                [
                    {
                        (int(row), column.name): int(rows[firsts[best]])
                        for row in rows[value != best]
                    }
                    for best in np.flatnonzero(uses == uses.max())[:2]
                ]
            )
    shuffler = np.random.default_rng(0)
    picks = [*islice(product(*options), _FLATTENINGS + 1)]
    if len(picks) > _FLATTENINGS:
        picks = [tuple(own[shuffler.integers(len(own))] for own in options) for _ in picks]
    for pick in picks:
        yield {cell: donor for own in pick for cell, donor in own.items()}


@dataclass(frozen=True)
class Repairs:
    """Proposes edits against one leak, by copying cells across the splits that lead to it."""

    verdict: Verdict
    leak: Leak
    keep: Collection[str]
    chance: np.random.Generator

    def within_parent(self, count: int) -> Edits:
        """Make the rule's rows more like their nearest neighbours in the parent, or the reverse."""
        rule, table = self.leak.rule, self.verdict.tree.table
        for column, inside, outside in reversed(self._splits()):
            inside, outside = (self._some(r[rule.parent_rows[r]]) for r in (inside, outside))
            if len(inside) and len(outside):
                rows, donors = (side.ravel() for side in np.meshgrid(inside, outside))
                rows, donors = np.append(rows, donors), np.append(donors, rows)
                distance = sum(it.values[rows] != it.values[donors] for it in table.columns)
                costs = distance + 1.5 * self.chance.random(len(rows))
                return self._best([column] * len(rows), rows, donors, costs, count)
        return {}

    def elsewhere(self, count: int) -> Edits:
        """Send rows of the parent across a split above, best to a leaf of their own class."""
        rule, tree = self.leak.rule, self.verdict.tree
        sibling = rule.parent_rows & ~rule.rows
        splits_again = self.leak.way and self.leak.way[-1][0] == rule.column
        # Emptying the smaller side is the cheapest way to end a split.
        movers = sibling if splits_again and sibling.sum() < rule.rows.sum() else rule.rows
        columns, rows, donors = list[str](), list[int](), list[int]()
        for column, inside, outside in self._splits():
            own = np.concatenate([inside, outside]) if movers is sibling else inside
            if len(own := own[movers[own]]):
                columns += [column] * _SAMPLE
                rows += self.chance.choice(own, _SAMPLE).tolist()
                donors += self.chance.choice(outside, _SAMPLE).tolist()
        if not rows:
            return {}
        moved = tree.table.take(np.array(rows))
        changed = (
            replace(
                own,
                values=np.where(np.array(columns) == own.name, whole.values[donors], own.values),
            )
            for own, whole in zip(moved.columns, tree.table.columns, strict=True)
        )
        leaves = pooled.leaves_of(tree.model, replace(moved, columns=tuple(changed)))
        label = tree.model.whole()[1]
        assert moved.label is not None
        fit = np.array(label.outcomes)[leaves, known_classes(label, moved.label, "")]
        stays = leaves == pooled.leaves_of(tree.model, moved)
        costs = 2 * stays - fit + 0.3 * self.chance.random(len(rows))
        return self._best(columns, np.array(rows), np.array(donors), costs, count)

    def _splits(self) -> list[tuple[str, Ints, Ints]]:
        """Each split on the way to the leak: its column, the rows that follow, and the others."""
        way, rows = self.leak.way, self.leak.tree.rows
        return [
            (column, rows[way[: at + 1]], np.setdiff1d(rows[way[:at]], rows[way[: at + 1]]))
            for at, (column, _) in enumerate(way)
            if column not in self.keep
        ]

    def _some(self, rows: Ints) -> Ints:
        return self.chance.permutation(rows)[: max(_SAMPLE, len(self.verdict.edits))]

    def _best(
        self, columns: list[str], rows: Ints, donors: Ints, costs: np.ndarray, count: int
    ) -> Edits:
        """The cheapest copies: one to a row, and none that undoes an edit."""
        edits, done, used = dict[tuple[int, str], int](), self.verdict.edits, Counter[int]()
        for at in np.argsort(costs).tolist():
            row, donor, column = int(rows[at]), int(donors[at]), columns[at]
            if (row, column) not in done and not (used[row] or (donor, column) in edits):
                edits[row, column] = done.get((donor, column), donor)
                used.update([row, donor])
                if len(edits) == count:
                    break
        return edits
