"""What an operator's monitoring sees of an owner and of a serving coordinator."""

import socket
import urllib.error
import urllib.request

import pytest
from prometheus_client import generate_latest

from support import vertree
from support.service import Service, bank_and_shop, eventually
from support.sites import Sites
from vertree.coordinator import metrics
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.crypto.identity import Identity
from vertree.core.errors import InputError
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.settings.base import parse
from vertree.core.settings.monitoring import MetricsConfig
from vertree.core.system.progress import quiet
from vertree.parties.deployed import DeployedSite
from vertree.wire import monitoring


def scrape(port, **headers):
    request = urllib.request.Request(f"http://127.0.0.1:{port}/metrics", headers=headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.read().decode()


def test_an_owner_counts_jobs_and_budgets_and_learns_no_rate_in_prediction(tmp_path):
    sites = bank_and_shop(tmp_path, predicted_rows=1000)
    sites.write("bank")
    sites.write("shop")
    with sites.serving():
        registry = sites.owners["shop"].site.metrics.registry

        def value(name, **labels):
            return registry.get_sample_value(f"vertree_{name}", labels)

        job = train_model(sites.coordinator(tree={"max_depth": 1}), quiet).job
        sites.bank[50:].to_csv(tmp_path / "bank" / "data.csv", index=False)
        use_model(sites.coordinator(), Prediction, Question())
        assert value("match_rate", dataset="training") == 200 / 300
        assert value("predicted_rows_left", model="main", training=job) == 750
        sites.configs["shop"]["policy"]["jobs_per_dataset"] = 1
        sites.write("shop")
        with pytest.raises(InputError, match="shop refused"):
            train_model(sites.coordinator(), quiet)
    assert value("jobs_left", dataset="training", budget="jobs_per_dataset") == 0
    assert value("jobs_asked_total", kind="train") == 2
    assert value("jobs_ended_total", ending="finished") == 2
    assert value("refusals_total") == 1
    sites.path("shop").write_text("broken")
    assert value("config_readable") == 0
    assert 364 < value("certificate_days_left", certificate="peers.bank") <= 365
    assert b"spend" not in generate_latest(registry)


def test_a_partner_is_scraped_on_loopback_or_through_a_file(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    sites = Sites(tmp_path)
    sites.configs["shop"]["metrics"] = {"listen": f"127.0.0.1:{port}", "file": "vertree.prom"}
    sites.write("shop")
    file = tmp_path / "shop" / "vertree.prom"
    site = DeployedSite(sites.path("shop"), print)
    with site.monitored():
        assert "vertree_refusals_total 0.0" in scrape(port)
        assert "vertree_refusals_total 0.0" in file.read_text()
        with pytest.raises(urllib.error.HTTPError, match="403") as refused:
            scrape(port, Host="page.example")
        refused.value.close()
        with pytest.raises(InputError, match="cannot offer metrics on"), site.monitored():
            pass
    assert not file.exists()


def test_metrics_stay_on_the_host():
    with pytest.raises(InputError, match="listen must be on loopback"):
        parse(MetricsConfig, {"listen": "0.0.0.0:9464"})


@pytest.mark.wide
def test_logs_and_commands_warn_of_a_certificate_that_soon_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(monitoring, "SECONDS_BETWEEN_WARNINGS", 0.05)
    sites = Sites(tmp_path)
    Identity.create(days=29).save(tmp_path / "bank" / "identity")
    Identity.create(days=31).save(tmp_path / "shop" / "identity")
    with sites.serving():
        with sites.owners["shop"].site.monitored():
            eventually(lambda: len(sites.log("shop")) > 1)
        assert {entry["event"] for entry in sites.log("shop")} == {"warning"}
        assert all("peers.bank in the config expires" in e["text"] for e in sites.log("shop"))
        sites.configs["bank"]["listen"] = f"127.0.0.1:{sites.ports['bank']}"
        sites.write("bank")
        assert "under identity" in vertree("owner", sites.path("bank"), "--check").stderr
    sites.coordinator()
    listed = vertree("coordinator", "jobs", sites.path("notary"), status=2)
    assert "warning: the certificate under owners.bank" in listed.stderr


@pytest.mark.wide
def test_a_serving_coordinator_reports_the_match_rate_only_over_many_rows(tmp_path):
    def value(name, **labels):
        return metrics.REGISTRY.get_sample_value(f"vertree_{name}", labels)

    sites = bank_and_shop(tmp_path)
    with Service(sites).owners() as service:
        config = sites.coordinator(tree={"max_depth": 1})
        job = train_model(config, quiet).job
        with metrics.monitored(None, config.expiries, print), service.coordinator():
            assert service.ask(*({"id": person} for person in range(50, 250)))[0] == 200
            assert service.ask({"id": 299})[0] == 200
            assert value("match_rate", partner="shop") == 150 / 200
            assert value("training_match_rate", partner="shop") == 200 / 300
            assert value("joins_open", model="main", training=job) == 1
            assert value("certificate_days_left", certificate="owners.shop") > 364
