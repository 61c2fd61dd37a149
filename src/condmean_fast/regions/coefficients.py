"""Confidence intervals and regions for the forward coefficients A* of a diagonal inverse regression.

In standard coordinates S⁻¹ δA* has columns E_j + F A*_j. The E_j are independent, with covariance v I + τ a_j a_jᵀ,
and F is one symmetric L × L matrix. So the covariance Θ is block-diagonal plus a term of rank L (L + 1). Here v is the
variance of a slope, and τ that of a diagonal entry of Σ̂ or Γ̂, which the paper takes to be zero.
"""

import warnings

import numpy as np
from scipy.special import chdtri, ndtri

from .._lazy import lazy
from .._memory import BATCH_BYTES, slices
from .._typing import Array, ArrayLike
from .._validation import as_floats
from .calibration import quantile
from .standard_fit import StandardFit, pair_covariance, positive_part, signal_covariance, wishart_roots

# The work grows as D L⁵, and the bootstrap repeats it.
MAX_TARGETS = 20
_N_BOOTSTRAP = 200


class _Variation:
    """Θ for a stack of standardised slopes (m, D, L)."""

    def __init__(self, slopes: Array, v: float, tau: float) -> None:
        m, d, rank = slopes.shape
        if rank > MAX_TARGETS:
            raise ValueError(f"Inference on A* takes at most {MAX_TARGETS} targets, not {rank}. Fit fewer at a time.")
        self.slopes, self.v, self.tau = slopes, v, tau
        eye = np.eye(rank)
        self.precision = eye + slopes.mT @ slopes
        self.forward = slopes @ np.linalg.inv(self.precision)
        self.shared = signal_covariance(slopes, v, tau) + tau / 2 * pair_covariance(eye, eye)  # of F
        self.parts = slices(d, BATCH_BYTES // (64 * m * rank**2 * (rank + 1)))

    def links(self, part: slice) -> tuple[Array, Array]:
        """For some features, how F enters their column, and the covariance of their E with F: (m, d, L, P) each."""
        slopes, rank = self.slopes[:, part], self.slopes.shape[2]
        a, b = np.tril_indices(rank)
        eye = np.eye(rank)

        def symmetric(vectors: Array) -> Array:
            return eye[:, a] * vectors[:, :, None, b] + eye[:, b] * vectors[:, :, None, a]

        products = (slopes[:, :, a] * slopes[:, :, b])[:, :, None]
        entry = symmetric(self.forward[:, part]) / (1 + (a == b))
        return entry, -self.v * symmetric(slopes) - self.tau * slopes[..., None] * products

    def statistic(self, coef: Array) -> Array:
        """vec(Δ)ᵀ Θ⁻¹ vec(Δ) for standardised coefficients (m, D, L), by Woodbury's identity."""
        gaps, size = self.slopes - coef @ self.precision, 2 * self.shared.shape[1]
        gram = np.zeros((len(gaps), size + 1, size + 1))
        for part in self.parts:
            slopes = self.slopes[:, part]
            columns = np.concatenate([*self.links(part), gaps[:, part, :, None]], axis=3)
            along = np.einsum("mdl,mdlp->mdp", slopes, columns)
            along *= np.sqrt(self.tau / (self.v + self.tau * np.sum(slopes**2, axis=2)))[:, :, None]
            flat = columns.reshape(len(gaps), -1, size + 1)
            gram += (flat.mT @ flat - along.mT @ along) / self.v
        core, half = gram[:, :-1, :-1].copy(), size // 2
        core += np.eye(size, k=half) + np.eye(size, k=-half)
        core[:, half:, half:] -= self.shared
        return gram[:, -1, -1] - (gram[:, -1:, :-1] @ np.linalg.solve(core, gram[:, :-1, -1:]))[:, 0, 0]

    def variances(self, outer: Array) -> Array:
        """Of the entries of outer @ S⁻¹ δA*, (outputs, D), for a stack of one."""
        variances = self.v * np.sum(outer**2, axis=1) + self.tau * (self.slopes[0] @ outer.T) ** 2
        for part in self.parts:
            entry, link = (outer @ matrix[0] for matrix in self.links(part))
            variances[part] += np.sum(entry * (2 * link + entry @ self.shared[0]), axis=2)
        return np.maximum(variances, 0).T


def coefficient_interval(fit: StandardFit, level: float, plugin: bool) -> tuple[Array, Array]:
    """The paper's intervals, or ones about an estimate without the bias of M̂ that carry every source of variation."""
    v, eye = 1 / fit.degrees, np.eye(fit.rank)
    if plugin:
        variation = _Variation(fit.slopes[None], v, 0)
        outer = fit.root @ np.linalg.inv(eye + fit.signal)
    else:
        variation = _Variation(fit.slopes[None], v * fit.excess, 2 / (fit.degrees - fit.rank - 4))
        outer = fit.root @ np.linalg.inv(eye + positive_part(fit.unbiased_signal)) / fit.excess
    center = fit.to_features(outer @ fit.slopes.T)
    half_widths = fit.to_features(ndtri((1 + level) / 2) * np.sqrt(variation.variances(outer)))
    return center - half_widths, center + half_widths


class CoefficientRegion:
    """A confidence ellipsoid for all of A*, from `InverseRegression.coef_region`.

    Attributes
    ----------
    center : array of shape (L, D)
        The estimate of A*.
    level : float
        The nominal coverage.
    """

    def __init__(self, fit: StandardFit, center: Array, level: float, plugin: bool, seed: int) -> None:
        self.center, self.level = center, level
        self._fit, self._plugin, self._seed = fit, plugin, seed
        if not plugin:
            self._variation = _Variation(fit.slopes[None], 1 / fit.degrees, 2 / fit.degrees)
            return
        signal, self._axes = np.linalg.eigh(fit.signal)
        self._explained = signal / (1 + signal)
        self._pivots = 1 - self._explained - self._explained[:, None]
        if np.abs(self._pivots).min() < 0.05:
            warnings.warn(
                "The paper's covariance of A* is nearly singular, because two canonical R² (or one, twice) sum to "
                "about 1. Use method='calibrated'.",
                stacklevel=2,
            )

    def statistic(self, coef: ArrayLike) -> float:
        """The squared Mahalanobis distance of `coef` (L, D) from the centre. Constant features are left out."""
        fit, given = self._fit, as_floats("coef", coef)
        if np.atleast_2d(given).shape != np.atleast_2d(self.center).shape:
            raise ValueError(f"`coef` must have shape {self.center.shape}, but has shape {given.shape}.")
        scaled = np.atleast_2d(given)[:, fit.live] * fit.noise_scale
        standard = fit.whitener @ scaled
        off_span = np.abs(fit.root @ standard - scaled)
        if (off_span > 1e-4 * np.linalg.norm(fit.root, axis=1, keepdims=True) * np.abs(standard).max()).any():
            return np.inf
        if not self._plugin:
            return float(self._variation.statistic(standard.T[None])[0])
        # Along the eigenvectors of M the equation for the error h of the slopes separates.
        slopes, residual = fit.slopes @ self._axes, 1 - self._explained
        gaps = slopes.T - self._axes.T @ standard / residual[:, None]
        cross = gaps @ slopes
        errors = gaps + (cross + cross.T) / self._pivots @ (slopes * residual).T
        return float(fit.degrees * np.sum(errors**2))

    @lazy
    def threshold(self) -> float:
        """The greatest statistic inside the region: a χ² quantile, or that of a parametric bootstrap."""
        fit = self._fit
        if self._plugin:
            return float(chdtri(fit.slopes.size, 1 - self.level))
        rng, n_draws = np.random.default_rng(self._seed), max(_N_BOOTSTRAP, round(10 / (1 - self.level)))
        values, axes = np.linalg.eigh(fit.signal)
        unbiased = np.maximum(np.diag(axes.T @ fit.unbiased_signal @ axes), 0)
        true_slopes = fit.slopes @ axes * np.sqrt(unbiased / np.maximum(values, 1e-300))
        statistics = []
        for part in slices(n_draws, BATCH_BYTES // (64 * fit.slopes.size * fit.rank * (fit.rank + 1))):
            size = part.stop - part.start
            roots = wishart_roots(rng, fit.degrees, fit.rank, size) / np.sqrt(fit.degrees)
            noise = np.sqrt(rng.chisquare(fit.degrees - fit.rank, (size, fit.n_features, 1)) / fit.degrees)
            slopes = (true_slopes @ roots + rng.normal(0, fit.degrees**-0.5, (size, *fit.slopes.shape))) / noise
            truth = true_slopes / (1 + unbiased) @ np.linalg.inv(roots).mT * noise
            statistics.append(_Variation(slopes, 1 / fit.degrees, 2 / fit.degrees).statistic(truth))
        return float(quantile(np.concatenate(statistics), self.level, round_up=False))

    def contains(self, coef: ArrayLike) -> bool:
        """Whether `coef` (L, D) is in the region."""
        return self.statistic(coef) <= self.threshold
