"""An owner's program for using a saved model. Only the label owner learns any row's result."""

import numpy as np

from vertree.core.crypto import leaves
from vertree.core.errors import expect
from vertree.core.model.predictions import Answers, known_classes, leaf_values
from vertree.core.model.predictor import Router
from vertree.core.protocols.chunks import leaf_chunks
from vertree.core.protocols.terms import PredictionTask
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.core.tree.metrics import regression_metrics
from vertree.parties.evaluation import send_table_shares
from vertree.parties.job import Job
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import AnswerShares, Deliver, Predict, Tabulate

_MOST_DIGITS = 4


def apply_part(job: Job, task: PredictionTask, table: Table, common: Ints) -> None:
    """`table` is in the file's order, and `common` lists its rows in the job's."""
    channel, part = job.channel, job.admission.part
    assert part is not None
    label, answers, classes = part.label, None, None
    if label:
        answers = Answers.to(task.question, label, job.admission.source.positive)
        if label.classes and table.label:
            classes = known_classes(label, table.label.take(common), table.origin)
    channel.send(Done())
    if task.evaluate and channel.next_is(Tabulate):
        send_table_shares(job, "evaluation", part.fragment, table.take(common), classes)
        return
    pads = _send_answer_shares(job, Router(part.fragment, table), common, answers)
    if not (label and answers):
        return
    padded = convert.read_bytes(channel.receive(Deliver).padded_answers, *pads.shape)
    found = leaves.unpadded(padded, pads)
    expect((found < len(answers.values)).all(), "the owners' parts are not of one tree")
    if table.label:
        expect(label.classes is None, "classes are evaluated by a table, not row by row")
        job.admission.keep(
            regression_metrics(table.label.values[common], leaf_values(label)[found])
        )
    else:
        job.admission.keep(answers.for_rows(table, common, found))
    channel.send(Done())


def _send_answer_shares(job: Job, router: Router, rows: Ints, answers: Answers | None) -> Ints:
    """Returns the (digits, rows) pads that the answers will come back under."""
    digits = job.channel.receive(Predict).digits
    of_leaf = answers.of_leaf if answers else np.zeros(1, int)
    fewest = leaves.digits_for(int(of_leaf.max()) + 1)
    expect(fewest <= digits <= _MOST_DIGITS, "the answers do not fit their digits")
    pads: list[Ints] = [np.zeros((digits, 0), np.uint8)]
    for chunk in leaf_chunks(len(rows), router.leaves):
        masks = leaves.Masks(job.keys, f"predictions from row {chunk.start}")
        shares, own_pads = masks.for_prediction(router.misses(rows[chunk]), of_leaf, digits)
        pads.append(own_pads)
        job.channel.send(AnswerShares(shares=shares.tobytes()))
    return np.concatenate(pads, axis=1)
