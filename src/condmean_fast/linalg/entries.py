"""Entry-wise operations on stacks of bands (m, p, width), where band[j, d] = A[j + d, j]."""

import numpy as np

from .._kernels import kernels
from .._typing import Array, Taper
from .._validation import as_floats, check_choice


def reweigh(bands: Array, lag_weights: Array, scale: Array | None = None, out: Array | None = None) -> Array:
    """Keep the lags that have a weight, times that weight and the scales (m, p) of their row and column."""
    if out is None:
        out = np.empty((*bands.shape[:2], len(lag_weights)))
    kernels.reweigh(bands, lag_weights, scale if scale is None else np.ascontiguousarray(scale), out)
    return out


def add_outer(bands: Array, weight: float, vectors: Array, vector_weight: float) -> Array:
    """weight * A + vector_weight * VᵀV on the band, for rows V (m, r, p). One band may serve every V."""
    out = np.empty((len(vectors), *bands.shape[1:]))
    kernels.add_outer(np.broadcast_to(bands, out.shape), weight, np.ascontiguousarray(vectors), vector_weight, out)
    return out


def widened(bands: Array, width: int) -> Array:
    out = np.zeros((*bands.shape[:2], width))
    out[:, :, : bands.shape[2]] = bands
    return out


def masked(bands: Array, keep: Array) -> Array:
    """The matrices with each row and column outside `keep` (p,) replaced by the identity's."""
    out = reweigh(bands, np.ones(bands.shape[2]), np.broadcast_to(keep.astype(np.float64), bands.shape[:2]))
    out[:, ~keep, 0] = 1
    return out


def lower_block(bands: Array, rows: range, columns: range) -> Array:
    """A dense block (m, rows, columns) of the lower triangle."""
    column = np.arange(columns.start, columns.stop)
    lag = np.arange(rows.start, rows.stop)[:, None] - column
    inside = (lag >= 0) & (lag < bands.shape[2])
    return bands[:, column, lag * inside] * inside


def to_dense(bands: Array, symmetric: bool = True) -> Array:
    m, p, width = bands.shape
    flat = np.zeros((m, p * p))
    for lag in range(min(width, p)):
        flat[:, lag * p :: p + 1] = bands[:, : p - lag, lag]
        if symmetric:
            flat[:, lag : (p - lag) * p : p + 1] = bands[:, : p - lag, lag]
    return flat.reshape(m, p, p)


def from_dense(matrices: Array, width: int) -> Array:
    m, p, _ = matrices.shape
    bands = np.zeros((m, p, width))
    for lag in range(min(width, p)):
        bands[:, : p - lag, lag] = matrices.diagonal(-lag, 1, 2)
    return bands


def taper_weights(taper: Taper, k: int, max_width: int) -> Array:
    """The weights of the lags below both k and `max_width`."""
    fraction = np.arange(min(k, max_width)) / k
    if callable(taper):
        weights = as_floats("taper", [taper(value) for value in fraction])
        if weights.shape != fraction.shape:
            raise ValueError("`taper` must return one number for each value of lag / k.")
        return weights
    check_choice("taper", taper, ("trapezoid", "gaspari-cohn"))
    if taper == "trapezoid":
        return np.minimum(2 - 2 * fraction, 1)
    z = 2 * fraction
    near = 1 + z**2 * (-5 / 3 + z * (5 / 8 + z * (1 / 2 - z / 4)))
    far = 4 - 2 / (3 * np.maximum(z, 1)) + z * (-5 + z * (5 / 3 + z * (5 / 8 + z * (-1 / 2 + z / 12))))
    return np.where(z <= 1, near, far)
