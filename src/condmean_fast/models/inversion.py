"""The map between the parameters of an inverse regression and those of the forward one."""

from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from .._validation import as_floats
from ..linalg.band import Identities
from ..linalg.low_rank import LowRankUpdate
from ..linalg.public_matrix import StructuredMatrix, SymmetricBand
from ..linalg.structure import Scaled


def invert_regression(coef: ArrayLike, input_covariance: Any, noise_covariance: Any) -> tuple[Array, Any, Any]:
    """Turn the model x = A y + e, y ~ N(0, Γ), e ~ N(0, Σ) into y = A* x + ε. The map is its own inverse.

    It gives Γ* = Σ + A Γ Aᵀ, Σ* = (Γ⁻¹ + Aᵀ Σ⁻¹ A)⁻¹ and A* = Σ* Aᵀ Σ⁻¹. Nothing of the larger order is dense unless
    it was passed so, and the cost is then O(D L²).

    Parameters
    ----------
    coef : array of shape (D, L)
        A.
    input_covariance : array of shape (L, L) or (L,), or a structured matrix
        Γ. A vector is a diagonal.
    noise_covariance : array of shape (D, D) or (D,), or a structured matrix
        Σ.

    Returns
    -------
    coef : array of shape (L, D)
        A*.
    input_covariance : array or structured matrix of shape (D, D)
        Γ*, structured if Σ is a vector or structured and D > L.
    noise_covariance : array or structured matrix of shape (L, L)
        Σ*, structured if Γ is a vector or structured and L > D.

    Examples
    --------
    >>> import condmean_fast as cm
    >>> coef, features, residual = cm.invert_regression([[1], [1]], [[1]], [1, 1])
    >>> coef.round(3), residual.round(3)
    (array([[0.333, 0.333]]), array([[0.333]]))
    """
    slopes = as_floats("coef", coef)
    if slopes.ndim != 2 or slopes.size == 0:
        raise ValueError(f"`coef` must have shape (outputs, inputs), but has shape {slopes.shape}.")
    inputs = _as_matrix("input_covariance", input_covariance, slopes.shape[1])
    noise = _as_matrix("noise_covariance", noise_covariance, slopes.shape[0])
    if slopes.shape[0] >= slopes.shape[1]:
        root = inputs.colorize(np.eye(slopes.shape[1]))
        loadings = (root.T @ slopes.T).T  # in column order, so that scaling its rows runs along memory
        weights = noise.solve(loadings)
        posterior = root @ np.linalg.inv(np.eye(len(root)) + loadings.T @ weights)
        outputs = StructuredMatrix(LowRankUpdate(noise._stack, loadings[None]), len(slopes))
        is_compact = _is_compact(noise_covariance) and slopes.shape[0] > slopes.shape[1]
        return posterior @ weights.T, outputs if is_compact else outputs.to_dense(), posterior @ root.T

    cross = inputs @ slopes.T
    dense_outputs = noise.to_dense() + slopes @ cross
    factor = np.linalg.cholesky(dense_outputs)
    removed = np.linalg.solve(factor, cross.T).T
    residual = StructuredMatrix(LowRankUpdate(inputs._stack, removed[None], sign=-1), len(cross))
    forward = np.linalg.solve(factor.T, removed.T).T
    return forward, dense_outputs, residual if _is_compact(input_covariance) else residual.to_dense()


def _is_compact(covariance: Any) -> bool:
    return isinstance(covariance, StructuredMatrix) or np.ndim(covariance) == 1


def _as_matrix(name: str, covariance: Any, order: int) -> StructuredMatrix:
    matrix = covariance if isinstance(covariance, StructuredMatrix) else as_floats(name, covariance)
    if matrix.shape not in ((order,), (order, order)):
        raise ValueError(f"`{name}` must have shape ({order}, {order}) or ({order},), but has {matrix.shape}.")
    if matrix.ndim == 1 and np.min(matrix) > 0:
        return StructuredMatrix(Scaled(Identities((1, order)), np.sqrt(matrix)[None]), order)
    try:
        if not isinstance(matrix, StructuredMatrix):
            matrix = SymmetricBand(matrix[None]) if matrix.ndim == 1 else SymmetricBand.from_dense(matrix, order)
        matrix.logdet  # noqa: B018
    except ValueError as error:
        raise np.linalg.LinAlgError(f"`{name}` must be symmetric and positive definite: {error}") from error
    return matrix
