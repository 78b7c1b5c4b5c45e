"""One fold's rounds of boosting, on masked scores. core/fit/rounds.py has the loop."""

import math
from dataclasses import replace

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.factors import CoordinatorsFactor
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, gathered
from vertree.core.crypto.masked.rings import WORD64, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.boosting_side import scale_of
from vertree.core.fit.rounds import Booster
from vertree.core.fit.training import FoldModel, NumberedRound
from vertree.core.model.parts import Boosting, NumberedTree
from vertree.core.prepare.folds import Use
from vertree.core.prepare.scores import BoostingSetup, boosting_setup
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.boost_model import MaskedEnsemble
from vertree.core.protocols.mpc.boost_splits import GradientSearch
from vertree.core.protocols.mpc.boost_trees import GradedRound, grow_complete, members_of
from vertree.core.protocols.mpc.checkpoints import MaskedState, ModelCheckpoint, SumsLayout
from vertree.core.protocols.mpc.disclosures import IMPROVED, TARGET
from vertree.core.protocols.mpc.folds import Division, LabelledRows
from vertree.core.protocols.mpc.grades import MaskedGrader
from vertree.core.protocols.mpc.losses import MASKED_LOSSES, Rows
from vertree.core.protocols.mpc.measuring import sums_by_leaf
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.protocols.mpc.sample_rates import rows_in_file
from vertree.core.protocols.mpc.scores import ScoreRange
from vertree.core.protocols.mpc.sizes import Bounds, Sizes
from vertree.core.protocols.mpc.submatrix import Submatrix
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.grades import Grades, node_values
from vertree.core.tree.gradients import MEAN_WEIGHT, outputs_for
from vertree.core.tree.monotone import orientations, splits_directions
from vertree.core.tree.objectives import Target
from vertree.core.tree.sampling import Draws


class MaskedBooster(Booster[AtCoordinator[GradedRound], MaskedModel]):
    """The coordinator learns the splits and the leaves' grades. No owner learns anything."""

    @staticmethod
    def bounds(sizes: Sizes, settings: TreeSettings) -> Bounds:
        """Bound G and H by the rows' total weight, and a merit by those."""
        options = BoostOptions.of(settings)
        loss = sizes.loss
        weight = sizes.label.weight_bound
        curvature = sizes.rows * weight * loss.row_curvature
        sums = max(curvature, sizes.rows * weight * loss.mean_gradient_bound(options.trees))
        # Λ is multiplied by the heaviest class's weight, which is capped at the number of rows.
        heaviest = sizes.rows if sizes.label.weighs_classes else 1
        l2 = math.ceil(options.l2_for(loss) * loss.unit_curvature * weight * heaviest) + 1
        # The two sides share H, so the product of their denominators is largest at half each.
        return Bounds(sums, sums**2 * (curvature + l2), (curvature // 2 + l2 + 1) ** 2)

    @staticmethod
    def working_bytes(sizes: Sizes, settings: TreeSettings) -> int:
        """Estimate the memory that a round takes, besides the matrix."""
        leaves = 1 << settings.max_depth
        each_tree = sizes.rows * (200 + 4 * leaves) + 200 * leaves * sizes.bins
        return outputs_for(sizes.label.classes) * each_tree

    def __init__(
        self,
        matrix: Submatrix,
        division: Division,
        training: TrainingSettings,
        checkpoint: ModelCheckpoint | None = None,
    ) -> None:
        """Mask the label owner's constants, and give every row its starting scores."""
        sizes = matrix.sizes
        settings = training.tree
        options = BoostOptions.of(settings)
        self._draws = Draws(options, training.seed, sizes.rows)
        self._party = party = division.party
        self._matrix = matrix
        self._division = division
        self._checkpoint = checkpoint
        self._settings = settings
        self._loss = loss = sizes.loss
        self._range = ScoreRange(loss, options.trees)
        self._setup = setup = division.labelled.map(_setup_of, division.uses)
        bounds = self.bounds(sizes, settings)
        penalty = setup.map(lambda setup: np.array([setup.objective.l2], object))
        self._search = self._split_search(bounds, penalty)
        self._grader = MaskedGrader(party, Grades(loss, options.learning_rate), bounds, penalty)

        goals = setup.map(lambda setup: setup.start.goals)
        self._masked_loss = MASKED_LOSSES[loss.name](
            loss,
            self._range,
            Masked.from_label_owner(party, matrix.ring, (loss.outputs, sizes.rows), goals),
            setup,
        )
        self._weights, self._counts = self._weights_and_counts(Use.TRAINING, matrix.ring)
        self._held_out = None
        if division.is_tested:
            self._held_out = self._weights_and_counts(Use.HELD_OUT, self._held_out_ring())

        base = setup.map(lambda setup: setup.start.base[:, None])
        first_scores = Masked.from_label_owner(party, self._range.ring, (loss.outputs, 1), base)
        self._scores = first_scores + np.zeros(sizes.rows, np.int64)
        self._lowest_loss: Masked | None = None
        self._scores_at_lowest_loss: Masked | None = None
        self._base = party.tell(
            TARGET, list[int], setup.map(lambda setup: setup.final_base.tolist())
        )
        self._training_sums: list[Masked] = []
        self._held_out_sums: list[Shares] = []

    def grow_round(self, number: int) -> AtCoordinator[GradedRound]:
        """All the outputs' trees grow together."""
        sample = self._draws.stretches(number)
        rows: Rows = np.r_[*sample] if len(sample) > 1 else sample[0]
        if self._held_out is None:
            derivatives = self._masked_loss.derivatives(self._scores, number, rows)
        else:  # Nobody knows which rows are held out, and their savings need all of them.
            of_every_row = self._masked_loss.derivatives(self._scores, number)
            derivatives = of_every_row[..., rows]
        matrix = self._matrix.of_columns(self._draws.columns(self._matrix.places.shapes, number))
        search = replace(self._search, places=matrix.places)
        statistics = self._statistics(derivatives, rows)
        grown = grow_complete(matrix, search, statistics, sample, self._settings.max_depth)
        self._training_sums.append(grown.leaf_sums[:, :2])
        if self._held_out is not None:
            weights, counts = self._held_out
            weighted = _weighted(widened(of_every_row, weights.ring), weights).masked()
            held_out = stack([*weighted.transpose(1, 0, 2), counts], axis=1)
            self._held_out_sums.append(sums_by_leaf(grown.members, held_out))
        leaf_sums = grown.leaf_sums.transpose(1, 0, 2)
        label = self._matrix.sizes.label
        if label.population and label.weighs_rows:  # The covers go by the last statistic.
            in_file = rows_in_file(grown.members, self._division, leaf_sums.ring)
            leaf_sums = concatenate([leaf_sums, in_file[None]])
        grades = self._grader.graded(leaf_sums)
        graded = grown.trees.map(self._with_values, grades)
        self._scores += self._changes_of_score(grown.members, graded).masked()
        return graded

    def improved(self) -> bool:
        """All three parties learn this one bit, and nobody the loss."""
        outputs, rows = self._scores.shape
        # A row's weight is capped at the number of rows, times the mean.
        heaviest = rows * MEAN_WEIGHT if self._matrix.sizes.label.is_weighted else 1
        bound = outputs * rows * heaviest * self._masked_loss.row_loss_bound
        losses = self._masked_loss.of_rows(self._scores, ring_for(bound))
        weights, _ = self._weights_and_counts(Use.SET_ASIDE, losses.ring)
        loss = (losses.masked() * weights)[None].sum(axis=1).masked()
        if self._lowest_loss is not None:
            (is_lower,) = is_negative(loss - self._lowest_loss, bound).reveal_to_all(IMPROVED)
            if not is_lower:
                return False
        self._lowest_loss = loss
        self._scores_at_lowest_loss = self._scores
        return True

    def resume(self, progress: Progress) -> MaskedState:
        """The rows are only sent down the saved trees. No gradient or histogram is needed."""
        checkpoint = self._checkpoint
        if checkpoint is None or not checkpoint.rounds_saved:
            return super().resume(progress)
        state = checkpoint.earlier_state()
        depth = self._settings.max_depth
        progress(f"resuming after {len(state.rounds)} trees")
        for number, graded in enumerate(state.rounds, 1):
            trees = graded.map(lambda graded: graded.trees)
            members = members_of(self._matrix, trees, self._loss.outputs, depth)
            self._scores += self._changes_of_score(members, graded).masked()
            if number == state.kept and BoostOptions.of(self._settings).early_stopping:
                self.improved()  # With no loss to compare, this notes the lowest and tells nothing.
        shape = self._loss.outputs, 2, 1 << depth
        self._training_sums = checkpoint.earlier_sums(
            "training", SumsLayout(self._matrix.ring, shape)
        )
        if self._held_out is not None:
            layout = SumsLayout(self._held_out_ring(), (self._loss.outputs, 3, 1 << depth))
            self._held_out_sums = [
                sums.shares() for sums in checkpoint.earlier_sums("held out", layout)
            ]
        return state

    def save(self, state: MaskedState) -> None:
        """The leaves' sums are saved too, since working them out again would need the gradients."""
        if self._checkpoint is None:
            return
        start = self._checkpoint.rounds_saved
        sums = {"training": stack(self._training_sums[start:])}
        if self._held_out is not None:
            sums["held out"] = stack(self._held_out_sums[start:]).masked()
        self._checkpoint.save(state, sums)

    def finish(self, rounds: tuple[AtCoordinator[GradedRound], ...]) -> MaskedModel:
        """Under early stopping, the model has the scores of its last round that gained."""
        label = self._matrix.sizes.label
        target = Target((1.0,) * label.classes, weighs_classes=label.weighs_classes)
        hidden_bits = BoostOptions.of(self._settings).hidden_bits

        def numbers(rounds: list[GradedRound], base: list[int]) -> FoldModel:
            values = tuple(by_node for graded in rounds for by_node in graded.values)
            boosting = Boosting(base=tuple(base), values=values, hidden_bits=hidden_bits)
            model = FoldModel.of_rounds([graded.trees for graded in rounds], target)
            return replace(model, boosting=boosting)

        best_scores = self._scores_at_lowest_loss
        scores = self._scores if best_scores is None else best_scores
        if label.population:
            shift = self._setup.map(lambda setup: setup.shift[:, None])
            scores += Masked.from_label_owner(self._party, scores.ring, (len(scores), 1), shift)
        return MaskedEnsemble(
            numbers=gathered(rounds).map(numbers, self._base),
            scale=self._setup.map(scale_of),
            division=self._division,
            truth=self._setup.map(lambda setup: setup.start.truth),
            range=self._range,
            scores=scores,
            hidden_bits=hidden_bits,
            training_sums=self._training_sums[: len(rounds)],
            sampled=self._draws.fraction,
            held_out_sums=self._held_out_sums[: len(rounds)],
        )

    def _split_search(self, bounds: Bounds, penalty: AtLabelOwner[Ints]) -> GradientSearch:
        sizes = self._matrix.sizes
        l2 = Masked.from_label_owner(self._party, ring_for(bounds.lead), (1,), penalty)
        by_output = orientations(sizes.shapes, sizes.label.classes, sizes.label.positive)
        return GradientSearch(
            self._matrix.places, bounds, l2, self._settings.min_leaf, sizes.rows, by_output
        )

    def _held_out_ring(self) -> Ring:
        """The bounds hold for the training rows. Other rows' sums may need a wider ring."""
        is_bounded = self._masked_loss.has_bounded_gradients
        return (
            self._matrix.ring if is_bounded and not self._matrix.sizes.label.is_weighted else WORD64
        )

    def _weights_and_counts(self, use: Use, ring: Ring) -> Masked:
        """Return (2, rows): the weight and a 1 for the matched rows of this use, and else zeros."""
        by_row = self._setup.map(
            lambda setup: np.stack([setup.weights, np.ones_like(setup.weights)])
        )
        both = Masked.from_label_owner(self._party, ring, (2, self._matrix.sizes.rows), by_row)
        return times_bit(self._division.rows_for(use), both).masked()

    def _statistics(self, derivatives: Masked, rows: Rows) -> Shares:
        """Return these rows' (trees, statistics, rows): w·g, w·h and any count, if they train."""
        statistics: list[Shares] = [*_weighted(derivatives, self._weights[rows]).transpose(1, 0, 2)]
        if self._loss.needs_count(self._matrix.sizes.label.is_weighted):
            statistics.append(self._counts[rows].shares())
        return stack(statistics, axis=1)

    def _with_values(self, trees: NumberedRound, grades: tuple[Ints, Ints]) -> GradedRound:
        """Work out the nodes' values, from the complete trees' grades and covers."""
        frame = frames.complete(self._settings.max_depth)
        by_tree = []
        for tree, orientation, leaves, covers in zip(
            trees, self._search.orientations, *grades, strict=True
        ):
            by_node = np.append(covers, np.zeros_like(leaves))[frames.nodes_in(frame, tree.shape)]
            directions = orientation * splits_directions(tree.splits, self._matrix.places.shapes)
            by_leaf = leaves[frames.leaves_in(frame, tree.shape)]
            by_tree.append(tuple(node_values(tree.shape, by_leaf, by_node, directions).tolist()))
        return GradedRound(trees, tuple(by_tree))

    def _changes_of_score(self, members: Masked, graded: AtCoordinator[GradedRound]) -> Shares:
        """Give each row its leaf's value, as (trees, rows), from the leaves' `members`."""
        frame = frames.complete(self._settings.max_depth)

        def framed(tree: NumberedTree, values: tuple[int, ...]) -> Ints:
            return frames.at_leaves(frame, tree.shape, np.array(values)[np.array(tree.shape) == 0])

        by_leaf = members.transpose(1, 0, 2)
        table = graded.map(
            lambda graded: np.stack([*map(framed, graded.trees, graded.values)], axis=1)
        )
        values = CoordinatorsFactor.of(self._party, self._range.ring, by_leaf.shape[:2], table)
        numbers, signs = values.picked(by_leaf, self._matrix.sizes.rows)
        return numbers * signs


def _setup_of(labelled: LabelledRows, uses: Ints) -> BoostingSetup:
    training_in_file = np.flatnonzero(uses == Use.TRAINING)
    return boosting_setup(labelled.dataset, training_in_file).take(labelled.rows)


def _weighted(derivatives: Masked, weights: Masked) -> Shares:
    """Return (trees, 2, rows) w·g and w·h. If `derivatives` has no h, that is 1."""
    products = derivatives * weights
    if products.shape[1] == 2:
        return products
    return stack([products[:, 0], weights.shares()], axis=1)
