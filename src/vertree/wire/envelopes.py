"""Messages as bytes, in the open and in sealed boxes."""

from typing import TypeVar

from google.protobuf.any_pb2 import Any
from google.protobuf.message import DecodeError, Message

from vertree.core.crypto.agreement import SharedKey
from vertree.core.errors import ProtocolError, expect
from vertree.wire.generated.common_pb2 import Sealed

M = TypeVar("M", bound=Message)


def encode(message: Message) -> bytes:
    """Return the message's bytes with the name of its kind, as a link or a sealed box has them."""
    body = Any()
    body.Pack(message, type_url_prefix="/", deterministic=True)
    return body.SerializeToString()


def decode(data: bytes, kind: type[M]) -> M:
    """Parse a message of this kind, or raise `ProtocolError`. `encode` writes the kind `Any`."""
    try:
        return kind.FromString(data)
    except DecodeError:
        raise ProtocolError(f"a {kind.DESCRIPTOR.name} message is malformed") from None


def holds(body: Any, kind: type[Message]) -> bool:
    """Say whether the message within `body` is of this kind."""
    return body.type_url == f"/{kind.DESCRIPTOR.full_name}"


def unwrap(body: Any, kind: type[M]) -> M:
    """Return the message within `body`, or raise `ProtocolError` if it is of another kind."""
    expect(holds(body, kind), f"a message came out of order; {kind.DESCRIPTOR.name} was due")
    return decode(body.value, kind)


def seal(key: SharedKey, subject: str, message: Message) -> Sealed:
    """Encrypt a message for the holders of `key`. Its `subject` must be unique in the job."""
    return Sealed(subject=subject, box=key.seal(subject, encode(message)))


def unseal(key: SharedKey, subject: str, sealed: Sealed, kind: type[M]) -> M:
    """Decrypt a message under the `subject` that is due, so another step's box does not open."""
    return unwrap(decode(key.unseal(subject, sealed.box), Any), kind)
