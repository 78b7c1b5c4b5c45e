"""Messages as bytes, in the open and in sealed boxes."""

from typing import TypeVar

from google.protobuf.any_pb2 import Any
from google.protobuf.message import DecodeError, Message

from vertree.core.crypto.agreement import SharedKey
from vertree.core.errors import ProtocolError, expect
from vertree.wire.generated.common_pb2 import Sealed

M = TypeVar("M", bound=Message)


def encode(message: Message) -> bytes:
    """A message with the name of its kind, as a link or a sealed box carries it."""
    body = Any()
    body.Pack(message, type_url_prefix="/", deterministic=True)
    return body.SerializeToString()


def decode(data: bytes, kind: type[M]) -> M:
    """A bare message, or a `ProtocolError`. What `encode` wrote is of the kind `Any`."""
    try:
        return kind.FromString(data)
    except DecodeError:
        raise ProtocolError(f"a {kind.DESCRIPTOR.name} message is malformed") from None


def holds(body: Any, kind: type[Message]) -> bool:
    """Whether the message within is of this kind."""
    return body.type_url == f"/{kind.DESCRIPTOR.full_name}"


def unwrap(body: Any, kind: type[M]) -> M:
    """The message within, which must be of this kind."""
    expect(holds(body, kind), f"a message came out of order; {kind.DESCRIPTOR.name} was due")
    return decode(body.value, kind)


def seal(key: SharedKey, subject: str, message: Message) -> Sealed:
    """For the other holders of `key`. No two messages of a job may have one `subject`."""
    return Sealed(subject=subject, box=key.seal(subject, encode(message)))


def unseal(key: SharedKey, subject: str, sealed: Sealed, kind: type[M]) -> M:
    """`subject` is what the receiver expects, so a box from another step does not open."""
    return unwrap(decode(key.unseal(subject, sealed.box), Any), kind)
