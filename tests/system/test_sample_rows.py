"""`sample_rows`: a job on a weighted sample stands for the label owner's whole file."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import logit

from support import one_line_error, vertree_json
from support.sites import Sites
from support.tables import assert_same, settings_of
from vertree import VerticalBoostingClassifier, VertreeWarning
from vertree.core.crypto.masked.rings import WORD32
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.crypto.secret import Secret
from vertree.core.errors import InputError, RefusalError
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.digest import digest_of
from vertree.core.prepare.folds import Fold, Use
from vertree.core.prepare.guards import Guards
from vertree.core.prepare.labels import NumberLabels
from vertree.core.prepare.scores import has_small_weights
from vertree.core.protocols.mpc.boosting import MaskedBooster
from vertree.core.protocols.mpc.sizes import LabelFacts, Sizes
from vertree.core.render.summary import summary
from vertree.core.settings.reading import ReadSettings
from vertree.core.tree.gradients import ONE
from vertree.core.tree.layout import ColumnLayout
from vertree.parties.policy import Policy
from vertree.parties.site import LabelUse
from vertree.scenarios import inquiries
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.predict import predict
from vertree.scenarios.reports.validation import origin
from vertree.scenarios.train import fit_scenario, train

ROWS = 20_000
SAMPLE = 2000
WIDE = pytest.mark.wide
BOOST = {"learner": "boost", "trees": 3, "max_depth": 2}


def tables(label="rare", rows=ROWS, seed=0):
    """A bank, whose `y` is rarely other than 0 unless it is an amount, and a shop."""
    rng = np.random.default_rng(seed)
    debt, spend = rng.normal(size=(2, rows))
    risk = debt + spend + rng.logistic(size=rows)
    labels = {
        "rare": (risk > 5) * 1,
        "three": np.searchsorted([3, 5.5], risk),
        "count": rng.poisson(np.exp(debt + spend - 4)),
        "amount": 100 + risk,
    }
    ids = np.arange(rows)
    bank = {"id": ids, "debt": debt, "y": labels[label], "home": ids // 3}
    bank |= {"w": rng.lognormal(size=rows), "late": ids % 4 // 3}
    return pa.table(bank), pa.table({"id": ids, "spend": spend})


def reading_of(**reading):
    return ReadSettings(id="id", label="y", ignore=("home", "w", "late"), **reading)


def owners(bank, shop, **reading):
    return [
        OwnerSetup(name="bank", data=bank, reading=reading_of(**reading)),
        OwnerSetup(name="shop", data=shop, reading=ReadSettings(id="id")),
    ]


def sampled(bank, settings=None, guards=None, **reading):
    chosen = settings_of(**{"sample_rows": SAMPLE} | (settings or {}))
    return Dataset.read(bank, chosen, reading_of(**reading), guards=guards)


def weights_by_id(dataset):
    return dict(zip(dataset.table.ids, dataset.table.weights.tolist(), strict=True))


@pytest.mark.parametrize("label", ["rare", "three", "count"])
def test_the_rare_rows_are_kept_and_the_rest_stand_for_their_class(label):
    bank, _ = tables(label)
    table = sampled(bank, BOOST | {"loss": "poisson"} if label == "count" else None).table
    truth = bank["y"].to_numpy()
    kept = table.label.values.astype(int)
    assert len(table) == SAMPLE
    assert np.bincount(kept, table.weights) == pytest.approx(np.bincount(truth))
    assert set(table.weights[kept == truth.max()]) == {1}


def test_an_amount_is_sampled_evenly_and_needs_no_weights():
    dataset = sampled(tables("amount")[0], group="home")
    assert dataset.table.weights is None
    assert SAMPLE - 3 < len(dataset.table) <= SAMPLE


def test_a_number_with_few_values_in_the_sample_stays_a_number():
    bank, _ = tables()
    values = np.arange(ROWS) % 5 + 100 * np.arange(ROWS) * (np.arange(ROWS) < 40)
    bank = bank.set_column(2, "y", pa.array(values))
    assert isinstance(sampled(bank).labels, NumberLabels)


def test_the_sample_follows_the_ids_the_seed_and_the_key_but_not_the_order():
    bank, _ = tables()
    reading = {"group": "home", "weight": "w"}
    first = sampled(bank, **reading)
    shuffled = sampled(bank.take(np.random.default_rng(1).permutation(ROWS)), **reading)
    assert weights_by_id(first) == weights_by_id(shuffled)
    assert digest_of(first) == digest_of(shuffled)
    assert set(np.bincount(first.table.ids.astype(int) // 3)[:-1]) == {0, 3}
    for other in (
        sampled(bank, {"seed": 1}, **reading),
        sampled(bank, guards=Guards(Secret.fresh()), **reading),
    ):
        assert len(set(first.table.ids) & set(other.table.ids)) < 0.6 * SAMPLE


def test_a_change_outside_the_sample_is_a_change_of_the_file():
    bank, _ = tables()
    dataset = sampled(bank)
    debts = bank["debt"].to_numpy().copy()
    debts[np.setdiff1d(np.arange(ROWS), dataset.sample.rows)[0]] += 1
    assert digest_of(sampled(bank.set_column(1, "debt", pa.array(debts)))) != digest_of(dataset)


def test_row_weights_keep_their_totals_and_heavy_rows_are_kept_more_often():
    bank, _ = tables()
    table = sampled(bank, weight="w").table
    truth = bank["y"].to_numpy()
    given = bank["w"].to_numpy()
    totals = np.bincount(table.label.values.astype(int), table.weights)
    assert totals == pytest.approx(np.bincount(truth, given), rel=0.05)
    assert table.label.values.sum() == truth.sum()
    assert str(given.argmax()) in set(table.ids)


def test_held_out_rows_are_drawn_apart_from_the_sample():
    dataset = sampled(tables()[0], {"test_fraction": 0.25})
    is_held = dataset.sampler.uses(Fold()) == Use.HELD_OUT
    assert is_held[dataset.labels.classes == 0].mean() == pytest.approx(0.25, abs=0.04)


def test_a_file_that_is_small_enough_is_left_alone():
    dataset = sampled(tables(rows=SAMPLE)[0])
    assert (dataset.sample, dataset.table.weights, dataset.notes) == (None, None, [])


def test_a_sample_that_would_lose_a_class_is_refused():
    with pytest.raises(RefusalError, match="sample_rows = 2 is too few"):
        sampled(tables("three")[0], {"sample_rows": 2})


def test_a_protocol_that_shows_the_rows_is_refused():
    with pytest.raises(InputError, match=r"shuffle cannot take sample_rows.*use protocol mpc"):
        settings_of(sample_rows=SAMPLE, protocol="shuffle")


def test_a_policy_allows_the_sample_and_with_it_the_weights_that_it_brings():
    use = LabelUse.of(sampled(tables()[0]))
    assert Policy.for_job(settings_of(sample_rows=SAMPLE), use).allow == {"sample_rows": (SAMPLE,)}


@pytest.mark.parametrize(
    ("label", "settings", "reading"),
    [
        ("rare", BOOST | {"join": "left", "test_fraction": 0.25}, {}),
        pytest.param("rare", BOOST | {"class_weight": "balanced", "folds": 2}, {}, marks=WIDE),
        pytest.param("rare", BOOST | {"early_stopping": 1}, {"weight": "w"}, marks=WIDE),
        pytest.param("rare", BOOST | {"max_columns": 1, "test_fraction": 0.25}, {}, marks=WIDE),
        pytest.param("three", BOOST | {"subsample": 0.5}, {"group": "home"}, marks=WIDE),
        pytest.param("three", {"max_depth": 3}, {"hold_out": {"late": "= 1"}}, marks=WIDE),
        pytest.param("count", BOOST | {"loss": "poisson", "test_fraction": 0.25}, {}, marks=WIDE),
        pytest.param("amount", BOOST | {"test_fraction": 0.25}, {}, marks=WIDE),
    ],
)
def test_run_equals_fit_and_has_the_match_rate_of_the_whole_file(label, settings, reading):
    bank, shop = tables(label)
    has = (np.arange(ROWS) % 10 < 3) | (bank["y"].to_numpy() == 1)
    setups = owners(bank, shop.filter(has), **reading)
    chosen = settings_of(sample_rows=SAMPLE, **settings)
    model = train(chosen, setups, in_memory).model
    reference = fit_scenario(chosen, setups).model
    assert_same(model, reference)
    part = model.coordinator
    assert part.match_rates == part.overlaps == reference.coordinator.match_rates
    assert part.match_rates["shop"] == pytest.approx(has.mean(), abs=0.03)
    # Most of the shop's rows would have matched, so it had no need of fine bins.
    assert len(model.owners["shop"].columns["spend"].thresholds) <= 32


def test_the_figures_are_those_of_the_whole_file():
    setups = owners(*tables(rows=40_000))
    settings = settings_of(learner="boost", trees=20, max_depth=2, test_fraction=0.25)
    whole = fit_scenario(settings, setups)
    result = fit_scenario(settings.changed(sample_rows=6000), setups)
    for name, tolerance in (("auc", 0.02), ("accuracy", 0.005), ("log_loss", 0.015)):
        expected = pytest.approx(whole.metrics["test"][name], abs=tolerance)
        assert result.metrics["test"][name] == expected
    assert result.model.owners["bank"].profiles == whole.model.owners["bank"].profiles
    assert any("a weighted sample of 6,000 of 40,000 rows" in note for note in result.notes)
    assert dict(origin(summary(result.model)))["sample"].startswith("At most 6,000")

    later = tables(seed=1)
    files = {"bank": (later[0], ReadSettings()), "shop": (later[1], ReadSettings())}
    found = predict(result.model, files, Question(probabilities=True)).predictions
    mean = np.array(found.probabilities["1"])[found.answer_of_row].mean()
    assert mean == pytest.approx(later[0]["y"].to_numpy().mean(), rel=0.15)
    assert found.psi < 0.03


def test_an_estimator_takes_a_sample():
    bank, shop = tables(rows=3000)
    values = np.column_stack([bank["debt"], shop["spend"]])
    estimator = VerticalBoostingClassifier(trees=1, max_depth=1, sample_rows=300)
    with pytest.warns(VertreeWarning, match="a weighted sample of 300 of 3,000"):
        estimator.fit(values, bank["y"].to_numpy())
    assert estimator.result_.rows["train"] == 300


def test_explanations_start_from_the_mean_score_of_the_whole_file():
    setups = owners(*tables())
    settings = settings_of(learner="boost", trees=10, max_depth=2, sample_rows=SAMPLE)
    model = fit_scenario(settings, setups).model
    files = {setup.name: (setup.data, ReadSettings()) for setup in setups}
    found = predict(model, files, Question(probabilities=True)).predictions
    scores = logit(np.array(found.probabilities["1"])[found.answer_of_row])
    boosting = model.label.boosting
    start = boosting.base[0] + sum(by_node[0] for by_node in boosting.values)
    assert start / ONE == pytest.approx(scores.mean(), abs=0.06)


def test_a_sample_of_classes_keeps_its_sums_in_32_bits():
    dataset = sampled(tables()[0], BOOST)
    label = LabelFacts(2, weighs_rows=True, has_small_weights=has_small_weights(dataset))
    for rows in (2**17 - 1, 200_000, 2**19 - 1):
        sizes = Sizes(label, rows, (), ColumnLayout(0, (0, 0)), joins=1)
        assert ring_for(MaskedBooster.bounds(sizes, dataset.settings.tree).sums) is WORD32


@WIDE
def test_a_profile_and_a_comparison_use_the_sample_and_a_match_all_the_rows():
    setups = owners(*tables())
    settings = settings_of(**BOOST, test_fraction=0.25)
    whole = inquiries.profile(settings, setups, None)
    settings = settings.changed(sample_rows=SAMPLE)
    found = inquiries.profile(settings, setups, in_memory)
    assert found.finding == inquiries.profile(settings, setups, None).finding
    gains, expected = (
        {column["column"]: column["information_gain"] for column in profiled.columns}
        for profiled in (found, whole)
    )
    assert found.rows < SAMPLE
    assert gains == pytest.approx(expected, rel=0.25)
    compared = inquiries.compare(settings, setups, {}, in_memory)
    assert compared.finding == inquiries.compare(settings, setups, {}, None).finding
    assert inquiries.match(setups, in_memory).rows == ROWS


@WIDE
def test_deployed_owners_must_allow_the_sample_and_hold_it_to_min_rows(tmp_path):
    with Sites(tmp_path, allow={"sample_rows": [60, 200]}).serving() as sites:
        command = "coordinator", "train", sites.path("notary")
        for most, words in ((150, "allow.sample_rows"), (60, "min_rows = 100")):
            sites.coordinator(protocol="mpc", sample_rows=most)
            assert words in one_line_error(*command)
        sites.coordinator(protocol="mpc", sample_rows=200)
        assert vertree_json(*command)["rows"]["train"] == 200
    assert any("sample of 200 of 300 rows" in line["text"] for line in sites.log("bank"))
