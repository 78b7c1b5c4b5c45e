"""`mpc`'s messages, as the values that its programs take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from vertree.core.errors import expect
from vertree.core.prepare.labels import MAX_CLASSES
from vertree.core.protocols.mpc.protocol import MAX_BINS
from vertree.core.protocols.mpc.sizes import Sizes, Task
from vertree.core.settings.training import Join
from vertree.wire import convert
from vertree.wire.generated import mpc_pb2
from vertree.wire.generated.mpc_pb2 import Columns, Disclosed, Uniform


@dataclass(frozen=True)
class MessageLine:
    """A `PrivateLine` between the coordinator and an owner."""

    put: Callable[[Message], None]
    take: Callable[[type[Any]], Any]
    before_disclosing: Callable[[str], None] = lambda name: None

    def send(self, data: bytes, disclosure: str = "") -> None:
        """A disclosure travels under its name."""
        if disclosure:
            self.before_disclosing(disclosure)
        self.put(Disclosed(name=disclosure, data=data) if disclosure else Uniform(data=data))

    def receive(self, disclosure: str = "") -> bytes:
        """Any other step than the one due is a `ProtocolError`."""
        message = self.take(Disclosed if disclosure else Uniform)
        expect(not disclosure or message.name == disclosure, "another disclosure was due")
        return bytes(message.data)


def read_task(message: mpc_pb2.Task) -> Task:
    """Checked."""
    expect(message.classes <= MAX_CLASSES, "there are too many classes")
    return Task(message.classes, message.weighs_rows, message.weighs_classes, message.holds_out)


def read_sizes(
    task: Task, rows: int, owners: Sequence[Columns], label_owner: int, join: Join
) -> Sizes:
    """From every owner's columns, in the job's order."""
    shapes = tuple(convert.read_shape(shape) for own in owners for shape in own.shapes)
    # Missing and unseen values have a bin each.
    expect(all(shape.bins <= MAX_BINS + 2 for shape in shapes), "a column has too many bins")
    start = sum(len(own.shapes) for own in owners[:label_owner])
    dealt = range(start, start + len(owners[label_owner].shapes))
    joins = len(owners) - 1 if join == "left" else 1
    return Sizes(task, rows, shapes, dealt, joins, max(own.min_rows for own in owners))
