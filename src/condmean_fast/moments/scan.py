"""The one pass from rows in memory to their moments."""

from functools import reduce

import numpy as np

from .._kernels import kernels
from .._parallel import even_parts, fill_ranges, imap
from .._typing import Array
from .moments import Moments, Reach, merge

# Both sizes are fixed, so results do not depend on the thread count, and a task ends soon enough for Ctrl-C.
_ROWS_PER_TASK = 2**14
_WORK_PER_TASK = 2**26


class NotFinite(ArithmeticError):
    """A result is NaN or infinite. The caller knows the user's arguments, and finds out why."""


def scan(
    blocks: tuple[Array, ...],
    reach: Reach,
    center: bool,
    rows: Array | None = None,
    weights: Array | None = None,
    n_threads: int | None = None,
) -> Moments | None:
    """The moments of one or two arrays side by side, at `rows` or at all. None if every weight is zero."""
    n_rows = len(blocks[0]) if rows is None else len(rows)
    if n_rows <= _ROWS_PER_TASK:
        return _scan_columns(blocks, reach, center, rows, weights, n_threads)

    def scan_part(part: slice) -> Moments | None:
        part_weights = None if weights is None else weights[part]
        if rows is None:
            return _scan_columns(tuple(block[part] for block in blocks), reach, center, None, part_weights, n_threads)
        return _scan_columns(blocks, reach, center, rows[part], part_weights, n_threads)

    is_narrow = sum(block.shape[1] for block in blocks) < 2048
    return reduce(merge, imap(scan_part, even_parts(n_rows, _ROWS_PER_TASK), n_threads if is_narrow else 1))


def _scan_columns(
    blocks: tuple[Array, ...],
    reach: Reach,
    center: bool,
    rows: Array | None,
    weights: Array | None,
    n_threads: int | None,
) -> Moments | None:
    n_rows = len(blocks[0]) if rows is None else len(rows)
    # Sums are taken about the heaviest row, which is within √n standard deviations of the mean.
    total, anchor, roots = float(n_rows), 0, None
    if weights is not None:
        total, anchor, roots = float(weights.sum()), int(weights.argmax()), np.sqrt(weights)
    source = kernels.Rows(blocks, anchor if center else None, rows, roots)
    p = source.n_columns
    width = min(reach.lags + 1, p)
    means, band, border = np.empty((2, p)), np.empty((1, p, width)), np.empty((1, reach.n_targets, p))
    fill = kernels.MomentScan(source, total, center, means, band, border).fill
    if not fill_ranges(fill, p, _columns_per_task(n_rows, p, width + reach.n_targets), n_threads):
        raise NotFinite
    return Moments(np.array([total]), means[:1], band, border, center, None, means[1:]) if total else None


def _columns_per_task(n_rows: int, p: int, n_products: int) -> int:
    """Long ranges, unless a task would then take seconds."""
    work = n_rows * p * (n_products + 12) // _WORK_PER_TASK
    count = work and max(min(work + 1, p // 768), min(work // 32, p // 64))
    return -(-p // count) if count else p
