"""Pruning, which needs nothing but the sums in the tree."""

import heapq
from statistics import NormalDist

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.objectives import TIE, Classes, Impurity
from vertree.core.tree.tree import Node, children_in, cut_back, shape_of, sums_of

CONFIDENCE = 0.25


def drop_idle_splits(root: Node, objective: Impurity) -> Node:
    """Remove the subtrees in which every leaf predicts the same."""
    nodes = root.walk()
    idle = set[int]()
    for number, children in reversed(list(enumerate(children_in(shape_of(root))))):
        node = nodes[number]
        if all(
            child in idle and objective.predicts_alike(nodes[child].sums, node.sums)
            for child in children
        ):
            idle.add(number)
    return cut_back(root, idle)


def collapse(root: Node, objective: Impurity) -> Node:
    """Remove the subtrees that make no fewer training errors than a leaf would."""
    _, errors = _rows_and_errors(root, objective)
    below = _summed_over_leaves(root, errors[[not node.children for node in root.walk()]])
    return cut_back(root, set(np.flatnonzero(below >= errors - 1e-3).tolist()))


def pessimistic(root: Node, objective: Impurity) -> Node:
    """C4.5's pruning by an upper confidence bound on each leaf's errors."""
    rows, errors = _rows_and_errors(root, objective)
    estimates = [
        _estimated_errors(node_rows, node_errors)
        for node_rows, node_errors in zip(rows, errors, strict=True)
    ]
    to_leaves = set()
    for number, children in reversed(list(enumerate(children_in(shape_of(root))))):
        below = sum(estimates[child] for child in children)
        if children and estimates[number] > below + 0.1 + 1e-6:
            estimates[number] = below
        else:
            to_leaves.add(number)
    return cut_back(root, to_leaves)


def cost_complexity(root: Node, objective: Impurity, alpha: float) -> Node:
    """Breiman's pruning. As in scikit-learn, `alpha` is in impurity per unit of training weight."""
    links = weakest_links(root, objective)
    return cut_back(root, {number for price, number in links if price <= alpha * (1 + TIE)})


def weakest_links(root: Node, objective: Impurity) -> list[tuple[float, int]]:
    """Return each price `alpha` at which a node becomes a leaf, with that node's number.

    The prices are in rising order.
    """
    nodes = root.walk()
    children = children_in(shape_of(root))
    loss_as_leaf = objective.loss(sums_of(nodes), root.sums) / objective.weight(sums_of([root]))
    is_leaf = np.array([not node.children for node in nodes])
    subtree_loss = _summed_over_leaves(root, loss_as_leaf[is_leaf])
    leaves = _summed_over_leaves(root, np.ones(is_leaf.sum()))
    parents = _parents(children)

    def price(number: int) -> float:
        return float((loss_as_leaf[number] - subtree_loss[number]) / (leaves[number] - 1))

    heap = sorted((price(number), number) for number in np.flatnonzero(~is_leaf).tolist())
    links: list[tuple[float, int]] = []
    gone: set[int] = set()
    while heap:
        queued, number = heapq.heappop(heap)
        if number in gone:
            continue
        if price(number) > queued:  # Pruning below a node only ever raises its price.
            heapq.heappush(heap, (price(number), number))
            continue
        links.append((max(queued, links[-1][0] if links else 0.0), number))
        subtree = [number]
        for member in subtree:
            subtree += [child for child in children[member] if child not in gone]
        gone.update(subtree)
        extra_loss = loss_as_leaf[number] - subtree_loss[number]
        fewer_leaves = leaves[number] - 1
        while number in parents:
            number = parents[number]
            subtree_loss[number] += extra_loss
            leaves[number] -= fewer_leaves
    return links


def best_alpha(root: Node, objective: Impurity, held_out: Ints) -> float:
    """Return the price whose pruned tree has the lowest Brier score, or squared error, on other
    rows.

    `held_out` holds those rows' (statistics, leaves) sums. Accuracy is not used, because it would
    prune rare classes away.
    """
    nodes = root.walk()
    values = objective.values(sums_of(nodes))
    error_as_leaf = objective.errors(values, _summed_over_leaves(root, held_out.T.astype(float)).T)
    subtree_error = _summed_over_leaves(root, error_as_leaf[[not node.children for node in nodes]])
    parents = _parents(children_in(shape_of(root)))
    scores = {0.0: float(subtree_error[0])}
    for price, number in weakest_links(root, objective):
        change = error_as_leaf[number] - subtree_error[number]
        subtree_error[number] += change
        while number in parents:
            number = parents[number]
            subtree_error[number] += change
        scores[price] = float(subtree_error[0])
    prices = [*scores, np.inf]
    lowest = min(scores.values())
    tolerance = TIE * max(map(abs, scores.values()))
    best = max(place for place, score in enumerate(scores.values()) if score <= lowest + tolerance)
    # The middle of the range of prices that give this tree carries over best to the full tree.
    low = prices[best]
    high = prices[best + 1]
    return float(np.sqrt(low * high)) if high < np.inf else 2 * low


def _parents(children: list[range]) -> dict[int, int]:
    return {child: parent for parent, siblings in enumerate(children) for child in siblings}


def _summed_over_leaves(root: Node, of_leaves: Floats) -> Floats:
    """For each node, the sum of a quantity over the leaves at or below it."""
    shape = shape_of(root)
    sums = np.zeros((len(shape), *of_leaves.shape[1:]))
    sums[np.array(shape) == 0] = of_leaves
    for number, children in reversed(list(enumerate(children_in(shape)))):
        if children:
            sums[number] = sums[children.start : children.stop].sum(axis=0)
    return sums


def _rows_and_errors(root: Node, objective: Impurity) -> tuple[Floats, Floats]:
    """Return each node's rows, and its training errors if it were a leaf, as (nodes,) arrays.

    Weights are scaled to average 1, since C4.5's constants are in rows.
    """
    assert isinstance(objective, Classes)
    mass = objective.mass(sums_of(root.walk())).T
    mass *= objective.instances(root.sums) / mass[0].sum()
    return mass.sum(axis=1), mass.sum(axis=1) - mass.max(axis=1)


def _estimated_errors(rows: float, errors: float) -> float:
    """Return C4.5's upper confidence bound on the errors of a leaf with these training figures."""
    if errors < 1 - 1e-9:
        # Weighted rows can make a fraction of an error, where the normal bound does not hold.
        at_zero = float(rows * (1 - CONFIDENCE ** (1 / rows)))
        return at_zero + errors * (_estimated_errors(rows, 1) - at_zero)
    if errors + 0.5 >= rows:
        return rows
    z = NormalDist().inv_cdf(1 - CONFIDENCE)
    rate = (errors + 0.5) / rows
    margin = z * np.sqrt(rate * (1 - rate) / rows + z**2 / (4 * rows**2))
    return float(rows * (rate + z**2 / (2 * rows) + margin) / (1 + z**2 / rows))
