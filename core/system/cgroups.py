"""The limits that a container or a service manager sets, under cgroup v1 or v2.

A limit may be set on this process's group or on any group above it, and the tightest counts.
"""

import math
from collections.abc import Iterator
from pathlib import Path

_MOUNT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")

# The files with the limit and the use, and the kinds of use that the kernel drops to make room.
_MEMORY_V1 = (
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_MEMORY_V2 = ("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable"))


def free_bytes() -> float:
    """Return the memory limit less what the processes under it hold, or infinity if none is set."""
    free = math.inf
    for group in _groups("memory"):
        for limit_file, use_file, caches in (_MEMORY_V1, _MEMORY_V2):
            limit = _read(group / limit_file)
            if limit.isdigit():
                kinds = dict(map(str.split, _read(group / "memory.stat").splitlines()))
                cached = sum(int(kinds.get(kind, 0)) for kind in caches)
                free = min(free, int(limit) - int(_read(group / use_file) or 0) + cached)
    return max(free, 0)


def cores() -> float:
    """Return the CPU quota in cores, perhaps a fraction, or infinity without a quota."""
    allowed = math.inf
    for group in _groups("cpu"):
        v1 = [_read(group / "cpu.cfs_quota_us"), _read(group / "cpu.cfs_period_us")]
        quota, period = _read(group / "cpu.max").split() or v1
        if quota.isdigit():  # No quota is written as max, or as -1.
            allowed = min(allowed, int(quota) / int(period))
    return allowed


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group for `controller`, and of the groups above it.

    Some may not exist, since a container can have its own group mounted as the root.
    """
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _MOUNT / controller if controllers else _MOUNT
            innermost = Path(name.lstrip("/"))
            yield from (mount / group for group in (innermost, *innermost.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
