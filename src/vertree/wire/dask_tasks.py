"""What runs on a party's Dask workers and scheduler. They are sent nothing but these arguments."""

import ctypes
import platform
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from vertree.core.crypto.masked.products import word_product
from vertree.core.crypto.masked.rings import Elements
from vertree.core.system.arrays import Flags
from vertree.core.system.memory import available_memory
from vertree.core.system.threads import Threads
from vertree.core.system.version import VERSION
from vertree.core.system.workspace import is_in_memory

_M_MMAP_THRESHOLD = -3


def product_of_blocks(left: Elements, wanted: Flags, skipped: int, *blocks: Elements) -> Elements:
    """Multiply (lefts, rows) `left` by that many rows of these (some rows, width) `blocks`.

    The blocks lie one below another, and the first `skipped` rows of the first are left out.
    """
    total = np.zeros((len(left), len(wanted)), left.dtype)
    for block in (blocks[0][skipped:], *blocks[1:]):
        right = block[: left.shape[1]]
        total += word_product(left[:, : len(right)], right, Threads(1), wanted)
        left = left[:, len(right) :]
    return total


def return_freed_blocks() -> None:
    """Have glibc map each large allocation apart, so that a spilled block leaves the process.

    Otherwise it may stay on the heap, and Dask then pauses the worker for good. Dask's nanny
    arranges the same, but a worker can run without one.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**20)


def version() -> str:
    """Return the version of vertree that is installed here."""
    return VERSION


def clients_named(dask_scheduler: Any, name: str) -> int:
    """Count the scheduler's clients that were given this `name`."""
    return sum(f"-{name}-" in client for client in dask_scheduler.clients)


def room(dask_worker: Any, neighbours: dict[str, int]) -> tuple[int, int]:
    """Return the bytes of blocks that this worker can keep in memory, and those that it can spill.

    `neighbours` says for each worker how many there are on its host, with whom it shares.
    """
    sharers = neighbours[dask_worker.address]
    manager = dask_worker.memory_manager
    memory = available_memory() // sharers
    if manager.memory_limit:
        memory = min(memory, manager.memory_limit)
    folder = Path(dask_worker.local_directory)
    spills = manager.memory_limit and hasattr(dask_worker.data, "disk") and not is_in_memory(folder)
    disk = shutil.disk_usage(folder).free // sharers if spills else 0
    # By default a worker starts to spill at 60% of its limit, which includes the interpreter.
    return memory // 2, min(disk, manager.max_spill or disk)
