"""Scoring on request, with deployed owners over real gRPC and HTTP."""

import re
import ssl
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import tomli_w

from support import one_line_error, tool, vertree, vertree_json
from support.faulty import Party
from support.service import Service, bank_and_shop, call, eventually, write_shop
from support.sites import OWNERS
from vertree.coordinator.deployed import train_model, use_model
from vertree.coordinator.protocols import mpc_service
from vertree.coordinator.service import serve_model
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.mpc.prediction import Predictor
from vertree.core.system.progress import quiet
from vertree.parties.deployed import DeployedSite
from vertree.parties.hosting import hosting
from vertree.parties.job import Outlet
from vertree.wire.envelopes import encode, kind_of

BOOST = {"learner": "boost", "trees": 3, "max_depth": 2}


def train(sites, tree=BOOST, **settings):
    return train_model(sites.coordinator(tree=tree, **settings), quiet).job


@pytest.fixture
def service(tmp_path):
    with Service(bank_and_shop(tmp_path)).owners() as service:
        train(service.sites)
        with service.coordinator():
            yield service


def chance(service, customer=0):
    status, reply = service.ask({"id": customer}, probabilities=True)
    assert status == 200, reply
    return reply["predictions"][0]["probabilities"]["yes"]


@pytest.mark.parametrize(("tree", "join"), [(BOOST, "inner"), (BOOST, "left"), ({}, "left")])
def test_answers_equal_those_of_predict(tmp_path, tree, join):
    with Service(sites := bank_and_shop(tmp_path)).owners() as service:
        train(sites, tree, join=join)
        use_model(sites.coordinator(), Prediction, Question(probabilities=True, explain=True))
        batch = pd.read_csv(*tmp_path.glob("bank/state/predictions/*"), engine="pyarrow")
        rows = sites.bank.drop(columns="y").to_dict("records")
        with service.coordinator(), ThreadPoolExecutor(8) as pool:
            full = service.ask(*rows, probabilities=True, explain=True)[1]["predictions"]
            singly = pool.map(
                lambda at: service.ask({"id": str(at)}, explain=at % 2 == 0)[1], range(180, 220)
            )
            singly = [reply["predictions"][0] for reply in singly]
    assert batch.prediction.count() == (300 if join == "left" else 200)
    for answer, (_, row) in zip(full, batch.iterrows(), strict=True):
        expected = {"id": str(row.id), "prediction": None}
        if isinstance(row.prediction, str):
            expected |= {"prediction": row.prediction, "base": row.base}
            expected["probabilities"] = {name: row[f"probability_{name}"] for name in ("no", "yes")}
            expected["why"] = {name: row[f"why:{name}"] for name in ("income", "town", "shop")}
        assert answer == expected
    for at, answer in enumerate(singly, 180):
        keys = {"id", "prediction", *(("base", "why") if at % 2 == 0 else ())}
        assert answer == {key: value for key, value in full[at].items() if key in keys}


def test_a_bad_request_gets_a_clear_refusal_and_disturbs_no_other(service):
    good = {"id": "1", "income": 5, "town": "never seen"}
    bad = [
        (b"{", 422, "JSON"),
        (b'{"rows": [{"id": "1", "income": NaN, "town": "a"}]}', 422, "finite number"),
        (b'{"rows": [{"id": "\\ud800"}]}', 422, "row"),
        ({"rows": []}, 422, "at least 1"),
        ({"rows": [good], "explain": "yes"}, 422, "explain"),
        ({"rows": [good | {"income": "much"}]}, 422, "'income': 'much' is not a number"),
        ({"rows": [good | {"income": 10**400}]}, 422, "'income' must be a finite number"),
        ({"rows": [good | {"income": [1]}]}, 422, "income must be one value"),
        ({"rows": [good | {"incom": 1}]}, 422, "did you mean 'income'"),
        ({"rows": [{"id": "1", "town": "a"}]}, 422, "lacks 'income'"),
        ({"rows": [{"income": 1, "town": "a"}]}, 422, "must hold the ID"),
        ({"rows": [good | {"id": "12.000"}]}, 422, "may mean"),
        ({"rows": [{"id": "stranger"}]}, 422, "file lacks"),
        ({"rows": [good | {"town": "a" * 2**20}]}, 413, "up to 1,048,576 bytes"),
    ]
    expected = service.ask(good)
    assert expected[0] == 200
    for body, status, words in bad:
        found, reply = call(f"{service.url}/predict", body)
        assert (found, words in reply["detail"]) == (status, True), reply
        assert service.ask(good) == expected
    assert call(f"{service.url}/health", headers={"Host": "example.org"})[0] == 403
    assert "/predict" in call(f"{service.url}/openapi.json")[1]["paths"]


def test_a_new_file_and_fresh_joins_leave_no_gap(service, monkeypatch):
    before, spend = chance(service), service.sites.spend.copy()
    spend[0] = 98 - spend[0] // 50 * 98
    write_shop(service.sites, spend)
    eventually(lambda: chance(service) != before)
    monkeypatch.setattr(mpc_service, "BLANKS", 8)
    joins, customers = len(service.news), iter(range(10**6))
    eventually(lambda: chance(service, next(customers) % 200) > 0 and len(service.news) > joins + 1)


def test_while_a_partner_is_down_requests_get_503_and_then_service_resumes(service):
    before = chance(service)
    service.stop("shop")
    assert service.ask({"id": 0})[0] == call(f"{service.url}/health")[0] == 503
    service.start("shop")
    eventually(lambda: call(f"{service.url}/health")[0] == 200)
    assert chance(service) == before


def test_retraining_goes_live_only_when_it_is_put_in_use(service):
    config, before = service.sites.path("notary"), chance(service)
    train(service.sites, BOOST | {"trees": 1})
    old, new = vertree_json("coordinator", "jobs", config)["jobs"]
    assert (old["in_use"], new["in_use"], chance(service)) == (True, False, before)
    vertree("coordinator", "use", config, "--job", new["job"])
    eventually(lambda: chance(service) != before)
    vertree("coordinator", "use", config, "--job", old["job"])
    eventually(lambda: chance(service) == before)
    assert "has no job" in one_line_error("coordinator", "use", config, "--job", "../x")


def test_withdrawing_consent_stops_a_running_service(service):
    service.sites.configs["shop"]["policy"]["serving"] = False
    service.sites.write("shop")
    eventually(lambda: service.ask({"id": 0})[0] == 503)


def test_a_second_service_is_refused_before_it_says_that_it_serves(service):
    before = chance(service)
    train(service.sites, BOOST | {"trees": 1}, model="other")
    news = []
    for model, words in (("other", "it is serving model main"), ("main", "another process is")):
        with pytest.raises(InputError, match=words):
            serve_model(
                service.sites.coordinator(model=model), Question(), news.append, lambda: news
            )
    assert not news and chance(service) == before


def test_any_one_policy_caps_the_service(tmp_path):
    sites = bank_and_shop(tmp_path)
    sites.configs["shop"]["policy"] = {"answers_per_person": 2, "predicted_rows": 6}
    with Service(sites).owners() as service:
        train(sites, protocol="mpc")
        with pytest.raises(InputError, match=r"shop refused.*serving = true"):
            serve_model(sites.coordinator(), Question(), quiet)
        sites.configs["shop"]["policy"]["serving"] = True
        sites.write("shop")
        vertree("approve", sites.path("shop"), "--yes", "--dominant")
        with service.coordinator():
            assert service.ask({"id": 1}, probabilities=True)[0] == 403
            assert service.ask({"id": 1}, explain=True)[0] == 403
            assert [service.ask({"id": at})[0] for at in (1, 1, 1, 2, 3)] == [
                200,
                200,
                429,
                200,
                200,
            ]
        service.news.clear()
        with service.coordinator():
            assert [service.ask({"id": at})[0] for at in (4, 5)] == [200, 429]


def test_only_a_model_of_mpc_is_served(tmp_path):
    with Service(sites := bank_and_shop(tmp_path)).owners():
        train(sites, {}, protocol="shuffle")
        assert "this one is from shuffle" in one_line_error(
            "coordinator", "serve", sites.path("notary")
        )


def test_another_address_needs_tls_and_a_token(tmp_path):
    sites, home = bank_and_shop(tmp_path), tmp_path / "bank"
    sites.configs["bank"]["service"] = {"listen": "0.0.0.0:0"}
    sites.write("bank")
    with pytest.raises(InputError, match="needs certificate, key and token_file"):
        DeployedSite(sites.path("bank"), quiet)
    make = "req -x509 -newkey ed25519 -nodes -keyout k.pem -out c.pem -subj /CN=x"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [tool("openssl"), *make.split(), *names], cwd=home, check=True, capture_output=True
    )
    (home / "token").write_text("0123456789abcdef\n")
    sites.configs["bank"]["service"] = {
        "listen": "127.0.0.1:0",
        "certificate": "c.pem",
        "key": "k.pem",
        "token_file": "token",
    }
    context = ssl.create_default_context(cafile=home / "c.pem")
    with Service(sites).owners() as service:
        statuses = [
            call(
                f"{service.url}/predict", {"rows": [{"id": 1}]}, {"Authorization": token}, context
            )[0]
            for token in ("", "Bearer 0123456789abcdeg", "Bearer 0123456789abcdef")
        ]
    assert service.url.startswith("https:") and statuses == [401, 401, 503]


def test_a_repeated_a_matched_and_an_unmatched_id_look_alike_to_a_partner(tmp_path, monkeypatch):
    seen, trips, real = [], [], Outlet.receive

    def receive(channel, kind):
        message = real(channel, kind)
        if kind_of(message) == "RowsAsked" and not message.positions:
            seen.append([channel])
        if seen and seen[-1][0] is channel and kind_of(message) != "Served":
            seen[-1].append(message)
        return message

    def answer(model, joined, *given, real=Predictor.answer):
        shown = real(model, joined, *given)
        trips.extend([joined.party.trips] * joined.party.is_dealer)
        return shown

    with Service(sites := bank_and_shop(tmp_path)).owners() as service:
        train(sites, BOOST | {"trees": 6, "max_depth": 4})
        monkeypatch.setattr(Outlet, "receive", receive)
        monkeypatch.setattr(Predictor, "answer", answer)
        with service.coordinator():
            for customer in [7, 250] * 20 + [*range(20)]:
                assert service.ask({"id": customer})[0] == 200
    views = [[message for message in view[1:] if kind_of(message) != "Finish"] for view in seen]
    assert (
        len({tuple((type(message), len(encode(message))) for message in view) for view in views})
        == 1
    )
    assert len(views) == 60 and set(np.diff(trips)) <= set(range(1, 13))
    # Padding aside, hardly a bit stays the same over an ID's repeats, as without fresh masks.
    data = np.array(
        [np.frombuffer(b"".join(message.data for message in view[1:]), np.uint8) for view in views]
    )
    bits = np.unpackbits(data, axis=1)
    bits = bits[:, bits.any(axis=0)]
    for kind in (bits[0:40:2], bits[1:40:2], bits[40:]):
        assert abs(kind.mean() - 0.5) < 0.01 and (kind.min(axis=0) == kind.max(axis=0)).sum() <= 8


def test_a_bundles_configs_serve(tmp_path):
    bundle, sites = tmp_path / "bundle", bank_and_shop(tmp_path)
    owners = {
        name: sites.configs[name]["datasets"]["training"] | {"data": f"{name}/data.csv"}
        for name in OWNERS
    }
    (tmp_path / "s.toml").write_text(tomli_w.dumps({"owners": owners, "tree": BOOST}))
    vertree("deploy", tmp_path / "s.toml", "--out", bundle, "--serve")
    addresses = {}

    def on_this_host(name):
        path = bundle / name / "config.toml"
        config = tomllib.loads(
            re.sub(r"0.0.0.0:[78]700|127.0.0.1:9464", "127.0.0.1:0", path.read_text())
        )
        for owner, entry in config.get("owners", {}).items():
            entry["address"] = addresses[owner]
        path.write_text(tomli_w.dumps(config | {"folder": "state"}))
        return path

    with ExitStack() as stack:
        for name in reversed(OWNERS):
            addresses[name], url = stack.enter_context(
                hosting(DeployedSite(on_this_host(name), quiet))
            )
        vertree("coordinator", "train", config := on_this_host("coordinator"))
        coordinator = Party(tmp_path / "serve.log", "coordinator", "serve", config)
        stack.callback(coordinator.kill)
        trust = ssl.create_default_context(cafile=bundle / "bank/service/certificate.pem")
        trust.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13.
        bearer = {"Authorization": f"Bearer {(bundle / 'bank/service/token').read_text()}"}
        eventually(lambda: call(f"{url}/health", context=trust)[0] == 200)
        status, reply = call(f"{url}/predict", {"rows": [{"id": 0}, {"id": 299}]}, bearer, trust)
    assert status == 200 and [
        answer["prediction"] in ("no", "yes") for answer in reply["predictions"]
    ] == [True, False]
