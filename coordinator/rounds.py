"""The owners of one job, asked in rounds. Every byte of the job is counted here."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Protocol, Self

from google.protobuf.any_pb2 import Any
from google.protobuf.message import Message

from vertree.core.errors import ProtocolError, RefusalError, VertreeError
from vertree.core.protocols.terms import Terms
from vertree.core.tree.histogram import Histogram
from vertree.wire.envelopes import M, decode_reply, encode_request, holds, unwrap
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Abort, Failure, Finish

Witness = Callable[[int, Histogram], None]
"""Is shown each count table that the coordinator comes to know, and its column, for an audit."""


def no_witness(column: int, table: Histogram) -> None:
    """Outside an audit, nobody is."""


class Link(Protocol):
    """The way to one owner, for one job."""

    def call(self, request: bytes) -> bytes: ...

    def check(self) -> None:
        """Raise if the owner has failed, even though nothing is being asked of it."""

    def close(self, last_words: bytes | None) -> None:
        """Stop any call under way, and try briefly to deliver one last request."""


@dataclass
class Traffic:
    rounds: int = 0
    by_phase: dict[str, dict[str, int]] = field(default_factory=dict)
    """The bytes to and from each owner."""
    critical_bytes: int = 0
    """The sum over rounds of the bytes on the busiest link, which is what bandwidth delays."""

    @property
    def bytes(self) -> int:
        return sum(sum(owners.values()) for owners in self.by_phase.values())


class Owners:
    def __init__(self, terms: Terms, links: Sequence[Link], witness: Witness = no_witness) -> None:
        self.terms, self._links, self.witness = terms, links, witness
        self._may_abort = True
        self.everyone = range(len(links))
        self.traffic, self.phase = Traffic(), "alignment"
        self._asked = [0] * len(links)
        self._pool = ThreadPoolExecutor(2 * len(links))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """If the job failed, tell every owner why."""
        last_words = None
        if error is not None and self._may_abort:
            reason = str(error) if isinstance(error, VertreeError) else "it was stopped"
            last_words = encode_request(self.terms.job, 0, Abort(reason=reason))
        wait([self._pool.submit(link.close, last_words) for link in self._links])
        self._pool.shutdown(wait=False)

    def ask(self, requests: Mapping[int, Message], kind: type[M]) -> dict[int, M]:
        return {owner: self.read(owner, it, kind) for owner, it in self.exchange(requests).items()}

    def ask_all(self, request: Message, kind: type[M]) -> list[M]:
        return list(self.ask(dict.fromkeys(self.everyone, request), kind).values())

    def ask_one(self, owner: int, request: Message, kind: type[M]) -> M:
        return self.ask({owner: request}, kind)[owner]

    def exchange(self, requests: Mapping[int, Message]) -> dict[int, Any]:
        """One round: all the requests at once, and then all the replies."""
        calls, sizes = {}, {}
        for owner, request in requests.items():
            data = encode_request(self.terms.job, self._asked[owner], request)
            self._asked[owner] += 1
            calls[owner], sizes[owner] = self._pool.submit(self._links[owner].call, data), len(data)
        waiting = set(calls.values())
        while waiting:
            done, waiting = wait(waiting, timeout=0.25, return_when=FIRST_EXCEPTION)
            for call in done:
                call.result()
            for link in self._links:
                link.check()
        self._count({owner: sizes[owner] + len(call.result()) for owner, call in calls.items()})
        return {owner: self._body(owner, call.result()) for owner, call in calls.items()}

    def finish(self, commit: Callable[[], None] = lambda: None) -> list[str]:
        """From `commit` on the job stands, whoever fails. Returns notes on those who did."""
        self._may_abort = False
        commit()
        try:
            self.ask_all(Finish(), Done)
        except VertreeError as error:
            return [f"the job is complete, but at its very end {error}"]
        return []

    def read(self, owner: int, body: Any, kind: type[M]) -> M:
        try:
            return unwrap(body, kind)
        except ProtocolError as error:
            raise ProtocolError(f"{self.terms.owners[owner]}: {error}") from None

    def _body(self, owner: int, reply: bytes) -> Any:
        name = self.terms.owners[owner]
        try:
            body = decode_reply(reply)
        except ProtocolError as error:
            raise ProtocolError(f"{name}: {error}") from None
        if holds(body, Failure):
            failure = self.read(owner, body, Failure)
            if failure.bad_input:
                raise RefusalError(f"{name} refused the job: {failure.text[:500]}")
            raise VertreeError(f"{name} failed: {failure.text[:500]}")
        return body

    def _count(self, sizes: dict[int, int]) -> None:
        self.traffic.rounds += 1
        self.traffic.critical_bytes += max(sizes.values(), default=0)
        phase = self.traffic.by_phase.setdefault(self.phase, dict.fromkeys(self.terms.owners, 0))
        for owner, size in sizes.items():
            phase[self.terms.owners[owner]] += size
