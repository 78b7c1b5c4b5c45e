"""The parent of a local job's parties.

It imports everything once and then forks, which saves each party a second or more. It has seen no
data and made no key by then, so the parties share nothing. When its own line closes, even because
the launcher was killed, it ends them all.
"""

import gc
import os
import resource
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn, TypeVar

from vertree.coordinator.client import GrpcLink
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.model.parts import OwnerPart
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS, imported
from vertree.core.protocols.terms import Terms
from vertree.core.settings.reading import ReadSettings
from vertree.parties.owner import Owner
from vertree.parties.server import serving
from vertree.scenarios.local.control import Line, News, Start
from vertree.scenarios.local.messages import CoordinatorSetup, OwnerReport, OwnerSetup, Report
from vertree.scenarios.local.network import LOOPBACK
from vertree.scenarios.local.roles import LocalSite, coordinate

R = TypeVar("R", bound=Report)

_MOST_PARTIES = 253
"""The file descriptors that Linux passes in one message. A job has fewer owners."""
_LONGEST_NAME = 4096


def main() -> None:
    """Be the parent of one job. The program's argument is the file descriptor of its line."""
    warm_up()
    run_job(Line(socket.socket(fileno=int(sys.argv[1]))))


def run_job(to_launcher: Line) -> NoReturn:
    """Fork a job's parties, and end them and this process when the launcher closes the line.

    The line first brings the name of the job's protocol, with a file descriptor for each party.
    """
    protocol, descriptors, _, _ = socket.recv_fds(to_launcher.end, _LONGEST_NAME, _MOST_PARTIES)
    import_halves(protocol.decode().strip())
    gc.freeze()  # Or each party's collector would copy all the shared pages.
    gc.enable()
    lines = [Line(socket.socket(fileno=descriptor)) for descriptor in descriptors]
    children = [_fork(line, [to_launcher, *lines]) for line in lines]
    for line in lines:
        line.close()
    with suppress(ConnectionError):
        to_launcher.send(News(startup_cpu_seconds=time.process_time(), pids=tuple(children)))
        to_launcher.receive(Start)
    for child in children:
        os.kill(child, signal.SIGKILL)
    for child in children:
        os.waitpid(child, 0)
    os._exit(0)  # Unloading the libraries would only keep the user waiting.


def warm_up() -> None:
    """Do once what each party would otherwise do for itself."""
    for module in ("numpy.ma", "pyarrow.parquet"):
        import_module(module)
    for kind in (Start, News, Terms, JobSettings, ReadSettings, OwnerPart, OwnerReport):
        kind.model_rebuild()


def import_halves(protocol: str) -> None:
    """Import a built-in protocol's code. A plug-in's might start threads, which a fork loses."""
    if protocol in PROTOCOLS.builtin:
        imported(PROTOCOLS[protocol].owner_half)
        imported(PROTOCOLS[protocol].coordinator_half)


def _fork(line: Line, every_line: list[Line]) -> int:
    if child := os.fork():
        return child
    try:
        for other in every_line:
            if other is not line:
                other.close()
        _take_part(line)
    except ConnectionError:
        pass  # The launcher has gone.
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _take_part(line: Line) -> None:
    identity = Identity.create(days=7)
    line.send(News(certificate=identity.certificate.pem))
    if start := line.receive(Start):
        pins = [Certificate.from_pem(pem) for pem in start.certificates]
        if start.owner:
            _be_owner(line, start.owner, identity, pins)
        elif start.coordinator:
            _be_coordinator(line, start.coordinator, start.ports, identity, pins)


def _be_owner(line: Line, setup: OwnerSetup, identity: Identity, pins: list[Certificate]) -> None:
    _name_process(setup.name)
    site = LocalSite(setup, identity, pins, lambda report: line.send(News(owner=_measured(report))))
    with serving(Owner(site), f"{LOOPBACK}:0") as port:
        line.send(News(port=port))
        line.receive(Start)


def _be_coordinator(
    line: Line,
    setup: CoordinatorSetup,
    ports: tuple[int, ...],
    identity: Identity,
    pins: list[Certificate],
) -> None:
    _name_process("coordinator")
    links = [
        GrpcLink(name, f"{LOOPBACK}:{port}", pin, identity, setup.terms.job)
        for name, port, pin in zip(setup.terms.owners, ports, pins, strict=False)
    ]
    report = coordinate(setup, links, lambda text: line.send(News(progress=text)))
    line.send(News(coordinator=_measured(report)))
    line.receive(Start)


def _measured(report: R) -> R:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    report.cpu_seconds = time.process_time()
    report.peak_memory = peak if sys.platform == "darwin" else 1024 * peak
    return report


def _name_process(name: str) -> None:
    """Show this name for the process in top and ps, on Linux."""
    with suppress(OSError):
        Path("/proc/self/comm").write_bytes(name.encode())
