"""Inverse regression (Devijver and Perthame): regress the features on the targets, then invert the map.

Targets are whitened first, y = root u with cov(u) = I. That reduces collinear targets to their span, since the
directions that do not vary get zero slopes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._kernels import kernels
from .._lazy import lazy
from .._parallel import fill_ranges
from .._typing import Array
from .._validation import TooFewRows, is_finite, raise_overflow
from ..linalg.band import Diagonals, dense_covariances
from ..linalg.dense import column_dots, gathered, reciprocal, whitening
from ..linalg.entries import add_outer, from_dense
from ..linalg.operator import Operators
from ..linalg.structure import Law, Scaled, Structure
from ..moments.moments import Moments, Reach
from ..moments.projection import project_centered
from ..moments.table import Table
from .model import LeftOut, Model
from .regularisers import Diagonal, Regulariser

# Noise variances get this share of the feature's variance, so that a noise-free feature has a finite weight.
_NUGGET = 1e-13


class TargetRegression(NamedTuple):
    """The least-squares fits of D features on L whitened targets, for a stack of m samples."""

    root: Array  # (m, L, L)
    whitener: Array  # (m, L, L), the inverse of `root` on its span
    rank: Array  # (m,)
    slopes: Array  # (m, L, D)
    n_rows: Array  # (m,)
    centered: bool

    @property
    def degrees(self) -> Array:
        return self.n_rows - self.centered

    def coef(self) -> Array:
        """A, (m, D, L). Collinear targets share their slopes by the least norm, in standard units."""
        inverse_scale = reciprocal(np.linalg.norm(self.root, axis=2))
        return self.slopes.mT @ (np.linalg.pinv(self.root * inverse_scale[:, :, None]) * inverse_scale[:, None])

    def require_rows(self, spare: int) -> None:
        """Raise unless the residuals have `spare` degrees of freedom."""
        if min((self.n_rows - self.rank).tolist()) < spare + self.centered:
            raise TooFewRows(
                f"Inverse regression on {self.rank.max():g} independent targets needs at least "
                f"{self.rank.max() + spare + self.centered:g} training rows, but has {self.n_rows.min():g} "
                "(n_samples, less those that `cv` holds out). Pass more rows or fewer targets."
            )


def regress_on_targets(moments: Moments) -> tuple[TargetRegression, Moments]:
    """The fits, and the moments of their residuals."""

    def make() -> tuple[TargetRegression, Moments]:
        m, size, p = moments.border.shape
        d = p - size
        root, whitener, rank, _ = whitening(moments.border[:, :, d:], moments.variance[:, d:])
        slopes, noise = np.empty((m, size, d)), np.empty((m, d))
        kernels.regress_on_targets(whitener, moments.border, moments.variance, _NUGGET, slopes, noise)
        band = noise[:, :, None]
        if moments.band.shape[2] > 1:
            band = add_outer(moments.band[:, :d, :d], 1, slopes, -1)
            band[:, :, 0] = noise
        rows = None if moments.rows is None else moments.rows[:, :, :d] - moments.rows[:, :, d:] @ whitener.mT @ slopes
        residuals = Moments.of_band(band, moments.count, rows)
        residuals.variance = noise
        return TargetRegression(root, whitener, rank, slopes, moments.count, moments.centered), residuals

    return moments.shared("targets", None, make)


class ForwardModel:
    """The inversion of x = slopesᵀ u + e and y = root u, for cov(u) = I and cov(e) = Σ = `noise`. Costs O(D L²)."""

    def __init__(self, root: Array, slopes: Array, noise: Structure) -> None:
        self.slopes, self.noise = slopes, noise
        m, size, _ = slopes.shape
        squares, self.coef = np.empty((m, 3, size, size)), np.empty(slopes.shape)  # the second is A*
        weights, precision = (None, noise.precision) if isinstance(noise, Diagonals) else (self.weights, None)
        self.is_finite = kernels.forward_models(root, slopes, weights, precision, squares, self.coef)
        # AᵀΣ⁻¹A and Σ* of the whitened targets, and Σ* itself.
        self.signal, self.posterior, self.residual = squares[:, 0], squares[:, 1], squares[:, 2]

    @lazy
    def weights(self) -> Array:
        """AᵀΣ⁻¹, (m, L, D)."""
        return gathered(self.noise.solve(self.slopes.mT).mT)


class InverseLaw(Law):
    """The forward model's law. Covariances here have divisor n, and `inflation` takes them to the paper's N - 1."""

    def __init__(self, regression: TargetRegression, noise: Scaled) -> None:
        self.regression, self.noise = regression, noise
        self.forward = ForwardModel(regression.root, regression.slopes, noise)
        if not self.forward.is_finite:
            raise_overflow("X")
        self.operator = Operators(regression.root.shape[1], self.forward.coef)

    @lazy
    def inflation(self) -> Array:
        return (self.regression.n_rows / self.regression.degrees)[:, None, None]

    @lazy
    def residual(self) -> Structure:
        return dense_covariances(self.inflation * self.forward.residual)

    def detach(self) -> None:
        """This law never refers to the moments."""

    def unshrunk_operator(self) -> Operators:
        """For diagonal noise, the operator once the slopes' own noise is taken out of AᵀΣ⁻¹A."""
        self.regression.require_rows(3)
        degrees = self.regression.degrees[:, None]
        excess = degrees / (degrees - self.regression.rank[:, None] - 2)  # the mean of Σ / Σ̂
        estimated, vectors = np.linalg.eigh(self.forward.signal)
        true = np.maximum(estimated - excess * self.noise.rank[:, None] / degrees, 0)
        gain = vectors * (true * reciprocal(true**2 + excess * estimated))[:, None] @ vectors.mT
        return Operators(self.operator.n_outputs, self.regression.root @ gain @ self.forward.weights)

    def project(self, table: Table, mean: Array) -> tuple[Array, Array]:
        """AᵀΣ⁻¹x (1, L, t) and xᵀΣ⁻¹x (1, t) for the table's rows less `mean`, for a stack of one."""
        noise, weights = self.noise, self.forward.weights[0]

        def on_rows(rows: Array) -> Array:
            if isinstance(noise, Diagonals):
                return project_centered(rows, mean, weights, noise.precision[0])
            columns = gathered(rows.T[None], mean[None])
            return np.column_stack([(weights @ columns[0]).T, noise.mahalanobis(columns)[0]])

        if not (table.in_memory and isinstance(noise, Diagonals)):
            sums = table.per_row(on_rows)
        elif not is_finite(sums := on_rows(table.blocks[0])):
            table.explain_failure()
        return sums.T[None, :-1], sums.T[None, -1]

    def misfit(self, projections: Array, squared_norms: Array) -> Array:
        """rᵀΣ⁻¹r for r = x - A m, from AᵀΣ⁻¹x (m, L, t) and xᵀΣ⁻¹x (m, t)."""
        return np.maximum(squared_norms - column_dots(projections, self._explaining @ projections), 0)

    @lazy
    def _explaining(self) -> Array:
        """2 S - S M S for S = (I + M)⁻¹."""
        return self.forward.posterior + self.forward.posterior @ self.forward.posterior

    def distance(self, columns: Array, errors: Array) -> Array:
        features = columns[:, : -self.operator.n_outputs]
        return self.misfit(self.forward.weights @ features, self.noise.mahalanobis(features))

    def regions(self, projections: Array, squared_norms: Array) -> tuple[Array, Array]:
        """For a stack of one, each of t rows' centre (t, L) and the band (t, L, L) of the paper's Ω + Σ*."""
        outer, fixed = self._region_terms
        centers = projections[0].T @ outer.T
        white = self.forward.posterior @ projections
        factors = np.ones((len(centers), 3))
        factors[:, 1], factors[:, 2] = self.misfit(projections, squared_norms), column_dots(white, white)
        bands = (factors @ fixed).reshape(len(centers), len(outer), len(outer))
        # For whitened targets A* r = Σ* m, so both cross terms are Σ* m mᵀ Σ*.
        pulled = white.mT @ outer.T
        return centers, add_outer(bands, 1, pulled[0, :, None], -2 / self.regression.degrees.item())

    @lazy
    def _region_terms(self) -> tuple[Array, Array]:
        """The map from projections to centres, and the flattened bands that 1, the misfit and the leverage multiply."""
        outer, v = self.regression.root[0] @ self.forward.posterior[0], 1 / self.regression.degrees.item()
        terms = [self.inflation[0] * self.forward.residual[0], v * outer @ outer.T]
        terms.append(v * outer @ self.forward.signal[0] @ outer.T)
        return outer, from_dense(np.array(terms), len(outer)).reshape(3, -1)


@dataclass(frozen=True)
class Inverse(Model):
    noise: Regulariser
    n_responses: int

    @property
    def reach(self) -> Reach:
        lags, _, gram, rows = self.noise.reach
        return Reach(lags, self.n_responses, gram, rows)

    def law(self, moments: Moments) -> InverseLaw:
        regression, residuals = regress_on_targets(moments)
        regression.require_rows(1)
        return InverseLaw(regression, self.noise(residuals))

    def leave_one_out(self, table: Table, whole: Moments, with_distances: bool) -> LeftOut | None:
        if not isinstance(self.noise, Diagonal):
            return None
        (root, whitener, rank, slopes, *_), residuals = regress_on_targets(whole)
        if table.n_rows < rank[0] + whole.centered + 2:
            return None  # the folds leave no residual
        errors, misfits = np.empty((table.n_rows, self.n_responses)), np.empty(table.n_rows)
        source = kernels.Rows(table.blocks, whole.mean[0])
        kernel = kernels.LeaveOneOut(
            source, whole.centered, root, whitener, slopes, residuals.variance, errors, misfits
        )
        step = max(min(2**21 // table.n_columns, 2**16 // self.n_responses**2), 32)
        return (errors, misfits) if fill_ranges(kernel.fill, table.n_rows, step) else None
