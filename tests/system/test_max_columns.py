"""`max_columns`, under `fit` and `mpc`. test_mpc_views.py shows that the choice stays secret."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support import sweep, vertree_json
from support.interruptions import rounds_grown
from support.tables import assert_same, settings_of
from vertree import VerticalBoostingClassifier
from vertree.core.errors import InputError
from vertree.core.fit import ranking
from vertree.core.fit.ranking import Ranking
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.settings.reading import ReadSettings
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.slots import BLANK, Slots
from vertree.scenarios import inquiries, predict, train
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup

BOOST = {"learner": "boost", "trees": 3, "max_depth": 2, "max_bins": 12, "max_columns": 4}
HOLDINGS = {
    "shop": ["rising", "grade", "code", "size", "flag", "constant"],
    "bank": ["debt", "rooms", "region", "town"],
    "clinic": ["gaps", "kind", "job", "age"],
}


@pytest.fixture
def short_ranking(monkeypatch):
    """The ranking has few rounds, and a sample that is smaller than these tables."""
    monkeypatch.setattr(ranking, "_FEWEST_SPLITS", 1)
    monkeypatch.setattr(ranking, "_SPLITS_FOR_EACH_COLUMN", 1)
    monkeypatch.setattr(ranking, "_TURNS", 3)
    monkeypatch.setattr(ranking, "_FEWEST_ROWS", 300)


def people(seed, rows=1500):
    """Columns of every shape, of which each seed's label follows another five."""
    random = np.random.default_rng(seed)
    numbers = {"rising": 500, "grade": 9, "flag": 2, "constant": 1, "debt": 500, "rooms": 4}
    numbers |= {"gaps": 10, "age": 60}
    categories = {"code": 40, "size": 3, "region": 7, "town": 25, "kind": 5, "job": 11}
    codes = {name: random.integers(top, size=rows) for name, top in (numbers | categories).items()}
    signal = random.normal(0, 0.3, rows)
    for name in random.permutation([*codes])[:5]:
        signal += codes[name] % 2 if name in categories else codes[name] / numbers[name]
    table = pd.DataFrame(codes)
    table[[*categories]] = table[[*categories]].map("v{}".format)
    table[["gaps", "job"]] = table[["gaps", "job"]].mask(random.random((rows, 2)) < 0.2)
    signal = (signal - signal.mean()) / signal.std()
    return table.assign(
        id=range(rows),
        w=random.choice([0.2, 1, 5], rows),
        two=np.where(signal > 0.8, "yes", "no"),
        three=np.array(["no", "fair", "yes"])[np.searchsorted([-0.5, 0.5], signal)],
        number=signal,
        count=random.poisson(np.exp(signal - 1)),
    )


def owners_of(table, label="two", rows=900, holdings=HOLDINGS, **reading):
    """The bank has the label, and the first `rows`. The others lack some of those."""
    setups = []
    for name, columns in holdings.items():
        more = {"monotone": {"rising": "rising"} if "rising" in columns else {}}
        frame = table[["id", *columns]][40:]
        if name == "bank":
            frame = table[["id", label, *columns, *reading.values()]][:rows]
            positive = "yes" if label in ("two", "three") else None
            more |= {"label": label, "positive": positive, **reading}
        setups.append(
            OwnerSetup(name=name, data=pa.table(frame), reading=ReadSettings(id="id", **more))
        )
    return setups


def used_columns(model):
    splits = (split for tree in model.coordinator.trees for split in tree.splits if split)
    return {split.route.column for split in splits}


JOBS = {
    "two classes": ({"test_fraction": 0.2}, {}),
    "three classes": ({"max_columns": 3}, {"label": "three"}),
    "a number": ({"join": "left", "max_columns": 2, "test_fraction": 0.2}, {"label": "number"}),
    "a count": ({"loss": "poisson"}, {"label": "count", "weight": "w"}),
    "narrow overlap": ({"class_weight": "balanced"}, {"rows": 360, "weight": "w"}),
    "samples": ({"subsample": 0.6, "colsample": 0.7, "early_stopping": 2}, {}),
    "folds": ({"folds": 2, "regroup": False, "trees": 1}, {}),
    "one column": ({"max_columns": 1, "max_depth": 1, "max_bins": 3}, {}),
    "all but one": ({"max_columns": 13}, {}),
}


@pytest.mark.parametrize(
    ("job", "seed"),
    sweep(
        [(job, seed) for seed, job in enumerate(JOBS)],
        quick=[("narrow overlap", 4)],
    ),
)
def test_run_equals_fit(job, seed, short_ranking):
    chosen, reading = JOBS[job]
    settings = settings_of(**BOOST | chosen)
    table = people(seed)
    run = train.train(settings, owners_of(table, **reading), in_memory)
    shuffled = [
        owner.model_copy(update={"data": owner.data.take(np.arange(len(owner.data))[::-1])})
        for owner in owners_of(table, **reading)
    ]
    fit = train.fit_scenario(settings, shuffled)
    assert_same(run.model, fit.model)
    assert run.assessment == fit.assessment
    used = used_columns(run.model)
    assert 0 < len(used) <= (BOOST | chosen)["max_columns"]
    assert set(np.flatnonzero(run.model.coordinator.training_importance)) <= used


def answers(model, table):
    files = dict.fromkeys(model.owners, (pa.table(table), ReadSettings(accept_drift="*")))
    found = predict.predict(model, files, Question(), None).predictions
    return np.array(found.answers)[found.answer_of_row].tolist()


@pytest.mark.parametrize("seed", sweep(range(8), quick=[0, 1]))
def test_the_model_is_the_one_that_its_columns_give_by_themselves(seed, short_ranking):
    """It also agrees on later rows with gaps, and with categories that it never saw."""
    table = people(seed)
    rows = 360 if seed % 2 else 900
    chosen = BOOST | {"trees": 6, "min_leaf": 20, "max_columns": 5}
    model = train.fit_scenario(settings_of(**chosen), owners_of(table, "number", rows)).model
    names = np.array([name for columns in HOLDINGS.values() for name in columns])
    used = names[[*used_columns(model)]]
    holdings = {owner: [name for name in held if name in used] for owner, held in HOLDINGS.items()}
    narrow = owners_of(table, "number", rows, holdings)
    plain = train.fit_scenario(settings_of(**chosen | {"max_columns": 0}), narrow).model
    later = people(seed + 100, 300)[names].replace("v1", "new")
    later = later.mask(np.random.default_rng(0).random(later.shape) < 0.1).assign(id=range(300))
    assert len(used) > 2 and answers(model, later) == answers(plain, later)


@pytest.mark.wide
@pytest.mark.parametrize("choices", [{}, {"max_columns": [0, 2]}], ids=["partners", "settings"])
def test_each_compared_model_has_its_own_columns(choices, short_ranking):
    """The label owner alone has too few columns to need a ranking, even with the clinic's."""
    settings = settings_of(**BOOST | {"trees": 1, "max_columns": 8}, test_fraction=0.25)
    run, fit = (
        inquiries.compare(settings, owners_of(people(0)), choices, backend).finding
        for backend in (in_memory, None)
    )
    assert run == fit


@pytest.mark.wide
def test_a_resumed_job_ranks_again_and_repeats_no_saved_round(tmp_path, short_ranking):
    settings = settings_of(**BOOST | {"trees": 7}, test_fraction=0.2)
    owners = owners_of(people(0))
    with rounds_grown(stop_at=6):
        train.train_into(tmp_path, settings, owners, False, False, in_memory)
    with rounds_grown() as grown:
        resumed = train.train_into(tmp_path, settings, owners, False, True, in_memory)
    assert {5, 6} in grown.values()
    whole = train.fit_scenario(settings, owners)
    assert_same(resumed.model, whole.model)
    assert resumed.assessment == whole.assessment


def test_the_sample_has_only_training_rows_and_all_those_of_a_rare_class(short_ranking):
    is_rare = np.arange(5000) % 50 == 0
    table = pa.table({"x": np.arange(5000), "y": np.where(is_rare, "rare", "common")})
    settings = settings_of(**BOOST, test_fraction=0.2, folds=3, early_stopping=2)
    dataset = Dataset.read(table, settings, ReadSettings(label="y"))
    for fold, matched, size in ((Fold(), 5000, 500), (Fold(2), 1500, 1000), (Fold(1), 100, 5000)):
        uses = dataset.sampler.uses(fold)
        sample = Ranking(settings.tree, 2, 5000, matched).sample_of(dataset, uses)
        ranks = sample.sampler.uses(Fold()) == Use.TRAINING
        trains = uses == Use.TRAINING
        assert len(sample.usable) == size and ranks.sum() == min(size, trains.sum())
        assert trains[ranks].all() and ranks[trains & is_rare].all()


def wide_owners(seed, rows, at_bank, at_shop, signal):
    """Normal columns, and a label that follows the `signal` of the bank's and the shop's."""
    random = np.random.default_rng(seed)
    bank, shop = (random.normal(size=(count, rows)) for count in (at_bank, at_shop))
    label = {"y": np.where(signal(bank, shop) + random.logistic(size=rows) > 0, "yes", "no")}
    return [
        OwnerSetup(
            name=name,
            data=pa.table(
                {"id": range(rows)}
                | {f"{name} {at}": values for at, values in enumerate(columns)}
                | more
            ),
            reading=ReadSettings(id="id", label="y" if more else None),
        )
        for name, columns, more in (("bank", bank, label), ("shop", shop, {}))
    ]


@pytest.mark.wide
@pytest.mark.parametrize("held_out", [{"test_fraction": 0.3}, {"folds": 3}], ids=str)
def test_a_partner_of_noise_gives_no_lift(held_out, monkeypatch):
    """If the ranking saw the held-out rows, the best of so many columns would seem to help."""
    monkeypatch.setattr(ranking, "_FEWEST_SPLITS", 1)
    settings = settings_of(**BOOST | {"max_columns": 3, "trees": 6}, **held_out)
    tables = (wide_owners(seed, 300, 1, 300, lambda bank, shop: 0) for seed in range(4))
    results = [train.fit_scenario(settings, owners) for owners in tables]
    assert "lift" not in [result.verdict["finding"] for result in results]


def test_the_label_owner_alone_is_not_held_to_the_limit():
    """The shop's column beats any one of the bank's, but not all six."""
    owners = wide_owners(0, 3000, 6, 1, lambda bank, shop: bank.sum(axis=0) + 1.5 * shop[0])
    settings = settings_of(**BOOST | {"max_columns": 1, "trees": 15}, test_fraction=0.3)
    result = train.fit_scenario(settings, owners)
    assert used_columns(result.model) == {6} and result.assessment["test"]["lift"]["value"] < 0


def test_columns_are_found_that_matter_only_beside_or_after_a_stronger_one():
    def signal(bank, shop):
        return 3 * bank[7] + 2 * np.sign(bank[7]) * shop[20] + 0.6 * shop[5] + 4 * (shop[9] > 2.3)

    settings = settings_of(learner="boost", trees=20, max_columns=4)
    model = train.fit_scenario(settings, wide_owners(0, 4000, 10, 30, signal)).model
    assert used_columns(model) == {7, 15, 19, 30}


def test_slots_follow_from_the_shapes_and_are_filled_although_few_columns_saved_anything():
    numbers = [ColumnShape(bins, ordered=True) for bins in (2, 5, 33, 9)]
    slots = Slots([*numbers, ColumnShape(4, ordered=False)], count=3)
    assert [shape.bins for shape in slots.shapes] == [33, 33, 33, 4]
    assert slots.filled(np.array([0, 0, 0, 0, 1.0])).held.tolist() == [2, 3, BLANK, 4]
    assert slots.filled(np.zeros(5)).held.tolist() == [1, 2, 3, BLANK]


def test_an_older_protocol_refuses_it():
    with pytest.raises(InputError, match="plain does not serve max_columns = 4; use protocol mpc"):
        settings_of(**BOOST, protocol="plain")


@pytest.mark.wide
def test_the_flag_and_the_estimators_take_it(tmp_path):
    table = people(0)[["debt", "age", "rising", "grade", "number"]]
    table.to_csv(tmp_path / "all.csv", index=False)
    flags = "--label", "number", "--learner", "boost", "--trees", 5
    fitted = [
        vertree_json("fit", tmp_path / "all.csv", *flags, *more)
        for more in ([], ["--max-columns", 1])
    ]
    assert fitted[0]["trees"] != fitted[1]["trees"]
    values = table.drop(columns="number")
    model = VerticalBoostingClassifier(trees=3, max_depth=2, max_columns=1)
    model.fit(values, values["age"] + values["debt"] / 15 > 45)
    assert np.flatnonzero(model.feature_importances_).tolist() == [1]
