"""Convex weights for the winners of several families."""

import numpy as np
from scipy.optimize import nnls

from .._typing import Array

# The objective also holds this many rows' worth of each candidate's own error. With few
# rows, that averages near-ties.
_SMOOTHING_ROWS = 8


def blend_weights(gram: Array, n_rows: int) -> Array:
    """The weights that minimise the blend's error, from its members' Gram matrix.

    They are at least 0, and sum to 1.
    """
    errors = gram.diagonal()
    if not errors.min() > 0:
        return np.eye(len(gram))[errors.argmin()]
    loaded = (gram + _SMOOTHING_ROWS / n_rows * np.diag(errors)) / errors.min()
    # Least squares pulls the sum of the weights towards 1; rescaling the solution then
    # solves the constrained problem.
    design = np.vstack([np.linalg.cholesky(loaded).T, np.ones(len(gram))])
    target = np.eye(len(design))[-1]
    weights = nnls(design, target, maxiter=30 * len(gram))[0]
    weights[weights < 1e-3 * weights.max()] = 0
    return weights / weights.sum()
