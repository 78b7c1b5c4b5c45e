"""What the coordinator and the mixers of `shuffle` must agree on."""

from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.system.bitplanes import Planes, plane_bytes

MAX_PLANES = 32


def mixers(label_owner: int) -> tuple[int, int]:
    """The label owner and the first other owner."""
    return label_owner, 1 if label_owner == 0 else 0


def pad_of(seed: Secret, columns: int, planes: int, rows: int) -> Planes:
    """(columns, planes, bytes). One pad for all columns would give every branch away."""
    return Stream(seed).pad(columns * planes, rows).reshape(columns, planes, plane_bytes(rows))
