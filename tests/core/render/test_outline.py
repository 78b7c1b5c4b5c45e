"""A long outline is shortened from below, and says how much it leaves out."""

import re

import pytest

from vertree.core.render.nodes import NamedNode
from vertree.core.render.text import as_text


def full_tree(branches, depth):
    nodes = [NamedNode(0, prediction="a")]
    level = nodes[:]
    for height in range(depth):
        for parent in level:
            parent.column = f"x{height}"
            for branch in range(branches):
                child = NamedNode(len(nodes), prediction="a", test=f"= {branch}", parent=parent)
                parent.children.append(child)
                nodes.append(child)
        level = [child for parent in level for child in parent.children]
    return nodes[0]


def test_the_upper_levels_stay():
    assert as_text(full_tree(2, 5), most_lines=3).splitlines() == [
        "all rows",
        "├─ x0 = 0 … 16 more leaves",
        "└─ x0 = 1 … 16 more leaves",
    ]


def test_a_tree_that_fits_is_whole():
    root = full_tree(2, 3)
    assert as_text(root, most_lines=15) == as_text(root)
    assert "more leaves" in as_text(root, most_lines=14)


@pytest.mark.parametrize("branches, depth", [(2, 6), (3, 4), (50, 1), (30, 2)])
@pytest.mark.parametrize("most_lines", [2, 5, 12, 40])
def test_every_leaf_is_shown_or_counted(branches, depth, most_lines):
    text = as_text(full_tree(branches, depth), most_lines)
    folded = sum(map(int, re.findall(r"… (\d+) more lea", text)))
    assert len(text.splitlines()) <= most_lines
    assert text.count("→") + folded == branches**depth


def test_a_rule_brackets_a_test_that_missing_values_pass_too():
    root = NamedNode(0, subject="a")
    child = NamedNode(1, subject="b", test="> 1 or missing", parent=root)
    assert child.rule() == "a > 1 or missing"
    assert NamedNode(2, test="<= 2", parent=child).rule() == "(a > 1 or missing) and b <= 2"
