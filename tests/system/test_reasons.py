"""Explanations have a contribution for each name that a partner publishes."""

import io

import numpy as np
import pandas as pd
import pytest

from support import one_line_error, vertree, wide
from support.service import Service, bank_and_shop, eventually
from support.tables import settings_of, setups, table_of
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.progress import quiet
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.predict import predict
from vertree.scenarios.train import fit_scenario, train
from vertree.wire.channel import Channel
from vertree.wire.envelopes import encode, kind_of

ROWS = np.random.default_rng(0).integers(0, 2, (6, 300))
TABLE = table_of(
    ROWS.T @ [3, 2.5, 2, 3.5, 2.2, 2.8] + np.sin(np.arange(300)),
    **dict(zip("pqrstu", ROWS, strict=True)),
)
HANDS = {"shop": [1, 2, 3], "bank": [0], "telco": [4, 5]}
BOOST = {"learner": "boost", "trees": 4, "max_depth": 3}


def owners_with(**reasons):
    owners = setups(TABLE, {name: HANDS[name] for name in ("bank", "shop", "telco")})
    for owner in owners:
        owner.reading = owner.reading.changed(reasons=reasons.get(owner.name, {}))
    return [owners[1], owners[0], owners[2]]  # The label owner need not come first.


def explained(model, **reasons):
    files = {
        owner.name: (
            owner.data,
            ReadSettings(**{"reasons": reasons[owner.name]} if owner.name in reasons else {}),
        )
        for owner in owners_with()
    }
    predicted = predict(model, files, Question(explain=True), None, in_memory)
    return pd.read_csv(io.StringIO(predicted.predictions.csv()))


@pytest.fixture(scope="module")
def sealed():
    return train(settings_of(protocol="mpc", **BOOST), owners_with(), in_memory).model


@pytest.mark.parametrize("learner", [BOOST, wide({"max_depth": 6})])
def test_a_name_has_its_columns_contributions_and_the_partner_the_rest(learner):
    owners = owners_with(shop={"Spending": ["s", "Q"]}, telco={"Calls": ["u"], "Bills": ["t"]})
    job = settings_of(protocol="mpc", **learner)
    found = explained(train(job, owners, in_memory).model)
    assert found.equals(explained(fit_scenario(job, owners).model))
    names = ["p", "shop", "telco", "Spending", "Bills", "Calls"]
    assert list(found.columns[3:]) == [f"why:{name}" for name in names]
    # An owner that has all the columns gets a contribution for each.
    alone = setups(TABLE, {"bank": range(6), "shop": []})
    files = {owner.name: (owner.data, ReadSettings()) for owner in alone}
    by_column = predict(fit_scenario(job, alone).model, files, Question(explain=True)).predictions
    each = pd.read_csv(io.StringIO(by_column.csv())).set_index(found.columns[0])
    each = each.loc[found.iloc[:, 0]]
    assert each.filter(like="why:").std().drop("why:shop").min() > 0.1
    expected = [each["why:p"], each["why:r"], 0 * each["why:p"], each["why:q"] + each["why:s"]]
    assert np.allclose(found.iloc[:, 3:].T, [*expected, each["why:t"], each["why:u"]])
    assert np.allclose(found.iloc[:, 2:].sum(axis=1), found["prediction"])


def test_names_can_be_added_later_and_none_replaces_another_contribution(sealed):
    plain = explained(sealed)
    assert list(plain.columns[3:]) == ["why:p", "why:shop", "why:telco"]
    shop = {"p": ["q"], "Debt": ["r"], "shop.p": ["s"]}
    named = explained(sealed, shop=shop, telco={"Debt": ["t"], "shop": ["u"]})
    assert [column.removeprefix("why:") for column in named.columns[6:]] == [
        *("shop.Debt", "shop.p", "shop.shop.p", "telco.Debt", "telco.shop")
    ]
    assert named["why:p"].equals(plain["why:p"])
    assert np.allclose(named.iloc[:, 6:9].sum(axis=1), plain["why:shop"])


def test_no_message_has_a_name_and_only_the_coordinator_gets_the_grouping(sealed, monkeypatch):
    def traffic(reasons):
        """List what the owners receive, and what the coordinator does. Only they get `Open`."""
        received = {}
        receive = Channel.receive

        def recording(channel, *arguments):
            message = receive(channel, *arguments)
            received.setdefault(channel._link, []).append(message)
            return message

        with monkeypatch.context() as patch:
            patch.setattr(Channel, "receive", recording)
            explained(sealed, shop=reasons)
        lists = [[(kind_of(sent), sent) for sent in link] for link in received.values()]
        return (
            [message for link in lists if link[0][0] == "Open" for message in link],
            [message for link in lists if link[0][0] != "Open" for message in link],
        )

    lengths = []
    for reasons in ({"Payment history": ["q"]}, {"Payment history, at length": ["s", "r", "q"]}):
        at_owners, at_coordinator = traffic(reasons)
        assert not any(b"Payment" in encode(sent) for _, sent in at_owners + at_coordinator)
        assert "Grouping" not in dict(at_owners)
        assert sum(dict(at_coordinator)["Grouping"].names) == len(*reasons.values())
        lengths.append(
            sorted(
                (kind, len(encode(sent)))
                for kind, sent in at_owners
                if kind in ("Sealed", "Seating", "Uniform")
            )
        )
    assert lengths[0] == lengths[1]


@pytest.mark.parametrize(
    ("reasons", "cause"),
    [
        ({"shop": {"Spending": ["t"]}}, "reasons lists 't', which is not a column"),
        ({"shop": {"Spending": []}}, "no column under 'Spending'"),
        ({"bank": {"Mine": ["p"]}}, "only a partner has reasons"),
    ],
)
def test_reasons_are_checked_in_training(reasons, cause):
    with pytest.raises(InputError, match=cause):
        train(settings_of(protocol="mpc"), owners_with(**reasons), in_memory)
    with pytest.raises(InputError, match=cause):
        fit_scenario(settings_of(), owners_with(**reasons))


def test_later_reasons_are_checked_against_the_models_columns(sealed):
    with pytest.raises(InputError, match="reasons lists 'qq'"):
        explained(sealed, shop={"Spending": ["qq"]})


def test_a_deployed_partner_adds_changes_and_withdraws_names_without_a_new_training(tmp_path):
    sites = bank_and_shop(tmp_path)
    datasets = sites.configs["shop"]["datasets"]
    for config in sites.configs.values():
        config["datasets"]["march"] = {"data": "data.csv"}
    datasets["training"]["reasons"] = {"Spending": ["spend"]}
    with Service(sites).owners() as service:
        train_model(sites.coordinator(tree=BOOST), quiet)

        def named():
            status, reply = service.ask({"id": 0}, explain=True)
            return status == 200 and list(reply["predictions"][0]["why"])[3:]

        with service.coordinator():
            assert named() == ["Spending"]
            datasets["training"]["reasons"] = {"Purchases": ["spend"]}
            sites.write("shop")
            eventually(lambda: named() == ["Purchases"])

        def last_column():
            job = use_model(sites.coordinator(dataset="march"), Prediction, Question(explain=True))
            return pd.read_csv(tmp_path / f"bank/state/predictions/march-{job.job}.csv").columns[-1]

        assert last_column() == "why:Purchases"
        del datasets["training"]["reasons"]
        sites.write("shop")
        assert last_column() == "why:shop"
    assert any("which columns share a name" in entry["text"] for entry in sites.log("shop"))


@pytest.mark.wide
def test_a_flag_gives_a_name_to_the_partner_that_has_its_columns(tmp_path):
    sites = bank_and_shop(tmp_path)
    owners = "".join(
        f'[owners.{name}]\ndata = "{name}/data.csv"\nid = "id"\n' for name in ("shop", "bank")
    )
    scenario = sites.folder / "scenario.toml"
    scenario.write_text(f'{owners}label = "y"\n')
    assert "no partner has" in one_line_error("fit", scenario, "--reasons", "Wealth=spend,income")
    vertree("fit", scenario, "--reasons", "Spending=spend", "--out", tmp_path / "model")
    predicted = vertree("predict", tmp_path / "model", "--scenario", scenario, "--explain")
    assert predicted.stdout.splitlines()[0].endswith("why:shop,why:Spending")
