"""Undoing the shrinkage of predictions, by regressing the responses on their held-out predictions."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .._typing import Array
from ..linalg.dense import column_dots, reciprocal, whitening


@dataclass(frozen=True)
class Debiasing:
    """The map y - mean = offset + gain @ (prediction - mean), and its own leave-one-out residuals."""

    gain: Array
    offset: Array
    residuals: Array
    helps: bool


def debias(responses: Array, residuals: Array, variance: Array, fit_intercept: bool) -> Debiasing | None:
    """From centred responses and held-out residuals (n, q). None if some row alone decides part of the fit."""
    n, q = responses.shape
    both = np.concatenate([responses - residuals, responses], axis=1)
    means = np.ones(n) @ both * (fit_intercept / n)
    both -= means
    predicted, observed = both[:, :q], both[:, q:]
    products = predicted.T @ both
    # A prediction that barely varies beside its response has only rounding to offer.
    squares = products.diagonal() * (products.diagonal() > 1e-24 * n * variance) * (variance > 0)
    root, whitener, rank, _ = (part[0] for part in whitening(products[None, :, :q], squares[None]))
    root, whitener = root[:, : int(rank)], whitener[: int(rank)]
    white = whitener @ predicted.T
    spare = 1 - fit_intercept / n - column_dots(white[None], white[None])[0]
    if spare.min() < 1e-8:
        return None
    projected = whitener @ products[:, q:]
    gain = projected.T @ whitener
    held_out = (observed - white.T @ projected) / spare[:, None]

    change = column_dots((held_out - residuals)[None], (held_out + residuals)[None])[0] @ reciprocal(variance)
    # Predictions without signal lean away from their own fold. A fit that reverses them exploits only that.
    helps = bool(change < 0 and (not rank or min(lapack.dgeev(whitener @ gain @ root, 0, 0)[0]) > 0))
    return Debiasing(gain, means[q:] - gain @ means[:q], held_out, helps)
