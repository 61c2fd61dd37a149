"""Stacks of symmetric bands."""

import numpy as np

from .._kernels import kernels
from .._lazy import lazy
from .._typing import Array
from .dense import column_dots, gathered, reciprocal
from .entries import correlations, from_dense, masked, reweigh
from .operator import Operators
from .structure import Law, Scaled, Structure
from .triangular import Triangular, multiply_band


class Bands(Structure):
    """m matrices A + shift I, as entries[i, j, d] = A[j + d, j]. Entries outside the matrix are ignored."""

    _least: tuple[float, Array] = (-np.inf, np.zeros(1))

    def __init__(self, entries: Array, shift: Array | None = None) -> None:
        self.entries = entries
        self.shift = np.zeros(len(entries)) if shift is None else shift

    def least_eigenvalue(self, ceiling: float = np.inf) -> Array:
        """Of A, or `ceiling` where that is less, which a single factorisation settles."""
        out = np.empty(len(self.entries))
        kernels.least_eigenvalues(self.entries, ceiling, out)
        return out

    def adjusted(self, eps: float) -> "Bands":
        """A plus the least multiple of I that lifts its eigenvalues to `eps`."""
        # The eigenvalues are kept, because a search tries several floors on each matrix.
        ceiling, least = self._least
        if eps > ceiling and (ceiling == -np.inf or (least >= ceiling).any()):
            least = self.least_eigenvalue(eps)
            self._least = eps, least
        return Bands(self.entries, np.maximum(eps - least, 0))

    @lazy
    def factor(self) -> Triangular:
        out = np.empty(self.entries.shape)
        failed = kernels.cholesky(self.entries, self.shift, out)
        if failed >= 0:
            raise np.linalg.LinAlgError(
                f"The covariance is not positive definite (pivot {failed + 1} of {self.entries.shape[1]}). "
                "Call `adjust(eps)` first, or pass a larger `eps`."
            )
        return Triangular(out)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.entries.shape[:2]

    @property
    def diagonal(self) -> Array:
        return self.entries[:, :, 0] + self.shift[:, None]

    @lazy
    def logdet(self) -> Array:
        return 2 * self.factor.logdet

    def multiply(self, columns: Array) -> Array:
        out = multiply_band(self.entries, columns, below=True, above=True)
        if np.count_nonzero(self.shift):
            out += self.shift[:, None, None] * columns
        return out

    def solve(self, columns: Array) -> Array:
        return self.factor.solve(columns, backward=True)

    def solve_leading(self, columns: Array) -> Array:
        return self.factor.block(0, columns.shape[1]).solve(columns, backward=True)

    def colorize(self, columns: Array) -> Array:
        return self.factor.multiply(columns)

    def mahalanobis(self, columns: Array) -> Array:
        white = self.factor.solve(columns)
        return column_dots(white, white)

    def condition(self, p0: int) -> Law:
        operator = Operators(self.entries.shape[1] - p0, self.factor.regression_corner(p0))
        return Law(operator, lambda: self.residual(p0))

    def regression(self, p0: int) -> Operators:
        """The operator of `condition`, for which only the first p0 variables need be positive definite."""
        _, p, width = self.entries.shape
        head = self.entries[:, : min(p0 + width - 1, p)].copy()
        head[:, p0:, 0] = 1e300  # the responses' variances do not enter the operator, and these cannot fail
        return Operators(p - p0, Bands(head, self.shift).factor.regression_corner(p0))

    def residual(self, p0: int) -> "Bands":
        """The Schur complement, whose factor is the tail of ours."""
        link, entries = self.factor.boundary(p0), self.entries[:, p0:].copy()
        entries[:, : link.shape[1]] -= from_dense(link @ link.mT, entries.shape[2])
        residual = Bands(entries, self.shift)
        residual.factor = Triangular(self.factor.entries[:, p0:].copy())
        return residual

    def fill(self, columns: Array, observed: Array, with_variance: bool) -> tuple[Array, Array | None]:
        entries = self.band_entries()
        known = Bands(masked(entries, observed))
        mean = self.multiply(known.solve(columns))
        if not with_variance:
            return mean, None
        # A variable's neighbours lie up to two bandwidths apart, so the inverse is needed that far out.
        inverse = known.factor.inverse_band(2 * entries.shape[2] - 1)
        explained = np.zeros(entries.shape[:2])
        kernels.explained_variances(entries, inverse, observed.view(np.uint8), explained)
        return mean, self.diagonal - explained

    def band_entries(self, scale: Array | None = None) -> Array:
        return reweigh(self.entries, scale=scale, shift=self.shift)


class Diagonals(Scaled):
    """m diagonal matrices, from their variances (m, p). What solves do not need is made on first use."""

    def __init__(self, variance: Array) -> None:
        self.diagonal, self.divisor = variance, None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.diagonal.shape

    @lazy
    def units(self) -> Array:  # type: ignore[override]
        return np.sqrt(self.diagonal)

    @lazy
    def inner(self) -> Bands:  # type: ignore[override]
        return Bands(np.ones((*self.diagonal.shape, 1)))

    @lazy
    def precision(self) -> Array:
        return reciprocal(self.diagonal)

    def multiply(self, columns: Array) -> Array:
        return columns * self.diagonal[:, :, None]

    def solve(self, columns: Array) -> Array:
        return columns * self.precision[:, :, None]

    def mahalanobis(self, columns: Array) -> Array:
        white = gathered(columns, scales=self.inverse_scale)
        return column_dots(white, white)


def band_covariances(bands: Array) -> Scaled:
    """Semi-definite bands (m, p, width) as a structure. Singular ones are lifted just clear of rounding."""
    scale = np.sqrt(np.maximum(bands[:, :, 0], 0))
    return Scaled(Bands(correlations(bands, scale)).adjusted(1e-11 * bands.shape[2]), scale)


def dense_covariances(matrices: Array) -> Scaled:
    return band_covariances(from_dense(matrices, matrices.shape[1]))
