"""One fold's rounds of boosting, on masked scores. core/fit/rounds.py has the loop."""

import math

import numpy as np

from vertree.core.crypto.masked.bits import times_bit, weighted_sum
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, LabelOwner, gathered
from vertree.core.crypto.masked.rings import WORD64, Ring
from vertree.core.crypto.masked.values import Masked, Shares, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.boosting_side import EnsembleValues
from vertree.core.fit.rounds import Booster
from vertree.core.fit.training import FoldModel, NumberedRound
from vertree.core.prepare.folds import Use
from vertree.core.prepare.scores import BoostingSetup, boosting_setup
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.boost_model import MaskedEnsemble
from vertree.core.protocols.mpc.boost_splits import GradientSearch
from vertree.core.protocols.mpc.boost_trees import CompleteTrees, grow_complete
from vertree.core.protocols.mpc.disclosures import IMPROVED, LEAF_SUMS
from vertree.core.protocols.mpc.folds import Division, LabelledRows
from vertree.core.protocols.mpc.losses import MASKED_LOSSES
from vertree.core.protocols.mpc.matrix import Matrix
from vertree.core.protocols.mpc.measuring import sums_by_leaf
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.protocols.mpc.scores import ScoreRange
from vertree.core.protocols.mpc.sizes import Bounds, Sizes
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import MEAN_WEIGHT, mean_weight_for, outputs_for
from vertree.core.tree.losses import loss_for
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import node_sums


class MaskedBooster(Booster[AtCoordinator[NumberedRound], MaskedModel]):
    """The coordinator learns the splits, and the label owner the leaves."""

    @staticmethod
    def bounds(sizes: Sizes, settings: TreeSettings) -> Bounds:
        """Bound G and H by the rows' total weight, and a merit by those."""
        options = BoostOptions.of(settings)
        loss = loss_for(sizes.label.classes, sizes.rows)
        # Weights have a mean of `MEAN_WEIGHT`, and rounding adds at most 1 to each.
        weight = MEAN_WEIGHT + 1 if sizes.label.is_weighted else 1
        curvature = sizes.rows * weight * loss.row_curvature
        sums = max(curvature, sizes.rows * weight * loss.mean_gradient_bound(options.trees))
        # Λ is multiplied by the heaviest class's weight, which is capped at the number of rows.
        heaviest = sizes.rows if sizes.label.weighs_classes else 1
        l2 = math.ceil(options.l2_for(loss) * loss.unit_curvature * weight * heaviest)
        # The two sides share H, so the product of their denominators is largest at half each.
        return Bounds(sums, sums**2 * (curvature + l2), (curvature // 2 + l2 + 1) ** 2)

    @staticmethod
    def working_bytes(sizes: Sizes, settings: TreeSettings) -> int:
        """Estimate the memory that a round takes, besides the matrix."""
        leaves = 1 << settings.max_depth
        each_tree = sizes.rows * (200 + 4 * leaves) + 200 * leaves * sizes.bins
        return outputs_for(sizes.label.classes) * each_tree

    def __init__(self, matrix: Matrix, division: Division, settings: TreeSettings) -> None:
        """Mask the label owner's constants, and give every row its starting scores."""
        sizes = matrix.sizes
        options = BoostOptions.of(settings)
        self._party = party = division.party
        self._matrix = matrix
        self._division = division
        self._settings = settings
        self._loss = loss = loss_for(sizes.label.classes, sizes.rows)
        self._range = ScoreRange(loss, options.trees)
        self._setup = setup = division.labelled.map(_setup_of, division.uses)
        self._search = self._split_search()

        goals = setup.map(lambda setup: setup.start.goals)
        self._masked_loss = MASKED_LOSSES[loss.name](
            loss,
            self._range,
            Masked.from_label_owner(party, matrix.ring, (loss.outputs, sizes.rows), goals),
            setup,
        )
        by_row = setup.map(lambda setup: np.stack([setup.weights, setup.weights > 0]))
        weights_and_counts = Masked.from_label_owner(party, matrix.ring, (2, sizes.rows), by_row)
        # Both are 0 for a row that does not train.
        self._weights, self._counts = times_bit(
            division.rows_for(Use.TRAINING), weights_and_counts
        ).masked()
        self._held_out_weights = self._weights_of_held_out() if division.is_tested else None

        base = setup.map(lambda setup: setup.start.base[:, None])
        first_scores = Masked.from_label_owner(party, self._range.ring, (loss.outputs, 1), base)
        self._scores = first_scores + np.zeros(sizes.rows, np.int64)
        self._lowest_loss: Masked | None = None
        self._scores_at_lowest_loss: Masked | None = None
        self._values = setup.map(lambda setup: EnsembleValues(setup, options.learning_rate))
        self._frame_values: AtLabelOwner[list[Ints]] = party.only_at(LabelOwner, [])
        self._held_out_sums: list[Shares] = []

    def grow_round(self, number: int) -> AtCoordinator[NumberedRound]:
        """All the outputs' trees grow together."""
        derivatives = self._masked_loss.derivatives(self._scores, number)
        statistics = self._statistics(derivatives)
        grown = grow_complete(self._matrix, self._search, statistics, self._settings.max_depth)
        changes = self._changes_of_score(grown)
        if (weights := self._held_out_weights) is not None:
            held_out = _weighted(widened(derivatives, weights.ring), weights)
            self._held_out_sums += map(sums_by_leaf, grown.members.transpose(1, 0, 2), held_out)
        self._scores += changes.masked()
        return grown.trees

    def improved(self) -> bool:
        """All three parties learn this one bit, and nobody the loss."""
        outputs, rows = self._scores.shape
        # A row's weight is capped at the number of rows, times the mean.
        heaviest = rows * MEAN_WEIGHT if self._matrix.sizes.label.is_weighted else 1
        bound = outputs * rows * heaviest * self._masked_loss.row_loss_bound
        losses = self._masked_loss.of_rows(self._scores, ring_for(bound))
        weights = self._weights_of(Use.SET_ASIDE, losses.ring)
        loss = (losses.masked() * weights)[None].sum(axis=1).masked()
        if self._lowest_loss is not None:
            (is_lower,) = is_negative(loss - self._lowest_loss, bound).reveal_to_all(IMPROVED)
            if not is_lower:
                return False
        self._lowest_loss = loss
        self._scores_at_lowest_loss = self._scores
        return True

    def finish(self, rounds: tuple[AtCoordinator[NumberedRound], ...]) -> MaskedModel:
        """Under early stopping, the model has the scores of its last round that gained."""
        label = self._matrix.sizes.label
        target = Target((1.0,) * label.classes, weighs_classes=label.weighs_classes)
        trees = len(rounds) * self._loss.outputs
        best_scores = self._scores_at_lowest_loss
        return MaskedEnsemble(
            numbers=gathered(rounds).map(lambda rounds: FoldModel.of_rounds(rounds, target)),
            stored=self._values.map(lambda values: values.stored(trees)),
            division=self._division,
            setup=self._setup,
            range=self._range,
            scores=self._scores if best_scores is None else best_scores,
            held_out_sums=self._held_out_sums[:trees],
            frame_values=self._frame_values,
        )

    def _split_search(self) -> GradientSearch:
        sizes = self._matrix.sizes
        bounds = self.bounds(sizes, self._settings)
        penalty = self._setup.map(lambda setup: np.array([setup.objective.l2], object))
        l2 = Masked.from_label_owner(self._party, ring_for(bounds.lead), (1,), penalty)
        min_leaf = self._settings.min_leaf
        least = [min_leaf * self._loss.row_curvature * mean_weight_for(sizes.label.is_weighted)]
        if sizes.label.is_weighted:
            least.append(min_leaf)
        # Asking for more than there can be changes nothing, but might not fit the ring.
        capped = tuple(min(amount, bounds.sums + 1) for amount in least)
        return GradientSearch(self._matrix.places, bounds, l2, capped)

    def _weights_of_held_out(self) -> Masked:
        """The bounds hold for the training rows. Other rows' sums may need a wider ring."""
        is_bounded = self._masked_loss.has_bounded_gradients
        fits = is_bounded and not self._matrix.sizes.label.is_weighted
        return self._weights_of(Use.HELD_OUT, self._matrix.ring if fits else WORD64)

    def _weights_of(self, use: Use, ring: Ring) -> Masked:
        """Return the (rows,) weights of the matched rows of this use, and 0 for the others."""
        by_row = self._setup.map(lambda setup: setup.weights)
        weights = Masked.from_label_owner(self._party, ring, (self._matrix.sizes.rows,), by_row)
        return times_bit(self._division.rows_for(use), weights).masked()

    def _statistics(self, derivatives: Masked) -> Masked:
        """Return the training rows' (trees, statistics, rows): w·g, w·h and, if w varies, 1."""
        statistics: list[Masked] = [*_weighted(derivatives, self._weights).transpose(1, 0, 2)]
        if self._matrix.sizes.label.is_weighted:
            statistics.append(self._counts)
        return stack(statistics, axis=1)

    def _changes_of_score(self, grown: CompleteTrees) -> Shares:
        """Show the label owner the leaves' sums, and return each row's value as (trees, rows)."""
        leaf_sums = grown.leaf_sums.reveal(LEAF_SUMS)
        values = leaf_sums.map(lambda sums: [*map(self._leaf_values, sums.transpose(1, 2, 0))])
        changes = [
            weighted_sum(
                members.unpacked(self._matrix.sizes.rows),
                self._range.ring,
                values.map(lambda by_tree: by_tree[tree]),
            )
            for tree, members in enumerate(grown.members.transpose(1, 0, 2))
        ]
        return stack(changes)

    def _leaf_values(self, sums: Ints) -> Ints:
        """At the label owner: record a complete tree's (2, leaves) sums, and return its values."""
        frame = frames.complete(self._settings.max_depth)
        by_node = node_sums(frame, sums)
        # A node that does not split sends all rows left, so its right child has no curvature.
        shape = frames.shape_within((by_node[1, 2::2] > 0).tolist())
        if self._held_out_weights is not None:
            self._frame_values.value.append(np.array(self._values.value.values_of(by_node)))
        leaves = frames.leaves_in(frame, shape)
        values = np.zeros(sums.shape[1], np.int64)
        values[leaves] = self._values.value.add(shape, sums[:, leaves])
        return values


def _setup_of(labelled: LabelledRows, uses: Ints) -> BoostingSetup:
    training_in_file = np.flatnonzero(uses == Use.TRAINING)
    return boosting_setup(labelled.dataset, training_in_file).take(labelled.rows)


def _weighted(derivatives: Masked, weights: Masked) -> Masked:
    """Return (trees, 2, rows) w·g and w·h. If `derivatives` has no h, that is 1."""
    products = (derivatives * weights).masked()
    return products if products.shape[1] == 2 else stack([products[:, 0], weights], axis=1)
