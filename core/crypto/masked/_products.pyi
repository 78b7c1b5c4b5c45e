from typing import Any

from numpy.typing import NDArray

def vector_bits() -> int: ...
def add_by_bin(
    values: NDArray[Any], bins: NDArray[Any], out: NDArray[Any], count: int, lefts: int, /
) -> None: ...
def add_product(
    left: NDArray[Any],
    right: NDArray[Any],
    out: NDArray[Any],
    lefts: int,
    rows: int,
    width: int,
    item_bytes: int,
    vector_bits: int,
    wanted_lines: bytes = ...,
    /,
) -> None: ...
