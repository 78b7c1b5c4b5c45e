"""`mpc` equals `fit_scenario` on the tables and hosts that take its own code down other paths."""

import shutil
import tempfile
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.joins import assert_run_equals_fit, overlapping
from support.tables import (
    assert_same,
    column,
    files_of,
    numbers,
    random_table,
    settings_of,
    setups,
    table_of,
)
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question
from vertree.core.protocols.mpc import backend, sizes
from vertree.core.protocols.mpc.prefixes import SortedPrefixes
from vertree.core.system import memory, workspace
from vertree.core.tree.tree import depth_of
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.predict import predict
from vertree.scenarios.train import fit_scenario, train

CART = {"protocol": "mpc", "max_depth": 3, "min_leaf": 2}
ENTROPY = CART | {"criterion": "entropy"}
BOOST = CART | {"learner": "boost", "trees": 2, "max_depth": 2}
each_learner = pytest.mark.parametrize("learner", [CART, BOOST], ids=["cart", "boost"])
each_task = pytest.mark.parametrize("regression", [False, True], ids=["classes", "number"])


def splitting_owners(result):
    return {owner for owner, share in result.as_json()["importance"]["owners"].items() if share}


@each_learner
@pytest.mark.parametrize(
    ("owners", "place"), [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2), (8, 0), (8, 4), (8, 7)]
)
@pytest.mark.quick("3-*-boost", "2-1-cart")
def test_the_label_owner_in_any_place(learner, owners, place, tmp_path):
    values = np.random.default_rng(0).integers(0, 5, size=(200, 8))
    shares = overlapping(numbers(values, values[:, [0, 7]].sum(axis=1) > 4), owners, seed=place)
    assert shares[place].reading.label
    join = "left" if place % 2 else "inner"
    result = assert_run_equals_fit(shares, tmp_path, **learner, join=join, test_fraction=0.2)
    assert len(splitting_owners(result)) > 1


@each_learner
@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.quick("2-*")
def test_categories_too_many_to_try_every_subset(learner, classes, tmp_path):
    rng = np.random.default_rng(classes)
    codes = {name: rng.integers(0, count, 400) for name, count in (("a", 11), ("b", 12), ("c", 40))}
    signal = sum(rng.normal(size=40)[column] for column in codes.values())
    label = np.argsort(np.argsort(signal)) * classes // 400 if classes else signal
    cells = {
        name: [f"v{code}" if code else None for code in column] for name, column in codes.items()
    }
    shares = overlapping(table_of(label, **cells), 3, seed=1)
    assert "in {" in str(assert_run_equals_fit(shares, tmp_path, **learner).trees)


@pytest.mark.parametrize(
    ("learner", "classes", "has_weights"),
    [
        (CART, 4, False),
        pytest.param(CART, 0, True, marks=pytest.mark.wide),
        pytest.param(CART, 0, False, marks=pytest.mark.wide),
        pytest.param(ENTROPY | {"class_weight": "balanced"}, 2, True, marks=pytest.mark.wide),
    ],
)
def test_categories_that_are_sorted(learner, classes, has_weights, monkeypatch):
    """Most bins of a deep node are empty or tie, and one sort serves several blocks of nodes."""
    monkeypatch.setattr(SortedPrefixes, "are_cheaper", lambda lists, bins, statistics: bins > 13)
    monkeypatch.setattr("vertree.core.protocols.mpc.sizes.ELEMENTS_AT_ONCE", 2**14)
    rng = np.random.default_rng(classes)
    codes = {name: rng.integers(0, count, 200) for name, count in (("a", 12), ("b", 30), ("c", 30))}
    signal = sum(rng.normal(size=30)[column] for column in codes.values())
    label = np.argsort(np.argsort(signal)) * classes // 200 if classes else signal
    cells = {name: [f"v{code}" for code in column] for name, column in codes.items()}
    shares = overlapping(table_of(label, **cells), 2, seed=1, has_weights=has_weights)
    job = settings_of(**learner | {"max_depth": 4, "min_leaf": 1})
    assert_same(train(job, shares, in_memory).model, fit_scenario(job, shares).model)


@pytest.mark.parametrize(
    ("learner", "classes"),
    [(CART, 300), (ENTROPY, 40), (BOOST, 12)],
    ids=["cart", "entropy", "boost"],
)
def test_many_classes(learner, classes, tmp_path):
    rows = np.arange(600)
    labels = [f"k{at}" for at in rows % classes]
    table = table_of(labels, x=rows % 4, kind=[f"v{at}" for at in rows % 3], z=rows % classes // 5)
    result = assert_run_equals_fit(overlapping(table, 2, seed=0), tmp_path, **learner)
    assert len(result.model.label.classes) > 0.9 * classes and splitting_owners(result)


@each_task
def test_unlimited_depth(regression, tmp_path):
    shares = overlapping(random_table(4, rows=120, columns=6, regression=regression), 3, seed=2)
    result = assert_run_equals_fit(shares, tmp_path, **CART | {"max_depth": 0, "min_leaf": 1})
    assert depth_of(result.model.shapes[0]) > 6


def test_the_most_bins(tmp_path):
    values = np.random.default_rng(0).normal(size=(800, 2))
    values[::50] = np.nan
    shares = overlapping(numbers(values, ~(values.sum(axis=1) < 2)), 2, seed=0)
    result = assert_run_equals_fit(shares, tmp_path, **CART, max_bins=256)
    assert len(result.model.owners["owner2"].columns["x1"].thresholds) == 255


@pytest.mark.parametrize(
    ("regression", "pruning"),
    [
        (False, {"prune": "pessimistic"}),
        (False, {"prune": "cost_complexity"}),
        (False, {"prune": "cost_complexity", "alpha": 0.02}),
        (True, {"prune": "cost_complexity"}),
        (True, {"prune": "cost_complexity", "alpha": 0.1}),
    ],
)
def test_pruning(regression, pruning, tmp_path):
    values = np.random.default_rng(0).normal(size=(200, 4))
    signal = values @ [1, 0, 2, 1.5]
    shares = overlapping(numbers(values[:, :3], signal if regression else signal > 0), 3, seed=1)
    chosen = CART | {"max_depth": 5, "test_fraction": 0.2}
    pruned = assert_run_equals_fit(shares, tmp_path, **chosen, **pruning).model.shapes[0]
    assert 1 < len(pruned) < len(fit_scenario(settings_of(**chosen), shares).model.shapes[0])


@each_learner
@pytest.mark.parametrize("idle", ["label", "evaluator", "further"])
@pytest.mark.parametrize(
    "held", [[], [2], [3, 4]], ids=["no column", "blank", "constant and names"]
)
@pytest.mark.quick("no column-*")
def test_an_owner_with_nothing_to_split_on(learner, idle, held, tmp_path):
    x, z = np.random.default_rng(0).integers(0, 4, (2, 100))
    table = table_of(x + z > 3, x=x, z=z, blank=[np.nan] * 100, same=["k"] * 100)
    names = replace(column("name", [f"n{at}" for at in range(100)]), declared=False)
    table, useful = replace(table, columns=(*table.columns, names)), iter([[0], [1]])
    hands = {
        name: held if name == idle else next(useful) for name in ("label", "evaluator", "further")
    }
    result = assert_run_equals_fit(setups(table, hands), tmp_path, **learner, test_fraction=0.2)
    assert splitting_owners(result) == hands.keys() - {idle}


def assert_a_weighted_job_equals_fit(learner, regression, folder):
    table = random_table(7, rows=150, columns=6, regression=regression)
    shares = overlapping(table, 3, seed=1, has_weights=True)
    return assert_run_equals_fit(shares, folder, **learner, max_bins=8, test_fraction=0.2)


@each_learner
@each_task
def test_without_the_kernel(learner, regression, tmp_path, monkeypatch):
    monkeypatch.setenv("VERTREE_NO_KERNEL", "1")
    result = assert_a_weighted_job_equals_fit(learner, regression, tmp_path)
    assert result.cost["matrix_product"] == "BLAS"


@each_learner
@each_task
@pytest.mark.quick("classes-boost")
def test_in_small_blocks(learner, regression, tmp_path, monkeypatch):
    whole = assert_a_weighted_job_equals_fit(learner, regression, tmp_path)
    monkeypatch.setattr(sizes, "ELEMENTS_AT_ONCE", 300)
    in_blocks = assert_a_weighted_job_equals_fit(learner, regression, tmp_path)
    assert in_blocks.cost["trips"] > whole.cost["trips"]


@each_learner
def test_with_the_matrix_on_disk(learner, tmp_path, monkeypatch):
    files, open_file = [], tempfile.TemporaryFile

    def watched(**options):
        files.append(open_file(**options))
        return files[-1]

    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(workspace, "MOST_IN_MEMORY", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(tempfile, "TemporaryFile", watched)
    assert_a_weighted_job_equals_fit(learner, False, tmp_path / "model")
    assert len(files) == 3 and not list(scratch.iterdir())


@each_learner
@pytest.mark.parametrize("short_of", ["of memory", "on disk"])
def test_a_job_that_cannot_fit_is_refused_before_it_begins(learner, short_of, monkeypatch):
    if short_of == "on disk":
        monkeypatch.setattr(workspace, "MOST_IN_MEMORY", 0)
        monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    else:
        monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    shares, steps = setups(random_table(7, rows=150, columns=6), 3), []
    with pytest.raises(InputError, match=f"needs about [0-9.,]+ .B {short_of}, .* lower max_bins"):
        train(settings_of(**learner), shares, in_memory, steps.append)
    assert not steps


@each_learner
@each_task
@pytest.mark.wide
def test_a_row_gets_the_same_answer_alone_and_among_100_000(learner, regression):
    values = np.random.default_rng(0).normal(size=(100_000, 3))
    table = numbers(values, values.sum(axis=1) if regression else values.sum(axis=1) > 0)
    job, shares = settings_of(**learner, max_bins=8), setups(table.take(np.arange(500)), 3)
    model, question = train(job, shares, in_memory).model, Question(probabilities=not regression)

    def lines(model, files):
        return predict(model, files, question, backend=in_memory).predictions.csv().splitlines()

    everyone = files_of(table, 3)
    together = lines(model, everyone)
    assert together == lines(fit_scenario(job, shares).model, everyone)
    for row in (0, 99_999):
        alone = files_of(table.take(np.array([row])), 3)
        assert lines(model, alone) == [together[0], together[1 + row]]


def noisy_owners(regression, has_weights=False):
    """One useful column among noise, which soon stops gaining."""
    values = np.random.default_rng(0).normal(size=(400, 5))
    signal = values[:, 3] + values[:, 4]
    table = numbers(values[:, :4], signal if regression else signal > 0)
    return overlapping(table, 2, seed=0, has_weights=has_weights)


@each_task
@pytest.mark.parametrize("has_weights", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.quick("unweighted-classes")
def test_early_stopping_stops_where_fit_does(regression, has_weights, tmp_path):
    chosen = BOOST | {"trees": 30, "early_stopping": 2, "learning_rate": 0.6, "test_fraction": 0.2}
    result = assert_run_equals_fit(noisy_owners(regression, has_weights), tmp_path, **chosen)
    assert 1 < len(result.model.shapes) < 25


@pytest.mark.parametrize(
    "learner",
    [
        BOOST,
        BOOST | {"trees": 8, "early_stopping": 1, "learning_rate": 1},
        CART,
        CART | {"prune": "cost_complexity"},
        ENTROPY | {"prune": "cost_complexity"},
    ],
    ids=["boost", "stopped early", "cart", "pruned", "entropy"],
)
@pytest.mark.quick("cart")
def test_five_folds_share_their_trips(learner, tmp_path, monkeypatch):
    owners = noisy_owners(regression=False)
    together = assert_run_equals_fit(owners, tmp_path, **learner, folds=5)
    monkeypatch.setattr(backend, "_MOST_SIDE_BY_SIDE", 4)
    in_two_groups = train(settings_of(**learner, folds=5), owners, in_memory)
    monkeypatch.setattr(backend, "_MOST_SIDE_BY_SIDE", 1)
    in_turn = train(settings_of(**learner, folds=5), owners, in_memory)
    assert_same(in_two_groups.model, together.model)
    assert_same(in_turn.model, together.model)
    assert together.cost["trips"] < in_two_groups.cost["trips"] < in_turn.cost["trips"]
    assert together.cost["trips"] < in_turn.cost["trips"] / 2


@each_learner
def test_an_empty_table_of_class_weights_is_no_weights(learner):
    owners = noisy_owners(regression=False)
    unweighted = fit_scenario(settings_of(**learner), owners).model
    job = settings_of(**learner, class_weight={})
    for result in (train(job, owners, in_memory), fit_scenario(job, owners)):
        assert_same(result.model, unweighted)
        assert not result.model.has_weighted_classes


ROW_WEIGHTS = {
    "none": None,
    "counts": [0, 0.5, 1, 1, 3],
    "any": [1, 2**0.5, np.pi],
    "very light": [1, np.pi, 1e-11],
}


def assert_entropy_equals_fit(seed, row_weights):
    """The seed also picks the class weights, the pruning, the limits and the number of owners."""
    rng = np.random.default_rng(seed)
    table = random_table(seed, columns=int(rng.integers(3, 7)))
    owners = setups(table, 2 + seed % 2)
    if ROW_WEIGHTS[row_weights]:
        weights = np.append(1.0, rng.choice(ROW_WEIGHTS[row_weights], len(table) - 1))
        data = owners[0].data.append_column("w", pa.array(weights))
        reading = owners[0].reading.changed(weight="w")
        owners[0] = owners[0].model_copy(update={"data": data, "reading": reading})
    job = settings_of(
        protocol="mpc",
        criterion="entropy",
        class_weight=str(rng.choice(["none", "balanced"])),
        prune=str(rng.choice(["none", "none", "pessimistic"])),
        max_bins=int(rng.choice([3, 8, 16])),
        max_depth=int(rng.integers(0, 5)),
        min_leaf=int(rng.integers(1, 4)),
    )
    assert_same(train(job, owners, in_memory).model, fit_scenario(job, owners).model)


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from(list(ROW_WEIGHTS)))
def test_entropy_on_tables_full_of_ties(seed, row_weights):
    assert_entropy_equals_fit(seed, row_weights)


@pytest.mark.wide
@pytest.mark.parametrize("row_weights", ROW_WEIGHTS)
@pytest.mark.parametrize("seed", range(40))
def test_entropy_on_many_more_tables(seed, row_weights):
    assert_entropy_equals_fit(seed, row_weights)


def test_entropy_without_the_kernel_and_in_small_blocks(tmp_path, monkeypatch):
    monkeypatch.setenv("VERTREE_NO_KERNEL", "1")
    monkeypatch.setattr(sizes, "ELEMENTS_AT_ONCE", 300)
    chosen = ENTROPY | {"class_weight": "balanced"}
    assert splitting_owners(assert_a_weighted_job_equals_fit(chosen, False, tmp_path))


@pytest.mark.parametrize("class_weight", ["none", {"k0": 1, "k1": np.pi}], ids=["even", "weighted"])
def test_of_splits_that_gain_no_entropy_the_first_wins(class_weight, tmp_path):
    """Every column is independent of the label, in groups too large for exact logarithms."""
    sides = [range(2), range(2), range(7), range(11), range(13)]
    values = np.array([*product(*sides)])
    labels = [f"k{parity}" for parity in values[:, 0] ^ values[:, 1]]
    chosen = ENTROPY | {"max_depth": 2, "class_weight": class_weight}
    result = assert_run_equals_fit(setups(numbers(values, labels), 2), tmp_path, **chosen)
    assert result.as_json()["tree"]["column"] == "x0"
    assert result.metrics["train"]["accuracy"] == 1


def test_entropy_is_refused_for_a_number():
    with pytest.raises(InputError, match="regression uses squared error; leave criterion out"):
        train(settings_of(**ENTROPY), noisy_owners(regression=True), in_memory)
