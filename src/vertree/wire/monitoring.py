"""What every long-running party does to be watched: it offers metrics, and warns of expiry."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from socketserver import ThreadingTCPServer

from prometheus_client import CollectorRegistry, MetricsHandler, write_to_textfile
from prometheus_client.core import GaugeMetricFamily

from vertree.core.crypto.expiry import Expiries, days_until, expiry_warnings
from vertree.core.errors import InputError
from vertree.core.settings.base import LOOPBACK
from vertree.core.settings.monitoring import MetricsConfig

SECONDS_BETWEEN_WARNINGS = 86_400.0
SECONDS_BETWEEN_FILES = 15.0


class CertificateCollector:
    """Reports the days that each certificate has left, as of each scrape."""

    def __init__(self, expiries: Callable[[], Expiries]) -> None:
        self._expiries = expiries

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield one gauge, with a sample for each certificate."""
        days = GaugeMetricFamily(
            "vertree_certificate_days_left",
            "Days until a certificate expires, by its key in the config.",
            labels=["certificate"],
        )
        for key, moment in self._expiries().items():
            days.add_metric([key], days_until(moment))
        yield days


@contextmanager
def monitoring(
    registry: CollectorRegistry,
    config: MetricsConfig | None,
    expiries: Callable[[], Expiries],
    warn: Callable[[str], None],
) -> Iterator[None]:
    """While the block lasts, offer the registry as `config` says, and `warn` daily of expiry."""

    def warn_of_expiry() -> None:
        for warning in expiry_warnings(expiries()):
            warn(warning)

    with ExitStack() as stack:
        if config and config.listen:
            stack.enter_context(_listening(registry, config.listen))
        if config and config.file:
            stack.enter_context(_writing(registry, config.file))
        with suppress(OSError):  # A party starts even if its log's disk is full.
            warn_of_expiry()
        stack.enter_context(_repeating(warn_of_expiry, SECONDS_BETWEEN_WARNINGS))
        yield


@contextmanager
def _listening(registry: CollectorRegistry, address: str) -> Iterator[None]:
    host, _, port = address.rpartition(":")
    local_hosts = {f"[{name}]" if ":" in name else name for name in LOOPBACK}

    class Handler(MetricsHandler.factory(registry)):  # type: ignore[misc]
        timeout = 5  # Or idle connections would use up the party's file descriptors.

        def do_GET(self) -> None:
            # A web page could otherwise reach loopback under a name of its own.
            if self.headers.get("Host", "").rsplit(":", 1)[0] in local_hosts:
                super().do_GET()
            else:
                self.send_error(403, "only requests to localhost are answered")

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        allow_reuse_address = True
        daemon_threads = True

    try:
        server = Server((host.strip("[]"), int(port)), Handler)
    except OSError as error:
        raise InputError(f"cannot offer metrics on {address}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@contextmanager
def _writing(registry: CollectorRegistry, path: Path) -> Iterator[None]:
    def write() -> None:
        write_to_textfile(str(path), registry)

    try:
        write()
    except OSError as error:
        raise InputError(f"cannot write metrics to {path}: {error.strerror}") from None
    try:
        with _repeating(write, SECONDS_BETWEEN_FILES):
            yield
    finally:
        path.unlink(missing_ok=True)  # Or a stopped party would go on looking well.


@contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `action` on another thread after each interval, until the block ends."""
    stopping = threading.Event()

    def repeat() -> None:
        while not stopping.wait(seconds):
            with suppress(OSError):  # The disk may have room again next time.
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
