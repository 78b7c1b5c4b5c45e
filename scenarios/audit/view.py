"""A party's view: all that it holds, receives and sends in one job. Attacks read nothing else."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, pairwise

import numpy as np
from google.protobuf import symbol_database
from google.protobuf.message import Message

from vertree.core.crypto.agreement import Keys, SharedKey
from vertree.core.crypto.paillier.scheme import PrivateKey
from vertree.core.errors import ProtocolError
from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.core.prepare.folds import Use
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import Role
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.parties.alignment import job_rows
from vertree.scenarios.audit.evidence import SeenTree
from vertree.scenarios.audit.labelled import Labelled
from vertree.wire import convert
from vertree.wire.envelopes import Bare, opened
from vertree.wire.generated.common_pb2 import Sealed
from vertree.wire.generated.job_pb2 import Align, Division, Overlap, Prepare, Prepared
from vertree.wire.generated.mpc_pb2 import Matched, Uniform


@dataclass(frozen=True)
class Traffic:
    """The messages between the coordinator and one owner, in order."""

    to_owner: Sequence[Message]
    from_owner: Sequence[Message]


@dataclass(frozen=True)
class View:
    """One party's view of a job. Per-row arrays that an attack makes follow the order
    of `table`."""

    party: str
    role: Role
    settings: JobSettings
    part: OwnerPart | CoordinatorPart
    received: Sequence[Message]
    """The messages in the order of their arrival. The coordinator's are listed owner by owner."""
    sent: Sequence[Message]
    keys: Sequence[SharedKey] = ()
    """Every key that an owner has in common with other owners."""
    table: Table | None = None
    """An owner's rows in the job's order. Under a hidden join they are all that it `offered`."""
    offered: Table | None = None
    """An owner's rows that could have matched, in the order of their tokens."""
    labelled: Labelled | None = None
    """The label owner's targets and answers. It is None for every other party."""
    evidence: Sequence[list[SeenTree]] | None = None
    """By fold, the coordinator's trees. None if its splitter is of a kind that hides them."""
    partners_columns: Sequence[int] = ()
    """Beside `evidence`: the numbers of the columns that are not the label owner's."""
    traffic: Mapping[int, Traffic] = field(default_factory=dict)
    """The messages again, by the owner's number in the job. Only the coordinator has several."""
    keyring: Keys | None = None
    """An owner's `keys` by whom it shares them with, and its number."""
    key_order: Sequence[int] = (0,)
    """The order in which the parts of the IDs in `offered` are hashed."""
    private_key: PrivateKey | None = None
    """Under `paillier`, the coordinator's key for the last fold."""

    @property
    def matched(self) -> int:
        """For an owner, the number of matches that it was told."""
        told = (message for message in self.received if isinstance(message, Overlap | Matched))
        return next(told).matched

    def places(self) -> Ints:
        """For an owner, (rows,): where each row of `table` lies in `offered`, or `ABSENT`."""
        assert self.offered is not None
        rows = np.arange(len(self.offered))
        return next(
            (job_rows(message, rows) for message in self.received if isinstance(message, Align)),
            rows,
        )

    def opened(self, messages: Iterable[Message]) -> Iterator[Message]:
        """These messages and all within them, including any that this party can unseal."""
        return chain.from_iterable(contents(message, self.keys) for message in messages)

    def unsealed(self, sealed: Sealed) -> list[Message]:
        """The message in a box, or none if this party lacks the key."""
        return list(_unsealed(sealed, self.keys))

    def folds(self) -> Iterator[tuple[Ints, list[Message], list[Message]]]:
        """For an owner: each fold's training rows, and what it received and sent for that fold.

        Under a hidden join the messages show no folds, so there is one with all the rows.
        """
        if self.table and not cut_before(Prepare, self.received):
            yield np.arange(len(self.table)), list(self.received), list(self.sent)
            return
        for received, sent in zip(
            cut_before(Prepare, self.received), self._sent_by_fold(), strict=True
        ):
            division = next(
                message
                for message in self.opened([*received, *sent])
                if isinstance(message, Division)
            )
            yield (
                np.flatnonzero(convert.read_numbers(division.uses, None) == Use.TRAINING),
                received,
                sent,
            )

    def _sent_by_fold(self) -> list[list[Message]]:
        """Return the messages that an owner sent, divided by fold.

        A fold begins with `Prepared`, except that the label owner sends its division just before.
        """
        lead = 1 if self.role == "label owner" else 0
        starts = [
            place - lead for place, message in enumerate(self.sent) if isinstance(message, Prepared)
        ]
        return [list(self.sent[start:stop]) for start, stop in pairwise([*starts, len(self.sent)])]


def unpacked(data: bytes) -> Message:
    """The message that `encode` wrote, whatever its kind."""
    body = opened(data)
    if isinstance(body, Bare):
        return Uniform(data=bytes(body.data))
    return symbol_database.Default().GetSymbol(body.TypeName()).FromString(body.value)


def contents(message: Message, keys: Sequence[SharedKey]) -> Iterator[Message]:
    """A message and all those within it, including any that one of `keys` unseals."""
    yield message
    if isinstance(message, Sealed):
        for inner in _unsealed(message, keys):
            yield from contents(inner, keys)
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            if descriptor.message_type.GetOptions().map_entry:
                value = value.values()
            for inner in [value] if isinstance(value, Message) else value:
                yield from contents(inner, keys)


def cut_before(kind: type[Message], messages: Sequence[Message]) -> list[list[Message]]:
    """The runs of messages that each begin with one of this kind."""
    starts = [place for place, message in enumerate(messages) if isinstance(message, kind)]
    return [list(messages[start:stop]) for start, stop in pairwise([*starts, len(messages)])]


def _unsealed(sealed: Sealed, keys: Sequence[SharedKey]) -> Iterator[Message]:
    for key in keys:
        with suppress(ProtocolError):
            yield unpacked(key.unseal(sealed.subject, sealed.box))
