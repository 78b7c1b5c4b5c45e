"""The coordinator's half of using a tree: it adds the owners' shares, and finds the zeros."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.rounds import Owners
from vertree.coordinator.tabulation import Tabulator
from vertree.core.assessment.stability import measure_later
from vertree.core.assessment.tallies import ClassRows, boosted_numbers
from vertree.core.crypto.leaves import (
    PRIME,
    SCORE_DIGITS,
    digits_for,
    from_digits,
    summed,
    zeros_in,
)
from vertree.core.model.parts import CoordinatorPart
from vertree.core.protocols.chunks import leaf_chunks
from vertree.core.protocols.terms import PredictionTask
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, in_per_cent, quiet
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.metrics import (
    ClassTable,
    Metrics,
)
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import (
    AnswerShares,
    Deliver,
    Predict,
    Tally,
)
from vertree.wire.tallies import read_rows


def use_model(
    owners: Owners,
    alignment: Alignment,
    part: CoordinatorPart,
    verdicts: Sequence[int] = (),
    progress: Progress = quiet,
) -> Metrics | None:
    """Predictions, and the exact errors of a regression, go to the label owner alone.

    `verdicts` are a single tree's classes by leaf under a threshold, for an evaluation.
    """
    task, classes, label_owner = owners.terms.task, part.target.classes, alignment.label_owner
    assert isinstance(task, PredictionTask)
    leaves, rows = [tree.shape.count(0) for tree in part.trees], alignment.common
    if task.evaluate and classes and not part.is_boosted:
        layout = ColumnLayout(label_owner, part.column_counts)
        table = Tabulator(owners, layout, part.trees[0].root(), progress).tabulate(rows, classes)
        return measure_table(table.rows.counts(leaves[0], classes), part, verdicts)
    owners.meter.phase = "prediction"
    if not part.is_boosted:
        digits = 0 if task.question.probabilities or not classes else digits_for(classes)
        relay_answers(owners, label_owner, rows, leaves, digits, progress=progress)
        return None
    relay_answers(owners, label_owner, rows, leaves, SCORE_DIGITS, outputs_for(classes), progress)
    if not (task.evaluate and classes):
        return None
    reply = owners.receive(label_owner, Tally)
    tally = read_rows(reply, boosted_numbers(classes), classes, classes)
    return measure_table(tally, part, verdicts)


def measure_table(
    tally: Ints | ClassRows, part: CoordinatorPart, verdicts: Sequence[int]
) -> Metrics:
    """From a single tree's counts by leaf, or boosting's rows. `verdicts` are as in `use_model`."""
    if isinstance(tally, ClassRows):
        return measure_later(tally.boosted_table(part.target.classes)[0], part.diagnostics.profile)
    table = ClassTable.of_leaves(tally, part.trees[0].root(), part.target)
    table = replace(table, verdicts=np.array(verdicts)) if verdicts else table
    return measure_later(table, part.diagnostics.profile)


def relay_answers(
    owners: Owners,
    label_owner: int,
    rows: int,
    leaves: Sequence[int],
    digits: int,
    outputs: int = 1,
    progress: Progress = quiet,
) -> None:
    """Find each row's padded answer in trees of this many `leaves`, and deliver their sums.

    With no `digits`, the answer is the row's leaf in the one tree.
    """
    owners.send_all(Predict(digits=digits))
    padded = np.zeros((outputs, rows), np.int64)
    title = f"sorting {rows:,} rows into {sum(leaves):,} leaves"
    for chunk in in_per_cent(leaf_chunks(rows, max(leaves)), progress, title):
        size = chunk.stop - chunk.start
        for tree, count in enumerate(leaves):
            replies = owners.receive_all(AnswerShares)
            sums = summed(
                [convert.read_bytes(own.shares, 1 + digits, size, count) for own in replies]
            )
            places = zeros_in(sums[0])
            answers = from_digits(sums[1:, np.arange(size), places]) if digits else places
            padded[tree % outputs, chunk] += answers
    # Unreduced, a sum would show how often the trees' terms wrapped around, and so hint at them.
    reduced = padded % (PRIME**digits if digits else leaves[0])
    owners.send(label_owner, Deliver(padded_answers=convert.write_numbers(reduced)))
