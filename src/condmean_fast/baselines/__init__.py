"""The methods that the two papers compare with, on the same tuning and region code as the other regressors."""

from .lasso import BootstrapLasso
from .least_squares import LeastSquares, ReducedRank
from .sparse_factors import SOFAR, SparseReducedRank

__all__ = ["SOFAR", "BootstrapLasso", "LeastSquares", "ReducedRank", "SparseReducedRank"]
