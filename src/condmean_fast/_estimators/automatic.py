"""The lists of estimators that "auto" stands for.

A structure appears twice, with short and with long reach, where blending both winners
measured better than choosing between them. The grids were thinned on two dozen real and
simulated sets, while that cost no accuracy.
"""

from functools import partial
from typing import Any

from .._families import grids
from .._families.grids import DataSummary
from .covariance import (
    BandedCovariance,
    BandedPrecision,
    RidgeCovariance,
    TaperedCovariance,
)

# Factors and ridge decompose a matrix of order min(n, p) in every fold, so beyond this
# they are left out.
MAX_DECOMPOSED_ORDER = 2000
# Gaspari-Cohn's taper keeps what the factors leave semi-definite, so the floor only has
# to clear rounding.
_FLOOR = 1e-7


def covariances(summary: DataSummary) -> list[Any]:
    lags = partial(_lags, summary)
    estimators: list[Any] = [
        TaperedCovariance(k=lags([4, 8, 16, 64], 4), eps=0.1, taper="gaspari-cohn"),
        BandedPrecision(k=lags([1, 2, 4]), ridge=[0.3, 0.1, 0.01, 1e-4]),
        BandedPrecision(k=lags([8, 16, 32]), ridge=[1.0, 0.3, 0.1, 0.01, 1e-3, 1e-4]),
    ]
    if _can_decompose(summary):
        for counts in _factor_counts(summary, [1, 2], [4, 8, 12]):
            estimators.append(
                TaperedCovariance(
                    k=lags([6, 24], 4),
                    eps=_FLOOR,
                    n_factors=counts,
                    taper="gaspari-cohn",
                )
            )
        estimators.append(RidgeCovariance())
    return estimators


def noises(summary: DataSummary) -> list[Any]:
    ridges = grids.ridges(1, highest=0, lowest=-6)
    estimators: list[Any] = [
        "diagonal",
        *(BandedPrecision(k=k, ridge=ridges) for k in _lags(summary, [4, 32])),
    ]
    if _can_decompose(summary):
        for counts in _factor_counts(summary, [1, 2, 3, 5, 8, 12, 20]):
            estimators.append(BandedCovariance(k=0, eps=_FLOOR, n_factors=counts))
        estimators.append(RidgeCovariance())
    return estimators


def _lags(summary: DataSummary, lags: list[int], stretch: int = 1) -> list[int]:
    """Clipped to where the band is whole, at `stretch` times the last lag."""
    return sorted({min(lag, stretch * (summary.n_variables - 1)) for lag in lags})


def _can_decompose(summary: DataSummary) -> bool:
    return min(summary.n_rows, summary.n_variables) <= MAX_DECOMPOSED_ORDER


def _factor_counts(summary: DataSummary, *lists: list[int]) -> list[list[int]]:
    most = summary.most_factors
    return [
        kept
        for counts in lists
        if (kept := [count for count in counts if count <= most])
    ]
