"""Regrouping: merging a column's *fine* bins into the few *working* bins that trees are grown on.

An owner cannot bin well alone, since it knows neither the labels nor who matched. Where that
matters it hands in fine bins, and a *map* gives each of those its working bin:

- An ordered column's map cuts the job's rows at their quantiles. All folds share it.
- In boosting, a category's working bin is its *grade*: how far its rows' mean target lies from the
  start. Categories then split like an ordered column, with a map for each fold and output.

Finished trees are put back in terms of the fine bins, so a stored model knows nothing of maps.
core/protocols/mpc/regrouping.py does the same under masks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Floats, Ints, narrow, run_starts
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.tree import Node, Route, Split, assemble, shape_of

WHOLE = 1024
"""All of a column's rows, in the unit of `TAILS` and `quantiles_for`."""
TAILS = np.array([1, 4, 10, 1014, 1020, 1023])
"""Boosting also cuts here, since a rare class or most of a target's variance may lie at an end."""
MEAN_SCALE = 2**24
"""A mean target of 1, in `GradeBorders`."""
FROM_ALL = 2
"""An output has three maps: from either half of the training rows, and last from all of them."""

_MOST_GRADES = 31
_NEAREST_BORDER = 1 / 32
_FARTHEST_BORDER = 4.8

Maps = Mapping[int, Ints]
"""By fine column, the (outputs, fine bins) working bins. An ordered column has one for all."""


def working_shape(shape: ColumnShape, max_bins: int) -> ColumnShape:
    """Return the shape that the learner sees, which is a column's own unless that is fine."""
    if not shape.is_fine:
        return shape
    values = max_bins if shape.ordered else min(max_bins, _MOST_GRADES)
    return replace(shape, bins=values + 1, ordered=True, is_fine=False)


def tails_for(is_boosting: bool, bins: int) -> Ints:
    """Return the `TAILS` that are cut, if the learner has a use for them and bins to spare."""
    return TAILS if is_boosting and bins >= 2 * len(TAILS) else TAILS[:0]


def quantiles_for(settings: TreeSettings) -> Ints:
    """List where an ordered column's working bins end, in parts of a `WHOLE`."""
    tails = tails_for(settings.is_boosting, settings.max_bins)
    even = settings.max_bins - len(tails)
    return np.sort(np.append(tails, np.arange(1, even) * WHOLE // even))


def quantile_map(counts: Ints, settings: TreeSettings) -> Ints:
    """Return each of an ordered column's fine bins' working bin, from their (fine bins,) rows.

    A fine bin goes where its middle row lies. One that would fill several working bins counts as
    filling one, which leaves the others for the remaining rows.
    """
    values = counts[:-1]
    capped = np.minimum(values * settings.max_bins, values.sum())
    twice_the_middle = 2 * capped.cumsum() - capped
    is_beyond = WHOLE * twice_the_middle[:, None] > 2 * quantiles_for(settings) * capped.sum()
    return np.append(is_beyond.sum(axis=1), settings.max_bins)


def border_scores(max_bins: int) -> Floats:
    """List the borders between the grades, as distances from the start on the scale of the link."""
    count = min(max_bins, _MOST_GRADES) - 1
    side = np.geomspace(_NEAREST_BORDER, _FARTHEST_BORDER, count // 2)
    return np.concatenate([-side[::-1], np.zeros(count % 2), side])


@dataclass(frozen=True)
class GradeBorders:
    """What the label owner works out for grading one fold's categories.

    A category's rows have the weight W, and their weighted targets add up to Y. It is beyond a
    border if `MEAN_SCALE`·Y > slope·W + intercept. The intercept pulls a small one to the start.
    """

    slopes: Ints
    intercepts: Ints
    """(outputs, borders)"""
    amounts: Ints
    """(1 + outputs, rows): each row's weight, and then its weighted targets."""
    map_of_row: Ints
    """(rows,): the half that a training row is not in, or `FROM_ALL` for any other row.

    A row that helped to grade its own category would find its label there, and overfit."""

    def by_half(self) -> Ints:
        """Return the `amounts` as (halves, 1 + outputs, rows), with 0 for the rows outside each."""
        return np.asarray(self.amounts * (self.map_of_row == [[[1]], [[0]]]))


def grade_maps(bins: Ints, count: int, borders: GradeBorders) -> Ints:
    """Return the (3, outputs, fine bins) grades of a column whose (rows,) `bins` are `count`."""
    amounts = borders.by_half()
    halves = np.zeros((*amounts.shape[:2], count), np.int64)
    for sums, by_row in zip(halves.reshape(-1, count), amounts.reshape(-1, len(bins)), strict=True):
        np.add.at(sums, bins, by_row)
    sums = np.concatenate([halves, halves.sum(axis=0, keepdims=True)]).astype(object)[..., None]
    thresholds = sums[:, :1] * borders.slopes[:, None] + borders.intercepts[:, None]
    grades = (MEAN_SCALE * sums[:, 1:] > thresholds).sum(axis=3)
    grades[..., -1] = borders.slopes.shape[1] + 1
    return narrow(grades, _MOST_GRADES + 1)


def in_fine_bins(trees: Sequence[Node], shapes: Sequence[ColumnShape], maps: Maps) -> list[Node]:
    """Rewrite trees that were grown on working bins. They come by round, and then by output."""

    def rewritten(split: Split | None, tree: int) -> Split | None:
        if split is None or (column := split.route.column) not in maps:
            return split
        shape = shapes[column]
        working = maps[column][tree % len(maps[column])]
        if shape.ordered:
            cut = int(working[:-1].searchsorted(split.route.starts[1]))
            route = replace(split.route, starts=(0, cut, shape.missing))
            return Split(route, (shape.missing,) if split.seen else ())
        # A category that training never saw goes with the missing values.
        branches = split.route.branch_of(np.append(working, working[-1]))
        starts = run_starts(branches)
        route = Route(column, tuple(starts.tolist()), tuple(branches[starts].tolist()))
        return Split(route, tuple(range(shape.bins)))

    def rewritten_tree(tree: int, root: Node) -> Node:
        nodes = root.walk()
        splits = [rewritten(node.split, tree) for node in nodes]
        return assemble(shape_of(root), [node.sums for node in nodes], splits)

    return [rewritten_tree(*tree) for tree in enumerate(trees)] if maps else list(trees)
