"""Running a party's `mpc` program again, from its recorded messages and seeds.

A replay runs the real program, and so ends up with the very m and masks that the party had.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

import numpy as np
from google.protobuf.message import Message

from vertree.core.crypto.agreement import SharedKey
from vertree.core.crypto.masked.party import Party, PrivateLine
from vertree.core.crypto.masked.private import Coordinator, LabelOwner, Private, Seat
from vertree.core.crypto.masked.rings import FLAGS, Elements, Ring
from vertree.core.crypto.randomness import Stream
from vertree.core.model.trained import Trained
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.work import Work
from vertree.core.protocols.mpc.backend import Room
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.sample_rates import rates_in_file
from vertree.core.protocols.mpc.training import train
from vertree.core.system.workspace import Workspace
from vertree.wire.generated.mpc_pb2 import Disclosed, Uniform
from vertree.wire.masked import MessageLine

Dealt = tuple[Ring, Elements]
"""An evaluator's share of an array that the label owner put in, with the ring of that share."""


class _Finished(Exception):
    """Ends the coordinator's replay once it has the model."""


def recorded_line(received: Sequence[Message]) -> PrivateLine:
    """Return a line that delivers the program's steps among these messages, and sends nothing."""
    steps = (message for message in received if isinstance(message, Uniform | Disclosed))
    return MessageLine(put=lambda message: None, take=lambda kind: next(steps))


def masks_under(key: SharedKey) -> Stream:
    """Return the stream of masks that the label owner and the first other owner share."""
    # `draw` gives each stream once, but the party that holds the secret can always derive it again.
    return Stream(key.randomness._secret.derive("masks"))


class Replayed(Party):
    """A party that can note its shares of what the label owner puts into the program."""

    def __init__(
        self, seat: Seat, lines: Mapping[Seat, PrivateLine], keys: Mapping[Seat, Stream]
    ) -> None:
        super().__init__(seat, lines, keys)
        self.on_input: Callable[[Dealt], None] | None = None
        self._deals_a_term = False

    def share_out(
        self, ring: Ring, shape: tuple[int, ...], values: Callable[[], Elements]
    ) -> Elements:
        """Pass the share to `on_input`, unless it is of the dealer's term of a sum."""
        is_input = not self._deals_a_term
        self._deals_a_term = False
        share = super().share_out(ring, shape, values)
        if is_input and self.on_input:
            self.on_input((ring, share))
        return share

    def masked_apart(
        self, ring: Ring, term: Elements, with_dealer: bool
    ) -> tuple[Elements | None, list[Elements]]:
        """Mask a sum as any party does. What the dealer deals for that is no input."""
        self._deals_a_term = with_dealer
        return super().masked_apart(ring, term, with_dealer)


def dealt_lists(joined: Joined, work: Work, settings: JobSettings) -> list[Dealt]:
    """Train on, and return an evaluator's shares of the label owner's lists of numbers.

    Each is (rows,), or (lists, rows) with about as many lists as a row has statistics.
    """
    sizes = joined.sizes
    found: list[Dealt] = []

    def note(dealt: Dealt) -> None:
        ring, share = dealt
        is_narrow = share.size <= (sizes.label.classes + 3) * sizes.rows
        if ring is not FLAGS and share.ndim <= 2 and share.shape[-1] == sizes.rows and is_narrow:
            found.append(dealt)

    trained_model(joined, work, settings, note)
    return found


def trained_model(
    joined: Joined,
    work: Work,
    settings: JobSettings,
    on_input: Callable[[Dealt], None] | None = None,
) -> Trained | None:
    """Train on from an evaluator's join. Only the coordinator's seat ends with a model."""
    party = joined.party
    assert isinstance(party, Replayed)
    if joined.sizes.label.population:
        # A sample's match rates come before the training, which does not depend on them.
        anybody = np.zeros((2, len(joined.sizes.layout.others), joined.sizes.rows), bool)
        rates_in_file(joined, Private.elsewhere(LabelOwner), party.only_at(Coordinator, anybody))
    party.on_input = on_input
    models: list[Trained] = []

    def keep(model: Trained) -> NoReturn:
        models.append(model)
        raise _Finished

    room = Room(joined.sizes, work, Workspace(), is_dealer=False)
    with suppress(_Finished):
        train(
            room,
            joined,
            Private.elsewhere(LabelOwner),
            settings,
            party.only_at(Coordinator, keep),
        )
    return models[0] if models else None
