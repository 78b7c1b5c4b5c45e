"""Predictions as CSV, and on their way between processes."""

import pytest

from vertree.core.model import predictions
from vertree.core.model.predictions import UNMATCHED, Predictions

FOUND = Predictions(
    ids={"id": ["=1", "b", "c;d", "e"]},
    answer_of_row=[1, UNMATCHED, 0, 1],
    answers=["no", "yes"],
    probabilities={"yes": [1e-05, 0.75]},
    explanations={"base": [0.1, 0.1, -2.0]},
    weighs_classes=True,
    is_matched=[True, False, False, True],
)


@pytest.mark.parametrize("lines_at_once", [1, 2, 3, 100])
def test_the_file_is_the_same_however_many_lines_are_written_at_once(lines_at_once, monkeypatch):
    monkeypatch.setattr(predictions, "_LINES_AT_ONCE", lines_at_once)
    assert FOUND.csv().splitlines() == [
        "id,prediction,probability_yes,base,weighted_probabilities,matched",
        "'=1,yes,0.75,0.1,true,true",
        "b,,,,true,",
        '"c;d","no","1e-05","0.1","true","false"',
        "e,yes,0.75,-2.0,true,true",
    ]


def test_explanations_pass_between_processes_unchanged():
    assert Predictions.model_validate_json(FOUND.model_dump_json()) == FOUND
