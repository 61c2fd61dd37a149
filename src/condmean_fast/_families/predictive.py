"""Regions that take a model's own law at its word."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri, ndtri, stdtrit

from .._linalg.band import band_covariances
from .._linalg.dense import column_dots
from .._linalg.entries import from_dense, widened
from .._linalg.operator import Operators
from .._linalg.structure import Structure
from .._memory import require_floats
from .._typing import Array


class PredictiveLaw(NamedTuple):
    """Gaussian errors about some predictions."""

    centers: Array  # (n, q)
    shape: Structure  # one covariance, or one for each row
    inflation: Array | float = 1.0  # multiplies the covariance, for each row
    # If the covariance is a Wishart estimate, the errors follow Hotelling's law.
    degrees: float | None = None
    dimension: int | None = None  # of the errors' span, if below the shape's rank

    def ellipsoid(self, level: float) -> tuple[Structure, Array | float]:
        """The shape and the squared radius."""
        q = max(self.dimension or int(self.shape.rank.max()), 1)
        if self.degrees is None:
            return self.shape, self.inflation * chdtri(q, 1 - level)
        denominator = self.degrees - q + 1
        hotelling = self.degrees * q / denominator * fdtri(q, denominator, level)
        return self.shape, self.inflation * hotelling

    def half_widths(
        self, level: float, simultaneous: bool, contrasts: Array | None
    ) -> Array:
        """Of each response or contrast, for all rows or for each."""
        deviations = standard_deviations(self.shape, contrasts)
        # Šidák's level holds for Gaussian errors of any correlation.
        count = max(int(np.count_nonzero(deviations[0])), 1) if simultaneous else 1
        tail = -math.expm1(math.log(level) / count) / 2
        multiple = -(
            ndtri(tail) if self.degrees is None else stdtrit(self.degrees, tail)
        )
        return deviations * np.reshape(multiple * self.inflation**0.5, (-1, 1))


def standard_deviations(shape: Structure, contrasts: Array | None) -> Array:
    """Of each response or contrast, (m, q or number of contrasts)."""
    if contrasts is None:
        return np.sqrt(shape.diagonal)
    columns = np.broadcast_to(contrasts.T, (shape.shape[0], *contrasts.T.shape))
    return np.sqrt(np.maximum(column_dots(columns, shape.multiply(columns)), 0))


def covariances_over_draws(
    draws: Iterable[Operators], mean: Operators, residual: Array, covariates: Array
) -> Structure:
    """For each row, the band `residual` plus the covariance of its drawn predictions.

    The draws come in batches of corners, whose average is `mean`.
    """
    _, n_varying, _ = mean.corner.shape
    _, q, width = residual.shape
    width = max(width, n_varying)
    n = len(covariates)
    require_floats(
        4 * n * q * width, "The posterior predictive", "Predict fewer rows at a time."
    )
    scatter = np.zeros((n, n_varying, n_varying))
    n_draws = 0
    for batch in draws:
        gaps = batch.padded_corner(mean.corner.shape[1:]) - mean.corner
        deviations = covariates @ gaps.reshape(-1, gaps.shape[2]).T
        deviations = deviations.reshape(n, len(gaps), n_varying)
        scatter += deviations.mT @ deviations
        n_draws += len(gaps)
    bands = np.repeat(widened(residual, width), n, axis=0)
    bands[:, :n_varying] += from_dense(scatter / n_draws, width)
    return band_covariances(bands)


def band_total(structure: Structure) -> Array:
    """The sum of a stack as a band (1, p, width), which is full if it has to be."""
    entries = structure.band_entries()
    if entries is not None:
        return entries.sum(axis=0, keepdims=True)
    m, p = structure.shape
    require_floats(
        4 * m * p * p,
        "The posterior mean of a covariance that is not banded",
        "Use fewer responses.",
    )
    matrices = structure.multiply(np.tile(np.eye(p), (m, 1, 1)))
    return from_dense(matrices.sum(axis=0, keepdims=True), p)
