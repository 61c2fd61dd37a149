"""Entry-wise operations on stacks of bands, where band[i, j, d] = A[j + d, j]."""

from functools import lru_cache

import numpy as np

from .._batches import slices
from .._kernels import kernels
from .._typing import Array, Taper
from .._validation import as_floats, check_choice
from .dense import contiguous, reciprocal


def reweigh(
    bands: Array,
    lag_weights: Array | None = None,
    scale: Array | None = None,
    shift: Array | None = None,
    out: Array | None = None,
) -> Array:
    """Shift the diagonal, weigh each lag, and scale the rows and columns.

    `shift` has shape (m,), and `scale` has shape (m, p).

    Only the lags that have a weight are kept. Entries outside the matrix become zero.
    """
    if lag_weights is None:
        lag_weights = flat_weights(bands.shape[2])
    if out is None:
        out = np.empty((*bands.shape[:2], len(lag_weights)))
    kernels.reweigh(
        bands,
        shift,
        lag_weights,
        scale if scale is None else np.ascontiguousarray(scale),
        out,
    )
    return out


def correlations(bands: Array, scale: Array) -> Array:
    """The bands over the standard deviations `scale` (m, p).

    Variables of scale 0 become independent of the rest.
    """
    out = reweigh(bands, scale=reciprocal(scale))
    out[:, :, 0] = 1
    return out


def add_outer(
    bands: Array, weight: float, vectors: Array, vector_weight: float
) -> Array:
    """weight * A + vector_weight * VᵀV on the band, for rows V (m, r, p).

    One band may serve every V.
    """
    out = np.empty((len(vectors), *bands.shape[1:]))
    kernels.add_outer(bands, weight, contiguous(vectors), vector_weight, out)
    return out


def triangular_gram(lowers: Array) -> Array:
    """TᵀT for lower triangular bands T."""
    out = np.empty(lowers.shape)
    kernels.triangular_gram(lowers, out)
    return out


def widened(bands: Array, width: int) -> Array:
    out = np.zeros((*bands.shape[:2], width))
    out[:, :, : bands.shape[2]] = bands
    return out


def masked(bands: Array, keep: Array) -> Array:
    """The matrices with the identity's rows and columns outside `keep` (p,)."""
    out = reweigh(
        bands, scale=np.repeat(keep[None].astype(np.float64), len(bands), axis=0)
    )
    out[:, :, 0] += ~keep
    return out


def dense_block(bands: Array, rows: range, columns: range) -> Array:
    """A block (m, rows, columns) of the symmetric matrices."""
    out = np.zeros((len(bands), len(rows), len(columns)))
    kernels.dense_block(bands, rows.start, columns.start, out)
    return out


def to_dense(bands: Array) -> Array:
    return dense_block(bands, range(bands.shape[1]), range(bands.shape[1]))


def from_dense(matrices: Array, width: int) -> Array:
    bands = np.zeros((*matrices.shape[:2], width))
    kernels.band_of_dense(matrices, bands)
    return bands


@lru_cache(maxsize=128)
def flat_weights(width: int) -> Array:
    """Like the tapers' weights, these are shared, and must not be changed."""
    return np.ones(width)


def taper_weights(taper: Taper, k: int, max_width: int) -> Array:
    """The weights of the lags below both k and `max_width`."""
    width = min(k, max_width)
    if isinstance(taper, str):
        return _named_weights(taper, k, width)
    return taper_at(taper, np.arange(width) / k)


@lru_cache(maxsize=128)
def _named_weights(taper: str, k: int, width: int) -> Array:
    return taper_at(taper, np.arange(width) / k)


def taper_at(taper: Taper, fractions: Array) -> Array:
    """The weights at these fractions of k. They are zero from 1 on."""
    out = np.zeros(len(fractions))
    if callable(taper):
        distinct, places = np.unique(fractions[fractions < 1], return_inverse=True)
        weights = as_floats("taper", [taper(value) for value in distinct])
        if weights.shape != distinct.shape:
            raise ValueError(
                "`taper` must return one number for each value of lag / k."
            )
        out[fractions < 1] = weights[places]
        return out
    check_choice("taper", taper, ("auto", "trapezoid", "gaspari-cohn"))
    if taper != "gaspari-cohn":
        return np.clip(2 - 2 * fractions, 0, 1)
    for part in slices(len(out), 2**13):  # whose temporaries stay in cache
        out[part] = _gaspari_cohn(fractions[part]) * (fractions[part] < 1)
    return out


def _gaspari_cohn(fraction: Array) -> Array:
    z = 2 * fraction
    near = 1 + z**2 * (-5 / 3 + z * (5 / 8 + z * (1 / 2 - z / 4)))
    far = (
        4
        - 2 / (3 * np.maximum(z, 1))
        + z * (-5 + z * (5 / 3 + z * (5 / 8 + z * (-1 / 2 + z / 12))))
    )
    return np.where(z <= 1, near, far)
