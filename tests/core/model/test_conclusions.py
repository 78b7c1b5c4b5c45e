"""The label owner is told the verdict, and further figures only as the rows grow."""

from functools import cache

import numpy as np
import pytest

from support.tables import numbers, settings_of, setups
from vertree.core.model.conclusions import coarse_metrics
from vertree.core.model.parts import OwnerPart
from vertree.core.model.storage import Model
from vertree.core.render.summary import summary
from vertree.core.render.verdict import verdict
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
        assert assessment[estimate] == {key: float(f"{exact[key]:.2g}") for key in exact}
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


def test_an_evaluation_is_as_coarse():
    few, many = (coarse_metrics(trained(rows).coordinator.scores["train"]) for rows in (503, 6000))
    assert few.auc == round(few.auc, 2) and few.accuracy is None and not few.confusion
    assert many.auc == round(many.auc, 3) and many.ks and many.correct is None
    assert [rows % 10 for *_, rows in many.confusion] == [0] * 4
