"""The papers' comparators, with the same tuning and regions as every regressor."""

from .lasso import BootstrapLasso
from .least_squares import LeastSquares, ReducedRank
from .sparse_factors import SOFAR, SparseReducedRank

__all__ = [
    "SOFAR",
    "BootstrapLasso",
    "LeastSquares",
    "ReducedRank",
    "SparseReducedRank",
]
