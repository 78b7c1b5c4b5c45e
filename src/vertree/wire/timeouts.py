"""How long the parties wait for one another.

The time-outs belong to the process, and a link or a server takes those in use when it is made.
They are no setting of a job, because all parties must have the same ones, whatever the job.
They are measured by clock.py, and so leave out any time for which the process was paused.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timeouts:
    """Each is in seconds. With the defaults, all parties know of a failure within 30 seconds."""

    heartbeat: float = 1.0
    """An idle link sends an empty frame this often, as a sign of life."""
    patience: float = 15.0
    """A party that has been silent or frozen for this long has failed."""
    grace: float = 4.0
    """An owner waits this much longer, so that news of a third party's failure comes first."""

    @property
    def redial(self) -> float:
        """A connection that is silent for this long may have been lost on the way."""
        return self.patience / 2

    @property
    def spare_line(self) -> float:
        """An owner that dials replaces a spare line this silent, and so in time for a redial."""
        return self.redial / 2

    @property
    def owners_patience(self) -> float:
        """An owner abandons a job whose coordinator has been silent for this long."""
        return self.patience + self.grace


_in_use = Timeouts()


def in_use() -> Timeouts:
    """Return this process's time-outs."""
    return _in_use


def use(timeouts: Timeouts) -> None:
    """Give these time-outs to the links and servers that this process makes from now on."""
    global _in_use
    _in_use = timeouts
