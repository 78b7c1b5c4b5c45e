"""The verdict's finding and sentences, from figures that are given."""

import pytest

from vertree.core.render.verdict import short_figure, verdict


def estimate(value, low=None, high=None):
    return {"value": value, "low": low, "high": high}


def described(**lifts):
    scores = {"joint": estimate(0.9, 0.85, 0.951), "alone": estimate(0.851, 0.78, 0.92)}
    return {
        "metrics": {"train": {"rows": 3000}, "test": {"rows": 1200}, "cv": {"rows": 3000}},
        "assessment": {
            name: {"metric": "auc", **scores, "lift": lift} for name, lift in lifts.items()
        },
    }


@pytest.mark.parametrize(
    ("low", "high", "finding", "answer"),
    [
        (0.001, 0.1, "lift", "is distinguishable from none"),
        (0.0, 0.1, "none", "not distinguishable from none"),
        (-0.1, 0.0, "none", "not distinguishable from none"),
        (-0.1, -0.001, "harm", "is worse"),
        (None, None, "untested", "too few"),
    ],
)
def test_the_finding_follows_the_interval_alone(low, high, finding, answer):
    found = verdict(described(test=estimate(0.049, low, high)), is_pooled=False)
    assert found["finding"] == finding
    assert answer in found["text"].splitlines()[0]


def test_held_out_rows_decide_and_folds_are_mentioned():
    both = described(cv=estimate(0.06, 0.03, 0.09), test=estimate(0.049, -0.002, 0.1))
    assert verdict(both, is_pooled=False) == {
        "finding": "none",
        "text": "No lift was shown: the partners' effect is not distinguishable from none.\n"
        "On 1,200 held-out rows, AUC is 0.900 (95% interval 0.850 to 0.951) with the partners, "
        "and 0.851 (95% interval 0.780 to 0.920) for the label owner alone.\n"
        "The lift is +0.0490 (95% interval -0.00200 to +0.100).\n"
        "In cross-validation on 3,000 rows it is +0.0600 (95% interval +0.0300 to +0.0900), "
        "which is distinguishable from none.",
    }
    del both["assessment"]["test"]
    assert verdict(both, is_pooled=False)["finding"] == "lift"


def test_without_a_lift_it_says_why():
    def text(summary, is_pooled=False):
        found = verdict(summary, is_pooled)
        assert found["finding"] == "untested"
        return found["text"]

    assert "--test-fraction 0.25 or --folds 5" in text({"metrics": {"train": {}}})
    assert "stored without intervals" in text({"metrics": {"train": {}, "test": {}}})
    summary = described(test=None)
    summary["assessment"]["test"]["alone"] = None
    assert "One table has no partners" in text(summary, is_pooled=True)
    summary["assessment"]["test"]["joint"] = None
    assert "AUC is undefined" in text(summary)


def test_figures_have_three_digits():
    values = (0.85, 0.99996, 1, -0.0, 0.001234, -12.345, 123456, 2e-9, None)
    texts = ["0.850", "1.00", "1.00", "0", "0.00123", "-12.3", "123,000", "2e-09", "-"]
    assert [*map(short_figure, values)] == texts
