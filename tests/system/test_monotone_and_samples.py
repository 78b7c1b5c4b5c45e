"""Monotone columns, `subsample` and `colsample`, under `fit` and `mpc`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support import one_line_error, sweep, vertree_json
from support.tables import assert_same, settings_of
from vertree.core.crypto.secret import Secret
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question
from vertree.core.prepare.folds import Fold, Sampler
from vertree.core.settings.reading import ReadSettings
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.sampling import Draws, bucket_size
from vertree.scenarios import predict, train
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup

DIRECTIONS = {"debt": "rising", "income": "falling", "late": "rising"}
BOOST = {"learner": "boost", "trees": 4, "max_depth": 3, "max_bins": 8, "learning_rate": 0.5}


def people(seed, rows=1500):
    """The label follows each column up and down, so that a free model breaks every direction."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 4)), columns=[*DIRECTIONS, "free"])
    waves = np.sin(3 * table) * np.sign(table["free"].to_numpy())[:, None] + 0.3 * table
    signal = waves["debt"] - waves["income"] + waves["late"] + table["free"]
    table = table.mask(random.random(table.shape) < 0.1 * (seed % 2))
    codes = random.integers(20, size=rows)
    signal += codes % 3 + random.normal(0, 0.5, rows)
    labels = [
        signal,
        np.where(signal > 1, "bad", "good"),
        np.array(["good", "bad", "fair"])[np.searchsorted([0, 2], signal)],
    ]
    weights = random.choice([0.2, 1, 5], rows)
    return table.assign(
        id=range(rows), y=labels[seed % 3], w=weights, code=[f"c{at}" for at in codes]
    )


def owners_of(table, seed, monotone=DIRECTIONS):
    """Every fourth seed has a narrow overlap, which regroups the partner's numbers."""
    bank = table[["id", "y", "w", "debt", "free"]][: 300 if seed % 4 == 3 else 900]
    shop = table[["id", "income", "late", "code"]][40:]
    label = {"label": "y", "positive": "bad" if seed % 3 else None}
    label |= {"weight": "w"} if seed % 5 < 2 else {"ignore": "w"}
    return [
        OwnerSetup(
            name=name,
            data=pa.table(frame),
            reading=ReadSettings(
                id="id", monotone={key: monotone[key] for key in monotone if key in frame}, **more
            ),
        )
        for name, frame, more in (("bank", bank, label), ("shop", shop, {}))
    ]


def worst_move(model, table):
    """How far any row's prediction moves against a direction, as one column runs over a grid."""
    grid = np.linspace(-3, 3, 41)
    worst = 0
    for column, direction in DIRECTIONS.items():
        rows = table[:60].loc[np.repeat(range(60), len(grid))]
        rows = rows.assign(**{column: np.tile(grid, 60)}, id=range(len(rows)))
        files = dict.fromkeys(model.owners, (pa.table(rows), ReadSettings(accept_drift="*")))
        question = Question(probabilities=bool(model.label.classes))
        found = predict.predict(model, files, question, None).predictions
        scores = np.array(found.probabilities.get("bad", found.answers))[found.answer_of_row]
        steps = np.diff(scores.reshape(60, -1)) * (1 if direction == "rising" else -1)
        worst = max(worst, -steps.min())
    return worst


@pytest.mark.parametrize("seed", sweep(range(24), quick=[0, 1, 5, 7]))
@pytest.mark.quick("0")
def test_no_score_moves_against_a_direction(seed):
    table = people(seed)
    settings = settings_of(
        **BOOST | {"trees": 10, "max_depth": 4}, join=["inner", "left"][seed // 12]
    )
    constrained, free = (
        train.fit_scenario(settings, owners_of(table, seed, monotone)).model
        for monotone in (DIRECTIONS, {})
    )
    assert worst_move(constrained, table) < 1e-12 and worst_move(free, table) > 0.01
    used = {
        test.column
        for part in constrained.owners.values()
        for tree in part.trees
        for test in tree.tests.values()
    }
    assert len(used & DIRECTIONS.keys()) >= 2


FEATURES = {
    "monotone": ({}, DIRECTIONS),
    "subsample": ({"subsample": 0.6}, {}),
    "colsample": ({"colsample": 0.5}, {}),
    "all": ({"subsample": 0.4, "colsample": 0.6, "test_fraction": 0.2, "seed": 3}, DIRECTIONS),
    "all in folds": (
        {"subsample": 0.7, "colsample": 0.6, "folds": 2, "early_stopping": 2},
        DIRECTIONS,
    ),
}


@pytest.mark.parametrize(
    ("feature", "seed"),
    sweep(
        [(feature, seed) for feature in FEATURES for seed in range(6)],
        quick=[("monotone", 1), ("subsample", 0), ("colsample", 4), ("all", 3), ("all", 5)],
    ),
)
@pytest.mark.quick("all-3")
def test_run_equals_fit(feature, seed):
    chosen, monotone = FEATURES[feature]
    owners = owners_of(people(seed), seed, monotone)
    settings = settings_of(**BOOST, **chosen)
    run, fit = train.train(settings, owners, in_memory), train.fit_scenario(settings, owners)
    assert_same(run.model, fit.model)
    assert run.assessment == fit.assessment
    plain = train.fit_scenario(settings_of(**BOOST), owners_of(people(seed), seed, {}))
    assert not fit.model.coordinator.same_tree(plain.model.coordinator)


@pytest.mark.wide
def test_samples_cost_less_traffic():
    def growing(**chosen):
        settings = settings_of(**BOOST | {"max_bins": 32, "trees": 10}, regroup=False, **chosen)
        cost = train.train(settings, owners_of(people(4), 4, {}), in_memory).cost
        return sum(cost["bytes_by_phase"]["growing"].values())

    whole = growing()
    assert growing(subsample=0.25) < 0.95 * whole and growing(colsample=0.4) < 0.8 * whole


@pytest.mark.parametrize("rows", [5, 300, 513, 10_000])
def test_a_round_takes_its_share_of_the_rows_and_every_row_has_its_turn(rows):
    draws = Draws(BoostOptions(subsample=0.3, colsample=0.5), seed=1, rows=rows)
    buckets = np.arange(rows) // bucket_size(rows)
    taken = np.array([draws.takes(buckets, number) for number in range(200)])
    for number, flags in enumerate(taken):
        assert np.r_[*draws.stretches(number)].tolist() == np.flatnonzero(flags).tolist()
    assert taken.mean(axis=0) == pytest.approx(0.3 if rows > 8 else 1, abs=0.12)
    shapes = [ColumnShape(bins, ordered=True) for bins in (4, 1, 4, 4, 4)]
    picks = {tuple(draws.columns(shapes, number)) for number in range(200)}
    assert picks == {(0, 2), (0, 3), (0, 4), (2, 3), (2, 4), (3, 4)}


@pytest.mark.parametrize(
    ("settings", "reading", "cause"),
    [
        ({"learner": "cart"}, {}, "need learner boost"),
        ({"protocol": "plain"}, {}, "plain does not serve monotone"),
        ({"protocol": "plain", "subsample": 0.5}, {}, "plain does not serve subsample"),
        ({}, {"positive": None}, "must set positive"),
        ({}, {"monotone": {"dept": "rising"}}, "did you mean 'debt'"),
        ({}, {"categorical": "debt"}, "monotone needs an order"),
        ({}, {"ignore": "debt"}, "'debt' is ignored"),
        ({}, {"monotone": {"id": "rising"}}, "a column other than the ID"),
        ({}, {"group": "debt", "weight": "Debt"}, "group and weight both name 'debt'"),
    ],
)
def test_what_cannot_be_served_is_refused(settings, reading, cause):
    bank, shop = owners_of(people(1), 1)
    bank.reading = bank.reading.changed(**reading)
    with pytest.raises(InputError, match=cause):
        train.train(
            settings_of(**{"learner": "boost", "trees": 1} | settings), [bank, shop], in_memory
        )


def test_the_flag_finds_the_columns_owner(tmp_path):
    table = people(0)
    table[["id", "y", "debt"]].to_csv(tmp_path / "bank.csv", index=False)
    table[["id", "income"]].to_csv(tmp_path / "shop.csv", index=False)
    scenario = 'owners.bank = { data = "bank.csv", id = "id", label = "y" }\n'
    scenario += 'owners.shop = { data = "shop.csv", id = "id"%s }'
    (tmp_path / "free.toml").write_text(scenario % "")
    (tmp_path / "set.toml").write_text(scenario % ', monotone = { income = "falling" }')

    def trees(name, *flags):
        return vertree_json("fit", tmp_path / name, "--learner", "boost", "--trees", 3, *flags)[
            "trees"
        ]

    assert (
        trees("free.toml", "--monotone", "Income=falling")
        == trees("set.toml")
        != trees("free.toml")
    )
    line = one_line_error("run", tmp_path / "free.toml", "--monotone", "incme=falling")
    assert "no owner has a column 'incme'" in line


def test_the_buckets_that_the_coordinator_is_told_follow_neither_the_ids_nor_who_is_held_out():
    ids = np.array([str(number) for number in range(6400)], object)
    settings = settings_of(test_fraction=0.5)
    keyless, keyed = (
        Sampler(ids, np.arange(6400), settings, None, key) for key in (None, Secret.fresh())
    )
    assert np.bincount(keyed.buckets).max() == bucket_size(6400)
    assert abs(np.corrcoef(keyless.buckets, keyed.buckets)[0, 1]) < 0.08
    assert abs(np.corrcoef(keyed.buckets, keyed.uses(Fold()))[0, 1]) < 0.08
