"""Messages inside requests, replies and sealed boxes."""

from typing import TypeVar

from google.protobuf.any_pb2 import Any
from google.protobuf.message import DecodeError, Message

from vertree.core.crypto.agreement import SharedKey
from vertree.core.errors import ProtocolError, expect
from vertree.wire.generated.common_pb2 import Sealed
from vertree.wire.generated.job_pb2 import Reply, Request

VERSION = 1
"""Raised whenever two releases can no longer work together."""

M = TypeVar("M", bound=Message)


def decode(data: bytes, kind: type[M]) -> M:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise ProtocolError(f"a {kind.DESCRIPTOR.name} message is malformed") from None


def holds(body: Any, kind: type[Message]) -> bool:
    return body.type_url == f"/{kind.DESCRIPTOR.full_name}"


def unwrap(body: Any, kind: type[M]) -> M:
    expect(holds(body, kind), f"a {kind.DESCRIPTOR.name} message was due, and another came")
    return decode(body.value, kind)


def wrap(message: Message) -> Any:
    body = Any()
    body.Pack(message, type_url_prefix="/", deterministic=True)
    return body


def encode_request(job: str, sequence: int, body: Message) -> bytes:
    return Request(version=VERSION, job=job, sequence=sequence, body=wrap(body)).SerializeToString()


def decode_request(data: bytes) -> Request:
    request = decode(data, Request)
    _check_versions(coordinator=request.version, owner=VERSION)
    return request


def encode_reply(body: Message) -> bytes:
    return Reply(version=VERSION, body=wrap(body)).SerializeToString()


def decode_reply(data: bytes) -> Any:
    reply = decode(data, Reply)
    _check_versions(coordinator=VERSION, owner=reply.version)
    return reply.body


def seal(key: SharedKey, subject: str, message: Message) -> Sealed:
    return Sealed(subject=subject, box=key.seal(subject, wrap(message).SerializeToString()))


def unseal(key: SharedKey, subject: str, sealed: Sealed, kind: type[M]) -> M:
    """`subject` is what the receiver expects, so a box from another step does not open."""
    return unwrap(decode(key.unseal(subject, sealed.box), Any), kind)


def _check_versions(coordinator: int, owner: int) -> None:
    expect(
        coordinator == owner,
        f"the coordinator speaks wire version {coordinator} and the owner version {owner}; "
        "install the same release of vertree on both",
    )
