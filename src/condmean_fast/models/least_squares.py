"""Least squares and reduced-rank regression, from one decomposition of each sample's covariates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._lazy import lazy
from .._typing import Array
from ..linalg.band import dense_covariances
from ..linalg.dense import reciprocal, whitening
from ..linalg.gram import Gram
from ..linalg.operator import Operators
from ..linalg.ridge import Ridges
from ..linalg.structure import Law, Scaled, Structure
from ..moments.moments import Moments, Reach
from ..moments.table import Table
from .model import LeftOut, Model


class RowModel(Model):
    """A regression that works on the rows."""

    @property
    def reach(self) -> Reach:
        return Reach(rows=True)

    def split(self, moments: Moments) -> tuple[Array, Array]:
        """The covariates (m, n, p0) and responses (m, n, q), centred and over √n. Constant columns are zero."""
        rows = moments.rescaled(False)[0].rows
        assert rows is not None
        return rows[:, :, : -self.n_responses], rows[:, :, -self.n_responses :]

    def projection(self, moments: Moments) -> "Projection":
        return moments.shared("projection", None, lambda: Projection(moments.rescaled(False)[0], self.n_responses))

    def law_in_span(
        self, operator: Operators, scores: Callable[[], Array], moments: Moments, inflation: Array | float = 1.0
    ) -> Law:
        """`law_of` where the fitted values are Q @ scores(). It reads the rows only for a very close fit."""

        def residual() -> Structure:
            squares = self.projection(moments).residual_squares(scores())
            if squares is None:
                return self.law_of(operator, moments, inflation).residual
            return dense_covariances(squares * np.reshape(inflation, (-1, 1, 1)))

        return Law(operator, residual)

    def law_of(self, operator: Operators, moments: Moments, inflation: Array | float = 1.0) -> Law:
        """With the covariance of the training residuals."""

        def residual() -> Structure:
            covariates, responses = self.split(moments)
            errors = (responses - operator.apply(covariates.mT).mT) * np.sqrt(np.reshape(inflation, (-1, 1, 1)))
            if errors.shape[2] < errors.shape[1]:
                return dense_covariances(errors.mT @ errors)
            # With more responses than rows that matrix is singular, so it is averaged with its diagonal.
            scale = np.linalg.norm(errors, axis=1)
            return Scaled(Ridges(Gram(errors * reciprocal(scale)[:, None]), 1.0), scale / np.sqrt(2))

        return Law(operator, residual)


class Projection:
    """Minimum-norm least squares: Q = X @ basis.mT has orthonormal or zero columns, and `scores` is QᵀY."""

    def __init__(self, moments: Moments, n_responses: int) -> None:
        assert moments.rows is not None
        p0 = moments.rows.shape[2] - n_responses
        covariates, self._response_squares = moments.rows[:, :, :p0], None
        if moments.gram.is_wide:
            self.basis = _orthonormalising(covariates, moments.gram.head(p0))
            self.scores = (self.basis @ covariates.mT) @ moments.rows[:, :, p0:]
        else:
            products = moments.gram.smaller
            self.basis = _orthonormalising(covariates, Gram(products[:, :p0, :p0], is_matrix=True))
            self.scores, self._response_squares = self.basis @ products[:, :p0, p0:], products[:, p0:, p0:]
        self.rank = self.basis.any(axis=2).sum(axis=1)

    def residual_squares(self, scores: Array) -> Array | None:
        """The Gram matrix of Y - Q @ scores, or None where subtracting Gram matrices would lose too many digits."""
        if self._response_squares is None:
            return None
        missed = self.scores - scores
        squares = self._response_squares - self.scores.mT @ self.scores + missed.mT @ missed
        return squares if (squares.diagonal(0, 1, 2) >= 1e-3 * self._response_squares.diagonal(0, 1, 2)).all() else None

    @lazy
    def fitted_components(self) -> tuple[Array, Array, Array]:
        """The singular values (m, r) and right vectors V (m, r, q) of the fitted values, and V @ coef (m, r, p0)."""
        left, singular, right = np.linalg.svd(self.scores, full_matrices=False)
        return singular, right, (left * singular[:, None]).mT @ self.basis


def _orthonormalising(covariates: Array, gram: Gram) -> Array:
    """The bases (m, min(n, p), p), from the Gram matrices unless those have lost too many digits."""
    scale = np.ones(gram.shape)
    if covariates.shape[2] < covariates.shape[1]:
        squares = gram.smaller.diagonal(0, 1, 2)
        factors = whitening(gram.smaller, squares, least_share=1e-6)
        if (factors.rank == np.count_nonzero(squares, axis=1)).all():
            return factors.whitener
        # Scaling changes nothing for independent columns, and keeps their units out of the test for rank.
        scale = reciprocal(np.sqrt(squares))
    _, singular, right = np.linalg.svd(covariates * scale[:, None], full_matrices=False)
    return right * reciprocal(singular * (singular > 1e-11 * singular[:, :1]))[:, :, None] * scale[:, None]


@dataclass(frozen=True)
class OrdinaryLeastSquares(RowModel):
    n_responses: int

    def degrees(self, moments: Moments) -> Array:
        """Of the residuals, (m,)."""
        return moments.count - moments.centered - self.projection(moments).rank

    def law(self, moments: Moments) -> Law:
        projection, degrees = self.projection(moments), self.degrees(moments)
        operator = Operators(self.n_responses, projection.scores.mT @ projection.basis)
        return self.law_in_span(operator, lambda: projection.scores, moments, moments.count / np.maximum(degrees, 1))

    def leave_one_out(self, table: Table, whole: Moments, with_distances: bool) -> LeftOut | None:
        projection, (covariates, responses) = self.projection(whole), self.split(whole)
        orthonormal = covariates[0] @ projection.basis[0].T
        spare = 1 - whole.centered / table.n_rows - np.einsum("nr,nr->n", orthonormal, orthonormal)
        if spare.min() < 1e-8 or self.degrees(whole)[0] < 2:
            return None
        errors = (responses[0] - orthonormal @ projection.scores[0]) * np.sqrt(table.n_rows) / spare[:, None]
        return errors, None


@dataclass(frozen=True)
class RankReduction(RowModel):
    """Truncate the singular values s of the fitted values, and shrink them by max(1 - alpha / s^(gamma + 1), 0)."""

    rank: int
    alpha: float
    gamma: float
    n_responses: int

    def law(self, moments: Moments) -> Law:
        singular, right, coef = (part[:, : max(self.rank, 1)] for part in self.projection(moments).fitted_components)
        singular = singular * np.sqrt(moments.count)[:, None]
        # Raising a ratio of at most 1 to the power cannot overflow.
        threshold = self.alpha ** (1 / (self.gamma + 1))
        kept = 1 - np.minimum(threshold * reciprocal(singular), 1) ** (self.gamma + 1)
        kept *= self.rank > 0
        operator, scores = Operators.product(right.mT * kept[:, None], coef), self.projection(moments).scores
        return self.law_in_span(operator, lambda: scores @ (right.mT * kept[:, None]) @ right, moments)
