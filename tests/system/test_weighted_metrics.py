"""Row weights in metrics, bands, intervals and PSI, held against scikit-learn and known truths."""

from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit, logit
from sklearn import metrics as sk

from support import one_line_error, sweep, vertree, wide
from support.joins import assert_run_equals_fit
from support.sites import Sites
from support.tables import settings_of
from vertree.core.assessment.intervals import Scorecard
from vertree.core.assessment.tallies import coarse_scores
from vertree.core.assessment.weights import COARSE_BITS, RowWeights
from vertree.core.crypto.masked.values import Masked
from vertree.core.errors import InputError
from vertree.core.model.conclusions import conclusions_of, verdict_of
from vertree.core.model.predictions import Question
from vertree.core.model.storage import Model, load_model
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.table import Table, row_numbers
from vertree.core.tree.gradients import ONE
from vertree.core.tree.metrics import WeightedClassMetrics
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.predict import evaluate, predict
from vertree.scenarios.train import fit_scenario, train

CART = {"max_depth": 4}
BOOST = {"learner": "boost", "trees": 8, "max_depth": 3}
LEARNERS = {"cart": CART, "boost": BOOST}
WEIGHTS = {
    "counts": lambda rng, is_high: np.where(is_high, 1.0, 5.0),
    "amounts": lambda rng, is_high: rng.lognormal(7 - is_high, 1).round(2),
    "heavy tail": lambda rng, is_high: 1 + rng.pareto(1.5, len(is_high)),
}
each_learner = pytest.mark.parametrize("learner", LEARNERS)


def owners(seed, classes=2, weights="amounts", partner=1.0, rows=1500):
    """A bank with weights that holds every third row out, and a partner with this effect."""
    rng = np.random.default_rng(seed)
    ours, theirs = rng.normal(size=(2, 2, rows))
    signal = ours[0] + 0.5 * ours[1] + partner * theirs[0] + rng.logistic(size=rows)
    cuts = {0: None, 2: [1.0], 3: [-1.0, 1.0]}[classes]
    bank = {"id": np.arange(rows), "age": ours[0], "debt": ours[1]}
    bank["y"] = np.array([*"abc"])[np.searchsorted(cuts, signal)] if cuts else 100 + 10 * signal
    bank |= {"late": np.arange(rows) % 3 // 2, "w": WEIGHTS[weights](rng, signal > 1)}
    shop = {"id": np.arange(rows), "visits": theirs[0], "spend": theirs[1]}
    reading = ReadSettings(id="id", label="y", weight="w", hold_out={"late": "= 1"}, ignore="late")
    return [
        OwnerSetup(name="bank", data=pa.table(bank), reading=reading),
        OwnerSetup(name="shop", data=pa.table(shop), reading=ReadSettings(id="id")),
    ]


def files_of(setups, **reading):
    return {
        setup.name: (setup.data, ReadSettings(**reading if setup.reading.label else {}))
        for setup in setups
    }


def fitted(setups, learner, **settings):
    return fit_scenario(settings_of(**LEARNERS[learner] | settings), setups)


def with_column(setup, name, values):
    data = setup.data.drop_columns(name)
    data = data if values is None else data.append_column(name, pa.array(values))
    return setup.model_copy(update={"data": data})


def predictions_of(model, setups):
    """Each row's (classes,) probabilities, or its value."""
    question = Question(probabilities=bool(model.label.classes))
    found = predict(model, files_of(setups), question).predictions
    answers = np.array([*found.probabilities.values()]).T if found.probabilities else found.answers
    return np.array(answers)[found.answer_of_row]


def in_steps(probabilities, hidden_bits):
    """Move (rows, 2) probabilities to the middles of the steps on which boosting is measured."""
    scores = np.rint(logit(probabilities[:, 1]) * ONE).astype(int)
    second = expit(coarse_scores(scores >> hidden_bits, hidden_bits) / ONE)
    return np.stack([1 - second, second], axis=1)


def expected_metrics(truth, said, weights):
    by = {"sample_weight": weights}
    if said.ndim == 1:
        return {
            "r2": sk.r2_score(truth, said, **by),
            "mae": sk.mean_absolute_error(truth, said, **by),
            "rmse": sk.root_mean_squared_error(truth, said, **by),
        }
    names = np.array([*"abc"])[: said.shape[1]]
    verdicts = names[said.argmax(axis=1)]
    one_hot = truth[:, None] == names
    expected = {
        "accuracy": sk.accuracy_score(truth, verdicts, **by),
        "kappa": sk.cohen_kappa_score(truth, verdicts, **by),
        "mae": sk.mean_absolute_error(one_hot, said, **by),
        "rmse": sk.mean_squared_error(one_hot, said, **by) ** 0.5,
    }
    if len(names) == 2:
        false_rates, true_rates, _ = sk.roc_curve(one_hot[:, 1], said[:, 1], **by)
        expected["auc"] = sk.roc_auc_score(one_hot[:, 1], said[:, 1], **by)
        expected["ks"] = np.abs(true_rates - false_rates).max()
    return expected


@each_learner
@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("weights", ["counts", "amounts"])
def test_metrics_are_scikit_learns(learner, classes, weights):
    setups = owners(0, classes, weights)
    extra = {"class_weight": "balanced"} if classes == 3 else {}
    result = fitted(setups, learner, **extra)
    truth, late, by_row = (np.array(setups[0].data[name]) for name in ("y", "late", "w"))
    said = predictions_of(result.model, setups)
    measured = result.metrics | {
        "later": evaluate(result.model, files_of(setups), Question()).metrics
    }
    for name, rows in {"train": late == 0, "test": late == 1, "later": late >= 0}.items():
        found = measured[name]
        assert found["rows"] == rows.sum()
        tolerance = 5e-4 if classes and weights == "amounts" else 1e-5
        measured_by = said[rows]
        if learner == "boost" and classes == 2 and name != "train":
            measured_by = in_steps(measured_by, result.model.label.boosting.hidden_bits)
        elif learner == "boost" and classes:
            tolerance = 0.005  # These are measured on steps of score too.
        for key, value in expected_metrics(truth[rows], measured_by, by_row[rows]).items():
            if found[key] is not None or (name, learner) != ("train", "boost"):
                assert found[key] == pytest.approx(value, abs=tolerance), (name, key)
        if classes:
            verdicts = np.array([*"abc"])[said[rows].argmax(axis=1)]
            assert found["correct"] == (verdicts == truth[rows]).sum()
            expected = sk.precision_recall_fscore_support(
                truth[rows], verdicts, sample_weight=by_row[rows], zero_division=0
            )
            for key, by_class in zip(("precision", "recall"), expected, strict=False):
                figures = [scores[key] or 0 for scores in found["classes"].values()]
                assert figures == pytest.approx(by_class, abs=1e-3)
    headline = result.assessment["test"]
    assert headline["joint"]["value"] == pytest.approx(
        result.metrics["test"][headline["metric"]], abs=5e-4
    )


def test_the_weighted_confusion_is_scikit_learns_and_is_stored(tmp_path):
    setups = owners(0, 3, "counts")
    fitted(setups, "cart").model.save(tmp_path)
    model = load_model(tmp_path)
    truth, late, weights = (np.array(setups[0].data[name]) for name in ("y", "late", "w"))
    verdicts = np.array([*"abc"])[predictions_of(model, setups).argmax(axis=1)]
    rows = late == 1
    expected = sk.confusion_matrix(
        truth[rows], verdicts[rows], sample_weight=weights[rows] / weights[rows].mean()
    )
    cells = model.coordinator.scores["test"].weighted_confusion
    assert {cell[:2]: cell[2] for cell in cells} == pytest.approx(
        {place: weight for place, weight in np.ndenumerate(expected) if weight}
    )


def test_the_label_owner_is_told_the_weighted_confusion_in_tens_and_only_once_approved():
    part = fitted(owners(0, rows=9000), "cart").model.coordinator
    assert not isinstance(verdict_of(part).scores["test"], WeightedClassMetrics)
    cells = conclusions_of(part, with_profile=False).scores["test"].weighted_confusion
    assert [weight % 10 for _, _, weight in cells] == [0] * 4


@each_learner
@pytest.mark.parametrize("classes", [0, 2])
def test_the_label_owner_alone_is_weighted_too(learner, classes):
    setups = owners(1, classes)
    alone = fitted(setups, learner).assessment["test"]["alone"]
    assert alone == fitted(setups[:1], learner).assessment["test"]["joint"]


@pytest.mark.parametrize(
    ("protocol", "learner", "classes"),
    sweep(
        product(["mpc", "plain", "paillier"], LEARNERS, [0, 2, 3]),
        quick=[("mpc", "boost", 0), ("mpc", "boost", 2), ("mpc", "cart", 3), ("plain", "cart", 2)],
    ),
)
def test_every_protocol_weighs_as_fit_does(protocol, learner, classes, tmp_path):
    setups = owners(2, classes, rows=240)
    setups[1].data = setups[1].data.slice(30)
    small = LEARNERS[learner] | {"max_depth": 2} | ({"trees": 2} if learner == "boost" else {})
    join = "left" if classes == 3 else "inner"
    result = assert_run_equals_fit(setups, tmp_path, **small, protocol=protocol, folds=2, join=join)
    assert result.model.coordinator.diagnostics.profile.is_weighted


@each_learner
@pytest.mark.parametrize("classes", [0, 2])
def test_bands_go_by_weight(learner, classes):
    setups = owners(3, classes, "counts", rows=4500)
    result = fitted(setups, learner, **({"trees": 40} if learner == "boost" else {}))
    bands = pd.DataFrame(result.assessment["test"]["bands"])
    held_out = setups[0].data.to_pandas().query("late == 1")
    truth = held_out.y == "b" if classes else held_out.y
    scale = truth.std()
    assert bands.share.sum() == pytest.approx(1, abs=0.005)
    assert np.average(bands.actual, weights=bands.share) == pytest.approx(
        np.average(truth, weights=held_out.w), abs=0.01 * scale
    )
    assert abs(np.average(bands.actual - bands.predicted, weights=bands.share)) < 0.1 * scale


def test_a_band_of_heavy_rows_still_has_twenty_of_them():
    bank, shop = owners(3, rows=600)
    bank = with_column(bank, "w", np.where(np.arange(600) % 100 == 2, 1e4, 1.0))
    assert 1 <= len(fitted([bank, shop], "boost").assessment["test"]["bands"]) <= 2


@each_learner
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_psi_finds_no_drift_between_a_sample_and_its_population(learner, classes):
    bank, shop = owners(4, classes, "counts", rows=9000)
    is_sampled = np.random.default_rng(0).random(9000) < 1 / bank.data["w"].to_numpy()
    sample = bank.model_copy(update={"data": bank.data.filter(is_sampled)})
    model = fitted([sample, shop], learner).model

    def psi(later):
        return evaluate(model, files_of([later, shop]), Question()).metrics["psi"]

    assert max(psi(with_column(bank, "w", None)), psi(sample)) < 0.03
    assert psi(with_column(sample, "w", None)) > 0.1


@pytest.mark.parametrize(
    ("learner", "classes", "weights"),
    sweep(product(LEARNERS, [0, 2, 3], WEIGHTS), quick=[("cart", 2, "amounts")]),
)
def test_noise_is_told_from_signal(learner, classes, weights):
    def claims(effect):
        results = (
            fitted(owners(seed, classes, weights, effect, rows=3000), learner) for seed in range(40)
        )
        return sum(result.assessment["test"]["lift"]["low"] > 0 for result in results)

    # Weights of infinite variance leave few rows that matter, so the signal must be stronger.
    assert claims(0.0) <= 4 and claims(5.0 if weights == "heavy tail" else 2.5) >= 36


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_one_row_that_outweighs_the_others_gives_no_lift(classes):
    bank, shop = owners(5, classes, partner=3.0)
    for heavy in range(2, 20, 3):
        aimed = with_column(bank, "w", np.where(np.arange(1500) == heavy, 1e6, 1.0))
        assert fitted([aimed, shop], "cart").assessment["test"]["lift"]["low"] <= 0


def test_few_subsamples_that_matter_widen_an_interval():
    without = (0.79, 0.81) * 10
    even, uneven = (Scorecard(0.8, (0.8,), without, 500, freedom) for freedom in (None, 2))
    assert uneven.estimate("r2").low - 0.8 < 1.9 * (even.estimate("r2").low - 0.8)


def row_weights(values):
    table = Table("t", row_numbers(len(values)), (), (), weights=np.array(values, float))
    return RowWeights.of_later(table, np.arange(len(values)))


def test_a_coarse_weight_has_few_bits_no_unit_and_no_bias():
    amounts = np.random.default_rng(0).lognormal(7, 2, 5000).round(2)
    coarse = row_weights(amounts).coarse
    assert (coarse // (coarse & -coarse)).max() < 2**COARSE_BITS
    assert coarse / coarse.max() == pytest.approx(amounts / amounts.max(), rel=2 / 2**COARSE_BITS)
    assert (coarse == row_weights(amounts * 100).coarse).all()
    heavy, *light = row_weights([1000.0] + [5.3] * 20_000).coarse
    assert np.mean(light) / heavy == pytest.approx(0.0053, rel=2e-4)
    assert row_weights([0.5, 1.5, 50]).coarse.tolist() == [1, 3, 100]


@each_learner
def test_the_coordinator_sees_listed_rows_with_coarse_weights_only(monkeypatch, learner):
    lists = []
    reveal = Masked.reveal_unordered

    def recording(masked, what):
        shown = reveal(masked, what)
        if shown.is_here and shown.value.ndim == 2:
            lists.append(shown.value)
        return shown

    monkeypatch.setattr(Masked, "reveal_unordered", recording)
    small = LEARNERS[learner] | {"max_depth": 2} | ({"trees": 1} if learner == "boost" else {})
    train(settings_of(**small, protocol="mpc"), owners(7, rows=150), in_memory)
    assert len(lists) == 2  # One is for the joint model, and one for the label owner's.
    for rows in lists:
        weights = rows[rows[:, -1] != 0, -1]
        assert len(weights) == 50  # Only the held-out rows have one.
        assert (weights // (weights & -weights)).max() < 2**COARSE_BITS


@pytest.fixture(scope="module")
def trained():
    setups = owners(6, rows=300)
    return fitted(setups, "cart").model, *setups


def test_evaluate_says_whether_rows_have_weights(trained):
    model, bank, shop = trained
    weighted, plain, equal = (
        evaluate(model, files_of([with_column(bank, "w", weights), shop]), Question())
        for weights in (bank.data["w"], None, np.full(300, 0.3))
    )
    assert "has weights" in weighted.notes[0] and "rows count equally" in plain.notes[0]
    assert weighted.metrics["auc"] != plain.metrics["auc"] == equal.metrics["auc"]


def test_evaluate_leaves_out_rows_of_no_weight_and_refuses_bad_weights(trained):
    model, bank, shop = trained

    def evaluated(weights, **reading):
        files = files_of([with_column(bank, "w", weights), shop], **reading)
        return evaluate(model, files, Question()).metrics

    assert evaluated(np.arange(300) % 3)["rows"] == 200
    for weights, message in [
        ([-1.0] + [1.0] * 299, "missing or negative"),
        ([None] + [1.0] * 299, "missing or negative"),
        ([0] * 300, "weight above zero"),
        (["heavy"] * 300, "not numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluated(weights)
    with pytest.raises(InputError, match="no column 'mass'"):
        evaluated(None, weight="mass")


def test_a_model_with_an_unweighted_profile_is_evaluated_without_weights(trained):
    model, bank, shop = trained
    stored = model.owners["bank"].model_dump()
    del stored["label"]["conclusions"]["diagnostics"]["profile"]["is_weighted"]
    part = type(model.owners["bank"]).model_validate(stored)
    older = Model(model.coordinator, model.owners | {"bank": part})
    found = evaluate(older, files_of([bank, shop]), Question())
    plain = evaluate(model, files_of([with_column(bank, "w", None), shop]), Question())
    assert found.metrics == plain.metrics and "older model" in found.notes[0]


@pytest.mark.parametrize("protocol", ["mpc", wide("plain"), wide("shuffle")])
def test_a_weighted_evaluation_needs_the_partners_consent(tmp_path, protocol):
    sites = Sites(tmp_path)
    with sites.serving():
        sites.coordinator(protocol=protocol, tree={"max_depth": 2})
        config = sites.path("notary")
        vertree("coordinator", "train", config)
        bank = pd.read_csv(tmp_path / "bank/data.csv", dtype=str)
        bank.assign(w=1 + bank.index % 3).to_csv(tmp_path / "bank/data.csv", index=False)
        sites.configs["bank"]["datasets"]["training"]["weight"] = "w"
        sites.write("bank")
        assert "allow.weight" in one_line_error("coordinator", "evaluate", config)
        sites.configs["shop"]["policy"]["allow"] = {"weight": [True]}
        sites.write("shop")
        vertree("coordinator", "evaluate", config)
