"""Undoing the shrinkage of predictions, by regressing the responses on their held-out predictions."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array
from ..linalg.structure import reciprocal


@dataclass(frozen=True)
class Debiasing:
    """The map y - mean = offset + gain @ (prediction - mean), and its own leave-one-out residuals."""

    gain: Array
    offset: Array
    residuals: Array
    helps: bool


def debias(responses: Array, residuals: Array, variance: Array, fit_intercept: bool) -> Debiasing | None:
    """From centred responses and held-out residuals (n, q). None if some row alone decides part of the fit."""
    scale = np.sqrt(variance)
    inverse = reciprocal(scale)
    observed, predicted = responses * inverse, (responses - residuals) * inverse
    observed_mean, predicted_mean = (values.mean(axis=0) * fit_intercept for values in (observed, predicted))
    left, values, right = np.linalg.svd(predicted - predicted_mean, full_matrices=False)
    kept = values > 1e-6 * values[0]
    left, values, right = left[:, kept], values[kept], right[kept]
    spare = 1 - fit_intercept / len(left) - np.sum(left**2, axis=1)
    if spare.min() < 1e-8:
        return None
    projected = left.T @ (observed - observed_mean)
    gain = projected.T / values @ right
    held_out = (observed - observed_mean - left @ projected) / spare[:, None]

    # Predictions without signal lean away from their own fold. A fit that reverses them exploits only that.
    keeps_direction = (np.linalg.eigvals(right @ gain @ right.T).real > 0).all()
    helps = bool(keeps_direction and np.sum(held_out**2) < np.sum((residuals * inverse) ** 2))
    offset = (observed_mean - gain @ predicted_mean) * scale
    return Debiasing(scale[:, None] * gain * inverse, offset, held_out * scale, helps)
