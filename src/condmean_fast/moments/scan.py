"""The one pass from rows in memory to their moments."""

from functools import reduce

import numpy as np

from .._kernels import kernels
from .._memory import slices
from .._parallel import imap
from .._typing import Array
from .moments import Moments, Reach, merge

# Both sizes are fixed, so results do not depend on the thread count, and a task ends soon enough for Ctrl-C.
_ROWS_PER_TASK = 2**14
_WORK_PER_TASK = 2**26


class NotFinite(ArithmeticError):
    """A moment is NaN or infinite. The caller knows the user's arguments, and finds out why."""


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
    return reduce(merge, imap(scan_part, slices(n_rows, _ROWS_PER_TASK), n_threads if is_narrow else 1))


def _scan_columns(
    blocks: tuple[Array, ...],
    reach: Reach,
    center: bool,
    rows: Array | None,
    weights: Array | None,
    n_threads: int | None,
) -> Moments | None:
    n_rows, p = len(blocks[0]) if rows is None else len(rows), sum(block.shape[1] for block in blocks)
    total = float(n_rows if weights is None else weights.sum())
    # Sums are taken about the heaviest row, which is within √n standard deviations of the mean.
    anchor = 0 if weights is None else int(weights.argmax())
    anchor = anchor if rows is None else rows[anchor]
    shift = np.concatenate([block[anchor] for block in blocks], dtype=np.float64) if center else np.zeros(p)
    source = kernels.Rows(blocks, shift, rows, None if weights is None else np.sqrt(weights))
    targets = _padded_targets(blocks[-1], rows, center) if reach.n_targets else None

    width = min(reach.lags + 1, p)
    mean, band, border = np.empty((1, p)), np.empty((1, p, width)), np.empty((1, reach.n_targets, p))

    def fill(part: slice) -> bool:
        return kernels.band_moments(source, total, center, targets, part.start, part.stop, mean[0], band[0], border[0])

    if not all(imap(fill, _column_tasks(n_rows, p, width + reach.n_targets), n_threads)):
        raise NotFinite
    return Moments(np.array([total]), mean, band, border, center) if total else None


def _column_tasks(n_rows: int, p: int, n_products: int) -> list[slice]:
    """One range of columns, or an even number of equal ones. Few products a column need long runs of memory."""
    count = min(n_rows * p * (n_products + 12) // _WORK_PER_TASK, p // (768 if n_products <= 16 else 256))
    return slices(p, -(-p // (count + count % 2)) if count else p)


def _padded_targets(block: Array, rows: Array | None, center: bool) -> Array:
    """The last block, centred, in the whole groups of four columns that the kernel takes."""
    block = block if rows is None else block[rows]
    targets = np.zeros((len(block), -(-block.shape[1] // 4) * 4))
    targets[:, : block.shape[1]] = block
    if center:
        with np.errstate(invalid="ignore", over="ignore"):  # the kernel reports what is not finite
            targets -= targets[0].copy()
            targets -= targets.mean(axis=0)
    return targets
