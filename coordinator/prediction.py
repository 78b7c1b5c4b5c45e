"""The coordinator's half of using a tree: it adds the owners' shares, and finds the zeros."""

from collections.abc import Sequence

import numpy as np

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.rounds import Owners
from vertree.core.crypto.leaves import digits_for, summed, zeros_in
from vertree.core.model.parts import CoordinatorPart
from vertree.core.protocols.chunks import leaf_chunks
from vertree.core.protocols.terms import PredictionTask
from vertree.core.tree.metrics import LeafTable, Metrics, TestedTree, measure
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import AnswerShares, Deliver, Predict, TableShares, Tabulate


def use_model(
    owners: Owners, alignment: Alignment, part: CoordinatorPart, verdicts: Sequence[int] = ()
) -> Metrics | None:
    """Predictions, and the exact errors of a regression, go to the label owner alone.

    `verdicts` are the leaves' classes under a threshold, for an evaluation.
    """
    task, target, leaves = owners.terms.task, part.target, part.shape.count(0)
    assert isinstance(task, PredictionTask)
    if task.evaluate and target.levels is None:
        table = tabulate(owners, alignment.label_owner, alignment.common, leaves, target.classes)
        return measure(
            [TestedTree(part.root(), target, table, np.array(verdicts) if verdicts else None)]
        )
    by_leaf = task.question.probabilities or target.levels is not None
    _predict(owners, alignment, leaves, digits_for(leaves if by_leaf else target.classes))
    return None


def tabulate(owners: Owners, label_owner: int, rows: int, leaves: int, classes: int) -> LeafTable:
    """The leaf × class table of that many held-out or evaluated rows."""
    owners.meter.phase = "evaluation"
    owners.send_all(Tabulate())
    counts, spread = np.zeros((leaves, classes), np.int64), 0.0
    for chunk in leaf_chunks(rows, leaves):
        size, replies = chunk.stop - chunk.start, owners.receive_all(TableShares)
        sums = summed([convert.read_bytes(reply.shares, size, leaves) for reply in replies])
        label = replies[label_owner]
        np.add.at(counts, (zeros_in(sums), convert.read_numbers(label.classes, size, classes)), 1)
        spread = label.spread
    return LeafTable(counts, spread)


def _predict(owners: Owners, alignment: Alignment, leaves: int, digits: int) -> None:
    owners.meter.phase = "prediction"
    padded = [np.zeros((digits, 0), np.uint8)]
    owners.send_all(Predict(digits=digits))
    for chunk in leaf_chunks(alignment.common, leaves):
        size, replies = chunk.stop - chunk.start, owners.receive_all(AnswerShares)
        sums = summed([convert.read_bytes(own.shares, 1 + digits, size, leaves) for own in replies])
        padded.append(sums[1:, np.arange(size), zeros_in(sums[0])].astype(np.uint8))
    answers = Deliver(padded_answers=np.concatenate(padded, axis=1).tobytes())
    owners.ask({alignment.label_owner: answers}, Done)
