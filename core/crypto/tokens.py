"""Aligning rows by keyed hashes of their IDs.

The coordinator lacks the key, so it learns only which owners' lists hold each token. Anyone with
the key and another owner's list could test guessed IDs against it.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from vertree.core.crypto.secret import Secret
from vertree.core.system.arrays import Flags, Ints

TOKEN_BYTES = 16
PSEUDONYM_BYTES = 8

TokenList = NDArray[np.uint64]
"""(rows, 2) uint64. Byte strings would not do: numpy drops their trailing zeros."""

Pseudonyms = NDArray[np.uint64]
"""(rows,) uint64: hashes of IDs under one partner's lasting key, by which answers are counted.
They are short because a collision only makes a count too high."""


def tokens_from(data: bytes | bytearray) -> TokenList:
    """View bytes, `TOKEN_BYTES` for each row, as (rows, 2) uint64 tokens."""
    return np.frombuffer(data, "<u8").reshape(-1, 2)


def sorted_tokens(ids: Iterable[str], key: Secret) -> tuple[TokenList, Ints]:
    """Return the IDs' sorted (rows, 2) uint64 tokens, and the (rows,) int64 row of each.

    Sorting hides the order of the owner's file.
    """
    return _in_order(tokens_of(ids, key))


def tokens_of(ids: Iterable[str], key: Secret) -> TokenList:
    """Return the IDs' (rows, 2) uint64 tokens under `key`, in the order of `ids`."""
    return tokens_from(_hashed(ids, key, TOKEN_BYTES))


def pseudonyms_of(ids: Iterable[str], key: Secret) -> Pseudonyms:
    """Return the IDs' (rows,) pseudonyms under `key`, in the order of `ids`."""
    return pseudonyms_from(_hashed(ids, key, PSEUDONYM_BYTES))


def pseudonyms_from(data: bytes | bytearray) -> Pseudonyms:
    """View bytes, `PSEUDONYM_BYTES` for each row, as (rows,) pseudonyms."""
    return np.frombuffer(data, "<u8")


def _hashed(ids: Iterable[str], key: Secret, size: int) -> bytearray:
    # With a prefix, the key's block is compressed once here, and not again for each ID.
    return digests_after(blake2b(b"ID:", key=key.reveal(), digest_size=size), ids)


def digests_after(prefix: blake2b, texts: Iterable[str]) -> bytearray:
    """Return, end to end, the digest that the hash of a `prefix` gives with each text added."""
    hashes = bytearray()
    for text in texts:
        digest = prefix.copy()
        digest.update(text.encode())
        hashes += digest.digest()
    return hashes


def common_to_all(lists: Sequence[TokenList]) -> list[Flags]:
    """Return, for each list, (rows,) bool that tells which of its tokens are in every list.

    There must be two or more lists, and no list may repeat a token.
    """
    tokens, order = _in_order(np.concatenate(lists))
    high, low = tokens.T
    # Once sorted, a token that is in every list fills a run of len(lists) places.
    reach = len(lists) - 1
    firsts = np.flatnonzero((high[reach:] == high[:-reach]) & (low[reach:] == low[:-reach]))
    common = np.zeros(len(tokens), bool)
    for step in range(len(lists)):
        common[order[firsts + step]] = True
    return np.split(common, np.cumsum([len(tokens) for tokens in lists[:-1]]))


def _in_order(tokens: TokenList) -> tuple[TokenList, Ints]:
    """Return the tokens sorted, and the place that each came from."""
    # The first half alone nearly always settles the order, and sorts several times faster.
    order = np.argsort(tokens[:, 0])
    ordered = tokens.take(order, axis=0)
    high, low = ordered.T
    if ((high[1:] == high[:-1]) & (low[1:] != low[:-1])).any():
        order = np.lexsort((tokens[:, 1], tokens[:, 0]))
        ordered = tokens.take(order, axis=0)
    return ordered, order
