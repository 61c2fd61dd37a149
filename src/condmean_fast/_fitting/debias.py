"""Undoing shrinkage, by regressing the responses on their held-out predictions."""

from typing import NamedTuple

import numpy as np

from .._linalg.dense import reciprocal, whitening
from .._typing import Array


class Debiasing(NamedTuple):
    """The map y - mean = offset + gain @ (prediction - mean)."""

    gain: Array
    offset: Array
    residuals: Array  # of this regression, leaving each row out
    helps: bool


def debias(
    responses: Array, residuals: Array, variance: Array, fit_intercept: bool
) -> Debiasing | None:
    """From centred responses and held-out residuals (n, q).

    The result is None if some row alone decides part of the regression.
    """
    n, q = responses.shape
    both = np.concatenate([responses - residuals, responses], axis=1)
    means = np.ones(n) @ both * (fit_intercept / n)
    both -= means
    predicted = both[:, :q]
    observed = both[:, q:]
    products = predicted.T @ both

    # A prediction that barely varies beside its response has only rounding to offer.
    squares = products.diagonal()
    squares = squares * (squares > 1e-24 * n * variance) * (variance > 0)
    factors = whitening(products[None, :, :q], squares[None])
    rank = int(factors.rank[0])
    root = factors.root[0, :, :rank]
    whitener = factors.whitener[0, :rank]

    white = whitener @ predicted.T
    leverage = fit_intercept / n + np.einsum("rn,rn->n", white, white)
    if leverage.max() > 1 - 1e-8:
        return None
    projected = whitener @ products[:, q:]
    gain = projected.T @ whitener
    held_out = (observed - white.T @ projected) / (1 - leverage)[:, None]

    change = np.einsum("nq,nq->q", held_out - residuals, held_out + residuals)
    # Predictions without signal lean away from their own fold, and a regression that
    # reverses them exploits only that.
    reverses = (np.linalg.eigvals(whitener @ gain @ root).real <= 0).any()
    helps = bool(change @ reciprocal(variance) < 0 and not reverses)
    return Debiasing(gain, means[q:] - gain @ means[:q], held_out, helps)
