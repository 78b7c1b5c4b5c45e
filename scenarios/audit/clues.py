"""What an owner can tell about single rows from its view. A *clue* sorts rows into groups."""

from collections.abc import Iterator, Sequence

import numpy as np

from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.model.predictor import Router
from vertree.core.protocols.shuffle import pad_of
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import Planes, from_planes
from vertree.core.tree.partition import RowPartition
from vertree.scenarios.audit.recording import Phase, Tap, contents
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Codes, Descent, Numbers
from vertree.wire.generated.shuffle_pb2 import Mix, Seeds

Trail = list[Ints]
"""Clues from coarse to fine, each with a number for every row."""

_SIGMAS = 6


def trails_in_view(tap: Tap) -> list[Trail]:
    """From what the owner received while trees grew, whether or not its own code looks at it."""
    trails, rows = [], len(tap.task.dataset.table)
    for phase, seeds in zip(tap.phases, _seeds_held(tap), strict=True):
        found = [[clue] for clue in _lists(tap, phase)]
        found += [list(_memberships(tap, phase)), list(_unmasked_codes(phase, seeds))]
        trails += [[_spread(clue, phase.rows, rows) for clue in own] for own in found if own]
    return trails


def trail_of_own_splits(tap: Tap) -> Trail:
    """From its part of the finished model: the leaves that its own tests leave open to each row."""
    fragment, table = tap.task.fragment, tap.task.dataset.table
    router, rows = Router(fragment, table), np.arange(len(table))
    step = max(1, 2**24 // len(fragment.shape))
    chunks = (rows[start : start + step] for start in range(0, len(rows), step))
    misses = np.concatenate([np.packbits(router.misses(chunk), axis=1) for chunk in chunks])
    first_tests = [router.branches(node, rows) for node in sorted(fragment.tests)[:1]]
    return [*first_tests, np.unique(misses, axis=0, return_inverse=True)[1]] if first_tests else []


def _lists(tap: Tap, phase: Phase) -> Iterator[Ints]:
    """Any list with a number for each training row."""
    for request in phase.received:
        for message in contents(request, tap.keys):
            if isinstance(message, Numbers) and message.count == len(phase.rows):
                yield convert.read_numbers(message, None)


def _memberships(tap: Tap, phase: Phase) -> Iterator[Ints]:
    """Each level's branches. Rows that share nodes tend to share a class, as ID2Graph found."""
    positions = RowPartition(len(phase.rows))
    for request in phase.received:
        for descent in (it for it in contents(request, ()) if isinstance(it, Descent)):
            codes = np.zeros(len(phase.rows), np.int64)
            for told in (it for it in contents(descent, tap.keys) if isinstance(it, Codes)):
                codes[positions.rows_in(list(told.nodes))] = convert.read_numbers(told.codes, None)
            positions.advance(codes, list(descent.open_children))
            yield codes


def _unmasked_codes(phase: Phase, seeds: Sequence[bytes]) -> Iterator[Ints]:
    """A mixer's attempts on its shares: no pad, one pad for all columns, or a pad seen before."""
    rows, earlier = len(phase.rows), list[Planes]()
    orders = [Stream(Secret(seed)).permutation(rows) for seed in seeds]
    for mix in (request for request in phase.received if isinstance(request, Mix)):
        shape = len(orders), mix.planes, rows
        if mix.HasField("pad_seed"):
            share = pad_of(Secret(mix.pad_seed), *shape)
        else:
            share = convert.read_planes(mix.padded_codes, *shape)
        guesses = [it for it in (share, *(share ^ old for old in earlier)) if _is_sparse(it)]
        if _is_sparse(share[1:] ^ share[:-1]):
            commonest = np.packbits(np.unpackbits(share, axis=2).mean(axis=0) > 0.5, axis=1)
            guesses.append(share ^ commonest)
        earlier.append(share)
        for guess in guesses[:1]:
            codes = np.zeros(rows, np.int64)
            for order, planes in zip(orders, guess, strict=True):
                codes[order] ^= from_planes(planes, rows)
            yield codes


def _seeds_held(tap: Tap) -> Iterator[Sequence[bytes]]:
    """For each tree, the most seeds in one message that the owner received or dealt."""
    held: list[Sequence[bytes]] = []
    for request, reply in zip(tap.received, tap.sent, strict=True):
        if request.DESCRIPTOR.name == "Prepare":
            held.append(())
        for message in (*contents(request, tap.keys), *contents(reply, tap.keys)):
            if isinstance(message, Seeds):
                held[-1] = max(held[-1], message.seeds, key=len)
    return iter(held)


def _is_sparse(planes: Planes) -> bool:
    bits = 8 * planes.size
    return bool(np.bitwise_count(planes).sum() < bits / 2 - _SIGMAS * np.sqrt(bits) / 2)


def _spread(clue: Ints, places: Ints, rows: int) -> Ints:
    spread = np.zeros(rows, np.int64)
    spread[places] = clue.astype(np.int64) + 1
    return spread
