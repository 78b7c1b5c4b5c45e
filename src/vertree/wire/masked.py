"""`mpc`'s messages, as the values that its programs take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from vertree.core.errors import expect
from vertree.core.prepare.labels import MAX_CLASSES
from vertree.core.protocols.mpc.sizes import LabelFacts, Sizes
from vertree.core.settings.training import Join
from vertree.core.tree.histogram import FINE_BINS
from vertree.core.tree.layout import ColumnLayout
from vertree.wire import convert
from vertree.wire.envelopes import Bare
from vertree.wire.generated import mpc_pb2
from vertree.wire.generated.mpc_pb2 import Columns, Disclosed


@dataclass(frozen=True)
class MessageLine:
    """A `PrivateLine` between the coordinator and an owner."""

    put: Callable[[Message | Bare], None]
    take: Callable[[type[Any]], Any]
    before_disclosing: Callable[[str], None] = lambda name: None

    def send(self, data: bytes | memoryview, disclosure: str = "") -> None:
        """A disclosure travels under its name, and any other step bare."""
        if disclosure:
            self.before_disclosing(disclosure)
        self.put(Disclosed(name=disclosure, data=bytes(data)) if disclosure else Bare(data))

    def receive(self, disclosure: str = "") -> bytes | memoryview:
        """Any other step than the one due is a `ProtocolError`."""
        message = self.take(Disclosed if disclosure else Bare)
        expect(not disclosure or message.name == disclosure, "another disclosure was due")
        data: bytes | memoryview = message.data
        return data


def read_label_facts(message: mpc_pb2.Label) -> LabelFacts:
    """Read what the label owner says of its label, or raise a `ProtocolError`."""
    expect(message.classes <= MAX_CLASSES, "there are too many classes")
    expect(not (message.is_count and message.classes), "a count has no classes")
    return LabelFacts(
        message.classes,
        message.weighs_rows,
        message.weighs_classes,
        message.holds_out,
        message.has_light_rows,
        message.positive if message.HasField("positive") else None,
        message.is_count,
        population=message.population,
        has_small_weights=message.has_small_weights,
    )


def read_sizes(
    label: LabelFacts,
    rows: int,
    matched: int,
    owners: Sequence[Columns],
    label_owner: int,
    join: Join,
) -> Sizes:
    """Gather a job's sizes from every owner's columns, which come in the job's order.

    `matched` is what the owners are told of the label owner's `rows` under an inner join.
    """
    shapes = tuple(convert.read_shape(shape) for owner in owners for shape in owner.shapes)
    # In a later table, unseen values have a bin too.
    expect(
        all(shape.bins <= min(shape.modulus, FINE_BINS + 1) for shape in shapes),
        "a column has too many bins",
    )
    layout = ColumnLayout(label_owner, tuple(len(owner.shapes) for owner in owners))
    kept_rows = round(rows, -1) if join == "left" else matched
    joins = len(owners) - 1 if join == "left" else 1
    min_rows = max(owner.min_rows for owner in owners)
    min_class_rows = max(owner.min_class_rows for owner in owners)
    return Sizes(label, rows, shapes, layout, joins, min_rows, min_class_rows, kept_rows)
