"""The one pass from rows in memory to their moments."""

from functools import reduce

import numpy as np

from .._batches import ROWS_PER_SCAN, columns_per_scan, even_slices
from .._kernels import kernels
from .._parallel import fill_ranges, imap
from .._typing import Array
from .._validation import NotFinite
from .moments import Moments, Needs, merge

# From this many columns, threads share the columns instead of the rows.
_MANY_COLUMNS = 2048


def scan(
    arrays: tuple[Array, ...],
    needs: Needs,
    center: bool,
    rows: Array | None = None,
    weights: Array | None = None,
    n_threads: int | None = None,
) -> Moments | None:
    """The moments of one or two arrays side by side, at `rows` or at all.

    `weights` has an entry for each row that is read, and the result is None if all are
    zero. Raises `NotFinite` unless every moment is finite.
    """
    n_rows = len(arrays[0]) if rows is None else len(rows)
    if n_rows <= ROWS_PER_SCAN:
        return _scan_columns(arrays, needs, center, rows, weights, n_threads)

    def scan_part(part: slice) -> Moments | None:
        some_weights = None if weights is None else weights[part]
        if rows is None:
            views = tuple(array[part] for array in arrays)
            return _scan_columns(views, needs, center, None, some_weights, n_threads)
        return _scan_columns(arrays, needs, center, rows[part], some_weights, n_threads)

    n_columns = sum(array.shape[1] for array in arrays)
    n_workers = n_threads if n_columns < _MANY_COLUMNS else 1
    return reduce(merge, imap(scan_part, even_slices(n_rows, ROWS_PER_SCAN), n_workers))


def _scan_columns(
    arrays: tuple[Array, ...],
    needs: Needs,
    center: bool,
    rows: Array | None,
    weights: Array | None,
    n_threads: int | None,
) -> Moments | None:
    n_rows = len(arrays[0]) if rows is None else len(rows)
    total = float(n_rows if weights is None else weights.sum())
    root_weights = None if weights is None else np.sqrt(weights)
    # Sums are taken about the heaviest row, which is within √n standard deviations of
    # the mean.
    heaviest = 0 if weights is None else int(weights.argmax())
    source = kernels.Rows(arrays, heaviest if center else None, rows, root_weights)

    p = source.n_columns
    width = min(needs.lags + 1, p)
    mean_and_error = np.empty((2, p))
    band = np.empty((1, p, width))
    cross = np.empty((1, needs.n_targets, p))
    kernel = kernels.MomentScan(source, total, center, mean_and_error, band, cross)
    step = columns_per_scan(n_rows, p, width + needs.n_targets)
    if not fill_ranges(kernel.fill, p, step, n_threads):
        raise NotFinite
    if not total:
        return None
    return Moments(
        n_rows=np.array([n_rows if weights is None else np.count_nonzero(weights)]),
        weight=np.array([total]),
        mean=mean_and_error[:1],
        band=band,
        cross=cross,
        centered=center,
        mean_error=mean_and_error[1:],
    )
