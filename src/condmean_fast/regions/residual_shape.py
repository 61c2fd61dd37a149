"""A shape for regions from residuals alone: their second moments, shrunk towards the diagonal."""

import numpy as np

from .._typing import Array
from ..linalg.band import Diagonals
from ..linalg.dense import reciprocal
from ..linalg.gram import Gram
from ..linalg.ridge import Ridges
from ..linalg.structure import Scaled

_SHRINKAGES = np.r_[
    1e-6, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1 - 1e-9
]


def root_mean_square(residuals: Array) -> Array:
    return np.sqrt(np.einsum("nq,nq->q", residuals, residuals) / len(residuals))


def flexibility_of(training: Array, held_out: Array) -> float:
    """h / (1 - h), from the same rows' residuals: leaving a row out divides its residual by 1 - h."""
    inverse = reciprocal(root_mean_square(held_out))
    outside, inside = (float(np.linalg.norm(errors * inverse)) for errors in (held_out, training))
    return max(outside / max(inside, 1e-12) - 1, 0.0)


def shape_of(residuals: Array, flexibility: float = 0.0) -> tuple[Scaled, Array]:
    """The shape (1 - w) RᵀR / n + w diag, and each row's distance under the shape of the other rows.

    The held-out density chooses w. `flexibility` is h / (1 - h) for the model's mean leverage h.
    Costs O(n q min(n, q)).
    """
    n, scale = len(residuals), root_mean_square(residuals)
    standard, q = residuals * reciprocal(scale), np.count_nonzero(scale)
    if n < 2 or q == 0:
        return Diagonals(scale[None] ** 2), np.zeros(n)
    gram = Gram(standard[None] / np.sqrt(n))
    values = gram.values[0]

    # Without row x the shape is n (1 - w) / (n - 1) times  S + ridge I - x xᵀ / n - ridge diag(x²) / n.
    ridges = _SHRINKAGES / (1 - _SHRINKAGES)
    leverages = np.minimum(gram.squared_scores()[0] @ (1 / (values[:, None] + ridges)), 1 - 1e-15)
    factors = n * (1 - _SHRINKAGES) / (n - 1)
    distances = n * leverages / (1 - leverages) / factors
    logdets = np.log1p(values[:, None] / ridges).sum(axis=0) + q * np.log(ridges * factors) + np.log1p(-leverages)
    # The other rows' residuals come from fits that saw this row, so a shape that follows them closely flatters it, by
    # about the product of the odds of its leverage and the model's. Keep that well inside the distances' spread.
    flattery = leverages.mean(axis=0) / (1 - leverages.mean(axis=0)) * (flexibility + 0.15)
    is_safe = flattery <= 0.2 * distances.std(axis=0) / distances.mean(axis=0)
    is_safe[-1] = True
    best = np.where(is_safe, (distances + logdets).sum(axis=0), np.inf).argmin()

    # The row's share of the diagonal is small, but over many responses it adds up to more than the scores' spread.
    # This term removes it exactly for a diagonal shape, and to first order otherwise.
    shape = Ridges(gram, ridges[best], in_grid=True)
    solved = shape.solve(standard.T[None])[0].T / (1 - leverages[:, best, None])
    share = standard**2 / n
    correction = ridges[best] * np.sum(solved**2 * share / np.maximum(1 - share, 1e-15), axis=1) / factors[best]
    return Scaled(shape, scale[None] * np.sqrt(1 - _SHRINKAGES[best])), distances[:, best] + correction
