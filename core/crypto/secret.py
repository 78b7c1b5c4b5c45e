"""Key material that cannot be printed or stored by accident."""

import secrets
from hashlib import blake2b
from typing import NoReturn

from vertree.core.crypto.encoding import Part, encode
from vertree.core.errors import expect

SECRET_BYTES = 32


class Unexportable:
    """A base for objects that hold a secret: they print only their type, and refuse pickling."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{type(self).__name__} is secret, and cannot be pickled or copied")


class Secret(Unexportable):
    """A symmetric key of `SECRET_BYTES` bytes."""

    def __init__(self, material: bytes) -> None:
        expect(len(material) == SECRET_BYTES, "a key has the wrong length")
        self._material = material

    @classmethod
    def fresh(cls) -> "Secret":
        """Return a new secret from the operating system's randomness."""
        return cls(secrets.token_bytes(SECRET_BYTES))

    def reveal(self) -> bytes:
        """Return the key's bytes, only for a cipher or for sealing to another party."""
        return self._material

    def derive(self, *label: Part) -> "Secret":
        """Return the secret for `label`, by keyed BLAKE2b.

        Different labels give independent secrets.
        """
        digest = blake2b(encode(*label), key=self._material, digest_size=SECRET_BYTES)
        return Secret(digest.digest())
