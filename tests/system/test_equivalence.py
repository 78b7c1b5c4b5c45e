"""Every protocol grows the pooled tree, and every model predicts as the pooled one does."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

from support import each_protocol, protocol_sweep, shared, sweep
from support.tables import (
    FULL,
    assert_same,
    divided,
    files_of,
    fit,
    joint,
    numbers,
    public,
    random_table,
    settings_of,
    setups,
    table_of,
)
from vertree.core.crypto import leaves
from vertree.core.model.kinds import SingleTree
from vertree.core.model.pooled_prediction import leaves_of
from vertree.core.model.predictions import Question
from vertree.core.model.storage import load_model
from vertree.core.prepare.folds import Fold
from vertree.core.protocols import paillier
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.settings.reading import ReadSettings
from vertree.core.tree import splitters
from vertree.core.tree.metrics import rounded
from vertree.scenarios import predict as using
from vertree.scenarios import train as runs
from vertree.scenarios.data.join import pool
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.scenario import OwnerFile

LEARNERS = st.sampled_from(
    [
        {},
        {"criterion": "entropy", "class_weight": "balanced"},
        {"prune": "cost_complexity"},
        {"learner": "id3"},
        {"learner": "id3", "criterion": "gini"},
        {"learner": "c45", "prune": "pessimistic"},
        {"learner": "c45", "binary": True},
        {"task": "regression", "target_bins": 4},
        {"task": "regression", "target_bins": 4, "prune": "cost_complexity", "alpha": 0.2},
    ]
)


def serves(protocol, chosen):
    return not settings_of(**chosen).objection_of(protocol)


def two_files(name, key, label):
    guest = OwnerFile(data=shared(f"{name}_hetero_guest.csv"), id=key, label=label)
    return {"guest": guest, "host": OwnerFile(data=shared(f"{name}_hetero_host.csv"), id=key)}


def assert_same_predictions(model, reference, table, owners, question):
    positive = None if question.threshold is None else model.label.classes[1]
    found = using.predict(model, files_of(table, owners), question, positive, in_memory).predictions
    tree = SingleTree.of_label_owner(reference.owners["pooled"])
    answers = tree.answers_by_leaf(question, reference.label, positive)
    expected = answers.take(leaves_of(reference, table))
    assert found.csv() == expected.for_rows(table, np.arange(len(table))).csv()


@protocol_sweep("mpc", "shuffle")
@settings(max_examples=25)
@given(
    st.integers(0, 10**6),
    LEARNERS,
    st.sampled_from([2, 3, 8]),
    st.sampled_from([0, 3, 32]),
    st.booleans(),
)
def test_random_tables(protocol, seed, learner, owners, max_bins, in_batches):
    table = random_table(seed, columns=7 + seed % 3, regression="task" in learner)
    chosen = learner | {"max_bins": max_bins, "min_leaf": 1 + seed % 3, "max_depth": seed % 5}
    assume(serves(protocol, chosen))
    reference = fit(table, protocol=protocol, **chosen)
    with pytest.MonkeyPatch.context() as patch:
        if in_batches:
            patch.setattr(splitters, "SUMS_AT_ONCE", 400)
            patch.setattr(paillier, "CIPHERTEXTS_AT_ONCE", 17)
            patch.setattr(leaves, "_NUMBERS_AT_ONCE", 300)
        model = joint(table, owners, protocol=protocol, **chosen).model
        assert_same(model, reference)
        assert_same_predictions(model, reference, table, owners, Question())


@protocol_sweep("mpc", "shuffle")
@pytest.mark.parametrize("regression", [False, True])
def test_held_out_rows_and_folds(protocol, regression):
    table = random_table(7, rows=200, columns=6, regression=regression)
    chosen = {
        "test_fraction": 0.3,
        "folds": 3,
        "prune": "cost_complexity",
        "max_depth": 3,
        "target_bins": 5,
    }
    result = joint(table, 3, protocol=protocol, **chosen)
    assert_same(result.model, fit(table, protocol=protocol, **chosen))
    alone = fit(replace(table, columns=table.columns[:2]), protocol=protocol, **chosen)
    measured = result.model.coordinator.diagnostics.alone
    assert measured["test"] == rounded(alone.coordinator.scores["test"])


REAL_TABLES = {"breast": 8, "default_credit": 2, "car": 3, "vote": 8, "contact-lenses": 2}
"""With a number of owners. The default protocol takes each table with every number."""


@pytest.mark.parametrize(
    ("protocol", "name", "owners"),
    sweep(
        [
            (protocol, name, owners)
            for protocol in PROTOCOLS.names
            for name, usual in REAL_TABLES.items()
            for owners in ((2, 3, 8) if protocol == "mpc" else (usual,))
        ],
        quick=[
            ("mpc", "breast", 2),
            ("mpc", "vote", 8),
            ("mpc", "car", 3),
            *((protocol, "contact-lenses", 2) for protocol in PROTOCOLS.names),
        ],
    ),
)
def test_real_tables_across_processes(protocol, owners, name):
    chosen = {"learner": "id3", "min_leaf": 1} if name in ("car", "contact-lenses") else {}
    chosen = chosen if serves(protocol, chosen) else {"min_leaf": 1}
    if name in ("breast", "default_credit"):
        files = two_files(name, "id", "y")
        table = pool(files).table
    else:
        files, table = None, public(f"{name}.arff")
    if files and owners == 2:
        parties = [
            OwnerSetup(name=owner, data=file.data, reading=file.reading)
            for owner, file in files.items()
        ]
        result = runs.train(settings_of(protocol=protocol), parties)
        assert result.model.coordinator.same_tree(fit(table).coordinator)
        return
    hands = np.array_split(np.arange(len(table.columns)), owners)
    dealt = {f"owner{at}": hand.tolist() for at, hand in enumerate(hands)}
    result = joint(table, dealt, as_processes, protocol=protocol, **chosen)
    assert_same(result.model, fit(table, **chosen))


@each_protocol
def test_motor_speed(protocol):
    table = pool(two_files("motor", "idx", "motor_speed")).table
    assert joint(table, 2, protocol=protocol).model.coordinator.same_tree(
        fit(table, protocol=protocol).coordinator
    )


def test_motor_speed_is_predicted_as_well_as_by_exact_splits():
    table = pool(two_files("motor", "idx", "motor_speed")).table
    values, target = (
        np.column_stack([column.values for column in table.columns]),
        table.label.values,
    )
    ours, theirs = np.zeros((2, 5, len(table)))
    # One division into folds moves either figure by 0.005, so five are averaged.
    for seed, number in product(range(5), range(1, 6)):
        train, test = divided(table, Fold(number), folds=5, seed=seed)
        # Its target is rounded to levels, which is the harder case.
        model = joint(table.take(train), protocol="shuffle").model
        files = files_of(table.take(test), 2)
        found = using.predict(model, files, Question(), backend=in_memory).predictions
        ours[seed, test] = np.array(found.answers, float)[found.answer_of_row]
        exact = DecisionTreeRegressor(max_depth=6, min_samples_leaf=5, random_state=0)
        theirs[seed, test] = exact.fit(values[train], target[train]).predict(values[test])
    targets = np.tile(target, 5)
    assert r2_score(targets, ours.ravel()) > r2_score(targets, theirs.ravel()) - 0.005


@each_protocol
@pytest.mark.parametrize(
    ("table", "hands", "nodes"),
    [
        (table_of(list("aabb"), x=[1, 2, 3, 4]), {"only label": [], "other": [0]}, 3),
        (table_of(list("aabb"), x=[1, 2, 3, 4]), {"label": [0], "only IDs": []}, 3),
        (table_of(list("aabb"), x=[1, 2, 3, 4], same=[7] * 4), {"a": [0], "b": [1]}, 3),
        (table_of(list("aabb"), empty=[np.nan] * 4, same=["k"] * 4), {"a": [0], "b": [1]}, 1),
        (table_of(list("aaaa"), x=[1, 2, 3, 4], z=[4, 1, 2, 3]), {"a": [0], "b": [1]}, 1),
        (table_of(list("abc"), x=[1, 1, 2], z=[1, 2, 2]), {"a": [0], "b": [1]}, 5),
    ],
)
def test_degenerate_tables(protocol, table, hands, nodes):
    model = joint(table, hands, protocol=protocol, min_leaf=1).model
    assert_same(model, fit(table, min_leaf=1))
    assert len(model.shapes[0]) == nodes


@each_protocol
def test_the_label_may_be_with_any_owner(protocol):
    table = random_table(11, rows=100, columns=6)
    first, *others = setups(table, {"label": [4, 5], "a": [0, 1], "b": [2, 3]})
    model = runs.train(settings_of(protocol=protocol), [*others, first], in_memory).model
    assert_same(model, fit(table))


@protocol_sweep("shuffle")
def test_hundreds_of_classes_leaves_and_branches(protocol, tmp_path):
    rows = np.arange(600)
    table = table_of(
        [f"k{at % 300}" for at in rows], odd=rows % 7 % 2, kind=[f"v{at % 290}" for at in rows]
    )
    chosen = FULL | {"learner": "id3", "max_depth": 2}
    if not serves(protocol, chosen):
        pytest.skip("it grows no multiway splits")
    reference = fit(table, **chosen)
    joint(table, 2, protocol=protocol, **chosen).model.save(tmp_path)
    model = load_model(tmp_path)
    assert_same(model, reference)
    assert model.shapes[0].count(0) > 256
    for question in (Question(), Question(probabilities=True)):
        assert_same_predictions(model, reference, table, 2, question)


@pytest.mark.parametrize("protocol", ["mpc", "shuffle"])
@pytest.mark.parametrize("rows", [1, 100_000])
def test_batches_of_any_size(protocol, rows, tmp_path):
    values = np.random.default_rng(0).normal(size=(100_000, 3))
    table = numbers(values, values.sum(axis=1) > 0)
    training, batch = table.take(np.arange(2000)), table.take(np.arange(rows))
    joint(training, 3, protocol=protocol).model.save(tmp_path)
    assert_same_predictions(load_model(tmp_path), fit(training), batch, 3, Question(threshold=0.2))


@pytest.mark.parametrize("protocol", ["mpc", "shuffle"])
@pytest.mark.parametrize("regression", [False, True])
def test_joint_evaluation_is_the_pooled_one(protocol, regression):
    table = random_table(2, rows=400, columns=4, regression=regression)
    training, later = table.take(np.arange(300)), table.take(np.arange(300, 400))
    question = Question()
    ours = using.evaluate(
        joint(training, protocol=protocol).model, files_of(later, 2), question, backend=in_memory
    ).metrics
    whole = setups(later, {"pooled": range(4)})[0].data
    theirs = using.evaluate(
        fit(training, protocol=protocol), {"pooled": (whole, ReadSettings())}, question
    ).metrics
    assert ours == (pytest.approx(theirs) if regression else theirs)
    assert ours["rows"] == 100


@protocol_sweep("mpc", "shuffle")
def test_bytes_grow_linearly_with_owners_and_rounds_do_not_grow(protocol):
    values = np.random.default_rng(0).normal(size=(2000, 16))
    table = numbers(values, values.sum(axis=1) > 0)
    costs = {n: joint(table, n, protocol=protocol, max_depth=3).cost for n in (2, 4, 16)}
    assert len({cost["rounds"] for cost in costs.values()}) == 1
    step = (costs[4]["bytes"] - costs[2]["bytes"]) / 2
    assert costs[16]["bytes"] < 1.05 * (costs[2]["bytes"] + 14 * step)
