import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from support import each_protocol, wide
from vertree import (
    InputError,
    VerticalBoostingClassifier,
    VerticalBoostingRegressor,
    VerticalTreeClassifier,
    VerticalTreeRegressor,
    VertreeWarning,
)
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": rng.random(300),
            "text": rng.choice(np.array(["Aa", "AA", None]), 300),
            "kind": pd.Categorical(rng.choice([10, 20, 30], 300)),
            "count": pd.array(rng.choice(np.array([1, 2, None]), 300), "Int64"),
            "flag": rng.random(300) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 300), "D"),
        }
    )
    return frame, np.where(
        (frame.text == "Aa") | (frame.kind == 20) & frame["count"].isna(), "NA", "ok"
    )


KINDS = [
    VerticalTreeClassifier,
    VerticalTreeRegressor,
    VerticalBoostingClassifier,
    VerticalBoostingRegressor,
]
WEIGHT_IS_REPETITION = {
    f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")
}
BRIEFLY = {"trees": 2, "learning_rate": 0.8, "max_depth": 2, "max_bins": 16}


@pytest.mark.parametrize(
    ("estimator", "failing"),
    [
        # min_leaf counts rows, so a repeated row fills a leaf that a heavy one does not.
        wide(VerticalTreeClassifier(), WEIGHT_IS_REPETITION),
        wide(VerticalTreeRegressor(), WEIGHT_IS_REPETITION),
        # One row of a light class may be a leaf. The check spares scikit-learn's own tree that, by
        # setting its min_weight_fraction_leaf.
        wide(VerticalTreeClassifier(min_leaf=1), {"check_class_weight_classifiers"}),
        wide(VerticalTreeRegressor(min_leaf=1), set()),
        # l2 and min_leaf are in rows of average weight, and rounding follows the rows.
        wide(VerticalBoostingClassifier(**BRIEFLY), WEIGHT_IS_REPETITION),
        (VerticalBoostingRegressor(**BRIEFLY), WEIGHT_IS_REPETITION),
    ],
    ids=lambda value: str(value) if hasattr(value, "fit") else "",
)
@pytest.mark.wide
def test_scikit_learns_own_checks_fail_only_where_the_manual_says(estimator, failing):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 50
    assert {check["check_name"] for check in results if check["status"] == "failed"} == failing


def weighable(kind):
    return kind(**({"trees": 3} if "trees" in kind().get_params() else {}))


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_of_weight_zero_is_as_good_as_absent_even_for_the_bins(kind):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 2)), columns=["sample_weight", "label"])
    labels, weights = (frame.sum(axis=1) > 0).astype(int), rng.choice([0, 1, 2.5], 300)
    kept = weights > 0
    model = weighable(kind).fit(frame, labels, sample_weight=weights)
    without = weighable(kind).fit(frame[kept], labels[kept], sample_weight=weights[kept])
    assert model.result_.trees == without.result_.trees
    assert model.result_.trees != weighable(kind).fit(frame[kept], labels[kept]).result_.trees


@pytest.mark.parametrize("kind", KINDS)
def test_heavy_rows_decide(kind):
    values, labels = np.zeros((40, 2)), np.arange(40) % 4 == 0
    predicted = weighable(kind).fit(values, labels, np.where(labels, 9, 1)).predict(values)
    assert predicted == pytest.approx(np.full(40, 1 if is_classifier(kind()) else 0.75), abs=1e-3)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "negative"),
        ([1, None], "missing"),
        ([1, "heavy"], "a number for each row"),
        ([0, 0], "above zero"),
        ([1, 1, 1], "X has 2 rows"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(InputError, match=f"sample_weight .*{message}"):
        weighable(VerticalTreeClassifier).fit([[0, 1], [1, 0]], [0, 1], weights)


def test_no_protocol_means_the_jobs_default_and_so_do_target_bins(data):
    frame, _ = data
    assert all(kind().protocol is None for kind in KINDS)
    default = VerticalTreeRegressor().fit(frame, frame.id).result_.as_json()
    assert default["protocol"] == JobSettings().protocol
    for protocol in ("shuffle", "plain"):
        result = VerticalTreeRegressor(protocol=protocol).fit(frame, frame.id).result_
        assert result.metrics["train"]["estimated"] == (protocol == "shuffle")


def test_shuffle_stands_in_for_the_default_with_a_warning(data):
    with pytest.warns(VertreeWarning, match="but not id3, so this job used shuffle") as caught:
        model = VerticalTreeClassifier(learner="id3").fit(*data)
    assert model.result_.as_json()["protocol"] == "shuffle" and caught[0].filename == __file__
    with pytest.raises(InputError, match="but not id3; use protocol shuffle"):
        model.set_params(protocol="mpc").fit(*data)


def test_boosting_takes_frames_and_its_own_parameters(data):
    frame, labels = data
    model = VerticalBoostingClassifier(3, trees=6, learning_rate=0.9, l2=0.5)
    assert model.fit(frame, labels).score(frame, labels) == 1
    assert np.array_equal(model.classes_[model.predict_proba(frame).argmax(axis=1)], labels)
    used = model.result_.as_json()["settings"]["tree"]
    assert (len(model.result_.trees), used["learning_rate"], used["l2"]) == (6, 0.9, 0.5)
    assert model.feature_importances_.argmax() == 1


@each_protocol
def test_frames_with_text_categories_and_gaps(data, protocol):
    frame, labels = data
    owners = {"a": ["kind", "day", "id"], "b": ["text"], "c": ["count", 4]}
    model = VerticalTreeClassifier(
        owners, protocol=protocol, class_weight={"NA": 2}, options=PROTOCOLS[protocol].exact_with
    ).fit(frame, labels)
    assert model.score(frame, labels) == 1
    assert np.array_equal(model.classes_[model.predict_proba(frame).argmax(axis=1)], labels)
    assert (model.feature_importances_ > 0).tolist() == [False, True, True, True, False, False]
    assert model.result_.tree["owner"] == "b" and model.result_.cost["bytes"] > 0


def test_pipelines_and_searches(data):
    frame, labels = data
    frame = frame[["text", "kind", "count"]].astype(object).fillna(np.nan)
    imputer = SimpleImputer(strategy="constant", fill_value="gap")
    pipeline = make_pipeline(imputer, VerticalTreeClassifier())
    assert cross_val_score(pipeline, frame, labels, cv=3).min() == 1
    search = GridSearchCV(VerticalTreeRegressor(owners=3), {"max_depth": [1, 4]}, cv=3)
    assert search.fit(data[0], data[0].id ** 2).best_params_ == {"max_depth": 4}


def test_a_column_without_an_owner_is_named(data):
    with pytest.raises(InputError, match="'kind' needs one owner"):
        VerticalTreeClassifier({"a": ["id"], "b": ["text"]}).fit(*data)


def test_processes_start_from_a_script_without_a_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import vertree\n"
        "model = vertree.VerticalTreeClassifier(processes=True, min_leaf=1)\n"
        "print(model.fit([[0, 1], [0, 2]], ['a', 'b']).predict([[0, 2]]))\n"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == "['b']\n"


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("Int64", "i8"),
        ("boolean", "?"),
        ("uint8", "u1"),
        ("category", "i8"),
        ("int32[pyarrow]", "i4"),
    ],
)
def test_classes_keep_the_labels_own_dtype(dtype, expected):
    values, labels = np.arange(20)[:, None], pd.Series(np.arange(20) // 10).astype(dtype)
    model = VerticalTreeClassifier().fit(values, labels)
    assert model.classes_.dtype == model.predict(values).dtype == np.dtype(expected)
    assert model.score(values, labels) == 1


def test_sparse_frames(data):
    dummies = pd.get_dummies(data[0][["text", "kind"]], sparse=True)
    dummies["id"] = data[0].id.astype(pd.SparseDtype(float, 0))
    model = VerticalTreeClassifier().fit(dummies, data[0].text == "Aa")
    assert model.score(dummies.sparse.to_dense(), data[0].text == "Aa") == 1


def fitted(column, labels, **settings):
    return VerticalTreeClassifier(min_leaf=1, **settings).fit(frame_of(column), labels)


def frame_of(column):
    return pd.DataFrame({"x": column, "constant": 0})


@pytest.mark.parametrize(("ordered", "accuracy"), [(False, 1), (True, 2 / 3)])
def test_only_ordered_categories_split_at_a_threshold(ordered, accuracy):
    column = pd.Categorical(["low", "mid", "high"] * 10, ["low", "mid", "high"], ordered)
    model = fitted(column, column == "mid", max_depth=1)
    assert model.score(frame_of(column), column == "mid") == pytest.approx(accuracy)


def test_a_level_that_training_lacks_keeps_its_place():
    levels = pd.CategoricalDtype(["none", "mild", "severe", "fatal"], ordered=True)
    column = pd.Series(["mild", "severe"] * 10, dtype=levels)
    model = fitted(column, column == "severe")
    later = frame_of(pd.Series(["none", "fatal"], dtype=levels))
    assert model.predict(later).tolist() == [False, True]


@pytest.mark.parametrize("ordered", [False, True])
def test_categories_that_look_like_numbers_or_gaps_stay_as_they_are(ordered):
    column = pd.Categorical(["007", "7", "NA", None] * 5, ordered=ordered)
    labels = [0, 1, 2, 3] * 5
    model = fitted(column, labels)
    for later in (column, column.astype(object)):
        assert model.predict(frame_of(later)).tolist() == labels


@pytest.mark.parametrize("then", [bool, object, float, "category"])
def test_booleans_mean_the_same_in_every_dtype(then):
    flags = pd.Series([True, False] * 10)
    model = fitted(flags.astype(then), flags)
    forms = [flags.astype(dtype) for dtype in (bool, object, float, int, "boolean", "category")]
    for later in (*forms, flags.astype(float).astype(object)):
        assert model.predict(frame_of(later)).tolist() == flags.tolist()


@pytest.mark.parametrize("stray", ["<1", "a; b"])
def test_an_error_about_a_cell_names_no_setting_for_files(stray):
    with pytest.raises(InputError, match=f"'{stray}' is not a number; correct it in X, or give"):
        fitted([*map(str, range(39)), stray], [0, 1] * 20)
