"""The parties as real processes on this host, over gRPC and mutual TLS with throw-away keys."""

import math
import os
import queue
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vertree.core.errors import VertreeError
from vertree.core.settings.base import COORDINATOR
from vertree.core.system.files import require_memory_to_read
from vertree.core.system.progress import Progress
from vertree.scenarios.local import spawning
from vertree.scenarios.local.control import Line, News, Start
from vertree.scenarios.local.frozen import FreezeWatch
from vertree.scenarios.local.messages import CoordinatorSetup, OwnerReport, OwnerSetup, Reports
from vertree.scenarios.local.network import Network, relay
from vertree.wire.clock import POLL_SECONDS, awake_seconds

_FORKSERVER = "the parties' parent"
_START_SECONDS = 120
_LAST_WORDS_SECONDS = 3
_FORKSERVER_BYTES = 110e6
"""The memory that the imports take, once for all parties."""
_PROCESS_BYTES = 25e6
"""The memory that each party takes before it has read anything."""


class _Family:
    """The launcher's ends of the lines to the forkserver and the parties."""

    def __init__(self, lines: dict[str, Line], forkserver_pid: int) -> None:
        self._lines = lines
        self._watch = FreezeWatch({_FORKSERVER: forkserver_pid})
        self._events: queue.SimpleQueue[tuple[str, News | None]] = queue.SimpleQueue()
        self.startup_cpu_seconds = 0.0
        for name in lines:
            threading.Thread(target=self._listen, args=(name,), daemon=True).start()

    def send(self, name: str, start: Start) -> None:
        def send() -> None:
            with suppress(OSError):  # The listener reports the death.
                self._lines[name].send(start)

        threading.Thread(target=send, daemon=True).start()

    def next_event(self, deadline: float | None) -> tuple[str, News]:
        """Return the next news with its sender's name, or raise `queue.Empty` at the deadline."""
        while True:
            left = math.inf if deadline is None else max(0, deadline - awake_seconds())
            try:
                name, event = self._events.get(timeout=min(left, POLL_SECONDS))
            except queue.Empty:
                if left <= POLL_SECONDS:
                    raise
                self._watch.check()
                continue
            if event is None:
                raise VertreeError(f"the process of {name} died; was it killed, or out of memory?")
            if event.startup_cpu_seconds is None:
                return name, event
            self.startup_cpu_seconds = event.startup_cpu_seconds
            parties = [party for party in self._lines if party != _FORKSERVER]
            self._watch = FreezeWatch(dict(zip(parties, event.pids, strict=True)))

    def one_from_each(self, names: Sequence[str], seconds: float) -> list[News]:
        events: dict[str, News] = {}
        deadline = awake_seconds() + seconds
        try:
            while len(events) < len(names):
                events.update([self.next_event(deadline)])
        except queue.Empty:
            silent = next(name for name in names if name not in events)
            raise VertreeError(f"{silent} stopped answering") from None
        return [events[name] for name in names]

    def _listen(self, name: str) -> None:
        try:
            while event := self._lines[name].receive(News):
                self._events.put((name, event))
        finally:
            self._events.put((name, None))
            self._lines[name].close()


def as_processes(
    setup: CoordinatorSetup,
    owners: Sequence[OwnerSetup],
    progress: Progress,
    network: Network | None = None,
) -> Reports:
    """Run a job with a process for each party, and return every party's report.

    This is a `Backend`. With a `network`, each owner's traffic goes through a relay that slows it.
    """
    # The owners read at the same time, and each would count only its own file.
    paths = [owner.data for owner in owners if isinstance(owner.data, Path)]
    require_memory_to_read(paths, _FORKSERVER_BYTES + _PROCESS_BYTES * (1 + len(owners)))
    names = [owner.name for owner in owners]
    with ExitStack() as stack:
        family = stack.enter_context(_started([*names, COORDINATOR], setup.terms.work.protocol))
        greetings = family.one_from_each([*names, COORDINATOR], _START_SECONDS)
        certificates = [event.certificate or b"" for event in greetings]
        for owner in owners:
            family.send(owner.name, Start(certificates=certificates, owner=owner))
        ports = [event.port or 0 for event in family.one_from_each(names, _START_SECONDS)]
        if network:
            ports = [stack.enter_context(relay(port, network)) for port in ports]
        start = Start(certificates=certificates, coordinator=setup, ports=tuple(ports))
        family.send(COORDINATOR, start)
        return _reports(family, names, progress).checked()


def _reports(family: _Family, names: Sequence[str], progress: Progress) -> Reports:
    owners: dict[str, OwnerReport] = {}
    coordinator = None
    deadline = None
    with suppress(queue.Empty):
        while coordinator is None or len(owners) < len(names):
            name, event = family.next_event(deadline)
            if event.progress:
                progress(event.progress)
            elif event.owner:
                owners[name] = event.owner
                if event.owner.abandoned:
                    deadline = deadline or awake_seconds() + _LAST_WORDS_SECONDS
            elif coordinator := event.coordinator:
                patience = _LAST_WORDS_SECONDS if coordinator.fault else _START_SECONDS
                deadline = awake_seconds() + patience
    if coordinator is None:
        raise VertreeError("the coordinator stopped answering")
    if coordinator.fault is None and len(owners) < len(names):
        raise VertreeError(
            f"{next(name for name in names if name not in owners)} stopped answering"
        )
    return Reports(
        coordinator=coordinator,
        owners={name: owners[name] for name in names if name in owners},
        startup_cpu_seconds=family.startup_cpu_seconds,
    )


@contextmanager
def _started(names: Sequence[str], protocol: str | None) -> Iterator[_Family]:
    server = spawning.take()
    forkserver = server.process
    lines = {_FORKSERVER: Line(server.end)}
    try:
        pairs = [socket.socketpair() for _ in names]
        with suppress(OSError):  # The listener reports the death.
            descriptors = [theirs.fileno() for _, theirs in pairs]
            # Descriptors need a byte to travel with, even if the job has no protocol.
            socket.send_fds(server.end, [f"{protocol or ''}\n".encode()], descriptors)
        for name, (ours, theirs) in zip(names, pairs, strict=True):
            lines[name] = Line(ours)
            theirs.close()
        yield _Family(lines, forkserver.pid)
    finally:
        with suppress(OSError):
            server.end.shutdown(socket.SHUT_WR)
        with suppress(subprocess.TimeoutExpired):
            forkserver.wait(_LAST_WORDS_SECONDS)
        if forkserver.returncode != 0:
            with suppress(ProcessLookupError):
                os.killpg(forkserver.pid, signal.SIGKILL)
            forkserver.wait()
