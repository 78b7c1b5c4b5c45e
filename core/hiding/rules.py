"""Finding a rule in a tree, and deciding whether an edited table still gives it away."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import chain

import numpy as np

from vertree.core.errors import InputError, printable, quoted
from vertree.core.hiding.trees import Edits, RecipientTree, Way, edited, recipients_trees
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.spelling import category_key

MOST_OVERLAP = 0.8
"""The highest Jaccard index that a hidden rule's rows may have with the rows of any node."""


@dataclass(frozen=True)
class Rule:
    """The tests on the way to one node of the original tree.

    `rows` and `parent_rows` are (rows,) bool over the table: which reach the node, and its parent.
    """

    text: str
    way: Way
    rows: Flags
    parent_rows: Flags

    @classmethod
    def named(cls, text: str, tree: RecipientTree) -> "Rule":
        """The rule of `tree` that `text` spells, with or without its "=> class" ending.

        If there is none, an `InputError` lists the nearest.
        """
        ways = {printable(node.rule()): way for way, node in tree.nodes.items() if way}
        tests_only = text.rpartition("=>")[0]
        # An exact match wins over one that ignores case and spacing.
        for normalized in (str, _key):
            for rule, way in ways.items():
                if normalized(rule) in (normalized(text), normalized(tests_only)):
                    return cls.at(way, tree)
        nearest = "; ".join(map(repr, get_close_matches(text, ways, n=3, cutoff=0)))
        hint = f"the nearest are {nearest}" if ways else "it is a single leaf"
        raise InputError(
            f"the tree with exact thresholds (see --list) has no rule {quoted(text)}; {hint}"
        )

    @classmethod
    def at(cls, way: Way, tree: RecipientTree) -> "Rule":
        """The rule of the node that `way` leads to, which must not be the root."""
        all_rows = tree.rows[()]
        rows = np.isin(all_rows, tree.rows[way])
        parent_rows = np.isin(all_rows, tree.rows[way[:-1]])
        return cls(tree.nodes[way].rule(), way, rows, parent_rows)

    @property
    def column(self) -> str:
        """The name of the column in the rule's last test."""
        return self.way[-1][0]

    @property
    def can_stay_in_parent(self) -> bool:
        """Whether the parent has enough other rows that, as a leaf, it would not leak the rule."""
        return bool(self.rows.sum() <= MOST_OVERLAP * self.parent_rows.sum())


@dataclass(frozen=True)
class Leak:
    """A node of a recipient's tree that gives a rule away."""

    rule: Rule
    tree: RecipientTree
    way: Way
    """The way to the node that gives the rule away."""

    @classmethod
    def within(cls, tree: RecipientTree, rule: Rule) -> "Leak | None":
        """The first node of `tree` that gives `rule` away, or `None`.

        A node does so if its rows overlap the rule's by more than `MOST_OVERLAP`. So does a split
        on the rule's column in the rule's parent, which is known by its way or by its rows. The
        leak is then the child with the highest fraction of the rule's rows.
        """
        size = rule.rows.sum()
        parent_size = rule.parent_rows.sum()
        for way, rows in tree.rows.items():
            overlap = rule.rows[rows].sum()
            union = size + len(rows) - overlap
            if overlap > MOST_OVERLAP * union:
                return cls(rule, tree, way)
            node = tree.nodes[way]
            if node.column != rule.column:
                continue
            has_parents_rows = len(rows) == parent_size == rule.parent_rows[rows].sum()
            if way == rule.way[:-1] or has_parents_rows:
                children = [(*way, (rule.column, branch)) for branch in range(len(node.children))]
                purest = max(children, key=lambda child: rule.rows[tree.rows[child]].mean())
                return cls(rule, tree, purest)
        return None


@dataclass(frozen=True)
class Goal:
    """The rules to hide in the `original` tree, and the settings that it was grown with."""

    original: RecipientTree
    settings: TreeSettings
    rules: Sequence[Rule]
    due: int | None = None
    """How many of the rules must be hidden so far. None: all."""

    @property
    def due_rules(self) -> Sequence[Rule]:
        """The first `due` rules, which must be hidden at this stage of the search."""
        return self.rules[: self.due]

    @cached_property
    def other_nodes(self) -> list[Way]:
        """The original's nodes that should survive: those that are not below any rule's parent."""
        parents = [rule.way[:-1] for rule in self.rules]

        def is_below(way: Way, parent: Way) -> bool:
            return len(way) > len(parent) and way[: len(parent)] == parent

        return [
            way
            for way in self.original.nodes
            if not any(is_below(way, parent) for parent in parents)
        ]


@dataclass(frozen=True)
class Verdict:
    """What some edits achieve. Each tree is grown only when a question needs it."""

    goal: Goal
    edits: Edits

    @cached_property
    def tree(self) -> RecipientTree:
        """The tree grown from the edited table, with the goal's settings."""
        return RecipientTree.on(edited(self.goal.original.table, self.edits), self.goal.settings)

    @cached_property
    def lost(self) -> list[Way]:
        """The goal's other nodes that are gone, or whose unedited rows have changed."""
        before = self.goal.original.rows
        after = self.tree.rows
        untouched = ~np.isin(before[()], [row for row, _ in self.edits])

        def unedited(rows: Ints) -> Ints:
            return rows[untouched[rows]]

        return [
            way
            for way in self.goal.other_nodes
            if way not in after or not np.array_equal(unedited(before[way]), unedited(after[way]))
        ]

    @property
    def kept(self) -> float:
        """The fraction of the goal's other nodes that are not lost, from 0 to 1."""
        return 1 - len(self.lost) / len(self.goal.other_nodes)

    @property
    def is_local(self) -> bool:
        """Whether no other node is lost, and each still has its original number of rows."""
        before = self.goal.original.rows
        after = self.tree.rows
        return not self.lost and all(
            len(before[way]) == len(after[way]) for way in self.goal.other_nodes
        )

    @property
    def parents_are_leaves(self) -> bool:
        """Whether the parent of every due rule is now a leaf, or gone."""
        parents = (self.tree.nodes.get(rule.way[:-1]) for rule in self.goal.due_rules)
        return not any(parent and parent.children for parent in parents)

    @cached_property
    def leak(self) -> Leak | None:
        """The first leak of a due rule in `tree` or any recipient's tree. `None` means hidden."""
        trees = chain([self.tree], recipients_trees(self.tree.table, self.goal.settings))
        leaks = (Leak.within(tree, rule) for tree in trees for rule in self.goal.due_rules)
        return next(filter(None, leaks), None)


def _key(rule: str) -> list[str]:
    return [category_key(word) for word in re.sub("[()]", "", rule).split()]
