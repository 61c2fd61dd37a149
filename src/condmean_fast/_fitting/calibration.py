"""Quantiles of held-out residuals, for every regressor and every kind of region."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._families.predictive import standard_deviations
from .._lazy import lazy
from .._linalg.dense import reciprocal
from .._linalg.structure import Structure
from .._typing import Array
from .region import widths
from .residual_shape import root_mean_square, shape_of


@dataclass(frozen=True, eq=False)
class Calibration(ABC):
    """Residuals whose quantiles set the size of intervals and regions."""

    residuals: Array  # (n, q)

    @abstractmethod
    def _position(self, position: float) -> float:
        """Where to read the sorted scores, for a position level (n + 1)."""

    @abstractmethod
    def _shape_and_distances(self) -> tuple[Structure, Array]:
        """The regions' shape, and each residual's distance under one without it."""

    @abstractmethod
    def _standardised(
        self, sizes: Array, contrasts: Array | None
    ) -> tuple[Array, Array]:
        """The scale of each column of absolute residuals, and the sizes over it."""

    def ellipsoid(self, level: float) -> tuple[Structure, float]:
        """The shape and the squared radius."""
        shape, distances = self._ellipsoid
        return shape, float(self._quantile(distances, level))

    def half_widths(
        self, level: float, simultaneous: bool, contrasts: Array | None
    ) -> Array:
        """Of each response or contrast."""
        if simultaneous:
            scale, maxima = self._band if contrasts is None else self._maxima(contrasts)
            return widths(self._quantile(maxima, level), scale)
        sizes = self._intervals if contrasts is None else self._sorted_sizes(contrasts)
        return self._quantile(sizes, level)

    # Sorting takes far longer than a prediction, so it is done once for all levels.

    @lazy
    def _ellipsoid(self) -> tuple[Structure, Array]:
        shape, distances = self._shape_and_distances()
        return shape, np.sort(distances)

    @lazy
    def _intervals(self) -> Array:
        return self._sorted_sizes(None)

    @lazy
    def _band(self) -> tuple[Array, Array]:
        return self._maxima(None)

    def _sorted_sizes(self, contrasts: Array | None) -> Array:
        sizes = np.abs(combined(self.residuals, contrasts).T, order="C")
        sizes.sort()
        return sizes

    def _maxima(self, contrasts: Array | None) -> tuple[Array, Array]:
        sizes = np.abs(combined(self.residuals, contrasts))
        scale, standardised = self._standardised(sizes, contrasts)
        return scale, np.sort(standardised.max(axis=1))

    def _quantile(self, ordered: Array, level: float) -> Array:
        """Of scores that are sorted along their last axis."""
        n = ordered.shape[-1]
        # 0.28 * 25 is a little above 7 in floating point.
        position = round(level * (n + 1), 9)
        if position > n:
            needed = math.ceil(round(level / (1 - level), 6))
            raise ValueError(
                f"`level` {level} needs at least {needed} held-out residuals, but "
                f"there are {n}. Fit or calibrate on more rows, or lower the level."
            )
        whole, share = divmod(max(self._position(position), 1), 1)
        below = ordered[..., int(whole) - 1]
        if not share:
            return below.copy()
        return (1 - share) * below + share * ordered[..., int(whole)]


@dataclass(frozen=True, eq=False)
class CrossValidated(Calibration):
    """Residuals from cross-validation, which give the shapes too."""

    leverage_odds: float = 0.0  # h / (1 - h), for the model's mean leverage h
    # The model's own residual covariance, and the distances under each fold's.
    shape: Structure | None = None
    distances: Array | None = None

    def _position(self, position: float) -> float:
        return position

    def _shape_and_distances(self) -> tuple[Structure, Array]:
        if (
            self.shape is None
            or self.distances is None
            or np.isinf(self.distances).any()
        ):
            return shape_of(self.residuals, self.leverage_odds)
        return self.shape, self.distances

    def _standardised(
        self, sizes: Array, contrasts: Array | None
    ) -> tuple[Array, Array]:
        n = len(sizes)
        scale = root_mean_square(sizes)
        ratios = sizes * reciprocal(scale)
        # Each size is taken over the scale of the other rows.
        return scale, ratios * np.sqrt((n - 1) / np.maximum(n - ratios**2, 1e-12))


@dataclass(frozen=True, eq=False)
class SplitConformal(Calibration):
    """Fresh residuals, which set only the quantiles."""

    fitted: CrossValidated | None  # gives the shapes, if the fit resampled
    covariance: Structure  # gives them otherwise

    def _position(self, position: float) -> float:
        return math.ceil(position)

    def _shape_and_distances(self) -> tuple[Structure, Array]:
        shape = self.covariance if self.fitted is None else self.fitted._ellipsoid[0]
        return shape, shape.strict_mahalanobis(self.residuals.T[None])[0]

    def _standardised(
        self, sizes: Array, contrasts: Array | None
    ) -> tuple[Array, Array]:
        if self.fitted is None:
            scale = standard_deviations(self.covariance, contrasts)[0]
        else:
            scale = root_mean_square(combined(self.fitted.residuals, contrasts))
        is_off = (scale == 0) & (sizes > 0)
        return scale, np.where(is_off, np.inf, sizes * reciprocal(scale))


def combined(values: Array, contrasts: Array | None) -> Array:
    """The contrasts of rows of responses, or the responses themselves."""
    return values if contrasts is None else values @ contrasts.T
