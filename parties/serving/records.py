"""The service's request log and its metrics. Neither has an ID or a value."""

import json
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from vertree.parties.serving.desk import Desk

REQUEST_LOG = "requests.jsonl"

_LOG_BYTES = 2**24
_OLDER_LOGS = 4
_PROBES = ("/health", "/metrics")
"""Monitors call these every few seconds, so they are logged only when they are denied."""


@dataclass
class Visit:
    """What is kept of one request. The handlers fill it in as they go."""

    client: str
    path: str
    """One of the service's paths, or "other", since a client may put anything in its own."""
    status: int = 500
    refusal: str | None = None
    """One word for the cause, as the metrics have it."""
    job: str | None = None
    rows: int = 0
    withheld_rows: int = 0
    warned_rows: int = 0


class _PrivateLog(RotatingFileHandler):
    """A rotating log that only its owner can read, and whose failure does not stop the answers."""

    def __init__(self, path: Path, failures: Counter) -> None:
        super().__init__(path, maxBytes=_LOG_BYTES, backupCount=_OLDER_LOGS, delay=True)
        self._failures = failures

    def _open(self) -> TextIOWrapper:
        handle = os.open(self.baseFilename, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return os.fdopen(handle, "a", encoding="utf-8")

    def handleError(self, record: logging.LogRecord) -> None:
        """Count the lost line. On a full disk, each would otherwise print a traceback."""
        self._failures.inc()


class _DeskGauges(Collector):
    """The state of the desk at the time of a scrape."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def collect(self) -> Iterator[Metric]:
        """Yield whether the service is ready, its queue's length, and the job that it serves."""
        desk = self._desk
        is_ready = desk.is_ready and not desk.too_few_match
        yield GaugeMetricFamily("vertree_service_ready", "1 while requests are answered.", is_ready)
        yield GaugeMetricFamily(
            "vertree_service_waiting_rows", "Rows that wait for a batch.", desk.waiting_rows
        )
        in_use = GaugeMetricFamily(
            "vertree_service_job_info",
            "The training whose model answers.",
            labels=["model", "dataset", "training"],
        )
        if counter := desk.newest:
            in_use.add_metric([*counter.service, counter.job], 1)
        yield in_use


class Records:
    """Counts and logs requests, for as long as the owner runs."""

    def __init__(self, desk: Desk, folder: Path, owners_metrics: Collector) -> None:
        """The log goes in `folder`. The `owners_metrics` are shown after the service's."""
        self._owners_metrics = owners_metrics
        self._registry = registry = CollectorRegistry()
        registry.register(_DeskGauges(desk))

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"vertree_service_{name}", text, labels, registry=registry)

        self._requests = counter("requests", "Requests, by path and status.", "path", "status")
        self._refusals = counter("refusals", "Requests that were refused, by cause.", "cause")
        self._answered = counter("answered_rows", "Rows that were answered.")
        self._withheld = counter(
            "withheld_rows", "Rows of answered requests that a budget withheld."
        )
        self._warned = counter("warned_rows", "Rows whose answers had warnings.")
        self._seconds = Histogram(
            "vertree_service_request_seconds",
            "How long an answered request for predictions took.",
            registry=registry,
        )
        lost = counter("unlogged_requests", "Requests whose line the log could not take.")
        self._log = _PrivateLog(folder / REQUEST_LOG, lost)

    def add(self, visit: Visit, seconds: float) -> None:
        """Count and log a request whose answer took this long."""
        self._requests.labels(visit.path, visit.status).inc()
        if visit.refusal:
            self._refusals.labels(visit.refusal).inc()
        elif visit.job:
            self._seconds.observe(seconds)
            self._answered.inc(visit.rows - visit.withheld_rows)
            self._withheld.inc(visit.withheld_rows)
            self._warned.inc(visit.warned_rows)
        if visit.refusal or visit.path not in _PROBES:
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            entry = {"time": now, **vars(visit), "seconds": round(seconds, 4)}
            self._log.handle(logging.makeLogRecord({"msg": json.dumps(entry)}))

    def exposition(self) -> bytes:
        """Return all the metrics in Prometheus's text format."""
        return generate_latest(self._registry) + generate_latest(self._owners_metrics)

    def close(self) -> None:
        """Close the log's file."""
        self._log.close()
