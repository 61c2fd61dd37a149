"""How well predictions match their outcomes."""

import numpy as np

from .._data.dataset import Dataset
from .._data.moments import Needs
from .._linalg.dense import reciprocal, squared_norms
from .._typing import Array


def r_squared(outcomes: Dataset, errors: Array) -> Array:
    """Of each response, under the outcomes' weights.

    As in scikit-learn, a constant response scores 1 if it is predicted exactly, and
    otherwise 0.
    """
    moments = outcomes.moments(Needs(), center=True)
    variance = moments.variance()[0]
    if outcomes.weights is not None:
        errors = errors * np.sqrt(outcomes.weights)[:, None]
    mean_squares = squared_norms(errors[None])[0] / moments.weight
    explained = 1 - mean_squares * reciprocal(variance)
    return np.where(variance > 0, explained, mean_squares == 0)
