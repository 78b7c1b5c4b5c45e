"""Measuring a fold's finished model, under the protocols whose owners know their rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.coordinator.rounds import Owners
from vertree.coordinator.tabulation import Tabulated, Tabulator
from vertree.core.assessment.held_out import HeldOut, OnTraining
from vertree.core.assessment.savings import Savings
from vertree.core.assessment.tallies import (
    SUBSAMPLES,
    Errors,
    HeldOutTally,
    TrainingTally,
    boosted_numbers,
    errors_by_level,
)
from vertree.core.fit.rows import FoldFacts
from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.metrics import step_groups
from vertree.core.tree.objectives import TARGET_TOP
from vertree.core.tree.tree import Node, sums_of
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Measure, Tally
from vertree.wire.tallies import read_cells, read_errors, read_floats, read_rows


@dataclass(frozen=True)
class TreeMeasurer(ABC):
    """Measures a single tree, whose rows the `tabulator` sorts into leaves."""

    owners: Owners
    label_owner: int
    facts: FoldFacts
    root: Node
    tabulator: Tabulator

    @abstractmethod
    def held_out_sums(self) -> Ints:
        """Return the (statistics, leaves) sums of the rows that are held out for pruning."""

    @abstractmethod
    def tally_training(self, trees: Sequence[Node]) -> OnTraining:
        """Tally the training rows. It is not asked for if the tree's own sums are their counts."""

    @abstractmethod
    def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
        """Tally the held-out rows. `trees` holds just this tree."""

    def _held_out(self, tally: HeldOutTally, leaf_sums: Ints) -> HeldOut:
        facts = self.facts
        return HeldOut.of_tree(tally, leaf_sums, self.root, facts.target, len(facts.columns))


class ByCounts(TreeMeasurer):
    """The coordinator counts classes or levels, and no owner learns a row's leaf."""

    def held_out_sums(self) -> Ints:
        """The sums follow from a table of counts."""
        return self._leaf_sums(self._table(Measure(held_out=True, for_pruning=True)))

    def tally_training(self, trees: Sequence[Node]) -> OnTraining:
        """Only a regression needs this, and its errors are estimates."""
        return OnTraining(self._errors(self._table(Measure())))

    def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
        """A regression's errors are estimates."""
        table = self._table(Measure(held_out=True))
        tally = table.rows if self.facts.target.classes else self._errors(table)
        return self._held_out(tally, self._leaf_sums(table))

    def _table(self, request: Measure) -> Tabulated:
        self.owners.send_all(request)
        is_tested = request.held_out and not request.for_pruning
        return self.tabulator.tabulate(
            _rows(self.facts, request), self.facts.target.classes, is_tested
        )

    def _leaf_sums(self, table: Tabulated) -> Ints:
        classes = self.facts.target.classes
        counts = table.rows.cells(len(self.root.leaves()), classes or len(table.levels)).counts
        return counts.T if classes else np.stack([counts @ table.levels, counts.sum(axis=1)])

    def _errors(self, table: Tabulated) -> Errors:
        values = self.facts.target.objective().values(sums_of(self.root.leaves()))[:, 0]
        return errors_by_level(table.rows, table.levels / TARGET_TOP, values, table.spread)


class ByLabelOwner(TreeMeasurer):
    """The label owner learns each row's leaf, and adds up weights and exact targets."""

    def held_out_sums(self) -> Ints:
        """The label owner adds them up."""
        return self._leaf_sums(self._tally(Measure(held_out=True, for_pruning=True)))

    def tally_training(self, trees: Sequence[Node]) -> OnTraining:
        """The label owner sends counts by leaf, or a regression's summed errors."""
        reply = self._tally(Measure())
        if classes := self.facts.target.classes:
            return OnTraining(read_cells(reply, len(self.root.leaves()), classes))
        return OnTraining(read_errors(reply, 1, by_stratum=False))

    def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
        """The label owner sends the rows' results by subsample, and their sums by leaf."""
        reply = self._tally(Measure(held_out=True))
        tally: HeldOutTally
        if classes := self.facts.target.classes:
            tally = read_rows(reply, 1, len(self.root.leaves()), classes)
        else:
            tally = read_errors(reply, SUBSAMPLES, by_stratum=False)
        return self._held_out(tally, self._leaf_sums(reply))

    def _tally(self, request: Measure) -> Tally:
        self.owners.send_all(request)
        self.tabulator.deliver(_rows(self.facts, request))
        return self.owners.receive(self.label_owner, Tally)

    def _leaf_sums(self, tally: Tally) -> Ints:
        return convert.read_int64(tally.leaf_sums, len(self.root.sums), len(self.root.leaves()))


@dataclass(frozen=True)
class BoostingMeasurer:
    """The label owner has every row's score, and needs no help."""

    owners: Owners
    label_owner: int
    facts: FoldFacts
    nodes_grown: int
    """The number of nodes in all the fold's trees, kept or not."""

    def tally_training(self, trees: Sequence[Node]) -> OnTraining:
        """Ask for the training rows' counts by step of the score, or their summed errors."""
        reply = self._tally(Measure())
        tally: TrainingTally
        if classes := self.facts.target.classes:
            tally = read_cells(reply, step_groups(classes), classes)
        else:
            tally = read_errors(reply, 1, by_stratum=True)
        return OnTraining(tally, self._savings(reply, trees))

    def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
        """Ask for the held-out rows' results by subsample, and what each node saves on them."""
        reply = self._tally(Measure(held_out=True))
        target = self.facts.target
        tally: HeldOutTally
        if classes := target.classes:
            tally = read_rows(reply, boosted_numbers(classes), classes, classes)
        else:
            tally = read_errors(reply, SUBSAMPLES, by_stratum=True)
        return HeldOut.of_ensemble(tally, self._savings(reply, trees), target)

    def _savings(self, reply: Tally, trees: Sequence[Node]) -> Savings:
        ends = np.cumsum([len(root.walk()) for root in trees])
        by_node = np.split(read_floats(reply.savings, self.nodes_grown), ends)[:-1]
        outputs = outputs_for(self.facts.target.classes)
        return Savings.of_ensemble(trees, by_node, outputs, len(self.facts.columns))

    def _tally(self, request: Measure) -> Tally:
        return self.owners.ask({self.label_owner: request}, Tally)[self.label_owner]


def _rows(facts: FoldFacts, request: Measure) -> int:
    return facts.held_out_rows if request.held_out else facts.training_rows
