"""Spreading work over threads. It pays because numpy and the ciphers release the GIL."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from vertree.core.system import cgroups

T = TypeVar("T")
U = TypeVar("U")

_ROWS_WORTH_A_THREAD = 50_000


@dataclass(frozen=True)
class Threads:
    """How many threads a piece of work may use."""

    count: int

    def shared_by(self, parties: int) -> "Threads":
        """Return the threads that each of `parties` gets when they divide these, at least one."""
        return Threads(max(1, self.count // parties))

    def for_rows(self, rows: int) -> "Threads":
        """Return these threads for columns of `rows` values, or just one if the columns are short.

        On short columns, threads spend longer passing the GIL around than working.
        """
        return self if rows >= _ROWS_WORTH_A_THREAD else Threads(1)

    def map(self, function: Callable[[T], U], arguments: Iterable[T]) -> list[U]:
        """Apply `function` to each of `arguments`, and return the results in the same order.

        If a call raises, so does this, and calls that have not started are cancelled.
        """
        if self.count == 1:
            return [function(argument) for argument in arguments]
        pool = ThreadPoolExecutor(self.count)
        try:
            return list(pool.map(function, arguments))
        finally:
            pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    """Return the cores that this process may run on, within its container's quota if it has one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroups.cores()))


ALL_THREADS = Threads(usable_cores())
