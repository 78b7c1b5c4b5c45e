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
    nodes, idle = root.walk(), set[int]()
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
    estimates = [_estimated_errors(n, e) for n, e in zip(rows, errors, strict=True)]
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
    """Each price at which a node becomes a leaf, in rising order, with that node's number."""
    nodes, children = root.walk(), children_in(shape_of(root))
    own = objective.loss(sums_of(nodes), root.sums) / objective.weight(sums_of([root]))
    is_leaf = np.array([not node.children for node in nodes])
    below = _summed_over_leaves(root, own[is_leaf])
    leaves = _summed_over_leaves(root, np.ones(is_leaf.sum()))
    parents = _parents(children)

    def price(number: int) -> float:
        return float((own[number] - below[number]) / (leaves[number] - 1))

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
        extra_loss, fewer_leaves = own[number] - below[number], leaves[number] - 1
        while number in parents:
            number = parents[number]
            below[number] += extra_loss
            leaves[number] -= fewer_leaves
    return links


def best_alpha(root: Node, objective: Impurity, held_out: Ints) -> float:
    """The price whose pruned tree has the lowest Brier score, or squared error, on other rows.

    `held_out` holds their (statistics, leaves) sums. Accuracy would prune rare classes away.
    """
    nodes = root.walk()
    values = objective.values(sums_of(nodes))
    own = objective.errors(values, _summed_over_leaves(root, held_out.T.astype(float)).T)
    below = _summed_over_leaves(root, own[[not node.children for node in nodes]])
    parents = _parents(children_in(shape_of(root)))
    scores = {0.0: float(below[0])}
    for price, number in weakest_links(root, objective):
        change = own[number] - below[number]
        below[number] += change
        while number in parents:
            number = parents[number]
            below[number] += change
        scores[price] = float(below[0])
    prices, lowest = [*scores, np.inf], min(scores.values())
    tolerance = TIE * max(map(abs, scores.values()))
    best = max(at for at, score in enumerate(scores.values()) if score <= lowest + tolerance)
    # The middle of the range of prices that give this tree carries over best to the full tree.
    low, high = prices[best], prices[best + 1]
    return float(np.sqrt(low * high)) if high < np.inf else 2 * low


def _parents(children: list[range]) -> dict[int, int]:
    return {child: number for number, own in enumerate(children) for child in own}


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
    """Weights are scaled to average 1, since C4.5's constants are in rows."""
    assert isinstance(objective, Classes)
    mass = objective.mass(sums_of(root.walk())).T
    mass *= objective.instances(root.sums) / mass[0].sum()
    return mass.sum(axis=1), mass.sum(axis=1) - mass.max(axis=1)


def _estimated_errors(rows: float, errors: float) -> float:
    if errors < 1 - 1e-9:
        # Weighted rows can make a fraction of an error, where the normal bound does not hold.
        at_zero = float(rows * (1 - CONFIDENCE ** (1 / rows)))
        return at_zero + errors * (_estimated_errors(rows, 1) - at_zero)
    if errors + 0.5 >= rows:
        return rows
    z, rate = NormalDist().inv_cdf(1 - CONFIDENCE), (errors + 0.5) / rows
    margin = z * np.sqrt(rate * (1 - rate) / rows + z**2 / (4 * rows**2))
    return float(rows * (rate + z**2 / (2 * rows) + margin) / (1 + z**2 / rows))
