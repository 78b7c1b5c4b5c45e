"""The one grower. It knows nothing of the rows, and asks a `Splitter` for each level's splits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from vertree.core.system.progress import Progress, quiet
from vertree.core.tree.candidates import Decision
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.partition import Move, plan_moves
from vertree.core.tree.tree import Node


class Splitter(ABC):
    """Whoever can reach the training rows, each of which is in one node of a level or is closed."""

    @abstractmethod
    def decide(self, level: Sequence[Node]) -> Sequence[Decision | None]:
        """Return the best split of each node, or None where it is to stay a leaf."""

    @abstractmethod
    def descend(self, moves: Sequence[Move]) -> None:
        """Go on to the next level. There is a move for each node of this one."""


def grow(
    learner: BaseLearner, open_splitter: Callable[[], Splitter], progress: Progress = quiet
) -> Node:
    """The root of a tree grown level by level, from a queue of the nodes that may still split.

    The splitter is opened only if the root is such a node, since opening it may disclose something.
    """
    root = Node(np.array(learner.schema.totals))
    if not learner.is_open(root):
        return root
    splitter = open_splitter()
    queue = [root]
    while level := queue:
        progress(f"level {level[0].depth + 1}")
        for node, decision in zip(level, splitter.decide(level), strict=True):
            if decision:
                node.split = decision.split
                node.children = [Node(sums, node.depth + 1) for sums in decision.sums]
        queue = [child for node in level for child in node.children if learner.is_open(child)]
        if queue:
            splitter.descend(plan_moves(level, learner))
    return learner.tidy(root)
