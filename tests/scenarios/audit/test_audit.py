"""Each attack succeeds where a protocol leaks. Under mpc they fail, until a safeguard is gone."""

import json
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict
from sklearn.datasets import load_diabetes
from sklearn.metrics import roc_auc_score

from support.tables import numbers, settings_of, setups
from vertree.coordinator.protocols import shuffle
from vertree.coordinator.protocols.shuffle import ShuffleCoordinator
from vertree.core.crypto.masked.rings import Ring
from vertree.core.crypto.randomness import Stream
from vertree.core.protocols.shuffle import pad_of
from vertree.core.tree.grower import Splitter
from vertree.parties.protocols import shuffle as owners_shuffle
from vertree.parties.protocols.plain import PlainOwner
from vertree.scenarios.audit.attacks import LabelInference
from vertree.scenarios.audit.export import write_views
from vertree.scenarios.audit.findings import audit, configured, findings
from vertree.scenarios.audit.guessing import auc
from vertree.scenarios.audit.recording import record
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Numbers

BOOST = {"learner": "boost", "trees": 4, "max_depth": 3}


def rare_class(rows=1000):
    """One row in seven is positive. Of three owners, the last has columns that say nothing."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, 6))
    return numbers(values, values[:, 0] + 2 * values[:, 2] + rng.normal(size=rows) / 2 > 2.4)


def quantity(rows=200):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, 6))
    return numbers(values, values[:, 0] + values[:, 1] + values[:, 3] + rng.normal(size=rows))


def overlapping(table):
    """Two owners, each of which lacks a quarter of the IDs."""
    chance, rows = np.random.default_rng(1), len(table)
    return [
        setup.model_copy(update={"data": setup.data.filter(chance.random(rows) < 0.75)})
        for setup in setups(table, 2)
    ]


def on_the_view():
    """The attacks that run no further jobs. test_chosen.py has the others."""
    attacks = configured({}).items()
    return {name: attack for name, attack in attacks if ".chosen." not in attack.__module__}


def attacked(owners, **settings):
    found = findings(record(settings_of(**{"max_depth": 3} | settings), owners), on_the_view())
    assert found["faults"] == []
    return found["parties"]


@cache
def audited(protocol, boosts=False):
    return attacked(setups(rare_class(), 3), protocol=protocol, **BOOST if boosts else {})


def gain(score):
    return score["attack"] - score["baseline"]


def is_noise(score):
    """The masks are new in every run, so this allows for rare luck."""
    return gain(score) <= 5 * score.get("standard_error", 0)


def test_auc_counts_ties_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    ranking, truth = rng.integers(5, size=200), rng.random(200) < 0.1
    assert auc(ranking, truth) == pytest.approx(roc_auc_score(truth, ranking))


@pytest.mark.parametrize("settings", [{}, BOOST], ids=["one tree", "boost"])
@pytest.mark.parametrize("table", [rare_class(), quantity()], ids=["classes", "number"])
def test_under_mpc_no_partner_or_coordinator_gains(table, settings):
    measured = {}
    for owners in (overlapping(table), setups(table, 2)):
        parties = attacked(owners, **settings)
        for name, score in (parties["owner2"] | parties["coordinator"]).items():
            if isinstance(score, dict):
                measured[name] = score
                assert is_noise(score), name
    assert {"label_inference", "matched_ids", "pinned_rows", "token_ids"} <= measured.keys()


def test_mpc_without_its_masks_is_caught(monkeypatch):
    monkeypatch.setattr(Ring, "random", lambda ring, stream, shape: np.zeros(shape, ring.dtype))
    parties = attacked(setups(rare_class(), 3))
    assert parties["owner2"]["label_inference"]["attack"] > 0.99
    assert parties["coordinator"]["token_labels"]["attack"] > 0.99


def test_mpc_without_its_shuffles_is_caught(monkeypatch):
    monkeypatch.setattr(Stream, "permutation", lambda stream, count: np.arange(count))
    parties = attacked(overlapping(rare_class()), **BOOST)
    assert parties["owner1"]["own_matched_ids"]["attack"] == 1
    assert parties["coordinator"]["token_labels"]["attack"] > 0.95


@pytest.mark.parametrize("boosts", [False, True])
def test_plain_gives_every_label_away(boosts):
    assert audited("plain", boosts)["owner3"]["label_inference"]["attack"] == 1


@pytest.mark.parametrize("boosts", [False, True])
def test_paillier_gives_much_away_through_node_membership(boosts):
    parties = audited("paillier", boosts)
    assert gain(parties["owner3"]["label_inference"]) >= 0.3
    assert parties["owner1"]["value_inference"]["most_exposed"]["column"] == "x2"


def test_under_shuffle_a_partner_that_knows_no_label_finds_the_rare_class():
    parties = audited("shuffle")
    assert all(is_noise(parties[name]["label_inference"]) for name in ("owner2", "owner3"))
    assert is_noise(parties["coordinator"]["token_labels"])
    assert parties["owner2"]["smaller_branch"]["attack"] > 0.8
    assert parties["owner3"]["smaller_branch"]["attack"] < 0.6


@pytest.mark.parametrize("join", ["inner", "left"])
def test_an_open_join_and_predictions_show_who_matched(join):
    owners = overlapping(quantity(500))
    assert attacked(owners, protocol="plain", join=join)["owner2"]["matched_ids"]["attack"] == 1
    hidden = attacked(owners, join=join, **BOOST)["owner1"]
    assert is_noise(hidden["own_matched_ids"]) and not is_noise(hidden["predicted_matches"])


def test_predictions_tell_the_label_owner_something_under_mpc():
    scores = attacked(overlapping(quantity()), learner="boost", trees=25, max_depth=4)["owner1"]
    assert scores["leaf_matches"]["measure"] == "auc"
    assert gain(scores["predicted_values"]) > 0.15


@pytest.mark.wide
def test_a_label_owner_that_coordinates_solves_for_rows_from_many_trees():
    owners = setups(quantity(100), 2)
    one, many = (
        attacked(owners, protocol="paillier", learner="boost", trees=trees)["owner1"]
        for trees in (1, 20)
    )
    assert one["solved_rows"]["attack"] < 0.5 < 0.9 < many["solved_rows"]["attack"]
    assert "solved_rows" not in audited("mpc")["owner1"]


@pytest.mark.parametrize(
    "broken",
    [np.zeros_like, lambda pad: pad[:1].repeat(len(pad), axis=0)],
    ids=["no pad", "one pad"],
)
def test_a_broken_shuffle_is_caught(broken, monkeypatch):
    for module in (shuffle, owners_shuffle):
        monkeypatch.setattr(module, "pad_of", lambda *given: broken(pad_of(*given)))
    owners = setups(rare_class(), {"label": range(4), "mixer": range(4, 6)})
    assert gain(attacked(owners, protocol="shuffle")["mixer"]["label_inference"]) >= 0.3


def pinned(table, **settings):
    parties = attacked(setups(table, 2), **{"max_depth": 1, "min_leaf": 1} | settings)
    return parties["coordinator"]["pinned_rows"]


@pytest.mark.parametrize(
    ("protocol", "share"), [("mpc", 0), ("plain", 0), ("paillier", 0.02), ("shuffle", 0.02)]
)
def test_count_tables_pin_down_a_row_that_is_alone_in_its_class(protocol, share):
    table = numbers(np.random.default_rng(0).normal(size=(100, 4)), [0, 1, *[2, 3] * 49])
    assert pinned(table, protocol=protocol)["attack"] == share


@pytest.mark.parametrize(
    ("values", "learner"), [([0.0, 1.0], "cart"), (["p", "q"], "cart"), (list("pqrs"), "id3")]
)
def test_best_splits_pin_down_such_a_row_where_each_branch_is_one_bin(values, learner):
    cells = np.random.default_rng(0).choice(values, size=(100, 4))
    table = numbers(cells, [0, 1, *[2, 3] * 49])
    assert pinned(table, protocol="plain", learner=learner)["attack"] == 0.02


def test_a_closed_child_is_its_parent_less_its_sibling():
    """The 6 rows with x0 = 0 are too few to split, and one of them is alone in its class."""
    values = np.random.default_rng(0).normal(size=(100, 4))
    values[:, 0] = np.arange(100) >= 6
    table = numbers(values, [1, *[0] * 5, *[1, 2] * 47])
    assert pinned(table, protocol="shuffle", max_depth=2, min_leaf=5)["attack"] == 0.01


def test_exact_sums_link_the_columns_and_more_trees_peel_more():
    table = quantity(150)
    one, many = (
        pinned(table, protocol="paillier", learner="boost", trees=trees, max_depth=4, target_bins=0)
        for trees in (1, 10)
    )
    assert 0 < one["attack"] < 0.9 < many["attack"]


def test_under_mpc_the_coordinator_pins_no_record_of_a_small_boosted_regression():
    table = numbers(*load_diabetes(return_X_y=True, scaled=False))
    recording = record(settings_of(learner="boost", trees=50), setups(table, 2))
    parties = findings(recording, on_the_view())["parties"]
    assert parties["coordinator"]["pinned_rows"]["attack"] == 0
    scores = [score for score in parties["owner2"].values() if isinstance(score, dict)]
    assert len(scores) >= 3 and all(map(is_noise, scores))


def test_a_sealed_models_leaves_show_records_where_they_test_every_column():
    cells = np.random.default_rng(0).integers(2, size=(200, 2))
    table = numbers(cells, cells @ [1.5, 0.7])
    assert pinned(table, **BOOST)["attack"] == 4 / 200


def test_coarse_scores_show_fewer_ways_through_the_trees_than_exact_ones():
    chance = np.random.default_rng(0)
    values = chance.normal(size=(1000, 6))
    table = numbers(values, values.sum(axis=1) + 2 * chance.normal(size=1000) > 0)
    settings = settings_of(test_fraction=0.25, **BOOST | {"trees": 6})
    recording = record(settings, setups(table, 2))
    attack = {"paths": on_the_view()["held_out_paths"]}
    coarse = findings(recording, attack)["parties"]["coordinator"]["paths"]["attack"]
    view = recording.views["coordinator"]
    boosting = view.part.boosting.model_copy(update={"hidden_bits": 1})
    part = view.part.model_copy(update={"boosting": boosting})
    recording.views["coordinator"] = replace(view, part=part)
    exact = findings(recording, attack)["parties"]["coordinator"]["paths"]["attack"]
    assert coarse < 0.2 and exact > coarse + 0.3


def test_a_splitter_that_the_audit_cannot_see_into_is_not_called_safe(monkeypatch):
    class Opaque(Splitter):
        def __init__(self, inner):
            self.decide, self.descend = inner.decide, inner.descend

        decide = descend = None

    splitter = ShuffleCoordinator.splitter
    monkeypatch.setattr(ShuffleCoordinator, "splitter", lambda *given: Opaque(splitter(*given)))
    table = numbers(np.arange(40).reshape(20, 2), [0, *[1] * 19])
    assert pinned(table, protocol="shuffle") is None


@pytest.mark.parametrize("protocol", ["mpc", "paillier"])
@pytest.mark.parametrize(
    "settings",
    [
        {"folds": 2, "prune": "cost_complexity", "test_fraction": 0.25, "class_weight": "balanced"},
        BOOST | {"early_stopping": 1, "join": "left", "test_fraction": 0.25},
        {"min_leaf": 500},
    ],
    ids=["folds", "early stopping", "no split"],
)
def test_every_attack_copes_with_other_jobs(protocol, settings):
    table = numbers(np.random.default_rng(0).normal(size=(150, 4)), [0, 1, 2] * 50)
    parties = attacked(overlapping(table), protocol=protocol, **settings)
    assert parties["owner1"]["predicted_values"]["measure"] == "auc"


def test_a_faulty_attack_does_not_stop_the_others():
    class Faulty(LabelInference):
        def run(self, view, examiner):
            raise KeyError("oops")

    attacks = on_the_view()
    attacks = {"faulty": Faulty(attacks["own_splits"].settings)} | attacks
    found = findings(record(settings_of(protocol="plain"), setups(rare_class(200), 2)), attacks)
    assert found["faults"] == [{"party": "owner2", "attack": "faulty", "error": "KeyError('oops')"}]
    assert found["parties"]["owner2"]["label_inference"]["attack"] == 1


def with_noise(owners, name, **noise):
    return [
        owner.model_copy(update={"reading": owner.reading.changed(noise=noise)})
        if owner.name == name
        else owner
        for owner in owners
    ]


def even_classes(rows=600):
    """The second owner's columns say nothing of the label."""
    values = np.random.default_rng(0).normal(size=(rows, 4))
    return setups(numbers(values, values[:, 0] > 0), 2)


def labels_read(owners, jobs, **settings):
    chosen = settings_of(protocol="plain", max_depth=1, **settings)
    only = {"label_inference": on_the_view()["label_inference"]}
    with patch("vertree.scenarios.audit.findings.configured", return_value=only):
        found = audit(chosen, owners, jobs=jobs)
    assert found["jobs"] == jobs and found["faults"] == []
    return found["parties"]["owner2"]["label_inference"]["attack"]


def test_jobs_together_average_out_noise_that_is_drawn_afresh(monkeypatch):
    chance = np.random.default_rng(0)

    def flipped(owner, targets):
        return targets.relabelled(targets.classes ^ (chance.random(len(targets.classes)) < 0.25))

    monkeypatch.setattr(PlainOwner, "disguised", flipped)
    assert labels_read(even_classes(), 1) < 0.82
    assert labels_read(even_classes(), 7, test_fraction=0.2) > 0.88


def test_attacks_are_scored_on_true_labels_and_more_jobs_have_the_same_noise():
    """An ε of 1 keeps 73% of the labels. A partner's own columns can add a little by luck."""
    owners = with_noise(even_classes(), "owner1", y=1.0)
    assert 0.65 < labels_read(owners, 1) < 0.8
    assert 0.65 < labels_read(owners, 7) < 0.8


def test_the_coordinator_pools_the_records_of_several_jobs():
    table = numbers(np.random.default_rng(0).normal(size=(100, 4)), [0, 1, *[2, 3] * 49])
    owners = setups(table, 2)
    blind, seeing = (
        record(settings_of(protocol=protocol, max_depth=1, min_leaf=1), owners)
        for protocol in ("plain", "shuffle")
    )
    attack = {"pinned": on_the_view()["pinned_rows"]}
    assert findings(blind, attack)["parties"]["coordinator"]["pinned"]["attack"] == 0
    assert findings(blind, attack, [seeing])["parties"]["coordinator"]["pinned"]["attack"] == 0.02


@pytest.mark.wide
@pytest.mark.parametrize("protocol", ["mpc", "plain"])
def test_every_attack_copes_with_several_jobs(protocol):
    owners = overlapping(quantity())
    first, second = (
        record(settings_of(protocol=protocol, max_depth=2, test_fraction=0.25, seed=seed), owners)
        for seed in (0, 1)
    )
    found = findings(first, on_the_view(), [second])
    assert found["faults"] == [] and found["jobs"] == 2
    assert is_noise(found["parties"]["owner2"]["matched_ids"]) == (protocol == "mpc")


def test_an_exported_view_is_enough_for_an_attack(tmp_path):
    views = record(settings_of(protocol="plain"), setups(rare_class(200), 2)).views
    write_views(views, tmp_path)

    def unsealed(party):
        lines = (tmp_path / party / "received.jsonl").read_text().splitlines()
        return [message for line in lines for message in json.loads(line)["unsealed"]]

    (labels,) = (
        message for message in unsealed("owner2") if message["kind"] == "vertree.plain.Labels"
    )
    classes = convert.read_numbers(ParseDict(labels["fields"]["classes"], Numbers()), None)
    with np.load(tmp_path / "owner1" / "labelled.npz", allow_pickle=False) as arrays:
        assert np.array_equal(classes, dict(arrays)["goals"][1])
    assert unsealed("coordinator") == []
    assert json.loads((tmp_path / "coordinator" / "nodes.jsonl").read_text().split("\n")[0])[
        "split"
    ]
