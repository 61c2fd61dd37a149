"""Ridge regression on any features, for every fold and penalty from one decomposition.

With K = Φ Φᵀ for centred features Φ, and H = (K + penalty I)⁻¹, the held-out residuals
of a fold F are (H_FF)⁻¹ (H y)_F. A fold with more rows than there are features is
cheaper to subtract from ΦᵀΦ.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .._batches import batches
from .._data.dataset import Dataset
from .._data.folds import Folds
from .._linalg.band import definite
from .._linalg.resolvent import Decomposition, Eigenvectors, decompose
from .._typing import Array

# Above this order an eigendecomposition takes over a quarter of a second, or ten
# Cholesky factorisations. So an automatic grid is tuned on a sample of the rows.
LARGE_ORDER = 1200
# A fold's eigendecomposition costs more than this many Cholesky factorisations.
_MOST_FACTORISATIONS = 10


class Scatter(NamedTuple):
    """Sums over some rows, or over each of a stack of them, about fixed origins."""

    n_rows: int
    # Of the r features and then of one, times the features and then the responses.
    products: Array  # (..., r + 1, r + q)

    @classmethod
    def of(cls, features: Array, responses: Array) -> "Scatter":
        *stack, n_rows, r = features.shape
        products = np.empty((*stack, r + 1, r + responses.shape[-1]))
        np.matmul(features.mT, features, out=products[..., :r, :r])
        np.matmul(features.mT, responses, out=products[..., :r, r:])
        products[..., r, :r] = np.ones(n_rows) @ features
        products[..., r, r:] = np.ones(n_rows) @ responses
        return cls(n_rows, products)

    def without(self, other: "Scatter") -> "Scatter":
        return Scatter(self.n_rows - other.n_rows, self.products - other.products)

    def centred(self, center: bool) -> tuple[Array, Array, Array]:
        """ΦᵀΦ and Φᵀy about the means, and those means."""
        r = self.products.shape[-2] - 1
        sums = self.products[..., r, :r, None]
        mean = self.products[..., r, :] * (center / self.n_rows)
        gram = -sums * mean[..., None, :r]
        gram += self.products[..., :r, :r]
        return gram, self.products[..., :r, r:] - sums * mean[..., None, r:], mean


@dataclass(frozen=True, eq=False)
class RidgeSolver(ABC):
    """Penalties are given as ridges, which a fit multiplies by its number of rows."""

    n_rows: int
    center: bool
    unit: float  # of the ridges, in the features' variance
    decomposition: Decomposition
    rotated_sides: Array  # B y or B Φᵀy, (order, q)

    @abstractmethod
    def _rotated(self, rows: Array) -> tuple[Array, Array]:
        """Some rows' coordinates (t, order) under B, and their centred responses."""

    @abstractmethod
    def _held_out(
        self, blocks: Array, fitted: Array, responses: Array
    ) -> tuple[Array, Array]:
        """The matrices and the right-hand sides whose solutions are the residuals.

        With coordinates A, `blocks` is A diag(weights) Aᵀ, and `fitted` is
        A diag(weights) `rotated_sides`.
        """

    @abstractmethod
    def _features(self, rows: Array) -> tuple[Array, Array]:
        """Some rows' features (..., order) in a fixed basis, and their responses."""

    @abstractmethod
    def _scatter(self, rows: Array | None) -> Scatter:
        """Of `_features` at some rows, or at all."""

    @abstractmethod
    def _explained(self, values: Array) -> Array:
        """Each response's sum of squares along each eigenvector, (order, q)."""

    def generalised_losses(self, ridges: Array, totals: Array, weights: Array) -> Array:
        """Generalised cross-validation, from the responses' sums of squares."""
        assert isinstance(self.decomposition, Eigenvectors)
        values = self.decomposition.values
        penalties = ridges[:, None] * self.unit * self.n_rows
        shrunk = penalties / (values + penalties)
        explained = self._explained(values) @ weights
        total = totals @ weights
        unexplained = max(total - explained.sum(), 1e-14 * total)
        freedom = self.n_rows - self.center - (1 - shrunk).sum(axis=1)
        return (unexplained + shrunk**2 @ explained) / np.maximum(freedom, 1e-9) ** 2

    def solution(self, ridge: float) -> Array:
        """(G + penalty I)⁻¹ times the sides, for all the rows."""
        weights = self.decomposition.weights(
            np.array([ridge * self.unit * self.n_rows])
        )
        return self.decomposition.rotate_back(weights.T * self.rotated_sides)

    def residuals(self, ridges: Array, folds: Folds) -> Iterator[Array]:
        """For `folds.rows`, in parts of shape (some rows, ridges, q)."""
        order, q = self.rotated_sides.shape
        ridges = ridges * self.unit
        if folds.leaves_one_out:
            weights = self.decomposition.weights(ridges * (self.n_rows - 1))
            for part in batches(len(folds), order + len(ridges) * q, at_least=256):
                yield self._leave_one_out(folds.rows[part], weights)
        elif folds.trains is not None:
            for fold, train in enumerate(folds.trains):
                features, responses = self._features(folds.test_rows(fold)[None])
                yield self._refit(self._scatter(train), features, responses, ridges)
        else:
            for tests in folds.stacks(order + len(ridges) * q):
                # Solving for each ridge can cost less than one more decomposition.
                if len(ridges) * tests.shape[1] ** 2 < 4 * order**2:
                    yield self._leave_out(tests, ridges)
                    continue
                features, responses = self._features(tests)
                scatter = self._scatter(None).without(Scatter.of(features, responses))
                yield self._refit(scatter, features, responses, ridges)

    def _leave_one_out(self, rows: Array, weights: Array) -> Array:
        coordinates, responses = self._rotated(rows)
        blocks = (coordinates**2 @ weights.T)[:, :, None, None]
        fitted = coordinates @ _side_by_side(weights, self.rotated_sides)
        fitted = fitted.reshape(len(rows), len(weights), -1)
        divisors, sides = self._held_out(blocks, fitted, responses[:, None])
        return sides / divisors[:, :, 0]

    def _leave_out(self, tests: Array, ridges: Array) -> Array:
        """For m folds of t rows each."""
        m, t = tests.shape
        order, q = self.rotated_sides.shape
        coordinates, responses = self._rotated(tests.ravel())
        weights = self.decomposition.weights(ridges * (self.n_rows - t))
        blocks = np.empty((m, len(ridges), t, t))
        fitted = np.empty((m, len(ridges), t, q))
        for fold, rows in enumerate(coordinates.reshape(m, t, order)):
            scaled = (rows * weights[:, None]).reshape(-1, order)
            np.matmul(scaled, rows.T, out=blocks[fold].reshape(-1, t))
            np.matmul(scaled, self.rotated_sides, out=fitted[fold].reshape(-1, q))
        matrices, sides = self._held_out(blocks, fitted, responses.reshape(m, 1, t, q))
        errors = definite(matrices.reshape(-1, t, t)).solve(sides.reshape(-1, t, q))
        return errors.reshape(m, -1, t, q).swapaxes(1, 2).reshape(m * t, -1, q)

    def _refit(
        self, scatter: Scatter, features: Array, responses: Array, ridges: Array
    ) -> Array:
        """For a stack of training rows' scatters, and their test rows (m, t, ...)."""
        gram, cross, mean = scatter.centred(self.center)
        order, q = cross.shape[-2:]
        penalties = ridges * scatter.n_rows
        if len(ridges) <= _MOST_FACTORISATIONS:
            loaded = gram[..., None, :, :] + penalties[:, None, None] * np.eye(order)
            sides = np.repeat(cross.reshape(-1, order, q), len(ridges), axis=0)
            coef = definite(loaded.reshape(-1, order, order)).solve(sides)
            coef = coef.reshape(-1, len(ridges), order, q).swapaxes(1, 2)
            coef = coef.reshape(len(coef), order, -1)
        else:
            values, vectors = np.linalg.eigh(gram)
            weights = 1 / (np.maximum(values, 0)[..., None, :] + penalties[:, None])
            coef = vectors @ _side_by_side(weights, vectors.mT @ cross)
        errors = (mean[..., None, :order] - features) @ coef
        errors = errors.reshape(-1, len(ridges), q)
        errors += (responses - mean[..., None, order:]).reshape(-1, 1, q)
        return errors


@dataclass(frozen=True, eq=False)
class RidgePath:
    """A grid of ridges, each with the solver that serves it."""

    ridges: Array
    solvers: Sequence[RidgeSolver]

    def residuals(self, indices: Sequence[int], folds: Folds) -> Iterator[Array]:
        """As `RidgeSolver.residuals`, for some of the grid."""
        runs = [
            solver.residuals(self.ridges[list(run)], folds)
            for solver, run in groupby(indices, self.solvers.__getitem__)
        ]
        if len(runs) == 1:
            yield from runs[0]
        else:
            yield np.concatenate([np.concatenate(list(run)) for run in runs], axis=1)

    def solution(self, index: int) -> Array:
        return self.solvers[index].solution(self.ridges[index])


@dataclass(frozen=True, eq=False)
class DualSolver(RidgeSolver):
    """For fewer rows than features. The solution weighs the rows' centred features."""

    responses: Array  # (n, q), centred
    rotated_mean: Array  # B times the mean of the unit vectors, or zero

    @classmethod
    def path(
        cls,
        kernel: Array,
        responses: Array,
        center: bool,
        ridges: Array,
        unit: float,
        folds: Folds | None,
    ) -> RidgePath:
        """From K, which is centred and is overwritten."""
        n = len(kernel)
        # A refit needs the features, which only the eigenvectors give back.
        refits = folds is not None and (
            folds.trains is not None or 4 * folds.sizes.max() ** 2 >= n * n
        )
        least_order = np.inf if refits else 0 if folds is None else LARGE_ORDER
        sides = np.column_stack([responses, np.full(n, center / n)])
        solvers: list[RidgeSolver] = []
        for decomposition, count in decompose(kernel, ridges * unit * n, least_order):
            rotated = decomposition.rotate(sides)
            common = n, center, unit, decomposition, rotated[:, :-1]
            solvers += [cls(*common, responses, rotated[:, -1])] * count
        return RidgePath(ridges, solvers)

    def solution(self, ridge: float) -> Array:
        solution = super().solution(ridge)
        return solution - self.center * solution.mean(axis=0)

    def _explained(self, values: Array) -> Array:
        return self.rotated_sides**2

    def _rotated(self, rows: Array) -> tuple[Array, Array]:
        # Taking out the mean's direction leaves the intercept without a penalty.
        coordinates = (
            self.decomposition.columns(rows, self.n_rows).T - self.rotated_mean
        )
        return coordinates, self.responses[rows]

    def _held_out(
        self, blocks: Array, fitted: Array, responses: Array
    ) -> tuple[Array, Array]:
        return blocks, fitted

    def _features(self, rows: Array) -> tuple[Array, Array]:
        assert isinstance(self.decomposition, Eigenvectors)
        scores = self.decomposition.vectors[rows] * np.sqrt(self.decomposition.values)
        return scores, self.responses[rows]

    def _scatter(self, rows: Array | None) -> Scatter:
        return Scatter.of(
            *self._features(np.arange(self.n_rows) if rows is None else rows)
        )


@dataclass(frozen=True, eq=False)
class PrimalSolver(RidgeSolver):
    """For more rows than features. It reads rows as needed, and keeps none."""

    data: Dataset
    # From a few rows of the variables to their features and responses.
    split: Callable[[Array], tuple[Array, Array]]
    scatter: Scatter
    mean: Array  # of the features and the responses, or zero

    @classmethod
    def path(
        cls,
        data: Dataset,
        split: Callable[[Array], tuple[Array, Array]],
        center: bool,
        ridges: Array,
        unit_of: Callable[[float], float],
        folds: Folds | None,
    ) -> RidgePath:
        """`unit_of` gives the ridges' unit from the features' total variance."""
        n = data.n_rows
        step = min(data.n_columns // 2, 4000)
        scatter = Scatter(n, data.total(partial(_products, split), None, step))
        gram, cross, mean = scatter.centred(center)
        unit = unit_of(np.trace(gram) / n)
        least_order = 0 if folds is None else LARGE_ORDER
        solvers: list[RidgeSolver] = []
        for decomposition, count in decompose(gram, ridges * unit * n, least_order):
            common = n, center, unit, decomposition, decomposition.rotate(cross)
            solvers += [cls(*common, data, split, scatter, mean)] * count
        return RidgePath(ridges, solvers)

    def _explained(self, values: Array) -> Array:
        # Without this floor, a ratio of two rounding errors could be of any size.
        return self.rotated_sides**2 / (values[:, None] + 1e-14 * (values.max() or 1))

    def _rotated(self, rows: Array) -> tuple[Array, Array]:
        features, responses = self._features(rows)
        order = features.shape[1]
        coordinates = self.decomposition.rotate((features - self.mean[:order]).T).T
        return coordinates, responses - self.mean[order:]

    def _held_out(
        self, blocks: Array, fitted: Array, responses: Array
    ) -> tuple[Array, Array]:
        """One less the fold's block of the hat matrix, and its training residuals."""
        identity = np.eye(blocks.shape[-1])
        return identity - self.center / self.n_rows - blocks, responses - fitted

    def _features(self, rows: Array) -> tuple[Array, Array]:
        features, responses = self.split(self.data.take(rows.ravel()))
        return features.reshape(*rows.shape, -1), responses.reshape(*rows.shape, -1)

    def _scatter(self, rows: Array | None) -> Scatter:
        if rows is None:
            return self.scatter
        return Scatter(len(rows), self.data.total(partial(_products, self.split), rows))


def _products(split: Callable[[Array], tuple[Array, Array]], rows: Array) -> Array:
    return Scatter.of(*split(rows)).products


def _side_by_side(weights: Array, sides: Array) -> Array:
    """diag(w) @ sides for each row w of `weights`, so that one product serves all."""
    scaled = np.einsum("...lr,...rq->...rlq", weights, sides, order="C")
    return scaled.reshape(*sides.shape[:-1], -1)
