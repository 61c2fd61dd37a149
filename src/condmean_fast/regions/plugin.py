"""Regions that take a model's own law at its word."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri, ndtri, stdtrit

from .._typing import Array
from ..linalg.dense import column_dots
from ..linalg.structure import Structure


def standard_deviations(shape: Structure, contrasts: Array | None) -> Array:
    """Of each response or contrast, (m, q or number of contrasts)."""
    if contrasts is None:
        return np.sqrt(shape.diagonal)
    columns = np.broadcast_to(contrasts.T, (shape.shape[0], *contrasts.T.shape))
    return np.sqrt(np.maximum(column_dots(columns, shape.multiply(columns)), 0))


class PredictiveLaw(NamedTuple):
    """Gaussian errors about `centers` (n, q), with one covariance or one for each row, times `inflation`.

    With `degrees`, the covariance is a Wishart estimate, and the errors follow Hotelling's law.
    """

    centers: Array
    shape: Structure
    inflation: Array | float = 1.0
    degrees: float | None = None
    dimension: int | None = None  # of the errors' span, if that is less than the shape's rank

    def ellipsoid(self, level: float) -> tuple[Structure, Array | float]:
        """The shape and the squared radius."""
        q = max(self.dimension or int(self.shape.rank.max()), 1)
        if self.degrees is None:
            return self.shape, self.inflation * chdtri(q, 1 - level)
        spare = self.degrees - q + 1
        return self.shape, self.inflation * self.degrees * q / spare * fdtri(q, spare, level)

    def half_widths(self, level: float, simultaneous: bool, contrasts: Array | None) -> Array:
        deviations = standard_deviations(self.shape, contrasts)
        # Šidák's level holds for Gaussian errors of any correlation.
        count = max(int(np.count_nonzero(deviations[0])), 1) if simultaneous else 1
        tail = -math.expm1(math.log(level) / count) / 2
        multiple = -(ndtri(tail) if self.degrees is None else stdtrit(self.degrees, tail)) * self.inflation**0.5
        return deviations * np.asarray(multiple).reshape(-1, 1)
