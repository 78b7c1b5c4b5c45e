"""What an owner can tell about single rows from its view. A *clue* sorts rows into groups."""

from collections.abc import Iterator, Sequence

import numpy as np
from google.protobuf.message import Message

from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictor import routers_for
from vertree.core.protocols.shuffle import pad_of
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import Planes, from_planes
from vertree.core.tree.partition import RowPartition
from vertree.scenarios.audit.view import View, cut_before
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Codes, Descent, Numbers
from vertree.wire.generated.job_pb2 import Grow
from vertree.wire.generated.shuffle_pb2 import Mix, Seeds

Trail = list[Ints]
"""Clues from coarse to fine, each with a number for every row."""

_SIGMAS = 6


def trails_in_view(view: View) -> list[Trail]:
    """From what the owner received while trees grew, whether or not its own code looks at it."""
    assert view.table is not None
    trails = []
    for rows, received, sent in view.folds():
        received = next(iter(cut_before(Grow, received)), [])  # In boosting, the first tree.
        # The most seeds in one message that the owner received or dealt.
        held = (own.seeds for own in view.opened([*received, *sent]) if isinstance(own, Seeds))
        seeds: Sequence[bytes] = max(held, key=len, default=())
        found = [[clue] for clue in _lists(view, received, len(rows))]
        found.append(list(_memberships(view, received, len(rows))))
        found.append(list(_unmasked_codes(received, seeds, len(rows))))
        trails += [[_spread(clue, rows, len(view.table)) for clue in own] for own in found if own]
    return trails


def trail_of_own_splits(view: View) -> Trail:
    """From its part of the finished model: the leaves that its own tests leave open to each row."""
    assert view.table is not None and isinstance(view.part, OwnerPart)
    if not view.part.trees:
        return []
    router, rows = routers_for(view.part, view.table)[0], np.arange(len(view.table))
    step = max(1, 2**24 // len(router.shape))
    chunks = (rows[start : start + step] for start in range(0, len(rows), step))
    misses = np.concatenate([np.packbits(router.misses(chunk), axis=1) for chunk in chunks])
    first_tests = [router.tests[node](rows) for node in sorted(router.tests)[:1]]
    return [*first_tests, np.unique(misses, axis=0, return_inverse=True)[1]] if first_tests else []


def _lists(view: View, received: Sequence[Message], rows: int) -> Iterator[Ints]:
    """Any list with a number for each training row, as it is and as high or low."""
    for message in view.opened(received):
        if isinstance(message, Numbers) and message.count in (rows, 2 * rows):
            numbers = convert.read_numbers(message, None)[:rows]
            yield np.unique(numbers, return_inverse=True)[1]
            yield np.asarray(numbers > np.median(numbers), np.int64)


def _memberships(view: View, received: Sequence[Message], rows: int) -> Iterator[Ints]:
    """Each level's branches. Rows that share nodes tend to share a class, as ID2Graph found."""
    partition = RowPartition(rows)
    for descent in (message for message in received if isinstance(message, Descent)):
        codes = np.zeros(rows, np.int64)
        for told in (inner for inner in view.opened([descent]) if isinstance(inner, Codes)):
            codes[partition.rows_in(list(told.nodes))] = convert.read_numbers(told.codes, None)
        partition.advance(codes, list(descent.open_children))
        yield codes


def _unmasked_codes(
    received: Sequence[Message], seeds: Sequence[bytes], rows: int
) -> Iterator[Ints]:
    """A mixer's attempts on its shares: no pad, one pad for all columns, or a pad seen before."""
    earlier: list[Planes] = []
    orders = [Stream(Secret(seed)).permutation(rows) for seed in seeds]
    for mix in (message for message in received if isinstance(message, Mix)):
        shape = len(orders), mix.planes, rows
        if mix.HasField("pad_seed"):
            share = pad_of(Secret(mix.pad_seed), *shape)
        else:
            share = convert.read_planes(mix.padded_codes, *shape)
        guesses = list(filter(_is_sparse, [share, *(share ^ old for old in earlier)]))
        if _is_sparse(share[1:] ^ share[:-1]):
            commonest = np.packbits(np.unpackbits(share, axis=2).mean(axis=0) > 0.5, axis=1)
            guesses.append(share ^ commonest)
        earlier.append(share)
        for guess in guesses[:1]:
            codes = np.zeros(rows, np.int64)
            for order, planes in zip(orders, guess, strict=True):
                codes[order] ^= from_planes(planes, rows)
            yield codes


def _is_sparse(planes: Planes) -> bool:
    bits = 8 * planes.size
    return bool(np.bitwise_count(planes).sum() < bits / 2 - _SIGMAS * np.sqrt(bits) / 2)


def _spread(clue: Ints, places: Ints, rows: int) -> Ints:
    spread = np.zeros(rows, np.int64)
    spread[places] = clue.astype(np.int64) + 1
    return spread
