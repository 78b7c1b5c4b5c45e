"""The owners of one job, as the coordinator's programs talk to them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Self

from google.protobuf.message import Message

from vertree.coordinator.traffic import Meter
from vertree.core.errors import ProtocolError, RefusalError, VertreeError, expect
from vertree.core.protocols.terms import Terms
from vertree.core.system.threads import Threads
from vertree.wire.channel import Channel, Due
from vertree.wire.envelopes import Bare, M
from vertree.wire.generated.common_pb2 import Done, Parcels
from vertree.wire.generated.job_pb2 import Failure, Finish
from vertree.wire.link import Link

STEP_SECONDS = 3600.0
"""By default, how long an owner that still gives signs of life may keep the coordinator waiting."""


class Owners:
    """A job's owners, each known by its place in the terms. Any call raises if one has gone.

    As a context manager it closes the links, and if the job failed it tells every owner why.
    """

    def __init__(
        self, terms: Terms, links: Sequence[Link], step_seconds: float = STEP_SECONDS
    ) -> None:
        self.terms = terms
        self.everyone = range(len(links))
        self.meter = Meter(terms.owners)
        self._links = links
        self._channels = [Channel(link) for link in links]
        self._step_seconds = step_seconds
        self._may_abort = True
        for name, link in zip(terms.owners, links, strict=True):
            link.while_waiting = partial(self._while_waiting_for, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        reason = None
        if error is not None and self._may_abort:
            reason = str(error) if isinstance(error, VertreeError) else "it was stopped"
        Threads(len(self._links)).map(lambda link: link.close(reason), self._links)

    def send(self, owner: int, message: Message | Bare) -> None:
        """Send a message to one owner, without waiting for a reply."""
        channel = self._channels[owner]
        before = channel.bytes_sent
        channel.send(message)
        self.meter.sent(owner, channel.bytes_sent - before)

    def send_all(self, message: Message, owners: Iterable[int] | None = None) -> None:
        """Send one message to each of these owners, or else to everyone."""
        for owner in self.everyone if owners is None else owners:
            self.send(owner, message)

    def receive(self, owner: int, kind: type[Due]) -> Due:
        """Wait for an owner's next message. Its refusal or failure is raised under its name."""
        channel = self._channels[owner]
        name = self.terms.owners[owner]
        before = channel.bytes_received
        self._while_waiting_for(name, 0.0)  # An owner may go while only others are being heard.
        try:
            message = (
                channel.receive(Failure) if channel.next_is(Failure) else channel.receive(kind)
            )
        except ProtocolError as error:
            raise ProtocolError(f"{name}: {error}") from None
        self.meter.received(owner, channel.bytes_received - before)
        if not isinstance(message, Failure):
            return message
        if message.bad_input:
            raise RefusalError(f"{name} refused the job: {message.text[:500]}")
        raise VertreeError(f"{name} failed: {message.text[:500]}")

    def receive_all(self, kind: type[M], with_every_refusal: bool = False) -> list[M]:
        """Wait for every owner's next message, and return them in the owners' order.

        The first refusal is raised at once, unless all are to be heard and raised as one.
        """
        messages = []
        refusals = []
        for owner in self.everyone:
            try:
                messages.append(self.receive(owner, kind))
            except RefusalError as refusal:
                if not with_every_refusal:
                    raise
                refusals.append(str(refusal))
        if refusals:
            raise RefusalError(". ".join(refusals))
        return messages

    def ask(self, requests: Mapping[int, Message], kind: type[M]) -> dict[int, M]:
        """Send these owners their requests, and then wait for their replies, all in one round."""
        for owner, request in requests.items():
            self.send(owner, request)
        return {owner: self.receive(owner, kind) for owner in requests}

    def ask_all(self, request: Message, kind: type[M]) -> list[M]:
        """Send every owner the request, and then wait for their replies, all in one round."""
        self.send_all(request)
        return self.receive_all(kind)

    def relay_parcels(self, sender: int) -> None:
        """Pass each sealed message in an owner's `Parcels` on to the owner that it is for."""
        parcels = self.receive(sender, Parcels).sealed
        expect(set(parcels) == set(self.everyone) - {sender}, "the parcels do not match the owners")
        for owner, sealed in sorted(parcels.items()):
            self.send(owner, sealed)

    def finish(self, commit: Callable[[], None] = lambda: None) -> list[str]:
        """Call `commit`, and tell the owners that the job is over.

        From the commit on the job stands, so an owner's failure only becomes a returned note.
        """
        self._may_abort = False
        commit()
        try:
            self.ask_all(Finish(), Done)
        except VertreeError as error:
            return [f"the job is complete, but at its very end {error}"]
        return []

    def _while_waiting_for(self, name: str, seconds: float) -> None:
        for link in self._links:
            link.check()
        if seconds > self._step_seconds:
            raise VertreeError(f"{name} took over {self._step_seconds:,.0f} seconds for one step")
