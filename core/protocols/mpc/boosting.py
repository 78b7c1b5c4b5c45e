"""Boosting. A round's trees grow side by side. Each is complete, so its shape stays hidden."""

import math
from collections.abc import Callable

import numpy as np

from vertree.core.assessment.held_out import HeldOut
from vertree.core.assessment.tallies import Errors, HeldOutTally, TrainingTally
from vertree.core.crypto.masked.bits import times_bit, weighted_sum
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.rings import FLAGS, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, Shares, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.boosting import Rounds
from vertree.core.fit.label_side import Ensemble
from vertree.core.model.parts import Boosting
from vertree.core.prepare.folds import Use
from vertree.core.prepare.scores import boosting_setup, l2_for
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.boost_splits import GradientSearch
from vertree.core.protocols.mpc.disclosures import IMPROVED, LEAF_SUMS
from vertree.core.protocols.mpc.folds import Division
from vertree.core.protocols.mpc.levels import Level, children_of, siblings
from vertree.core.protocols.mpc.matrix import Matrix, goes_left
from vertree.core.protocols.mpc.measuring import (
    boosted_said,
    class_rows,
    class_table,
    errors,
    sums_by_leaf,
)
from vertree.core.protocols.mpc.savings import savings
from vertree.core.protocols.mpc.scores import ScoreRange, log_losses, rounded, sigmoid
from vertree.core.protocols.mpc.sizes import Bounds, Sizes
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import DEVIATION, MEAN_WEIGHT, certainty_for, dither, outputs_for
from vertree.core.tree.metrics import step_groups
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Node, Split, assemble, node_sums


class Booster:
    """One fold's boosted model. The coordinator has its `trees`, and the dealer their values."""

    @staticmethod
    def bounds(sizes: Sizes, settings: TreeSettings) -> Bounds:
        """From Σw·h over all rows. With classes, a row's |g| and h are both at most Q."""
        task, options = sizes.task, BoostOptions.of(settings)
        certainty = certainty_for(sizes.rows) if task.classes else 0
        # Weights have a mean of u, and rounding adds at most 1 to each.
        weight = MEAN_WEIGHT + 1 if task.weighs_rows or task.weighs_classes else 1
        curvature = sizes.rows * weight * (certainty or 1)
        # A number's root mean squared error starts at one deviation, and only rounding can raise
        # it, by 1 in each round. It bounds the mean |g|, which is doubled for a margin.
        sums = curvature * (1 if task.classes else 2 * ((DEVIATION >> 8) + options.trees))
        # Λ is multiplied by the heaviest class's weight, which is capped at the number of rows.
        heaviest = sizes.rows if task.weighs_classes else 1
        l2 = math.ceil(l2_for(options, task.classes) * (4 * certainty or 1) * weight * heaviest)
        # The two sides share H, so the product of their denominators is largest at half each.
        return Bounds(sums, sums**2 * (curvature + l2), (curvature // 2 + l2 + 1) ** 2)

    @staticmethod
    def working_bytes(sizes: Sizes, settings: TreeSettings) -> int:
        """An estimate of the memory that a round takes, besides the matrix."""
        leaves, bins = 1 << settings.max_depth, sum(shape.bins for shape in sizes.shapes)
        each_tree = sizes.rows * (200 + 4 * leaves) + 200 * leaves * bins
        return outputs_for(sizes.task.classes) * each_tree

    def __init__(
        self, matrix: Matrix, division: Division, settings: TreeSettings, progress: Progress
    ) -> None:
        """Runs all the rounds."""
        self._matrix, self._division, self._settings = matrix, division, settings
        self._party = party = division.joined.party
        sizes, options, labelled = matrix.sizes, BoostOptions.of(settings), division.labelled
        task, outputs = sizes.task, outputs_for(sizes.task.classes)
        self._range = ScoreRange(task.classes, options.trees)
        self._is_weighted = task.weighs_rows or task.weighs_classes
        self._certainty = certainty_for(sizes.rows) if task.classes else 0
        self._setup = setup = party.at_dealer(
            lambda: boosting_setup(
                labelled.dataset, np.flatnonzero(division.uses == Use.TRAINING)
            ).take(labelled.rows)
        )
        self._ensemble = party.at_dealer(lambda: Ensemble(setup, options.learning_rate))
        self._search = self._split_search()
        self._goals = Masked.dealt(party, matrix.ring, (outputs, sizes.rows), lambda: setup.goals)
        own = Masked.dealt(
            party, matrix.ring, (2, sizes.rows), lambda: [setup.weights, setup.weights > 0]
        )
        self._weights, self._counts = times_bit(division.rows_for(Use.TRAINING), own).masked()
        self._held_out_weights = self._weights_of_held_out() if division.tested_as else None
        self._held_out_sums, self._frame_values = list[Shares](), list[Ints]()
        self._lowest_loss: Masked | None = None

        base = Masked.dealt(party, self._range.ring, (outputs, 1), lambda: setup.base[:, None])
        self._scores = scores = base + np.zeros(sizes.rows, np.int64)
        trees, rounds = list[Node](), Rounds(settings, progress)
        for number in rounds:
            grown, changes = self._grow(self._derivatives(scores, number))
            trees, scores = trees + grown, scores + changes
            rounds.finish(lambda: self._improved(scores))
            if rounds.kept == rounds.done:
                self._scores = scores
        self._kept = rounds.kept * outputs
        self.trees = trees[: self._kept]
        self.target = Target((1.0,) * task.classes, weighs_classes=task.weighs_classes)

    def values(self) -> Boosting:
        """At the dealer, what it stores."""
        return self._party.at_dealer(lambda: self._ensemble.stored(self._kept))

    def tally_training(self) -> TrainingTally:
        """At the coordinator, under the rounds that are kept."""
        setup, scores, classes = self._setup, self._scores, self._range.classes
        used = self._division.rows_for(Use.TRAINING, Use.SET_ASIDE)
        if not classes:
            return self._errors(used, None)
        groups = self._range.groups(scores, self._range.verdicts(scores))
        return class_table(groups, lambda: setup.truth, used, classes, step_groups(classes))

    def tally_held_out(self) -> HeldOut:
        """The same."""
        setup, scores, classes = self._setup, self._scores, self._range.classes
        used, subsamples = self._division.rows_for(Use.HELD_OUT), self._division.subsamples
        tally: HeldOutTally
        if classes:
            said = boosted_said(self._range.verdicts(scores), scores, classes)
            tally = class_rows(said, lambda: setup.truth, subsamples, used, classes)
        else:
            tally = self._errors(used, subsamples)
        saved = savings(
            self._held_out_sums[: self._kept],
            self._frame_values,
            self.trees,
            self._matrix.sizes,
            self._certainty,
            MEAN_WEIGHT if self._is_weighted else 1,
        )
        return self._party.at_coordinator(lambda: HeldOut.of_ensemble(tally, saved, self.target))

    def _errors(self, used: Masked, subsamples: Callable[[], Ints] | None) -> Errors:
        setup, (scores,) = self._setup, self._scores
        return errors(
            scores,
            lambda: setup.truth,
            subsamples,
            used,
            lambda: (setup.origin, setup.unit),
            by_stratum=True,
        )

    def _split_search(self) -> GradientSearch:
        bounds, setup = self.bounds(self._matrix.sizes, self._settings), self._setup
        l2 = Masked.dealt(
            self._party, ring_for(bounds.lead), (1,), lambda: np.array([setup.objective.l2], object)
        )
        curvature = (self._certainty or 1) * (MEAN_WEIGHT if self._is_weighted else 1)
        of_a_row = (curvature, 1) if self._is_weighted else (curvature,)
        least = (min(self._settings.min_leaf * own, bounds.sums + 1) for own in of_a_row)
        return GradientSearch(self._matrix.places, bounds, l2, tuple(least))

    def _weights_of_held_out(self) -> Masked:
        """(rows,), and 0 for the others. The bounds do not cover their weights or errors."""
        is_bounded = self._certainty and not self._is_weighted
        ring, rows = self._matrix.ring if is_bounded else WORD64, self._matrix.sizes.rows
        weights = Masked.dealt(self._party, ring, (rows,), lambda: self._setup.weights)
        return times_bit(self._division.rows_for(Use.HELD_OUT), weights).masked()

    def _derivatives(self, scores: Masked, round_number: int) -> Masked:
        """(trees, 2, rows): g and h. A number's h is 1, and is left out."""
        party, ring, (outputs, rows) = self._party, self._matrix.ring, scores.shape
        if not self._certainty:
            return (widened(rounded(scores), ring) - self._goals)[:, None]
        r = party.at_dealer(lambda: np.tile(dither(self._setup.lots, round_number), outputs))
        steps = self._range.steps(scores).reshape(-1)
        predicted, curvature = sigmoid(steps, self._certainty, r, ring).reshape(2, outputs, rows)
        return stack([predicted - self._goals, curvature], axis=1)

    def _statistics(self, derivatives: Masked) -> Masked:
        """(trees, statistics, rows): w·g, w·h, and with weights a count, of the training rows."""
        weighted = _weighted(derivatives, self._weights).transpose(1, 0, 2)
        return stack([*weighted, self._counts][: 2 + self._is_weighted], axis=1)

    def _grow(self, derivatives: Masked) -> tuple[list[Node], Masked]:
        """A tree for each output at the coordinator, and the (trees, rows) changes of score."""
        party, matrix, trees = self._party, self._matrix, len(derivatives)
        statistics = self._statistics(derivatives)
        level, splits = Level.of_roots(matrix, statistics), list[Split | None]()
        wide_sums = self._search.widened(level.sums)
        for depth in range(1, self._settings.max_depth + 1):
            nodes = len(level.members)
            chosen = self._search.splits(level.sums, wide_sums)
            splits += chosen
            selections = Masked.from_coordinator(
                party,
                matrix.ring,
                (nodes * trees, matrix.places.count),
                lambda: matrix.places.selections([own.route if own else None for own in chosen]),
            ).reshape(nodes, trees, -1)
            tests = goes_left(selections.narrowed(FLAGS), matrix.planes).masked()
            children = (children_of if depth > 1 else siblings)(level.members, tests)
            if depth < self._settings.max_depth:
                level = level.below(np.arange(nodes), children)
                wide_sums = siblings(wide_sums, self._search.widened(level.sums[::2]))
        # The last level's histograms hold the leaves' sums already.
        sums = level.sums[:, :, :2]
        left = (sums * selections[:, :, None]).sum(axis=3).masked()
        leaf_sums = siblings(sums[..., 0], left).reveal(LEAF_SUMS)
        changes = [
            weighted_sum(
                children[:, tree].unpacked(matrix.sizes.rows),
                self._range.ring,
                lambda: self._leaf_values(leaf_sums[:, tree].T),
            )
            for tree in range(trees)
        ]
        if (weights := self._held_out_weights) is not None:
            held_out = _weighted(widened(derivatives, weights.ring), weights)
            self._held_out_sums += map(sums_by_leaf, children.transpose(1, 0, 2), held_out)
        grown = [_tree_of(splits[tree::trees]) for tree in range(trees) if party.is_coordinator]
        return grown, stack(changes).masked()

    def _leaf_values(self, sums: Ints) -> Ints:
        """At the dealer, from a complete tree's (2, leaves) sums. A split leaves H on its right."""
        frame, values = frames.complete(self._settings.max_depth), np.zeros(sums.shape[1], np.int64)
        by_node = node_sums(frame, sums)
        shape = frames.shape_within((by_node[1, 2::2] > 0).tolist())
        if self._held_out_weights is not None:
            self._frame_values.append(np.array(self._ensemble.values_of(by_node)))
        leaves = frames.leaves_in(frame, shape)
        values[leaves] = self._ensemble.add(shape, sums[:, leaves])
        return values

    def _improved(self, scores: Masked) -> bool:
        """Whether the loss on the rows set aside is the lowest so far. All three learn that bit."""
        party, setup, (outputs, rows) = self._party, self._setup, scores.shape
        # A row's weight is capped at the number of rows, times the mean.
        heaviest = rows * MEAN_WEIGHT if self._is_weighted else 1
        bound = outputs * rows * heaviest * (2**14 if self._certainty else 2**60)
        ring = ring_for(bound)
        if self._certainty:
            has_class = party.at_dealer(lambda: setup.goals.ravel() // self._certainty)
            steps = self._range.steps(scores).reshape(-1)
            losses = log_losses(steps, has_class, ring).reshape(outputs, rows).sum(axis=0)
        else:
            errors = widened(rounded(scores[0]) - self._goals[0].narrowed(WORD32), ring)
            losses = errors * errors
        weights = Masked.dealt(party, ring, (rows,), lambda: setup.weights)
        weights = times_bit(self._division.rows_for(Use.SET_ASIDE), weights).masked()
        loss = (losses.masked() * weights)[None].sum(axis=1).masked()
        lowest = self._lowest_loss
        if lowest is not None and not is_negative(loss - lowest, bound).reveal_to_all(IMPROVED)[0]:
            return False
        self._lowest_loss = loss
        return True


def _weighted(derivatives: Masked, weights: Masked) -> Masked:
    """(trees, 2, rows): w·g and w·h."""
    products = (derivatives * weights).masked()
    return products if products.shape[1] == 2 else stack([products[:, 0], weights], axis=1)


def _tree_of(splits: list[Split | None]) -> Node:
    """From the splits of a complete tree's inner nodes. The coordinator knows no sums."""
    shape = frames.shape_within([split is not None for split in splits])
    nodes = frames.nodes_in(frames.complete(len(splits).bit_length()), shape)
    own = [splits[node] if children else None for node, children in zip(nodes, shape, strict=True)]
    return assemble(shape, [np.empty(0, np.int64)] * len(shape), own)
