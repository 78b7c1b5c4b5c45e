"""Pads, masks and permutations, which parties with the same secret draw alike.

To anyone without the secret they are as good as uniform, so long as none is used twice. That is
enforced here: each comes from AES-CTR under a key for its own label, and a label works once.
"""

import math
import threading

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import DTypeLike, NDArray

from vertree.core.crypto.encoding import Part, encode
from vertree.core.crypto.secret import Secret, Unexportable
from vertree.core.errors import expect
from vertree.core.system.arrays import Ints, narrow
from vertree.core.system.bitplanes import Planes, plane_bytes

_ZEROS = memoryview(bytes(2**17))
"""What the cipher encrypts, again and again, so that it stays in the cache."""


class Stream(Unexportable):
    """The AES-CTR stream of one key. Parties that make the same calls get the same results."""

    def __init__(self, key: Secret) -> None:
        self._cipher = Cipher(algorithms.AES(key.reveal()), modes.CTR(bytes(16))).encryptor()

    def pad(self, planes: int, rows: int) -> Planes:
        """Draw (planes, bytes) uint8 of uniform bits, to XOR onto the planes of `rows` numbers."""
        size = plane_bytes(rows)
        return self._words(planes * size, np.uint8).view(np.uint8).reshape(planes, size)

    def octets(self, count: int) -> NDArray[np.uint8]:
        """Draw (count,) uniform bytes."""
        return self._words(count, np.uint8).view(np.uint8)

    def below(self, limit: int, *shape: int) -> Ints:
        """Draw uniform numbers below `limit` in `shape`, as uint8 if `limit` < 256, else uint32."""
        kind = np.dtype("u1" if limit < 2**8 else "<u4")
        # Words past the last multiple of `limit` would favour low numbers, and are redrawn.
        highest = 2 ** (8 * kind.itemsize) // limit * limit - 1
        words = self._words(math.prod(shape), kind)
        rejected = np.flatnonzero(words > highest)
        while len(rejected):
            words[rejected] = self._words(len(rejected), kind)
            rejected = rejected[words[rejected] > highest]
        return (words if highest < limit else words % limit).reshape(shape)

    def permutation(self, count: int) -> Ints:
        """Draw a uniform (count,) permutation, in the smallest unsigned type that holds `count`."""
        bits = count.bit_length()
        # With the row's number in the low bits of its random key, a sort does an argsort's work.
        keys = self._words(count, "<u8")
        keys <<= bits
        keys |= np.arange(count, dtype=np.uint64)
        keys.sort()
        order = narrow(keys & ((1 << bits) - 1), count)
        keys >>= bits
        # Rows with equal keys came out in their old order, so they are shuffled again.
        for key in np.unique(keys[1:][keys[1:] == keys[:-1]]):
            tied = order[keys.searchsorted(key) : keys.searchsorted(key, "right")]
            tied[:] = tied[self.permutation(len(tied))]
        return order

    def _words(self, count: int, kind: DTypeLike) -> Ints:
        size = count * np.dtype(kind).itemsize
        words = np.empty(size + 16, np.uint8)  # The cipher may ask for a block of spare room.
        for start in range(0, size, len(_ZEROS)):
            self._cipher.update_into(_ZEROS[: size - start], words.data[start:])
        return words[:size].view(kind)


class Randomness(Unexportable):
    """The streams that come from one secret, one for each label. Threads may share it."""

    def __init__(self, secret: Secret) -> None:
        self._secret = secret
        self._lock = threading.Lock()
        self._used: set[bytes] = set()

    def draw(self, *label: Part) -> Stream:
        """Return the stream for `label`. Asking for a label again raises `ProtocolError`."""
        encoded = encode(*label)
        with self._lock:
            expect(encoded not in self._used, "a pad was asked for twice")
            self._used.add(encoded)
        return Stream(self._secret.derive(*label))
