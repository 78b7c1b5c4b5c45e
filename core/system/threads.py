"""Spreading work over threads. It pays because numpy and the ciphers release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

_ROWS_WORTH_A_THREAD = 50_000


@dataclass(frozen=True)
class Threads:
    count: int

    def shared_by(self, parties: int) -> "Threads":
        return Threads(max(1, self.count // parties))

    def for_rows(self, rows: int) -> "Threads":
        """On short columns, threads spend longer passing the GIL around than working."""
        return self if rows >= _ROWS_WORTH_A_THREAD else Threads(1)

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> list[U]:
        if self.count == 1:
            return [function(item) for item in items]
        pool = ThreadPoolExecutor(self.count)
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)


ALL_THREADS = Threads(
    len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
)
