from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from support.tables import FULL, assert_same, fit, numbers, public, random_table, settings_of
from vertree.core.errors import InputError
from vertree.core.prepare.dataset import Dataset
from vertree.core.settings.reading import ReadSettings
from vertree.core.unrealization.growing import fit_unrealized
from vertree.core.unrealization.sets import Universe, recover, unrealize
from vertree.core.unrealization.stored import UnrealizedTable
from vertree.scenarios.studies.papers import worked_example

ALGORITHMS = ["ua", "mua"]


def unrealized(table, algorithm, **settings):
    return UnrealizedTable.of(Dataset(table, settings_of(**settings), ReadSettings()), algorithm)


def assert_same_tree(table, algorithm, **settings):
    stored, _ = unrealized(table, algorithm, **settings)
    stored = UnrealizedTable.model_validate_json(stored.model_dump_json())
    assert_same(fit_unrealized(stored, settings_of(**settings).tree)[0], fit(table, **settings))


def test_the_worked_example():
    assert [step["dp"] for step in worked_example("ua")] == [10, 8, 6, 4, 14, 12, 10]
    assert [step["dp"] for step in worked_example("mua")] == [10, 8, 6, 4, 10, 8, 6]
    assert worked_example("mua")[-1] == {"universe": 12, "du": 7, "dp": 6, "dropped": 4}


@given(st.integers(2, 9), st.lists(st.integers(0, 8), max_size=40), st.sampled_from(ALGORITHMS))
def test_the_sets_are_those_of_a_listed_universe(size, rows, algorithm):
    rows = [row % size for row in rows]
    dp = Counter()
    du = Counter()
    dropped = Counter()
    for row in rows:
        if not dp[row] or dp.total() == dp[row]:
            if algorithm == "mua":
                dropped = dropped + dp
                dp = Counter()
            dp.update(range(size))
        dp[row] -= 1
        decoy = max((at for at in range(size) if at != row), key=dp.get)
        dp[decoy] = dp[decoy] - 1
        du[decoy] = du[decoy] + 1
    sets = unrealize(rows, Universe((size,)), algorithm)
    assert sets.du == du
    assert [(sets.dp.count(at), sets.dropped.count(at)) for at in range(size)] == [
        (dp[at], dropped[at]) for at in range(size)
    ]


@given(st.integers(0, 10**6), st.sampled_from(ALGORITHMS), st.sampled_from(["id3", "cart", "c45"]))
def test_the_tree_is_the_originals(seed, algorithm, learner):
    table = random_table(seed)
    assume(len(table.label.categories) > 1)
    assert_same_tree(table, algorithm, learner=learner, min_leaf=1, max_bins=2 + seed % 5)


@pytest.mark.parametrize("name", ["diabetes", "spect-original", "car", "vote"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("learner", ["id3", "cart"])
def test_the_tree_is_the_originals_on_real_tables(name, algorithm, learner):
    assert_same_tree(
        public(f"{name}.arff"), algorithm, **FULL | {"learner": learner, "max_bins": 5}
    )


def test_a_universe_beyond_64_bits_stays_exact():
    values = np.random.default_rng(0).normal(size=(300, 70))
    table = numbers(values, values[:, 69] > 0)
    stored, _ = unrealized(table, "ua")
    assert stored.sets().dp.size(stored.sets().universe) == 2 * 32**70 - 600
    assert_same_tree(table, "ua")
    with pytest.raises(InputError, match=r"would have 4.587e\+105 rows"):
        stored.plain_tables()


def test_plain_tables_have_the_sets_sizes():
    stored, _ = unrealized(random_table(3, rows=30, columns=3), "mua", max_bins=2)
    sets = stored.sets()
    lines = {k: v.count("\n") - 1 for k, v in stored.plain_tables().items()}
    sizes = sets.dp.size(sets.universe), sets.dropped.size(sets.universe)
    assert lines == {"du.csv": 30, "dp.csv": sizes[0], "dropped.csv": sizes[1]}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_attack_recovers_nearly_all_of_pima(algorithm):
    stored, rows = unrealized(public("diabetes.arff"), algorithm, max_bins=3)
    sets = stored.sets()
    sets.du.clear()
    assert (recover(sets) & rows).total() > 0.95 * 768
