"""What an attack is, and the attacks that every audit runs."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from vertree.core.protocols.protocol import Role
from vertree.core.settings.options import Options
from vertree.core.settings.registry import Registry
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.scenarios.audit import clues
from vertree.scenarios.audit.examiner import Examiner, Score
from vertree.scenarios.audit.view import Evidence, View


class Attack(ABC):
    """One thing that a party may try to learn. An audit runs every registered attack."""

    aim: ClassVar[str]
    """What it tries to learn and from what, for the audit's table."""
    role: ClassVar[Role]
    """Who can try it."""
    options: ClassVar[type[Options]] = Options

    def __init__(self, settings: Options) -> None:
        """`settings` is an instance of `options`."""
        self.settings = settings

    @abstractmethod
    def run(self, view: View, examiner: Examiner) -> Score | None:
        """Study the view, and have the examiner score the findings. None: nothing was measured."""


class LabelInference(Attack):
    """From any per-row list, node membership or badly padded share."""

    aim = "labels, from what it received while the tree grew"
    role = "other owners"

    def run(self, view: View, examiner: Examiner) -> Score:
        """Scored by accuracy on the rows that the attacker does not know."""
        return examiner.labels(view, clues.trails_in_view(view))


class OwnSplits(Attack):
    """A split that won is a hint at the labels."""

    aim = "labels, from its own splits in the finished tree"
    role = "other owners"

    def run(self, view: View, examiner: Examiner) -> Score:
        """Scored by accuracy on the rows that the attacker does not know."""
        return examiner.labels(view, [clues.trail_of_own_splits(view)])


class ValueInference(Attack):
    """The clues of `LabelInference`, turned on the partners' columns."""

    aim = "the others' values (high or low), mean over columns"
    role = "label owner"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """None if the partners have no columns."""
        return examiner.values(view, clues.trails_in_view(view))


class PinnedRows(Attack):
    """A row that is alone in its class in a node stands out in each of that node's tables."""

    aim = "whole binned rows, without IDs, from the counts that it sees"
    role = "coordinator"

    def run(self, view: View, examiner: Examiner) -> Score | None:
        """None if the audit cannot tell what the coordinator sees."""
        if view.evidence is None or view.settings.tree.is_boosting:
            return None
        return examiner.records({row for batch in view.evidence for row in _lone_rows(batch)})


ATTACKS: Registry[type[Attack]] = Registry(
    "attack",
    base=f"{__name__}:Attack",
    builtin={
        "label_inference": f"{__name__}:LabelInference",
        "own_splits": f"{__name__}:OwnSplits",
        "value_inference": f"{__name__}:ValueInference",
        "pinned_rows": f"{__name__}:PinnedRows",
    },
)


def _lone_rows(evidence: Evidence) -> Iterator[tuple[int, ...]]:
    """Class and bins of each row that is alone in its class in a node, if all its bins show."""
    tables = [own if isinstance(own, Histogram) else own.branches for own in evidence.columns]
    nodes = max(int(own.node.max(initial=0)) for own in tables) + 1
    alone = np.max([own.totals(nodes) for own in tables], axis=0) == 1
    bins = np.full((len(evidence.columns), *alone.shape), -1)
    for own, column, shape in zip(bins, evidence.columns, evidence.shapes, strict=True):
        cells = column if isinstance(column, Histogram) else _single_bin_branches(column, shape)
        classes, places = np.nonzero(cells.sums)
        own[classes, cells.node[places]] = cells.bin[places]
    classes, lone = np.nonzero(alone & (bins >= 0).all(axis=0))
    return zip(classes.tolist(), *bins[:, classes, lone].tolist(), strict=True)


def _single_bin_branches(candidates: Candidates, shape: ColumnShape) -> Histogram:
    """The cells of a histogram that candidates give away: the branches that hold one bin."""
    members = defaultdict(list)
    for node, bin_number, branch in candidates.placed.T.tolist():
        members[node, branch].append(bin_number)
    for node, cut in enumerate(candidates.cut.tolist() if shape.ordered else ()):
        members[node, 0] += range(cut + 1)[:2]
        members[node, 1] += range(cut + 1, shape.missing)[:2]
    branches = candidates.branches
    held = [
        members[cell] for cell in zip(branches.node.tolist(), branches.bin.tolist(), strict=True)
    ]
    firsts = np.array([own[0] for own in held], np.int64)
    return replace(branches, bin=firsts).where(np.array([len(own) == 1 for own in held], bool))
