"""Noticing a frozen process, even before it has a link whose silence would show it."""

import psutil

from vertree.core.errors import VertreeError
from vertree.core.settings.base import COORDINATOR
from vertree.wire import timeouts
from vertree.wire.clock import awake_seconds

_FROZEN = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class FreezeWatch:
    """Asks the system which processes are stopped, since a time-out would blame a slow start."""

    def __init__(self, pids: dict[str, int]) -> None:
        """`pids` has the processes to watch, by their parties' names."""
        self._pids = pids
        self._patience = timeouts.in_use().patience
        self._frozen_since: dict[str, float] = {}

    def check(self) -> None:
        """Raise `VertreeError` if a process has been frozen at every check for too long."""
        now = awake_seconds()
        self._frozen_since = {
            name: self._frozen_since.get(name, now)
            for name, pid in self._pids.items()
            if _is_frozen(pid)
        }
        for name, since in self._frozen_since.items():
            if now - since > self._patience:
                who = "the coordinator" if name == COORDINATOR else name
                raise VertreeError(f"{who} stopped answering")


def _is_frozen(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() in _FROZEN
    except psutil.Error:  # A death shows on the process's line.
        return False
