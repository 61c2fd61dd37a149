"""Inverse regression (Devijver and Perthame): regress the features on the targets, then invert the map.

Targets are whitened first, y = root u with cov(u) = I. That reduces collinear targets to their span, since the
directions that do not vary get zero slopes.
"""

from dataclasses import dataclass

import numpy as np

from .._kernels import kernels
from .._typing import Array
from .._validation import TooFewRows
from ..linalg.band import Identities, dense_covariances
from ..linalg.entries import add_outer
from ..linalg.operator import Operators
from ..linalg.structure import Law, Scaled, column_dots, reciprocal
from ..moments.moments import Moments, Reach
from ..moments.projection import over_rows, project_centered
from ..moments.table import Table
from .model import Model
from .regularisers import Diagonal, Regulariser

# Noise variances get this share of the feature's variance, so that a noise-free feature has a finite weight.
_NUGGET = 1e-13


@dataclass(frozen=True)
class TargetRegression:
    """The least-squares fits of D features on L whitened targets, for a stack of m samples."""

    root: Array  # (m, L, L)
    whitener: Array  # (m, L, L), the pseudo-inverse of `root`
    slopes: Array  # (m, L, D)
    count: Array  # (m,)
    degrees: Array  # (m,), the count less one for the mean

    @property
    def rank(self) -> Array:
        return self.whitener.any(axis=2).sum(axis=1)


def whitening(covariance: Array, variance: Array) -> tuple[Array, Array]:
    """A square root (m, L, L) of each covariance, and its pseudo-inverse, whatever the variables' units."""
    scale = np.sqrt(variance)
    inverse = reciprocal(scale)
    values, vectors = np.linalg.eigh(covariance * inverse[:, :, None] * inverse[:, None])
    spread = np.sqrt(values * (values > 1e-11))
    return scale[:, :, None] * vectors * spread[:, None], vectors.mT * reciprocal(spread)[:, :, None] * inverse[:, None]


def regress_on_targets(moments: Moments) -> tuple[TargetRegression, Moments]:
    """The fits, and the moments of their residuals."""

    def make() -> tuple[TargetRegression, Moments]:
        d = moments.mean.shape[1] - moments.border.shape[1]
        root, whitener = whitening(moments.border[:, :, d:], moments.variance[:, d:])
        variance = moments.variance[:, :d]
        slopes = whitener @ moments.border[:, :, :d]
        if not variance.all():
            slopes *= (variance > 0)[:, None]
        noise = np.maximum(variance - column_dots(slopes, slopes), 0) + _NUGGET * variance
        band = noise[:, :, None]
        if moments.band.shape[2] > 1:
            band = add_outer(np.ascontiguousarray(moments.band[:, :d, :d]), 1, slopes, -1)
            band[:, :, 0] = noise
        rows = None if moments.rows is None else moments.rows[:, :, :d] - moments.rows[:, :, d:] @ whitener.mT @ slopes
        regression = TargetRegression(root, whitener, slopes, moments.count, moments.count - moments.centered)
        return regression, Moments.of_band(band, moments.count, rows)

    return moments.shared("targets", None, make)


class InverseLaw(Law):
    """The forward model. Covariances here have divisor n, and `inflation` takes them to the paper's N - 1."""

    def __init__(self, regression: TargetRegression, noise: Scaled, shrinkage_removed: bool = False) -> None:
        self.regression, self.noise = regression, noise
        self.weights = noise.solve(regression.slopes.mT).mT  # AᵀΣ⁻¹
        signal = self.weights @ regression.slopes.mT
        self.signal = (signal + signal.mT) / 2  # AᵀΣ⁻¹A
        self.posterior = np.linalg.inv(np.eye(signal.shape[1]) + self.signal)  # Σ* of the whitened targets
        self.inflation = (regression.count / regression.degrees)[:, None, None]
        gain, spread = self._unshrunk() if shrinkage_removed else (self.posterior, self.posterior)
        root = regression.root
        # A closure over `self` would be a cycle, which keeps every candidate's noise in memory until a collection.
        residual = self.inflation * root @ spread @ root.mT
        super().__init__(
            Operators(signal.shape[1], root @ gain @ self.weights),
            lambda: dense_covariances(residual),
        )

    def _unshrunk(self) -> tuple[Array, Array]:
        """The gain and residual covariance once the slopes' own noise is taken out of AᵀΣ⁻¹A."""
        degrees = self.regression.degrees[:, None]
        excess = degrees / (degrees - self.regression.rank[:, None] - 2)  # the mean of Σ / Σ̂
        estimated, vectors = np.linalg.eigh(self.signal)
        true = np.maximum(estimated - excess * self.noise.rank[:, None] / degrees, 0)
        gain = true * reciprocal(true**2 + excess * estimated)
        return vectors * gain[:, None] @ vectors.mT, vectors * (1 - gain * true)[:, None] @ vectors.mT

    def project(self, table: Table, mean: Array) -> tuple[Array, Array]:
        """AᵀΣ⁻¹x (1, L, t) and xᵀΣ⁻¹x (1, t) for the table's rows less `mean`, for a stack of one."""

        def on_rows(rows: Array) -> Array:
            if isinstance(self.noise.inner, Identities):
                return project_centered(rows, mean, self.weights[0], self.noise.inverse_scale[0] ** 2)
            with np.errstate(invalid="ignore", over="ignore"):
                columns = np.subtract(rows.T, mean[:, None], order="C")
                return np.column_stack([(self.weights[0] @ columns).T, self.noise.mahalanobis(columns[None])[0]])

        if table.in_memory and isinstance(self.noise.inner, Identities):
            sums = on_rows(table.blocks[0])
        else:
            sums = np.concatenate(list(table.map_rows(lambda rows: on_rows(rows[0]), np.arange(table.n_rows)[None])))
        if not np.isfinite(sums).all():
            table.explain_failure()
        return sums.T[None, :-1], sums.T[None, -1]

    def misfit(self, projections: Array, squared_norms: Array) -> Array:
        """rᵀΣ⁻¹r for r = x - A m, from AᵀΣ⁻¹x (m, L, t) and xᵀΣ⁻¹x (m, t)."""
        return _misfit(self.signal, self.posterior @ projections, projections, squared_norms)

    def distance(self, columns: Array, errors: Array) -> Array:
        features = columns[:, : -self.operator.n_outputs]
        return self.misfit(self.weights @ features, self.noise.mahalanobis(features))

    def region_covariances(self, projections: Array, squared_norms: Array) -> Array:
        """The paper's Ω + Σ* for each of t rows, (t, L, L), for a stack of one."""
        root, posterior, signal = self.regression.root[0], self.posterior[0], self.signal[0]
        v = 1 / self.regression.count[0]
        # For whitened targets A* r = Σ* m, so both cross terms are Σ* m mᵀ Σ*.
        centers = (posterior @ projections[0]).T
        misfit, leverage = self.misfit(projections, squared_norms)[0], np.sum(centers**2, axis=1)
        outer = root @ posterior
        pulled = centers @ outer.T
        omega = (
            misfit[:, None, None] * (outer @ outer.T)
            + leverage[:, None, None] * (outer @ signal @ outer.T)
            - 2 * pulled[:, :, None] * pulled[:, None]
        )
        return self.inflation[0] * (outer @ root.T + v * omega)


def _misfit(signal: Array, centers: Array, projections: Array, squared_norms: Array) -> Array:
    return np.maximum(squared_norms + column_dots(centers, signal @ centers - 2 * projections), 0)


@dataclass(frozen=True)
class Inverse(Model):
    noise: Regulariser
    n_responses: int
    shrinkage_removed: bool = False  # by the closed form for diagonal noise

    @property
    def reach(self) -> Reach:
        return self.noise.reach | Reach(n_targets=self.n_responses)

    def law(self, moments: Moments) -> InverseLaw:
        regression, residuals = regress_on_targets(moments)
        needed = regression.rank + moments.centered + (3 if self.shrinkage_removed else 1)
        if (moments.count < needed).any():
            raise TooFewRows(
                f"Inverse regression on {regression.rank.max()} independent targets needs at least {needed.max()} "
                f"training rows, but has {moments.count.min():g} (n_samples, less those that `cv` holds out). "
                "Pass more rows or fewer targets."
            )
        return InverseLaw(regression, self.noise(residuals), self.shrinkage_removed)

    def leave_one_out(self, table: Table, whole: Moments) -> tuple[Array, Array] | None:
        if not isinstance(self.noise, Diagonal):
            return None
        regression, residuals = regress_on_targets(whole)
        features, targets = table.blocks
        n, d = features.shape
        white = (targets - whole.mean[0, d:]) @ regression.whitener[0].T
        kept = 1 - (whole.centered + np.sum(white**2, axis=1)) / n
        if kept.min() < 1e-8 or n < regression.rank[0] + whole.centered + 2:
            return None  # some row alone spans a direction of the targets, or the folds leave no residual

        size = self.n_responses + 1
        sums = np.zeros((n, size * (size + 1) // 2))
        source, pairs = kernels.Rows((features,), whole.mean[0]), np.hstack([white, white / n])
        arguments = (source, regression.slopes[0], n * residuals.variance[0], pairs, 1 / kept)
        over_rows(lambda start, stop: kernels.leave_one_out_sums(*arguments, start, stop, sums), features.shape)
        grams = np.empty((n, size, size))
        lower, upper = np.tril_indices(size)
        grams[:, lower, upper] = grams[:, upper, lower] = (n - 1) * sums

        # Without row i the mean moves away from it, which stretches its centred values.
        stretch = n / (n - 1) if whole.centered else 1
        signal, projections = grams[:, :-1, :-1], stretch * grams[:, :-1, -1:]
        target_covariance = (n * np.eye(size - 1) - stretch * white[:, :, None] * white[:, None]) / (n - 1)
        centers = np.linalg.solve(np.linalg.inv(target_covariance) + signal, projections)
        errors = (stretch * white - centers[:, :, 0]) @ regression.root[0].T
        return errors, _misfit(signal, centers, projections, stretch**2 * grams[:, -1:, -1])[:, 0]
