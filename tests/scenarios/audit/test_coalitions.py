"""Two of the three that compute can unmask. Other coalitions cannot, until a safeguard is gone."""

from functools import cache

import numpy as np
import pytest

from support import ROOT, vertree, wide
from support.tables import numbers, settings_of, setups
from vertree import InputError
from vertree.core.crypto.masked.rings import Moduli, Ring
from vertree.core.crypto.randomness import Stream
from vertree.scenarios.audit import interface
from vertree.scenarios.audit.findings import audit

WINE = ROOT / "scenarios" / "examples" / "wine" / "scenario.toml"
HANDS = {"labels": [0], "first": [1, 2], "further": [3], "last": [4, 5]}
IN_FULL = {
    "labels+coordinator": {"matches", "customers", "bins", "unmatched_bins", "splits"},
    "labels+first": {"matches", "bins", "splits"},
    "coordinator+first": {"labels", "matches", "customers", "bins", "splits"},
    "coordinator+further": {"matches", "customers", "splits"},
    "labels+further": set(),
    "first+further": set(),
    "further+last": set(),
}
BOOST = {"learner": "boost", "trees": 2}


def owners(is_number=False, kept=0.85, rows=600):
    """Only the first and the last columns bear on the label, and the last but one is constant."""
    chance = np.random.default_rng(0)
    values = chance.normal(size=(rows, 6))
    values[:, 4] = 0
    target = values[:, 0] + values[:, 5]
    return [
        setup.model_copy(update={"data": setup.data.filter(chance.random(rows) < kept)})
        for setup in setups(numbers(values, target if is_number else target > 0), HANDS)
    ]


def scores(given, names=IN_FULL, jobs=1, **settings):
    chosen = settings_of(**{"max_depth": 2} | settings)
    found = audit(chosen, given, jobs=jobs, coalitions=[name.split("+") for name in names])
    return {
        name: {aim: score for aim, score in found["parties"][name].items() if aim != "role"}
        for name in names
    }


def is_chance(score):
    """The masks are new in every run, so this allows for rare luck."""
    return score["attack"] <= score["baseline"] + 5 * score.get("standard_error", 0)


@cache
def under(protocol):
    return scores(owners(), protocol=protocol)


def assert_as_security_says(found):
    for name, by_aim in found.items():
        assert IN_FULL[name] <= by_aim.keys()
        for aim, score in by_aim.items():
            holds = score["attack"] > 0.98 if aim in IN_FULL[name] else is_chance(score)
            assert holds, (name, aim, score)


def test_each_coalition_gets_what_security_says_and_no_more():
    assert_as_security_says(under("mpc"))


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        wide({}, BOOST | {"subsample": 0.5}),
        wide({}, BOOST | {"folds": 2, "test_fraction": 0.25}),
        wide({}, {"jobs": 3, "test_fraction": 0.25, "class_weight": "balanced"}),
        wide({"rows": 1200}, BOOST | {"sample_rows": 600}),
        wide({}, BOOST | {"max_columns": 3, "subsample": 0.5}),
        wide({"is_number": True}, {}),
        wide({"is_number": True}, BOOST),
        wide({"kept": 0.6, "rows": 3000}, {}),
    ],
    ids=[
        "subsample",
        "folds",
        "three jobs",
        "sample",
        "few columns",
        "number",
        "boosted number",
        "fine bins",
    ],
)
def test_that_holds_for_other_jobs(table, settings):
    assert_as_security_says(scores(owners(**table), **settings))


@pytest.mark.wide
def test_a_left_join_shows_two_owners_the_rows_that_only_some_partners_have():
    found = scores(owners(), ["labels+first", "first+further"], join="left")
    assert found["labels+first"]["bins"]["attack"] == 1
    assert is_chance(found["first+further"]["bins"])


@pytest.mark.wide
def test_under_an_open_left_join_tokens_name_the_rows_that_a_member_lacks():
    found = scores(owners(), ["coordinator+first"], protocol="shuffle", join="left")
    assert found["coordinator+first"]["labels"]["attack"] == 1
    assert found["coordinator+first"]["bins"]["attack"] == 1


@pytest.mark.wide
def test_partners_need_have_no_column():
    values = np.random.default_rng(0).normal(size=(100, 2))
    given = setups(numbers(values, values[:, 0] > 0), {"labels": [0, 1], "first": [], "last": []})
    assert scores(given, ["labels+first"])["labels+first"]["splits"]["attack"] == 1


def test_without_masks_and_pads_one_seat_is_enough(monkeypatch):
    for ring in (Ring, Moduli):
        monkeypatch.setattr(ring, "random", lambda ring, stream, shape: np.zeros(shape, ring.dtype))
    monkeypatch.setattr(Stream, "below", lambda stream, limit, *shape: np.zeros(shape, np.uint32))
    found = scores(owners(), ["coordinator+further", "labels+further"])
    assert found["coordinator+further"]["labels"]["attack"] == 1
    assert all(by_aim["bins"]["attack"] == 1 for by_aim in found.values())


def test_the_coordinator_shows_a_further_owner_what_its_splits_say_of_the_labels():
    """Only one of its 30 columns counts, which 100 known rows are too few to find."""
    values = np.random.default_rng(0).normal(size=(500, 32))
    table = numbers(values, np.abs(values[:, 31]) > 0.7)
    given = setups(table, {"labels": [0], "first": [1], "further": range(2, 32)})
    found = scores(given, ["coordinator+further", "first+further"])
    assert found["coordinator+further"]["labels"]["attack"] > 0.95
    assert is_chance(found["first+further"]["labels"])


def test_noise_holds_against_a_coalition_that_unmasks():
    labels, *others = owners()
    noisy = labels.model_copy(update={"reading": labels.reading.changed(noise={"y": 1.0})})
    found = scores([noisy, *others], ["coordinator+first"])
    assert 0.6 < found["coordinator+first"]["labels"]["attack"] < 0.85


@pytest.mark.wide
def test_under_shuffle_the_coordinator_needs_a_mixer_to_line_the_columns_up():
    found = under("shuffle")
    assert found["coordinator+further"]["labels"]["attack"] == 1
    assert found["labels+coordinator"]["bins"]["attack"] == 1
    assert found["coordinator+first"]["bins"]["attack"] == 1
    assert is_chance(found["coordinator+further"]["bins"])
    assert is_chance(found["first+further"]["labels"])


@pytest.mark.wide
def test_under_paillier_the_coordinator_decrypts_an_owners_labels():
    found = under("paillier")
    assert found["coordinator+further"]["labels"]["attack"] == 1
    assert found["first+further"]["labels"]["attack"] < 1
    few = owners(is_number=True, kept=1, rows=60)
    solved = scores(few, ["labels+coordinator"], protocol="paillier", learner="boost", trees=15)
    assert not is_chance(solved["labels+coordinator"]["bins"])


@pytest.mark.wide
def test_a_coalition_is_named_on_the_command_line():
    printed = vertree("audit", WINE, "--coalition", "coordinator, grower", "--jobs", 2).stdout
    assert "mpc, 2 jobs together" in printed
    (line,) = (line for line in printed.splitlines() if "partners' bins" in line)
    assert line.startswith("coordinator+grower") and "100.0%" in line


def test_a_coalition_is_named_in_python():
    found = interface.audit(WINE, coalitions=[["coordinator", "taster"]], protocol="shuffle")
    assert found["parties"]["coordinator+taster"]["labels"]["attack"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"coalitions": [["coordinator", "taste"]]}, "did you mean 'taster'"),
        ({"coalitions": [["taster", "taster"]]}, "two or more parties"),
        ({"coalitions": ["coordinator", "taster"]}, "two or more parties"),
        ({"coalitions": [["grower", "taster", "laboratory"]]}, "has every file already"),
        ({"coalitions": [["grower", "taster"]], "attacks": {"own_splits": {}}}, "does not run"),
        ({"jobs": 0}, "at least 1"),
    ],
)
def test_a_bad_coalition_is_refused_before_any_job(arguments, message):
    with pytest.raises(InputError, match=message):
        interface.audit(WINE, **arguments)
