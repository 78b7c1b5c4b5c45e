"""The coordinator's half of using a model: it adds the owners' shares, and finds the zeros."""

from collections.abc import Sequence

import numpy as np

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.rounds import Owners
from vertree.coordinator.tabulation import Tabulator
from vertree.core.assessment.tallies import boosted_numbers
from vertree.core.crypto.leaves import (
    PRIME,
    SCORE_DIGITS,
    digits_for,
    from_digits,
    summed,
    zeros_in,
)
from vertree.core.model.evaluation import boosted_metrics, tree_metrics
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.predictions import Question
from vertree.core.protocols.chunks import leaf_chunks
from vertree.core.system.progress import Progress, in_per_cent, quiet
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.metrics import (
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


def predict_openly(
    owners: Owners,
    alignment: Alignment,
    question: Question,
    part: CoordinatorPart,
    progress: Progress,
) -> None:
    """Deliver each aligned row's answer to the label owner, which alone can read it."""
    owners.meter.phase = "prediction"
    classes = part.target.classes
    leaves = [tree.shape.count(0) for tree in part.trees]
    if part.is_boosted:
        digits = SCORE_DIGITS
        outputs = outputs_for(classes)
    else:
        digits = 0 if question.probabilities or not classes else digits_for(classes)
        outputs = 1
    rows = alignment.common
    relay_answers(owners, alignment.label_owner, rows, leaves, digits, outputs, progress)


def evaluate_openly(
    owners: Owners,
    alignment: Alignment,
    question: Question,
    part: CoordinatorPart,
    verdicts: Sequence[int],
    progress: Progress,
) -> Metrics | None:
    """Return a classifier's metrics. A regression's exact errors stay with the label owner.

    `verdicts` are a single tree's classes by leaf under a threshold, or empty without one.
    """
    label_owner = alignment.label_owner
    partners = [owner for owner in owners.everyone if owner != label_owner]
    owners.send_all(owners.receive(label_owner, Tally).use, partners)
    classes = part.target.classes
    if classes and not part.is_boosted:
        tree = part.trees[0]
        layout = ColumnLayout(label_owner, part.column_counts)
        table = Tabulator(owners, layout, tree.root(), progress).tabulate(alignment.common, classes)
        return tree_metrics(part, table.rows, verdicts)
    predict_openly(owners, alignment, question, part, progress)
    if not classes:
        return None
    reply = owners.receive(label_owner, Tally)
    tally = read_rows(reply, boosted_numbers(classes), classes, classes)
    return boosted_metrics(part, tally)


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
                [convert.read_bytes(reply.shares, 1 + digits, size, count) for reply in replies]
            )
            places = zeros_in(sums[0])
            answers = from_digits(sums[1:, np.arange(size), places]) if digits else places
            padded[tree % outputs, chunk] += answers
    # Unreduced, a sum would show how often the trees' terms wrapped around, and so hint at them.
    reduced = padded % (PRIME**digits if digits else leaves[0])
    owners.send(label_owner, Deliver(padded_answers=convert.write_numbers(reduced)))
