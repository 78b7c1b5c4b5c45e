"""What training gives the coordinator: trees in numbers, before any party has named them."""

from collections.abc import Sequence
from dataclasses import dataclass

from vertree.core.assessment.diagnostics import Diagnostics
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.metrics import Metrics
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Node


@dataclass(frozen=True)
class Trained:
    """The model that a job keeps."""

    trees: Sequence[Node]
    """The one tree or, in boosting, each round's trees by output."""
    target: Target
    """In boosting it says only how many classes there are."""
    columns: Sequence[ColumnShape]
    metrics: dict[str, Metrics]
    """Under `train`, and `test` and `cv` where asked for."""
    diagnostics: Diagnostics
    seconds: float
    """To grow and prune what is kept."""
    alpha: float | None = None
    """In regression, for the label scaled to [0, 1]."""
