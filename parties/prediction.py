"""An owner's program for using a saved model. Only the label owner learns any row's result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vertree.core.assessment.stability import measure_later
from vertree.core.assessment.weights import RowWeights
from vertree.core.crypto import leaves
from vertree.core.errors import expect
from vertree.core.model.evaluation import boosted_tally, regression_metrics_of, truth_of
from vertree.core.model.kinds import Ensemble, kind_of
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import (
    Answers,
    Question,
)
from vertree.core.model.predictor import Router, routers_for
from vertree.core.model.score_drift import psi_of, with_psi
from vertree.core.protocols.chunks import leaf_chunks
from vertree.core.protocols.jobs.model_use import ModelUse
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.parties.alignment import align, align_for_answers
from vertree.parties.job import Job
from vertree.parties.site import LabelUse
from vertree.parties.tabulation import RowLabels, help_tabulate
from vertree.parties.withholding import keep_granted
from vertree.wire import convert, tallies
from vertree.wire.generated import job_pb2
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import AnswerShares, Deliver, Predict, Tabulate, Tally


def predict_openly(job: Job, question: Question, part: OwnerPart, table: Table) -> None:
    """Predict the rows of `table`, which is in the file's order, after an open join."""
    rows, granted = align_for_answers(job, table, np.arange(len(table)))
    routers = routers_for(part, table, rows)
    job.channel.send(Done())
    if (label := part.label) is None:
        _sum_for_all(job, routers, len(rows), None)
        return
    model = kind_of(part)
    positive = job.admission.positive
    if isinstance(model, Ensemble):
        answers = Answers.of_scores(
            question, label, positive, _scores(job, model, routers, len(rows))
        )
    else:
        by_leaf = model.answers_by_leaf(question, label, positive)
        places = _places(job, by_leaf.places, len(by_leaf.values), routers, len(rows))
        answers = replace(by_leaf, places=places)
    predictions = with_psi(answers.for_rows(table, rows), psi_of(answers, label, label.profile))
    assert granted is not None
    keep_granted(job, predictions, granted)


def evaluate_openly(job: Job, question: Question, part: OwnerPart, table: Table) -> None:
    """Measure the model on `table`, after an open join.

    A single tree's classes are counted in a table at the coordinator. For any other model the
    label owner learns each row's answer, and works the metrics out itself.
    """
    rows = align(job, table, np.arange(len(table)))
    routers = routers_for(part, table, rows)
    if (label := part.label) is None:
        job.channel.send(Done())
        use = LabelUse.read(job.channel.receive(job_pb2.LabelUse))
        assert isinstance(job.terms.work, ModelUse)
        job.admission.check_label(job.terms.work.classes, use)
        if not part.is_boosted and job.channel.next_is(Tabulate):
            help_tabulate(job, "evaluation", routers[0], np.arange(len(rows)))
        else:
            _sum_for_all(job, routers, len(rows), None)
        return
    truth = truth_of(label, table, rows)
    weights = RowWeights.of_later(table, rows)
    coarse = weights.coarse if weights and label.classes else None
    job.channel.send(Done())
    job.channel.send(Tally(use=LabelUse(weight=weights is not None).written()))
    model = kind_of(part)
    if isinstance(model, Ensemble) and label.classes:
        scores = _scores(job, model, routers, len(rows))
        tally = boosted_tally(question, label, job.admission.positive, scores, truth, coarse)
        job.admission.keep(measure_later(tally.boosted_table(label.loss)[0], label.profile))
        job.channel.send(tallies.write_tally(tally))
    elif label.classes:
        expect(job.channel.next_is(Tabulate), "classes are evaluated by a table, not row by row")
        help_tabulate(
            job, "evaluation", routers[0], np.arange(len(rows)), RowLabels(truth, weights=coarse)
        )
    else:
        expect(not job.channel.next_is(Tabulate), "a regression is evaluated by its label owner")
        if isinstance(model, Ensemble):
            (predictions,) = _scores(job, model, routers, len(rows))
        else:
            count = routers[0].leaves
            predictions = model.integers(
                [_places(job, np.arange(count), count, routers, len(rows))]
            )
        job.admission.keep(regression_metrics_of(label.profile, label, truth, predictions, weights))


def _scores(job: Job, model: Ensemble, routers: Sequence[Router], row_count: int) -> Ints:
    """At the label owner: find a boosted model's (outputs, rows) scores."""
    return _sum_for_all(job, routers, row_count, model.leaf_scores, model.outputs)


def _places(job: Job, by_leaf: Ints, limit: int, routers: Sequence[Router], row_count: int) -> Ints:
    """At the label owner: give each row the number of its leaf in a single tree, below `limit`."""
    (places,) = _sum_for_all(job, routers, row_count, [by_leaf])
    expect((places < limit).all(), "the owners' parts are not of one tree")
    return np.asarray(places)


def _sum_for_all(
    job: Job,
    routers: Sequence[Router],
    row_count: int,
    answers: Sequence[Ints] | None,
    outputs: int = 1,
) -> Ints:
    return sum_answers(job, "predictions", routers, np.arange(row_count), answers, outputs)


def find_leaves(job: Job, name: str, router: Router, rows: Ints) -> Ints:
    """At the label owner, return each row's leaf, as (rows,). The other owners get zeros."""
    numbers = [np.arange(router.leaves)] if job.keys.has_label else None
    found = sum_answers(job, name, [router], rows, numbers)[0]
    expect((found < router.leaves).all(), "the owners' parts are not of one tree")
    return np.asarray(found)


def sum_answers(
    job: Job,
    name: str,
    routers: Sequence[Router],
    rows: Ints,
    answers: Sequence[Ints] | None,
    outputs: int = 1,
) -> Ints:
    """Add up, over the trees, the answer at each row's leaf. Returns (outputs, rows) sums.

    Only the label owner has each tree's (leaves,) `answers`, and the other owners get zeros. Tree
    t adds to output t modulo `outputs`. Sums are signed if they have `SCORE_DIGITS` digits. `name`
    is unique in the job.
    """
    channel = job.channel
    digits = channel.receive(Predict).digits
    fewest = _fewest_digits(answers) if answers else 0
    expect(fewest <= digits <= leaves.SCORE_DIGITS, "the answers do not fit their digits")
    expect(digits or len(routers) == 1, "the leaves of several trees were asked for")
    modulus = leaves.PRIME**digits if digits else routers[0].leaves
    sums = np.zeros((outputs, len(rows)), np.int64)
    chunks = leaf_chunks(len(rows), max(router.leaves for router in routers))
    for chunk in chunks:
        for tree, router in enumerate(routers):
            masks = leaves.Masks(job.keys, f"{name}, tree {tree}, from row {chunk.start}")
            residues = answers[tree] % modulus if answers else None
            shares, pads = masks.for_prediction(router.misses(rows[chunk]), residues, digits)
            sums[tree % outputs, chunk] -= pads
            channel.send(AnswerShares(shares=shares.tobytes()))
    if not answers:
        return np.zeros_like(sums)
    sums += convert.read_int64(channel.receive(Deliver).padded_answers, *sums.shape)
    lowest = -(modulus // 2) if digits == leaves.SCORE_DIGITS else 0
    return np.asarray((sums - lowest) % modulus + lowest)


def _fewest_digits(answers: Sequence[Ints]) -> int:
    """The digits that the first tree's answers need, which is 0 if they number its leaves."""
    is_leaf = np.array_equal(answers[0], np.arange(len(answers[0])))
    return 0 if is_leaf else leaves.digits_for(int(answers[0].max()) + 1)
