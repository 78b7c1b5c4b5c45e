"""The Poisson loss and exposures, under `fit` and `mpc`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support import sweep
from support.tables import assert_same, settings_of
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios import train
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
        quick=[("exposure", 5000), ("all", 0.3)],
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
