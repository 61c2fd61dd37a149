"""A diagonal inverse regression in the coordinates where Σ = I and Γ = I, in which its inference is derived."""

import numpy as np

from .._lazy import lazy
from .._typing import Array
from ..models.inverse import InverseLaw


class StandardFit:
    """Slopes (D, L) of the features that vary on the targets' span. There A* = S slopesᵀ, with S = (I + M)⁻¹."""

    def __init__(self, law: InverseLaw) -> None:
        regression, stretch = law.regression, np.sqrt(law.inflation.item())
        spanned = np.arange(len(regression.root[0])) < regression.rank[0]
        self.live = law.noise.scale[0] > 0
        if not (spanned.any() and self.live.any()):
            raise ValueError("Every target or every feature is constant, so there is nothing to infer.")
        self.noise_scale = law.noise.scale[0, self.live] * stretch
        self.slopes = (regression.slopes[0, spanned][:, self.live] * stretch / self.noise_scale).T
        self.root = regression.root[0][:, spanned] * stretch
        self.whitener = regression.whitener[0, spanned] / stretch
        self.signal = self.slopes.T @ self.slopes  # M
        self.degrees = float(regression.degrees[0])
        self.n_features, self.rank = self.slopes.shape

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

    def to_features(self, values: Array) -> Array:
        """Coefficients (outputs, D) on standardised features, on all the features in their own units."""
        out = np.zeros((len(values), len(self.live)))
        out[:, self.live] = values / self.noise_scale
        return out


def positive_part(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * np.maximum(values, 0)[..., None, :] @ vectors.mT


def wishart_roots(rng: np.random.Generator, degrees: float, order: int, size: int) -> Array:
    """Roots B (size, order, order) of Wishart(degrees, I) draws B Bᵀ, by Bartlett's decomposition."""
    roots = np.tril(rng.standard_normal((size, order, order)), -1)
    place = np.arange(order)
    squares = rng.chisquare(np.maximum(degrees - place, 1), (size, order))
    roots[:, place, place] = np.sqrt(squares)
    return roots * (place < degrees)  # fewer degrees than the order give a singular matrix


def signal_covariance(slopes: Array, slope_variance: float, noise_variance: float) -> Array:
    """The covariance (..., P, P) of the lower triangle of M̂, from those of a slope and of an entry of Σ̂."""
    a, b = np.tril_indices(slopes.shape[-1])
    products = slopes[..., a] * slopes[..., b]
    eye, signal = np.eye(slopes.shape[-1]), slopes.mT @ slopes
    from_slopes = pair_covariance(eye, signal) + pair_covariance(signal, eye)
    return slope_variance * from_slopes + noise_variance * (products.mT @ products)


def pair_covariance(left: Array, right: Array) -> Array:
    """left[a, c] right[b, d] + left[a, d] right[b, c] for the pairs (a, b) and (c, d) of a lower triangle."""
    c, d = np.tril_indices(left.shape[-1])
    a, b = c[:, None], d[:, None]
    return left[..., a, c] * right[..., b, d] + left[..., a, d] * right[..., b, c]
