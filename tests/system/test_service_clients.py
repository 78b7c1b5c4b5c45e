"""The service as ordinary clients, careless ones and its operator meet it."""

import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from threading import Event

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from support import tool
from support.service import Service, bank_and_shop, call, eventually, write_shop
from vertree.coordinator import service as keeping
from vertree.coordinator.deployed import train_model
from vertree.core.system.progress import quiet
from vertree.parties import server
from vertree.parties.serving import application, connections, desk, program
from vertree.parties.state import LOG_FILE

BOOST = {"learner": "boost", "trees": 3, "max_depth": 2}
TOKEN = "0123456789abcdef"
JSON = {"Content-Type": "application/json"}
ROW = {"id": "1", "income": 40, "town": "a", "owns": True, "used": 0.2}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """The bank also has a column of true and false, one of per cents, and one that is ignored."""
    sites = bank_and_shop(tmp_path_factory.mktemp("service"), answers_per_person="unlimited")
    rng = np.random.default_rng(1)
    sites.bank["owns"] = rng.choice(["true", "false"], 300)
    sites.bank["used"] = [f"{percent}%" for percent in rng.integers(1, 99, 300)]
    sites.bank["memo"] = "-"
    sites.bank.loc[sites.bank.owns == "false", "y"] = "no"
    sites.bank.to_csv(sites.folder / "bank" / "data.csv", index=False)
    sites.configs["bank"]["datasets"]["training"]["ignore"] = ["memo"]
    with Service(sites).owners() as service:
        service.job = train_model(sites.coordinator(tree=BOOST, join="left"), quiet).job
        with service.coordinator():
            yield service


def exchange(service, method, path, body=None, headers=JSON):
    """Return the status, the headers and the body of one request."""
    with closing(http.client.HTTPConnection(*address_of(service), timeout=20)) as connection:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read().decode()


def address_of(service):
    return "127.0.0.1", int(service.url.rpartition(":")[2])


def answer_to(service, row):
    status, reply = service.ask(row, probabilities=True, explain=True)
    assert (status, reply.get("job")) == (200, service.job), reply
    return reply["predictions"][0]


def is_closed(connection):
    """Say whether the server hangs up before long, after anything that it says first."""
    connection.settimeout(10)
    try:
        with suppress(ConnectionError):
            while connection.recv(4096):
                pass
    except TimeoutError:
        return False
    return True


def test_values_are_read_as_predict_reads_a_file(service):
    expected = answer_to(service, ROW)
    assert "warnings" not in expected and answer_to(service, ROW | {"owns": False}) != expected
    spellings = [{"income": "40"}, {"income": " 40.0"}, {"owns": "TRUE"}, {"owns": 1}]
    spellings += [{"used": "20%"}, {"town": "A"}, {"id": 1.0}, {"memo": "x", "y": "no"}]
    for change in spellings:
        assert answer_to(service, ROW | change) == expected, change
    assert answer_to(service, {name.upper(): value for name, value in ROW.items()}) == expected


def test_a_json_number_does_not_follow_the_text_of_its_neighbours(service):
    rows = [ROW | {"id": "2", "income": "90,5", "used": "20%"}, ROW | {"income": 40.125}]
    together = service.ask(*rows, probabilities=True, explain=True)[1]["predictions"]
    assert together == [answer_to(service, row) for row in rows]


def test_a_doubtful_value_is_answered_with_a_warning_in_its_own_row(service):
    doubts = [
        ({"town": "z"}, "column 'town' has the value 'z', which training never saw"),
        ({"income": None}, "column 'income' is missing"),
        ({"income": "n/a"}, "column 'income' is missing"),
        ({"income": -999}, "column 'income' has the value -999"),
        ({"income": "90000"}, "column 'income' has the value 90000"),
        ({"used": 20}, "column 'used' has the value 20, which seems to be on another scale"),
    ]
    rows = [ROW | change | {"id": 10 + at} for at, (change, _) in enumerate(doubts)]
    *doubted, high, stored = service.ask(*rows, ROW | {"income": 120}, {"id": 2})[1]["predictions"]
    for answer, (_, words) in zip(doubted, doubts, strict=True):
        (warning,) = answer["warnings"]
        assert warning.startswith(words) and answer["prediction"]
    assert "warnings" not in high and "warnings" not in stored


def test_a_value_that_cannot_belong_to_its_column_is_refused(service):
    for change, detail in (
        ({"owns": "yes"}, "row 2, column 'owns': 'yes' is not true or false"),
        ({"income": "forty"}, "row 2, column 'income': 'forty' is not a number"),
        ({"id": 1.5}, "must hold the ID, as text"),
        ({"Income": 1}, "names one column twice"),
    ):
        status, reply = service.ask({"id": 5}, ROW | change)
        assert status == 422 and reply["detail"].endswith(detail), reply


def test_a_chunked_body_is_read_up_to_the_limit(service):
    body = json.dumps({"rows": [ROW]}).encode()
    status, _, text = exchange(service, "POST", "/predict", iter([body[:9], body[9:]]))
    assert (status, json.loads(text)) == service.ask(ROW)
    status, _, text = exchange(service, "POST", "/predict", iter([b" " * 2**19] * 5))
    assert status == 413 and "1,048,576 bytes" in json.loads(text)["detail"]


def test_odd_headers_and_bodies_get_their_cause(service):
    assert exchange(service, "GET", "/health", headers={"Host": "["})[0] == 403
    assert exchange(service, "GET", "/health", headers={"Host": "[::1]:80"})[0] == 200
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    status, _, text = exchange(service, "POST", "/predict", json.dumps({"rows": [ROW]}), form)
    assert status == 422 and "Content-Type: application/json" in text
    assert exchange(service, "POST", "/predict", b'{"rows": "\xff"}')[0] == 422


def test_the_docs_load_nothing_and_the_schema_has_the_real_messages(service):
    status, headers, page = exchange(service, "GET", "/docs")
    assert status == 200 and "POST /predict" in page and "warnings" in page
    assert "<script" not in page and "//" not in page
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")
    schema = call(f"{service.url}/openapi.json")[1]
    responses = schema["paths"]["/predict"]["post"]["responses"]
    for status, name in (("200", "Answer"), ("422", "Refusal")):
        assert responses[status]["content"]["application/json"]["schema"]["$ref"].endswith(name)
    assert schema["components"]["securitySchemes"]["bearer"]["scheme"] == "bearer"


def test_requests_are_counted_and_logged_without_ids_or_values(service):
    def samples():
        families = text_string_to_metric_families(exchange(service, "GET", "/metrics")[2])
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
        }

    before = samples()
    service.ask(ROW | {"id": "secret-id", "town": "secret-town"}, ROW)
    service.ask(ROW | {"income": "secret-income"})
    exchange(service, "GET", "/secret-path?secret-query")
    after = samples()
    rises = {
        ("vertree_service_requests_total", "/predict", "200"): 1,
        ("vertree_service_requests_total", "other", "404"): 1,
        ("vertree_service_refusals_total", "invalid"): 1,
        ("vertree_service_request_seconds_count",): 1,
        ("vertree_service_answered_rows_total",): 2,
        ("vertree_service_warned_rows_total",): 1,
    }
    assert {key: after[key] - before.get(key, 0) for key in rises} == rises
    assert after["vertree_service_job_info", "training", "main", service.job] == 1
    assert after["vertree_predicted_rows_left", "main", service.job] > 0
    log = service.sites.folder / "bank" / "state" / "requests.jsonl"
    entries = [json.loads(line) for line in log.read_text().splitlines()[-3:]]
    assert [(entry["status"], entry["rows"], entry["job"]) for entry in entries] == [
        (200, 2, service.job),
        (422, 1, None),
        (404, 0, None),
    ]
    assert "secret" not in log.read_text() + str(after) and not log.stat().st_mode & 0o077


@pytest.fixture
def batches(monkeypatch):
    """The rows in each batch so far. No batch goes out until `go` is set."""

    class Batches(list):
        go = Event()

    def request(job, portions, key_order, real=program._request):
        if portions:
            sizes.append([len(portion.rows) for portion in portions])
            sizes.go.wait(20)
        return real(job, portions, key_order)

    sizes = Batches()
    monkeypatch.setattr(program, "_request", request)
    monkeypatch.setattr(desk, "_SILENT_SECONDS", 60)
    yield sizes
    sizes.go.set()


def waiting_rows(service):
    return service.running["bank"].desk.waiting_rows


def test_a_small_request_passes_a_large_one_whose_answers_stay_in_order(service, batches):
    rows = [ROW | {"id": at, "income": at % 99} for at in range(300)]
    rows[-1]["town"] = "z"
    service.running["bank"].desk.newest.pace.rows = 50
    with ThreadPoolExecutor() as pool:
        large = pool.submit(service.ask, *rows, probabilities=True, explain=True)
        eventually(lambda: batches)
        small = pool.submit(service.ask, ROW)
        eventually(lambda: waiting_rows(service) == 251)
        batches.go.set()
    assert batches[0] == [50] and batches[1][0] == 1 and len(batches) > 2
    assert small.result()[0] == 200
    answers = large.result()[1]["predictions"]
    assert [answer["id"] for answer in answers] == [str(at) for at in range(300)]
    for at in (0, 49, 50, 170, 299):
        assert answers[at] == answer_to(service, rows[at])


def test_overload_is_reported_as_that_and_is_not_charged(service, batches, monkeypatch):
    monkeypatch.setattr(application, "PATIENCE_SECONDS", 0)
    body = json.dumps({"rows": [{"id": 2}, {"id": 3}]})
    with ThreadPoolExecutor() as pool:
        first = pool.submit(service.ask, ROW)
        eventually(lambda: batches)
        late = exchange(service, "POST", "/predict", body)
        monkeypatch.setattr(desk, "MOST_WAITING_ROWS", 1)
        monkeypatch.setattr(application, "PATIENCE_SECONDS", 60)
        crowded = exchange(service, "POST", "/predict", body)
        batches.go.set()
    for status, headers, text in (late, crowded):
        assert (status, headers["Retry-After"]) == (503, "1") and "overloaded" in text
    assert first.result()[0] == service.ask(ROW)[0] == 200 and batches == [[1], [1]]


def test_the_pace_shortens_slow_batches_but_not_those_of_a_slow_link():
    for fixed_seconds, row_seconds, rows in ((0.01, 0.002, 95), (1.0, 0.0001, 1000)):
        pace = desk.Pace()
        pace.record(1, fixed_seconds)
        for _ in range(8):
            pace.record(pace.rows, fixed_seconds + row_seconds * pace.rows)
        assert pace.rows == rows


def test_idle_and_half_sent_connections_are_closed_without_a_word(service, monkeypatch, caplog):
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
    with ExitStack() as stack:
        clients = []
        for sent in (b"", head, head + b"Content-Length: 9\r\n\r\n{", b"\0 not HTTP\r\n\r\n"):
            clients.append(stack.enter_context(socket.create_connection(address_of(service))))
            clients[-1].sendall(sent)
        monkeypatch.setattr(connections, "CLIENT_SECONDS", 0.1)
        assert all(map(is_closed, clients))
    log = service.sites.folder / "bank" / "state" / "requests.jsonl"
    eventually(lambda: '"status": 408, "refusal": "half_sent"' in log.read_text())
    assert not caplog.records


@pytest.mark.wide
def test_silent_connections_give_way_to_a_client_and_leave_the_owners_port(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "_MOST_CONNECTIONS", 8)
    monkeypatch.setattr(connections, "CLIENT_SECONDS", 600)
    monkeypatch.setattr(server, "_HANDSHAKE_SECONDS", 1)
    with Service(bank_and_shop(tmp_path)).owners() as service, ExitStack() as stack:
        owners_port = "127.0.0.1", service.sites.ports["bank"]
        silent = [
            stack.enter_context(socket.create_connection(address))
            for address in [owners_port, *[address_of(service)] * 30]
        ]
        assert call(f"{service.url}/health") == (503, {"ready": False})
        assert all(map(is_closed, silent[:24]))


def test_tokens_and_certificates_are_taken_up_without_a_restart(tmp_path):
    sites = bank_and_shop(tmp_path)
    home = tmp_path / "bank"

    def renew(key="k.pem"):
        make = f"req -x509 -newkey ed25519 -nodes -keyout {key} -out c.pem -subj /CN=x"
        names = "-addext", "subjectAltName=IP:127.0.0.1"
        command = [tool("openssl"), *make.split(), *names]
        subprocess.run(command, cwd=home, check=True, capture_output=True)
        return ssl.create_default_context(cafile=home / "c.pem")

    def asked(path, authorization=""):
        connection = http.client.HTTPSConnection(*address_of(service), context=trusted)
        with closing(connection):
            connection.request("GET", path, headers={"Authorization": authorization})
            reply = connection.getresponse()
            return reply.status, reply.headers["WWW-Authenticate"]

    trusted = renew()
    (home / "token").write_text(f"{TOKEN}\n")
    files = {"certificate": "c.pem", "key": "k.pem", "token_file": "token"}
    sites.configs["bank"]["service"] = {"listen": "127.0.0.1:0", **files}
    allowed = 200, None
    denied = 401, "Bearer"
    with Service(sites).owners() as service:
        assert asked("/metrics", f"bEARER {TOKEN}") == asked("/docs") == allowed
        assert asked("/metrics") == asked("/metrics", f"Basic {TOKEN}") == denied
        (home / "token").write_text(f"new-{TOKEN}\nnext-{TOKEN}\n")
        assert asked("/metrics", f"Bearer {TOKEN}") == denied
        assert asked("/metrics", f"Bearer next-{TOKEN}") == allowed
        (home / "token").write_text("")
        assert asked("/metrics", f"Bearer new-{TOKEN}") == asked("/metrics", "Bearer ") == denied
        trusted = renew()
        assert asked("/docs") == allowed
        renew(key="elsewhere.pem")
        assert asked("/docs") == allowed
    log = (home / "state" / LOG_FILE).read_text()
    assert log.count("accepts no token") == log.count("keeps its last certificate") == 1


@pytest.mark.wide
def test_a_service_is_added_to_a_running_owner_and_outlasts_a_bad_file(tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "_RETRY_SECONDS", 0.1)
    service = Service(sites := bank_and_shop(tmp_path))
    with ExitStack() as stack:
        for name in ("bank", "shop"):
            service.start(name)
            stack.callback(service.stop, name)
        train_model(sites.coordinator(tree=BOOST), quiet)
        with socket.create_server(("127.0.0.1", 0)) as free:
            listen = f"127.0.0.1:{free.getsockname()[1]}"
        sites.configs["bank"]["service"] = {"listen": listen}
        sites.write("bank")
        service.url = f"http://{listen}"
        stack.enter_context(service.coordinator())
        before = service.ask({"id": 0}, {"id": 250})
        pd.DataFrame({"id": [0], "other": [1]}).to_csv(tmp_path / "shop" / "data.csv", index=False)
        eventually(lambda: "the last join answers meanwhile" in service.news[-1])
        assert before[0] == 200 and service.ask({"id": 0}, {"id": 250}) == before
        write_shop(sites, sites.spend, range(300))
        eventually(lambda: service.ask({"id": 250})[1]["predictions"][0]["prediction"])


@pytest.mark.wide
def test_a_fresh_join_lets_the_old_one_finish_a_large_request(service, batches):
    old = service.running["bank"].desk.newest
    old.pace.rows = 20
    with ThreadPoolExecutor() as pool:
        large = pool.submit(service.ask, *({"id": at} for at in range(200)))
        eventually(lambda: batches)
        joins = len(service.news)
        with pytest.MonkeyPatch.context() as patch:
            answers = iter([True])
            patch.setattr(keeping.ServiceSide, "is_stale", property(lambda _: next(answers, False)))
            eventually(lambda: len(service.news) > joins)
        batches.go.set()
    assert large.result()[0] == 200 and sum(map(sum, batches)) == 200


@pytest.mark.wide
@pytest.mark.parametrize("has_token", [False, True])
def test_the_service_keeps_to_its_schema(tmp_path, has_token):
    sites = bank_and_shop(tmp_path, answers_per_person="unlimited")
    (tmp_path / "bank" / "token").write_text(TOKEN)
    sites.configs["bank"]["service"] = {"listen": "127.0.0.1:0"}
    if has_token:
        sites.configs["bank"]["service"]["token_file"] = "token"
    headers = {"Authorization": f"Bearer {TOKEN}"}
    import schemathesis  # It is slow to import, and no other test needs it.

    with Service(sites).owners() as service:
        train_model(sites.coordinator(tree=BOOST), quiet)
        with service.coordinator():
            # The schema cannot know the model's columns, so it allows rows that get a 422.
            command = [
                sys.executable,
                "-m",
                "schemathesis.cli",
                "run",
                f"{service.url}/openapi.json",
            ]
            command += ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
            command += ["--max-examples", "25", "--seed", "1", "--max-redirects", "0"]
            command += ["--header", f"Authorization: Bearer {TOKEN}"]
            environment = os.environ | {"no_proxy": "127.0.0.1"}
            run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
            assert run.returncode == 0, (run.stdout + run.stderr).decode()
            schema = schemathesis.openapi.from_dict(call(f"{service.url}/openapi.json")[1])
            rows = [{"id": 0}, {"id": 250}, {"id": 1, "income": None, "town": "z"}]
            body = {"rows": rows, "probabilities": True, "explain": True}
            case = schema["/predict"]["POST"].Case(body=body, headers=headers)
            response = case.call(base_url=service.url, proxies={"http": ""})
            assert response.status_code == 200
            case.operation.validate_response(response)
