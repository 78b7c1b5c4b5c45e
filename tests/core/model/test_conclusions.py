"""The label owner is told the verdict, and further figures only as the rows grow."""

from dataclasses import astuple, replace
from functools import cache

import numpy as np
import pytest

from support.tables import numbers, settings_of, setups
from vertree.core.assessment.bands import Band
from vertree.core.assessment.intervals import Estimate
from vertree.core.model.conclusions import coarse_metrics, conclusions_of, verdict_of
from vertree.core.model.parts import OwnerPart
from vertree.core.model.storage import Model
from vertree.core.render.summary import summary
from vertree.core.render.verdict import finding_of, verdict
from vertree.core.tree.metrics import RegressionMetrics, gini_of
from vertree.scenarios.reports.model_report import stored_page
from vertree.scenarios.train import fit_scenario

each_task = pytest.mark.parametrize("classes", [0, 2, 4])


@cache
def trained(rows, classes=2, **settings):
    chance = np.random.default_rng(0)
    values = chance.normal(size=(rows, 4))
    signal = values[:, 0] + 2 * values[:, 2] + chance.normal(size=rows)
    label = np.searchsorted(np.linspace(-2, 2, classes + 1)[1:-1], signal) if classes else signal
    chosen = settings_of(**{"test_fraction": 0.25, "max_depth": 5} | settings)
    return fit_scenario(chosen, setups(numbers(values, label), 2)).model


def told(model):
    """Return the label owner's part alone, as it would be read from its file."""
    part = OwnerPart.model_validate_json(model.owners["owner1"].model_dump_json())
    return Model(None, {"owner1": part})


@each_task
def test_a_small_job_gives_the_verdict_alone(classes):
    model = trained(503, classes)
    whole = summary(model)
    part = summary(told(model))
    assessment = part["assessment"]["test"]
    assert verdict(part, False)["finding"] == verdict(whole, False)["finding"] == "lift"
    for estimate in ("joint", "alone", "lift"):
        exact = whole["assessment"]["test"][estimate]
        assert assessment[estimate] == {key: round(exact[key], 2) for key in exact}
    for name, metrics in (*part["metrics"].items(), *part["label_owner_alone"].items()):
        figures = {key for key, value in metrics.items() if value and key != "rows"}
        assert figures == (set() if name == "train" else {assessment["metric"]})
        assert metrics["rows"] % 10 == 0
    curve = assessment["learning_curve"]
    assert not (assessment["bands"] or curve["held_out"] or part["importance"]["columns"])
    assert whole["label_owner_alone"]["test"]["rows"] == whole["metrics"]["test"]["rows"]


@each_task
@pytest.mark.parametrize("rows", [503, 2000, 6000, 40_000])
def test_the_report_reads_at_every_size_and_says_what_it_lacks(rows, classes):
    part = told(trained(rows, classes))
    page = stored_page(part)
    assert "The lift is" in page and "No column helped" not in page
    assert ("Left out" in page) == bool(part.label.conclusions.withheld) == (rows < 40_000)
    assert part.label.conclusions.digits == (3 if rows > 4000 else 2)


@pytest.mark.parametrize("settings", [{"test_fraction": 0}, {"test_fraction": 0, "folds": 3}])
@pytest.mark.parametrize("rows", [503, 6000])
def test_the_report_reads_without_a_test_set(rows, settings):
    page = stored_page(told(trained(rows, **settings)))
    assert ("The lift is" in page) == ("folds" in settings)
    assert "on about " in page


def test_a_large_job_has_its_plots_and_its_table_of_classes():
    page = stored_page(told(trained(10_000)))
    assert "ROC" in page and "Learning curve" in page and "as 1" in page


def test_bands_are_merged_to_fit_the_rows():
    model = trained(10_000)
    whole, part = (summary(parts)["assessment"]["test"]["bands"] for parts in (model, told(model)))
    assert 5 <= len(part) < len(whole)
    for key in ("predicted", "actual"):
        means = [sum(band["share"] * band[key] for band in bands) for bands in (part, whole)]
        assert means[0] == pytest.approx(means[1], abs=0.002)


def with_assessment(whole, **changes):
    assessed = replace(whole.diagnostics.assessments["test"], **changes)
    diagnostics = replace(whole.diagnostics, assessments={"test": assessed})
    return whole.model_copy(update={"diagnostics": diagnostics})


def floats_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [figure for inner in value for figure in floats_in(inner)]
    return [value] if isinstance(value, float) else []


@each_task
def test_before_approval_a_large_job_gives_the_verdict_alone(classes):
    conclusions = verdict_of(trained(40_000, classes).coordinator)
    assessed = conclusions.diagnostics.assessments["test"]
    expected = {assessed.joint.value, assessed.alone.value, *astuple(assessed.lift)}
    assert set(floats_in(conclusions.model_dump())) == expected


def test_no_figure_has_more_digits_than_is_said_even_if_predictions_lie_close():
    bands = tuple(Band(0.2, 1e-8 * place, 0.123456789) for place in range(5))
    whole = with_assessment(trained(40_000, 0).coordinator, bands=bands)
    conclusions = conclusions_of(whole, with_profile=False)
    assert conclusions.diagnostics.assessments["test"].bands[0].actual == 0.123
    assert all(figure == float(f"{figure:.3g}") for figure in floats_in(conclusions.model_dump()))


@pytest.mark.parametrize(
    ("lift", "coarse"),
    [
        ((2e-9, 1e-9, 3e-9), (0.01, 0.01, 0.01)),
        ((-2e-9, -3e-9, -1e-9), (-0.01, -0.01, -0.01)),
        ((1e-9, -1e-9, 3e-9), (0, 0, 0)),
        ((5e6, -1e3, 1e7), (2, -2, 2)),
    ],
)
def test_a_lift_has_fixed_decimals_and_a_range_and_keeps_its_finding(lift, coarse):
    whole = with_assessment(trained(503, 0).coordinator, lift=Estimate(*lift))
    rounded = verdict_of(whole).diagnostics.assessments["test"].lift
    assert astuple(rounded) == coarse
    assert finding_of(vars(rounded)) == finding_of(vars(Estimate(*lift)))


@pytest.mark.parametrize(("r2", "coarse"), [(1.24e-9, "0.0"), (-1.24e-9, "0.0"), (-4321.0, "-1.0")])
def test_an_evaluations_score_is_not_magnified_near_zero_or_far_from_it(r2, coarse):
    metrics = coarse_metrics(RegressionMetrics(2004, r2, 0.1, 0.2, False, psi=1.5e-7))
    assert str(metrics.r2) == coarse
    assert (metrics.rows, metrics.mae, metrics.rmse, metrics.psi) == (2000, None, None, 0)


@pytest.mark.parametrize(("rows", "decimals"), [(503, 2), (6000, 3)])
def test_an_evaluation_gives_only_its_main_metric_at_any_size(rows, decimals):
    exact = trained(rows).coordinator.scores["train"]
    given = {key: value for key, value in vars(coarse_metrics(exact)).items() if value}
    assert given == {"rows": round(exact.rows, -1), "auc": round(exact.auc, decimals)}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("rows", [503, 2000, 6000, 10_000, 40_000])
def test_a_validators_figures_are_told_only_if_they_are_paid_for(rows, classes):
    model = trained(rows, classes)
    conclusions = conclusions_of(model.coordinator, with_profile=False)
    assessed = conclusions.diagnostics.assessments["test"]
    metrics = [conclusions.scores["test"], conclusions.diagnostics.alone["test"]]
    figures = {
        "losses": floats_in([(found.brier, found.log_loss) for found in metrics]),
        "overlaps": conclusions.overlaps,
        "alone_bands": assessed.alone_bands or classes > 2,
    }
    assert {name for name in figures if not figures[name]} == figures.keys() & conclusions.withheld
    assert not assessed.deciles
    assert all(found.gini in (None, gini_of(found.auc)) for found in metrics)
    assert len(summary(told(model))["assessment"]["test"]["deciles"]) <= len(assessed.bands)
