"""Room for arrays that may be larger than memory."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vertree.core.errors import RefusalError
from vertree.core.system.memory import available_memory, require_memory
from vertree.core.system.threads import ALL_THREADS, Threads

MOST_IN_MEMORY = 1.2e9
"""Larger arrays are mapped from a file, which the kernel caches as far as memory allows."""


@dataclass(frozen=True)
class Workspace:
    """The part of its host's cores, memory and disk that one party may use."""

    folder: Path | None = None
    """The folder for mapped files. None stands for the system's folder of temporary files."""
    sharers: int = 1
    """The parties on this host that need as much at the same time."""

    @property
    def threads(self) -> Threads:
        """Return the threads that this party may use."""
        return ALL_THREADS.shared_by(self.sharers)

    def reserve(self, stored: int, working: int, advice: str) -> NDArray[np.uint8]:
        """Return a (stored,) uint8 array, in memory or else mapped from a file.

        Memory is left for `working` more bytes. If that cannot be done, the `RefusalError` ends
        with `advice`.

        A file has no name, so that nothing is left of it however the process ends.
        """
        require_memory(self.sharers * working, advice)
        if (
            stored <= min(MOST_IN_MEMORY, available_memory() / 2 / self.sharers - working)
            or not stored
        ):
            return np.empty(stored, np.uint8)
        folder = self.folder or Path(tempfile.gettempdir())
        if self.sharers * stored > (free := shutil.disk_usage(folder).free):
            raise RefusalError(
                f"this job needs about {self.sharers * stored / 1e9:,.1f} GB on disk, and "
                f"{free / 1e9:,.1f} GB is free; make room, {advice}"
            )
        with tempfile.TemporaryFile(dir=folder) as file:
            # A full disk would otherwise kill the process later.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, stored)
            return np.asarray(np.memmap(file, np.uint8, "w+", shape=stored))
