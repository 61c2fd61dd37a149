"""Maps from sample moments to positive definite, structured covariances."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._typing import Array, Taper
from ..linalg.autoregression import Autoregressions
from ..linalg.band import Bands, Diagonals
from ..linalg.dense import gathered
from ..linalg.entries import add_outer, flat_weights, reweigh, taper_weights
from ..linalg.low_rank import LowRankUpdate
from ..linalg.ridge import Ridges
from ..linalg.structure import Scaled, Structure
from ..moments.moments import Moments, Reach


class Regulariser(ABC):
    @property
    @abstractmethod
    def reach(self) -> Reach: ...

    @abstractmethod
    def __call__(self, moments: Moments) -> Scaled: ...


@dataclass(frozen=True, kw_only=True)
class Standardizable(Regulariser):
    """A regulariser that acts on the correlation matrix, or else in the data's units."""

    standardize: bool = True

    @abstractmethod
    def _structure(self, moments: Moments) -> tuple[Structure, Array | float]:
        """The structured matrices, and what was added to their diagonals."""

    def __call__(self, moments: Moments) -> Scaled:
        return self.with_shift(moments)[0]

    def with_shift(self, moments: Moments) -> tuple[Scaled, Array | float]:
        """The covariances, and what was added to their diagonals."""
        rescaled, scale = moments.rescaled(self.standardize)
        structure, shift = self._structure(rescaled)
        # Dividing by 1 + shift keeps the sample's variances.
        return Scaled(structure, scale, 1 + shift if self.standardize else None), shift


@dataclass(frozen=True)
class Tapering(Standardizable):
    """Keep the leading principal components, taper the rest, and lift its least eigenvalue to `eps`."""

    k: int
    eps: float
    n_factors: int = 0
    taper: Taper | None = "trapezoid"  # None keeps lags up to k whole

    @property
    def reach(self) -> Reach:
        return Reach(self.k - (self.taper is not None), gram=self.n_factors > 0)

    def tapered(self, moments: Moments) -> Bands:
        """The band before its adjustment."""

        def make() -> Bands:
            band = self._factors(moments)[1] if self.n_factors else moments.band
            if self.taper is None:
                return Bands(reweigh(band, flat_weights(min(self.k + 1, band.shape[2]))))
            return Bands(reweigh(band, taper_weights(self.taper, self.k, band.shape[2])))

        return moments.shared("tapered", (self.k, self.n_factors, self.taper), make)

    def _factors(self, moments: Moments) -> tuple[Array, Array]:
        """The loadings (m, p, r) and the band that they leave."""

        def make() -> tuple[Array, Array]:
            loadings = moments.gram.loadings(self.n_factors)
            return gathered(loadings.mT), add_outer(moments.band, 1, loadings, -1)

        return moments.shared("factors", self.n_factors, make)

    def _structure(self, moments: Moments) -> tuple[Structure, Array]:
        band = self.tapered(moments).adjusted(self.eps)
        return LowRankUpdate(band, self._factors(moments)[0]) if self.n_factors else band, band.shift


@dataclass(frozen=True)
class PrecisionBanding(Standardizable):
    """Regress each variable on the k before it (Bickel and Levina)."""

    k: int
    ridge: float

    @property
    def reach(self) -> Reach:
        return Reach(self.k)

    def _structure(self, moments: Moments) -> tuple[Structure, float]:
        return Autoregressions.matching(moments.band, min(self.k + 1, moments.band.shape[2]), self.ridge), self.ridge


@dataclass(frozen=True)
class DualMLE(Standardizable):
    """The k-banded matrix whose inverse equals (S + ridge I)⁻¹ on the band (Kauermann)."""

    k: int
    ridge: float
    in_grid: bool = False  # whether other ridges are tried on the same moments

    @property
    def reach(self) -> Reach:
        return Reach(self.k, gram=True)

    def _structure(self, moments: Moments) -> tuple[Structure, float]:
        precision = moments.shared("precision", self.ridge, lambda: self._precision_band(moments))
        return Autoregressions.matching(precision, min(self.k + 1, precision.shape[2])).precision, self.ridge

    def _precision_band(self, moments: Moments) -> Array:
        gram, identity = moments.gram, np.zeros((1, *moments.band.shape[1:]))
        if self.ridge == 0 and (gram.is_wide or (gram.values[:, -1] <= 1e-12 * gram.values[:, 0]).any()):
            raise np.linalg.LinAlgError("`ridge` is 0, but the sample covariance is singular. Pass a positive `ridge`.")
        basis, weights, _ = gram.inverse(self.ridge, self.in_grid)
        root = gathered(basis, scales=np.sqrt(weights))
        if not gram.is_wide:
            return add_outer(identity, 0, root, 1)
        identity[:, :, 0] = 1
        return add_outer(identity, 1 / self.ridge, root @ gram.rows, -1 / self.ridge)


@dataclass(frozen=True)
class Ridge(Standardizable):
    """S + ridge I."""

    ridge: float
    in_grid: bool = False  # whether other ridges are tried on the same moments

    @property
    def reach(self) -> Reach:
        return Reach(gram=True)

    def _structure(self, moments: Moments) -> tuple[Structure, float]:
        return Ridges(moments.gram, self.ridge, self.in_grid), self.ridge


@dataclass(frozen=True)
class Diagonal(Regulariser):
    """The variances alone."""

    @property
    def reach(self) -> Reach:
        return Reach()

    def __call__(self, moments: Moments) -> Scaled:
        return Diagonals(moments.variance)
