"""What the values of a model's nodes tell the label owner, who knows only its own splits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictor import Router, routers_for
from vertree.core.system.arrays import Flags, Floats
from vertree.core.tables.table import Table
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import DEVIATION, ONE
from vertree.core.tree.tree import children_in
from vertree.scenarios.audit.view import View

_MOST_SUMS = 1500
_LEAST_VARIANCE = 1e-4
_GRADE_ERROR = 0.1
"""About the relative error of a value that is rounded to a grade."""
_ROUNDING = 1e-4
"""About the variance that integer arithmetic adds to a row's score in each round."""


@dataclass(frozen=True)
class Leaves:
    """A label owner's part of a model, beside the rows that it offered for training.

    `goals`, `weights` and `penalty` are as in `Labelled`.
    """

    part: OwnerPart
    offered: Table
    goals: Floats
    weights: Floats
    penalty: float
    learning_rate: float

    @classmethod
    def of(cls, view: View) -> "Leaves":
        """Take them from the label owner's view."""
        labelled = view.labelled
        assert isinstance(view.part, OwnerPart) and labelled and view.offered
        rate = BoostOptions.of(view.settings.tree).learning_rate
        return cls(
            view.part, view.offered, labelled.goals, labelled.weights, labelled.penalty, rate
        )


@dataclass(frozen=True)
class _Tree:
    """One tree, as far as the label owner can follow its offered rows down it."""

    router: Router
    reach: Floats
    """(nodes, rows): the chance that a row gets there, given its own values and its target."""
    terms: Floats
    """(nodes, outputs, rows): over a node's rows they add up to its `totals`."""
    totals: Floats
    """(nodes, outputs): what the node's value says that its rows' `terms` add up to."""
    slopes: Floats
    """(rows,): how much a row's terms change with its score."""
    variances: Floats
    """(rows,): the variance of that score, from not knowing the row's leaves in earlier trees."""
    steps: Floats
    """(nodes,): a boosted node's value before the learning rate, and 0 in a single tree."""
    output: int = 0

    def own_nodes(self) -> list[int]:
        """Return the numbers of the nodes that are reached by the label owner's splits alone."""
        nodes = [0]
        children = children_in(self.router.shape)
        for node in nodes:
            nodes += children[node] if node in self.router.tests else ()
        return nodes


def partners_branches(leaves: Leaves) -> list[Floats]:
    """Return an (offered,) hint for each partner's split in the model.

    The hint is how much likelier a row is to take the split's last branch than its first.
    """
    return [
        tree.reach[children[-1]] - tree.reach[children[0]]
        for tree in _trees(leaves)
        for node, children in enumerate(children_in(tree.router.shape))
        if children and node not in tree.router.tests
    ][:_MOST_SUMS]


def chances_of_a_match(leaves: Leaves, training: Flags, matched: int) -> Floats:
    """Return an (offered,) ranking, with the rows on top that an inner join likeliest kept.

    `training` marks the offered rows that train, and about `matched` of all the rows were kept.
    Where only its own splits lead to a node, the node's value is a linear equation in the rows'
    unknown flags. This is their best linear estimate.
    """
    if not leaves.part.trees:
        return np.zeros(len(training))
    match_rate = min(matched / len(training), 1.0)
    is_possible = np.ones(len(training), bool)
    terms = [np.ones(len(training))]
    totals = [match_rate * training.sum()]
    slopes = [0 * terms[0]]
    doubts = [0 * terms[0]]
    outputs = [-1]
    roundings = [0.0]
    for tree in _trees(leaves):
        is_possible &= tree.reach[0] > 0
        for node in tree.own_nodes() if len(terms) < _MOST_SUMS else ():
            for row_terms, total in zip(tree.terms[node], tree.totals[node], strict=True):
                terms.append(row_terms * tree.reach[node])
                totals.append(total)
                slopes.append(tree.slopes * tree.reach[node] * training)
                doubts.append(slopes[-1] * tree.variances)
                outputs.append(tree.output)
                curvature = match_rate * slopes[-1].sum() + leaves.penalty
                roundings.append(_GRADE_ERROR * tree.steps[node] * curvature)
    matrix = np.array(terms) * training
    variance = match_rate * (1 - match_rate)
    # An error in a row's score stays in all later rounds, so two sums have in common the error
    # of the earlier one.
    noise = np.triu(
        match_rate * np.array(doubts) @ np.array(slopes).T * np.equal.outer(outputs, outputs)
    )
    noise += np.triu(noise, 1).T + _ROUNDING * np.diag((np.array(slopes) ** 2).sum(axis=1))
    noise += np.diag(np.square(roundings))
    covariance = variance * matrix @ matrix.T + noise
    surprise = np.array(totals) - match_rate * matrix.sum(axis=1)
    estimate = match_rate + variance * matrix.T @ np.linalg.lstsq(covariance, surprise)[0]
    return np.asarray(np.where(is_possible | ~training, estimate, estimate.min() - 1))


def _trees(leaves: Leaves) -> Iterator[_Tree]:
    """Yield each tree of the label owner's part, with where its offered rows are likely to go.

    A sealed part has no trees, and so yields none.
    """
    if not leaves.part.trees:
        return
    label = leaves.part.label
    assert label is not None
    goals = leaves.goals
    weights = leaves.weights
    routers = routers_for(leaves.part, leaves.offered)
    if label.boosting is None:
        values = np.array(label.outcomes)
        errors = goals - values[:, :, None]
        if label.classes:
            likelihood = values @ goals
        else:
            likelihood = np.exp(-(errors[:, 0] ** 2) / max(goals.var(), _LEAST_VARIANCE))
        reach = _reach(routers[0], values, likelihood)
        exact = np.zeros_like(weights)
        yield _Tree(
            routers[0],
            reach,
            errors * weights,
            np.zeros_like(values),
            exact,
            exact,
            np.zeros(len(values)),
        )
        return
    unit = ONE if label.classes else DEVIATION
    rate = leaves.learning_rate
    scores = np.array(label.boosting.base)[:, None] / unit + np.zeros_like(goals)
    variances = np.zeros_like(goals)
    for number, (router, integer_values) in enumerate(
        zip(routers, label.boosting.values, strict=True)
    ):
        output = number % len(goals)
        score = scores[output]
        goal = goals[output]
        steps = np.array(integer_values)[:, None] / unit / rate
        if label.classes:
            chance = _sigmoid(score)
            ahead = _sigmoid(score + steps)
            gradient = chance - goal
            curvature = chance * (1 - chance)
            likelihood = np.where(goal > 0, ahead, 1 - ahead)
        else:
            gradient = score - goal
            curvature = np.ones_like(goal)
            spread = max(gradient.var(), _LEAST_VARIANCE)
            likelihood = np.exp(-((gradient + steps) ** 2) / (2 * spread))
        reach = _reach(router, steps, likelihood)
        # A node's step is −G / (H + Λ).
        terms = weights * (gradient + steps * curvature)
        totals = -steps * leaves.penalty
        slopes = weights * curvature
        yield _Tree(
            router,
            reach,
            terms[:, None],
            totals,
            slopes,
            variances[output].copy(),
            steps[:, 0],
            output,
        )
        is_leaf: Flags = np.array(router.shape) == 0
        changes = rate * steps[is_leaf, 0]
        expected = changes @ reach[is_leaf]
        scores[output] += expected
        variances[output] += (changes**2 @ reach[is_leaf] - expected**2).clip(0)


def _reach(router: Router, values: Floats, likelihood: Floats) -> Floats:
    """Return the (nodes, rows) chance that each row reaches each node, by Bayes's rule.

    `values` holds the (nodes, outputs) values, and `likelihood` the (nodes, rows) likelihood of
    each row's target in each node. A row that fits no leaf reaches no node.
    """
    children = children_in(router.shape)
    rows = np.arange(likelihood.shape[1])
    reach = np.ones_like(likelihood)
    for node, below in enumerate(children):
        if node in router.tests:
            reach[below] = reach[node] * (
                router.tests[node](rows) == np.arange(len(below))[:, None]
            )
        elif below:
            # A node's value is the mean of its children's, which gives away their relative sizes.
            means = np.vstack([values[below].T, np.ones(len(below))])
            fractions = np.linalg.lstsq(means, [*values[node], 1])[0].clip(0.01)
            reach[below] = reach[node] * (fractions / fractions.sum())[:, None]
    reach *= likelihood
    for node, below in reversed(list(enumerate(children))):
        if below:
            reach[node] = reach[below].sum(axis=0)
    return np.asarray(reach / np.where(reach[0] > 0, reach[0], 1))


def _sigmoid(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
