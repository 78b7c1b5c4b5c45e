"""What training gives the coordinator: trees in numbers, before any party has named them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vertree.core.assessment.diagnostics import Diagnostics
from vertree.core.model.parts import Boosting, CoordinatorPart, NumberedTree, UsedSettings
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.version import VERSION
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.metrics import Metrics
from vertree.core.tree.objectives import Target
from vertree.core.tree.regrouping import Maps, in_fine_bins
from vertree.core.tree.slots import Choice
from vertree.core.tree.tree import Node


@dataclass(frozen=True)
class Trained:
    """The model that a job keeps."""

    trees: Sequence[Node]
    """The one tree or, in boosting, each round's trees by output."""
    target: Target
    """In boosting it says only how many classes there are."""
    boosting: Boosting | None
    """A boosted model's values, if the coordinator is to keep them."""
    metrics: dict[str, Metrics]
    """Under `train`, and `test` and `cv` where asked for."""
    diagnostics: Diagnostics
    training_importance: tuple[float, ...]
    seconds: float
    """The time that it took to grow and prune what is kept."""
    alpha: float | None = None
    """The price of a leaf. In regression it is for the label scaled to [0, 1]."""

    def in_fine_bins(self, shapes: Sequence[ColumnShape], maps: Maps) -> "Trained":
        """Return the model with its splits of regrouped columns in terms of their fine bins."""
        return replace(self, trees=in_fine_bins(self.trees, shapes, maps))

    def in_columns(self, choice: Choice) -> "Trained":
        """Return the model with its splits of slots in terms of the columns that are in them."""
        return replace(self, trees=choice.in_columns(self.trees))

    def as_part(
        self,
        job: str,
        protocol: str | None,
        settings: TrainingSettings,
        column_counts: Mapping[str, int],
        label_owner: int,
        is_sealed: bool = False,
        match_rates: Mapping[str, float] | None = None,
        shapes: Sequence[ColumnShape] = (),
        overlaps: Mapping[str, float] | None = None,
    ) -> CoordinatorPart:
        """Make the coordinator's part. `column_counts` lists the owners in the job's order.

        A model with partners also needs `match_rates`, `overlaps` and all the columns' `shapes`.
        """
        tree = settings.tree
        missing_bins = tuple(shape.missing for shape in shapes) if settings.join == "left" else ()
        return CoordinatorPart(
            job=job,
            version=VERSION,
            protocol=protocol,
            settings=UsedSettings.of(settings),
            alpha=self.alpha,
            owners=tuple(column_counts),
            label_owner=label_owner,
            column_counts=tuple(column_counts.values()),
            target=self.target,
            trees=tuple(NumberedTree.of(root, not tree.is_boosting) for root in self.trees),
            is_sealed=is_sealed,
            boosting=self.boosting,
            scores=self.metrics,
            diagnostics=self.diagnostics,
            training_importance=self.training_importance,
            match_rates=dict(match_rates or {}),
            overlaps=dict(overlaps or {}),
            missing_bins=missing_bins,
        )
