"""Rows simulated from the two papers' designs, with their true parameters."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, linalg, optimize

from ._batches import batches
from ._functions.inversion import invert_regression
from ._lazy import lazy
from ._linalg.public_matrix import StructuredMatrix
from ._memory import require_floats
from ._typing import Array, Seed
from ._validation import as_generator, as_integer, as_number

__all__ = [
    "BandableTruth",
    "InverseRegressionTruth",
    "make_bandable",
    "make_inverse_regression",
]

# Beyond this order the least eigenvalue is extrapolated, as its distance from the limit
# falls with 1 / p².
_EXACT_ORDER = 2000


@dataclass(frozen=True)
class BandableTruth:
    """The parameters behind `make_bandable`.

    The dense ones are built on first use, and cost O(p²) memory.

    Attributes
    ----------
    autocovariance : array of shape (p,)
        The covariance at each lag.
    p0 : int
    """

    autocovariance: Array
    p0: int

    @lazy
    def covariance(self) -> Array:
        """Σ₀, shape (p, p)."""
        require_floats(
            3 * len(self.autocovariance) ** 2,
            "The true covariance",
            "Use `autocovariance`.",
        )
        return linalg.toeplitz(self.autocovariance)

    @lazy
    def coef(self) -> Array:
        """Σ_YX Σ_XX⁻¹, shape (q, p0)."""
        head = self.covariance[: self.p0]
        return linalg.solve(head[:, : self.p0], head[:, self.p0 :], assume_a="pos").T

    @lazy
    def residual_covariance(self) -> Array:
        """The covariance of Y given X, shape (q, q)."""
        return (
            self.covariance[self.p0 :, self.p0 :]
            - self.coef @ self.covariance[: self.p0, self.p0 :]
        )


def make_bandable(
    n: int = 250,
    p: int = 500,
    p0: int | None = None,
    *,
    alpha: float = 0.1,
    rho: float = 0.6,
    min_eigenvalue: float = 0.5,
    random_state: Seed = None,
) -> tuple[Array, Array, BandableTruth]:
    """Gaussian rows from the design of Lee, Lee and Lee, in O(n p log p).

    The covariance at lag d > 0 is `rho * d ** -(alpha + 1)`, and the variance makes the
    least eigenvalue `min_eigenvalue`.

    Parameters
    ----------
    n, p : int
        Rows and columns.
    p0 : int, optional
        Covariates; by default 0.8 p.
    alpha, rho, min_eigenvalue : float
        The defaults are the paper's.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    X : array of shape (n, p0)
    Y : array of shape (n, p - p0)
    truth : BandableTruth

    Examples
    --------
    >>> from condmean_fast.datasets import make_bandable
    >>> X, Y, truth = make_bandable(20, 50, random_state=0)
    >>> X.shape, Y.shape, truth.coef.shape
    ((20, 40), (20, 10), (10, 40))
    """
    n = as_integer("n", n, 1)
    p = as_integer("p", p, 2)
    p0 = int(0.8 * p) if p0 is None else as_integer("p0", p0, 1, p - 1)
    alpha = as_number("alpha", alpha, positive=True)
    rho = as_number("rho", rho, positive=False)
    floor = as_number("min_eigenvalue", min_eigenvalue, positive=True)
    rng = as_generator(random_state)
    require_floats(n * p, "The sample", "Pass a smaller `n` or `p`.")

    half = fft.next_fast_len(max(p, 1024), real=True)
    lags = np.r_[0.0, rho * np.arange(1.0, half + 1) ** -(alpha + 1)]
    lags[0] = floor - rho * _least_eigenvalue(alpha, p)
    truth = BandableTruth(lags[:p].copy(), p0)
    # A circulant matrix that has the covariance as its corner is sampled exactly by one
    # transform.
    spectrum = fft.dct(lags, type=1)
    if spectrum.min() < 0:
        rows = rng.standard_normal((n, p)) @ linalg.cholesky(truth.covariance)
        return rows[:, :p0], rows[:, p0:], truth
    amplitudes = np.sqrt(spectrum * half)
    rows = np.empty((n, p))
    amplitudes[[0, -1]] *= np.sqrt(2)
    for part in batches(n, 2 * half):
        noise = rng.standard_normal((part.stop - part.start, 2 * half + 2)).view(
            np.complex128
        )
        rows[part] = fft.irfft(noise * amplitudes)[:, :p]
    return rows[:, :p0], rows[:, p0:], truth


@lru_cache(maxsize=64)  # simulations ask for the same design again and again
def _least_eigenvalue(alpha: float, p: int) -> float:
    """Of the matrix with d^-(alpha + 1) at lag d and a zero diagonal."""
    if p <= _EXACT_ORDER:
        matrix = linalg.toeplitz(np.r_[0, np.arange(1.0, p) ** -(alpha + 1)])
        return linalg.eigvalsh(matrix, subset_by_index=[0, 0])[0]
    coarse = _least_eigenvalue(alpha, 250)
    fine = _least_eigenvalue(alpha, 500)
    return fine - (coarse - fine) / 3 * (1 - (500 / p) ** 2)


@dataclass(frozen=True)
class InverseRegressionTruth:
    """The parameters behind `make_inverse_regression`, named as on `InverseRegression`.

    Attributes
    ----------
    inverse_coef : array of shape (D, L)
    target_covariance : array of shape (L, L)
    noise_variances : array of shape (D,)
    coef : array of shape (L, D)
    feature_covariance : structured matrix of shape (D, D)
    residual_covariance : array of shape (L, L)
    snr : float
        tr(A* Γ* A*ᵀ) / tr(Σ*).
    """

    inverse_coef: Array
    target_covariance: Array
    noise_variances: Array
    coef: Array
    feature_covariance: StructuredMatrix | Array
    residual_covariance: Array
    snr: float


def make_inverse_regression(
    n: int = 100,
    n_features: int = 100,
    n_targets: int = 2,
    *,
    case: int = 1,
    snr: float | None = None,
    random_state: Seed = None,
) -> tuple[Array, Array, InverseRegressionTruth]:
    """Rows x = A y + e with unit noise, from the design of Devijver and Perthame.

    It costs O(n D L).

    Parameters
    ----------
    n, n_features, n_targets : int
        N, D and L.
    case : {1, 2, 3}, default=1
        In cases 1 and 2, a tenth of each column of A is U(-2, 2) and the rest is zero.
        In case 3 all of A is U(-0.5, 0.5). The targets are independent in case 1.
        Otherwise they have unit variance, of which one common factor explains 70% to
        90%.
    snr : float, optional
        Scale A so that tr(A* Γ* A*ᵀ) / tr(Σ*) is this.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    X : array of shape (n, n_features)
    Y : array of shape (n, n_targets)
    truth : InverseRegressionTruth

    Examples
    --------
    >>> from condmean_fast.datasets import make_inverse_regression
    >>> X, Y, truth = make_inverse_regression(50, 100, 2, snr=7.5, random_state=0)
    >>> X.shape, round(truth.snr, 6)
    ((50, 100), 7.5)
    """
    n = as_integer("n", n, 1)
    d = as_integer("n_features", n_features, 1)
    size = as_integer("n_targets", n_targets, 1)
    case = as_integer("case", case, 1, 3)
    rng = as_generator(random_state)
    require_floats(n * d, "The sample", "Pass a smaller `n` or `n_features`.")
    if case == 3:
        slopes = rng.uniform(-0.5, 0.5, (d, size))
    else:
        is_active = np.repeat(
            np.arange(d)[:, None] < max(round(d / 10), 1), size, axis=1
        )
        slopes = rng.uniform(-2, 2, (d, size)) * rng.permuted(is_active, axis=0)
    targets = np.eye(size)
    if case > 1:
        loadings = np.sqrt(rng.uniform(0.7, 0.9, size))
        targets = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    if snr is not None:
        slopes *= _scale_for(
            as_number("snr", snr, positive=True), slopes.T @ slopes, targets
        )

    Y = rng.standard_normal((n, size)) @ linalg.cholesky(targets)
    X = rng.standard_normal((n, d))
    for part in batches(n, d):
        X[part] += Y[part] @ slopes.T
    coef, features, residual = invert_regression(slopes, targets, np.ones(d))
    ratio = float(np.trace(targets) / np.trace(residual) - 1)
    return (
        X,
        Y,
        InverseRegressionTruth(
            slopes, targets, np.ones(d), coef, features, residual, ratio
        ),
    )


def _scale_for(snr: float, signal: Array, targets: Array) -> float:
    def gap(log_scale: float) -> float:
        residual = np.linalg.inv(
            np.linalg.inv(targets) + np.exp(2 * log_scale) * signal
        )
        return np.trace(targets) / np.trace(residual) - 1 - snr

    if gap(-30) > 0 or gap(12) < 0:
        raise ValueError(
            f"`snr` of {snr} cannot be reached with these slopes. Pass more features "
            "or a lower `snr`."
        )
    return np.exp(optimize.brentq(gap, -30, 12))
