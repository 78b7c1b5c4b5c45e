"""The label owner's handling of the rows that the coordinator's budgets leave without an answer."""

from dataclasses import dataclass

import numpy as np

from vertree.core.model.predictions import UNMATCHED, Predictions
from vertree.core.protocols.terms import Terms
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.table import Table
from vertree.core.tables.write import id_columns
from vertree.parties.job import Job
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Withheld

SPENT = "this person has had all the answers that a partner's answers_per_person allows in a year"
TOO_FEW_MATCH = "under half as many IDs have matched as in training, so nothing is answered for now"


@dataclass(frozen=True)
class Granted:
    """What the coordinator tells the label owner of its rows, beside their answers."""

    withheld: Ints
    """The rows of its table that get no answer."""
    is_matched: Flags | None
    """(rows,), in the table's order: whether every partner has the row, if it may know."""


def asks_for_matches(terms: Terms) -> bool:
    """Say whether partners are asked to let this job's answers show which rows all of them have.

    They are not once a partner has left, since the flags would then single out those that remain.
    """
    work = terms.work
    predicts = work.answers_about_people and not work.trains_or_evaluates
    return terms.is_left_join and predicts and not work.departed


def matches_in(message: Withheld, terms: Terms, rows: int) -> Flags | None:
    """Return (rows,) whether every partner has each row, or None if the label owner is not told."""
    if terms.work.departed:
        return np.zeros(rows, bool)
    if not message.HasField("matched"):
        return None
    return np.asarray(convert.read_numbers(message.matched, rows, 2) == 1)


def hear_withheld(job: Job, table: Table, offered: Ints) -> Granted:
    """Hear which rows of `table` get no answer, and tell this owner's operator.

    `offered` holds all the table's rows, in the order of their tokens.
    """
    message = job.channel.receive(Withheld)
    if message.too_few_match:
        job.site.log(job.terms.job, "note", TOO_FEW_MATCH)
        return Granted(offered, None)
    rows = np.sort(offered[np.flatnonzero(convert.read_numbers(message.spent, len(offered), 2))])
    if len(rows):
        ids = {name: [cells[row] for row in rows] for name, cells in id_columns(table).items()}
        job.admission.keep_withheld(ids)
    by_token = matches_in(message, job.terms, len(offered))
    if by_token is None:
        return Granted(rows, None)
    is_matched = np.zeros(len(table), bool)
    is_matched[offered] = by_token
    return Granted(rows, is_matched)


def keep_granted(job: Job, predictions: Predictions, granted: Granted) -> None:
    """Keep the predictions, less those of the withheld rows, unless that leaves none.

    A left join answers a withheld row as if no partner had it, which must not pass for its score.
    """
    if granted.is_matched is not None:
        predictions = predictions.with_matches(granted.is_matched)
    withheld = granted.withheld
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
        kept = {"answer_of_row": answer_of_row.tolist(), "explanations": explanations}
        job.admission.keep(predictions.model_copy(update=kept))
