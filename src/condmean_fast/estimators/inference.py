"""Confidence intervals, regions and sampling laws for the parameters of inverse regression."""

import numpy as np

from .._typing import Array, ArrayLike, Seed
from .._validation import as_generator, as_level, check_choice
from ..linalg.band import Diagonals
from ..models.inverse import InverseLaw
from ..regions import covariance_laws
from ..regions.coefficients import CoefficientRegion, coefficient_interval
from ..regions.standard_fit import StandardFit
from .regressor import Regressor


class Inference(Regressor):
    random_state: Seed
    _law: InverseLaw
    _forward: Array  # (1, L, D)

    @property
    def forward_coef_(self) -> Array:
        """A*, shape (L, D)."""
        self._check_fitted()
        return self._like_coef(self._forward[0]).copy()

    def _standard_fit(self, method: str) -> StandardFit:
        self._require_single(f"`{method}`")
        if not isinstance(self._law.noise, Diagonals):
            raise ValueError(f"`{method}` is derived for diagonal noise. Refit with noise='diagonal'.")
        return StandardFit(self._law)

    def coef_interval(self, level: float = 0.95, method: str = "calibrated") -> tuple[Array, Array]:
        """Confidence intervals (lower, upper) for each entry of A* (L, D), in O(D L³). Needs diagonal noise.

        "plugin" is the paper's, which takes Σ and Γ as known. "calibrated" also carries their variation, and is
        centred on an estimate without the shrinkage of `forward_coef_`.
        """
        check_choice("method", method, ("calibrated", "plugin"))
        lower, upper = coefficient_interval(self._standard_fit("coef_interval"), as_level(level), method == "plugin")
        return self._like_coef(lower), self._like_coef(upper)

    def coef_region(self, level: float = 0.95, method: str = "calibrated") -> CoefficientRegion:
        """A joint confidence region for A* (L, D). Needs diagonal noise.

        "plugin" is the paper's, in O(D L²). "calibrated" also carries the variation of Σ and Γ, and takes its radius
        from 1,000 simulated fits, each O(D L⁴ + L⁶).
        """
        check_choice("method", method, ("calibrated", "plugin"))
        fit, seed = self._standard_fit("coef_region"), int(as_generator(self.random_state).integers(2**63))
        return CoefficientRegion(fit, self.forward_coef_, as_level(level), method == "plugin", seed)

    def residual_covariance_law(self) -> covariance_laws.CovarianceLaw:
        """The exact law of the estimate of Σ* (L, L), with `rvs`, `mean` and `quantile`. A draw costs O(L³)."""
        return covariance_laws.ResidualCovarianceLaw(self._standard_fit("residual_covariance_law"))

    def feature_covariance_law(self, features: ArrayLike = None) -> covariance_laws.FeatureCovarianceLaw:
        """The exact law of the estimate of Γ* on f `features` (default: all). A draw costs O(f² L)."""
        fit = self._standard_fit("feature_covariance_law")
        return covariance_laws.FeatureCovarianceLaw(fit, self._feature_indices(features))

    def residual_covariance_interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Confidence intervals (lower, upper) for each entry of Σ* (L, L), in O(D L⁴). Needs diagonal noise."""
        fit = self._standard_fit("residual_covariance_interval")
        return covariance_laws.residual_covariance_interval(fit, as_level(level), as_generator(self.random_state))

    def feature_covariance_interval(self, level: float = 0.95, features: ArrayLike = None) -> tuple[Array, Array]:
        """Confidence intervals (lower, upper) for Γ* on f `features` (default: all), shape (f, f), in O(f² L)."""
        return self.feature_covariance_law(features).confidence_interval(as_level(level))

    def _feature_indices(self, features: ArrayLike) -> Array:
        every = np.arange(self.n_features_in_)
        try:
            chosen = (
                every if features is None else every[features if isinstance(features, slice) else np.asarray(features)]
            )
        except IndexError as error:
            raise ValueError(f"`features` must be column numbers below {len(every)}: {error}.") from error
        if chosen.ndim > 1 or not 0 < chosen.size == len(np.unique(chosen)):
            raise ValueError("`features` must list at least one column, and each only once.")
        return np.atleast_1d(chosen)
