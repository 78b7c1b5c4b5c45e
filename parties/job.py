"""A job once its owners have agreed on keys: what an owner's programs are handed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from google.protobuf.message import Message

from vertree.core.crypto.agreement import Keys, SharedKey
from vertree.core.errors import expect
from vertree.core.protocols.protocol import DISCLOSED_IN_EVERY_JOB, Protocol
from vertree.core.protocols.terms import Terms
from vertree.core.system.stored import Cluster
from vertree.core.system.threads import ALL_THREADS, Threads
from vertree.parties.site import Admission, Site
from vertree.parties.unfinished import Attempt
from vertree.wire.channel import Channel
from vertree.wire.envelopes import Bare, M, kind_of, seal, unseal
from vertree.wire.generated.common_pb2 import Parcels, Sealed
from vertree.wire.link import Link


class Outlet(Channel):
    """An owner's channel, through which nothing leaves that is not declared and logged."""

    def __init__(self, link: Link, protocol: Protocol | None, log: Callable[[str], None]) -> None:
        """`log` gets what each kind of message discloses, before the first of that kind leaves."""
        super().__init__(link)
        self._discloses = {**(protocol.discloses if protocol else {}), **DISCLOSED_IN_EVERY_JOB}
        self._log = log
        self._logged = set[str]()

    def send(self, message: Message | Bare) -> None:
        """Send a message to the coordinator."""
        self._declare(message)
        super().send(message)

    def send_sealed(self, key: SharedKey, subject: str, message: Message) -> None:
        """Send to the other holders of `key`. The coordinator gets a `Sealed`, and relays it."""
        self._declare(message)
        super().send(seal(key, subject, message))

    def send_parcels(
        self, keys: Mapping[int, SharedKey], subject: str, message_for: Callable[[int], Message]
    ) -> None:
        """Send each owner in `keys` a message of its own. The coordinator gets `Parcels`."""
        sealed = {}
        for owner, key in keys.items():
            self._declare(message := message_for(owner))
            sealed[owner] = seal(key, subject, message)
        super().send(Parcels(sealed=sealed))

    def receive_sealed(self, key: SharedKey, subject: str, kind: type[M]) -> M:
        """Receive the message that another owner sealed under this key and subject."""
        return unseal(key, subject, self.receive(Sealed), kind)

    def _declare(self, message: Message | Bare) -> None:
        name = kind_of(message)
        expect(name in self._discloses, f"the protocol does not say what {name} discloses")
        if self._discloses[name] and name not in self._logged:
            self._logged.add(name)
            self._log(self._discloses[name])


@dataclass(frozen=True)
class Job:
    """One job at one owner."""

    terms: Terms
    site: Site
    admission: Admission
    channel: Outlet
    keys: Keys
    attempt: Attempt | None = None
    """In a training that keeps a checkpoint, this owner's side of that."""
    cluster: Cluster | None = None
    """In a job that makes a matrix, this owner's cluster if it has one."""

    def neighbours(self, busy_owners: int) -> int:
        """How many of the owners that take a step at the same time run on this host."""
        return busy_owners if self.site.shares_host else 1

    def threads(self, busy_owners: int) -> Threads:
        """The threads that this owner may use, while that many owners take a step."""
        return ALL_THREADS.shared_by(self.neighbours(busy_owners))
