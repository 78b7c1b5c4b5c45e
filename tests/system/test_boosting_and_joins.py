"""On files that only partly overlap, `train` equals `fit_scenario`: model and predictions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import each_protocol, protocol_sweep, sweep
from support.joins import assert_run_equals_fit, overlapping
from support.tables import public, random_table, settings_of, setups, table_of
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.predict import predict
from vertree.scenarios.train import train

TASKS = [
    {},
    {"class_weight": "balanced"},
    {"task": "regression"},
    {"task": "regression", "prune": "cost_complexity"},
    {"learner": "boost"},
    {"learner": "boost", "class_weight": "balanced", "early_stopping": 1, "learning_rate": 1},
    {"learner": "boost", "task": "regression"},
    {"learner": "boost", "task": "regression", "early_stopping": 1, "learning_rate": 1},
]


@protocol_sweep("mpc", "plain")
@settings(max_examples=16)
@given(
    st.integers(0, 10**6),
    st.sampled_from(TASKS),
    st.sampled_from([2, 3, 8]),
    st.sampled_from(["inner", "left"]),
    st.booleans(),
)
@pytest.mark.quick("mpc")
def test_random_tables(protocol, tmp_path_factory, seed, task, owners, join, has_weights):
    if PROTOCOLS[protocol].counts_only:
        task, has_weights = TASKS[TASKS.index(task) % 4], False
    table = random_table(seed, rows=150, columns=7, regression="task" in task)
    chosen = task | {"protocol": protocol, "join": join, "max_depth": 1 + seed % 3, "min_leaf": 2}
    chosen |= {
        "test_fraction": 0.25 * (seed % 2),
        "folds": 2 * (seed % 5 == 0),
        "max_bins": [4, 16][seed % 7 % 2],
    }
    chosen |= {"trees": 3} if "learner" in task else {}
    shares = overlapping(table, owners, seed, has_weights)
    assert_run_equals_fit(shares, tmp_path_factory.mktemp("model"), **chosen)


@pytest.mark.parametrize(
    "protocol",
    sweep(
        [name for name in PROTOCOLS.names if not PROTOCOLS[name].counts_only],
        quick=["mpc", "plain"],
    ),
)
@pytest.mark.parametrize(
    ("name", "owners", "join"),
    [("credit-g", 2, "left"), ("iris", 3, "inner"), ("vote", 8, "left"), ("cpu", 3, "left")],
)
def test_real_tables_across_processes(protocol, name, owners, join, tmp_path):
    shares = overlapping(public(f"{name}.arff"), owners, seed=1, has_weights=owners == 3)
    chosen = {
        "protocol": protocol,
        "learner": "boost",
        "trees": 3,
        "join": join,
        "test_fraction": 0.25,
    }
    assert_run_equals_fit(shares, tmp_path, as_processes if owners == 2 else in_memory, **chosen)


@each_protocol
def test_a_left_join_keeps_and_predicts_every_row(protocol, tmp_path):
    shares = overlapping(random_table(3, rows=200, columns=4), 2, seed=0)
    result = assert_run_equals_fit(shares, tmp_path, protocol=protocol, join="left")
    assert result.rows["train"] == len(shares[0].data) > result.rows["matched"] + 10
    files = {setup.name: (setup.data, ReadSettings()) for setup in shares}
    assert not predict(result.model, files, Question(), backend=in_memory).predictions.unanswered


@each_protocol
def test_hold_out_by_a_column(protocol, tmp_path):
    days = np.arange(100)
    table = table_of(days % 2 == 0, parity=days % 2, day=days)
    bank, shop = setups(table, {"bank": [1], "shop": [0]})
    bank.reading = bank.reading.changed(hold_out={"DAY": ">= 70"}, ignore="day")
    result = assert_run_equals_fit([bank, shop], tmp_path, protocol=protocol)
    assert (result.rows["train"], result.rows["test"]) == (70, 30)
    assert result.model.owners["bank"].column_names == ()


def test_shuffle_refuses_what_it_cannot_count():
    with pytest.raises(InputError, match="shuffle only counts rows, so it cannot boost; use"):
        settings_of(protocol="shuffle", learner="boost")
    shares = overlapping(random_table(3), 2, seed=0, has_weights=True)
    with pytest.raises(InputError, match="only counts rows, so it cannot take row weights; use"):
        train(settings_of(protocol="shuffle"), shares, in_memory)
