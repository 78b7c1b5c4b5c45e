"""The trees that a recipient of the table might grow, each with the rows in every node."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vertree.core.fit import pooled
from vertree.core.model.predictor import routers_for
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import Dataset
from vertree.core.render.naming import name_tree
from vertree.core.render.nodes import NamedNode
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table

Edits = Mapping[tuple[int, str], int]
"""For a row and a column's name, the row whose original value that cell takes. Copying makes only
values that the column really has, spelled as its file spells them."""

Way = tuple[tuple[str, int], ...]
"""The column and the branch taken at each split from the root."""


def edited(table: Table, edits: Edits) -> Table:
    """A copy of `table` in which each edited cell has its donor row's original value."""
    columns = {column.name: column for column in table.columns}
    touched = {name for _, name in edits}
    values = {name: columns[name].values.copy() for name in touched}
    for (row, name), donor in edits.items():
        values[name][row] = columns[name].values[donor]
    changed = {name: replace(columns[name], values=cells) for name, cells in values.items()}
    return replace(table, columns=tuple((columns | changed).values()))


@dataclass(frozen=True)
class RecipientTree:
    """A tree that a recipient might grow, with the table that it was grown from."""

    model: Model
    table: Table

    @classmethod
    def on(cls, table: Table, settings: TreeSettings) -> "RecipientTree":
        """Grow a tree on all rows of `table`, with no column left out for looking like an ID."""
        every_column = ReadSettings(categorical=tuple(column.name for column in table.columns))
        dataset = Dataset(table, TrainingSettings(tree=settings), every_column)
        return cls(pooled.fit(dataset)[0], table)

    @cached_property
    def root(self) -> NamedNode:
        """The tree, with its columns, values and classes named."""
        return name_tree(self.model)

    @cached_property
    def nodes(self) -> dict[Way, NamedNode]:
        """Every node by the way to it, depth first. The root's way is empty."""
        ways: dict[int, Way] = {0: ()}
        nodes = self.root.depth_first()
        for node in nodes:
            for branch, child in enumerate(node.children):
                ways[child.number] = (*ways[node.number], (node.column or "", branch))
        return {ways[node.number]: node for node in nodes}

    @cached_property
    def rows(self) -> dict[Way, Ints]:
        """The rows that reach each node, as rising int64 positions in the table."""
        router = routers_for(self.model.owners[pooled.POOLED], self.table)[0]
        rows: dict[Way, Ints] = {(): np.arange(len(self.table))}
        for way, node in self.nodes.items():
            if node.column is not None:
                branches = router.tests[node.number](rows[way])
                for branch in range(len(node.children)):
                    rows[*way, (node.column, branch)] = rows[way][branches == branch]
        return rows


def both_learners(settings: TreeSettings) -> dict[str, TreeSettings]:
    """`settings` for C4.5 and for CART, each with its default criterion, by learner's name."""
    return {name: settings.changed(learner=name, criterion=None) for name in ("c45", "cart")}


def recipients_trees(table: Table, settings: TreeSettings) -> Iterator[RecipientTree]:
    """Yield the trees in which a rule must not show, growing each only when it is asked for.

    They are those of C4.5 and CART, with the columns as they are, reversed, and in two shuffled
    orders. Last comes the tree with vertree's default bins, if those merge any values.
    """
    count = len(table.columns)
    shuffler = np.random.default_rng(0)
    orders = [range(count), range(count)[::-1], *(shuffler.permutation(count) for _ in range(2))]
    for order in dict.fromkeys(map(tuple, orders)):
        reordered = replace(table, columns=tuple(table.columns[place] for place in order))
        for learner in both_learners(settings).values():
            yield RecipientTree.on(reordered, learner)
    default_bins = TreeSettings().max_bins
    if any(len(np.unique(column.values)) > default_bins for column in table.columns):
        yield RecipientTree.on(table, settings.changed(max_bins=default_bins))
