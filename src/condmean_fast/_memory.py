"""Refuses at once what cannot fit in memory."""

import math
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ._typing import Array

# What a batch of folds or draws may take for each of its arrays; small enough to stay in the last-level cache.
BATCH_BYTES = 2**22
# `np.asarray` and `coef_` densify up to this size.
IMPLICIT_DENSE_BYTES = 10**9

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def memory_limit() -> float:
    """The least of physical memory, the container's limit and the process's limits, in bytes."""
    if sys.platform == "win32":
        return math.inf  # Windows does not overcommit, so the allocation itself is refused at once.
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    settings = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()]
    limits += [int(setting) for setting in settings if setting.isdigit()]
    return min(limit for limit in limits if limit > 0)


def require_floats(count: float, what: str, remedy: str) -> None:
    """Raise a MemoryError if `count` doubles cannot fit."""
    size = 8 * count
    if size > 2**27 and size > (limit := memory_limit()):
        raise MemoryError(f"{what} needs {size / 1e9:.3g} GB, but the memory limit is {limit / 1e9:.3g} GB. {remedy}")


def rows_in_cache(n_columns: int) -> int:
    """How many rows to take through several steps together: a few hundred kilobytes, but enough to fill vectors."""
    return max(2**15 // n_columns // 16 * 16, min(16, 2**22 // n_columns), 1)


def in_cached_runs(function: Callable[[Array], Array], rows: Array) -> Array:
    """Join what `function` gives for each run of `rows_in_cache` rows."""
    step = rows_in_cache(rows.shape[1])
    if step >= len(rows):
        return function(rows)
    return np.concatenate([function(rows[run]) for run in slices(len(rows), step)])


def slices(total: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]
