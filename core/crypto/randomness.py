"""Pads, masks and permutations, which parties with the same secret draw alike.

To anyone without the secret they are as good as uniform, so long as none is used twice. That is
enforced here: each comes from AES-CTR under a key for its own label, and a label works once.
"""

import math
import threading

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import DTypeLike

from vertree.core.crypto.encoding import Part, encode
from vertree.core.crypto.secret import Secret, Unexportable
from vertree.core.errors import expect
from vertree.core.system.arrays import Ints, narrow
from vertree.core.system.bitplanes import Planes, plane_bytes


class Stream(Unexportable):
    def __init__(self, key: Secret) -> None:
        self._cipher = Cipher(algorithms.AES(key.reveal()), modes.CTR(bytes(16))).encryptor()

    def pad(self, planes: int, rows: int) -> Planes:
        size = plane_bytes(rows)
        return self._words(planes * size, np.uint8).view(np.uint8).reshape(planes, size)

    def below(self, limit: int, *shape: int) -> Ints:
        """Numbers in 0 … `limit` − 1. Words that would favour some of them are drawn again."""
        kind = np.dtype("u1" if limit < 2**8 else "<u4")
        highest = 2 ** (8 * kind.itemsize) // limit * limit - 1
        words = self._words(math.prod(shape), kind)
        rejected = np.flatnonzero(words > highest)
        while len(rejected):
            words[rejected] = self._words(len(rejected), kind)
            rejected = rejected[words[rejected] > highest]
        return (words if highest < limit else words % limit).reshape(shape)

    def permutation(self, count: int) -> Ints:
        """The order of `count` random lots, with each row's number in its lot's low bits."""
        bits = count.bit_length()
        lots = self._words(count, "<u8")
        lots <<= bits
        lots |= np.arange(count, dtype=np.uint64)
        lots.sort()
        order = narrow(lots & (1 << bits) - 1, count)
        lots >>= bits
        # Rows with equal lots came out in their old order, so they draw again.
        for lot in np.unique(lots[1:][lots[1:] == lots[:-1]]):
            tied = order[lots.searchsorted(lot) : lots.searchsorted(lot, "right")]
            tied[:] = tied[self.permutation(len(tied))]
        return order

    def _words(self, count: int, kind: DTypeLike) -> Ints:
        size = count * np.dtype(kind).itemsize
        words = np.empty(size + 16, np.uint8)
        self._cipher.update_into(bytes(size), words.data)
        return words[:size].view(kind)


class Randomness(Unexportable):
    def __init__(self, secret: Secret) -> None:
        self._secret, self._lock = secret, threading.Lock()
        self._used: set[bytes] = set()

    def draw(self, *label: Part) -> Stream:
        encoded = encode(*label)
        with self._lock:
            expect(encoded not in self._used, "a pad was asked for twice")
            self._used.add(encoded)
        return Stream(self._secret.derive(*label))
