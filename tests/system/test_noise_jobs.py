"""Noise in whole jobs: local ones, and those of deployed owners and their service."""

import json
import math
import stat

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support import one_line_error, protocol_sweep, vertree_json
from support.service import Service, bank_and_shop
from support.tables import assert_same, settings_of
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.errors import InputError, VertreeError
from vertree.core.model.predictions import Question
from vertree.core.model.rereading import later_randomiser, read_later
from vertree.core.prepare.dataset import Dataset
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.render.summary import summary
from vertree.core.settings.reading import ReadSettings
from vertree.parties import training
from vertree.parties.jobs import opening
from vertree.scenarios import predict
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.scenario import load_scenario
from vertree.scenarios.train import fit_scenario, setups_of, train

NOISE = {"town": 2.0, "y": 3.0, "spend": 2.0}
SCENARIO = """
[owners.bank]
data = "bank/data.csv"
id = "id"
label = "y"
[owners.shop]
data = "shop/data.csv"
id = "id"
"""


@pytest.fixture
def sites(tmp_path):
    return bank_and_shop(tmp_path, seeds=[0, 5], folds=[0, 2])


@pytest.fixture
def scenario(sites):
    (sites.folder / "scenario.toml").write_text(SCENARIO)
    return sites.folder / "scenario.toml"


@pytest.fixture
def seen(monkeypatch):
    """Gather the shop's `spend` by ID, as each of its jobs goes on to use it."""
    found = []

    def note(table):
        found.extend(
            dict(zip(table.ids, column.texts(), strict=True))
            for column in table.columns
            if column.name == "spend"
        )
        return table

    class NotedDataset(Dataset):
        def __init__(self, table, *others):
            super().__init__(note(table), *others)

    monkeypatch.setattr(training, "Dataset", NotedDataset)
    monkeypatch.setattr(opening, "read_later", lambda *given: note(read_later(*given)))
    return found


def configure(sites, name, dataset="training", **settings):
    datasets = sites.configs[name]["datasets"]
    datasets[dataset] = datasets.get(dataset, {"data": "data.csv", "id": "id"}) | settings
    for owner in sites.hands:
        sites.write(owner)


def deployed_training(sites, **settings):
    train_model(sites.coordinator(**settings), lambda text: None)


def deployed_prediction(sites, **settings):
    use_model(sites.coordinator(**settings), Prediction, Question())


@protocol_sweep("mpc")
def test_run_equals_fit_and_later_jobs_see_the_same_noise(scenario, protocol):
    owners = setups_of(load_scenario(scenario, noise=NOISE))
    settings = settings_of(protocol=protocol, max_depth=3, seed=7)
    model = train(settings, owners, in_memory).model
    assert_same(model, fit_scenario(settings, owners).model)
    files = {owner.name: (owner.data, ReadSettings()) for owner in owners}
    later = predict.evaluate(model, files, Question(), backend=in_memory)
    assert later.metrics["confusion"] == summary(model)["metrics"]["train"]["confusion"]
    assert later.metrics["accuracy"] < 0.85


@pytest.mark.wide
def test_the_flag_goes_to_the_owner_of_its_column(scenario):
    result = vertree_json("fit", scenario, "--noise", "spend=2", "--noise", "y=1")
    assert result["noise"] == {
        "bank": {"y": {"epsilon": 1, "values": 2, "kept": pytest.approx(math.e / (math.e + 1))}},
        "shop": {"spend": {"epsilon": 2, "values": 4, "kept": pytest.approx(0.7112, abs=1e-4)}},
    }


def test_noise_for_a_column_that_no_owner_has_is_refused(scenario):
    with pytest.raises(InputError, match="no owner has a column 'spent'; did you mean 'spend'"):
        load_scenario(scenario, noise={"spent": 2})


@pytest.mark.wide
def test_a_bad_flag_gets_one_line(scenario):
    assert "COLUMN=EPSILON" in one_line_error("run", scenario, "--noise", "spend")
    assert "finite" in one_line_error("run", scenario, "--noise", "spend=inf")
    assert "id needs its true values" in one_line_error("run", scenario, "--noise", "id=1")


def test_a_column_to_evaluate_by_has_its_noise_though_the_model_does_not_use_it(scenario):
    owners = setups_of(load_scenario(scenario, noise={"town": 0.1}))
    bank = owners[0]
    part = fit_scenario(settings_of(max_depth=1), owners).model.owners["bank"]
    assert "town" not in part.columns
    by = read_later(part, bank.data, ReadSettings(), labelled=True, by="town").by
    assert (
        by.texts() == Dataset.read(bank.data, settings_of(), bank.reading).table.columns[1].texts()
    )


def test_noise_that_is_added_later_does_not_take_its_values_from_a_file_of_one_person(scenario):
    owners = setups_of(load_scenario(scenario))
    part = fit_scenario(settings_of(), owners).model.owners["bank"]
    changes = ReadSettings(noise={"income": 2, "town": 2})

    def alphabets(income, town):
        person = pa.table({"id": ["1"], "income": [income], "town": [town]})
        table = read_later(part, person, ReadSettings(), labelled=False)
        return later_randomiser(part, table, changes, None).alphabets

    chosen = alphabets(3, "a")
    assert chosen == alphabets(90, "c")
    assert chosen["town"].categories == ("a", "b", "c")
    assert chosen["income"].tops == pytest.approx((33, 66), abs=10)


def test_a_person_keeps_one_noisy_value_over_settings_restarts_files_and_datasets(sites, seen):
    configure(sites, "shop", noise={"spend": 2})
    for name in sites.hands:
        configure(sites, name, "bare", **({"label": "y"} if name == "bank" else {}))
    with sites.serving():
        deployed_training(sites, tree={"max_depth": 1})
    with sites.serving():
        deployed_training(sites, seed=5, folds=2, tree={"max_bins": 3, "max_depth": 1})
        deployed_prediction(sites, dataset="bare")
        # New customers move the quantiles of the shop's file.
        spend = np.append(sites.spend[:200], range(500, 600))
        changed = pd.DataFrame({"id": range(300), "spend": spend})
        changed[::-1].to_csv(sites.folder / "shop/data.csv", index=False)
        deployed_training(sites, dataset="bare", tree={"max_depth": 1})
    first = seen[0]
    assert len(seen) == 4
    assert len(set(first.values())) == 4
    assert all(first.items() <= later.items() for later in seen)

    state = sites.folder / "shop/state"
    assert stat.S_IMODE((state / "noise.key").stat().st_mode) == 0o600
    reading = ReadSettings(id="id", noise={"spend": 2})
    changed[:200].to_csv(sites.folder / "first.csv", index=False)
    by_seed = Dataset.read(sites.folder / "first.csv", settings_of(), reading).table.columns[0]
    assert 0.3 < np.mean(np.array(by_seed.texts()) == list(first.values())) < 0.8


def test_noise_covers_older_models_and_outlasts_its_line_in_the_config(sites, seen):
    for name in sites.hands:
        configure(sites, name, "later")
    with sites.serving():
        deployed_training(sites, model="older", tree={"max_depth": 2})
        configure(sites, "shop", noise={"spent": 1})
        with pytest.raises(VertreeError):
            deployed_prediction(sites, model="older", dataset="later")
        assert "no column 'spent' for noise" in sites.log("shop")[-1]["text"]
        configure(sites, "shop", noise={"spend": 1})
        deployed_prediction(sites, model="older", dataset="later")
        deployed_training(sites, model="newer", tree={"max_depth": 2})
        for noise in ({}, {"spend": 9}):
            configure(sites, "shop", noise=noise)
            deployed_prediction(sites, model="newer", dataset="later")
    clean, *noisy = seen
    assert len(set(clean.values())) > 50
    assert len(set(noisy[0].values())) == 3
    assert noisy == [noisy[0]] * 4


def test_a_new_class_or_type_is_refused_rather_than_drawn_afresh(sites):
    configure(sites, "bank", noise={"y": 1, "income": 1})
    with sites.serving():
        deployed_training(sites, tree={"max_depth": 1})
        sites.bank.replace("no", "never").to_csv(sites.folder / "bank/data.csv", index=False)
        with pytest.raises(VertreeError):
            deployed_training(sites)
        assert "was no class when its noise was first drawn" in json.dumps(sites.log("bank"))
        configure(sites, "bank", categorical="income")
        with pytest.raises(VertreeError):
            deployed_training(sites)
        assert "had another type or order" in json.dumps(sites.log("bank"))


@pytest.mark.wide
def test_the_service_answers_as_predict_does_whether_or_not_a_request_brings_values(sites):
    configure(sites, "bank", noise={"town": 1, "income": 1})
    configure(sites, "shop", noise={"spend": 2})
    with Service(sites).owners() as service:
        deployed_training(sites, protocol="mpc", tree={"max_depth": 4})
        deployed_prediction(sites, protocol="mpc")
        (path,) = sites.folder.glob("bank/state/predictions/*.csv")
        expected = pd.read_csv(path).prediction[:100].tolist()
        rows = sites.bank[:100].astype({"income": str})
        with service.coordinator():
            for columns in (["id"], ["id", "income", "town"]):
                _, reply = service.ask(*rows[columns].to_dict("records"))
                assert [row["prediction"] for row in reply["predictions"]] == expected


@pytest.mark.wide
def test_profile_and_compare_find_nothing_in_a_column_that_is_all_noise(scenario):
    def worth(*flags):
        columns = vertree_json("profile", scenario, *flags)["columns"]
        compared = vertree_json("compare", scenario, "--partners", "--folds", "2", *flags)
        gains = {column["column"]: column["information_gain"] for column in columns}
        return gains["spend"], compared["partners"]["shop"]["adds"]["value"]

    assert max(worth("--noise", "spend=0.01")) < 0.05 < min(worth())
