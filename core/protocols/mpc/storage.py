"""Where a party keeps the matrix's words: on its own host, or on its cluster."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from vertree.core.crypto.masked.products import word_product
from vertree.core.crypto.masked.rings import Elements, Ring
from vertree.core.system.arrays import Flags
from vertree.core.system.memory import require_memory
from vertree.core.system.stored import StoredWords
from vertree.core.system.threads import Threads
from vertree.core.system.workspace import Workspace

_ADVICE = "lower max_bins or max_depth, use fewer rows or columns, or train under another protocol"


def reserve_words(
    workspace: Workspace, ring: Ring, rows: int, widths: Sequence[int], working: int
) -> list[StoredWords]:
    """Return an empty matrix of each width, with `working` bytes of this host's memory to spare.

    If there is no such room, raise a `RefusalError`.
    """
    if workspace.cluster:
        require_memory(workspace.sharers * working, _ADVICE)
        return workspace.cluster.reserve(rows, widths, ring.dtype, _ADVICE)
    room = workspace.reserve(ring.size((rows, sum(widths))), working, _ADVICE)
    parts = np.split(room.view(ring.dtype), [rows * end for end in accumulate(widths[:-1])])
    return [
        _LocalWords(part.reshape(rows, width), workspace.threads)
        for part, width in zip(parts, widths, strict=True)
    ]


class _LocalWords(StoredWords):
    """A matrix in this process's memory, or in a file that it maps."""

    def __init__(self, room: Elements, threads: Threads) -> None:
        self._words = room
        self._threads = threads
        self._rows_filled = 0

    def append(self, words: Elements) -> None:
        self._words[self._rows_filled : self._rows_filled + len(words)] = words
        self._rows_filled += len(words)

    def product(self, left: Elements, rows: slice, wanted: Flags) -> Elements:
        return word_product(left, self._words[rows], self._threads, wanted)
