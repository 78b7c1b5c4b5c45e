"""What each kind of job declares, which is all that policies and budgets go by."""

from typing import get_args

import pytest

from support.tables import settings_of
from vertree.coordinator.jobs.side import CoordinatorSide
from vertree.core.errors import RefusalError
from vertree.core.model.parts import new_job_id
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.check import refuse
from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.jobs.serve import Service
from vertree.core.protocols.jobs.train import Training
from vertree.core.protocols.protocol import imported
from vertree.core.protocols.terms import AnyWork, Terms
from vertree.parties.policy import Policy

JOB = new_job_id()
KINDS = get_args(get_args(AnyWork)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_names_a_program_for_each_side(kind):
    assert callable(imported(kind.owner_side))
    assert issubclass(imported(kind.coordinator_side), CoordinatorSide)


@pytest.mark.parametrize(
    ("work", "trains_or_evaluates", "answers_about_people"),
    [
        (Training(settings=settings_of()), True, False),
        (Prediction(model_job=JOB), False, True),
        (Service(model_job=JOB), False, True),
        (Evaluation(model_job=JOB), True, False),
        (Evaluation(model_job=JOB, is_regression=True), True, True),
        (Evaluation(model_job=JOB, question=Question(threshold=0.2)), True, True),
    ],
)
def test_each_kind_is_charged_to_its_budgets(work, trains_or_evaluates, answers_about_people):
    assert work.trains_or_evaluates == trains_or_evaluates
    assert work.answers_about_people == answers_about_people
    assert (work.answer_charge is not None) == answers_about_people


def test_a_policy_asks_for_each_missing_consent_in_turn():
    question = Question(probabilities=True, explain=True)
    service = Service(model_job=JOB, is_regression=True, question=question)
    terms = Terms(job=JOB, owners=("bank", "shop"), work=service)
    policy = Policy()
    for consent in ("values", "serving", "explanations", "probabilities"):
        with pytest.raises(RefusalError, match=f"that needs {consent} = true"):
            refuse(policy.against_terms(terms, terms.owners))
        policy = policy.changed(**{consent: True})
    refuse(policy.against_terms(terms, terms.owners))
