"""A shape for regions from residuals alone: their second moments, shrunk."""

import numpy as np

from .._linalg.dense import reciprocal
from .._linalg.diagonal import Diagonals
from .._linalg.gram import Gram
from .._linalg.ridge import Ridges
from .._linalg.structure import Scaled, Structure
from .._typing import Array

# The weights of the diagonal that are tried.
_SHRINKAGES = np.concatenate(
    [
        [1e-6, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.02, 0.05, 0.1],
        [0.2, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1 - 1e-9],
    ]
)


def root_mean_square(residuals: Array) -> Array:
    return np.sqrt(np.einsum("nq,nq->q", residuals, residuals) / len(residuals))


def leverage_odds(training: Array, held_out: Array) -> float:
    """h / (1 - h), since leaving a row out divides its residual by 1 - h."""
    inverse_scale = reciprocal(root_mean_square(held_out))
    outside = float(np.linalg.norm(held_out * inverse_scale))
    inside = float(np.linalg.norm(training * inverse_scale))
    return max(outside / max(inside, 1e-12) - 1, 0.0)


def shape_of(
    residuals: Array, model_odds: float = 0.0, complements: Array | None = None
) -> tuple[Structure, Array]:
    """The shape (1 - w) RᵀR / n + w diag, and each row's distance under the others'.

    The held-out density chooses w. `model_odds` is h / (1 - h) for the mean leverage h
    of the model. Costs O(n q min(n, q)).

    Least squares gives `complements`, each row's 1 - h. The shape then comes from the
    training residuals, whose sum of squares without a row is known exactly.
    """
    shares = np.ones(len(residuals)) if complements is None else complements
    n = shares.sum()  # the degrees of freedom
    training = residuals * shares[:, None]
    scale = np.sqrt(np.einsum("nq,nq->q", training, training) / n)
    q = np.count_nonzero(scale)
    if n < 2 or q == 0:
        return Diagonals(scale[None] ** 2), np.zeros(len(residuals))
    gram = Gram((training * reciprocal(scale * np.sqrt(n)))[None]).decomposed()
    # Leaving out a row takes the square of this from the sum of squares.
    standard = residuals * np.sqrt(shares)[:, None] * reciprocal(scale)
    values = gram.spectrum.values[0, :, None]

    # Without row x, the shape is `factors` times
    # S + ridge I - x xᵀ / n - ridge diag(x²) / n.
    ridges = _SHRINKAGES / (1 - _SHRINKAGES)
    factors = n * (1 - _SHRINKAGES) / (n - 1)
    leverages = gram.squared_scores()[0] @ (1 / (values + ridges)) / shares[:, None]
    leverages = np.minimum(leverages, 1 - 1e-15)
    distances = n * leverages / (1 - leverages) / factors
    logdets = np.log1p(values / ridges).sum(axis=0) + q * np.log(ridges * factors)
    deviances = (distances + logdets + np.log1p(-leverages)).sum(axis=0)

    # The other rows' residuals come from fits that saw this row. So a shape that
    # follows them closely makes its distance too small, by about the product of the
    # odds of its leverage and the model's. Keep that bias well inside the distances'
    # spread. Both constants were set by the coverage of simulated designs.
    mean_leverages = leverages.mean(axis=0)
    bias = mean_leverages / (1 - mean_leverages) * (model_odds + 0.15)
    is_safe = bias <= 0.2 * distances.std(axis=0) / distances.mean(axis=0)
    is_safe |= complements is not None
    is_safe[-1] = True
    best = np.where(is_safe, deviances, np.inf).argmin()

    # The row's share of the diagonal is small, but over many responses it adds up to
    # more than the distances' spread. This term removes it exactly for a diagonal
    # shape, and to first order otherwise.
    shape = Ridges(gram, ridges[best])
    solved = shape.solve(standard.T[None])[0].T / (1 - leverages[:, best, None])
    share = standard**2 / n
    odds = share / np.maximum(1 - share, 1e-15)
    correction = ridges[best] / factors[best] * np.sum(solved**2 * odds, axis=1)
    scaled = Scaled(shape, scale[None] * np.sqrt(1 - _SHRINKAGES[best]))
    return scaled, (distances[:, best] + correction) / shares
