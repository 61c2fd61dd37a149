"""Refuses at once what cannot fit in memory."""

import math
import os
import sys
from pathlib import Path

# `np.asarray` and `coef_` densify up to this size.
IMPLICIT_DENSE_BYTES = 10**9

_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def memory_limit() -> float:
    """The least of physical memory and the container's and process's limits."""
    if sys.platform == "win32":
        # Windows does not overcommit, so the allocation itself is refused at once.
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [
        resource.getrlimit(kind)[0]
        for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    ]
    settings = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()]
    limits += [int(setting) for setting in settings if setting.isdigit()]
    return min(limit for limit in limits if limit > 0)


def require_floats(count: float, what: str, remedy: str) -> None:
    """Raise a MemoryError if `count` doubles cannot fit."""
    size = 8 * count
    if size > 2**27 and size > (limit := memory_limit()):
        raise MemoryError(
            f"{what} needs {size / 1e9:.3g} GB, but the memory limit is "
            f"{limit / 1e9:.3g} GB. {remedy}"
        )
