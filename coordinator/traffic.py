"""Counting a job's bytes and rounds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Traffic:
    """What passed between the coordinator and the owners, without the framing of TLS and TCP."""

    by_phase: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each phase of the job, the bytes to and from each owner."""
    rounds: int = 0
    """The round trips that the coordinator had to wait for, one after another."""
    trips: int = 0
    """Under `mpc`, the exchanges between the two evaluators. Each takes a one-way latency."""
    critical_bytes: int = 0
    """The sum over rounds of the bytes on the busiest link, which is what bandwidth delays."""

    @property
    def bytes(self) -> int:
        """The bytes of all phases and owners together."""
        return sum(sum(owners.values()) for owners in self.by_phase.values())

    @property
    def one_way_trips(self) -> int:
        """How often the job waits for a message to cross a link, under any protocol."""
        return self.trips or 2 * self.rounds


class Meter:
    """Keeps a `Traffic` up to date.

    A message that the coordinator sends opens the round after the last one that it has heard a
    reply to. Whatever that owner sends next belongs to the same round.
    """

    def __init__(self, owners: Sequence[str]) -> None:
        self.traffic = Traffic()
        self.phase = "alignment"
        self._owners = owners
        self._round_of = [0] * len(owners)
        self._bytes_in_round = [0] * len(owners)
        self._busiest: dict[int, int] = defaultdict(int)

    def sent(self, owner: int, size: int) -> None:
        """Count a message to an owner."""
        if self._round_of[owner] <= self.traffic.rounds:
            self._round_of[owner] = self.traffic.rounds + 1
            self._bytes_in_round[owner] = 0
        self._count(owner, size)

    def received(self, owner: int, size: int) -> None:
        """Count a message from an owner."""
        self.traffic.rounds = max(self.traffic.rounds, self._round_of[owner])
        self._count(owner, size)

    def _count(self, owner: int, size: int) -> None:
        phase = self.traffic.by_phase.setdefault(self.phase, dict.fromkeys(self._owners, 0))
        phase[self._owners[owner]] += size
        self._bytes_in_round[owner] += size
        excess = max(0, self._bytes_in_round[owner] - self._busiest[self._round_of[owner]])
        self._busiest[self._round_of[owner]] += excess
        self.traffic.critical_bytes += excess
