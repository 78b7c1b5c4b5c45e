"""Edits that are worth trying. Only regrowing can tell whether they work."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np

from vertree.core.fit.pooled import POOLED
from vertree.core.hiding.rules import Leak, Rule, Verdict
from vertree.core.hiding.trees import Edits
from vertree.core.model.kinds import SingleTree
from vertree.core.model.pooled_prediction import leaves_of
from vertree.core.model.predictions import known_classes
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Column, Table

_SAMPLE = 64
_FLATTENINGS = 16


def flattenings(table: Table, rule: Rule, keep: Collection[str]) -> Iterator[Edits]:
    """Yield forms of the paper's edit, which makes the parent's rows too alike to be split.

    Each column outside `keep` takes one of its commonest values there, which changes the fewest
    cells. The forms differ in how they break ties.
    """
    rows = np.flatnonzero(rule.parent_rows)
    columns = (column for column in table.columns if column.name not in keep)
    options = [choices for column in columns if (choices := _column_flattenings(column, rows))]
    picks = list(islice(product(*options), _FLATTENINGS + 1))
    if len(picks) > _FLATTENINGS:  # Too many combinations to try, so they are sampled.
        chance = np.random.default_rng(0)
        picks = [
            tuple(choices[chance.integers(len(choices))] for choices in options) for _ in picks
        ]
    for pick in picks:
        yield {cell: donor for edits in pick for cell, donor in edits.items()}


def _column_flattenings(column: Column, rows: Ints) -> list[Edits]:
    """Return up to two ways to give all `rows` one commonest value, or none if they are equal."""
    _, first_use, value_of_row, uses = np.unique(
        column.values[rows], return_index=True, return_inverse=True, return_counts=True
    )
    if len(uses) < 2:
        return []
    choices: list[Edits] = []
    for commonest in np.flatnonzero(uses == uses.max())[:2]:
        donor = int(rows[first_use[commonest]])
        choices.append({(int(row), column.name): donor for row in rows[value_of_row != commonest]})
    return choices


@dataclass(frozen=True)
class Repairs:
    """Proposes edits against one leak, by copying cells across the splits that lead to it."""

    verdict: Verdict
    leak: Leak
    keep: Collection[str]
    chance: np.random.Generator

    def within_parent(self, count: int) -> Edits:
        """Up to `count` edits that copy a cell between similar rows of the rule's parent.

        The two rows lie on opposite sides of the deepest split, on the way to the leak, that
        divides the parent's rows. The cell is in that split's column.
        """
        rule = self.leak.rule
        table = self.verdict.tree.table
        for column, inside, outside in reversed(self._splits()):
            inside = self._sample(inside[rule.parent_rows[inside]])
            outside = self._sample(outside[rule.parent_rows[outside]])
            if len(inside) and len(outside):
                # Every pair of rows across the split, with each of the two as the donor.
                near, far = (side.ravel() for side in np.meshgrid(inside, outside))
                rows = np.append(near, far)
                donors = np.append(far, near)
                distance = sum(
                    other.values[rows] != other.values[donors] for other in table.columns
                )
                # The noise lets a repeated attempt try other pairs.
                costs = distance + 1.5 * self.chance.random(len(rows))
                return self._cheapest([column] * len(rows), rows, donors, costs, count)
        return {}

    def elsewhere(self, count: int) -> Edits:
        """Up to `count` edits that send rows of the parent across a split on the way to the leak.

        Edits that bring a row to another leaf, where its own class is common, come first.
        """
        rule = self.leak.rule
        tree = self.verdict.tree
        sibling = rule.parent_rows & ~rule.rows
        splits_again = self.leak.way and self.leak.way[-1][0] == rule.column
        # Emptying the smaller side is the cheapest way to end a split.
        movers = sibling if splits_again and sibling.sum() < rule.rows.sum() else rule.rows
        columns: list[str] = []
        rows: list[int] = []
        donors: list[int] = []
        for column, inside, outside in self._splits():
            candidates = np.concatenate([inside, outside]) if movers is sibling else inside
            candidates = candidates[movers[candidates]]
            if len(candidates):
                columns += [column] * _SAMPLE
                rows += self.chance.choice(candidates, _SAMPLE).tolist()
                donors += self.chance.choice(outside, _SAMPLE).tolist()
        if not rows:
            return {}
        # Each proposal becomes one row of a trial table, to see which leaf it would reach.
        before = tree.table.take(np.array(rows))
        changed = []
        for taken, whole in zip(before.columns, tree.table.columns, strict=True):
            is_edited = np.array(columns) == taken.name
            values = np.where(is_edited, whole.values[donors], taken.values)
            changed.append(replace(taken, values=values))
        leaves = leaves_of(tree.model, replace(before, columns=tuple(changed)))
        label = tree.model.whole()[1]
        assert before.label is not None
        outcomes = SingleTree.of_label_owner(tree.model.owners[POOLED]).leaf_outcomes
        class_probability = outcomes[leaves, known_classes(label, before.label, "")]
        stays = leaves == leaves_of(tree.model, before)
        costs = 2 * stays - class_probability + 0.3 * self.chance.random(len(rows))
        return self._cheapest(columns, np.array(rows), np.array(donors), costs, count)

    def _splits(self) -> list[tuple[str, Ints, Ints]]:
        """Each split on the way to the leak: its column, the rows that follow, and the others."""
        way = self.leak.way
        rows = self.leak.tree.rows
        splits = []
        for depth, (column, _) in enumerate(way):
            if column not in self.keep:
                reaching = rows[way[:depth]]
                following = rows[way[: depth + 1]]
                splits.append((column, following, np.setdiff1d(reaching, following)))
        return splits

    def _sample(self, rows: Ints) -> Ints:
        return self.chance.permutation(rows)[: max(_SAMPLE, len(self.verdict.edits))]

    def _cheapest(
        self, columns: list[str], rows: Ints, donors: Ints, costs: np.ndarray, count: int
    ) -> Edits:
        """Up to `count` of the cheapest copies: one to a row, and none of a cell already edited."""
        earlier = self.verdict.edits
        edits: dict[tuple[int, str], int] = {}
        used: set[int] = set()
        for index in np.argsort(costs).tolist():
            row = int(rows[index])
            donor = int(donors[index])
            column = columns[index]
            if (row, column) not in earlier and row not in used and (donor, column) not in edits:
                # Edits name original values, so an edited donor passes on its own donor.
                edits[row, column] = earlier.get((donor, column), donor)
                used.update([row, donor])
                if len(edits) == count:
                    break
        return edits
