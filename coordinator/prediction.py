"""The coordinator's half of using a tree: it adds the owners' shares, and finds the zeros."""

from collections.abc import Iterator, Sequence

import numpy as np

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.rounds import Owners
from vertree.core.crypto.leaves import digits_for, rows_at_once, summed, zeros_in
from vertree.core.model.parts import CoordinatorPart
from vertree.core.protocols.terms import PredictionTask
from vertree.core.tree.metrics import LeafTable, Metrics, TestedTree, score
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
        tally = tabulate(owners, alignment.label_owner, alignment.common, leaves, target.classes)
        return score(
            [TestedTree(part.root(), target, tally, np.array(verdicts) if verdicts else None)]
        )
    by_leaf = task.question.probabilities or target.levels is not None
    _predict(owners, alignment, leaves, digits_for(leaves if by_leaf else target.classes))
    return None


def tabulate(owners: Owners, label_owner: int, rows: int, leaves: int, classes: int) -> LeafTable:
    owners.phase = "evaluation"
    counts, spread = np.zeros((leaves, classes), np.int64), 0.0
    for size in _chunks(rows, leaves):
        replies = owners.ask_all(Tabulate(rows=size), TableShares)
        sums = summed([convert.read_bytes(reply.shares, size, leaves) for reply in replies])
        label = replies[label_owner]
        np.add.at(counts, (zeros_in(sums), convert.read_numbers(label.classes, size, classes)), 1)
        spread = label.spread
    return LeafTable(counts, spread)


def _predict(owners: Owners, alignment: Alignment, leaves: int, digits: int) -> None:
    owners.phase = "prediction"
    padded = [np.zeros((digits, 0), np.uint8)]
    for size in _chunks(alignment.common, leaves):
        replies = owners.ask_all(Predict(rows=size, digits=digits), AnswerShares)
        sums = summed([convert.read_bytes(it.shares, 1 + digits, size, leaves) for it in replies])
        padded.append(sums[1:, np.arange(size), zeros_in(sums[0])].astype(np.uint8))
    answers = Deliver(padded_answers=np.concatenate(padded, axis=1).tobytes())
    owners.ask_one(alignment.label_owner, answers, Done)


def _chunks(rows: int, leaves: int) -> Iterator[int]:
    step = rows_at_once(leaves)
    return (min(step, rows - start) for start in range(0, rows, step))
