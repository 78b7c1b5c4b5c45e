"""Key material that cannot be printed or stored by accident."""

import secrets
from hashlib import blake2b
from typing import NoReturn

from vertree.core.crypto.encoding import Part, encode
from vertree.core.errors import expect

SECRET_BYTES = 32


class Unexportable:
    """For objects that hold a secret."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{type(self).__name__} is secret, and cannot be pickled or copied")


class Secret(Unexportable):
    def __init__(self, material: bytes) -> None:
        expect(len(material) == SECRET_BYTES, "a key has the wrong length")
        self._material = material

    @classmethod
    def fresh(cls) -> "Secret":
        return cls(secrets.token_bytes(SECRET_BYTES))

    def reveal(self) -> bytes:
        """For a cipher, or for sealing to another party."""
        return self._material

    def derive(self, *label: Part) -> "Secret":
        """An independent secret for each label."""
        digest = blake2b(encode(*label), key=self._material, digest_size=SECRET_BYTES)
        return Secret(digest.digest())
