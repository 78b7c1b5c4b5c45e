"""Tables from SQLite, and from a real PostgreSQL server."""

import re
import sqlite3
import sys
import tomllib
from contextlib import closing
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import tomli_w
import yaml

import vertree as api
from support import one_line_error, sweep, vertree, vertree_json
from support.databases import PASSWORD, free_port, postgres_server, write_sqlite
from support.service import Service, bank_and_shop, eventually
from vertree.coordinator.deployed import train_model
from vertree.core.errors import InputError, VertreeError
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.sources import source_of
from vertree.core.settings.toml import load
from vertree.core.system.progress import quiet
from vertree.core.tables.read import databases
from vertree.core.tables.read.postgres import safer_defaults
from vertree.core.tables.read.reader import read_table
from vertree.parties.config import DatasetFile, OwnerConfig

APPLICANTS = """
create table applicants as select
    9007199254740993 + n as id,
    123456789012345678901 + n as account,
    md5(n::text)::uuid as token,
    nullif(n * 7 % 10, 3) as children,
    (n * 37 % 101 / 8.0)::numeric(9, 3) as debt,
    (n % 13 / 10.0)::real as rate,
    (n % 9 * 1.25)::money as fee,
    date '2020-01-01' + n * 11 % 300 as opened,
    timestamptz '2024-03-30 12:00+02' + n % 50 * interval '1 hour' as seen,
    make_interval(months => n % 15, days => n % 4, hours => n % 3) as tenure,
    time '08:00' + n % 7 * interval '1 hour' as calls_at,
    nullif(n % 3, 2) = 1 as is_owner,
    (array['Köln', 'a, "b"', '', null])[n % 4 + 1]::char(8) as town,
    n * 37 % 101 + n * 13 % 40 * 2 > 90 as defaulted
from generate_series(0, 199) as n
"""
QUERY = "select * from applicants"
PSQL_BOOLEANS = {name: {"t": "true", "f": "false"} for name in ("is_owner", "defaulted")}
SPENDING = pd.DataFrame(
    {"id": np.arange(200) + 9007199254740993, "spend": np.arange(200) * 13 % 40}
)


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        server.sql(APPLICANTS)
        yield server


@pytest.fixture
def password(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)


def read(url, query, **settings):
    return read_table(source_of(url), ReadSettings(query=query, **settings))


def refusal(url, query, kind=InputError):
    with pytest.raises(kind) as raised:
        read(url, query)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def described(table):
    return list(table.ids), {one.name: (one.type.kind, one.texts()) for one in table.columns}


def holds_password(folder):
    return any(
        PASSWORD.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file()
    )


def write_scenario(path, bank, shop):
    owners = {
        "bank": {"id": "id", "label": "defaulted", "ignore": ["account", "token"], **bank},
        "shop": {"id": "id", **shop},
    }
    path.write_text(tomli_w.dumps({"tree": {"max_depth": 3}, "owners": owners}))
    return path


@pytest.fixture
def scenario(postgres, tmp_path):
    """The bank has PostgreSQL, with the password in its URL, and the shop has SQLite."""
    write_sqlite(tmp_path / "shop.db", spending=SPENDING, private=pd.DataFrame({"x": [PASSWORD]}))
    bank = {"data": postgres.url_with(PASSWORD), "query": QUERY}
    shop = {"data": "sqlite:///shop.db", "query": "select * from spending"}
    return write_scenario(tmp_path / "scenario.toml", bank, shop)


# Types


@pytest.mark.parametrize("key", ["id", "account", "token"])
def test_postgres_gives_the_table_of_its_export(postgres, password, tmp_path, key):
    settings = {"id": key, "ignore": ["id", "account", "token"]}
    table = read(postgres.url, f"{QUERY} -- all of them", **settings)
    exported = read_table(
        postgres.export(QUERY, tmp_path / "t.csv"), ReadSettings(rename=PSQL_BOOLEANS, **settings)
    )
    assert described(table) == described(exported)
    assert table.ids[0] == postgres.sql(f"select {key} from applicants limit 1").strip()
    kinds = [column.type.kind for column in table.columns]
    assert kinds == [*["number"] * 4, *["date"] * 2, *["duration"] * 2, *["category"] * 3]


def test_postgres_values_that_are_no_number_or_date(postgres, password):
    assert read(postgres.url, "select 'NaN'::numeric union all select 1.250;\n").columns[
        0
    ].texts() == ["", "1.25"]
    for kind in ("date", "timestamp"):
        query = f"select {kind} 'infinity' as until"
        assert "'until': the date is not in the years" in refusal(postgres.url, query)
        query += ", array[1] as list, '\\xff'::bytea as photo"
        assert "list it under ignore" in refusal(postgres.url, query)
        assert parse(DatasetFile, {"data": postgres.url, "query": query}).digest()


def test_sqlite_keeps_every_digit_of_loosely_typed_columns(tmp_path):
    days = [date(2020, 1, 1) + timedelta(row % 99) for row in range(5000)]
    rows = [[2**53 + row, 0.1234567890123, None, row, str(day)] for row, day in enumerate(days)]
    rows[-1][:4] = str(rows[-1][0]), "", 7, 0.5
    with closing(sqlite3.connect(tmp_path / "a #1?.db")) as connection, connection:
        connection.execute("create table t (id, rate, late, amount, day)")
        connection.executemany("insert into t values (?, ?, ?, ?, ?)", rows)
    table = read(f"sqlite:///{tmp_path}/a #1?.db", "select * from t;", id="id")
    frame = pd.DataFrame(rows, columns=["id", "rate", "late", "amount", "day"], dtype=object)
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert described(table) == described(read_table(tmp_path / "t.csv", ReadSettings(id="id")))
    assert table.ids[1] == "9007199254740993" and table.columns[0].values[0] == 0.1234567890123
    assert [column.type.kind for column in table.columns] == ["number"] * 3 + ["date"]


# Reading changes nothing


@pytest.mark.parametrize(
    "query",
    [
        "delete from applicants",
        "delete from applicants returning *",
        "with gone as (delete from applicants returning *) select * from gone",
        "commit; delete from applicants",
        "drop table applicants",
    ],
)
def test_postgres_is_not_changed(postgres, password, query):
    assert "the query failed" in refusal(postgres.url, query)
    assert postgres.sql("select count(*) from applicants") == "200\n"


def test_sqlite_is_not_changed_and_no_file_is_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sqlite(path := tmp_path / "shop.db", t=SPENDING)
    before = path.read_bytes()
    for query in ("delete from t", "drop table t", "attach 'new.db' as n", "vacuum into 'new.db'"):
        assert "the query failed" in refusal("sqlite:///shop.db", query)
    assert "absent.db" in refusal("sqlite:///absent.db", "select 1")
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


# Messages


def test_each_fault_has_its_line(postgres, password, tmp_path, monkeypatch):
    assert refusal(postgres.url, None).startswith(f"{postgres.url} needs a query, such as")
    expected = f'{postgres.url}: the query failed: relation "nobody" does not exist'
    assert refusal(postgres.url, "select * from nobody") == expected
    assert refusal(postgres.url, f"{QUERY} where false").endswith("has no rows")
    assert "division by zero" in refusal(postgres.url, "select 1 / (id % 100) from applicants")
    unreachable = f"postgresql://reader@127.0.0.1:{free_port()}/crm"
    assert "cannot connect" in refusal(unreachable, QUERY, VertreeError)
    assert "authentication failed" in refusal(postgres.url_with("wrong"), QUERY)
    monkeypatch.delenv("PGPASSWORD")
    assert refusal(postgres.url, QUERY).endswith("set PGPASSWORD or PGPASSFILE")
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    assert refusal(postgres.url, QUERY).endswith("pip install '.[databases]'")
    write_sqlite(path := tmp_path / "crm.csv", t=SPENDING)
    assert refusal(f"sqlite:///{path}", "select * from u").endswith("failed: no such table: u")
    assert "gives no table" in refusal(f"sqlite:///{path}", "-- nothing")
    assert f'give it as "sqlite:///{path}", with a query' in refusal(path, None)
    with pytest.raises(InputError, match=r'give it as "sqlite:///crm\.db"'):
        parse(DatasetFile, {"data": "crm.db", "query": QUERY})


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://reader:hunter3@{place}",
        "postgres+psycopg://reader:x@hunter3/#hunter3@{place}",
        "postgresql://reader:x?hunter3@{place}",
        "postgresql://reader:hunter3%zz@{place}?nonsense=1",
        "postgresql://reader@{place}?password=x@hunter3&sslmode=disable",
        "postgresql://reader@{place}?password=x&hunter3",
        "postgresql://reader:hunter3@[{place}",
        "postgresql:/reader:hunter3@{place}",
        "mysql://reader:hunter3@{place}",
        "jdbc:postgresql://{place}?password=hunter3",
        "host=127.0.0.1 password=hunter3",
    ],
)
def test_a_wrong_or_misplaced_password_is_not_shown(postgres, url):
    url = url.format(place=postgres.url.partition("@")[2])
    with pytest.raises(VertreeError) as raised:
        parse(DatasetFile, {"data": url, "query": QUERY}).digest()
    assert "hunter3" not in str(raised.value)


def test_a_password_that_the_server_quotes_is_not_shown(postgres, monkeypatch):
    query = f"select '{PASSWORD}'::integer"
    assert refusal(postgres.url_with(PASSWORD), query).endswith('integer: "***"')
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert refusal(postgres.url, query).endswith('integer: "***"')


@pytest.mark.parametrize("command", sweep(["run", "hide", "unrealize"], ["unrealize"]))
def test_a_command_that_takes_a_file_does_not_show_a_url(postgres, tmp_path, command):
    flags = [] if command == "run" else ["--label", "y", "--out", tmp_path / "out"]
    flags += ["--rule", "x"] if command == "hide" else []
    line = one_line_error(command, postgres.url_with(PASSWORD), *flags)
    assert "not a database's URL" in line and PASSWORD not in line


# Jobs


def test_databases_give_the_model_and_the_predictions_of_their_exports(
    postgres, scenario, tmp_path
):
    postgres.export(QUERY, tmp_path / "bank.csv")
    SPENDING.to_csv(tmp_path / "shop.csv", index=False)
    bank = {"data": "bank.csv", "rename": PSQL_BOOLEANS}
    files = write_scenario(tmp_path / "files.toml", bank, {"data": "shop.csv"})
    model = tmp_path / "model"
    trained = vertree("run", scenario, "--out", model)
    vertree("fit", files, "--out", tmp_path / "reference")
    tree = vertree("show", model).stdout
    assert tree == vertree("show", tmp_path / "reference").stdout and "spend" in tree
    assert not holds_password(model) and PASSWORD not in trained.stdout + trained.stderr
    expected = vertree("predict", tmp_path / "reference", "--scenario", files).stdout
    # The query is training's, and a file has no use for it.
    data = ["--data", f"bank={postgres.url_with(PASSWORD)}", "--data", "shop=shop.csv"]
    assert vertree("predict", model, *data, cwd=tmp_path).stdout == expected
    assert PASSWORD not in one_line_error("predict", model, "--data", postgres.url_with(PASSWORD))


@pytest.mark.wide
def test_fit_match_and_evaluate(postgres, scenario, tmp_path):
    url = postgres.url_with(PASSWORD)
    assert vertree_json("match", scenario)["matched"] == {"shop": 200}
    query = "select debt, children + 1 as weight, defaulted from applicants where children >= 0"
    flags = ["--label", "defaulted", "--weight", "weight", "--out", tmp_path / "model"]
    fitted = vertree_json("fit", url, "--query", query, *flags)["metrics"]["train"]
    evaluated = vertree_json("evaluate", tmp_path / "model", "--data", url)
    assert evaluated["metrics"]["test"]["accuracy"] == pytest.approx(fitted["accuracy"])
    line = one_line_error("hide", scenario, "--rule", "x", "--out", tmp_path / "hidden")
    assert "save it as one CSV" in line and PASSWORD not in line


@pytest.mark.wide
def test_python_takes_urls(postgres, scenario, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = tomllib.loads(scenario.read_text())
    api.run(given, out="model")
    data = {name: owner["data"] for name, owner in given["owners"].items()}
    assert len(api.load("model").predict(data).prediction.dropna()) == 200


def test_bundles_hold_neither_a_password_nor_other_tables(postgres, scenario, tmp_path):
    vertree("deploy", scenario, "--out", tmp_path / "all")
    vertree("deploy", scenario, "--party", "bank", "--out", tmp_path / "one")
    assert not holds_password(tmp_path / "all") and not holds_password(tmp_path / "one")
    copied = load(OwnerConfig, tmp_path / "all/bank/config.toml").datasets["training"].source()
    original = read_table(
        source_of(postgres.url_with(PASSWORD)), copied.reading.changed(query=QUERY)
    )
    assert described(read_table(copied.data, copied.reading)) == described(original)
    live = load(OwnerConfig, tmp_path / "one/bank/config.toml").datasets["training"]
    assert (str(live.data), live.query) == (postgres.url, QUERY)
    compose = yaml.safe_load((tmp_path / "one/compose.yaml").read_text())
    assert compose["services"]["bank"]["environment"] == ["PGPASSWORD"]


def test_a_digest_follows_the_cells_and_not_their_order(postgres, password):
    def digest(query):
        return parse(DatasetFile, {"data": postgres.url, "query": query}).digest()

    assert digest(QUERY) == digest(f"{QUERY} order by token")
    assert digest("select id, debt from applicants") == digest("select debt, id from applicants")
    assert digest(QUERY) != digest(f"{QUERY} limit 199")
    pairs = "select * from (values (1, {}), (2, {})) as t (id, debt)"
    assert digest(pairs.format(3, 4)) != digest(pairs.format(4, 3))


def shop_with_database(folder, **dataset):
    sites = bank_and_shop(folder)
    write_sqlite(folder / "shop/shop.db", t=pd.read_csv(folder / "shop/data.csv"))
    dataset |= {"data": "sqlite:///shop.db", "query": "select * from t", "id": "id"}
    sites.configs["shop"]["datasets"]["training"] = dataset
    return sites


def test_a_job_runs_its_query_once_and_a_renamed_one_shares_the_budget(tmp_path, monkeypatch):
    queries = []
    query_sqlite = databases.query_sqlite

    def counted(database, query):
        queries.append(query)
        return query_sqlite(database, query)

    monkeypatch.setattr(databases, "query_sqlite", counted)
    sites = shop_with_database(tmp_path)
    sites.configs["shop"]["policy"]["jobs_per_dataset"] = 1
    for name, changes in (("bank", {}), ("shop", {"query": "select * from t order by spend"})):
        datasets = sites.configs[name]["datasets"]
        datasets["again"] = datasets["training"] | changes
    with Service(sites).owners():
        train_model(sites.coordinator(tree={"max_depth": 1}), quiet)
        assert queries == ["select * from t"]
        with pytest.raises(InputError, match="jobs_per_dataset"):
            train_model(sites.coordinator(tree={"max_depth": 1}, dataset="again"), quiet)


@pytest.mark.wide
def test_a_service_runs_its_query_again_and_outlasts_its_server(tmp_path):
    sites = shop_with_database(tmp_path, refresh_minutes=0.02)
    with Service(sites).owners() as service:
        train_model(sites.coordinator(protocol="mpc", tree={"max_depth": 2}), quiet)
        with service.coordinator():

            def is_answered():
                return service.ask({"id": 200})[1]["predictions"][0]["prediction"] is not None

            assert not is_answered()
            with closing(sqlite3.connect(tmp_path / "shop/shop.db")) as connection, connection:
                connection.execute("insert into t values (200, 50)")
            eventually(is_answered)
            unreachable = f"postgresql://reader:{PASSWORD}@127.0.0.1:{free_port()}/crm"
            sites.configs["shop"]["datasets"]["training"]["data"] = unreachable
            sites.write("shop")
            eventually(lambda: "cannot join afresh" in service.news[-1])
            assert is_answered()
    assert "cannot connect" in str(sites.log("shop")) and not holds_password(
        tmp_path / "shop/state"
    )


@pytest.mark.parametrize(
    ("place", "environment", "is_verified"),
    [
        ("db/crm", {}, True),
        ("localhost.example:5432/crm", {}, True),
        ("localhost,db:5433/crm", {}, True),
        ("localhost/crm?host=db", {}, True),
        ("localhost/crm?hostaddr=192.0.2.1", {}, True),
        ("/crm", {"PGHOST": "db"}, True),
        ("db/crm?sslmode=require", {}, False),
        ("db/crm", {"PGSSLMODE": "disable"}, False),
        ("localhost/crm", {"PGHOST": "db"}, False),
        ("127.0.0.1:5432,[::1]:5432/crm", {}, False),
        ("%2Frun%2Fpostgresql/crm", {}, False),
        ("/crm", {}, False),
    ],
)
def test_a_remote_server_is_verified_unless_the_user_chose_otherwise(
    monkeypatch, place, environment, is_verified
):
    monkeypatch.setattr("os.environ", environment)
    defaults = safer_defaults(source_of(f"postgresql://reader@{place}"))
    assert defaults.get("sslmode") == ("verify-full" if is_verified else None)


def test_a_server_that_passes_for_remote_is_refused_without_tls(postgres, monkeypatch):
    monkeypatch.setattr("vertree.core.tables.read.postgres._THIS_HOST", re.compile("elsewhere"))
    url = postgres.url_with(PASSWORD)
    reading = ReadSettings(query="select 1 as n")
    with pytest.raises(InputError, match=r"does not support SSL.*sslrootcert"):
        read_table(source_of(url), reading)
    assert len(read_table(source_of(f"{url}?sslmode=disable"), reading)) == 1
