"""Stacks of sample covariances plus a multiple of the identity, through one decomposition of the rows."""

import numpy as np

from .._lazy import lazy
from .._typing import Array
from .band import Bands
from .low_rank import LowRankUpdate
from .operator import Operators
from .structure import Law


class Spectrum:
    """The principal components of RᵀR for rows R (m, n, p), from the smaller of the two Gram matrices."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        self.is_wide = rows.shape[1] < rows.shape[2]
        self._regressions: dict[int, tuple[Spectrum, Array, Array]] = {}

    @lazy
    def _eigen(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self.rows @ self.rows.mT if self.is_wide else self.rows.mT @ self.rows)
        return np.maximum(values[:, ::-1], 0), np.ascontiguousarray(vectors.mT[:, ::-1])

    @property
    def values(self) -> Array:
        """The variances of the components, largest first, (m, r)."""
        return self._eigen[0]

    @lazy
    def loadings(self) -> Array:
        """Orthogonal rows U (m, r, p) with UᵀU = RᵀR."""
        return self.leading_loadings(self.values.shape[1])

    def leading_loadings(self, count: int) -> Array:
        values, vectors = (part[:, :count] for part in self._eigen)
        return vectors @ self.rows if self.is_wide else vectors * np.sqrt(values)[:, :, None]

    def squared_scores(self) -> Array:
        """Each row's squared coordinate along each component, (m, n, r)."""
        values, vectors = self._eigen
        return vectors.mT**2 * values[:, None] if self.is_wide else (self.rows @ vectors.mT) ** 2

    def regression(self, p0: int) -> tuple["Spectrum", Array, Array]:
        """The spectrum of the first p0 columns, and C and B for which ridge regression is Cᵀ (values + ridge)⁻¹ B."""
        if p0 not in self._regressions:
            head, responses = Spectrum(self.rows[:, :, :p0]), self.rows[:, :, p0:]
            vectors = head._eigen[1]
            if head.is_wide:
                self._regressions[p0] = head, vectors @ responses, head.loadings
            else:
                self._regressions[p0] = head, vectors @ (head.rows.mT @ responses), vectors
        return self._regressions[p0]


class Ridges(LowRankUpdate):
    """m matrices RᵀR + ridge I. Every ridge shares the spectrum of R, which is computed only where needed."""

    def __init__(self, spectrum: Spectrum, ridge: float) -> None:
        self.spectrum, self.ridge = spectrum, ridge

    @lazy
    def loadings(self) -> Array:  # type: ignore[override]
        return self.spectrum.loadings.mT

    @lazy
    def base(self) -> Bands:  # type: ignore[override]
        return Bands(np.full((len(self.spectrum.rows), self.spectrum.rows.shape[2], 1), self.ridge))

    @lazy
    def logdet(self) -> Array:
        order = self.spectrum.rows.shape[2]
        return np.log1p(self.spectrum.values / self.ridge).sum(axis=1) + order * np.log(self.ridge)

    def solve(self, columns: Array) -> Array:
        scores = self.loadings.mT @ columns / (self.spectrum.values + self.ridge)[:, :, None]
        return (columns - self.loadings @ scores) / self.ridge

    def condition(self, p0: int) -> Law:
        head, cross, basis = self.spectrum.regression(p0)
        loaded = (head.values + self.ridge)[:, :, None]

        def residual() -> Ridges:
            # Removing this much of each component leaves rows whose Gram matrix is the Schur complement.
            partial = cross / (loaded + np.sqrt(self.ridge * loaded))
            return Ridges(Spectrum(self.spectrum.rows[:, :, p0:] - head.rows @ basis.mT @ partial), self.ridge)

        return Law(Operators.product((cross / loaded).mT, basis), residual)
