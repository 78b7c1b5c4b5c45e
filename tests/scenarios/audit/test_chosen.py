"""A label owner that chooses its inputs is held back by the defaults, and succeeds without them."""

from functools import cache

import numpy as np
import pytest

from support import wide
from support.tables import numbers, settings_of, setups
from vertree.core.model import conclusions
from vertree.scenarios.audit.findings import configured, findings, flat_scores
from vertree.scenarios.audit.recording import record
from vertree.scenarios.reports import tables


@cache
def recorded(protocol="mpc", rows=1200, columns=4):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    table = numbers(values, values[:, 0] + values[:, 2] > 0)
    return record(settings_of(protocol=protocol, max_depth=2), setups(table, 2))


def found_by(name, recording=None, **options):
    found = findings(recording or recorded(), {name: configured({name: options})[name]})
    assert found["faults"] == []
    return found


def score_of(name, recording=None, **options):
    return found_by(name, recording, **options)["parties"]["owner1"][name]


@pytest.mark.parametrize("name", ["chosen_classes", "chosen_leaves", "guessed_ids"])
def test_who_matched_shows_only_with_consent(name):
    score = score_of(name)
    assert score["attack"] == 0.5 and score["granted"] > 0.7


def test_a_protocol_that_seals_no_model_shows_who_matched_through_its_leaves():
    assert score_of("chosen_leaves", recorded("plain"))["attack"] > 0.7


def test_granted_answers_copy_the_partners_columns():
    found = found_by("copied_columns")
    score = found["parties"]["owner1"]["copied_columns"]
    assert score["attack"] == score["baseline"] < 0.7 and score["granted"] > 0.97
    assert flat_scores(found)["audit_copied_columns_granted"] == score["granted"]
    assert tables.audit(found)[1][-1] == f"{score['granted']:.3f}"


def test_edited_leaves_read_a_split_unless_the_model_is_sealed():
    sealed = score_of("edited_leaves")["most_exposed"]
    edited = score_of("edited_leaves", recorded("plain"))["most_exposed"]
    assert sealed["granted"] - sealed["baseline"] < 0.03
    assert edited["granted"] - edited["baseline"] > 0.05


@pytest.mark.parametrize(("rows", "trials"), [(500, 12), wide(2400, 12), wide(500, 100)])
def test_one_trainings_figures_say_little_of_who_matched(rows, trials):
    score = score_of("chosen_figures", rows=rows, trials=trials)
    assert score["attack"] < 0.54 and score["granted"] > 0.56


def test_a_padded_file_buys_no_figures_before_approval():
    score = score_of("padded_figures", recorded(rows=4000))
    assert score["attack"] == 0.5 and score["granted"] > 0.7


def test_rounding_alone_would_not_stop_that(monkeypatch):
    monkeypatch.setattr(conclusions._Allowance, "covers", lambda *given: True)
    assert score_of("chosen_figures", rows=2400, trials=3)["attack"] > 0.54


@pytest.mark.parametrize("trials", [8, wide(60)])
def test_a_learning_curve_says_more_than_the_verdict(trials):
    score = score_of("learning_curve", trials=trials)
    assert score["attack"] < 0.53 and score["granted"] > score["attack"] + 0.01


@pytest.mark.parametrize("trials", [40, wide(300)])
def test_one_trainings_figures_add_little_to_a_guess_of_a_partners_column(trials):
    score = score_of("figure_values", trials=trials)
    assert score["attack"] < 0.52 + score["standard_error"] and score["granted"] > 0.535


def test_the_verdicts_of_many_trainings_add_up():
    assert 0.58 < score_of("repeated_figures", trials=2)["attack"] < 0.7


@pytest.mark.parametrize("name", ["counted_matches", "compared_partners", "compared_settings"])
@pytest.mark.parametrize("trials", [15, wide(100)])
def test_one_job_before_a_training_says_little_of_who_matched(name, trials):
    assert 0.505 < score_of(name, trials=trials)["attack"] < 0.55


@pytest.mark.parametrize("name", ["compared_values", "profiled_values"])
@pytest.mark.parametrize("trials", [30, wide(300)])
def test_one_such_job_adds_little_to_a_guess_of_a_partners_column(name, trials):
    score = score_of(name, trials=trials)
    assert 0.51 < score["attack"] < 0.52 + score["standard_error"]


@pytest.mark.parametrize("trials", [20, wide(200)])
def test_a_profile_says_little_of_who_matched_if_a_few_columns_are_foreseen(trials):
    score = score_of("profiled_matches", recorded(columns=24), columns=3, trials=trials)
    assert 0.51 < score["attack"] < 0.55


@pytest.mark.wide
def test_with_twelve_foreseen_columns_it_says_about_as_much_as_a_training_may():
    score = score_of("profiled_matches", recorded(columns=24), columns=12, trials=200)
    assert 0.53 < score["attack"] < 0.555 and score["granted"] > score["attack"]


@pytest.mark.wide
def test_a_comparisons_models_add_up_but_to_no_more_than_as_many_trainings():
    compared = score_of("compared_settings", models=20, trials=10)["attack"]
    assert 0.55 < compared < score_of("repeated_figures", trials=10)["attack"]
    assert 0.52 < score_of("compared_values", models=4, trials=100)["attack"] < 0.54


@pytest.mark.parametrize("name", ["chosen_figures", "copied_columns"])
def test_too_few_rows_for_the_default_policy_are_not_measured(name):
    assert score_of(name, recorded(rows=150)) is None
