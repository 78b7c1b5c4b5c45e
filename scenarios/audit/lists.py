"""Lists with a number for each row, wherever they can be found in a party's messages."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from google.protobuf.message import Message

from vertree.core.system.arrays import Ints
from vertree.scenarios.audit.view import View
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Descent, Numbers
from vertree.wire.generated.mpc_pb2 import Disclosed, Matched, PaddedColumn, Positions, Uniform

_MOST_LISTS = 1000
_MOST_IN_A_MESSAGE = 8
_SAMPLE_BYTES = 2**14
_SIGMAS = 8


def open_lists(view: View, messages: Sequence[Message], rows: int) -> Iterator[Ints]:
    """Yield the (rows,) lists that travel as numbers, sealed or not, except nodes' branches."""
    for message in view.opened(outer for outer in messages if not isinstance(outer, Descent)):
        if isinstance(message, Numbers) and message.count in (rows, 2 * rows):
            yield convert.read_numbers(message, None)[:rows].astype(np.int64)


def lists_for_own_rows(view: View) -> Iterator[Ints]:
    """Under `mpc`, for an owner's offered rows: what its masked and padded messages show.

    Those are about the label owner's rows. All files are sorted by the same tokens, so a partner
    that has the same IDs has them at the same places. With other IDs it can only estimate a place.
    """
    assert view.offered is not None
    offered = len(view.offered)
    for told in (message for message in view.received if isinstance(message, Matched)):
        places = np.arange(offered) * told.rows // offered
        yield from (numbers[places] for numbers in unmasked_lists(view.received, told.rows))
        yield from _at_positions(view)


def unmasked_lists(received: Sequence[Message], rows: int) -> Iterator[Ints]:
    """Yield (rows,) lists from any step of `mpc` that is not uniform, alone or less an earlier one.

    That finds a mask that is missing or used twice, and puts the halves of a disclosure together.
    """
    found = (
        numbers.astype(np.int64)
        for words in _uneven_words(received, rows)
        for numbers in _as_lists(words, rows)
        if numbers.min() < numbers.max()
    )
    return islice(found, _MOST_LISTS)


def _uneven_words(received: Sequence[Message], rows: int) -> Iterator[Ints]:
    earlier: dict[tuple[str, int], list[bytes]] = defaultdict(list)
    for message in (step for step in received if isinstance(step, Uniform | Disclosed)):
        data = message.data
        name = getattr(message, "name", "")
        widths = [width for width in (2, 4, 8) if data and len(data) % (width * rows) == 0]
        widths += [1] if data and len(data) % -(-rows // 8) == 0 else []
        alike = earlier[name, len(data)]
        for width in widths:
            words = np.frombuffer(data, f"<i{width}")
            less = np.bitwise_xor if width == 1 else np.subtract
            if _is_uneven(words[: _SAMPLE_BYTES // width]):
                yield words
            for other in (np.frombuffer(old, words.dtype) for old in alike):
                if _is_uneven(less(*(array[: _SAMPLE_BYTES // width] for array in (other, words)))):
                    yield less(other, words)
        if widths:
            alike[:] = [*alike, data] if name else [data]


def _is_uneven(words: Ints) -> bool:
    counts = np.bincount(words.view(np.uint8), minlength=256)
    return bool(counts.max() > counts.mean() + _SIGMAS * np.sqrt(counts.mean() + 1))


def _as_lists(words: Ints, rows: int) -> list[Ints]:
    """Cut words into (rows,) lists, with the rows along either axis. A byte holds
    eight rows' bits."""
    if words.itemsize == 1:
        packed = words.view(np.uint8).reshape(-1, -(-rows // 8))[:_MOST_IN_A_MESSAGE]
        return [*np.unpackbits(packed, axis=1, count=rows)]
    layouts = words.reshape(-1, rows), words.reshape(rows, -1).T
    return [numbers for layout in layouts for numbers in layout[:_MOST_IN_A_MESSAGE]]


def _at_positions(view: View) -> Iterator[Ints]:
    """The label owner's positions in the partners' tables, and the padded bins that lie there."""
    for message in view.opened(view.received):
        if isinstance(message, Positions):
            positions = convert.read_numbers(message.positions, None).astype(np.int64)
            yield positions
        elif isinstance(message, PaddedColumn):
            bins = np.frombuffer(message.bins, "<u2")
            yield bins[positions].astype(np.int64)
            # Unless they are shuffled in, the blanks are the last of the table.
            yield positions - (len(bins) - len(positions))
