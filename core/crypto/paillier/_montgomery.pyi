import numpy as np
from numpy.typing import NDArray

def supported() -> bool: ...
def run_chains(
    modulus: NDArray[np.uint64],
    inverse: int,
    values: NDArray[np.uint64],
    steps: NDArray[np.int64],
    bounds: NDArray[np.int64],
    out: NDArray[np.uint64],
    /,
) -> None: ...
