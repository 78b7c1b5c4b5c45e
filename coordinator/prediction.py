"""The coordinator's half of using a tree: it adds the owners' shares, and finds the zeros."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.rounds import Owners
from vertree.core.crypto.leaves import (
    PRIME,
    SCORE_DIGITS,
    digits_for,
    from_digits,
    summed,
    zeros_in,
)
from vertree.core.fit.training import evaluation_of
from vertree.core.model.parts import CoordinatorPart
from vertree.core.protocols.chunks import leaf_chunks
from vertree.core.protocols.terms import PredictionTask
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.metrics import (
    ClassTable,
    Metrics,
    measure,
    step_groups,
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
        counts, _, _ = tabulate(owners, label_owner, alignment.common, leaves[0], classes)
        return measure_table(counts, part, verdicts)
    owners.meter.phase = "prediction"
    if not part.is_boosted:
        answers = leaves[0] if task.question.probabilities or not classes else classes
        relay_answers(owners, label_owner, alignment.common, leaves, digits_for(answers))
        return None
    relay_answers(owners, label_owner, alignment.common, leaves, SCORE_DIGITS, outputs_for(classes))
    if not (task.evaluate and classes):
        return None
    tally = convert.read_tally(owners.receive(label_owner, Tally), step_groups(classes), classes)
    return measure([evaluation_of(tally, None, part.target)])


def measure_table(counts: Ints, part: CoordinatorPart, verdicts: Sequence[int]) -> Metrics:
    """From the counts by class and by step, or by leaf. `verdicts` are as in `use_model`."""
    if part.is_boosted:
        return measure([ClassTable.of_steps(counts)])
    table = ClassTable.of_leaves(counts, part.trees[0].root(), part.target)
    return measure([replace(table, verdicts=np.array(verdicts)) if verdicts else table])


def tabulate(
    owners: Owners,
    label_owner: int,
    rows: int,
    leaves: int,
    classes: int,
    progress: Progress = quiet,
) -> tuple[Ints, Ints | None, float]:
    """The (leaves, classes) counts of that many rows.

    If `classes` is 0 they are by level, and the levels' values and the rows' spread come with them.
    """
    owners.meter.phase = "evaluation"
    owners.send_all(Tabulate())
    counts: Ints = np.zeros((leaves, classes or 1), np.int64)
    levels: Ints | None = None if classes else np.zeros(1, np.int64)
    spread = 0.0
    for chunk in _chunks_with_progress(rows, leaves, progress):
        size, replies = chunk.stop - chunk.start, owners.receive_all(TableShares)
        sums = summed([convert.read_bytes(reply.shares, size, leaves) for reply in replies])
        label = replies[label_owner]
        if not classes and not chunk.start:
            levels, spread = convert.read_int64(label.levels, -1), label.spread
            counts = np.zeros((leaves, len(levels)), np.int64)
        np.add.at(
            counts, (zeros_in(sums), convert.read_numbers(label.classes, size, counts.shape[1])), 1
        )
    return counts, levels, spread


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
