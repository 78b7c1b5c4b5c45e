"""`match` and `compare`, and the label owner alone on the matched rows."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import vertree as package
from support import one_line_error, sweep, vertree, vertree_json, wide
from support.sites import Sites
from support.tables import settings_of
from vertree.core.assessment.intervals import Estimate
from vertree.core.errors import InputError
from vertree.core.model.findings import Compared, Trial
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios import inquiries, train
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.reports.model_report import write_report_in

BOOST = {"learner": "boost", "trees": 4, "max_depth": 2}


def owners_of(**frames):
    return [
        OwnerSetup(
            name=name,
            data=pa.table(frame),
            reading=ReadSettings(id="id", label="y" if "y" in frame else None),
        )
        for name, frame in frames.items()
    ]


def market(rows=900, is_number=False):
    """`twin` has the useful column of `rich`, which has another. Each lacks some of the rows."""
    random = np.random.default_rng(rows)
    mine, common, rare, noise = random.normal(size=(4, rows))
    code = random.integers(40, size=rows)
    signal = mine + 1.5 * common + 1.5 * rare + code % 2 + random.normal(size=rows)
    ids = pd.DataFrame({"id": range(rows)})
    return {
        "twin": ids.assign(common=common)[50:],
        "bank": ids.assign(y=signal if is_number else signal > 0, mine=mine),
        "rich": ids.assign(common=common, rare=rare, code=[f"c{at}" for at in code])[:-103],
        "idle": ids.assign(noise=noise),
    }


def write_scenario(folder, frames):
    text = ""
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
        text += f'[owners.{name}]\ndata = "{name}.csv"\nid = "id"\n'
        text += 'label = "y"\n' if "y" in frame else ""
    (folder / "s.toml").write_text(text)
    return folder / "s.toml"


def test_match_counts_each_partners_rows_whatever_the_others_have(tmp_path):
    frames = market()
    frames["idle"]["id"] += 10_000
    scenario = write_scenario(tmp_path, frames)
    expected = {"rows": 900, "matched": {"twin": 850, "rich": 797, "idle": 0}, "common": 0}
    for flags in ([], ["--pooled"]):
        found = vertree_json("match", scenario, *flags)
        assert {key: found[key] for key in expected} == expected
    assert package.match(scenario).matched == expected["matched"]
    assert "88.6%" in vertree("match", scenario).stdout


@pytest.mark.parametrize(
    "settings",
    [
        BOOST | {"test_fraction": 0.3},
        {"max_depth": 3, "folds": 2},
        wide(BOOST | {"folds": 2, "join": "left"}),
        wide({"max_depth": 3, "test_fraction": 0.3, "prune": "cost_complexity"}),
    ],
)
@pytest.mark.parametrize("is_number", sweep([False, True], [False]))
def test_partners_are_worth_what_separate_runs_on_the_same_rows_say(settings, is_number):
    frames = market(is_number=is_number)
    settings = settings_of(**settings)
    found = inquiries.compare(settings, owners_of(**frames), {}, in_memory).finding
    assert found == inquiries.compare(settings, owners_of(**frames), {}, None).finding

    def run_with(*partners):
        """A partner that is left out still brings its IDs."""
        brought = {
            name: frame if name in ("bank", *partners) else frame[["id"]]
            for name, frame in frames.items()
        }
        return train.fit_scenario(settings, owners_of(**brought)).assessment[found.held_out]

    everyone = run_with(*frames)
    assert found.model_dump()["joint"] == everyone["joint"]
    for name, worth in found.model_dump()["partners"].items():
        assert worth["adds"] == run_with(name)["lift"]
        lost = everyone["joint"]["value"] - run_with(*frames.keys() - {name})["joint"]["value"]
        assert worth["unique"]["value"] == pytest.approx(lost, abs=1.5e-3)


def test_a_twin_has_nothing_unique_in_either_order():
    frames = market(3000)
    settings = settings_of(**BOOST | {"trees": 20}, test_fraction=0.3)
    found, reversed_found = (
        inquiries.compare(settings, owners_of(**dict(order)), {}, None).partners
        for order in (frames.items(), reversed(frames.items()))
    )
    assert found == reversed_found
    assert found["twin"]["adds"]["low"] > 0.05 and found["rich"]["unique"]["low"] > 0.05
    for figure in (found["twin"]["unique"], found["idle"]["adds"], found["idle"]["unique"]):
        assert figure["low"] <= 0


@pytest.mark.wide
def test_four_settings_give_four_runs_scores_for_under_two_fifths_of_the_trips():
    frames = market()
    owners = owners_of(bank=frames["bank"], rich=frames["rich"])
    settings = settings_of(**BOOST, test_fraction=0.3)
    choices = {"max_depth": ["2", "3"], "learning_rate": [0.1, 0.5]}
    compared = inquiries.compare(settings, owners, choices, in_memory)
    assert compared.finding == inquiries.compare(settings, owners, choices, None).finding
    runs = [
        train.train(settings.with_settings(**trial["settings"]), owners, in_memory)
        for trial in compared.trials
    ]
    scores = [run.assessment["test"]["joint"] for run in runs]
    assert [trial["score"] for trial in compared.trials] == scores
    values = [score["value"] for score in scores]
    assert len(set(values)) == 4 and values == sorted(values, reverse=True)
    behind = [trial["behind_best"]["value"] for trial in compared.trials]
    assert behind == pytest.approx([values[0] - value for value in values], abs=1.5e-3)
    assert compared.cost["trips"] <= 0.4 * sum(run.cost["trips"] for run in runs)
    assert compared.cost["bytes_by_phase"]["set-up"] == pytest.approx(
        runs[0].cost["bytes_by_phase"]["set-up"], rel=0.01
    )


def test_the_command_saves_a_page_with_a_plot_and_no_model(tmp_path):
    scenario = write_scenario(tmp_path, market(3000))
    done = vertree("compare", scenario, "--partners", "--max-depth", 4, "--out", tmp_path / "out")
    assert "rich improves the model, and no other" in done.stdout and "a quarter" in done.stderr
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.html", "result.json"}
    assert (tmp_path / "out/report.html").read_text().count("<circle") == 6
    ranked = package.compare(scenario, trials={"max_depth": [1, 4]}, pooled=True, folds=2)
    assert repr(ranked) == "The best AUC is with max_depth = 4."


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "either --partners or --try"),
        (["--try", "max_depth=3,3"], "at least two values"),
        (["--try", "max_depth=3,deep"], "max_depth"),
        (["--try", "max_bins=8,16"], "cannot vary max_bins"),
        (["--try", "trees=5,10"], "learner cart has no setting 'trees'"),
        (["--partners", "--protocol", "shuffle"], "needs protocol mpc"),
        (["--partners", "--learner", "c45"], "compare needs protocol mpc, and mpc serves cart"),
        (["--try", "max_depth=3,13", "--learner", "boost"], "needs protocol mpc, and mpc boosts"),
    ],
)
def test_a_bad_comparison_gets_one_line(tmp_path, flags, cause):
    assert cause in one_line_error("compare", write_scenario(tmp_path, market(200)), *flags)


def test_python_wants_lists_to_try(tmp_path):
    with pytest.raises(InputError, match="either partners=True or trials"):
        package.compare(write_scenario(tmp_path, market(200)), trials={"max_depth": 3})


def test_a_deployed_label_owner_gets_coarse_findings_and_each_model_is_charged(tmp_path):
    sites = Sites(tmp_path, jobs_per_dataset=5)
    shop = tmp_path / "shop/data.csv"
    pd.read_csv(shop, dtype=str)[:-23].to_csv(shop, index=False)
    with sites.serving():
        sites.coordinator(protocol="mpc", test_fraction=0.25, tree={"max_depth": 2})
        config = sites.path("notary")
        assert vertree_json("coordinator", "match", config)["matched"] == {"shop": 277}
        compare = ("coordinator", "compare", config)
        assert "allows max_depth up to 6" in one_line_error(*compare, "--try", "max_depth=2,7")
        exact = vertree_json(*compare, "--try", "max_depth=1,2,3")["trials"]
        assert "jobs_per_dataset = 6" in one_line_error(*compare, "--try", "max_depth=1,2")
        vertree(*compare, "--partners")
        assert "has had the 5 jobs" in one_line_error("coordinator", "match", config)
    folders = sorted(tmp_path.glob("*/state/findings/*"))
    assert {folder.parents[2].name for folder in folders} == {"bank"}
    counts, ranked, priced = (json.loads((one / "finding.json").read_text()) for one in folders)
    assert (counts["matched"], counts["common"]) == ({"shop": 280}, 280)
    assert [trial["score"] for trial in ranked["trials"]] == [
        {"value": round(trial["score"]["value"], 2), "low": None, "high": None} for trial in exact
    ]
    assert priced["joint"] is None and priced["rows"] % 10 == 0
    assert all(end == round(end, 2) for end in priced["partners"]["shop"]["adds"].values())
    assert "What each partner is worth" in write_report_in(folders[-1]).read_text()


def test_the_order_of_the_trials_tells_the_label_owner_only_the_best():
    def told(*scores):
        trials = [
            Trial(settings={"min_leaf": leaf}, score=Estimate(score, None, None), behind_best=None)
            for leaf, score in sorted(enumerate(scores), key=lambda pair: -pair[1])
        ]
        found = Compared(metric="auc", held_out="test", rows=500, join="inner", trials=trials)
        return found.for_label_owner()

    assert told(0.9, 0.821, 0.822) == told(0.9, 0.822, 0.821) != told(0.9, 0.82, 0.83)


def selective(seed, strength=0.0):
    """The partner knows mostly the rows with high targets."""
    random = np.random.default_rng(seed)
    mine, theirs, error, chance = random.normal(size=(4, 1500))
    target = mine + strength * theirs + error
    ids = pd.DataFrame({"id": range(1500)})
    return owners_of(
        bank=ids.assign(y=target, mine=mine), shop=ids.assign(theirs=theirs)[target > chance]
    )


@pytest.mark.parametrize("protocol", sweep(["mpc", "plain"], ["mpc"]))
@pytest.mark.parametrize("learner", [BOOST | {"trees": 8}, {"max_depth": 3}])
def test_the_label_owner_alone_may_train_on_the_matched_rows(protocol, learner):
    settings = settings_of(**learner, protocol=protocol, test_fraction=0.3, folds=2)
    run = train.train(settings, selective(0), in_memory)
    assert run.assessment == train.fit_scenario(settings, selective(0)).assessment
    bank, shop = selective(0)
    only_ids = shop.model_copy(update={"data": shop.data.select(["id"])})
    on_matched = train.fit_scenario(settings, [bank, only_ids]).assessment
    for name, assessed in run.assessment.items():
        assert assessed["alone"] == on_matched[name]["joint"]


@pytest.mark.parametrize("learner", [{"max_depth": 3}, wide({"learner": "boost"})])
def test_selective_matching_alone_earns_no_lift(learner):
    def lifts(strength):
        settings = settings_of(**learner, test_fraction=0.3)
        results = (train.fit_scenario(settings, selective(seed, strength)) for seed in range(40))
        return sum(result.verdict["finding"] == "lift" for result in results)

    assert lifts(0) <= 4 and lifts(1.5) >= 36
