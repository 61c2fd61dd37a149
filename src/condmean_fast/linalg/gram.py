"""Stacks of sample covariances S, and what ridges and principal components need of them."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels import kernels
from .._lazy import lazy
from .._parallel import without_blas_threads
from .._typing import Array
from .dense import LARGE_ORDER, whitening

# Measured: this many components take as long as all at order 60, and a third as long from order 1,000.
_FEW_COMPONENTS = 12


class RidgeInverse(NamedTuple):
    """(G + ridge I)⁻¹ = basisᵀ diag(weights) basis, for the smaller Gram matrix G of order r."""

    basis: Array  # (m, r, r)
    weights: Array  # (m, r)
    logdet: Array  # (m,), of G + ridge I


class Gram:
    """S = RᵀR, from the rows R (m, n, p) or as the matrix (m, p, p). The work is on the smaller order."""

    def __init__(self, source: Array, *, is_matrix: bool = False) -> None:
        self.rows: Any = None if is_matrix else source
        if is_matrix:
            self.smaller = source
        self.shape = (len(source), source.shape[2])
        self.is_wide = source.shape[1] < source.shape[2]
        self._heads: dict[int, Gram] = {}
        self.regressions: dict[int, Any] = {}  # by the number of covariates, for all ridges to share

    @lazy
    def smaller(self) -> Array:
        """R Rᵀ if that is smaller than S, else S."""
        return self.rows @ self.rows.mT if self.is_wide else self.rows.mT @ self.rows

    @lazy
    def _eigen(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self.smaller)
        return np.maximum(values[:, ::-1], 0), np.ascontiguousarray(vectors.mT[:, ::-1])

    @property
    def values(self) -> Array:
        """The variances of the principal components, largest first, (m, r)."""
        return self._eigen[0]

    @property
    def vectors(self) -> Array:
        """The eigenvectors of `smaller`, as rows in the same order."""
        return self._eigen[1]

    @lazy
    def _leading(self) -> tuple[Array, Array]:
        m, order, _ = self.smaller.shape
        values, vectors = np.empty((m, _FEW_COMPONENTS)), np.empty((m, _FEW_COMPONENTS, order))
        with without_blas_threads(order < LARGE_ORDER):
            found = kernels.leading_components(self.smaller, values, vectors)
        return (values, vectors) if found else self._eigen

    def loadings(self, count: int) -> Array:
        """The leading components as orthogonal rows U (m, count, p). All of them give UᵀU = S."""
        are_few = count <= _FEW_COMPONENTS <= self.smaller.shape[1] // 8
        values, vectors = (part[:, :count] for part in (self._leading if are_few else self._eigen))
        return vectors @ self.rows if self.is_wide else vectors * np.sqrt(values)[:, :, None]

    def squared_scores(self) -> Array:
        """Each row's squared coordinate along each component, (m, n, r)."""
        values, vectors = self._eigen
        return vectors.mT**2 * values[:, None] if self.is_wide else (self.rows @ vectors.mT) ** 2

    def inverse(self, ridge: float, in_grid: bool) -> RidgeInverse:
        """One ridge takes a Cholesky factor. A grid pays for the eigenvectors, a basis that all its ridges share."""
        if not in_grid:
            factors = whitening(self.smaller, self.smaller.diagonal(0, 1, 2) + ridge, least_share=1e-14)
            if factors.rank.min() == self.smaller.shape[1]:
                return RidgeInverse(factors.whitener, np.ones(self.smaller.shape[:2]), factors.logdet)
        loaded = self.values + ridge
        return RidgeInverse(self.vectors, 1 / loaded, np.log(loaded).sum(axis=1))

    def head(self, p0: int) -> "Gram":
        """Of the first p0 variables."""
        if p0 not in self._heads:
            source = self.smaller[:, :p0, :p0] if self.rows is None else self.rows[:, :, :p0]
            self._heads[p0] = Gram(source, is_matrix=self.rows is None)
        return self._heads[p0]
