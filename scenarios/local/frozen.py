"""Noticing a frozen process, even before it has a link whose silence would show it."""

import time

import psutil

from vertree.core.errors import VertreeError
from vertree.core.settings.base import COORDINATOR
from vertree.wire.session import PATIENCE_SECONDS

_FROZEN = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class FreezeWatch:
    """Asks the system, because on a busy host a short time-out would blame a slow start."""

    def __init__(self, pids: dict[str, int]) -> None:
        """`pids` has the processes to watch, by their parties' names."""
        self._pids = pids
        self._frozen_since: dict[str, float] = {}

    def check(self) -> None:
        """Call it regularly. Raises `VertreeError` at a process that has stayed frozen."""
        now = time.monotonic()
        self._frozen_since = {
            name: self._frozen_since.get(name, now)
            for name, pid in self._pids.items()
            if _is_frozen(pid)
        }
        for name, since in self._frozen_since.items():
            if now - since > PATIENCE_SECONDS:
                who = "the coordinator" if name == COORDINATOR else name
                raise VertreeError(f"{who} stopped answering")


def _is_frozen(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() in _FROZEN
    except psutil.Error:  # A death shows on the process's line.
        return False
