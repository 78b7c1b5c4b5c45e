"""Fresh keys between owners, agreed through a coordinator that can neither read nor replace them.

Each owner signs an X25519 offer together with the job's terms, so owners that were told different
things fail to agree. The keys protect nothing from an owner that hands them to the coordinator.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from vertree.core.crypto.encoding import encode
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.crypto.randomness import Randomness
from vertree.core.crypto.secret import Secret, Unexportable
from vertree.core.errors import ProtocolError, expect

_NONCE_BYTES = 12


class SharedKey(Unexportable):
    """The keys derived from a secret that two owners, or all of them, share.

    It seals messages between them. `randomness` gives their common pads, and `token_key` hashes
    their IDs.
    """

    def __init__(self, secret: Secret) -> None:
        self._cipher = AESGCM(secret.derive("sealing").reveal())
        self.randomness = Randomness(secret.derive("randomness"))
        self.token_key = secret.derive("tokens")

    def seal(self, subject: str, content: bytes) -> bytes:
        """Encrypt `content` with AES-GCM into a box that opens only for the same `subject`."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, content, subject.encode())

    def unseal(self, subject: str, box: bytes) -> bytes:
        """Return the content of a box.

        An altered box, or another subject's, raises `ProtocolError`.
        """
        try:
            return self._cipher.decrypt(box[:_NONCE_BYTES], box[_NONCE_BYTES:], subject.encode())
        except (InvalidTag, ValueError):
            raise ProtocolError("a sealed message was altered, or is not the one due") from None


@dataclass(frozen=True)
class Offer:
    """An owner's X25519 public key for one job, and whether that owner holds the label.

    The signature covers both, with the job's terms and the owner's number.
    """

    public_key: bytes
    has_label: bool
    signature: bytes


class Agreement(Unexportable):
    """The side of owner number `me` in one job's key agreement. Its `offer` goes to all others."""

    def __init__(self, identity: Identity, terms: bytes, me: int, has_label: bool) -> None:
        self._terms = terms
        self._me = me
        self._key = X25519PrivateKey.generate()
        public_key = self._key.public_key().public_bytes_raw()
        signature = identity.sign(self._statement(me, public_key, has_label))
        self.offer = Offer(public_key, has_label, signature)

    def pair_keys(
        self, offers: Sequence[Offer], pins: Sequence[Certificate]
    ) -> dict[int, SharedKey]:
        """Return the key shared with each other owner, by that owner's number.

        `offers` and the pinned certificates `pins` list every owner in order, this one included. An
        offer that its owner did not sign for these terms raises `ProtocolError`.
        """
        expect(len(offers) == len(pins), "the offers do not match the owners")
        expect(offers[self._me] == self.offer, "this owner's own offer was replaced")
        for owner, (offer, pin) in enumerate(zip(offers, pins, strict=True)):
            statement = self._statement(owner, offer.public_key, offer.has_label)
            expect(
                pin.signed(statement, offer.signature),
                f"the key offered for owner number {owner + 1} is not signed for this job by the "
                "certificate pinned for that owner",
            )
        transcript = [offer.public_key for offer in offers]
        keys = {}
        for owner, offer in enumerate(offers):
            if owner != self._me:
                shared = self._key.exchange(X25519PublicKey.from_public_bytes(offer.public_key))
                keys[owner] = SharedKey(Secret(shared).derive(self._terms, *transcript))
        return keys

    def _statement(self, owner: int, public_key: bytes, has_label: bool) -> bytes:
        return encode("vertree offer", self._terms, owner, public_key, int(has_label))


@dataclass(frozen=True)
class Keys:
    """One owner's keys for one job: one with each other owner, and one that all owners share.

    `me`, `label_owner` and the keys of `pairs` are owners' numbers, counted from 0.
    """

    me: int
    label_owner: int
    pairs: dict[int, SharedKey]
    group: SharedKey

    @property
    def owners(self) -> int:
        """Return how many owners take part, this one included."""
        return len(self.pairs) + 1

    @property
    def has_label(self) -> bool:
        """Return whether this owner is the label owner."""
        return self.me == self.label_owner
