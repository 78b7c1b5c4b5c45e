"""A finished tree with its metrics, before any party has named it."""

from dataclasses import dataclass

from vertree.core.tree.metrics import Metrics
from vertree.core.tree.tree import Node, Schema


@dataclass(frozen=True)
class Trained:
    """The tree that a job keeps."""

    root: Node
    schema: Schema
    alpha: float | None
    """In regression, for the label scaled to [0, 1]."""
    metrics: dict[str, Metrics]
    """Under `train`, and `test` and `cv` where asked for."""
    seconds: float
    """To grow and prune the tree that is kept."""
