"""A Gram matrix, decomposed so that it can be inverted under any penalty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from .._typing import Array


class Decomposition(ABC):
    """(G + penalty I)⁻¹ = Bᵀ diag(weights) B, for a Gram matrix G."""

    @abstractmethod
    def rotate(self, columns: Array) -> Array:
        """B @ columns."""

    @abstractmethod
    def rotate_back(self, columns: Array) -> Array:
        """Bᵀ @ columns."""

    @abstractmethod
    def weights(self, penalties: Array) -> Array:
        """Shape (penalties, order)."""

    def columns(self, places: Array, order: int) -> Array:
        """B[:, places]."""
        unit_vectors = np.zeros((order, len(places)))
        unit_vectors[places, np.arange(len(places))] = 1
        return self.rotate(unit_vectors)


@dataclass(frozen=True, eq=False)
class Eigenvectors(Decomposition):
    values: Array
    vectors: Array  # as columns

    @classmethod
    def of(cls, gram: Array) -> "Eigenvectors":
        values, vectors = np.linalg.eigh(gram)
        return cls(np.maximum(values, 0), vectors)

    def rotate(self, columns: Array) -> Array:
        return self.vectors.T @ columns

    def rotate_back(self, columns: Array) -> Array:
        return self.vectors @ columns

    def weights(self, penalties: Array) -> Array:
        return 1 / (self.values + penalties[:, None])

    def columns(self, places: Array, order: int) -> Array:
        return self.vectors[places].T


@dataclass(frozen=True, eq=False)
class _Cholesky(Decomposition):
    """For one penalty. Folds keep it, though theirs would be a little smaller."""

    factor: Array

    @classmethod
    def of(cls, gram: Array, penalty: float) -> "_Cholesky":
        """Overwrites `gram`."""
        gram[np.diag_indices(len(gram))] += penalty
        options = {"lower": True, "overwrite_a": True, "check_finite": False}
        return cls(linalg.cho_factor(gram.T, **options)[0])

    def rotate(self, columns: Array) -> Array:
        return linalg.solve_triangular(
            self.factor, columns, lower=True, check_finite=False
        )

    def rotate_back(self, columns: Array) -> Array:
        return linalg.solve_triangular(
            self.factor, columns, "T", lower=True, check_finite=False
        )

    def weights(self, penalties: Array) -> Array:
        return np.ones((len(penalties), len(self.factor)))


def decompose(
    gram: Array, penalties: Array, least_order: float
) -> list[tuple[Decomposition, int]]:
    """Decompositions, and how many of the penalties each serves. It overwrites `gram`.

    Beyond `least_order`, one or two penalties take a Cholesky factor each.
    """
    if len(penalties) > 2 or len(gram) <= least_order:
        return [(Eigenvectors.of(gram), len(penalties))]
    grams = [gram.copy() for _ in penalties[1:]] + [gram]
    return [(_Cholesky.of(*pair), 1) for pair in zip(grams, penalties, strict=True)]
