"""The two settings of a dealing move what they say, by measures that the dealing does not use."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import ExtraTreesClassifier

from support import one_line_error, vertree_json, wide
from vertree import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.data.builtin import synthetic
from vertree.scenarios.data.dealing import deal, icor, imbalance_of, rank_correlations
from vertree.scenarios.data.split import cut

X, Y = load_breast_cancer(return_X_y=True, as_frame=True)


def test_imbalance_makes_the_owners_importance_unequal():
    forest = ExtraTreesClassifier(10, random_state=0).fit(X, Y)
    importance = pd.Series(forest.feature_importances_, X.columns)

    def mean_imbalance(imbalance):
        dealings = [deal(X[:3], 4, imbalance=imbalance, seed=seed) for seed in range(20)]
        for dealt in dealings:
            assert all(dealt.values()) and sorted(np.hstack([*dealt.values()])) == sorted(X)
        totals = [[importance[names].sum() for names in dealt.values()] for dealt in dealings]
        return np.mean([imbalance_of(by_owner) for by_owner in totals])

    even, middling, lopsided = map(mean_imbalance, (0, 1, 100))
    assert even + 0.1 < middling < lopsided - 0.2 and lopsided > 0.8
    assert (imbalance_of([2, 2, 2]), imbalance_of([0, 5, 0])) == pytest.approx((0, 1))


def test_correlation_moves_icor_in_proportion_and_parts_alike_columns():
    spearman = X.corr("spearman").to_numpy()
    assert rank_correlations(X.to_numpy().T) == pytest.approx(spearman)
    reached = []
    between = []
    for correlation in (0, 0.5, 1):
        places = list(deal(X.to_numpy(), 4, correlation=correlation).values())
        assert list(map(len, places)) == [8, 8, 7, 7]
        assert sorted(np.hstack(places)) == list(range(30))
        reached.append(icor(spearman, places))
        owner = np.repeat(range(4), [8, 8, 7, 7])[np.argsort(np.hstack(places))]
        between.append(abs(spearman)[owner[:, None] != owner].mean())
    assert reached[0] + 0.2 < reached[2]
    assert reached[1] == pytest.approx((reached[0] + reached[2]) / 2, abs=0.005)
    assert between[0] < between[1] < between[2]


def test_icor_follows_its_definition_for_owners_of_any_size():
    spearman = X.corr("spearman").to_numpy()
    places = [[0], [3, 9, 4], [1, 2, 20, 21, 7]]

    def pcor(rows, columns):
        singular = np.linalg.svd(spearman[np.ix_(rows, columns)], compute_uv=False)
        return singular.std(ddof=1) / len(singular) ** 0.5 if len(singular) > 1 else 0

    differences = [pcor(a, b) - pcor(a, a) for a in places for b in places if a != b]
    assert icor(spearman, places) == pytest.approx(np.mean(differences))


def test_no_correlation_keeps_copies_together_despite_text_gaps_and_constants():
    first, second = np.random.default_rng(0).normal(size=(2, 200))
    frame = pd.DataFrame({"a": first, "b": second, "same": 1, "empty": np.nan})
    frame["a text"] = np.where(first > 0, "high", "low")
    frame["b gaps"] = frame["b"].mask(frame.index < 20)
    dealt = sorted(deal(frame, 3, correlation=0).values())
    assert dealt == [["a", "a text"], ["b", "b gaps"], ["same", "empty"]]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        (9, {"imbalance": 1, "correlation": 1}, "give only one"),
        (9, {"imbalance": -1}, "imbalance: should be greater"),
        (9, {"correlation": float("nan")}, "correlation: should be"),
        (2, {"imbalance": 1}, "3 owners cannot each have one of 2 columns"),
        (1001, {"correlation": 1}, "at most 1,000 columns"),
    ],
)
def test_a_dealing_that_cannot_be_is_refused(columns, settings, message):
    with pytest.raises(InputError, match=message):
        deal(np.zeros((2, columns)), 3, **settings)


@pytest.mark.parametrize("setting", ["imbalance", wide("correlation")])
def test_split_deals_as_python_does(tmp_path, setting):
    columns = X.iloc[:, :8]
    columns.assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
    words = "split", tmp_path / "t.csv", "--label", "y", "--owners", 2, "--out", tmp_path / "out"
    assert "should be greater" in one_line_error(*words, f"--{setting}", -1)
    found = vertree_json(*words, f"--{setting}", 0.5, "--seed", 3)
    assert found["owners"] == deal(columns, 2, seed=3, **{setting: 0.5})


def test_noise_goes_to_the_owner_of_its_column():
    reading = ReadSettings(noise={"y": 1, "X3": 2})
    portions = cut(synthetic(20, 4, 2), reading, {"a": [0, 1], "b": [2], "c": [3]})
    assert [portion.reading.noise for portion in portions.values()] == [{"y": 1}, {}, {"X3": 2}]
