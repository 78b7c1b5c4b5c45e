"""What a validator reads in a report: its settings, further metrics, deciles and effects."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import vertree
from vertree.core.assessment.bands import decile_names, deciles_of
from vertree.core.assessment.tallies import Strata
from vertree.core.model.pooled_prediction import predict_pooled
from vertree.core.model.predictions import Question
from vertree.core.model.rereading import read_later
from vertree.core.model.storage import Model, load_model
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.render.summary import summary
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.reports import charts, validation
from vertree.scenarios.reports.effect_charts import effect_charts, effects_in
from vertree.scenarios.reports.model_report import stored_page
from vertree.scenarios.train import fit_scenario

ROWS = 3000
ANY_DRIFT = ReadSettings(accept_drift=("*",))
BOOST = {"learner": "boost", "trees": 10, "max_depth": 3}
each_learner = pytest.mark.parametrize(
    "settings", [{"max_depth": 4, "min_leaf": 40}, BOOST], ids=["cart", "boost"]
)


@cache
def people():
    chance = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.arange(ROWS),
            "later": np.arange(ROWS) % 3 // 2,
            "mass": chance.integers(1, 6, ROWS),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROWS) % 900, "D"),
            "region": chance.choice(["north", "south", "west"], ROWS),
            "arrears": chance.integers(0, 8, ROWS),
            "debt": chance.normal(size=ROWS).round(1),
        }
    )
    signal = frame.arrears / 3 + (frame.region == "north") + (frame.opened > "2021-06-01")
    signal += frame.debt / 2 + chance.normal(size=ROWS)
    frame.loc[::11, "debt"] = np.nan
    grades = np.array(["a", "b", "c"])[np.digitize(signal, [1.2, 2.6])]
    return frame.assign(
        two=np.where(signal > 2.5, "bad", "good"), three=grades, number=100 * signal
    )


def files(label, frame):
    return {
        "bank": frame[["id", "later", "mass", "opened", "region", label]],
        "bureau": frame[["id", "arrears", "debt"]],
    }


@cache
def fitted(label="two", weight=None, is_monotone=False, **settings):
    by_id = ReadSettings(id=("id",))
    readings = {
        "bank": by_id.changed(
            label=label,
            positive={"two": "bad", "three": "c"}.get(label),
            weight=weight,
            hold_out={"later": "= 1"},
            ignore=("later",) if weight else ("later", "mass"),
        ),
        "bureau": by_id.changed(monotone={"Arrears": "rising"} if is_monotone else {}),
    }
    owners = [
        OwnerSetup(name=name, data=pa.table(frame), reading=readings[name])
        for name, frame in files(label, people()).items()
    ]
    return fit_scenario(JobSettings().with_settings(**settings), owners)


def predicted(result, frame):
    """Return the (rows, classes) probabilities, or a number's (rows, 1) predictions."""
    tables = {
        name: read_later(result.model.owners[name], pa.table(file), ANY_DRIFT, labelled=False)
        for name, file in files(result.label, frame).items()
    }
    is_number = result.task == "regression"
    found = predict_pooled(result.model, tables, Question(probabilities=not is_number), None)
    by_answer = [found.answers] if is_number else list(found.probabilities.values())
    return np.array(by_answer).T[found.answer_of_row]


@each_learner
@pytest.mark.parametrize("weight", [None, "mass"])
@pytest.mark.parametrize("label", ["two", "three"])
def test_gini_brier_and_log_loss_are_scikit_learns(label, weight, settings):
    result = fitted(label, weight, **settings)
    held = people().query("later == 1")
    classes = result.model.label.classes
    truth = held[label].map(classes.index)
    scores = predicted(result, held)
    weighting = {"sample_weight": held.mass if weight else None}
    expected = {
        "brier": brier_score_loss(truth, scores, **weighting),
        "log_loss": log_loss(truth, scores, **weighting),
    }
    if label == "two":
        expected["gini"] = 2 * roc_auc_score(truth, scores[:, 1], **weighting) - 1
    # Boosting is measured on scores in steps of 1/32.
    tolerance = 1e-3 if settings is BOOST else 1e-9
    found = {key: result.metrics["test"][key] for key in expected}
    assert found == pytest.approx(expected, abs=tolerance)


@each_learner
@pytest.mark.parametrize("label", ["two", "number"])
def test_each_decile_has_its_rows_figures(label, settings):
    result = fitted(label, **settings)
    held = people().query("later == 1")
    scores = predicted(result, held)[:, 0]  # The positive class is the first.
    actual = (held.two == "bad" if label == "two" else held.number).to_numpy()
    deciles = result.frames["deciles"]
    groups = np.split(np.argsort(-scores), deciles.rows.cumsum())[:-1]
    assert deciles.rows.sum() == len(held) and len(deciles) >= 6
    for key, values in (("predicted", scores), ("actual", actual)):
        means = [values[rows].mean() for rows in groups]
        assert deciles[key].tolist() == pytest.approx(means, abs=0.004 * np.ptp(means))


def test_deciles_are_tenths_unless_rows_tie():
    def deciles(rows):
        sums = np.array(rows) * np.linspace(0, 1, len(rows))
        found = deciles_of([Strata(np.array(rows, float), sums, sums)])
        names = decile_names([decile.band.share for decile in found])
        return dict(zip(names, (decile.rows for decile in found), strict=True))

    assert deciles([1] * 1000) == {str(number): 100 for number in range(1, 11)}
    assert deciles([10, 700, 90, 100, 100]) == {"1": 10, "1–7": 700, "8": 90, "9": 100, "10": 100}
    assert not deciles_of([Strata(np.ones(99), np.ones(99), np.ones(99))])


def test_the_roc_has_the_label_owner_alone():
    described = fitted(**BOOST).as_json()
    *_, alone = charts.curves(described)[0].lines
    assert alone.name == "label owner alone"
    area = np.trapezoid(alone.ys, alone.xs)
    assert area == pytest.approx(described["label_owner_alone"]["test"]["auc"], abs=0.01)


def test_the_report_says_how_the_model_was_trained(tmp_path):
    result = fitted(is_monotone=True, **BOOST)
    result.save(tmp_path / "model")
    described = summary(load_model(tmp_path / "model"))
    facts = dict(validation.origin(described))
    assert facts["vertree version"] == vertree.__version__
    assert facts["held out"] == "The rows with later = 1."
    assert facts["match rate of bureau"].startswith("100%")
    assert facts["monotone at bureau"] == "Arrears rising"
    settings = dict(row for table in validation.settings_tables(described) for row in table)
    chosen = {"task": "classification", "loss": "logistic", "l2": "10", "regroup": "true"}
    assert settings.items() >= chosen.items() and not {"auto", "None"} & {*settings.values()}
    assert (
        summary(load_model(tmp_path / "model" / "bank"))["resolved_settings"]
        == result.resolved_settings
    )
    assert "By decile" in stored_page(load_model(tmp_path / "model"))


@pytest.mark.parametrize("name", ["format-1/multiway", "format-2/tree", "format-2/boosted"])
def test_an_older_model_shows_what_it_holds(name):
    page = stored_page(load_model(Path(__file__).parents[2] / "stored" / name / "model"))
    assert "0.2.0 or earlier" in page and ">auto<" not in page
    assert ("What each column does" in page) == name.startswith("format-2")


def test_a_chosen_alpha_is_among_the_settings():
    result = fitted(max_depth=4, prune="cost_complexity")
    assert result.resolved_settings["alpha"] == result.alpha is not None


def test_each_partner_has_its_own_match_rate_under_an_inner_join():
    frame = people()[:400]
    by_id = ReadSettings(id=("id",))
    owners = [
        OwnerSetup(
            name="bank",
            data=pa.table(frame[["id", "region", "two"]]),
            reading=by_id.changed(label="two"),
        ),
        OwnerSetup(name="near", data=pa.table(frame[["id", "debt"]][:360]), reading=by_id),
        OwnerSetup(name="far", data=pa.table(frame[["id", "arrears"]][200:]), reading=by_id),
    ]
    assert fit_scenario(JobSettings(), owners).match_rates == {"near": 0.9, "far": 0.5}


@each_learner
@pytest.mark.parametrize("label", ["two", "three", "number"])
def test_effects_are_the_partial_dependence_of_independent_columns(label, settings):
    result = fitted(label, **settings)
    effects = {effect.name: effect for effect in effects_in(result.model, result.as_json())}
    training = people().query("later == 0")[:700]
    values = {
        "region": [categories[0] for categories in effects["region"].column.bins],
        "arrears": [*effects["arrears"].thresholds, 99],
        "opened": pd.to_datetime([*effects["opened"].thresholds, 2e9], unit="s"),
    }
    for name, tried in values.items():
        shown = np.array([*effects[name].scores.values()])[:, :-1]
        means = []
        for value in tried[:: len(tried) - 1]:
            scores = predicted(result, training.assign(**{name: value}))
            if settings is BOOST and label != "number":
                scores = np.log(scores) - np.log(scores[:, -1:])
            means.append(scores.mean(axis=0)[: len(shown)])
        change = shown[:, -1] - shown[:, 0]
        if settings is BOOST and label == "three":
            change -= change[-1]
        assert change == pytest.approx(means[1] - means[0], rel=0.1, abs=0.03)


@pytest.mark.parametrize("label", ["two", "three", "number"])
def test_a_monotone_column_is_drawn_monotone(label):
    result = fitted(label, is_monotone=True, **BOOST)
    drawn = {chart.title: chart for chart in effect_charts(result.model, result.as_json())}
    heights = drawn["arrears [bureau]"].lines[-1].ys
    assert np.diff(heights).min() >= 0 < heights[-1] - heights[0]
    assert drawn["arrears [bureau]"].caption == "Monotone: rising."
    assert all(text.startswith("202") for text in drawn["opened [bank]"].x_ticks.values())
    assert {*drawn["region [bank]"].y_ticks.values()} == {"north", "south", "west"}


@each_learner
def test_a_label_owner_that_can_read_the_model_sees_only_its_own_effects(settings):
    result = fitted(**settings)
    whole = {effect.name: effect for effect in effects_in(result.model, result.as_json())}
    its_model = Model(None, {"bank": result.model.owners["bank"]})
    effects = effects_in(its_model, summary(its_model))
    assert {effect.name for effect in effects} == {"opened", "region"}
    for effect in effects:
        assert effect.scores["bad"] == pytest.approx(whole[effect.name].scores["bad"])
    assert not effects_in(Model(result.model.coordinator, {}), {})
