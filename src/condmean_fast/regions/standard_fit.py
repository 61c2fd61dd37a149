"""A diagonal inverse regression in the coordinates where Σ = I and Γ = I, in which its inference is derived."""

import math
from functools import cache

import numpy as np

from .._lazy import lazy
from .._random import normals
from .._typing import Array
from ..models.inverse import InverseLaw


class StandardFit:
    """Slopes (D, L) of the features that vary on the targets' span. There A* = S slopesᵀ, with S = (I + M)⁻¹."""

    def __init__(self, law: InverseLaw) -> None:
        regression, self.noise = law.regression, law.noise
        self.rank, self.n_features = int(regression.rank[0]), int(law.noise.rank[0])
        if not (self.rank and self.n_features):
            raise ValueError("Every target or every feature is constant, so there is nothing to infer.")
        self.degrees = float(regression.degrees[0])
        self.stretch = math.sqrt(regression.n_rows[0] / self.degrees)  # from divisor N to N - 1
        self.root = regression.root[0, :, : self.rank] * self.stretch
        self.whitener = regression.whitener[0, : self.rank] / self.stretch
        self.signal = law.forward.signal[0, : self.rank, : self.rank]  # M
        self.shrinker = law.forward.posterior[0, : self.rank, : self.rank]  # S
        self._slopes = regression.slopes[0, : self.rank]

    def slopes_of(self, features: Array | slice) -> Array:
        """(L, features), and zero for those that are constant."""
        return self._slopes[:, features] * self.noise.inverse_scale[0, features]

    @lazy
    def live(self) -> Array | slice:
        return slice(None) if self.noise.constant is None else ~self.noise.constant[0]

    @lazy
    def slopes(self) -> Array:
        return self.slopes_of(self.live).T

    @lazy
    def excess(self) -> float:
        """The mean of Σ / Σ̂."""
        if self.degrees <= self.rank + 4:
            raise ValueError(
                f"Allowing for the estimated Σ needs {self.rank + 6} rows for {self.rank} targets. Pass more rows."
            )
        return self.degrees / (self.degrees - self.rank - 2)

    @lazy
    def unbiased_signal(self) -> Array:
        """M less what the errors of the slopes and of Σ̂ add to it. It need not be definite."""
        return self.signal / self.excess - self.n_features / self.degrees * np.eye(self.rank)


def positive_part(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * np.maximum(values, 0)[..., None, :] @ vectors.mT


def wishart_roots(rng: np.random.Generator, degrees: float, order: int, size: int) -> Array:
    """Roots B (size, order, order) of Wishart(degrees, I) draws B Bᵀ, by Bartlett's decomposition."""
    roots = np.tril(normals(rng, size, order, order), -1)
    place = np.arange(order)
    squares = rng.chisquare(np.maximum(degrees - place, 1), (size, order))
    roots[:, place, place] = np.sqrt(squares)
    return roots * (place < degrees)  # fewer degrees than the order give a singular matrix


@cache
def pairs(order: int) -> tuple[Array, Array]:
    """The rows and columns of the P entries of a lower triangle."""
    return np.tril_indices(order)


def pair_products(slopes: Array) -> Array:
    """From (..., D, L) to (..., D, P)."""
    a, b = pairs(slopes.shape[-1])
    return slopes[..., a] * slopes[..., b]


def with_identity(matrices: Array) -> Array:
    """For C (..., L, L): δ_ac C_bd + δ_ad C_bc + δ_bc C_ad + δ_bd C_ac over the pairs (a, b) and (c, d)."""
    c, d = pairs(matrices.shape[-1])
    a, b = c[:, None], d[:, None]
    return np.sum([(i == k) * matrices[..., j, n] for i, j in ((a, b), (b, a)) for k, n in ((c, d), (d, c))], axis=0)
