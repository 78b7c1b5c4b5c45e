"""`max_columns`, under `fit` and `mpc`. test_mpc_views.py shows that the choice stays secret."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support import sweep
from support.tables import assert_same, settings_of
from vertree.core.fit import ranking
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios import train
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
    "three classes": ({"max_columns": 3, "test_fraction": 0.2}, {"label": "three"}),
    "a number": ({"join": "left", "max_columns": 2, "test_fraction": 0.2}, {"label": "number"}),
    "a count": ({"loss": "poisson"}, {"label": "count", "weight": "w"}),
    "narrow overlap": ({"class_weight": "balanced"}, {"rows": 360, "weight": "w"}),
    "samples": ({"subsample": 0.6, "colsample": 0.7, "early_stopping": 2}, {}),
    "folds": ({"folds": 2, "regroup": False}, {}),
    "one column": ({"max_columns": 1, "max_depth": 1, "max_bins": 3}, {}),
    "all but one": ({"max_columns": 13}, {}),
}


@pytest.mark.parametrize(
    ("job", "seed"),
    sweep(
        [(job, seed) for seed, job in enumerate(JOBS)],
        quick=[("two classes", 0), ("narrow overlap", 4)],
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
