"""Refusing a job that cannot fit, before the operating system kills it."""

from pathlib import Path

import psutil

from vertree.core.errors import RefusalError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """The bytes that this process can still take, within its container's limit if it has one."""
    available = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    if limit != "max":
        available = min(available, int(limit) - psutil.Process().memory_info().rss)
    return int(available)


def require_memory(needed: float, advice: str) -> None:
    """Raise `RefusalError`, ending with `advice`, if fewer than `needed` bytes are available."""
    available = available_memory()
    if needed > available:
        raise RefusalError(
            f"this job needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is free; {advice}"
        )
