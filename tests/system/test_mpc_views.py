"""What each party receives under `mpc`. Every check also runs without a safeguard, and must fail.

A party's own keys stay fixed while the others change. Whatever it could unmask by itself would then
come out the same twice, so the difference between two such runs must be uniform.
"""

import json
import threading
from functools import cache, partial
from itertools import combinations

import numpy as np
import pyarrow.csv
import pytest

from support.mpc_views import (
    BINS,
    COORDINATOR,
    EVALUATOR,
    FURTHER_OWNER,
    LABEL_OWNER,
    MATCHED,
    OWNERS,
    PARTIES,
    PARTNER_ROWS,
    ROWS,
    SAMPLED,
    World,
    applied,
    trained,
)
from support.sites import Sites
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.crypto.agreement import SharedKey
from vertree.core.crypto.masked import comparison, gates
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import Disclosure
from vertree.core.crypto.masked.values import Shares
from vertree.core.crypto.randomness import Stream
from vertree.core.errors import VertreeError
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.mpc import disclosures, ensemble_prediction, forest, frames, selection
from vertree.core.protocols.mpc.fine_bins import FineBins
from vertree.core.protocols.mpc.join import Disguise
from vertree.core.protocols.mpc.protocol import MPC
from vertree.core.system.progress import quiet
from vertree.core.tree.histogram import FINE_BINS
from vertree.wire import convert

BOOST = {"learner": "boost", "trees": 2}
SETTINGS = {
    name: {"max_depth": 2, "test_fraction": 0.25} | chosen
    for name, chosen in {
        "tree": {},
        "entropy tree": {"criterion": "entropy", "class_weight": "balanced"},
        "boosted": BOOST,
        "regression tree": {"task": "regression", "join": "left"},
        "boosted regression": BOOST | {"task": "regression"},
        "weighted regression": BOOST | {"task": "regression", "weight": True},
        "counts": BOOST | {"loss": "poisson", "weight": True},
        "sampled": BOOST | {"subsample": 0.5, "colsample": 0.5, "monotone": True},
        "best columns": BOOST | {"max_columns": 2, "trees": 1},
        "sample of rows": BOOST | {"sample_rows": SAMPLED},
        "resumed": BOOST | {"resumed": True},
        "pruned tree": {"prune": "cost_complexity", "class_weight": "balanced", "folds": 2},
        "stopped early": BOOST | {"early_stopping": 1, "join": "left"},
        "regrouped": BOOST | {"max_bins": 3},
        "regrouped with weights": BOOST | {"max_bins": 3, "weight": True},
        "regrouped tree with weights": {"max_bins": 3, "weight": True},
    }.items()
}
COMPARISONS = {"partners": {}, "settings": {"l2": [1, 5]}}
PROFILES = [(name, "profile") for name in ("tree", "regrouped with weights")]
JOBS = [
    *((name, "train") for name in SETTINGS),
    *(("regrouped", what) for what in COMPARISONS),
    *PROFILES,
    *((name, "predict") for name in ("tree", "boosted", "boosted regression")),
    *((name, "evaluate") for name in ("boosted", "boosted regression", "counts")),
    ("tree", "explain"),
    ("tree", "segment"),
]
TREE, BOOSTED, PREDICTION = ("tree", "train"), ("boosted", "train"), ("boosted", "predict")

WORKING_BINS = 4
BEST_COLUMNS = ("best columns", "train")
REGROUPED = ("regrouped with weights", "train")

BASE = World()
OTHER_WORLDS = [
    World(labels=1),
    World(columns=1),
    World(matches=1),
    World(causes=("bank a", "bank b")),
    World(causes=("clinic b", "shop b"), labels=2, columns=2, matches=2),
]
STUMPS = World(causes=("shop a",), noise=0)
"""One split explains the label, so each boosted tree stops there."""

REVEALS = {
    value.name: name for name, value in vars(disclosures).items() if isinstance(value, Disclosure)
}
PLAIN_REVEALS = {"TARGET", "OWN_OUTCOMES", "OWN_SCORES", "CONCLUSIONS"}
"""They travel as text, whose length is a part of what their one recipient learns."""


@cache
def model_of(name, world):
    return trained(world, SETTINGS[name]).model


def run_of(job, world=BASE, fixed_for=(), draw=0):
    name, use = job
    if use == "train":
        return trained(world, SETTINGS[name], fixed_for, draw)
    if use == "profile":
        return trained(world, SETTINGS[name] | {"profile": True}, fixed_for, draw)
    if use in COMPARISONS:
        chosen = SETTINGS[name] | {"trees": 1, "compare": COMPARISONS[use]}
        return trained(world, chosen, fixed_for, draw)
    return applied(use, model_of(name, world), world, fixed_for, draw)


def only(kind, messages):
    return [message for message in messages if message.DESCRIPTOR.name == kind]


def name_of(message):
    """The name of the reveal that a message is, or else of its kind."""
    kind = message.DESCRIPTOR.name
    return REVEALS[message.name] if kind == "Disclosed" else kind


def revealed(name, messages):
    return [message.data for message in messages if name_of(message) == name]


def assert_uniform(values, limit):
    """Chi-squared, wide enough to fail by chance less than once in a million times."""
    counts = np.bincount(np.ravel(values), minlength=limit)
    chi_squared = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert len(counts) == limit and chi_squared < limit + 8 * np.sqrt(2 * limit) + 40


def assert_uniform_bins(one, other, bins):
    for values in (one, (one.astype(int) - other) % bins):
        assert_uniform(values, bins)


def partners_bins(run):
    (seating,) = only("Seating", run.received(LABEL_OWNER))
    shapes = (shape for owner in seating.owners[1:] for shape in owner.shapes)
    return [convert.read_shape(shape).modulus for shape in shapes]


def steps_are_uniform(party, job, fixed_for=None):
    """At an evaluator: each message and each m, and its difference from that of a second run."""
    runs = [run_of(job, BASE, fixed_for or [party], draw) for draw in (1, 2)]
    steps = (
        [message.data for message in only("Uniform", run.received(party))] + run.masked[party]
        for run in runs
    )
    bins, pooled, joins = partners_bins(runs[0]), [], 0
    for pair in zip(*steps, strict=True):
        one, other = (np.frombuffer(data, np.uint8) for data in pair)
        # The join's steps are modulo each column's number of bins.
        is_reduced = len(one) >= SAMPLED and len(one) % 2 == 0
        top = int(one.view("<u2").max()) if is_reduced else FINE_BINS
        if len(one) / len(bins) / 2 in (ROWS, SAMPLED) and WORKING_BINS <= top < max(bins):
            joins += 1
            columns = (step.view("<u2").reshape(-1, len(bins)).T for step in (one, other))
            for column in zip(*columns, bins, strict=True):
                assert_uniform_bins(*column)
            continue
        # Regrouping's and the slots' are modulo the number of fine bins, or of some working bins.
        if top < FINE_BINS:
            moduli = (
                [WORKING_BINS, *bins, FINE_BINS]
                if job == BEST_COLUMNS
                else [WORKING_BINS, FINE_BINS]
            )
            modulus = min(modulus for modulus in moduli if modulus > top)
            assert_uniform_bins(one.view("<u2"), other.view("<u2"), modulus)
            continue
        for octets in (one[:-1], (one ^ other)[:-1]):  # Bits may leave the last byte part empty.
            ones = int(np.bitwise_count(octets).sum())
            assert abs(ones - 4 * len(octets)) <= 6.5 * np.sqrt(2 * len(octets))
            pooled.append(octets)
    times = 2 if "subsample" in SETTINGS[job[0]] else 1  # Sorting by bucket masks the bins anew.
    expected = times * (3 if party == COORDINATOR else 2)
    if job == BEST_COLUMNS:  # The sample is masked anew, after the partner passes its m on.
        expected += 4 if party == COORDINATOR else 2
    assert joins == expected and len(pooled) > 10
    assert_uniform(np.concatenate(pooled), 256)


def at_label_owner(job):
    """The `Positions` and `PaddedColumn`s of two runs that differ in the keys that it lacks."""
    runs = [run_of(job, BASE, [LABEL_OWNER], draw) for draw in (1, 2)]
    return runs, [run.received(LABEL_OWNER) for run in runs]


def handed_tables_are_uniform(job):
    runs, views = at_label_owner(job)
    tables = [
        [np.frombuffer(message.bins, "<u2") for message in only("PaddedColumn", view)]
        for view in views
    ]
    bins = partners_bins(runs[0])
    for column in zip(*tables, bins, strict=True):
        assert len(column[0]) == ROWS + PARTNER_ROWS
        assert_uniform_bins(*column)
    numbers = [column for column, count in zip(tables[0], bins, strict=True) if count == BINS]
    assert len(numbers) == 4
    for one, other in combinations(numbers, 2):  # One pad for two columns would cancel here.
        assert_uniform_bins(one, other, BINS)


def positions_show_no_match(job):
    """They are distinct, spread over the whole table, and unrelated between partners and runs."""
    lists = [
        convert.read_numbers(message.positions, ROWS).astype(int)
        for view in at_label_owner(job)[1]
        for message in only("Positions", view)
    ]
    size = ROWS + PARTNER_ROWS
    assert [len(set(positions)) for positions in lists] == [ROWS] * 4
    for positions in (*lists, *((one - other) % size for one, other in combinations(lists, 2))):
        assert_uniform(positions * 10 // size, 10)


def the_rest_follows_from_the_label_owners_keys_and_results(job):
    """It gets no step of the program, and a reveal's m is the result plus its own masks."""
    _, views = at_label_owner(job)
    varying = ("Open", "Agree", "Positions", "PaddedColumn")
    one, other = (
        [message for message in view if message.DESCRIPTOR.name not in varying] for view in views
    )
    assert one == other and only("Disclosed", one) and not only("Uniform", one)


def outline(run, party):
    """Each message's kind, with its content if that is public, and otherwise its length."""
    for message in run.received(party):
        name = name_of(message)
        if name in ("Open", "Offer", "Agree", *PLAIN_REVEALS):  # Signatures vary in length.
            yield name
        elif name == "Stage":  # A partner is meant to hear whether one of its columns dominates.
            yield name, message.trees, message.ByteSize()
        elif name in ("Matched", "Label", "Columns", "Seating", "FRAME"):
            yield name, message.SerializeToString()
        else:
            yield name, message.ByteSize()


def outcome_of(run):
    return run.model.coordinator.trees if run.model else run.finding


def lengths_do_not_depend_on_secrets(job, worlds):
    base, others = run_of(job), [run_of(job, world) for world in worlds]
    for run in others:
        assert outcome_of(run) != outcome_of(base)
        for party in PARTIES:
            assert [*outline(run, party)] == [*outline(base, party)]


def trees_hide_their_shapes(job):
    shapes = [
        {tree.shape for tree in model_of(job[0], world).coordinator.trees}
        for world in (BASE, STUMPS)
    ]
    assert shapes == [{frames.complete(2)}, {frames.complete(1)}]
    lengths_do_not_depend_on_secrets(job, [STUMPS])


def the_choice_of_columns_is_hidden():
    """The label follows two columns of the label owner's, the evaluator's, or the further one's."""
    runs = [
        run_of(BEST_COLUMNS, World(causes=(f"{owner} a", f"{owner} b"), noise=0.2), OWNERS)
        for owner in OWNERS
    ]
    chosen = [np.flatnonzero(run.model.coordinator.training_importance).tolist() for run in runs]
    assert chosen == [[0, 1], [3, 4], [6, 7]]
    for party in PARTIES:
        first, *others = ([*outline(run, party)] for run in runs)
        assert others == [first, first]


def the_sample_shows_no_rows():
    """Its places are unrelated between two runs that take the same rows."""
    runs = (run_of(BEST_COLUMNS, BASE, [COORDINATOR], draw) for draw in (1, 2))
    one, other = (sample_places(run) for run in runs)
    assert one.sum() == other.sum() == SAMPLED and np.mean(one == other) < 0.65


def sample_places(run):
    """The dealer's half of the reveal is all of it, as the m of its own input is 0."""
    half = revealed("SAMPLE", run.received(COORDINATOR))[0]
    return np.unpackbits(np.frombuffer(half, np.uint8), count=ROWS)


def the_sample_cannot_be_lined_up_with_the_rows():
    """The coordinator has each row's m, and would find it again in what the partner passes on."""
    run = run_of(BEST_COLUMNS)
    size = 2 * ROWS * len(partners_bins(run))
    sent = [message.data for message in only("Uniform", run.from_owner[EVALUATOR])]
    joined, passed_on = (
        {row.tobytes() for row in np.frombuffer(data, "<u2").reshape(ROWS, -1)}
        for data in (
            next(m for m in run.masked[COORDINATOR] if len(m) == size),
            [data for data in sent if len(data) == size][1],
        )
    )
    assert len(joined & passed_on) < ROWS / 100


def a_further_owner_gets_only_sizes(job):
    kinds = [message.DESCRIPTOR.name for message in run_of(job).received(FURTHER_OWNER)]
    stage = ["Stage"] * (job[1] == "train")
    if job[0] == "resumed":  # It is asked to check that its part has room.
        stage = ["Done", "Stage"]
    assert kinds == ["Open", "Agree", "GroupKey", "Matched", "Label", *stage, "Finish"]


def table_halves(draw):
    """A run, and the partner's and the dealer's half of its first table: two words a row."""
    run = run_of(TREE, BASE, [COORDINATOR], draw)
    halves = (revealed("TABLE", run.from_owner[owner])[0] for owner in (EVALUATOR, LABEL_OWNER))
    return run, *(np.frombuffer(half, "<u4").reshape(ROWS, 2) for half in halves)


def a_table_comes_in_a_secret_order():
    one, other = (partners - dealers for _, partners, dealers in map(table_halves, (1, 2)))
    assert sorted(one.tolist()) == sorted(other.tolist())
    is_used = one.any(axis=1)
    assert 0 < is_used.sum() < MATCHED and np.mean((one == other).all(axis=1)[is_used]) < 0.5


def a_table_cannot_be_lined_up_with_the_rows():
    """The coordinator has each row's m, and would find it again in the partner's half."""
    run, partners, _ = table_halves(1)
    known = [np.frombuffer(m, "<u4") for m in run.masked[COORDINATOR] if len(m) == 8 * ROWS]
    assert known and np.isin(partners, known).mean() < 0.01


def the_coordinator_gets_no_names_and_no_key():
    run = run_of(TREE)
    seen = b"".join(message.SerializeToString() for message in run.received(COORDINATOR))
    seen += run.model.coordinator.model_dump_json().encode()
    secrets = [word.encode() for word in ("person-", "bank a", "shop kind", "clinic b", '"yes"')]
    secrets += [message.key for message in only("GroupKey", run.received(EVALUATOR))]
    secrets += [message.bins for message in only("PaddedColumn", run.received(LABEL_OWNER))]
    assert len(secrets) == 12 and not [secret for secret in secrets if secret in seen]


def during(step, method, replacement):
    """Replaces a method of `Stream`, but only for the draws that this step of `Party` makes."""

    def remove(patch):
        current, original = threading.local(), getattr(Stream, method)

        def marking(name, function):
            def marked(*given, **named):
                outer, current.step = getattr(current, "step", None), name
                try:
                    return function(*given, **named)
                finally:
                    current.step = outer

            return marked

        def drawing(stream, count):
            is_removed = getattr(current, "step", None) == step
            return replacement(count) if is_removed else original(stream, count)

        for name in ("split", "masked_apart", "masked_by_coordinator", "opened_unordered"):
            patch.setattr(Party, name, marking(name, getattr(Party, name)))
        patch.setattr(Stream, method, drawing)

    return remove


zeros = partial(np.zeros, dtype=np.uint8)
without_fresh_masks = during("masked_apart", "octets", zeros)
without_the_partners_share = during("split", "octets", zeros)
without_the_models_masks = during("masked_by_coordinator", "octets", zeros)
without_the_tables_pad = during("opened_unordered", "octets", zeros)
without_the_tables_shuffle = during("opened_unordered", "permutation", np.arange)


def without_masks_in(holder, name):
    """Every draw is 0 while this one function runs, and no other."""

    def remove(patch):
        current, function, octets = threading.local(), getattr(holder, name), Stream.octets

        def unmasked(*given):
            current.is_inside = True
            try:
                return function(*given)
            finally:
                current.is_inside = False

        def drawing(stream, count):
            return zeros(count) if getattr(current, "is_inside", False) else octets(stream, count)

        patch.setattr(holder, name, unmasked)
        patch.setattr(Stream, "octets", drawing)

    return remove


def without_pads(patch):
    pad = Disguise.pad
    patch.setattr(Disguise, "pad", lambda *given: np.zeros_like(pad(*given)))


def with_one_pad_for_all_columns(patch):
    first = cache(lambda disguise, modulus, pad=Disguise.pad: pad(disguise, -modulus, modulus))
    patch.setattr(Disguise, "pad", lambda disguise, column, modulus: first(disguise, modulus))


def without_shuffles(patch):
    patch.setattr(Stream, "permutation", lambda stream, count: np.arange(count))


def with_one_blank_for_all(patch):
    positions = Disguise.positions

    def sharing(disguise, matches):
        found, is_absent = positions(disguise, matches), matches == ABSENT
        return np.where(is_absent, found[is_absent][0], found)

    patch.setattr(Disguise, "positions", sharing)


def with_frames_to_fit_the_trees(patch):
    def fitted(whole):
        return max((tree.shape for tree in whole.trees), key=len), len(whole.trees)

    patch.setattr(forest, "frame_of", fitted)


def without_sealing(patch):
    patch.setattr(SharedKey, "seal", lambda key, subject, content: content)
    patch.setattr(SharedKey, "unseal", lambda key, subject, box: box)


each_job = pytest.mark.parametrize("job", JOBS, ids="-".join)


@each_job
@pytest.mark.parametrize("party", [COORDINATOR, EVALUATOR])
@pytest.mark.quick("*-boosted-*", "*-tree-*", "shop-best columns-train")
def test_an_evaluator_receives_uniform_steps_given_its_own_keys(party, job):
    steps_are_uniform(party, job)


@pytest.mark.parametrize("party", [COORDINATOR, EVALUATOR])
def test_so_it_does_when_a_large_batch_is_scored_and_explained(party, monkeypatch):
    monkeypatch.setattr(ensemble_prediction, "_FLAGS_WORTH_A_TRIP", 0)
    monkeypatch.setattr(ensemble_prediction, "_WORDS_IN_A_PICK", 0)
    steps_are_uniform(party, PREDICTION)
    steps_are_uniform(party, ("boosted", "explain"))


@pytest.mark.parametrize("job", [TREE, BOOSTED, PREDICTION], ids="-".join)
@pytest.mark.parametrize(
    "check",
    [
        handed_tables_are_uniform,
        positions_show_no_match,
        the_rest_follows_from_the_label_owners_keys_and_results,
        a_further_owner_gets_only_sizes,
    ],
)
def test_the_other_owners_views_are_as_promised(check, job):
    check(job)


@pytest.mark.parametrize(
    "job", [TREE, BOOSTED, REGROUPED, ("tree", "predict"), PREDICTION], ids="-".join
)
def test_lengths_do_not_depend_on_labels_columns_matches_or_winners(job):
    lengths_do_not_depend_on_secrets(job, OTHER_WORLDS)


def test_nor_do_those_of_a_prediction_with_its_psi():
    lengths_do_not_depend_on_secrets(("boosted regression", "predict"), OTHER_WORLDS[-1:])


def test_nor_do_a_comparisons_lengths():
    lengths_do_not_depend_on_secrets(("regrouped", "partners"), OTHER_WORLDS[-1:])


@pytest.mark.parametrize("name", ["regression tree", "boosted regression", "counts"])
def test_nor_do_a_regressions_lengths(name):
    lengths_do_not_depend_on_secrets((name, "train"), OTHER_WORLDS[-1:])


@pytest.mark.parametrize("job", [TREE, BOOSTED, ("tree", "predict"), PREDICTION], ids="-".join)
def test_trees_hide_their_shapes(job):
    trees_hide_their_shapes(job)


def test_a_partner_cannot_follow_the_rows_into_their_buckets():
    """It knows about where any ID's token lies, so a bucket that recurs there would show the ID."""
    run = run_of(("sampled", "train"))
    assert not revealed("BUCKETS", run.received(EVALUATOR))
    size = 2 * ROWS * len(partners_bins(run))
    joined, by_bucket = [
        {row.tobytes() for row in np.frombuffer(m, "<u2").reshape(ROWS, -1)}
        for m in run.masked[EVALUATOR]
        if len(m) == size
    ][:2]
    assert len(joined & by_bucket) < ROWS / 100


@pytest.mark.parametrize(
    "check",
    [
        the_choice_of_columns_is_hidden,
        the_sample_shows_no_rows,
        the_sample_cannot_be_lined_up_with_the_rows,
    ],
)
def test_max_columns_shows_neither_its_choice_nor_its_sample(check):
    check()


@pytest.mark.parametrize("name", SETTINGS)
def test_training_tells_the_label_owner_only_its_conclusions(name):
    """Its own file and keys are the same in both runs, and all else differs."""
    runs = [
        run_of((name, "train"), world, [LABEL_OWNER], draw)
        for draw, world in enumerate([BASE, World(scrambled=1)])
    ]
    assert runs[0].model.coordinator.trees != runs[1].model.coordinator.trees
    uniform_or_told = ("Open", "Agree", "Positions", "PaddedColumn", "CONCLUSIONS")
    one, other = (
        [
            message
            for message in run.received(LABEL_OWNER)
            if name_of(message) not in uniform_or_told
        ]
        for run in runs
    )
    if name == "stopped early":
        # The number of rounds is the one thing more that it learns.
        one, other = (
            [sent for sent in view if name_of(sent) != "IMPROVED"] for view in (one, other)
        )
    assert one == other

    parts = [run.model.owners[LABEL_OWNER] for run in runs]
    stored = [part.model_dump(exclude={"job": True, "label": {"conclusions"}}) for part in parts]
    assert parts[0].label.conclusions != parts[1].label.conclusions
    assert stored[0] == stored[1]
    assert (parts[0].trees, parts[0].label.outcomes, parts[0].label.boosting) == ((), (), None)


@pytest.mark.parametrize(
    "check",
    [
        a_table_comes_in_a_secret_order,
        a_table_cannot_be_lined_up_with_the_rows,
        the_coordinator_gets_no_names_and_no_key,
    ],
)
def test_the_coordinators_view_is_as_promised(check):
    check()


SAFEGUARDS = {
    "the coordinator's masks": (
        partial(steps_are_uniform, EVALUATOR, BOOSTED),
        without_fresh_masks,
    ),
    "the partner's masks": (partial(steps_are_uniform, COORDINATOR, TREE), without_fresh_masks),
    "masks in prediction": (partial(steps_are_uniform, EVALUATOR, PREDICTION), without_fresh_masks),
    "the masks of the coordinator's model": (
        partial(steps_are_uniform, EVALUATOR, PREDICTION),
        without_the_models_masks,
    ),
    "the owners' share in a product with the model": (
        partial(steps_are_uniform, COORDINATOR, PREDICTION),
        without_masks_in(Party, "split_between_sides"),
    ),
    "the masks of regrouping's tables": (
        partial(steps_are_uniform, COORDINATOR, REGROUPED),
        without_masks_in(FineBins, "tables"),
    ),
    "the masks of regrouping's look-ups": (
        partial(steps_are_uniform, EVALUATOR, REGROUPED),
        without_masks_in(FineBins, "look_up"),
    ),
    "a deal's share": (partial(steps_are_uniform, COORDINATOR, TREE), without_the_partners_share),
    "the masks of a half": (
        partial(steps_are_uniform, EVALUATOR, BOOSTED),
        without_masks_in(Shares, "half"),
    ),
    "the share of a borrow's gates": (
        partial(steps_are_uniform, COORDINATOR, BOOSTED),
        without_masks_in(comparison, "carry_out"),
    ),
    "the share of an AND's gates": (
        partial(steps_are_uniform, COORDINATOR, BOOSTED),
        without_masks_in(gates, "carry_out"),
    ),
    "the join's pads": (partial(handed_tables_are_uniform, TREE), without_pads),
    "distinct pads": (partial(handed_tables_are_uniform, TREE), with_one_pad_for_all_columns),
    "the join's shuffle": (partial(positions_show_no_match, PREDICTION), without_shuffles),
    "distinct blanks": (partial(positions_show_no_match, PREDICTION), with_one_blank_for_all),
    "a table's shuffle": (a_table_comes_in_a_secret_order, without_the_tables_shuffle),
    "a table's pad": (a_table_cannot_be_lined_up_with_the_rows, without_the_tables_pad),
    "the masks of the selection": (
        partial(steps_are_uniform, EVALUATOR, BEST_COLUMNS),
        without_masks_in(selection, "_selected"),
    ),
    "a sample's shuffle": (the_sample_shows_no_rows, without_shuffles),
    "a sample's pad": (
        the_sample_cannot_be_lined_up_with_the_rows,
        without_masks_in(Party, "passed_on"),
    ),
    "complete trees": (
        partial(trees_hide_their_shapes, PREDICTION),
        with_frames_to_fit_the_trees,
    ),
    "sealing": (the_coordinator_gets_no_names_and_no_key, without_sealing),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_check_fails_without_its_safeguard(safeguard, monkeypatch):
    """The job itself still runs to its end, or the error would be a `VertreeError`."""
    check, remove = SAFEGUARDS[safeguard]
    remove(monkeypatch)
    with pytest.raises(AssertionError):
        check()


@pytest.mark.parametrize("party", [COORDINATOR, EVALUATOR])
def test_the_steps_are_not_uniform_given_the_label_owners_keys_too(party):
    with pytest.raises(AssertionError):
        steps_are_uniform(party, PREDICTION, fixed_for=[party, LABEL_OWNER])


def test_regrouping_reveals_one_map_for_each_column_whatever_the_folds():
    """A map has two bits for each fine bin. Six columns are ordered, and three have categories."""
    run = trained(BASE, SETTINGS["regrouped"] | {"folds": 2})
    assert [len(data) for data in revealed("MAPS", run.received(COORDINATOR))] == [
        columns * 2 * FINE_BINS // 8 for columns in (6, 3)
    ]


def reveals_in(job):
    """For the label owner, the evaluator and the coordinator: the names that reach it."""
    run = run_of(job)
    return tuple(
        " ".join(
            sorted({REVEALS[message.name] for message in only("Disclosed", run.received(party))})
        )
        for party in (LABEL_OWNER, EVALUATOR, COORDINATOR)
    )


def test_these_are_all_the_reveals_and_their_recipients():
    """The coordinator announces the frame, and so never receives it."""
    told = "CONCLUSIONS ENOUGH_ROWS", "ENOUGH_ROWS"
    framed = "CONCLUSIONS ENOUGH_ROWS FRAME", "ENOUGH_ROWS FRAME"
    expected = {
        ("tree", "train"): (
            *framed,
            "ENOUGH_ROWS NODE_TOTALS OCCUPIED OWN_OUTCOMES TABLE TARGET WINNER",
        ),
        ("entropy tree", "train"): (
            *framed,
            "ENOUGH_ROWS NODE_TOTALS OCCUPIED OWN_OUTCOMES TABLE TARGET WINNER",
        ),
        ("pruned tree", "train"): (
            *framed,
            "ENOUGH_ROWS HELD_OUT_SUMS NODE_TOTALS OCCUPIED OWN_OUTCOMES TABLE TARGET WINNER",
        ),
        ("regression tree", "train"): (
            *framed,
            "ENOUGH_ROWS ERRORS HELD_OUT_SUMS NODE_TOTALS OCCUPIED OWN_SCORES TARGET WINNER",
        ),
        ("boosted", "train"): (*told, "ENOUGH_ROWS GRADES SAVINGS TABLE TARGET WINNER"),
        ("boosted regression", "train"): (*told, "ENOUGH_ROWS ERRORS GRADES SAVINGS TARGET WINNER"),
        ("weighted regression", "train"): (
            *told,
            "ENOUGH_ROWS ERRORS GRADES SAVINGS TARGET WINNER",
        ),
        ("counts", "train"): (*told, "ENOUGH_ROWS ERRORS GRADES SAVINGS TARGET WINNER"),
        ("counts", "evaluate"): ("CONCLUSIONS FRAME", "FRAME", "ERRORS TABLE TARGET"),
        ("sampled", "train"): (
            *told,
            "BUCKETS ENOUGH_ROWS GRADES SAVINGS TABLE TARGET WINNER",
        ),
        BEST_COLUMNS: (*told, "ENOUGH_ROWS GRADES SAMPLE SAVINGS TABLE TARGET WINNER"),
        ("sample of rows", "train"): (
            *told,
            "ENOUGH_ROWS GRADES MATCH_RATES SAVINGS TABLE TARGET WINNER",
        ),
        ("resumed", "train"): (
            "CONCLUSIONS ENOUGH_ROWS ROUNDS_SAVED",
            "ENOUGH_ROWS ROUNDS_SAVED",
            "ENOUGH_ROWS GRADES PADDED_SUMS SAVINGS TABLE TARGET WINNER",
        ),
        ("stopped early", "train"): (
            "CONCLUSIONS ENOUGH_ROWS IMPROVED",
            "ENOUGH_ROWS IMPROVED",
            "ENOUGH_ROWS GRADES IMPROVED OWN_SCORES SAVINGS TABLE TARGET WINNER",
        ),
        ("regrouped", "train"): (*told, "ENOUGH_ROWS GRADES MAPS SAVINGS TABLE TARGET WINNER"),
        ("regrouped", "partners"): (*told, "ENOUGH_ROWS GRADES SAVINGS TABLE TARGET WINNER"),
        ("regrouped", "settings"): (*told, "ENOUGH_ROWS GRADES SAVINGS TABLE TARGET WINNER"),
        REGROUPED: (*told, "ENOUGH_ROWS GRADES MAPS SAVINGS TABLE TARGET WINNER"),
        ("regrouped tree with weights", "train"): (
            *framed,
            "ENOUGH_ROWS HELD_OUT_SUMS MAPS NODE_TOTALS OCCUPIED OWN_OUTCOMES TABLE TARGET WINNER",
        ),
        **dict.fromkeys(
            PROFILES,
            (
                "CONCLUSIONS ENOUGH_ROWS PUBLISHED_NAMES",
                "ENOUGH_ROWS",
                "COLUMN_FIGURES ENOUGH_ROWS ROWS_COUNTED",
            ),
        ),
        ("tree", "predict"): ("ANSWERS FRAME", "FRAME", ""),
        ("boosted", "predict"): ("ANSWERS FRAME", "FRAME", ""),
        ("boosted regression", "predict"): ("ANSWERS FRAME SCORES_PSI", "FRAME", ""),
        ("tree", "explain"): ("ANSWERS CONTRIBUTIONS FRAME", "FRAME", "POSITIVE"),
        ("tree", "segment"): ("CONCLUSIONS FRAME", "FRAME", "SEGMENT_ROWS TABLE"),
        ("boosted", "evaluate"): ("CONCLUSIONS FRAME", "FRAME", "TABLE"),
        ("boosted regression", "evaluate"): ("CONCLUSIONS FRAME", "FRAME", "ERRORS TABLE TARGET"),
    }
    assert {job: reveals_in(job) for job in JOBS} == expected
    listed = {name for row in expected.values() for names in row for name in names.split()}
    assert listed == set(REVEALS.values())


@pytest.mark.parametrize(
    "kind", sorted(set(MPC.discloses) - {"Allowance", "Request", "Freshness", "Grouping"})
)
def test_an_owner_sends_just_what_the_protocol_declares(kind, monkeypatch):
    """Those that are left out are a service's, or need a partner's reasons."""
    monkeypatch.delitem(MPC.discloses, kind)
    with pytest.raises(VertreeError, match=f"what {kind} discloses"):
        run_of(TREE)


def left_with_the_partner(folder, world, protocol, tree):
    """A deployed partner's files and log after training and predicting, and the winning columns."""
    sites, jobs = Sites(folder, probabilities=True), []
    for owner in (LABEL_OWNER, EVALUATOR):
        pyarrow.csv.write_csv(world.files()[owner], folder / owner / "data.csv")
        label = {"label": "bank y"} if owner == LABEL_OWNER else {}
        sites.configs[owner]["datasets"]["training"] = {"data": "data.csv", "id": "id", **label}
        sites.write(owner)
    with sites.serving():
        config = sites.coordinator(protocol=protocol, test_fraction=0.25, tree=tree)
        jobs += train_model(config, quiet), use_model(config, Prediction, Question())
    state = folder / EVALUATOR / "state"
    files = {str(path.relative_to(state)): path.read_text() for path in state.rglob("model.json")}
    log = [(entry["event"], entry["text"]) for entry in sites.log(EVALUATOR)]
    kept = json.dumps([files, log]).replace(jobs[0].job, "the job")
    assert len(files) == 1 and [event for event, _ in log].count("finished") == 2
    return kept, jobs[0].part.trees[0].splits[0].route.column


@pytest.mark.parametrize(
    ("protocol", "tree", "is_same"),
    [("mpc", {}, True), ("mpc", BOOST, True), ("shuffle", {}, False)],
    ids=["tree", "boosted", "but not under shuffle"],
)
def test_a_partners_part_and_log_show_no_winner_and_no_match(tmp_path, protocol, tree, is_same):
    worlds = [
        World(causes=(cause,), matches=number)
        for number, cause in enumerate(("shop a", "shop b", "bank a"))
    ]
    kept, winners = zip(
        *(
            left_with_the_partner(tmp_path / str(number), world, protocol, tree | {"max_depth": 2})
            for number, world in enumerate(worlds)
        ),
        strict=True,
    )
    assert winners == (3, 4, 0)
    assert len(set(kept)) == (1 if is_same else 3)
