"""The label owner's handling of the rows that the coordinator's budgets leave without an answer."""

import numpy as np

from vertree.core.model.predictions import UNMATCHED, Predictions
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.core.tables.write import id_columns
from vertree.parties.job import Job
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Withheld

SPENT = "this person has had all the answers that a partner's answers_per_person allows in a year"
TOO_FEW_MATCH = "under half as many IDs have matched as in training, so nothing is answered for now"


def hear_withheld(job: Job, table: Table, offered: Ints) -> Ints:
    """Return the rows of `table` that get no answer, and tell this owner's operator.

    `offered` holds the rows that were offered, in the order of their tokens.
    """
    message = job.channel.receive(Withheld)
    if message.too_few_match:
        job.site.log(job.terms.job, "note", TOO_FEW_MATCH)
        return offered
    rows = np.sort(offered[np.flatnonzero(convert.read_numbers(message.spent, len(offered), 2))])
    if len(rows):
        ids = {name: [cells[row] for row in rows] for name, cells in id_columns(table).items()}
        job.admission.keep_withheld(ids)
    return rows


def keep_granted(job: Job, predictions: Predictions, withheld: Ints) -> None:
    """Keep the predictions, less those of the `withheld` rows, unless that leaves none.

    A left join answers a withheld row as if no partner had it, which must not pass for its score.
    """
    if not len(withheld):
        job.admission.keep(predictions)
        return
    answer_of_row = np.array(predictions.answer_of_row)
    had_answer = answer_of_row != UNMATCHED
    answer_of_row[withheld] = UNMATCHED
    stays = answer_of_row[had_answer] != UNMATCHED
    if stays.any():
        explanations = {
            name: np.compress(stays, values).tolist()
            for name, values in predictions.explanations.items()
        }
        granted = {"answer_of_row": answer_of_row.tolist(), "explanations": explanations}
        job.admission.keep(predictions.model_copy(update=granted))
