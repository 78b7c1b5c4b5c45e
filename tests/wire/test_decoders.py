from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support.tables import settings_of
from vertree.core.errors import ProtocolError, RefusalError
from vertree.core.model.parts import new_job_id
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.jobs.serve import Service
from vertree.core.protocols.jobs.train import Training
from vertree.core.protocols.terms import Terms
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Route
from vertree.wire import convert, envelopes
from vertree.wire.generated.common_pb2 import Partition

JOB = new_job_id()
SHAPE = ColumnShape(5, ordered=True)
TABLE = Histogram(np.array([0, 0, 1]), np.array([0, 1, 4]), np.array([[1, 0, 300], [2, 5, 0]]))
CANDIDATES = Candidates(
    np.array([0.5, -np.inf]), np.array([2, 0]), np.array([[0], [4], [1]]), TABLE
)
UNUSUAL = {"seed": 2**62, "prune": "cost_complexity", "alpha": 0, "criterion": "entropy"}
TERMS = [
    Terms(job=JOB, owners=("a", "b"), work=work)
    for work in (
        Training(settings=settings_of()),
        Training(settings=settings_of(protocol="plain", **UNUSUAL)),
        Prediction(model_job=JOB, question=Question(threshold=0)),
        Evaluation(model_job=JOB),
        Service(model_job=JOB),
    )
]
DECODERS = [
    (convert.write_numbers(np.arange(20)), lambda message: convert.read_numbers(message, None)),
    (convert.write_target(Target((1.0, 2.0), row_weight=0.5)), convert.read_target),
    (convert.write_histogram(TABLE), lambda message: convert.read_histogram(message, 2, 5, 2)),
    (
        convert.write_candidates(CANDIDATES),
        lambda message: convert.read_candidates(message, 2, SHAPE, 2),
    ),
    (
        Partition(routes=convert.write_routes({1: Route(0, (0, 2, 4), (0, 1, 0))})),
        lambda message: convert.read_routes(message.routes, 2, [SHAPE]),
    ),
    *((convert.write_terms(terms), convert.read_terms) for terms in TERMS),
]


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-9, 9), max_size=40))
@example([-3, 5])
def test_numbers_come_back(values):
    message = convert.write_numbers(np.array(values, np.int64))
    assert convert.read_numbers(message, len(values)).tolist() == values


def test_candidates_come_back():
    back = convert.read_candidates(convert.write_candidates(CANDIDATES), 2, SHAPE, 2)
    assert repr(back) == repr(CANDIDATES)


@pytest.mark.parametrize("terms", TERMS)
def test_terms_come_back(terms):
    assert convert.read_terms(convert.write_terms(terms)).model_dump() == terms.model_dump()


@pytest.mark.parametrize("terms", TERMS)
def test_terms_keep_their_kind_without_their_defaults_as_local_parties_get_them(terms):
    back = Terms.model_validate_json(terms.model_dump_json(exclude_unset=True))
    assert back.model_dump() == terms.model_dump()


@pytest.mark.parametrize(
    ("old", "new", "refusal"),
    [
        ('"min_leaf":', '"min_leaf":-', "the job's terms: tree.min_leaf: should be"),
        ('"seed"', '"noise":1,"seed"', "the job's terms: unknown key 'noise'"),
        ('"kind":"train"', '"kind":"forecast"', "the job's terms: work: .*'forecast'"),
        ('"kind":"train"', '"kind":"predict"', "the job's terms: "),
    ],
)
def test_terms_that_are_unknown_here_are_refused_by_the_key_at_fault(old, new, refusal):
    message = convert.write_terms(TERMS[0])
    message.terms = message.terms.replace(old, new)
    with pytest.raises(RefusalError, match=refusal):
        convert.read_terms(message)


@pytest.mark.parametrize(("message", "read"), DECODERS)
@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 200), st.binary(max_size=3), st.integers(0, 3)), max_size=3)
)
def test_a_mangled_message_raises_nothing_but_a_protocol_error(message, read, damage):
    data = bytearray(message.SerializeToString())
    assert read(envelopes.decode(bytes(data), type(message))) is not None
    for place, new, removed in damage:
        start = place % (len(data) + 1)
        data[start : start + removed] = new
    with suppress(ProtocolError, RefusalError):
        read(envelopes.decode(bytes(data), type(message)))


def test_negative_numbers_are_out_of_any_range():
    with pytest.raises(ProtocolError, match="out of range"):
        convert.read_numbers(convert.write_numbers(np.array([-1, 0])), 2, below=9)
