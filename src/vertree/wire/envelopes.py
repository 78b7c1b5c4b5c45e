"""Messages as bytes, in the open and in sealed boxes."""

from typing import NamedTuple, TypeVar

from google.protobuf.any_pb2 import Any
from google.protobuf.message import DecodeError, Message

from vertree.core.crypto.agreement import SharedKey
from vertree.core.errors import ProtocolError, expect
from vertree.wire.generated.common_pb2 import Sealed

M = TypeVar("M", bound=Message)


class Bare(NamedTuple):
    """The data of a `Uniform` message, which travels without protobuf.

    Nearly all of mpc's traffic is of this kind, and protobuf would copy it ten times on the way.
    """

    data: bytes | memoryview


_BARE_TAG = bytes(8)
"""No protobuf message starts with a zero. Eight of them keep the words that follow aligned."""


def kind_of(message: Message | Bare) -> str:
    """Return the name that protos/ gives this kind of message."""
    return "Uniform" if isinstance(message, Bare) else str(message.DESCRIPTOR.name)


def opened(data: bytes) -> Any | Bare:
    """Take back what `encode` wrote, as far as is possible without knowing its kind."""
    if data.startswith(_BARE_TAG):
        return Bare(memoryview(data)[len(_BARE_TAG) :])
    return decode(data, Any)


def encode(message: Message | Bare) -> bytes:
    """Return the message's bytes with the name of its kind, as a link or a sealed box has them."""
    if isinstance(message, Bare):
        return _BARE_TAG + message.data
    body = Any()
    body.Pack(message, type_url_prefix="/", deterministic=True)
    return body.SerializeToString()


def decode(data: bytes, kind: type[M]) -> M:
    """Parse a message of this kind, or raise `ProtocolError`. `encode` writes the kind `Any`."""
    try:
        return kind.FromString(data)
    except DecodeError:
        raise ProtocolError(f"a {kind.DESCRIPTOR.name} message is malformed") from None


def holds(body: Any | Bare, kind: type[Message]) -> bool:
    """Say whether the message within `body` is of this kind."""
    return isinstance(body, Any) and body.type_url == f"/{kind.DESCRIPTOR.full_name}"


def unwrap(body: Any | Bare, kind: type[M]) -> M:
    """Return the message within `body`, or raise `ProtocolError` if it is of another kind."""
    expect(holds(body, kind), f"a message came out of order; {kind.DESCRIPTOR.name} was due")
    assert isinstance(body, Any)
    return decode(body.value, kind)


def seal(key: SharedKey, subject: str, message: Message) -> Sealed:
    """Encrypt a message for the holders of `key`. Its `subject` must be unique in the job."""
    return Sealed(subject=subject, box=key.seal(subject, encode(message)))


def unseal(key: SharedKey, subject: str, sealed: Sealed, kind: type[M]) -> M:
    """Decrypt a message under the `subject` that is due, so another step's box does not open."""
    return unwrap(decode(key.unseal(subject, sealed.box), Any), kind)
