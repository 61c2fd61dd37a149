"""Products of a user's rows with a few long vectors."""

from typing import Any

import numpy as np

from .._kernels import kernels
from .._memory import BATCH_BYTES, require_floats, slices
from .._parallel import fill_ranges
from .._typing import Array
from .._validation import as_real, is_finite, raise_not_finite
from ..linalg.operator import Operators
from .scan import NotFinite

# BLAS repays the cost of packing beyond this many outputs, and this many products.
_FEW_OUTPUTS = 16
_FEW_PRODUCTS = 2**16


def apply_to_rows(operator: Operators, intercept: Array, rows: Any) -> Any:
    """The predictions (n, q) of a stack of one for the covariates `X`. They are lazy for a Dask array."""
    skipped = rows.shape[1] - operator.n_inputs
    if isinstance(rows, np.ndarray):
        return _predict(rows[:, skipped:], operator, intercept, (0, skipped))
    from .dask_table import whole_rows

    def on_chunk(chunk: Array, block_info: Any) -> Array:
        return _predict(as_real("X", chunk), operator, intercept, (block_info[0]["array-location"][0][0], skipped))

    read = whole_rows(rows[:, skipped:])
    return read.map_blocks(on_chunk, chunks=(read.chunks[0], (len(intercept),)), meta=np.empty((0, 0)))


def _predict(rows: Array, operator: Operators, intercept: Array, origin: tuple[int, int]) -> Array:
    """Every column that is read reaches the products, so checking those few validates them all."""
    require_floats(len(rows) * len(intercept), "The prediction", "Predict fewer rows at a time.")
    corner, term = operator.corner[0], operator.low_rank
    try:
        if term is None:
            return project(rows, corner, intercept)
        out = project(project(rows, term.right[0], np.zeros(term.right.shape[1])), term.left[0], intercept)
        if corner.size:
            out[:, : len(corner)] += project(rows[:, -corner.shape[1] :], corner, np.zeros(len(corner)))
        return out
    except NotFinite:
        pass
    raise_not_finite("X", rows, origin)


def project(rows: Array, weights: Array, intercept: Array) -> Array:
    """`intercept` plus, in its first columns, rows @ weights.T."""
    out = np.empty((len(rows), len(intercept)))
    if _suits_blas(rows, weights):
        _project_by_blas(rows, weights, intercept, out)
        finite = is_finite(out)
    else:
        kernel = kernels.Projection(kernels.Rows((rows,)), np.ascontiguousarray(weights), None, intercept, out)
        finite = fill_ranges(kernel.fill, len(rows), _rows_per_task(rows.shape[1] + len(intercept)))
    if not finite:
        raise NotFinite
    return out


def _suits_blas(rows: Array, weights: Array) -> bool:
    n_rows, n_columns = rows.shape
    return n_rows * weights.size > _FEW_PRODUCTS and (len(weights) > _FEW_OUTPUTS or n_columns < 16 or n_rows < 3)


def _project_by_blas(rows: Array, weights: Array, intercept: Array, out: Array) -> None:
    """Other types than float64 are converted a few rows at a time."""
    step = len(rows) if rows.dtype == np.float64 else max(BATCH_BYTES // (64 * rows.shape[1]), 16)
    products = out[:, : len(weights)]
    with np.errstate(invalid="ignore", over="ignore"):
        for part in slices(len(rows), step):
            np.matmul(rows[part].astype(np.float64, copy=False), weights.T, out=products[part])
        products += intercept[: len(weights)]
    out[:, len(weights) :] = intercept[len(weights) :]


def project_centered(rows: Array, mean: Array, weights: Array, square_weights: Array) -> Array:
    """(rows - mean) @ weights.T and, as one more column, (rows - mean)² @ square_weights, in one pass."""
    out = np.zeros((len(rows), len(weights) + 1))
    kernel = kernels.Projection(kernels.Rows((rows,), mean), np.ascontiguousarray(weights), square_weights, None, out)
    fill_ranges(kernel.fill, len(rows), _rows_per_task(rows.shape[1]))
    return out


def _rows_per_task(n_columns: int) -> int:
    """A few milliseconds of reading, which is what starting threads takes to repay."""
    return max(2**23 // n_columns, 120)
