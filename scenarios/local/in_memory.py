"""The parties joined in memory: the same keys, messages and checks, without processes or TLS."""

from collections.abc import Callable, Sequence

from vertree.coordinator.rounds import Link, Witness, no_witness
from vertree.core.crypto.identity import Identity
from vertree.core.system.progress import Progress
from vertree.parties.owner import Owner
from vertree.scenarios.local.messages import CoordinatorSetup, OwnerSetup, Reports
from vertree.scenarios.local.roles import LocalDesk, coordinate


class MemoryLink:
    def __init__(self, owner: Owner) -> None:
        self.owner = owner

    def call(self, request: bytes) -> bytes:
        return self.owner.handle(request)

    def check(self) -> None:
        """An owner in this process cannot vanish."""

    def close(self, last_words: bytes | None) -> None:
        if last_words:
            self.call(last_words)


def in_memory(
    setup: CoordinatorSetup,
    owners: Sequence[OwnerSetup],
    progress: Progress,
    link: Callable[[Owner], Link] = MemoryLink,
    witness: Witness = no_witness,
) -> Reports:
    identities = [Identity.create(days=1) for _ in range(len(owners) + 1)]
    pins = [identity.certificate for identity in identities]
    desks = [
        LocalDesk(own, identity, pins) for own, identity in zip(owners, identities, strict=False)
    ]
    report = coordinate(setup, [link(Owner(desk)) for desk in desks], progress, witness)
    return Reports(coordinator=report, owners={desk.name: desk.report for desk in desks}).checked()
