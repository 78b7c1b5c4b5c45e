"""The real XGBoost loads an exported model, and gives vertree's scores."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost

import vertree as library
from support import ROOT, one_line_error, vertree, wide
from vertree.core.model.parts import SplitTest, UsedColumn
from vertree.core.render.features import Feature
from vertree.core.render.xgboost_json import as_xgboost
from vertree.core.tables.table import ColumnType
from vertree.scenarios.interface import SavedModel, _scenario_and_owners
from vertree.scenarios.train import fit_scenario

STORED = ROOT / "tests" / "stored"
GRADES = ["low", "fair", "high", "top"]
LABELS = ("two", "three", "number")

pytestmark = pytest.mark.filterwarnings("ignore::vertree.VertreeWarning")


def write_tables(folder, seed, rows=900):
    """Every kind of column bears on the labels, and most have gaps."""
    random = np.random.default_rng(seed)

    def gaps(values):
        return pd.Series(values).mask(random.random(rows) < 0.08)

    tenths = random.integers(-5, 6, (2, rows))
    job, town, grade, zone, days, hours = random.integers(
        0, [[40], [4], [4], [5], [900], [60]], (6, rows)
    )
    flag, owns = random.random((2, rows)) < 0.4
    score = tenths[0] / 4 - abs(tenths[1]) / 3 + 2 * (job % 3 == 0) + (town == 1) + grade / 2
    score += 1.5 * flag - owns + 1.5 * (zone == 2) + days / 400 + hours / 30
    score += random.normal(0, 0.3, rows)
    bank = {
        "id": [f"c{row}" for row in range(rows)],
        "size": gaps(tenths[0] / 10),
        "job": gaps([f"job {number}" for number in job]),
        "flag": flag,
        "grade [<5]": gaps(np.array(GRADES)[grade]),
        "joined": gaps(pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D")),
        "two": np.where(score > np.median(score), "yes", "no"),
        "three": pd.qcut(score, 3, labels=[*"abc"]),
        "number": 500 + 40 * score,
    }
    shop = {
        "id": bank["id"],
        "size": tenths[1] / 10,
        "Größe": gaps(np.array(["Bern", "Zürich", "東京", "Zug"])[town]),
        "zone": np.array([7, 10, 200, -3, 41])[zone],
        "owns": gaps(owns),
        "wait": gaps(pd.to_timedelta(hours, "h")),
    }
    files = {"bank": folder / "bank.csv", "shop": folder / "shop.csv"}
    pd.DataFrame(bank).to_csv(files["bank"], index=False)
    pd.DataFrame(shop).iloc[40:].to_csv(files["shop"], index=False)
    return files


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_tables(tmp_path_factory.mktemp("training"), seed=0)


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """Other rows, with categories that training never saw and other spellings of those it did."""
    files = write_tables(tmp_path_factory.mktemp("later"), seed=1)
    text = files["bank"].read_text().replace("job 7,", "pilot,").replace("job 9,", "JOB 9,")
    files["bank"].write_text(text)
    return files


def scenario(files, label, **tree):
    ignored = [other for other in LABELS if other != label]
    bank = {"label": label, "ignore": ignored, "ordinal": {"grade [<5]": GRADES}}
    return {
        "join": "left",
        "tree": {"learner": "boost", "trees": 12, "max_bins": 12, "learning_rate": 0.5, **tree},
        "owners": {
            "bank": {"data": files["bank"], "id": "id", **bank},
            "shop": {"data": files["shop"], "id": "id", "categorical": ["zone"]},
        },
    }


def fitted(described):
    written, owners = _scenario_and_owners(described, {})
    return SavedModel(fit_scenario(written.for_run().settings, owners).model)


def booster_of(saved):
    return xgboost.Booster(
        {"nthread": 1}, model_file=bytearray(as_xgboost(saved.model).text.encode())
    )


def our_scores(saved, files):
    """Return (rows, outputs) probabilities or numbers, as XGBoost lays them out."""
    if not saved.model.label.classes:
        return saved.predict(files)[["prediction"]].to_numpy()
    chances = saved.predict(files, probabilities=True).filter(like="probability_").to_numpy()
    return chances[:, 1:] if chances.shape[1] == 2 else chances


def assert_scores(booster, frame, expected, base_margin=None):
    matrix = xgboost.DMatrix(frame, base_margin=base_margin, enable_categorical=True, nthread=1)
    close = {"rtol": 1e-6, "atol": 1e-5}
    np.testing.assert_allclose(booster.predict(matrix, strict_shape=True), expected, **close)
    in_place = booster.inplace_predict(frame, base_margin=base_margin, strict_shape=True)
    np.testing.assert_allclose(in_place, expected, **close)
    margins = booster.predict(matrix, output_margin=True, strict_shape=True)
    shap = booster.predict(matrix, pred_contribs=True, strict_shape=True)
    np.testing.assert_allclose(shap.sum(axis=2), margins, **close)


@pytest.mark.parametrize(
    ("label", "regroup"), [("two", True), ("three", True), ("number", False), wide("two", False)]
)
def test_xgboost_gives_our_scores(files, later, label, regroup):
    saved = fitted(scenario(files, label, regroup=regroup))
    booster = booster_of(saved)
    assert booster.feature_names == [
        *("bank.size", "job", "flag", "grade (lt5)", "joined"),
        *("shop.size", "Größe", "zone", "owns", "wait"),
    ]
    frame = saved.features(later)
    assert frame.index.name == "id" and frame.index[3] == "c3"
    assert_scores(booster, frame, our_scores(saved, later))


def test_a_sample_with_noise_and_few_columns_is_exported_and_explained(files, later):
    described = scenario(files, "two", trees=4, max_columns=6) | {"sample_rows": 400}
    described["owners"]["shop"]["noise"] = {"size": 4, "zone": 4}
    saved = fitted(described)
    frame = saved.features(later)
    assert len(frame.columns) <= 6 and "zone" in frame
    chances = our_scores(saved, later)
    assert_scores(booster_of(saved), frame, chances)
    margins = saved.predict(later, explain=True).filter(regex="^(base$|why:)").sum(axis=1)
    np.testing.assert_allclose(1 / (1 + np.exp(-margins)), chances[:, 0])


@pytest.mark.wide
def test_a_frame_that_pandas_reads_needs_only_the_manuals_steps(files, tmp_path):
    described = scenario(files, "two", trees=4) | {"join": "inner"}
    library.run(described, out=tmp_path / "model")
    done = vertree("export", "model", "--format", "xgboost", "--out", "model.json", cwd=tmp_path)
    assert "probability of 'yes'" in done.stderr and "seconds since 1970" in done.stderr
    assert "32-bit" not in done.stderr
    classifier = xgboost.XGBClassifier(n_jobs=1, enable_categorical=True)
    classifier.load_model(tmp_path / "model.json")
    booster = classifier.get_booster()

    bank = pd.read_csv(files["bank"], parse_dates=["joined"])
    shop = pd.read_csv(files["shop"])
    frame = bank.merge(shop, on="id").rename(
        columns={"size_x": "bank.size", "size_y": "shop.size", "grade [<5]": "grade (lt5)"}
    )
    frame["joined"] = (frame["joined"] - pd.Timestamp(0)).dt.total_seconds()
    frame["wait"] = pd.to_timedelta(frame["wait"]).dt.total_seconds()
    frame["owns"] = frame["owns"].astype(float)
    frame["Größe"] = frame["Größe"].str.encode("ascii", "backslashreplace").str.decode("ascii")
    kinds = zip(booster.feature_names, booster.feature_types, strict=True)
    categorical = {name: "category" for name, kind in kinds if kind == "c"}
    frame = frame[booster.feature_names]

    # The sealed model is the one that fit grows, and that is quicker to ask.
    expected = our_scores(fitted(described), files)[40:]
    assert_scores(booster, frame.astype(categorical), expected)
    # A few rows have few of the categories, and so other codes.
    few = frame[5:12].astype(categorical)
    np.testing.assert_allclose(classifier.predict_proba(few)[:, 1:], expected[5:12], atol=1e-5)
    assert json.loads(booster.attr("vertree_classes")) == ["no", "yes"]
    assert "--overwrite" in one_line_error("export", "model", "--out", "model.json", cwd=tmp_path)
    assert "shop's part of the model is absent" in one_line_error(
        "export", "model/bank", "model/coordinator", "--out", "other.json", cwd=tmp_path
    )


@pytest.mark.parametrize("reading", [{"exposure": "years"}, {"ignore": ["years"]}], ids=str)
def test_a_count_takes_its_exposure_as_the_base_margin(reading):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((600, 3)), columns=["age", "late", "years"])
    table["claims"] = random.poisson(table["years"] * np.exp(table["age"] + 2 * table["late"]))
    data = {"bank": table.drop(columns="late").reset_index(), "shop": table[["late"]].reset_index()}
    owners = {name: {"data": frame, "id": "index"} for name, frame in data.items()}
    owners["bank"] |= {"label": "claims", **reading}
    saved = fitted({"tree": {"learner": "boost", "loss": "poisson", "trees": 8}, "owners": owners})
    booster = booster_of(saved)
    assert '"count:poisson"' in booster.save_config()
    offsets = np.log(table["years"]) if "exposure" in reading else None
    assert_scores(booster, saved.features(data), our_scores(saved, data), offsets)
    assert ("base_margin" in " ".join(as_xgboost(saved.model).notes)) == ("exposure" in reading)


def test_the_covers_give_xgboost_our_explanations(files):
    saved = fitted(scenario(files, "two", min_leaf=20))
    ours = saved.predict(files, explain=True)
    matrix = xgboost.DMatrix(saved.features(files), enable_categorical=True, nthread=1)
    theirs = booster_of(saved).predict(matrix, pred_contribs=True, approx_contribs=True)
    np.testing.assert_allclose(theirs[:, -1], ours["base"], atol=1e-3)
    np.testing.assert_allclose(theirs[:, 1], ours["why:job"], atol=1e-3)
    np.testing.assert_allclose(theirs[:, 5:-1].sum(axis=1), ours["why:shop"], atol=1e-3)


@pytest.mark.parametrize("name", ["boosted", "boosted-regression", wide("boosted-plain")])
def test_a_model_of_format_2_gives_the_scores_that_it_did(name):
    folder = STORED / "format-2" / name
    saved = library.load(folder / "model")
    tables = STORED / "format-1" / "tables"
    frame = saved.features({owner: tables / f"new-{owner}.csv" for owner in ("bank", "shop")})
    stored = pd.read_csv(folder / "predictions.csv", index_col="id").loc[frame.index]
    booster = booster_of(saved)
    if not saved.model.label.classes:
        assert_scores(booster, frame, stored[["prediction"]])
        return
    assert "divide each row" in " ".join(as_xgboost(saved.model).notes)
    chances = booster.inplace_predict(frame)
    assert_scores(booster, frame, chances)
    scaled = chances / chances.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(scaled, stored.filter(like="probability_"), atol=1e-5)


@pytest.mark.parametrize("threshold", [0.0, 0.1, -0.3, 1_700_006_400.0, 1e-50, -1e300, 1e300])
def test_a_value_on_a_threshold_stays_below_the_bound(threshold):
    feature = Feature("x", "bank", "x", UsedColumn(type=ColumnType(kind="number")), None)
    bound = feature.condition(SplitTest(column="x", threshold=threshold, branches=(0, 1, 1))).bound
    on_it = np.float32(np.clip(threshold, -3.4028234e38, 3e38))
    assert on_it < np.float32(bound) <= np.finfo(np.float32).max
    assert threshold > 3e38 or np.nextafter(on_it, np.float32(np.inf)) == bound


def test_a_column_with_too_many_digits_gets_a_note():
    rows = np.arange(200)
    table = pd.DataFrame({"id": rows, "serial": 10**10 + rows, "y": rows > 90})
    owners = {"bank": {"data": table[["id", "y"]], "id": "id", "label": "y"}}
    owners["shop"] = {"data": table[["id", "serial"]], "id": "id"}
    saved = fitted({"tree": {"learner": "boost", "trees": 1}, "owners": owners})
    assert "'serial' has more digits" in " ".join(as_xgboost(saved.model).notes)


def test_a_single_tree_is_refused_in_one_line(tmp_path):
    tree = STORED / "format-2" / "tree" / "model"
    assert "single tree" in one_line_error("export", tree, "--out", tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
