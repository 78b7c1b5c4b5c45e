"""Room for arrays that may be larger than memory."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

from vertree.core.errors import RefusalError
from vertree.core.system.memory import available_memory, require_memory
from vertree.core.system.stored import Cluster
from vertree.core.system.threads import ALL_THREADS, Threads

MOST_IN_MEMORY = 1.2e9
"""Larger arrays are mapped from a file, which the kernel caches as far as memory allows."""

LARGE_TEMPORARY_FILES = Path("/var/tmp")
"""Systems that keep /tmp in memory have this folder on a disk."""


@dataclass(frozen=True)
class Workspace:
    """The part of its host's cores, memory and disk that one party may use."""

    folder: Path | None = None
    """The folder for mapped files. None stands for the system's folder of temporary files."""
    sharers: int = 1
    """The parties on this host that need as much at the same time."""
    cluster: Cluster | None = None
    """The party's further machines, if it keeps the matrix on those."""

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
        folder = self.folder or _temporary_folder()
        if is_in_memory(folder):
            # The text may go to a peer, so it names the setting and not the path.
            setting = "this party's folder" if self.folder else "TMPDIR"
            require_memory(
                self.sharers * (stored + working),
                f"{setting} is in memory too, so put it on a disk, {advice}",
            )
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


def _temporary_folder() -> Path:
    """Return the folder of temporary files, or one on a disk if the system's is in memory."""
    usual = Path(tempfile.gettempdir())
    may_move = "TMPDIR" not in os.environ and os.access(LARGE_TEMPORARY_FILES, os.W_OK)
    return LARGE_TEMPORARY_FILES if may_move and is_in_memory(usual) else usual


def is_in_memory(folder: Path) -> bool:
    """Return whether the files in this folder take memory and no disk."""
    # Of two mounts at one point, the later hides the earlier.
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    folder = folder.resolve()
    nearest = next((kinds[path] for path in (folder, *folder.parents) if path in kinds), None)
    return nearest in ("tmpfs", "ramfs")
