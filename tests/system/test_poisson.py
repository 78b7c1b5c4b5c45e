"""The Poisson loss and exposures, under `fit` and `mpc`."""

from io import StringIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import d2_tweedie_score, mean_poisson_deviance

from support import one_line_error, sweep, vertree, vertree_json
from support.service import Service, bank_and_shop
from support.sites import OWNERS
from support.tables import assert_same, settings_of
from vertree.coordinator.deployed import train_model
from vertree.core.errors import InputError, VertreeError, VertreeWarning
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.render.summary import summary
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.progress import quiet
from vertree.scenarios import predict, train
from vertree.scenarios.estimators.boosting import (
    VerticalBoostingClassifier,
    VerticalBoostingRegressor,
)
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup

POISSON = {"learner": "boost", "loss": "poisson", "trees": 4, "max_depth": 2, "max_bins": 8}


def policies(mean, rows=900, seed=0):
    """Claims with a heavy tail, over exposures from a day to ten years."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=["age", "power", "late"])
    codes = random.integers(20, size=rows)
    years = np.exp(random.uniform(np.log(1 / 365), np.log(10), rows))
    rates = np.exp(0.6 * table["age"] + 0.5 * table["late"] + 0.5 * (codes % 3))
    expected = rates * years * random.gamma(4, size=rows)
    return table.assign(
        id=range(rows),
        claims=random.poisson(expected * mean / expected.mean()),
        years=years,
        w=random.choice([0.2, 1, 5], rows),
        code=[f"c{code}" for code in codes],
    )


def owners_of(table, monotone=None, **label):
    """The shop lacks some of the insurer's rows."""
    insurer = table[["id", "claims", "age", "power", *label.values()]]
    shop = table[["id", "late", "code"]][40:]
    return [
        OwnerSetup(
            name="insurer",
            data=pa.table(insurer),
            reading=ReadSettings(id="id", label="claims", **label),
        ),
        OwnerSetup(
            name="shop", data=pa.table(shop), reading=ReadSettings(id="id", monotone=monotone or {})
        ),
    ]


EXPOSED = {"exposure": "years"}
WEIGHTED = EXPOSED | {"weight": "w"}
FEATURES = {
    "alone": ({}, {}),
    "exposure": ({"test_fraction": 0.3}, EXPOSED),
    "left join": ({"test_fraction": 0.3, "join": "left", "learning_rate": 1}, WEIGHTED),
    "all": (
        {"subsample": 0.7, "colsample": 0.7, "folds": 2, "early_stopping": 2},
        WEIGHTED | {"monotone": {"late": "rising"}},
    ),
}


@pytest.mark.parametrize(
    ("feature", "mean"),
    sweep(
        [(feature, mean) for feature in FEATURES for mean in (0.01, 0.3, 5000)],
        quick=[("all", 0.3)],
    ),
)
def test_run_equals_fit(feature, mean):
    chosen, reading = FEATURES[feature]
    settings = settings_of(**POISSON | chosen)
    owners = owners_of(policies(mean), **reading)
    run = train.train(settings, owners, in_memory)
    fit = train.fit_scenario(settings, owners)
    assert_same(run.model, fit.model)
    assert run.assessment == fit.assessment
    assert fit.model.coordinator.scores["train"].d2 > 0


def files_of(table, **label):
    return {setup.name: (setup.data, ReadSettings()) for setup in owners_of(table, **label)}


def predicted(model, table, explain=False, **label):
    """The table's matched rows, with the columns of the predictions' file."""
    found = predict.predict(
        model, files_of(table, **label), Question(explain=explain), None, in_memory
    )
    answers = pd.read_csv(StringIO(found.predictions.csv())).dropna()
    return table.merge(answers, on="id"), found.notes


def by_scikit_learn(rows, reading):
    """With exposures, rates are compared, and each row counts by its exposure."""
    years = rows["years"] if "exposure" in reading else np.ones(len(rows))
    weights = years * (rows["w"] if "weight" in reading else 1)
    rates = rows["claims"] / years, rows["prediction"] / years
    return {
        "d2": pytest.approx(d2_tweedie_score(*rates, sample_weight=weights, power=1), abs=5e-5),
        "deviance": pytest.approx(mean_poisson_deviance(*rates, sample_weight=weights), rel=1e-4),
    }


def main_figures(metrics):
    return {key: metrics[key] for key in ("d2", "deviance")}


@pytest.mark.parametrize("mean", sweep([0.02, 3, 5000], quick=[5000]))
@pytest.mark.parametrize("reading", [{}, WEIGHTED], ids=["plain", "weighted"])
def test_the_metrics_are_scikit_learns(mean, reading):
    table = policies(mean)
    owners = owners_of(table, **reading)
    # A regrouped training row takes its grade from half the rows, unlike in a prediction.
    settings = settings_of(**POISSON, test_fraction=0.4, regroup=False)
    model = train.fit_scenario(settings, owners).model
    rows, _ = predicted(model, table, **reading)
    assert (rows["prediction"] > 0).all()
    uses = Dataset.read(owners[0].data, settings, owners[0].reading).sampler.uses(Fold())
    is_held_out = uses[rows["id"]] == Use.HELD_OUT
    for name, its_rows in (("train", rows[~is_held_out]), ("test", rows[is_held_out])):
        assert main_figures(summary(model)["metrics"][name]) == by_scikit_learn(its_rows, reading)

    # Counts and exposures far beyond training's must not run out of the scales.
    later = policies(300 * mean, seed=1).eval("years = 300 * years")
    evaluated = predict.evaluate(model, files_of(later, **reading), Question()).metrics
    assert main_figures(evaluated) == by_scikit_learn(
        predicted(model, later, **reading)[0], reading
    )


def test_large_counts_without_a_signal_are_measured_exactly():
    """Their deviance is then a tiny difference of large terms."""
    table = policies(1).assign(claims=np.random.default_rng(0).poisson(20_000, 900))
    model = train.fit_scenario(settings_of(**POISSON, regroup=False), owners_of(table)).model
    expected = by_scikit_learn(predicted(model, table)[0], {})["d2"].expected
    assert model.coordinator.scores["train"].d2 == pytest.approx(expected, abs=5e-4)


def test_a_sealed_model_answers_and_is_evaluated_as_the_pooled_one():
    table = policies(2)
    owners = owners_of(table, **WEIGHTED)
    sealed = train.train(settings_of(**POISSON), owners, in_memory).model
    pooled = train.fit_scenario(settings_of(**POISSON), owners).model
    rows, _ = predicted(sealed, table, explain=True, **EXPOSED)
    assert rows.equals(predicted(pooled, table, explain=True, **EXPOSED)[0])
    reasons = rows.filter(regex="^base|^why:")
    assert np.allclose(reasons.sum(axis=1), np.log(rows["prediction"]))
    assert np.allclose(reasons["why:years"], np.log(rows["years"]))

    rates, notes = predicted(sealed, table)
    assert np.allclose(rates["prediction"] * rates["years"], rows["prediction"])
    assert any("the count for an exposure of 1" in note for note in notes)

    files = files_of(table, **WEIGHTED)
    joint, reference = (
        predict.evaluate(model, files, Question(), None, in_memory).metrics
        for model in (sealed, pooled)
    )
    assert joint == reference and joint["psi"] < 0.001
    with pytest.raises(InputError, match="no column 'years' of exposures"):
        predict.evaluate(pooled, files_of(table), Question())


@pytest.mark.parametrize(("years", "claims"), [(365, 1), (1e-200, 1), (1e100, 1e-100)])
def test_the_unit_of_exposure_changes_nothing(years, claims):
    table = policies(0.1).eval(f"claims = {claims} * claims")
    one, other = (
        train.fit_scenario(settings_of(**POISSON), owners_of(rows, **EXPOSED)).model
        for rows in (table, table.eval(f"years = {years} * years"))
    )
    assert one.coordinator.same_tree(other.coordinator)
    assert one.coordinator.scores["train"].d2 == pytest.approx(other.coordinator.scores["train"].d2)


@pytest.mark.parametrize("claims", [0, 7])
def test_a_constant_count_has_no_score(claims):
    table = policies(1, rows=200).assign(claims=claims)
    model = train.fit_scenario(settings_of(**POISSON, folds=2), owners_of(table)).model
    assert model.coordinator.scores["cv"].d2 is None
    assert np.allclose(predicted(model, table)[0]["prediction"], claims, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("claims", -1, "'claims' of ID '5' is negative"),
        ("claims", "many", "needs numbers, and the label 'claims'"),
        ("years", 0, "'years' of ID '5' is missing, zero or negative"),
        ("years", None, "'years' of ID '5' is missing, zero or negative"),
    ],
)
def test_a_bad_cell_gets_one_message(column, cell, message):
    table = policies(1, rows=60)
    table[column] = cell if isinstance(cell, str) else table[column].mask(table["id"] == 5, cell)
    with pytest.raises(InputError, match=message):
        train.fit_scenario(settings_of(**POISSON), owners_of(table, **EXPOSED))


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"learner": "cart"}, 'needs learner = "boost"'),
        ({"task": "classification"}, "not as classes"),
        ({"loss": "auto"}, 'exposure needs loss = "poisson"'),
        ({"protocol": "plain"}, "plain does not serve loss = poisson; use protocol mpc"),
    ],
)
def test_settings_that_cannot_serve_it_are_refused(chosen, message):
    with pytest.raises(InputError, match=message):
        train.fit_scenario(settings_of(**POISSON | chosen), owners_of(policies(1, 60), **EXPOSED))


@pytest.mark.wide
def test_the_commands_name_the_metric(tmp_path):
    data = tmp_path / "policies.csv"
    policies(0.5, rows=500).to_csv(data, index=False)
    reading = "--id", "id", "--label", "claims"
    assert "--loss poisson" in vertree("fit", data, *reading, "--out", tmp_path / "classes").stderr
    flags = "--learner=boost", "--trees=3", "--loss=poisson", "--test-fraction=0.3"
    vertree("split", data, *reading, "--exposure=years", "--owners=2", "--out", tmp_path / "split")
    scenario = tmp_path / "split" / "scenario.toml"
    shown = vertree("run", scenario, *flags, "--out", tmp_path / "run").stdout
    assert "deviance explained is" in shown and "R²" not in shown
    (page,) = (tmp_path / "run").glob("*.html")
    assert "against actual: deviance explained" in page.read_text()
    assert "R²" not in page.read_text()
    assert vertree_json("compare", scenario, *flags, "--try", "max_depth=1,2")["metric"] == "d2"
    scenario.write_text(f'{scenario.read_text()}\n[tree]\nlearner = "boost"\nloss = "poisson"\n')
    assert "whatever their 'years'" in vertree("profile", scenario).stderr
    assert "loss" in one_line_error("compare", scenario, *flags, "--try", "loss=auto,poisson")


def test_partners_allow_exposures_and_the_service_takes_them(tmp_path):
    sites = bank_and_shop(tmp_path, values=True)
    bank = sites.bank.assign(y=sites.spend // 30, years=np.linspace(0.5, 2, 300))
    bank.to_csv(tmp_path / "bank" / "data.csv", index=False)
    sites.configs["bank"]["datasets"]["training"]["exposure"] = "years"
    for name in OWNERS:
        sites.configs[name]["policy"]["allow"] = {"loss": ["poisson"]}
    tree = {"learner": "boost", "loss": "poisson", "trees": 2, "max_depth": 2}
    with Service(sites).owners(), pytest.raises(VertreeError, match=r"allow\.exposure = \[true\]"):
        train_model(sites.coordinator(tree=tree), quiet)
    for name in OWNERS:
        sites.configs[name]["policy"]["allow"] = {"loss": ["poisson"], "exposure": [True]}
    with Service(sites).owners() as service:
        sites.coordinator(tree=tree)
        for command in ("train", "evaluate"):
            printed = vertree("coordinator", command, sites.path("notary")).stdout
            assert "deviance here are for the label scaled to 0–1" in printed
        row = bank.drop(columns=["y", "years"]).to_dict("records")[0]
        with service.coordinator():
            replies = [
                service.ask(asked, explain=True)[1]["predictions"][0]
                for asked in (row | {"years": 1}, {"id": 0, "years": "3"}, {"id": 0})
            ]
            status, refusal = service.ask(row)
    counts = np.array([reply["prediction"] for reply in replies])
    assert np.allclose(counts / counts[0], [1, 3, 0.5])
    assert np.allclose(
        [reply["base"] + sum(reply["why"].values()) for reply in replies], np.log(counts)
    )
    assert status == 422 and "the exposure 'years' must be a number above 0" in str(refusal)


def test_the_estimators_take_exposures_and_directions():
    table = policies(3, rows=400)
    values = table[["age", "late"]]
    chosen = {"trees": 3, "max_depth": 2, "subsample": 0.8, "colsample": 0.9}
    counting = VerticalBoostingRegressor(loss="poisson", monotone={"late": "falling"}, **chosen)
    counting.fit(values, table["claims"], exposure=table["years"])
    grid = pd.DataFrame({"age": 0.0, "late": np.linspace(-2, 2, 9)})
    with pytest.warns(VertreeWarning, match="an exposure of 1"):
        rates = counting.predict(grid)
    assert np.allclose(counting.predict(grid, exposure=2), 2 * rates)
    assert (np.diff(rates) <= 0).all()
    classifying = VerticalBoostingClassifier(monotone={1: "rising"}, **chosen)
    classifying.fit(values, np.where(table["late"] > 0, "b", "a"))
    chances = classifying.predict_proba(grid)[:, 1]
    assert (np.diff(chances) >= 0).all() and chances[-1] > chances[0]
