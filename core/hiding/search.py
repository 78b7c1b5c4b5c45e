"""The search for few edits that hide some rules: local edits first, and moving rows if need be."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from vertree.core.errors import VertreeError, quoted
from vertree.core.hiding.edits import Repairs, flattenings
from vertree.core.hiding.rules import Goal, Rule, Verdict
from vertree.core.hiding.trees import Edits, RecipientTree
from vertree.core.settings.training import TreeSettings
from vertree.core.system.progress import Progress, quiet

LEAST_KEPT = 0.9
"""The fraction of the other nodes that must survive when rows are moved."""

_MOST_TO_FLATTEN = 64
_TRIES = {"local": 60, "moving, all kept": 80, "moving": 160}
_SETBACKS_IN_A_ROW = 6
_TRIM_STEPS = 24

HarmCheck = Callable[[Verdict], bool]
"""True if the edits leave enough of the rest of the tree as it was."""


class CannotHideError(VertreeError):
    """No edit was found. That proves nothing about edits that were not tried."""


def default_cell_limit(tree: RecipientTree) -> int:
    """How many cells may change unless the user says otherwise: 5% of them, and at least 16."""
    return max(16, len(tree.table) * len(tree.table.columns) // 20)


def hide(
    original: RecipientTree,
    settings: TreeSettings,
    rules: Sequence[Rule],
    keep: Collection[str],
    max_cells: int,
    progress: Progress = quiet,
) -> Verdict:
    """Find edits that hide all `rules`, and return them with what they achieve.

    Rules are taken one at a time, and the earlier ones stay hidden. At most `max_cells` cells
    change, and none in the columns named in `keep`. Raises `CannotHideError` if the search fails.
    """
    verdict = Verdict(Goal(original, settings, rules), {})
    for count, rule in enumerate(rules, 1):
        progress(f"hiding rule {count} of {len(rules)}")
        goal = Goal(original, settings, rules, due=count)
        verdict = _Search(Verdict(goal, verdict.edits), rule, keep, max_cells).run()
    return verdict


class _Search:
    """The search for edits that hide one more `rule`, on top of those in `start`."""

    def __init__(self, start: Verdict, rule: Rule, keep: Collection[str], max_cells: int) -> None:
        self.start = start
        self.rule = rule
        self.keep = keep
        self.max_cells = max_cells
        self._chance = np.random.default_rng(0)

    def run(self) -> Verdict:
        """Try local edits, then moving rows with no node lost, then with a few nodes lost."""
        if self.start.leak is None:
            return self.start
        found = self._locally() if self.rule.can_stay_in_parent else None
        found = found or self._repair(lambda verdict: not verdict.lost, "moving, all kept")
        found = found or self._repair(lambda verdict: verdict.kept >= LEAST_KEPT, "moving")
        if found is None:
            raise CannotHideError(f"cannot hide {quoted(self.rule.text)}: {self._obstacle()}")
        return found

    def _locally(self) -> Verdict | None:
        """Search for edits that keep the rows in the rule's parent, and return the best or None.

        Edits that make the parent a leaf are preferred, and then the fewest edits.
        """

        def is_local(verdict: Verdict) -> bool:
            return verdict.is_local if self.start.is_local else not verdict.lost

        found = [self._repair(is_local, "local")]
        for edits in flattenings(self.start.goal.original.table, self.rule, self.keep):
            verdict = self._with(self.start, edits)
            fits = len(edits) <= _MOST_TO_FLATTEN and len(verdict.edits) <= self.max_cells
            if fits and is_local(verdict) and verdict.parents_are_leaves and verdict.leak is None:
                found.append(self._trimmed(verdict, is_local))
                break
        return min(
            filter(None, found),
            key=lambda verdict: (not verdict.parents_are_leaves, len(verdict.edits)),
            default=None,
        )

    def _repair(self, is_harmless: HarmCheck, stage: str) -> Verdict | None:
        """Edit against whatever leaks next, undo what does harm, and start again when stuck."""
        verdict = self.start
        setbacks = 0
        for _ in range(_TRIES[stage]):
            assert verdict.leak is not None
            repairs = Repairs(verdict, verdict.leak, self.keep, self._chance)
            # Steps grow with the edits made, so that large rules need few rounds. Each setback
            # halves the step.
            full_step = (len(verdict.edits) + int(self.rule.rows.sum()) // 4) // 3
            count = max(1, full_step >> setbacks)
            moves_rows = stage != "local" and self._chance.random() < 0.8
            edits = repairs.elsewhere(count) if moves_rows else {}
            edits = edits or repairs.within_parent(count)
            trial = self._with(verdict, edits)
            if edits and len(trial.edits) <= self.max_cells and is_harmless(trial):
                if trial.leak is None:
                    return self._trimmed(trial, is_harmless)
                verdict = trial
                setbacks = 0
            elif (setbacks := setbacks + 1) == _SETBACKS_IN_A_ROW:
                verdict = self.start
                setbacks = 0
        return None

    def _trimmed(self, verdict: Verdict, is_harmless: HarmCheck) -> Verdict:
        """Take back, a few at a time, the edits that turn out not to be needed."""
        cells = [cell for cell in verdict.edits if cell not in self.start.edits]
        size = math.ceil(len(cells) / _TRIM_STEPS)
        for start in range(0, len(cells), size):
            taken_back = set(cells[start : start + size])
            remaining = {
                cell: donor for cell, donor in verdict.edits.items() if cell not in taken_back
            }
            trial = replace(verdict, edits=remaining)
            keeps_leaves = trial.parents_are_leaves or not verdict.parents_are_leaves
            if keeps_leaves and is_harmless(trial) and trial.leak is None:
                verdict = trial
        return verdict

    def _with(self, verdict: Verdict, edits: Edits) -> Verdict:
        return replace(verdict, edits={**verdict.edits, **edits})

    def _obstacle(self) -> str:
        if all(column in self.keep for column, _ in self.rule.way):
            return "every column that it tests is marked --keep"
        return (
            f"each edit tried, of up to {self.max_cells:,} cells, either left its "
            f"{self.rule.rows.sum():,} rows standing out in some tree, or changed more than "
            f"{1 - LEAST_KEPT:.0%} of the other nodes"
        )
