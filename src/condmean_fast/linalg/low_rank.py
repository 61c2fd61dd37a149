"""Stacks of covariances that differ from another structure by a term of low rank."""

import numpy as np

from .._lazy import lazy
from .._typing import Array
from .structure import Law, Structure


class LowRankUpdate(Structure):
    """m matrices B + sign U Uᵀ, for loadings U (m, p, r). Everything follows from Woodbury's identity."""

    sign = 1

    def __init__(self, base: Structure, loadings: Array, sign: int = 1) -> None:
        self.base, self.loadings, self.sign = base, loadings, sign

    @lazy
    def _weights(self) -> Array:
        return self.base.solve(self.loadings)

    @lazy
    def _core(self) -> Array:
        return self._core_of(self.loadings, self._weights)

    def _core_of(self, loadings: Array, weights: Array) -> Array:
        return np.eye(loadings.shape[2]) + self.sign * (loadings.mT @ weights)

    @lazy
    def diagonal(self) -> Array:
        return self.base.diagonal + self.sign * np.einsum("mpr,mpr->mp", self.loadings, self.loadings)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    @lazy
    def logdet(self) -> Array:
        return self.base.logdet + np.linalg.slogdet(self._core)[1]

    def multiply(self, columns: Array) -> Array:
        return self.base.multiply(columns) + self.loadings @ (self.sign * (self.loadings.mT @ columns))

    def solve(self, columns: Array) -> Array:
        scores = np.linalg.solve(self._core, self._weights.mT @ columns)
        return self.base.solve(columns) - self._weights @ (self.sign * scores)

    def colorize(self, columns: Array) -> Array:
        # With x = B^½ z, the map x + sign U (I + core^½)⁻¹ Uᵀ B⁻¹ x has the covariance asked for.
        values, vectors = np.linalg.eigh(self._core)
        middle = vectors / (1 + np.sqrt(np.maximum(values, 0)))[:, None] @ vectors.mT
        colored = self.base.colorize(columns)
        colored += self.loadings @ (self.sign * middle @ (self._weights.mT @ colored))
        return colored

    def condition(self, p0: int) -> Law:
        plain, head = self.base.condition(p0), self.loadings[:, :p0]
        weights = self.base.solve_leading(head)
        core, unexplained = self._core_of(head, weights), self.loadings[:, p0:] - plain.operator.apply(head)
        return Law(
            plain.operator.plus_product(unexplained @ (self.sign * np.linalg.inv(core)), weights.mT),
            lambda: LowRankUpdate(plain.residual, unexplained @ np.linalg.inv(np.linalg.cholesky(core)).mT, self.sign),
        )

    def fill(self, columns: Array, observed: Array, with_variance: bool) -> tuple[Array, Array | None]:
        rank, seen = self.loadings.shape[2], self.loadings * observed[:, None]
        both = np.concatenate([seen, columns], axis=2)
        means, variance = self.base.fill(both, observed, with_variance)
        # What the base predicts for the gaps completes the loadings to vectors whose weights vanish there.
        completed = np.where(observed[:, None], seen, means[:, :, :rank])
        weights, unexplained = self.base.solve(completed), self.loadings - completed
        gain = unexplained @ (self.sign * np.linalg.inv(self._core_of(seen, weights)))
        if variance is not None:
            variance = variance + np.einsum("mpr,mpr->mp", gain, unexplained)
        return means[:, :, rank:] + gain @ (weights.mT @ columns), variance
