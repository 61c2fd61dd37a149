"""Small steps on dense stacks."""

from typing import NamedTuple

import numpy as np

from .._kernels import kernels
from .._parallel import without_blas_threads
from .._typing import Array

# From this order, a decomposition is long enough to repay threads.
LARGE_ORDER = 1000


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where they are 0."""
    out = np.empty(values.shape)
    kernels.reciprocals(values.ravel(), out.ravel())
    return out


def gathered(columns: Array, offsets: Array | None = None, scales: Array | None = None) -> Array:
    """Columns (m, p, t) in C order, less offsets (m, p) and then times scales (m, p)."""
    if offsets is None and scales is None and columns.flags.c_contiguous:
        return columns
    out = np.empty(columns.shape)
    kernels.gather_columns(columns, offsets, scales, out)
    return out


def column_dots(left: Array, right: Array) -> Array:
    """From two stacks of columns (m, p, t) to (m, t)."""
    out = np.zeros((len(left), left.shape[2]))
    kernels.column_dots(gathered(left), gathered(right), out)
    return out


def log_products(values: Array) -> Array:
    """From positive values (m, p) to the sums of their logarithms, (m,)."""
    out = np.empty(len(values))
    kernels.log_products(values, out)
    return out


class Whitening(NamedTuple):
    """For covariances C of order p: root @ root.mT = C, and whitener @ root = I on the first `rank` coordinates."""

    root: Array  # (m, p, p)
    whitener: Array  # (m, p, p)
    rank: Array  # (m,)
    logdet: Array  # (m,), if the rank is full


def whitening(covariances: Array, variances: Array, least_share: float = 1e-11) -> Whitening:
    """By pivoted Cholesky. A variable is dependent if the others leave at most `least_share` of its variance."""
    m = len(covariances)
    result = Whitening(np.zeros(covariances.shape), np.zeros(covariances.shape), np.empty(m), np.empty(m))
    with without_blas_threads(32 < covariances.shape[1] < LARGE_ORDER):  # below that range, BLAS starts none
        kernels.whiten(covariances, variances, least_share, *result)
    return result
