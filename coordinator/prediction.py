"""The coordinator's half of using a tree: it adds the owners' shares, and finds the zeros."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.rounds import Owners
from vertree.core.assessment.stability import measure_later
from vertree.core.assessment.tallies import SUBSAMPLES, ClassRows, ranked_outputs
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
from vertree.core.system.arrays import Floats, Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.metrics import (
    ClassTable,
    Metrics,
)
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import (
    AnswerShares,
    Deliver,
    Predict,
    TableShares,
    Tabulate,
    Tally,
)
from vertree.wire.tallies import read_floats, read_rows


def use_model(
    owners: Owners, alignment: Alignment, part: CoordinatorPart, verdicts: Sequence[int] = ()
) -> Metrics | None:
    """Predictions, and the exact errors of a regression, go to the label owner alone.

    `verdicts` are a single tree's classes by leaf under a threshold, for an evaluation.
    """
    task, classes, label_owner = owners.terms.task, part.target.classes, alignment.label_owner
    assert isinstance(task, PredictionTask)
    leaves = [tree.shape.count(0) for tree in part.trees]
    if task.evaluate and classes and not part.is_boosted:
        table = tabulate(owners, label_owner, alignment.common, leaves[0], classes)
        return measure_table(table.rows.counts(leaves[0], classes), part, verdicts)
    owners.meter.phase = "prediction"
    if not part.is_boosted:
        answers = leaves[0] if task.question.probabilities or not classes else classes
        relay_answers(owners, label_owner, alignment.common, leaves, digits_for(answers))
        return None
    relay_answers(owners, label_owner, alignment.common, leaves, SCORE_DIGITS, outputs_for(classes))
    if not (task.evaluate and classes):
        return None
    rows = read_rows(
        owners.receive(label_owner, Tally), 1 + ranked_outputs(classes), classes, classes
    )
    return measure_table(rows, part, verdicts)


def measure_table(
    tally: Ints | ClassRows, part: CoordinatorPart, verdicts: Sequence[int]
) -> Metrics:
    """From a single tree's counts by leaf, or boosting's rows. `verdicts` are as in `use_model`."""
    if isinstance(tally, ClassRows):
        return measure_later(tally.boosted_table(part.target.classes)[0], part.diagnostics.profile)
    table = ClassTable.of_leaves(tally, part.trees[0].root(), part.target)
    table = replace(table, verdicts=np.array(verdicts)) if verdicts else table
    return measure_later(table, part.diagnostics.profile)


@dataclass(frozen=True)
class Tabulated:
    """Rows by leaf and class. In regression their classes are the target's levels."""

    rows: ClassRows
    levels: Ints
    spreads: Floats
    """As `errors_by_level` takes them."""


def tabulate(
    owners: Owners,
    label_owner: int,
    rows: int,
    leaves: int,
    classes: int,
    is_tested: bool = False,
    progress: Progress = quiet,
) -> Tabulated:
    """Of that many rows, by subsample if they are tested. A regression has 0 `classes`."""
    owners.meter.phase = "evaluation"
    owners.send_all(Tabulate())
    levels: Ints = np.zeros(1, np.int64)
    spreads: Floats = np.zeros(SUBSAMPLES if is_tested else 1)
    found = np.zeros((3, rows), np.int64)
    for chunk in _chunks_with_progress(rows, leaves, progress):
        size, replies = chunk.stop - chunk.start, owners.receive_all(TableShares)
        sums = summed([convert.read_bytes(reply.shares, size, leaves) for reply in replies])
        label = replies[label_owner]
        if not classes and not chunk.start:
            levels = convert.read_int64(label.levels, -1)
            spreads = read_floats(label.spreads, len(spreads))
        found[0, chunk] = zeros_in(sums)
        found[1, chunk] = convert.read_numbers(label.classes, size, classes or len(levels))
        if is_tested:
            found[2, chunk] = convert.read_numbers(label.subsamples, size, SUBSAMPLES)
    return Tabulated(ClassRows.of(*found), levels, spreads)


def relay_answers(
    owners: Owners,
    label_owner: int,
    rows: int,
    leaves: Sequence[int],
    digits: int,
    outputs: int = 1,
    progress: Progress = quiet,
) -> None:
    """Find each row's padded answer in trees of this many `leaves`, and deliver their sums."""
    owners.send_all(Predict(digits=digits))
    padded = np.zeros((outputs, rows), np.int64)
    for chunk in _chunks_with_progress(rows, max(leaves), progress):
        size = chunk.stop - chunk.start
        for tree, count in enumerate(leaves):
            replies = owners.receive_all(AnswerShares)
            sums = summed(
                [convert.read_bytes(own.shares, 1 + digits, size, count) for own in replies]
            )
            padded[tree % outputs, chunk] += from_digits(
                sums[1:, np.arange(size), zeros_in(sums[0])]
            )
    # Unreduced, a sum would show how often the trees' terms wrapped around, and so hint at them.
    owners.send(label_owner, Deliver(padded_answers=convert.write_numbers(padded % PRIME**digits)))


def _chunks_with_progress(rows: int, leaves: int, progress: Progress) -> Iterator[slice]:
    """Says each further per cent, so work that fits in one chunk says nothing."""
    said = 0
    for chunk in leaf_chunks(rows, leaves):
        if (percent := 100 * chunk.start // rows) > said:
            progress(f"sorting {rows:,} rows into {leaves:,} leaves: {percent}%")
            said = percent
        yield chunk
