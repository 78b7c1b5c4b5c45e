"""A run with the parties joined in memory, keeping every message and every key."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from google.protobuf import symbol_database
from google.protobuf.any_pb2 import Any
from google.protobuf.message import Message

from vertree.core.crypto.agreement import SharedKey
from vertree.core.errors import ProtocolError
from vertree.core.settings.training import JobSettings
from vertree.core.system.arrays import Ints
from vertree.core.tree.histogram import Histogram
from vertree.parties.job import Job
from vertree.parties.owner import Owner
from vertree.parties.training import TrainingTask
from vertree.scenarios import train as runs
from vertree.scenarios.local.in_memory import MemoryLink, in_memory
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.results import Result
from vertree.wire.envelopes import decode_reply, decode_request
from vertree.wire.generated.common_pb2 import Sealed
from vertree.wire.generated.job_pb2 import Failure, Prepare


@dataclass
class Phase:
    """The requests to one owner from one `Prepare` to the next."""

    rows: Ints
    """The tree's training rows, as places in the job's order."""
    received: list[Message] = field(default_factory=list)


class Tap(MemoryLink):
    job: Job

    def __init__(self, owner: Owner) -> None:
        super().__init__(owner)
        self.received: list[Message] = []
        self.sent: list[Message] = []
        self.phases: list[Phase] = []

    @property
    def task(self) -> TrainingTask:
        assert isinstance(self.job.task, TrainingTask)
        return self.job.task

    @property
    def keys(self) -> list[SharedKey]:
        return [self.job.keys.group, *self.job.keys.pairs.values()]

    def call(self, request: bytes) -> bytes:
        reply, envelope = super().call(request), decode_request(request)
        self.received.append(unpacked(envelope.body))
        self.sent.append(unpacked(decode_reply(reply)))
        if not isinstance(self.sent[-1], Failure):
            if len(self.received) == 1:
                self.job = self.owner.open_jobs[envelope.job]
            elif isinstance(self.received[-1], Prepare):
                self.phases.append(Phase(self.task.growth.binned.train))
            elif self.phases:
                self.phases[-1].received.append(self.received[-1])
        return reply


@dataclass
class Recording:
    result: Result
    taps: dict[str, Tap]
    tables: list[Sequence[Histogram]]
    """What the coordinator came to know of the last tree: for each batch, every column's table."""


def record(settings: JobSettings, owners: Sequence[OwnerSetup]) -> Recording:
    taps: dict[str, Tap] = {}
    tables: dict[int, dict[int, list[Histogram]]] = defaultdict(lambda: defaultdict(list))

    def tapped(owner: Owner) -> Tap:
        return taps.setdefault(owner.desk.name, Tap(owner))

    def witness(column: int, table: Histogram) -> None:
        tables[len(taps[owners[0].name].phases)][column].append(table)

    result = runs.train(settings, owners, partial(in_memory, link=tapped, witness=witness))
    last = tables[len(taps[owners[0].name].phases)]
    return Recording(result, taps, list(zip(*(last[at] for at in sorted(last)), strict=True)))


def unpacked(body: Any) -> Message:
    return symbol_database.Default().GetSymbol(body.TypeName()).FromString(body.value)


def contents(message: Message, keys: Sequence[SharedKey]) -> Iterator[Message]:
    """A message and all those within it, including any that one of `keys` unseals."""
    yield message
    if isinstance(message, Sealed):
        for key in keys:
            with suppress(ProtocolError):
                opened = Any.FromString(key.unseal(message.subject, message.box))
                yield from contents(unpacked(opened), keys)
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            if descriptor.message_type.GetOptions().map_entry:
                value = value.values()
            for inner in [value] if isinstance(value, Message) else value:
                yield from contents(inner, keys)
