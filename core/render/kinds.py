"""What differs between showing a single tree and showing an ensemble of boosted trees.

`kind_of` makes the choice. No other module that shows a model reads its nodes' stored values.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from vertree.core.assessment.diagnostics import Diagnostics, learning_curve
from vertree.core.errors import InputError, printable
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.storage import Model
from vertree.core.render.labels import class_names, positive_of_two, predicted_value, shown_digits
from vertree.core.render.nodes import NamedNode, Rate
from vertree.core.render.splits import name_splits
from vertree.core.render.text import as_text
from vertree.core.system.arrays import Floats
from vertree.core.tree.gradients import DEVIATION, ONE, outputs_for
from vertree.core.tree.objectives import likeliest
from vertree.core.tree.tree import children_in, depth_of

_MOST_COLUMNS = 10

SEALED = (
    "The model is sealed: the coordinator has its splits and leaves, and the owners what they mean."
)
"""What stands in for the trees, where only owners' parts of a sealed model are at hand."""


class Kind(ABC):
    """A model as it is shown, as far as the parts at hand can name it. Trees count from 0."""

    heading: ClassVar[str]
    """The heading of the report's section on the model."""
    picture_title: ClassVar[str]
    """What the picture in that section shows."""
    same_model: ClassVar[str]
    """The words that end "Every protocol grew"."""
    how_to_draw: ClassVar[str]
    """A sentence on how to see the trees that `overview` leaves out, or else empty."""
    curve_step: ClassVar[str]
    """What grows along the learning curve."""
    class_loss: ClassVar[str]
    """The name of the loss that the learning curve measures in classification."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._classes = class_names(model)

    def tree(self, index: int = 0) -> NamedNode:
        """Return the root of one tree, with its splits and its nodes' values named."""
        if not self._model.shapes:
            raise InputError(SEALED)
        nodes = name_splits(self._model, index)
        self._name_values(nodes, index)
        return nodes[0]

    @abstractmethod
    def as_json(self, index: int | None) -> dict[str, Any]:
        """Return the entries of a `summary` that hold all the trees, or the one with this index."""

    @abstractmethod
    def trees_in(self, described: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the list of all the trees in the model's `summary`."""

    @abstractmethod
    def overview(self) -> str:
        """Return the whole model as text for a reader."""

    @abstractmethod
    def short_overview(self, most_lines: int, how_to_see_all: str) -> str:
        """Return the `overview`, with any outline cut to `most_lines`.

        If nodes are left out, a further line says so, and ends with the advice `how_to_see_all`.
        """

    @abstractmethod
    def caption(self, index: int) -> str:
        """Return a line that says which tree this is, or an empty one if that needs no saying."""

    @abstractmethod
    def introduction(self) -> list[str]:
        """Return the lines that stand above the report's picture of the first tree."""

    @abstractmethod
    def gains(self) -> Floats | None:
        """Return each column's gain on the training rows, if the parts at hand hold it."""

    @abstractmethod
    def training_curve(self, diagnostics: Diagnostics, rows: int) -> tuple[float, ...]:
        """Return the loss saved per row at each `curve_step`, on the model's `rows` of training."""

    @property
    @abstractmethod
    def error_unit(self) -> float:
        """In regression, a learning curve's error of 1 on the coordinator's scale of the label."""

    @abstractmethod
    def _name_values(self, nodes: list[NamedNode], index: int) -> None:
        """Fill in what each node of one tree predicts. `nodes` are listed by their numbers."""


class SingleTree(Kind):
    """A model of one tree, whose leaves each predict a class or a value."""

    heading = "The tree"
    picture_title = "The tree"
    same_model = "this same tree"
    how_to_draw = ""
    curve_step = "depth"
    class_loss = "Brier score"

    def as_json(self, index: int | None) -> dict[str, Any]:
        """Return the one `tree`, whatever the index."""
        if not self._model.shapes:
            return {}
        return {"tree": self.tree().as_json()}

    def trees_in(self, described: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the summary's one tree in a list."""
        return [described["tree"]]

    def overview(self) -> str:
        """Return the tree's whole outline."""
        return as_text(self.tree())

    def short_overview(self, most_lines: int, how_to_see_all: str) -> str:
        """Return the outline of as many of the upper levels as fit."""
        root = self.tree()
        outline = as_text(root, most_lines)
        nodes = len(root.depth_first())
        if nodes <= most_lines:
            return outline
        return f"{outline}\nThe tree is shortened. To see all {nodes:,} nodes, {how_to_see_all}"

    def caption(self, index: int) -> str:
        """Return an empty line, because there is no other tree."""
        return ""

    def introduction(self) -> list[str]:
        """Return no lines, because the picture shows the whole model."""
        return []

    def gains(self) -> Floats | None:
        """A split gains its node's impurity, less that of its children."""
        if (part := self._model.coordinator) is None:
            return None
        losses = part.objective.loss(part.sums, part.sums[:, 0])
        below = [losses[children].sum() for children in children_in(part.trees[0].shape)]
        return _by_column(part, [(losses - below).tolist()])

    def training_curve(self, diagnostics: Diagnostics, rows: int) -> tuple[float, ...]:
        """Return the curve that training stored."""
        return diagnostics.training_curve

    @property
    def error_unit(self) -> float:
        """It is 1, because a single tree's errors are on the coordinator's scale already."""
        return 1.0

    def _name_values(self, nodes: list[NamedNode], index: int) -> None:
        if self._model.coordinator:
            self._name_counts(nodes, self._model.coordinator)
        if self._classes:
            self._name_classes(nodes)
        else:
            self._name_means(nodes)

    def _outcomes(self) -> dict[int, Sequence[float]]:
        """Return the class probabilities or the value of each known node, by its number.

        The label owner's come first. The coordinator's sums stand in for any that are absent.
        """
        outcomes: dict[int, Sequence[float]] = {}
        if part := self._model.coordinator:
            outcomes.update(enumerate(part.objective.values(part.sums).tolist()))
        if label := self._model.label:
            outcomes |= {number: stored for number, stored in enumerate(label.outcomes) if stored}
        return outcomes

    def _name_counts(self, nodes: list[NamedNode], part: CoordinatorPart) -> None:
        sums = part.sums
        row_weight = part.target.row_weight
        node_rows = part.objective.rows(sums).tolist()
        for node, rows, counts in zip(nodes, node_rows, sums.T.tolist(), strict=True):
            node.rows = rows
            node.is_weighted = row_weight is not None
            if row_weight is not None:
                counts = [_tidy(count * row_weight) for count in counts]
            if self._classes:
                # Weighted rows have a plain count after those of the classes.
                node.counts = dict(zip(self._classes, counts, strict=False))

    def _name_classes(self, nodes: list[NamedNode]) -> None:
        positive = positive_of_two(self._model)
        is_weighted = self._model.has_weighted_classes
        for number, probabilities in self._outcomes().items():
            node = nodes[number]
            predicted = int(likeliest(np.array([probabilities]))[0])
            node.prediction = self._classes[predicted]
            if len(self._classes) == 2:
                node.rate = Rate(probabilities[positive], self._classes[positive], is_weighted)
            elif len(self._classes) > 2:
                node.rate = Rate(probabilities[predicted], None, is_weighted)

    def _name_means(self, nodes: list[NamedNode]) -> None:
        label = self._model.label
        for number, (scaled,) in self._outcomes().items():
            mean = label.value(scaled) if label else scaled
            nodes[number].mean = mean
            nodes[number].digits = shown_digits(label)
            nodes[number].prediction = predicted_value(label, mean)


class Ensemble(Kind):
    """A model of boosted trees, whose leaves add up to a score."""

    heading = "The trees"
    picture_title = "The first tree"
    same_model = "these same trees"
    how_to_draw = "vertree show --tree N draws any one of the trees."
    curve_step = "trees"
    class_loss = "log loss"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        # The nodes' values and the base, if the parts at hand hold them and say what they mean.
        self._boosting = model.label.boosting if model.label else None

    def as_json(self, index: int | None) -> dict[str, Any]:
        """Return all the `trees` or one `tree`, and the `base` if it is known."""
        if not self._model.shapes:
            return {}
        if index is not None:
            return self._base() | {"tree": self._tree_as_json(index)}
        trees = [self._tree_as_json(number) for number in range(len(self._model.shapes))]
        return {"trees": trees} | self._base()

    def trees_in(self, described: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the summary's own list of trees."""
        trees: list[dict[str, Any]] = described["trees"]
        return trees

    def overview(self) -> str:
        """Return the model's size and its most used columns, since nobody reads fifty trees."""
        lines = [self._size()]
        uses = Counter(
            f"{node.column} [{node.owner}]" if node.owner else node.column
            for index in range(len(self._model.shapes))
            for node in self.tree(index).depth_first()
            if node.column
        )
        if uses:
            listed = [f"{name} ({count:,})" for name, count in uses.most_common(_MOST_COLUMNS)]
            lines.append(f"Splits: {', '.join(listed)}{', …' if len(uses) > len(listed) else '.'}")
        if self._model.has_weighted_classes:
            lines.append("It was trained with class weights, so its probabilities are weighted.")
        return "\n".join(map(printable, lines))

    def short_overview(self, most_lines: int, how_to_see_all: str) -> str:
        """Return the whole `overview`, which has three lines at most."""
        return self.overview()

    def caption(self, index: int) -> str:
        """Return which tree this is, counting from 1, and what its leaves add to."""
        which = f"Tree {index + 1:,} of {len(self._model.shapes):,}."
        label = self._model.label
        if label is None:
            return f"{which} Only the label owner's part says what the leaves' values mean."
        if label.is_count:
            rate = f" for each unit of {label.exposure.name}" if label.exposure else ""
            expected = f"the expected {label.name}{rate}"
            return printable(f"{which} Each leaf adds to the logarithm of {expected}.")
        if not self._classes:
            return printable(f"{which} Each leaf adds to the predicted {label.name}.")
        odds = "score" if label.loss.name == "softmax" else "log-odds"
        if self._model.has_weighted_classes:
            odds = f"weighted {odds}"
        favoured = self._favoured_class(index)
        return printable(f"{which} Each leaf adds to the {odds} of {label.name} = {favoured}.")

    def introduction(self) -> list[str]:
        """Return the overview, how to draw the other trees, and the first tree's caption."""
        return [self.overview(), self.how_to_draw, self.caption(0)]

    def gains(self) -> Floats | None:
        """The coordinator has them by column. In format 2 the label owner has them by split."""
        if (part := self._model.coordinator) and part.training_importance:
            return np.array(part.training_importance)
        return _by_column(part, self._boosting.gains) if part and self._boosting else None

    def training_curve(self, diagnostics: Diagnostics, rows: int) -> tuple[float, ...]:
        """Return the stored curve. In format 2 it follows from the label owner's savings."""
        if self._boosting is None or not self._boosting.savings:
            return diagnostics.training_curve
        by_round_and_output = np.reshape(self._boosting.savings, (-1, len(self._boosting.base)))
        return learning_curve([by_round_and_output.sum(axis=1)], rows)

    @property
    def error_unit(self) -> float:
        """Boosting counts errors in the label's deviations. It is 1 if their size is unknown."""
        return self._model.label.integer_scale[1] * DEVIATION if self._model.label else 1.0

    def _name_values(self, nodes: list[NamedNode], index: int) -> None:
        if self._boosting:
            values = self._in_shown_units(self._boosting.values[index])
            for node, value in zip(nodes, values, strict=True):
                node.value = value

    def _in_shown_units(self, scores: Sequence[int]) -> list[float]:
        """Return stored scores as log-odds or logarithms, or else in the label's units."""
        label = self._model.label
        assert label is not None and self._boosting is not None
        if self._classes or label.is_count:
            return [score / ONE for score in scores]
        return [score * label.integer_scale[1] * label.span for score in scores]

    def _base(self) -> dict[str, Any]:
        """Return the entry for the score that the trees add to: by class if there are over two."""
        label = self._model.label
        if label is None or self._boosting is None:
            return {}
        if label.is_count:
            return {"base": label.log_scale[0]}
        if not self._classes:
            return {"base": label.value(label.integer_scale[0])}
        base = self._in_shown_units(self._boosting.base)
        return {"base": dict(zip(self._classes, base, strict=True)) if len(base) > 1 else base[0]}

    def _tree_as_json(self, index: int) -> dict[str, Any]:
        tree = self.tree(index).as_json()
        return {"class": self._favoured_class(index)} | tree if len(self._classes) > 2 else tree

    def _favoured_class(self, index: int) -> str:
        """Return the class whose score this tree adds to. Of two, only the second has one."""
        if len(self._classes) > 2:
            return self._classes[index % len(self._classes)]
        return self._classes[-1]

    def _size(self) -> str:
        shapes = self._model.shapes
        trees = len(shapes)
        outputs = outputs_for(len(self._classes))
        depth = max(map(depth_of, shapes))
        leaves = sum(shape.count(0) for shape in shapes)
        size = f"{trees:,} boosted tree{'' if trees == 1 else 's'}"
        if outputs > 1:
            size += f", {trees // outputs:,} for each of {outputs:,} classes,"
        return f"{size} of depth up to {depth}, with {leaves:,} lea{'f' if leaves == 1 else 'ves'}."


def _by_column(part: CoordinatorPart, by_tree: Sequence[Sequence[float]]) -> Floats:
    """Add up the splits' gains, which come by tree and node."""
    totals = np.zeros(sum(part.column_counts))
    for tree, gains in zip(part.trees, by_tree, strict=False):
        for split, gain in zip(tree.splits, gains, strict=True):
            if split:
                totals[split.route.column] += max(0.0, gain)
    return totals


def kind_of(model: Model) -> Kind:
    """Return the object that shows this model."""
    return Ensemble(model) if model.is_boosted else SingleTree(model)


def _tidy(weight: float) -> float:
    """Round a sum of weights to nine digits, and to an `int` if it is then whole and exact."""
    rounded = float(f"{weight:.9g}")
    return int(rounded) if rounded.is_integer() and rounded < 2**53 else rounded
