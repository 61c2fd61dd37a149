"""Stacks of sample covariances plus a multiple of the identity."""

import numpy as np

from .._lazy import lazy
from .._typing import Array
from .band import Diagonals
from .dense import gathered
from .gram import Gram, RidgeInverse
from .low_rank import LowRankUpdate
from .operator import Operators
from .structure import Law


class Ridges(LowRankUpdate):
    """m matrices S + ridge I. S is decomposed only where that is needed."""

    def __init__(self, gram: Gram, ridge: float, in_grid: bool = False) -> None:
        self.gram, self.ridge, self.in_grid = gram, ridge, in_grid

    @property
    def shape(self) -> tuple[int, ...]:
        return self.gram.shape

    @lazy
    def loadings(self) -> Array:  # type: ignore[override]
        return (self.gram.rows if self.gram.is_wide else self.gram.loadings(self.shape[1])).mT

    @lazy
    def base(self) -> Diagonals:  # type: ignore[override]
        return Diagonals(np.full(self.shape, self.ridge))

    @lazy
    def _inverse(self) -> RidgeInverse:
        return self.gram.inverse(self.ridge, self.in_grid)

    @lazy
    def logdet(self) -> Array:
        return self._inverse.logdet + (self.shape[1] - self._inverse.basis.shape[1]) * np.log(self.ridge)

    def solve(self, columns: Array) -> Array:
        basis, weights, _ = self._inverse
        if not self.gram.is_wide:
            return basis.mT @ gathered(basis @ columns, scales=weights)
        out = self.loadings @ (basis.mT @ gathered(basis @ (self.loadings.mT @ columns), scales=weights))
        np.subtract(columns, out, out=out)
        out /= self.ridge
        return out

    def condition(self, p0: int) -> Law:
        if p0 not in self.gram.regressions:
            self.gram.regressions[p0] = _Regression(self.gram, p0)
        return self.gram.regressions[p0].law(self.ridge, self.in_grid)


class _Regression:
    """Ridge regressions on the first p0 variables, with what they share. It keeps no reference to `gram`."""

    def __init__(self, gram: Gram, p0: int) -> None:
        self.head = gram.head(p0)
        # The responses' rows, or else their covariances; and the sides that the smaller Gram matrix solves for.
        if gram.rows is None:
            self.responses, self.sides = gram.smaller[:, p0:, p0:], gram.smaller[:, :p0, p0:]
        else:
            self.responses = gram.rows[:, :, p0:]
            self.sides = self.responses if self.head.is_wide else self.head.rows.mT @ self.responses
        self._basis: Array | None = None
        self._loadings: Array | None = None

    def _use(self, basis: Array) -> None:
        if basis is not self._basis:
            self._basis, self._cross, self._loadings = basis, basis @ self.sides, None

    def law(self, ridge: float, in_grid: bool) -> Law:
        head = self.head
        basis, weights, _ = head.inverse(ridge, in_grid)
        self._use(basis)
        cross = self._cross
        left, right = gathered(cross, scales=weights).mT, basis
        # The basis turns each ridge's few responses, or else the covariates once for a whole grid.
        if head.is_wide and cross.shape[2] * (16 if in_grid else 1) < head.shape[1]:
            left, right = left @ basis, head.rows
        elif head.is_wide:
            right = self._loadings = basis @ head.rows if self._loadings is None else self._loadings

        def residual() -> Ridges:
            """Each route gives the Schur complement, less the ridge."""
            if head.is_wide:
                return Ridges(Gram(gathered(cross, scales=np.sqrt(ridge * weights))), ridge)
            if head.rows is None:
                return Ridges(Gram(self.responses - left @ cross, is_matrix=True), ridge)
            slopes = (left @ right).mT
            rows = np.concatenate([self.responses - head.rows @ slopes, np.sqrt(ridge) * slopes], axis=1)
            return Ridges(Gram(rows), ridge)

        return Law(Operators.product(left, right), residual)
