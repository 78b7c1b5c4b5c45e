"""What an owner can tell about single rows from its view. A *clue* sorts rows into groups."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from google.protobuf.message import Message

from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictor import routers_for
from vertree.core.protocols.shuffle import pad_of
from vertree.core.system.arrays import Floats, Ints
from vertree.core.system.bitplanes import Planes, from_planes
from vertree.core.tree.partition import RowPartition
from vertree.core.tree.tree import children_in
from vertree.scenarios.audit.lists import lists_for_own_rows, open_lists
from vertree.scenarios.audit.view import View, cut_before
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Codes, Descent
from vertree.wire.generated.job_pb2 import Grow
from vertree.wire.generated.shuffle_pb2 import Mix, Seeds

Trail = list[Ints]
"""Clues from coarse to fine, each with a number for every row."""

_SIGMAS = 6
_MOST_SIDES = 11
"""Ten branches or classes, and the rows that do not train."""


def trails_in_view(view: View, first_tree_only: bool = False) -> list[Trail]:
    """Return the trails in what an owner received while trees grew, used by its code or not."""
    assert view.table is not None
    trails = []
    for rows, received, sent in view.folds():
        if first_tree_only:
            received = next(iter(cut_before(Grow, received)), [])
        # The most seeds in one message that the owner received or dealt.
        held = (
            message.seeds
            for message in view.opened([*received, *sent])
            if isinstance(message, Seeds)
        )
        seeds: Sequence[bytes] = max(held, key=len, default=())
        found = trails_of(open_lists(view, received, len(rows)))
        found += [[*_memberships(view, tree, len(rows))] for tree in cut_before(Grow, received)]
        found.append(list(_unmasked_codes(received, seeds, len(rows))))
        trails += [
            [_spread(clue, rows, len(view.table)) for clue in trail] for trail in found if trail
        ]
    return trails + trails_of(lists_for_own_rows(view))


def trails_of(lists: Iterable[Ints | Floats]) -> list[Trail]:
    """Return trails that group rows by each (rows,) list's values, signs, and high or low half.

    The sign is tried because a gradient's sign is the label.
    """
    trails: dict[bytes, Trail] = {}
    for numbers in lists:
        for groups in (numbers, numbers < 0, numbers > np.median(numbers)):
            values, clue = np.unique(groups, return_inverse=True)
            if 1 < len(values) <= max(2, len(numbers) // 2):
                trails.setdefault(clue.tobytes(), [clue])
    return list(trails.values())


def own_split_trails(view: View) -> list[Trail]:
    """Return a trail for each finished tree in which the owner has a test.

    It groups rows by the owner's first test, and then by the leaves that its tests leave open.
    """
    assert view.table is not None and isinstance(view.part, OwnerPart)
    rows = np.arange(len(view.table))
    trails = []
    for router in routers_for(view.part, view.table):
        if not router.tests:
            continue
        step = max(1, 2**24 // len(router.shape))
        chunks = (rows[start : start + step] for start in range(0, len(rows), step))
        misses = np.concatenate([np.packbits(router.misses(chunk), axis=1) for chunk in chunks])
        first = router.tests[min(router.tests)](rows)
        trails.append([first, np.unique(misses, axis=0, return_inverse=True)[1]])
    return trails


def smaller_sides(view: View) -> list[Floats]:
    """For each short list and split that an owner knows, (rows,): higher on its smaller sides.

    Deeper splits count less. Boosting's later trees fit errors and not classes, and are left out.
    """
    assert view.table is not None and isinstance(view.part, OwnerPart)
    rows = np.arange(len(view.table))
    sides = [(1.0, trail[0]) for trail in trails_in_view(view, first_tree_only=True)]
    for router in routers_for(view.part, view.table)[:1]:
        weights = np.ones(len(router.shape))
        for node, children in enumerate(children_in(router.shape)):
            weights[children] = weights[node] / 2
        sides += [(weights[node], test(rows)) for node, test in sorted(router.tests.items())]
    return [
        -weight * np.log(np.bincount(side)[side] / len(rows))
        for weight, side in sides
        if len(np.unique(side)) <= _MOST_SIDES
    ]


def nodes_by_level(view: View, received: Sequence[Message], rows: int) -> Iterator[Ints]:
    """Yield each training row's node as (rows,), for each level below the root of one tree."""
    for _, partition in _descents(view, received, rows):
        yield partition.node


def _memberships(view: View, received: Sequence[Message], rows: int) -> Iterator[Ints]:
    """Yield the rows' branches at each level. Rows in one node tend to have one class
    (ID2Graph)."""
    return (codes for codes, _ in _descents(view, received, rows))


def _descents(
    view: View, received: Sequence[Message], rows: int
) -> Iterator[tuple[Ints, RowPartition]]:
    partition = RowPartition(rows)
    for descent in (message for message in received if isinstance(message, Descent)):
        codes = np.zeros(rows, np.int64)
        for told in (inner for inner in view.opened([descent]) if isinstance(inner, Codes)):
            codes[partition.rows_in(list(told.nodes))] = convert.read_numbers(told.codes, None)
        partition.advance(codes, list(descent.open_children))
        yield codes, partition


def _unmasked_codes(
    received: Sequence[Message], seeds: Sequence[bytes], rows: int
) -> Iterator[Ints]:
    """Yield the (rows,) codes that a mixer can recover from its shares, if they are badly padded.

    It tries for no pad, one pad for all columns, and a pad that was used before.
    """
    earlier: list[Planes] = []
    orders = [Stream(Secret(seed)).permutation(rows) for seed in seeds]
    for mix in (message for message in received if isinstance(message, Mix)):
        shape = (len(orders), mix.planes, rows)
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
