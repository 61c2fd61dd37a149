"""Products of a user's rows with a few long vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels import kernels
from .._memory import BATCH_BYTES, require_floats, slices
from .._parallel import imap
from .._typing import Array
from .._validation import as_real, check_finite, is_dask, raise_overflow
from ..linalg.operator import Operators

# Beyond this many outputs BLAS repays the cost of packing.
_FEW_OUTPUTS = 8


def apply_to_rows(operator: Operators, intercept: Array, rows: Any) -> Any:
    """The predictions (n, q) of a stack of one for the covariates `X`. They are lazy for a Dask array."""
    skipped = rows.shape[1] - operator.n_inputs
    if not is_dask(rows):
        return _predict(rows[:, skipped:], operator, intercept, (0, skipped))
    from .dask_table import whole_rows

    def on_chunk(chunk: Array, block_info: Any) -> Array:
        return _predict(as_real("X", chunk), operator, intercept, (block_info[0]["array-location"][0][0], skipped))

    read = whole_rows(rows[:, skipped:])
    return read.map_blocks(on_chunk, chunks=(read.chunks[0], (len(intercept),)), meta=np.empty((0, 0)))


def _predict(rows: Array, operator: Operators, intercept: Array, origin: tuple[int, int]) -> Array:
    """Every column that is read reaches the products, so checking those few validates them all."""
    corner, term = operator.corner[0], operator.low_rank
    require_floats(len(rows) * len(intercept), "The prediction", "Predict fewer rows at a time.")
    with np.errstate(invalid="ignore", over="ignore"):
        near = checked = project(rows[:, rows.shape[1] - corner.shape[1] :], corner)
        if term:
            checked = project(rows, term.right[0])
            out = checked @ term.left[0].T
            out += intercept
        else:
            out = np.empty((len(rows), len(intercept)))
            out[:] = intercept
        out[:, : len(corner)] += near
    if not np.isfinite(checked).all():
        check_finite("X", rows, origin)
        raise_overflow("X")
    return out


def project(rows: Array, weights: Array) -> Array:
    """rows @ weights.T in float64, without converting all the rows at once."""
    if 1 < len(weights) <= _FEW_OUTPUTS and rows.size >= 2**15 and rows.shape[1] >= 64:
        return project_centered(rows, np.zeros(rows.shape[1]), weights)
    if rows.dtype == np.float64 or not rows.size:
        return rows @ weights.T
    parts = slices(len(rows), max(BATCH_BYTES // (64 * rows.shape[1]), 16))
    return np.concatenate([rows[part].astype(np.float64) @ weights.T for part in parts])


def project_centered(rows: Array, mean: Array, weights: Array, square_weights: Array | None = None) -> Array:
    """(rows - mean) @ weights.T and, as one more column, (rows - mean)² @ square_weights, in one pass."""
    source, weights = kernels.Rows((rows,), mean), np.ascontiguousarray(weights)
    out = np.zeros((len(rows), len(weights) + (square_weights is not None)))
    over_rows(lambda start, stop: kernels.project(source, weights, square_weights, start, stop, out), rows.shape)
    return out


def over_rows(kernel: Callable[[int, int], None], shape: tuple[int, ...]) -> None:
    """Run a kernel on ranges of rows, in threads."""
    for _ in imap(lambda part: kernel(part.start, part.stop), slices(shape[0], max(2**22 // shape[1], 32))):
        pass
