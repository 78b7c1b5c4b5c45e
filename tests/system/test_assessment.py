"""The figures behind the verdict, held against per-row predictions and against known truths."""

from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import log_loss, r2_score, roc_auc_score

from support import sweep, wide
from support.joins import assert_run_equals_fit
from support.tables import settings_of
from vertree.core.assessment.intervals import Scorecard
from vertree.core.model.predictions import Question
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.render.summary import summary
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.predict import evaluate, predict
from vertree.scenarios.train import fit_scenario, train

CART, BOOST = {"max_depth": 4}, {"learner": "boost", "trees": 8, "max_depth": 3}
each_learner = pytest.mark.parametrize("learner", [CART, BOOST], ids=["cart", "boost"])


def owners(seed, classes=2, partner=1.0, rows=1500, shift=0.0, **reading):
    """A bank with three columns, and a partner with ten, of which the first has this effect."""
    rng = np.random.default_rng(seed)
    ours, theirs = rng.normal(size=(3, rows)), rng.normal(size=(10, rows))
    ours[0] += shift
    signal = ours[0] + 0.5 * ours[1] + partner * theirs[0] + rng.logistic(size=rows)
    cuts = {0: None, 2: [1.0], 3: [-1.0, 1.0]}[classes]
    label = np.array([*"abc"])[np.searchsorted(cuts, signal)] if cuts else 100 + 10 * signal
    ids = {"id": np.arange(rows)}
    bank = ids | {f"own {at}": column for at, column in enumerate(ours)}
    bank |= {"y": label, "late": np.arange(rows) % 3 // 2}
    shop = ids | {f"their {at}": column for at, column in enumerate(theirs)}
    reading = ReadSettings(id="id", label="y", **{"hold_out": {"late": "= 1"}} | reading)
    return [
        OwnerSetup(name="bank", data=pa.table(bank), reading=reading),
        OwnerSetup(name="shop", data=pa.table(shop), reading=ReadSettings(id="id")),
    ]


def files_of(setups):
    return {setup.name: (setup.data, ReadSettings()) for setup in setups}


def held_out_predictions(model, setups):
    """The truth of each held-out row, and its probabilities or value."""
    question = Question(probabilities=bool(model.label.classes))
    found = predict(model, files_of(setups), question, backend=in_memory).predictions
    answers = np.array([*found.probabilities.values()]).T if found.probabilities else found.answers
    is_late = setups[0].data["late"].to_numpy() == 1
    return np.array(setups[0].data["y"])[is_late], np.array(answers)[found.answer_of_row][is_late]


def fitted(setups, **settings):
    return fit_scenario(settings_of(**settings), setups)


@each_learner
@pytest.mark.parametrize("classes", [2, 3])
def test_auc_and_ks_are_those_of_the_per_row_predictions(learner, classes):
    setups = owners(0, classes, rows=600)
    result = train(settings_of(**learner), setups, in_memory)
    truth, chances = held_out_predictions(result.model, setups)
    found = result.metrics["test"]
    # A boosted model is measured on coarse scores.
    near = partial(pytest.approx, abs=0.005 if result.model.is_boosted else 1e-9)
    for name, chance in zip("abc", chances.T, strict=False):
        assert found["classes"][name]["auc"] == near(roc_auc_score(truth == name, chance))
    if classes == 2:
        second = chances[:, 1]
        assert found["auc"] == near(roc_auc_score(truth, second))
        expected = ks_2samp(second[truth == "a"], second[truth == "b"], method="asymp").statistic
        assert found["ks"] == pytest.approx(expected, abs=0.005 if result.model.is_boosted else 0)


@each_learner
@pytest.mark.parametrize("protocol", ["mpc", wide("plain"), wide("paillier"), "shuffle"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_every_protocol_assesses_as_fit_does(protocol, learner, classes, tmp_path):
    if protocol == "shuffle" and learner is BOOST:
        learner = CART | {"prune": "cost_complexity"}
    setups = owners(1, classes, rows=240)
    setups[1].data = setups[1].data.select(range(3)).slice(30)
    small = learner | {"max_depth": 2} | ({"trees": 2} if learner is BOOST else {})
    join = "left" if classes == 3 else "inner"
    result = assert_run_equals_fit(setups, tmp_path, **small, protocol=protocol, folds=2, join=join)
    found = result.as_json()["assessment"]
    assert found["test"]["lift"]["low"] < found["test"]["lift"]["high"]
    assert [len(found[name]["folds"]) for name in ("test", "cv")] == [0, 2]


@pytest.mark.parametrize(
    ("learner", "classes"), sweep(product([CART, BOOST], [0, 2]), quick=[(CART, 2)])
)
def test_noise_is_told_from_signal(learner, classes):
    claims, fractions = {}, []
    for effect in (0.0, 1.5):
        found = [fitted(owners(seed, classes, effect), **learner).as_json() for seed in range(40)]
        claims[effect] = sum(facts["assessment"]["test"]["lift"]["low"] > 0 for facts in found)
        fractions.append(np.mean([facts["importance"]["owners"]["shop"] for facts in found]))
    assert claims[0.0] <= 4 and claims[1.5] >= 36
    assert fractions[0] < 0.05 and fractions[1] > 0.4


@pytest.mark.parametrize("classes", [wide(0), 2, wide(3)])
def test_an_interval_is_as_wide_as_a_bootstrap_of_the_rows_makes_it(classes):
    metric = {
        0: r2_score,
        2: lambda truth, said: roc_auc_score(truth, said[:, 1]),
        3: lambda truth, said: np.mean(np.array([*"abc"])[said.argmax(axis=1)] == truth),
    }[classes]
    ratios, rng = [], np.random.default_rng(0)
    for seed in range(4):
        setups = owners(seed, classes, partner=0.5)
        result, alone = fitted(setups, **BOOST), fitted(setups[:1], **BOOST)
        truth, joint = held_out_predictions(result.model, setups)
        said_alone = held_out_predictions(alone.model, setups[:1])[1]
        draws = rng.integers(0, len(truth), (100, len(truth)))
        scores = np.array(
            [[metric(truth[at], said[at]) for said in (joint, said_alone)] for at in draws]
        )
        found = result.as_json()["assessment"]["test"]
        lift = metric(truth, joint) - metric(truth, said_alone)
        assert found["lift"]["value"] == pytest.approx(
            lift, rel=0.01, abs=0.005 if classes == 2 else 1e-4
        )
        spreads = {"joint": scores[:, 0].std(), "lift": (scores[:, 0] - scores[:, 1]).std()}
        ratios.append(
            [(found[key]["high"] - found[key]["low"]) / 4 / spreads[key] for key in spreads]
        )
    assert np.mean(ratios, axis=0) == pytest.approx([1, 1], abs=0.3)


def test_folds_find_no_lift_in_noise_beside_a_label_owner_without_columns():
    claims = 0
    for seed in range(40):
        bank, shop = owners(seed, partner=0, rows=300, hold_out={})
        bank.data = bank.data.select(["id", "y"])
        claims += fitted([bank, shop], folds=10, max_depth=2).verdict["finding"] == "lift"
    assert claims <= 4


def test_a_near_perfect_auc_from_few_positives_is_not_called_certain():
    card = Scorecard(0.999, (0.999,), (0.999,) * 19 + (1.0,), rows=10)
    assert card.estimate("auc").low == 0.7 and card.estimate("auc").high < 1


def test_no_subsample_is_small_enough_to_show_a_target():
    (bank,) = owners(0, classes=0, rows=105)[:1]
    sampler = Dataset.read(bank.data, settings_of(), bank.reading, "bank").sampler
    held_out = sampler.subsamples(Fold())[sampler.uses(Fold()) == Use.HELD_OUT]
    assert np.bincount(held_out).tolist() == [5] * 7


def test_a_held_out_outlier_counts_in_full_and_spoils_no_other_band(tmp_path):
    bank, shop = owners(0, classes=0, rows=300)
    labels = bank.data["y"].to_numpy().copy()
    labels[2] = 10**6
    bank.data = bank.data.drop_columns("y").append_column("y", pa.array(labels))
    result = assert_run_equals_fit([bank, shop], tmp_path, **BOOST | {"trees": 3})
    truth, said = held_out_predictions(result.model, [bank, shop])
    assert result.metrics["test"]["mae"] == pytest.approx(np.abs(truth - said).mean())
    bands = result.assessment["test"]["bands"]
    assert len({band["predicted"] for band in bands}) == len(bands) > 2


def test_one_class_can_be_boosted(tmp_path):
    bank, shop = owners(0, rows=90)
    bank.data = bank.data.drop_columns("y").append_column("y", pa.array(["a"] * 90))
    result = assert_run_equals_fit([bank, shop], tmp_path, **BOOST | {"trees": 2})
    assert result.metrics["test"]["accuracy"] == 1


def test_few_rows_of_a_class_give_no_interval():
    found = fitted(owners(0, rows=60)).as_json()["assessment"]["test"]
    assert found["joint"]["value"] and found["joint"]["low"] is found["lift"]["low"] is None


@each_learner
@pytest.mark.parametrize(("classes", "positive"), [(0, None), (2, "a"), (2, "b")])
def test_bands_are_the_held_out_rows_by_prediction(learner, classes, positive):
    setups = owners(2, classes, positive=positive)
    result = fitted(setups, **learner)
    truth, said = held_out_predictions(result.model, setups)
    if classes:
        truth, said = truth == positive, said[:, "ab".index(positive)]
    bands, order = result.as_json()["assessment"]["test"]["bands"], np.argsort(said)
    ends = np.cumsum([round(band["share"] * len(said)) for band in bands])
    assert len(bands) > 5 and ends[-1] == len(said)
    for band, rows in zip(bands, np.split(order, ends[:-1]), strict=True):
        expected = said[rows].mean(), truth[rows].mean()
        assert (band["predicted"], band["actual"]) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("classes", [0, 2])
def test_the_learning_curve_is_the_loss_that_the_first_trees_save(classes):
    setups, losses = owners(3, classes), []
    for trees in (1, 8):
        result = fitted(setups, **BOOST | {"trees": trees})
        truth, said = held_out_predictions(result.model, setups)
        losses.append(log_loss(truth, said) if classes else np.mean((truth - said) ** 2))
    curve = result.as_json()["assessment"]["test"]["learning_curve"]
    assert curve["held_out"][8] - curve["held_out"][1] == pytest.approx(-np.diff(losses), rel=0.05)
    assert len(curve["train"]) == 9 and curve["train"][8] > curve["held_out"][8]


def test_importance_says_when_no_rows_were_held_out():
    assert fitted(owners(0)).as_json()["importance"]["rows"] == "test"
    found = fitted(owners(0, hold_out={})).as_json()
    assert found["importance"]["rows"] == "train" and not found["assessment"]


@each_learner
def test_the_label_owners_part_has_rounded_figures_and_only_totals_of_partners(learner):
    result = fitted(owners(4, rows=24_000), **learner)
    whole, part = result.as_json(), summary(Model(None, {"bank": result.model.owners["bank"]}))
    thin, full = (found["assessment"]["test"].pop("learning_curve") for found in (part, whole))
    assert part["told"]["withheld"] == []
    coarse, exact = (found["assessment"]["test"] for found in (part, whole))
    names = ("joint", "alone", "lift")
    pairs = [(coarse[name], exact[name]) for name in names]
    for told, measured in (*pairs, *zip(coarse["bands"], exact["bands"], strict=True)):
        assert told == pytest.approx(measured, abs=0.00051)
    assert thin["held_out"][4] == full["held_out"][4] and thin["train"][4] == full["train"][4]
    assert thin["held_out"][3] == pytest.approx(np.mean(full["held_out"][2:5:2]), rel=0.01)
    assert part["metrics"]["test"]["auc"] == float(f"{whole['metrics']['test']['auc']:.3g}")
    assert {entry["owner"] for entry in part["importance"]["columns"]} == {"bank"}
    assert part["importance"]["owners"] == pytest.approx(whole["importance"]["owners"], abs=0.005)


@each_learner
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_psi_tells_a_shifted_file_from_a_like_one(learner, classes):
    setups = owners(5, classes, hold_out={})
    model = fitted(setups, **learner).model
    same, like, shifted = (
        evaluate(model, files_of(later), Question()).metrics["psi"]
        for later in (setups, owners(6, classes), owners(6, classes, shift=1.5))
    )
    assert same < min(5e-4, like) and like < 0.05 and shifted > 0.25


@each_learner
def test_a_cross_validation_has_one_auc_which_ranks_rows_within_their_folds(learner):
    found = fitted(owners(7, rows=300, hold_out={}), **learner, folds=5)
    assert found.metrics["cv"]["auc"] == pytest.approx(
        found.assessment["cv"]["joint"]["value"], abs=5e-4
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_folds_that_each_predict_a_constant_are_no_better_or_worse_than_chance(classes):
    setups = owners(7, classes, rows=100, hold_out={})
    found = fitted(setups, min_leaf=100, folds=5).metrics["cv"]
    assert {scores["auc"] for scores in found["classes"].values()} == {0.5}
    assert found["ks"] == (0 if classes == 2 else None)
