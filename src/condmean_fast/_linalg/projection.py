"""Products of a user's rows with a few long vectors."""

import numpy as np

from .._batches import batches, rows_per_task
from .._kernels import kernels
from .._parallel import fill_ranges
from .._typing import Array
from .._validation import NotFinite, is_finite

# BLAS repays the cost of packing beyond this many outputs, and this many products.
_FEW_OUTPUTS = 16
_FEW_PRODUCTS = 2**16


def project(rows: Array, weights: Array, intercept: Array) -> Array:
    """`intercept` plus, in its first columns, `rows @ weights.T`.

    Raises `NotFinite` unless every result is finite.
    """
    out = np.empty((len(rows), len(intercept)))
    if _suits_blas(rows, weights):
        _project_by_blas(rows, weights, intercept, out)
        finite = is_finite(out)
    else:
        source = kernels.Rows((rows,))
        weights = np.ascontiguousarray(weights)
        kernel = kernels.Projection(source, weights, None, intercept, out)
        step = rows_per_task(rows.shape[1] + len(intercept))
        finite = fill_ranges(kernel.fill, len(rows), step)
    if not finite:
        raise NotFinite
    return out


def _suits_blas(rows: Array, weights: Array) -> bool:
    n_rows, n_columns = rows.shape
    suits_kernel = len(weights) <= _FEW_OUTPUTS and n_columns >= 16 and n_rows >= 3
    return n_rows * weights.size > _FEW_PRODUCTS and not suits_kernel


def _project_by_blas(rows: Array, weights: Array, intercept: Array, out: Array) -> None:
    parts = [slice(None)]
    if rows.dtype != np.float64:
        # An eighth of a batch stays in the core's own cache while it is converted.
        parts = batches(len(rows), 8 * rows.shape[1], at_least=16)
    n_products = len(weights)
    products = out[:, :n_products]
    with np.errstate(invalid="ignore", over="ignore"):
        for part in parts:
            doubles = rows[part].astype(np.float64, copy=False)
            np.matmul(doubles, weights.T, out=products[part])
        products += intercept[:n_products]
    out[:, n_products:] = intercept[n_products:]


def project_with_squares(
    rows: Array, mean: Array, weights: Array, square_weights: Array
) -> Array:
    """For x = rows - mean, `x @ weights.T` and then `x² @ square_weights`.

    It takes one pass, and raises `NotFinite` unless every result is finite.
    """
    out = np.zeros((len(rows), len(weights) + 1))
    source = kernels.Rows((rows,), mean)
    weights = np.ascontiguousarray(weights)
    kernel = kernels.Projection(source, weights, square_weights, None, out)
    if not fill_ranges(kernel.fill, len(rows), rows_per_task(rows.shape[1])):
        raise NotFinite
    return out
