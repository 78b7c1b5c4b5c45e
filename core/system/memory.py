"""Refusing a job that cannot fit, before the operating system kills it."""

import psutil

from vertree.core.errors import RefusalError
from vertree.core.system import cgroups


def available_memory() -> int:
    """Return the bytes that this process can still take, within any container's limit."""
    return int(min(psutil.virtual_memory().available, cgroups.free_bytes()))


def require_memory(needed: float, advice: str) -> None:
    """Raise `RefusalError`, ending with `advice`, if fewer than `needed` bytes are available."""
    available = available_memory()
    if needed > available:
        raise RefusalError(
            f"this job's next step needs about {needed / 1e6:,.0f} MB of memory, "
            f"and {available / 1e6:,.0f} MB is free; {advice}"
        )
