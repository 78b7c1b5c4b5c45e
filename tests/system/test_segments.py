"""An evaluation's intervals and segments, and what each party learns of them."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from support import one_line_error, vertree
from support.sites import Sites
from vertree import load
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.assessment.segments import large_enough
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question, segmenting_of
from vertree.core.model.segmenting import segments_of
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.progress import quiet
from vertree.core.tables.read.reader import read_table
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.predict import evaluate
from vertree.scenarios.train import fit_scenario, train

pytestmark = pytest.mark.filterwarnings("ignore::vertree.VertreeWarning")

ROWS = 900
BOOST = {"learner": "boost", "trees": 3, "max_depth": 2}
TREE = {"max_depth": 3}


@cache
def people():
    """The partner lacks most of those in the west, and the isles are small to begin with."""
    chance = np.random.default_rng(0)
    income, spend, noise = chance.normal(size=(3, ROWS)).round(2)
    signal = income + spend + noise
    return pd.DataFrame(
        {
            "id": np.arange(ROWS),
            "region": np.repeat(["north", "south", "west", "isles"], [400, 320, 150, 30]),
            "mass": chance.integers(1, 4, ROWS),
            "income": income,
            "spend": spend,
            "two": (signal > 0.5).astype(int),
            "three": np.array(["a", "b", "c"])[np.digitize(signal, [-1, 1])],
            "number": 100 * signal,
            "visits": chance.poisson(np.exp(signal / 3)),
        }
    )


def tables(label="two", frame=None):
    frame = people() if frame is None else frame
    is_known = (frame.region != "west") | (frame.id % 3 == 0)
    columns = ["id", "region", "mass", "income", label]
    return {"bank": frame[columns], "shop": frame.loc[is_known, ["id", "spend"]]}


@cache
def trained(how=fit_scenario, label="two", weight=None, **settings):
    by_id = ReadSettings(id=("id",))
    ignored = ("region",) if weight else ("region", "mass")
    readings = {"bank": by_id.changed(label=label, weight=weight, ignore=ignored), "shop": by_id}
    owners = [
        OwnerSetup(name=name, data=pa.table(table), reading=readings[name])
        for name, table in tables(label).items()
    ]
    job = JobSettings().with_settings(**settings)
    return train(job, owners, in_memory) if how is train else how(job, owners)


def evaluated(result, by=None, segments=None, frame=None, **reading):
    files = {
        name: (pa.table(table), ReadSettings(**reading if name == "bank" else {}))
        for name, table in tables(result.label, frame).items()
    }
    question = Question(segmenting=segmenting_of(by, segments))
    return evaluate(result.model, files, question, backend=in_memory)


@pytest.mark.parametrize(("label", "scorer"), [("two", roc_auc_score), ("number", r2_score)])
def test_each_large_segment_has_its_rows_score(tmp_path, label, scorer):
    trained(label=label, **TREE).save(tmp_path / "model")
    model = load(tmp_path / "model")
    answers = model.predict(tables(label), probabilities=label == "two")
    frame = people().assign(score=answers.iloc[:, -1].to_numpy()).dropna()
    found = model.evaluate(tables(label), by="Region")
    segments = {segment["segment"]: segment for segment in found["segments"]}
    assert list(segments) == ["north", "south", "west", "isles"]
    for name, rows in frame.groupby("region"):
        if len(rows) < 100:
            assert segments[name] == {"segment": name, "rows": None, "score": None, "metrics": None}
            continue
        score = segments[name]["score"]
        assert segments[name]["rows"] == len(rows)
        assert score["value"] == pytest.approx(scorer(rows[label], rows.score), abs=5e-4)
        assert score["low"] < score["value"] < score["high"]
    assert found["score"] == pytest.approx(model.evaluate(tables(label))["score"], abs=0.01)
    assert found["score"]["value"] == pytest.approx(scorer(frame[label], frame.score), abs=5e-4)


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(BOOST, id="boost"),
        pytest.param(TREE | {"label": "number", "weight": "mass"}, id="weighted number"),
        *(
            pytest.param(settings, id=name, marks=pytest.mark.wide)
            for name, settings in {
                "weighted tree": TREE | {"weight": "mass"},
                "three": BOOST | {"label": "three"},
                "left": BOOST | {"label": "number", "join": "left"},
                "counts": BOOST | {"label": "visits", "loss": "poisson"},
            }.items()
        ),
    ],
)
def test_mpc_finds_what_fit_does(settings):
    joint, pooled = (
        evaluated(trained(how, **settings), "region", 5) for how in (train, fit_scenario)
    )
    assert joint.found == pooled.found and joint.metrics == pooled.metrics
    assert joint.found["segments"][0]["score"]["low"] is not None


def test_an_interval_goes_by_group():
    """Each person is there six times, which must not narrow the interval."""
    once = people()[:150]
    repeated = pd.concat([once] * 6).assign(id=np.arange(900), mass=np.tile(once.id, 6))

    def width(frame, **reading):
        score = evaluated(trained(**TREE), frame=frame, **reading).found["score"]
        return score["high"] - score["low"]

    assert width(repeated, group="mass") == pytest.approx(width(once), rel=0.4)
    assert width(repeated, group="mass") > 1.6 * width(repeated)
    notes = evaluated(trained(**TREE), group="household").notes
    assert any("its intervals go by rows" in note for note in notes)


@pytest.mark.parametrize(
    ("values", "most", "expected"),
    [
        (list(range(1000)), 10, {f"{low} to {low + 199}": 200 for low in range(0, 1000, 200)}),
        ([*range(400), *[None] * 150], 3, {"0 to 199": 200, "200 to 399": 200, "(missing)": 150}),
        ([*[0] * 700, *range(1, 301)], 2, {"0": 700, "1 to 300": 300}),
        ([*[2] * 300, *[1] * 100, 3], 10, {"1": 100, "2": 300, "3": 1}),
        ([*"a" * 100, *"b" * 300, *"c" * 200, "d"], 3, {"b": 300, "c": 200, "(others)": 101}),
        ([f"code {number}" for number in range(300)], 10, {"(others)": 300}),
        ([*range(300), None], 1, {"(others)": 301}),
        (["2024-01-31"] * 120 + ["2023-05-01"] * 100, 10, {"2023-05-01": 100, "2024-01-31": 120}),
    ],
)
def test_a_column_is_cut_into_named_segments(values, most, expected):
    (column,) = read_table(pa.table({"by": values}), ReadSettings()).columns
    segments, names = segments_of(column, most)
    assert list(zip(names, np.bincount(segments).tolist(), strict=True)) == list(expected.items())


@pytest.mark.parametrize(
    ("sizes", "min_rows", "shown"),
    [
        ([100, 99, 300], 0, [True, False, True]),
        ([100, 150, 300], 200, [False, False, True]),
        ([300, 120, 3, 1], 0, [True, False, False, False]),
        ([300, 120, 0], 0, [True, True, False]),
    ],
)
def test_no_few_rows_are_left_to_be_found_by_subtraction(sizes, min_rows, shown):
    assert large_enough(np.array(sizes), min_rows).tolist() == shown


def test_the_terminal_lists_segments_and_names_what_is_wrong(tmp_path):
    trained(**BOOST).save(tmp_path / "model")
    for name, table in tables().items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    command = ("evaluate", "model", "--data", "bank=bank.csv", "--data", "shop=shop.csv")
    printed = vertree(*command, "--by", "region", cwd=tmp_path).stdout
    assert "AUC is 0." in printed and "(95% interval 0." in printed
    assert ["west", "too", "few"] in [line.split()[:3] for line in printed.splitlines()]
    described = json.loads(vertree(*command, "--by", "id", "--json", cwd=tmp_path).stdout)
    assert described["segments"][0]["segment"] == "0 to 224" and described["by"] == "id"
    for flags, problem in [
        (("--by", "regoin"), "did you mean 'region'"),
        (("--by", "spend"), "has no column 'spend' to evaluate by"),
        (("--by", "two"), "other than the label"),
        (("--segments", 3), "needs a column"),
        (("--by", "region", "--segments", 21), "20"),
    ]:
        assert problem in one_line_error(*command, *flags, cwd=tmp_path)


def test_an_older_protocol_says_that_it_has_no_segments():
    result = trained(train, protocol="plain", max_depth=1)
    assert evaluated(result).found == {"score": None}
    with pytest.raises(InputError, match="only a model that mpc trained can be evaluated by segm"):
        evaluated(result, "region")


def test_a_deployment_charges_each_segment_and_keeps_its_name_at_the_label_owner(tmp_path):
    sites = Sites(tmp_path, jobs_per_dataset=11, approval="each")
    for name, table in tables().items():
        table.to_csv(tmp_path / name / "data.csv", index=False)
        label = {"label": "two"} if name == "bank" else {}
        sites.configs[name]["datasets"]["training"] = {"data": "data.csv", "id": "id"} | label
        sites.write(name)
    question = Question(segmenting=segmenting_of("region", 4))
    with sites.serving():
        train_model(sites.coordinator(tree={"max_depth": 2}), quiet)
        with pytest.raises(InputError, match=r'bank refused.*needs segments = \["region"\]'):
            use_model(sites.coordinator(), Evaluation, question)
        sites.configs["bank"]["policy"]["segments"] = ["region"]
        sites.write("bank")
        measured = use_model(sites.coordinator(), Evaluation, question).measured
        flags = ("--by", "region", "--segments", 2)
        printed = vertree("coordinator", "evaluate", sites.path("notary"), *flags).stdout
        with pytest.raises(InputError, match="counts as 5 jobs, and dataset training has had 9"):
            use_model(sites.coordinator(), Evaluation, question)
    assert [segment.rows for segment in measured.segments] == [400, 320, None, None]
    assert {segment.name for segment in measured.segments} == {None}
    assert "segment 2" in printed and "north" not in printed + json.dumps(sites.log("shop"))
    told, _ = (
        json.loads(line["text"]) for line in sites.log("bank") if line["event"] == "evaluated"
    )
    north, _, west, _ = told["segments"]
    coarse = {key: round(value, 2) for key, value in vars(measured.segments[0].score).items()}
    assert north == {"name": "north", "rows": 400, "score": coarse, "metrics": None}
    assert west == {"name": "west", "rows": None, "score": None, "metrics": None}
    assert told["score"] is None
    assert {key for key, value in told["metrics"].items() if value} <= {"rows", "auc", "psi"}
