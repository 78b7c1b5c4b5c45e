"""`shuffle`: the coordinator counts, on columns that it cannot line up."""

from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.protocols.protocol import Protocol
from vertree.core.system.bitplanes import Planes, plane_bytes
from vertree.core.tree.layout import first_other_owner

MAX_PLANES = 32


def mixers(label_owner: int) -> tuple[int, int]:
    """The two owners that carry branches between columns: the label owner and the first other."""
    return label_owner, first_other_owner(label_owner)


def pad_of(seed: Secret, columns: int, planes: int, rows: int) -> Planes:
    """A random pad of shape (columns, planes, bytes), drawn from `seed`.

    Each column has its own, since one pad for all columns would give every branch away.
    """
    return Stream(seed).pad(columns * planes, rows).reshape(columns, planes, plane_bytes(rows))


SHUFFLE = Protocol(
    owner_half="vertree.parties.protocols.shuffle:ShuffleOwner",
    coordinator_half="vertree.coordinator.protocols.shuffle:ShuffleCoordinator",
    seen_by_role={
        "label owner": "random bits while the tree grew, and then each leaf's outcome",
        "other owners": "random bits while the tree grew: no label, and no row's node",
        "coordinator": "class counts by node, column and bin, without IDs or names",
    },
    discloses={
        "Seeds": "",
        "Lists": "to the coordinator, shuffled lists that amount to count tables",
        "Mixed": "",
    },
)
