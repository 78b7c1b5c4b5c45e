"""How many connections a process may take, and still have file descriptors for its work."""

import sys


def connection_limit() -> int:
    """Return the most connections for a server: half of the files that this process may open."""
    if sys.platform == "win32":  # It has no such limit for sockets.
        return 2**14
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 2**14 if soft == resource.RLIM_INFINITY else min(soft // 2, 2**14)
