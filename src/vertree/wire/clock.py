"""The clock by which a party times the others. It stands still while this process does.

When all processes are paused together, as on a laptop that sleeps, nobody has been silent for
long by this clock. A party that is frozen alone is still timed by the others, which run.
"""

from time import monotonic

POLL_SECONDS = 0.25
"""Whoever waits by this clock must read it this often."""

_LONGEST_STEP = 4 * POLL_SECONDS
"""Of a longer gap between two readings, the rest is taken for a pause."""

_last_reading = monotonic(), 0.0
"""The system's time and this clock's. They are replaced as one, so threads need no lock."""


def awake_seconds() -> float:
    """Return a time in seconds, as `time.monotonic` does, but without this process's pauses."""
    global _last_reading
    then, awake = _last_reading
    now = monotonic()
    awake += min(now - then, _LONGEST_STEP)
    _last_reading = now, awake
    return awake
