"""`shuffle`: the coordinator counts, on columns that it cannot line up.

For each tree and column j, the label owner draws a fresh permutation πⱼ of the training rows. Only
the column's owner and the two mixers know it.

1. The coordinator receives πⱼ(bins) and πⱼ(classes), for every j.
2. After each level it knows each row's branch, in the winning column's order. It gives one mixer a
   pad's seed, and the other the branches under that pad, for all columns alike.
3. Each mixer undoes the permutations, adds up the columns, applies each πⱼ again, and adds a pad Zⱼ
   that the two share. The two replies add up to every row's branch in every column's order.

A mixer's request is uniform. At the coordinator, one reply is uniform because of Zⱼ, and the other
follows from it and their sum. What remains for each column is a list of (bin, class, last counted
node), in an order that is independent of the other columns'. The count tables say how often each
triple occurs, so anyone who has them could write out the coordinator's whole view.

That needs every permutation and pad to be used once. One permutation for two columns would link
their rows.
"""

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
