"""Boosting's learner: one tree on the rows' gradients. core/fit/rounds.py runs the rounds."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from vertree.core.settings.options import Options
from vertree.core.system.arrays import Flags, Ints, run_starts
from vertree.core.tree.candidates import Candidates, Decision
from vertree.core.tree.gradients import HIDDEN_BITS
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.learners import BaseLearner, Proposer
from vertree.core.tree.losses import Loss
from vertree.core.tree.monotone import candidates_directions
from vertree.core.tree.objectives import TIE, Gradients
from vertree.core.tree.splitting import settle_ties
from vertree.core.tree.tree import Node, Route, Split

MAX_TREES = 2000
MAX_ALL_SUBSETS = 5
"""For a column of up to this many categories, besides missing, every subset is tried."""


class BoostOptions(Options):
    """Boosting's own settings, which go under `[tree]`."""

    trees: int = Field(default=50, ge=1, le=MAX_TREES, description="boost: the number of rounds.")
    learning_rate: float = Field(default=0.2, gt=0, le=1, description="boost: shrinks each leaf.")
    l2: float | None = Field(
        default=None,
        ge=0,
        le=1e6,
        description="boost: the penalty on leaves. Default: 10, or 0.5 with more than two classes.",
    )
    loss: Literal["auto", "poisson"] = Field(
        default="auto", description="boost: auto, which follows the task, or poisson for counts."
    )
    subsample: float = Field(
        default=1.0, gt=0, le=1, description="boost: the part of the rows that each round grows on."
    )
    colsample: float = Field(
        default=1.0,
        gt=0,
        le=1,
        description="boost: the part of the columns that each round may use.",
    )
    max_columns: int = Field(
        default=0,
        ge=0,
        lt=2**31,
        description="boost: keep only this many columns, the best in a short ranking. 0: all.",
    )
    early_stopping: int = Field(
        default=0,
        ge=0,
        le=MAX_TREES,
        description="boost: stop after this many rounds without gain on rows set aside. 0: never.",
    )

    @property
    def hidden_bits(self) -> int:
        """How many low bits of a row's scores are dropped before it is measured.

        The coordinator knows the leaves, so exact scores would show it the row's paths. A model
        whose rounds together take less than one full step keeps more bits, or its rows would tie.
        """
        reach = min(self.learning_rate * self.trees, 1)
        return max(HIDDEN_BITS + math.floor(math.log2(reach)), 1)

    def l2_for(self, loss: Loss) -> float:
        """Return the penalty that was given, or else the default for this loss."""
        return loss.default_l2 if self.l2 is None else self.l2


def left_sums(sums: Any, shape: ColumnShape, join: Callable[..., Any] = np.concatenate) -> Any:
    """Turn (…, bins) sums into the (…, candidates) sums of each candidate's first branch.

    The candidates depend on nothing but the shape. They are the prefixes of the bins, which for
    categories are in falling order of frequency, after each category alone; or, of few categories,
    every subset with the first. All come first with the missing values on the right, and then again
    with them on the left, unless the column has none.
    """
    values = sums[..., :-1]
    missing = sums[..., -1:]
    if shape.ordered:
        sets = values.cumsum(axis=-1)
    elif shape.missing <= MAX_ALL_SUBSETS:
        sets = values @ _subsets_with_first(shape.missing).T
    else:
        sets = join([values, values.cumsum(axis=-1)[..., 1:]], axis=-1)
    return sets if shape.is_complete else join([sets, sets + missing], axis=-1)


def sets_of(shape: ColumnShape) -> int:
    """Count a column's sets of values. Adding that to a candidate sends its missing values left."""
    values = shape.missing
    if shape.ordered:
        return values
    return 1 << values - 1 if values <= MAX_ALL_SUBSETS else 2 * values - 1


def route_of(candidate: int, column: int, shape: ColumnShape) -> Route:
    """Return the split that `left_sums` lists here. Unseen values go with the missing ones."""
    values = shape.missing
    missing_left, place = divmod(candidate, sets_of(shape))
    if shape.ordered:
        return Route(column, (0, place + 1, values), (0, 1, 1 - missing_left))
    if values <= MAX_ALL_SUBSETS:
        left = _subsets_with_first(values)[place] == 1
    else:
        left = (
            np.arange(values) == place
            if place < values
            else np.arange(values) <= place - values + 1
        )
    branches = 1 - np.append(left, [missing_left] * 2).astype(np.int64)
    starts = run_starts(branches)
    return Route(column, tuple(starts.tolist()), tuple(branches[starts].tolist()))


class Boost(BaseLearner):
    """XGBoost's choice of splits, in integers. "No split" is the first candidate."""

    options = BoostOptions

    @property
    def objective(self) -> Gradients:
        """The merit of a group of rows, whose constants the label owner has worked out."""
        assert isinstance(self.schema.target, Gradients)
        return self.schema.target

    def is_open(self, node: Node) -> bool:
        """A node is open if it is shallow enough, and could have two large enough children."""
        return (
            bool(self.schema.columns)
            and node.depth < self.settings.max_depth
            and bool(self._is_large(node.sums // 2))
        )

    def proposer(self, totals: Ints, settled: Flags | None) -> Proposer:
        """Every candidate of `left_sums` is scored."""
        return partial(self._propose, totals)

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """The highest merit wins. Every proposed split is better than not splitting."""
        merits = np.stack([column.gain for column in columns])
        return self.best_column(columns, above=-np.inf, tie=TIE * merits.max(axis=0).clip(0))

    def decision(self, candidates: Candidates, node: int, column: int) -> Decision:
        """For this learner, `candidates.cut` holds the winner's number in `left_sums`."""
        shape = self.schema.columns[column]
        sums = candidates.branches.sums[:, candidates.branches.cells_of(node)]
        return Decision(split_of(int(candidates.cut[node]), column, shape), sums.T.copy())

    def cells(self, totals: Ints, shape: ColumnShape) -> Ints:
        """Every bin counts, since the candidates are listed whether or not a bin is empty."""
        return np.full(totals.shape[1], 4 * shape.bins)

    def _is_large(self, sums: Ints) -> Flags:
        return np.asarray(self.objective.rows(sums) >= self.settings.min_leaf)

    def _runs_the_wrong_way(self, left: Ints, right: Ints, shape: ColumnShape) -> Flags:
        """Mark the (nodes, candidates) whose sides' values −G / (H + Λ) go against a direction."""
        objective = self.objective
        (left_g, left_h), (right_g, right_h) = left[:2].astype(object), right[:2].astype(object)
        rise = left_g * (right_h + objective.l2) - right_g * (left_h + objective.l2)
        directions = candidates_directions(shape, np.arange(left.shape[2]))
        return np.asarray(rise * directions < 0)

    def _propose(self, totals: Ints, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """Find one column's best split of each node.

        Its "gain" is the two branches' merit. Subtracting the node's would cost floats precision.
        """
        objective = self.objective
        nodes = totals.shape[1]
        nowhere = np.empty(0, np.int64)  # This merit does not depend on a group's node.
        merit = objective.merit(totals)
        by_bin = histogram.dense(nodes, shape.bins)
        left = left_sums(by_bin, shape)
        right = totals[:, :, None] - left
        merits = merit(left, nowhere) + merit(right, nowhere)
        merits[~(self._is_large(left) & self._is_large(right))] = -np.inf
        if shape.direction:
            merits[self._runs_the_wrong_way(left, right, shape)] = -np.inf
        top = merits.max(axis=1, initial=-np.inf)
        unsplit = merit(totals, nowhere)
        is_near = (merits >= top[:, None] * (1 - TIE)) & (top >= unsplit * (1 - TIE))[:, None]
        node, candidate = np.nonzero(is_near)
        tied = settle_ties(
            objective,
            totals,
            np.arange(len(node)),
            node,
            lambda at: left[:, node[at], candidate[at]],
        )
        gains = top[node[tied]] > unsplit[node[tied]] * (1 + TIE)
        for at in np.flatnonzero(~gains):  # Floats cannot tell whether it beats no split.
            place = node[tied[at]], candidate[tied[at]]
            groups = np.column_stack([totals[:, place[0]], left[:, *place], right[:, *place]])
            whole, *sides = map(Fraction, *objective.fractions(groups))
            gains[at] = sum(sides) > whole
        node = node[tied[gains]]
        candidate = candidate[tied[gains]]
        best = np.full(nodes, -np.inf)
        best[node] = merits[node, candidate]
        sums = np.stack([left[:, node, candidate], right[:, node, candidate]], axis=2)
        # A missing value that the node never saw goes with its larger side.
        rows = objective.rows(sums)
        joins_left = (objective.rows(by_bin)[node, -1] == 0) & (rows[:, 0] >= rows[:, 1])
        cut = np.zeros(nodes, np.int64)
        cut[node] = candidate + joins_left * sets_of(shape)
        branches = Histogram(
            node.repeat(2), np.arange(2 * len(node)) % 2, sums.reshape(len(left), -1)
        )
        return Candidates(best, cut, np.empty((3, 0), np.int64), branches)


def split_of(candidate: int, column: int, shape: ColumnShape) -> Split:
    """A boosted split places every bin, whether or not the node has rows in it."""
    seen = (shape.missing,) if shape.ordered else tuple(range(shape.bins))
    return Split(route_of(candidate, column, shape), seen)


@cache
def _subsets_with_first(values: int) -> Ints:
    return np.asarray((np.arange(1, 2**values, 2)[:, None] >> np.arange(values)) & 1)
