"""A large matrix of words that is written once and then multiplied, wherever it is kept."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertree.core.system.arrays import Flags


class StoredWords(ABC):
    """A (rows, width) matrix of uint32 or uint64. All its rows are added before any product."""

    @abstractmethod
    def append(self, words: NDArray[Any]) -> None:
        """Store (some rows, width) `words` below those stored so far."""

    @abstractmethod
    def product(self, left: NDArray[Any], rows: slice, wanted: Flags) -> NDArray[Any]:
        """Multiply (lefts, these rows) `left` by these rows, wrapping around, into (lefts, width).

        Columns of the result other than the (width,) `wanted` may hold anything.
        """


class Cluster(ABC):
    """Further machines of one party's, for the length of one job."""

    @abstractmethod
    def reserve(
        self, rows: int, widths: Sequence[int], dtype: np.dtype[Any], advice: str
    ) -> list[StoredWords]:
        """Return an empty matrix of each width, or raise a `RefusalError` ending with `advice`."""
