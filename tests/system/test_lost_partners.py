"""A left-join model whose partner matches less than it did, or has left."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tomli_w

from support import one_line_error, vertree, wide
from support.service import Service, bank_and_shop, call, eventually, write_shop
from support.sites import Sites
from vertree import load
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.errors import InputError, VertreeWarning
from vertree.core.model.departure import branch_for_missing
from vertree.core.model.match_rates import MatchCount, MatchRateError, refuse_shortfall
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.progress import quiet
from vertree.core.tree.tree import Route, Split
from vertree.scenarios.predict import predict

pytestmark = pytest.mark.filterwarnings("ignore::vertree.core.errors.VertreeWarning")

ROWS = 600
NAMES = ("shop", "bank", "telco")
TREES = {"cart": {"max_depth": 4}, "boost": {"learner": "boost", "trees": 3, "max_depth": 3}}
IN_FULL = {"probabilities": True, "explain": True}


def tables():
    """The shop has the bank's first 480 customers, and the telco its last 450."""
    rng = np.random.default_rng(0)
    ids = np.arange(ROWS)
    income, calls = rng.integers(0, 99, (2, ROWS))
    tier = rng.choice([*"abc"], ROWS)
    # Those whom the shop lacks are like its smallest tier, so they take a tree's smaller branch.
    is_risky = (tier == "a") | (ids >= 480)
    label = np.where(income + calls + 90 * is_risky > 150, "yes", "no")
    return {
        "shop": pd.DataFrame({"id": ids, "tier": tier})[:480],
        "bank": pd.DataFrame({"id": ids, "income": income, "y": label}),
        "telco": pd.DataFrame({"id": ids, "calls": calls})[150:],
    }


TABLES = tables()


def trained(folder, command, learner="cart", names=NAMES, **settings):
    owners = {name: {"data": f"{name}.csv", "id": "id"} for name in names}
    owners["bank"]["label"] = "y"
    for name in names:
        TABLES[name].to_csv(folder / f"{name}.csv", index=False)
    scenario = {"join": "left", "tree": TREES[learner], "owners": owners} | settings
    (folder / "s.toml").write_text(tomli_w.dumps(scenario))
    vertree(command, "s.toml", "--out", "model", cwd=folder)
    return folder / "model"


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("pooled"), "fit")


@pytest.fixture(scope="module", params=["fit", "mpc", wide("plain")])
def folder(request, pooled, tmp_path_factory):
    if request.param == "fit":
        return pooled
    return trained(tmp_path_factory.mktemp("joint"), "run", protocol=request.param)


def as_strangers(model, *names, **question):
    """The right predictions without these partners: those with files that match nobody."""
    strangers = {name: TABLES[name].assign(id=TABLES[name].id + 10_000) for name in names}
    files = {
        name: table for name, table in (TABLES | strangers).items() if name in model.model.owners
    }
    return model.predict(files, match_rates=dict.fromkeys(names, 0), **question)


def test_each_row_says_whether_every_partner_had_it(folder):
    model = load(folder)
    assert model.model.coordinator.match_rates == {"shop": 0.8, "telco": 0.75}
    printed = vertree("predict", folder, "--scenario", folder.parent / "s.toml").stdout
    frame = pd.read_csv(io.StringIO(printed))
    assert list(frame) == ["id", "prediction", "matched"]
    assert frame.id[frame.matched].tolist() == [*range(150, 480)]


def test_a_far_lower_rate_is_an_error_and_a_lesser_fall_a_note(folder):
    model = load(folder)
    seventh = TABLES | {"shop": TABLES["shop"][::7]}
    for use in (model.predict, model.evaluate):
        with pytest.raises(InputError, match=r"^shop has 69 of 600 rows.* 11\.5% against 80\.0%"):
            use(seventh)
    with pytest.warns(VertreeWarning, match=r"shop has 360 of 600 rows.* 60\.0% against 80\.0%"):
        frame = model.predict(TABLES | {"shop": TABLES["shop"][:360]})
    assert frame.matched.sum() == 210


def test_a_rate_that_is_given_replaces_trainings_and_still_holds(pooled):
    seventh = TABLES | {"shop": TABLES["shop"][::7]}
    assert len(load(pooled).predict(seventh, match_rates={"shop": 0.12})) == ROWS
    with pytest.raises(InputError, match=r"against 12\.0%"):
        load(pooled).predict(seventh | {"shop": TABLES["shop"][:14]}, match_rates={"shop": 0.12})


@pytest.mark.parametrize("keyword", ["without", "match_rates"])
def test_a_bare_number_for_partners_is_refused(pooled, keyword):
    with pytest.raises(InputError, match=f"{keyword} takes"):
        load(pooled).predict(TABLES, **{keyword: 0.5})


def test_keys_in_another_order_count_as_matched(pooled):
    keyed = {name: table.assign(branch="x") for name, table in TABLES.items()}
    files = {
        name: (pa.table(table), ReadSettings(id=("id", "branch"))) for name, table in keyed.items()
    }
    files["shop"] = pa.table(keyed["shop"]), ReadSettings(id=("branch", "id"))
    assert sum(predict(load(pooled).model, files, Question()).predictions.is_matched) == 330


def test_a_small_batch_does_not_fail_by_chance():
    rng = np.random.default_rng(1)
    for rate in (0.02, 0.3, 0.9):
        sizes = rng.integers(1, 300, 5000)
        counts = [MatchCount("shop", rng.binomial(rows, rate), rows, rate) for rows in sizes]
        refuse_shortfall(counts)
        assert np.mean([count.has_fallen for count in counts]) < 0.002
    refuse_shortfall([MatchCount("shop", 0, 30, 1.0)])
    with pytest.raises(MatchRateError) as refusal:
        refuse_shortfall([MatchCount("shop", 0, 31, 1.0)])
    assert "31" in refusal.value.details and "31" not in str(refusal.value)


def test_a_model_without_rates_notes_a_partner_that_matches_nobody(pooled, tmp_path):
    path = shutil.copytree(pooled, tmp_path / "model") / "coordinator" / "model.json"
    part = json.loads(path.read_text())
    del part["match_rates"], part["missing_bins"]
    path.write_text(json.dumps(part))
    model = load(tmp_path / "model")
    with pytest.warns(VertreeWarning, match="telco has 0 of 600 rows"):
        model.predict(TABLES | {"telco": TABLES["telco"].assign(id=range(1000, 1450))})
    older = model.model.coordinator
    assert branch_for_missing(older, Split(Route(2, (0, 4, 9), (0, 1, 0)), seen=(9,))) == 0
    with pytest.raises(InputError, match="does not record where shop's missing values go"):
        branch_for_missing(older, Split(Route(0, (0, 3, 4), (1, 0, 1)), seen=(0, 1, 3)))


@pytest.mark.parametrize("left", [["shop"], wide(["telco"]), wide(["shop", "telco"])])
def test_a_partner_that_has_left_needs_no_file_or_part(folder, pooled, tmp_path, left):
    copy = shutil.copytree(folder, tmp_path / "model", ignore=lambda *_: left)
    files = {name: table for name, table in TABLES.items() if name not in left}
    found = load(copy).predict(files, without=left, probabilities=True)
    expected = as_strangers(load(folder), *left, probabilities=True)
    assert found.equals(expected) and not found.matched.any()
    correct = (expected.prediction == TABLES["bank"].y).sum()
    assert load(copy).evaluate(files, without=left)["correct"] == correct


def test_what_a_model_cannot_do_without_is_refused_in_one_line(pooled, tmp_path):
    def refusal(folder, *flags):
        return one_line_error("predict", folder, "--scenario", folder.parent / "s.toml", *flags)

    assert "bank holds the label" in refusal(pooled, "--without", "bank")
    assert "did you mean 'shop'" in refusal(pooled, "--without", "shops")
    assert "from 0 to 1" in refusal(pooled, "--match-rate", "shop=30%")
    inner = trained(tmp_path, "fit", join="inner")
    assert "has an inner join" in refusal(inner, "--without", "shop")
    assert list(load(inner).predict(TABLES)) == ["id", "prediction"]


def deployed(folder, **policy):
    hands = dict(zip(NAMES, (range(2), range(2, 4), range(4, 6)), strict=True))
    allowed = {"probabilities": True, "explanations": True, "evaluators": ["shop"]}
    sites = Sites(folder, hands=hands, allow={"join": ["left"]}, **allowed | policy)
    for name in NAMES:
        TABLES[name].to_csv(folder / name / "data.csv", index=False)
        label = {"label": "y"} if name == "bank" else {}
        sites.configs[name]["datasets"]["training"] = {"data": "data.csv", "id": "id"} | label
        sites.write(name)
    return sites


def predicted(sites, without=(), **question):
    job = use_model(sites.coordinator(), Prediction, Question(**question), without=without)
    return pd.read_csv(sites.folder / f"bank/state/predictions/training-{job.job}.csv")


def allow(sites, name, **policy):
    sites.configs[name]["policy"] = sites.configs[name]["policy"] | policy
    sites.write(name)


@pytest.mark.parametrize("learner", ["cart", wide("boost")])
def test_a_deployment_does_without_its_first_partner_if_the_other_agrees(tmp_path, learner):
    sites = deployed(tmp_path)
    with sites.serving():
        train_model(sites.coordinator(join="left", tree=TREES[learner]), quiet)
    with sites.serving("bank", "telco"):
        with pytest.raises(InputError, match=r'telco refused.*needs without = \["shop"\]'):
            predicted(sites, ["shop"])
        allow(sites, "telco", without=["shop"])
        found = predicted(sites, ["shop"], **IN_FULL)
        evaluated = use_model(sites.coordinator(), Evaluation, Question(), without=["shop"])
        with pytest.raises(InputError, match="none is left; bank can train a model of its own"):
            predicted(sites, ["shop", "telco"])
    expected = as_strangers(load(trained(tmp_path, "fit", learner)), "shop", **IN_FULL)
    pd.testing.assert_frame_equal(found, expected.astype({"id": int}), check_like=True)
    assert evaluated.measured.metrics.correct == (expected.prediction == TABLES["bank"].y).sum()


@pytest.mark.parametrize("protocol", ["mpc", wide("plain")])
def test_a_deployment_shows_matches_only_by_consent_and_for_answered_rows(tmp_path, protocol):
    sites = deployed(tmp_path)
    allow(sites, "shop", matches=True, answers_per_person=2)
    with sites.serving():
        train_model(sites.coordinator(join="left", protocol=protocol, tree=TREES["cart"]), quiet)
        assert list(predicted(sites)) == ["id", "prediction"]
        allow(sites, "telco", matches=True)
        found = predicted(sites)
        assert found.id[found.matched].tolist() == [*range(150, 480)]
        allow(sites, "shop", answers_per_person=3)
        TABLES["bank"][:200].to_csv(tmp_path / "bank/data.csv", index=False)
        TABLES["telco"].assign(id=range(450)).to_csv(tmp_path / "telco/data.csv", index=False)
        predicted(sites)
        TABLES["bank"].to_csv(tmp_path / "bank/data.csv", index=False)
        found = predicted(sites)
    assert (
        found.matched[:200].isna().all()
        and found.matched[200:].tolist() == [True] * 250 + [False] * 150
    )


@pytest.mark.parametrize("protocol", ["mpc", wide("plain")])
def test_only_the_coordinators_operator_hears_the_rates(tmp_path, protocol):
    with deployed(tmp_path).serving() as sites:
        train_model(sites.coordinator(join="left", protocol=protocol, tree=TREES["cart"]), quiet)
        TABLES["shop"][:360].to_csv(tmp_path / "shop/data.csv", index=False)
        (note,) = use_model(sites.coordinator(), Prediction, Question()).notes
        assert note.startswith("shop has 360 of 600 rows, a match rate of 60.0% against 80.0%")
        TABLES["shop"][:123].to_csv(tmp_path / "shop/data.csv", index=False)
        for kind in (Evaluation, Prediction):
            with pytest.raises(InputError, match=r"shop has 123 of 600 .* 20\.5% against 80\.0%"):
                use_model(sites.coordinator(), kind, Question())
    assert not any("20.5%" in line["text"] for name in NAMES for line in sites.log(name))


@pytest.mark.wide
def test_a_service_is_not_ready_from_a_shortfall_until_the_partner_mends_its_file(tmp_path):
    sites = bank_and_shop(tmp_path, matches=True)
    with Service(sites).owners() as service:
        train_model(sites.coordinator(join="left", tree={"max_depth": 2}), quiet)
        write_shop(sites, sites.spend, ids=range(20))
        with service.coordinator():
            _, reply = service.ask({"id": 7}, {"id": 150})
            assert [row["matched"] for row in reply["predictions"]] == [True, False]
            assert service.ask(*({"id": customer} for customer in range(20, 120)))[0] == 429
            status, health = call(f"{service.url}/health")
            assert (status, health["ready"]) == (503, False) and "matched" in health["detail"]
            assert "shop has 0 of 100 rows, a match rate of 0.0% against 66.7%" in service.news[-1]
            write_shop(sites, sites.spend)
            eventually(lambda: "fresh join" in service.news[-1])
            eventually(lambda: call(f"{service.url}/health")[0] == 200)
            assert service.ask({"id": 150})[1]["predictions"][0]["matched"]


@contextmanager
def served(folder, *flags):
    command = [sys.executable, "-m", "vertree", "serve", folder, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr if "note:" not in line).split(": ")[0]
            eventually(lambda: call(f"{url}/health")[0] == 200)
            yield url
        finally:
            process.terminate()


@pytest.mark.wide
@pytest.mark.parametrize("names", [NAMES, NAMES[:2]])
def test_a_local_service_refuses_a_cut_file_and_does_without_that_partner(tmp_path, names):
    folder = trained(tmp_path, "run", "boost", names)
    expected = as_strangers(load(folder), "shop", **IN_FULL)[::50]
    TABLES["shop"][::7].to_csv(tmp_path / "shop.csv", index=False)
    scenario = "--scenario", tmp_path / "s.toml"
    assert "11.5% against 80.0%" in one_line_error("serve", folder, *scenario)
    (tmp_path / "shop.csv").unlink()
    shutil.rmtree(folder / "shop")
    with served(folder, *scenario, "--without", "shop") as url:
        request = {"rows": [{"id": customer} for customer in expected.id], **IN_FULL}
        rows = call(f"{url}/predict", request)[1]["predictions"]
    assert [row["probabilities"]["yes"] for row in rows] == expected.probability_yes.tolist()
    assert [row["why"]["shop"] for row in rows] == expected["why:shop"].tolist()
    assert {row["matched"] for row in rows} == {False}
