"""Owners who write their keys differently still join the right people, in every kind of job."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support.service import Service, bank_and_shop, write_shop
from support.tables import settings_of
from vertree.coordinator.deployed import train_model
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.progress import quiet
from vertree.scenarios import inquiries
from vertree.scenarios.audit.recording import Tap
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.predict import evaluate, predict
from vertree.scenarios.train import fit_scenario, train
from vertree.wire.generated.job_pb2 import KeyOrder

BRANCH, ACCOUNT = np.divmod(np.arange(144), 12)
LABELS = np.where(BRANCH > ACCOUNT, "yes", "no")
"""With the key's columns crossed, nearly every label would be the other."""
PADDED = [f"{account:04}" for account in ACCOUNT]
KINDS = {"account": "digits"}


def owners(**changes):
    bank = {"branch": BRANCH, "account": PADDED, "w": 1 + BRANCH % 2, "y": LABELS}
    bank = pd.DataFrame(bank | {"month": 2})
    bank = pd.concat([bank.assign(month=1, y="no", w=9), bank])
    shop = pd.DataFrame({"Branch": BRANCH, "account": ACCOUNT, "z": (BRANCH > ACCOUNT) * 1})
    readings = {
        "bank": {"id": ["branch", "account"], "label": "y", "latest": "month", "group": False},
        "shop": {"id": ["account", "Branch"]} | changes,
    }
    return [
        OwnerSetup(
            name=name,
            data=pa.Table.from_pandas(frame, preserve_index=False),
            reading=ReadSettings(**{"id_kind": KINDS} | readings[name]),
        )
        for name, frame in (("bank", bank), ("shop", shop))
    ]


def trained(protocol, setups):
    settings = settings_of(protocol=protocol or "plain", max_depth=1)
    return train(settings, setups, in_memory) if protocol else fit_scenario(settings, setups)


def files_of(setups):
    return {setup.name: (setup.data, ReadSettings()) for setup in setups}


@pytest.mark.parametrize(
    "protocol", [None, "mpc", "shuffle", "plain", pytest.param("paillier", marks=pytest.mark.wide)]
)
def test_a_key_in_another_order_joins_the_right_people(protocol):
    model = trained(protocol, owners()).model
    found = predict(model, files_of(owners()), Question(), backend=in_memory).predictions
    assert found.ids["account"] == PADDED
    assert [found.answers[place] for place in found.answer_of_row] == list(LABELS)


def test_weights_follow_the_rows_that_latest_keeps():
    bank, shop = owners()
    setups = [bank.model_copy(update={"reading": bank.reading.changed(weight="w")}), shop]
    found = evaluate(trained(None, setups).model, files_of(setups), Question())
    assert (found.metrics["rows"], found.metrics["accuracy"]) == (144, 1)


@pytest.mark.parametrize("backend", [None, in_memory])
def test_match_pairs_the_columns_too(backend):
    bank, shop = owners()
    half = [
        setup.model_copy(update={"data": setup.data.filter(np.resize(BRANCH > ACCOUNT, rows))})
        for setup, rows in ((bank, 288), (shop, 144))
    ]
    assert inquiries.match(half, backend).matched == {"shop": 66}


@pytest.mark.parametrize("protocol", [None, "mpc", "plain"])
def test_keys_that_cannot_match_stop_the_job(protocol):
    with pytest.raises(InputError, match='bank has id_kind = "digits" where shop has no id_kind'):
        trained(protocol, owners(id_kind=None))
    bank, shop = owners(id="account")
    shop = shop.model_copy(update={"data": shop.data.slice(0, 12)})
    with pytest.raises(InputError, match="2 columns at bank and 1 column at shop"):
        trained(protocol, [bank, shop])


def test_a_service_reads_a_requests_key_as_the_files_is_read(tmp_path):
    sites = bank_and_shop(tmp_path)
    frames = {
        "bank": {"branch": BRANCH, "mail": [f"p{n}@x.org" for n in ACCOUNT], "y": LABELS},
        "shop": {"branch": BRANCH, "mail": [f"P{n}@x.org" for n in ACCOUNT], "z": LABELS},
    }
    for name, key in (("bank", ["branch", "mail"]), ("shop", ["mail", "branch"])):
        pd.DataFrame(frames[name]).to_csv(tmp_path / name / "data.csv", index=False)
        sites.configs[name]["datasets"]["training"] |= {"id": key, "id_kind": {"mail": "email"}}
    with Service(sites).owners() as service:
        train_model(sites.coordinator(protocol="mpc", tree={"max_depth": 1}), quiet)
        with service.coordinator():
            _, reply = service.ask(
                {"branch": 5, "mail": "P2@X.ORG"}, {"branch": 2, "mail": "p5@x.org"}
            )
            status, refusal = service.ask({"branch": 5, "mail": "nobody"})
    answers = [(row["id"], row["prediction"]) for row in reply["predictions"]]
    assert answers == [("5 / P2@X.ORG", "yes"), ("2 / p5@x.org", "no")]
    assert status == 422 and refusal["detail"].endswith("'nobody' is not an e-mail address")


def test_a_deployed_owner_names_the_likely_cause_in_its_own_log(tmp_path):
    sites = bank_and_shop(tmp_path)
    padded = sites.bank.assign(id=[f"{number:03}" for number in range(300)])
    padded.to_csv(tmp_path / "bank" / "data.csv", index=False)
    write_shop(sites, sites.spend, range(300))
    with Service(sites).owners():
        train_model(sites.coordinator(protocol="mpc", tree={"max_depth": 1}), quiet)
    bank, shop = (str(sites.log(name)) for name in ("bank", "shop"))
    assert "begin with a zero" in bank and "digits" in bank
    assert "lost leading zeros" in shop and "begin with a zero" not in shop


def test_the_coordinator_hears_no_name_and_an_owners_order_is_random():
    told = set()
    for _ in range(30):
        taps = {"bank": Tap(), "shop": Tap()}
        inquiries.match(owners(), partial(in_memory, link_to=taps.__getitem__))
        sent = b"".join(m.SerializeToString() for tap in taps.values() for m in tap.from_owner)
        assert b"account" not in sent
        told |= {tuple(m.places) for m in taps["shop"].to_owner if isinstance(m, KeyOrder)}
        if len(told) == 2:
            break
    assert told == {(0, 1), (1, 0)}
