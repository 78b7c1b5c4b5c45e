"""The metrics of a coordinator that keeps a service up. A process serves one model.

A label owner could test guessed IDs with a count that moves at each request. So the match rates
change only once in many rows, as the notes in the coordinator's log do.
"""

import http.client
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.parser import text_string_to_metric_families

from vertree.core.crypto.expiry import Expiries
from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.model.match_rates import MatchCount
from vertree.core.settings.monitoring import MetricsConfig
from vertree.wire.monitoring import CertificateCollector, monitoring

REGISTRY = CollectorRegistry()
_counter = partial(Counter, registry=REGISTRY)
_gauge = partial(Gauge, registry=REGISTRY)

JOINS_OPEN = _gauge("vertree_joins_open", "Joins that are answering.", ["model", "training"])
ROWS_ASKED = _counter("vertree_rows_asked", "Rows that the label owner asked about.")
BARRED = _gauge("vertree_barred", "Whether nothing is answered because too few rows match.")
_FAILURES = _counter("vertree_joins_failed", "Joins that did not open, or were cut off.")
_REFUSALS = _counter("vertree_refusals", "Joins that an owner refused.")
_RATE = _gauge("vertree_match_rate", "The fraction of recent new IDs that matched.", ["partner"])
_USUAL_RATE = _gauge("vertree_training_match_rate", "That fraction in training.", ["partner"])


def note_matches(counts: Iterable[MatchCount]) -> None:
    """Publish the match rates of a run of recent rows, beside those in training."""
    for count in counts:
        _RATE.labels(count.partner).set(count.matched / count.offered)
        if count.usual_rate is not None:
            _USUAL_RATE.labels(count.partner).set(count.usual_rate)


def check_serving(config: MetricsConfig | None) -> None:
    """Raise a `VertreeError` unless the coordinator that offers these metrics has a join open."""
    if not (config and config.listen):
        raise InputError("--check reads the running service's metrics; set metrics.listen")
    try:
        with closing(http.client.HTTPConnection(config.listen, timeout=10)) as connection:
            connection.request("GET", "/metrics?name[]=vertree_joins_open")
            families = list(
                text_string_to_metric_families(connection.getresponse().read().decode())
            )
    except (OSError, ValueError, http.client.HTTPException):
        raise VertreeError(f"no coordinator offers its metrics on {config.listen}") from None
    if not any(sample.value for family in families for sample in family.samples):
        raise VertreeError(
            "the coordinator runs, but has no join with the owners; its log says why"
        )


@contextmanager
def counting_failures() -> Iterator[None]:
    """Count a join as failed, and perhaps as refused, if the block raises."""
    with _FAILURES.count_exceptions(VertreeError), _REFUSALS.count_exceptions(RefusalError):
        yield


@contextmanager
def monitored(
    config: MetricsConfig | None, expiries: Callable[[], Expiries], warn: Callable[[str], None]
) -> Iterator[None]:
    """While the block lasts, offer the metrics as `config` says, and `warn` daily of expiry."""
    certificates = CertificateCollector(expiries)
    REGISTRY.register(certificates)
    try:
        with monitoring(REGISTRY, config, expiries, warn):
            yield
    finally:
        REGISTRY.unregister(certificates)
