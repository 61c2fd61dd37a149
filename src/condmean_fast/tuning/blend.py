"""Convex weights for the winners of several families."""

import numpy as np
from scipy.optimize import nnls

from .._typing import Array

# Adds this share of each candidate's own error to the objective, which averages near-ties.
SMOOTHING = 0.02


def blend_weights(gram: Array) -> Array:
    """The weights, at least 0 and summing to 1, that minimise the blend's error, from the residuals' Gram matrix."""
    errors = gram.diagonal()
    if not errors.min() > 0:
        return np.eye(len(gram))[errors.argmin()]
    loaded = (gram + SMOOTHING * np.diag(errors)) / errors.min()
    # Least squares pulls the sum of the weights towards 1; rescaling the solution then solves the constrained problem.
    design = np.vstack([np.linalg.cholesky(loaded).T, np.ones(len(gram))])
    weights = nnls(design, np.eye(len(design))[-1], maxiter=30 * len(gram))[0]
    weights[weights < 1e-3 * weights.max()] = 0
    return weights / weights.sum()
