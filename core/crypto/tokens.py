"""Aligning rows by keyed hashes of their IDs.

The coordinator lacks the key, so it learns only which owners' lists hold each token. Anyone with
the key and another owner's list could test guessed IDs against it.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from vertree.core.crypto.secret import Secret
from vertree.core.system.arrays import Flags, Ints, run_starts

TOKEN_BYTES = 16

TokenList = NDArray[np.uint64]
"""(rows, 2) uint64. Byte strings would not do: numpy drops their trailing zeros."""


def tokens_from(data: bytes) -> TokenList:
    """View bytes, `TOKEN_BYTES` for each row, as (rows, 2) uint64 tokens."""
    return np.frombuffer(data, "<u8").reshape(-1, 2)


def sorted_tokens(ids: Iterable[str], key: Secret) -> tuple[TokenList, Ints]:
    """The IDs' (rows, 2) uint64 tokens, sorted, and the (rows,) int64 row that each came from.

    Sorting hides the order of the owner's file.
    """
    tokens = tokens_of(ids, key)
    rows = _order(tokens)
    return tokens.take(rows, axis=0), rows


def tokens_of(ids: Iterable[str], key: Secret) -> TokenList:
    """In the IDs' own order."""
    keyed = blake2b(key=key.reveal(), digest_size=TOKEN_BYTES)

    def token(text: str) -> bytes:
        digest = keyed.copy()
        digest.update(text.encode())
        return digest.digest()

    return tokens_from(b"".join(map(token, ids)))


def common_to_all(lists: Sequence[TokenList]) -> list[Flags]:
    """For each of two or more lists of distinct tokens, (rows,) bool: which are in every list."""
    tokens = np.concatenate(lists)
    order = _order(tokens)
    high, low = tokens.take(order, axis=0).T
    # Once sorted, a token that is in every list fills a run of len(lists) places.
    reach = len(lists) - 1
    firsts = np.flatnonzero((high[reach:] == high[:-reach]) & (low[reach:] == low[:-reach]))
    common = np.zeros(len(tokens), bool)
    for step in range(len(lists)):
        common[order[firsts + step]] = True
    return np.split(common, np.cumsum([len(tokens) for tokens in lists[:-1]]))


def _order(tokens: TokenList) -> Ints:
    # The first half alone nearly always settles the order, and sorts several times faster.
    order = np.argsort(tokens[:, 0])
    high, low = tokens.take(order, axis=0).T
    # It did unless the second half changes somewhere that the first does not.
    if np.isin(run_starts(low), run_starts(high), kind="table").all():
        return order
    return np.lexsort((tokens[:, 1], tokens[:, 0]))
