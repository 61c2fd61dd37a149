"""A fitted inverse regression: its parameters, and the paper's prediction region."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._data.dataset import Dataset, in_cached_runs
from ..._lazy import lazy
from ..._linalg.band import band_covariances, dense_covariances
from ..._linalg.dense import center_rows, column_dots, reciprocal, squared_norms
from ..._linalg.diagonal import Diagonals
from ..._linalg.entries import add_outer, from_dense
from ..._linalg.low_rank import LowRankUpdate
from ..._linalg.operator import Operators
from ..._linalg.projection import project_with_squares
from ..._linalg.structure import Structure
from ..._typing import Array
from ..base import ErrorModel
from ..fitted_map import FittedMap
from ..predictive import PredictiveLaw
from .regression import ForwardModel, TargetRegression


@dataclass(frozen=True, eq=False)
class InverseModel(ErrorModel):
    """A stack of fits. The fields have divisor N, and the methods the paper's N - 1."""

    regression: TargetRegression
    noise: Structure
    forward: ForwardModel
    mean: Array  # (m, D + L)

    @property
    def _inflation(self) -> Array:
        """N / (N - 1), (m, 1, 1)."""
        return (self.regression.n_rows / self.regression.degrees)[:, None, None]

    def noise_covariance(self) -> Structure:
        """Σ."""
        scale = np.broadcast_to(np.sqrt(self._inflation[:, 0]), self.noise.shape)
        return self.noise.scaled(scale.copy())

    def feature_covariance(self) -> Structure:
        """Γ* = Σ + A Γ Aᵀ."""
        loadings = self.regression.slopes.mT * np.sqrt(self._inflation)
        return LowRankUpdate(self.noise_covariance(), loadings)

    def residual_covariance(self) -> Array:
        """Σ*, (m, L, L)."""
        return self._inflation * self.forward.residual()

    @lazy
    def residual(self) -> Structure:
        return dense_covariances(self.residual_covariance())

    def _project(self, data: Dataset) -> tuple[Array, Array]:
        """AᵀΣ⁻¹x (1, L, n) and xᵀΣ⁻¹x (1, n) of centred rows, for a stack of one."""
        n_targets = self.regression.root.shape[1]
        read = partial(self._project_rows, self.mean[:, :-n_targets])
        sums = np.asarray(data.transform(read, n_targets + 1)).T[None]
        return sums[:, :-1], sums[:, -1]

    def _project_rows(self, mean: Array, rows: Array) -> Array:
        def lengths(run: Array) -> Array:
            return self.noise.mahalanobis(center_rows(run.T[None], mean))[0]

        # The kernel's own squares are replaced, since they are for diagonal noise.
        zeros = np.zeros(mean.shape[1])
        sums = project_with_squares(rows, mean[0], self.forward.weights[0], zeros)
        sums[:, -1] = in_cached_runs(lengths, rows)
        return sums

    def _misfit(self, projections: Array, squares: Array) -> Array:
        """rᵀΣ⁻¹r for r = x - A m, from AᵀΣ⁻¹x (m, L, t) and xᵀΣ⁻¹x (m, t)."""
        # With S = (I + M)⁻¹, the part that m explains has the form 2 S - S M S.
        posterior = self.forward.posterior
        form = posterior + posterior @ posterior
        return np.maximum(squares - column_dots(projections, form @ projections), 0)

    def predictive_law(self, data: Dataset, fitted: FittedMap) -> PredictiveLaw:
        """The paper's: Gaussian with covariance Ω + Σ*, which depends on the row."""
        projections, squares = self._project(data)
        forward = self.forward
        gain = forward.root[0] @ forward.posterior[0]
        n_targets = len(gain)
        slope_variance = 1 / self.regression.degrees.item()

        # Ω + Σ* is a combination of three fixed matrices, and a term of rank one.
        terms = [
            self.residual_covariance()[0],
            slope_variance * gain @ gain.T,
            slope_variance * gain @ forward.signal[0] @ gain.T,
        ]
        white = forward.posterior @ projections
        factors = np.ones((data.n_rows, 3))
        factors[:, 1] = self._misfit(projections, squares)
        factors[:, 2] = squared_norms(white)
        bands = factors @ from_dense(np.array(terms), n_targets).reshape(3, -1)
        bands = bands.reshape(-1, n_targets, n_targets)
        # For whitened targets A* r = Σ* m, so both cross terms are Σ* m mᵀ Σ*.
        pulled = white[0].T @ gain.T
        bands = add_outer(bands, 1, pulled[:, None], -2 * slope_variance)

        if np.array_equal(fitted.operator.corner, forward.coef()):
            # The projections already hold the predictions, which saves a pass.
            at_mean = fitted.apply(self.mean[:, :-n_targets])
            centers = projections[0].T @ gain.T + at_mean
        else:
            centers = np.asarray(fitted.predict(data))  # debiasing has moved them
        rank = int(self.regression.rank[0])
        return PredictiveLaw(centers, band_covariances(bands), dimension=rank)


@dataclass(frozen=True, eq=False)
class DiagonalInverseModel(InverseModel):
    """The paper's model, for which inference and debiasing have closed forms."""

    noise: Diagonals

    def _project_rows(self, mean: Array, rows: Array) -> Array:
        weights = self.forward.weights[0]
        return project_with_squares(rows, mean[0], weights, self.noise.precision[0])

    def debiased_operator(self) -> Operators:
        """The operator once the slopes' own noise is taken out of AᵀΣ⁻¹A."""
        regression = self.regression
        regression.require_degrees(3)
        degrees = regression.degrees[:, None]
        # The mean of Σ / Σ̂.
        excess = degrees / (degrees - regression.rank[:, None] - 2)
        estimated, vectors = np.linalg.eigh(self.forward.signal)
        true = np.maximum(estimated - excess * self.noise.rank[:, None] / degrees, 0)
        gains = true * reciprocal(true**2 + excess * estimated)
        gain = regression.root @ (vectors * gains[:, None] @ vectors.mT)
        return Operators(gain.shape[1], gain @ self.forward.weights)
