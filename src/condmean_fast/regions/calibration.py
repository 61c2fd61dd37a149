"""Quantiles of held-out residuals, for every regressor and every kind of region."""

import math

import numpy as np

from .._lazy import lazy
from .._typing import Array
from ..linalg.dense import reciprocal
from ..linalg.structure import Structure, distance_from_center
from .plugin import standard_deviations
from .region import widths
from .residual_shape import root_mean_square, shape_of


def quantile(scores: Array, level: float, *, round_up: bool) -> Array:
    """The order statistic at position level (n + 1), along the first axis, rounded up or interpolated."""
    n = len(scores)
    position = round(level * (n + 1), 9)  # 0.28 * 25 is a little above 7 in floating point
    if position > n:
        needed = math.ceil(round(level / (1 - level), 6))
        raise ValueError(
            f"`level` {level} needs at least {needed} held-out residuals, but there are {n}. "
            "Fit or calibrate on more rows, or lower the level."
        )
    above = max(math.ceil(position), 1)
    ordered = np.array(scores.T, order="C")
    ordered.partition(above - 1)
    high = ordered[..., above - 1]
    if round_up or above == position or above == 1:
        return high.copy()
    return (above - position) * ordered[..., : above - 1].max(axis=-1) + (1 - above + position) * high


class Calibration:
    """Residuals (n, q) from cross-validation, with a model's own shape and held-out distances if it has them."""

    round_up = False
    # The last answers, since a sort of the residuals can take far longer than a prediction.
    _last_radius: tuple[float, float] | None = None
    _last_widths: tuple[tuple[float, bool], Array] | None = None

    def __init__(
        self, residuals: Array, flexibility: float = 0.0, shape: Structure | None = None, distances: Array | None = None
    ) -> None:
        self.residuals, self.flexibility = residuals, flexibility
        if shape is not None and distances is not None and np.isfinite(distances).all():
            self._ellipsoid = shape, distances

    @lazy
    def _ellipsoid(self) -> tuple[Structure, Array]:
        return shape_of(self.residuals, self.flexibility)

    def ellipsoid(self, level: float) -> tuple[Structure, float]:
        """The shape and the squared radius."""
        shape, distances = self._ellipsoid
        last = self._last_radius
        if last is None or last[0] != level:
            last = self._last_radius = level, float(quantile(distances, level, round_up=self.round_up))
        return shape, last[1]

    def half_widths(self, level: float, simultaneous: bool, contrasts: Array | None) -> Array:
        if contrasts is not None:
            return self._half_widths(level, simultaneous, contrasts)
        last = self._last_widths
        if last is None or last[0] != (level, simultaneous):
            last = self._last_widths = (level, simultaneous), self._half_widths(level, simultaneous, None)
        return last[1]

    def _half_widths(self, level: float, simultaneous: bool, contrasts: Array | None) -> Array:
        sizes = np.abs(self.residuals if contrasts is None else self.residuals @ contrasts.T)
        if not simultaneous:
            return quantile(sizes, level, round_up=self.round_up)
        scale, standardised = self._standardise(sizes, contrasts)
        return widths(quantile(standardised.max(axis=1), level, round_up=self.round_up), scale)

    def _standardise(self, sizes: Array, contrasts: Array | None) -> tuple[Array, Array]:
        """Each column's scale, and each size over the scale of the other rows."""
        n, scale = len(sizes), root_mean_square(sizes)
        ratios = sizes * reciprocal(scale)
        return scale, ratios * np.sqrt((n - 1) / np.maximum(n - ratios**2, 1e-12))


class SplitConformal(Calibration):
    """Fresh residuals that set only the quantiles. The shape is that of `fitted`: a calibration or a covariance."""

    round_up = True

    def __init__(self, residuals: Array, fitted: Calibration | Structure) -> None:
        self.residuals, self.fitted = residuals, fitted

    @lazy
    def _ellipsoid(self) -> tuple[Structure, Array]:
        shape = self.fitted._ellipsoid[0] if isinstance(self.fitted, Calibration) else self.fitted
        return shape, distance_from_center(shape, self.residuals.T[None])[0]

    def _standardise(self, sizes: Array, contrasts: Array | None) -> tuple[Array, Array]:
        if isinstance(self.fitted, Calibration):
            scale = root_mean_square(
                self.fitted.residuals if contrasts is None else self.fitted.residuals @ contrasts.T
            )
        else:
            scale = standard_deviations(self.fitted, contrasts)[0]
        return scale, np.where((scale == 0) & (sizes > 0), np.inf, sizes * reciprocal(scale))
