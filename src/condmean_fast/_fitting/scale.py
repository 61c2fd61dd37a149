"""The size of a row's errors, from how unusual it is and how high its predictions are.

The logarithm of the scale is linear in those two features. It is fitted as a gamma
regression to each held-out row's mean absolute residual.
"""

from dataclasses import dataclass

import numpy as np

from .._linalg.dense import reciprocal
from .._typing import Array
from .outliers import capped, shrinkage

# Gaussian rows have a slope of 0 on the log distance, and those from a multivariate t
# have ½. The slopes start between, with the weight of this many rows.
_PRIOR_SLOPE = 0.25
_PRIOR_ROWS = 15
# A row pulls the fit no harder than if it were this many times its expected size.
_STRONGEST_PULL = 4
_N_STEPS = 8
_N_PARTS = 10
# More rows than this no longer change three coefficients.
_MOST_ROWS = 2000


@dataclass(frozen=True, eq=False)
class ScaleFeatures:
    """From distances and predictions to the features of the scale."""

    distance_offset: float
    # The training rows lie far below the held-out distances, but their errors do not.
    # So the scale stops falling at the lower quartile.
    floor: float
    ceiling: float  # the greatest distance at which the fit has evidence
    response_mean: Array
    response_weights: Array  # they average the standardised predictions

    def of(self, distances: Array, predictions: Array) -> Array:
        """Shape (n, 3), with the constant first."""
        log_distance = np.log(
            np.clip(distances, self.floor, self.ceiling) + self.distance_offset
        )
        weights = self.response_weights
        height = np.clip(predictions @ weights - self.response_mean @ weights, -3, 3)
        return np.column_stack([np.ones(len(distances)), log_distance, height])

    def extrapolation(self, distances: Array) -> Array:
        """Far beyond the training rows, errors grow as a linear map's own do."""
        return np.sqrt(np.maximum(distances / (4 * self.ceiling), 1))


@dataclass(frozen=True, eq=False)
class ScaleModel:
    features: ScaleFeatures
    coef: Array

    def scales(self, distances: Array, predictions: Array) -> Array:
        """Shape (n,). They are about 1 for a typical row."""
        fitted = np.exp(self.features.of(distances, predictions) @ self.coef)
        return fitted * self.features.extrapolation(distances)


def fit_scale(
    responses: Array,
    residuals: Array,
    distances: Array,
    folds: Array,
    variance: Array,
) -> tuple[ScaleModel, Array]:
    """The model, and each held-out row's scale under a fit without its fold.

    `folds` numbers each row's fold, and `variance` is that of the responses.
    """
    weights = reciprocal(np.sqrt(variance))
    features = ScaleFeatures(
        distance_offset=0.3 * float(np.median(distances)) + 0.1,
        floor=float(np.quantile(distances, 0.25)),
        ceiling=max(float(np.sort(capped(distances))[-2:].min()), 1.0),
        response_mean=responses.mean(axis=0),
        response_weights=weights / max(np.count_nonzero(weights), 1),
    )
    design = features.of(distances, responses - residuals)
    parts = folds % _N_PARTS
    some = slice(None, None, len(design) // _MOST_ROWS + 1)
    # The last fit leaves out no part.
    is_used = parts[some] != np.arange(_N_PARTS + 1)[:, None]
    coefs = _gamma_regressions(design[some], _sizes(residuals[some], weights), is_used)
    held_out = np.exp(np.einsum("nf,nf->n", design, coefs[parts]))
    return ScaleModel(features, coefs[-1]), held_out * features.extrapolation(distances)


def _sizes(residuals: Array, weights: Array) -> Array:
    """Each row's mean absolute residual, in units of each response's own."""
    sizes = np.abs(residuals)
    typical = shrinkage(sizes**2 @ weights**2) @ sizes / len(sizes)
    if not typical.any():
        return np.ones(len(sizes))
    return sizes @ reciprocal(typical) / np.count_nonzero(typical)


def _gamma_regressions(design: Array, sizes: Array, is_used: Array) -> Array:
    """The coefficients (fits, 3) of log E[size], for each set of rows (fits, n)."""
    center = design.mean(axis=0) * [0, 1, 1]
    # A feature that barely varies must not be blown up to look like evidence.
    spread = np.sqrt(design.var(axis=0) + np.array([1, 1e-4, 1e-4]))
    standard = (design - center) / spread
    penalty = np.array([1e-9, _PRIOR_ROWS, _PRIOR_ROWS])
    prior = np.array([0, _PRIOR_SLOPE * spread[1], 0])

    # Under a logarithmic link, Fisher's information does not depend on the fit.
    information = (standard.T * is_used[:, None]) @ standard + np.diag(penalty)
    inverse = np.linalg.inv(information)
    coefs = np.tile(prior, (len(is_used), 1))
    for _ in range(_N_STEPS):
        pulls = np.minimum(sizes * np.exp(-coefs @ standard.T), _STRONGEST_PULL) - 1
        gradient = (pulls * is_used) @ standard - penalty * (coefs - prior)
        coefs = coefs + np.einsum("fab,fb->fa", inverse, gradient)

    # An unusual row is never taken to be safer than an ordinary one.
    coefs[:, 1] = np.maximum(coefs[:, 1], 0)
    coefs /= spread
    # Calibration sets the overall size, so every fit is 1 at the average row.
    coefs[:, 0] = -coefs @ center
    return coefs
