"""The map between the parameters of an inverse regression and those of the forward one."""

from contextlib import suppress
from typing import Any

import numpy as np

from .._kernels import kernels
from .._typing import Array, ArrayLike
from .._validation import as_doubles, as_floats, check_finite, raise_not_finite
from ..linalg.band import Bands, Diagonals
from ..linalg.dense import whitening
from ..linalg.entries import from_dense
from ..linalg.low_rank import LowRankUpdate
from ..linalg.public_matrix import StructuredMatrix
from ..linalg.structure import Structure
from .inverse import ForwardModel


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
    slopes = as_doubles("coef", coef)
    if slopes.ndim != 2 or slopes.size == 0:
        raise ValueError(f"`coef` must have shape (outputs, inputs), but has shape {slopes.shape}.")
    n_outputs, n_inputs = slopes.shape
    inputs = _as_covariance("input_covariance", input_covariance, n_inputs)
    noise = _as_covariance("noise_covariance", noise_covariance, n_outputs)
    if n_outputs < n_inputs:
        check_finite("coef", slopes)
        return _invert_through_outputs(slopes, inputs, noise)

    root = inputs if isinstance(inputs, np.ndarray) else inputs.colorize(np.eye(n_inputs)[None])
    structure = _as_structure(noise)
    with np.errstate(invalid="ignore", over="ignore"):
        forward = ForwardModel(root, root.mT @ slopes.T, structure)
    if not forward.is_finite:
        raise_not_finite("coef", slopes)
    outputs = StructuredMatrix(LowRankUpdate(structure, forward.slopes.mT))
    is_compact = structure is noise and n_outputs > n_inputs
    return forward.coef[0], outputs if is_compact else outputs.to_dense(), forward.residual[0]


def _invert_through_outputs(
    slopes: Array, inputs: Structure | Array, noise: Structure | Array
) -> tuple[Array, Any, Any]:
    """For fewer outputs than inputs, the small matrix to invert is Γ*."""
    structure = _as_structure(inputs)
    cross = structure.multiply(slopes.T[None])[0].T
    outputs = StructuredMatrix(_as_structure(noise)).to_dense() + cross @ slopes.T
    whitener = whitening(outputs[None], outputs.diagonal()[None], least_share=0).whitener[0]
    removed = whitener @ cross
    residual = StructuredMatrix(LowRankUpdate(structure, removed.T[None], sign=-1))
    return removed.T @ whitener, outputs, residual if structure is inputs else residual.to_dense()


def _as_structure(covariance: Structure | Array) -> Structure:
    if isinstance(covariance, Structure):
        return covariance
    return Bands(from_dense(covariance @ covariance.mT, covariance.shape[1]))


def _as_covariance(name: str, given: Any, order: int) -> Structure | Array:
    """A stack of one: a structure for what is compact, and a square root for what is dense."""
    matrix = given if isinstance(given, StructuredMatrix) else as_floats(name, given)
    if matrix.shape not in ((order,), (order, order)):
        raise ValueError(f"`{name}` must have shape ({order}, {order}) or ({order},), but has {matrix.shape}.")
    if isinstance(matrix, StructuredMatrix):
        with suppress(np.linalg.LinAlgError):
            if np.isfinite(matrix.logdet):
                return matrix._stack
    elif matrix.ndim == 1:
        if matrix.min() > 0:
            return Diagonals(matrix[None].copy())
    elif kernels.is_symmetric(matrix, order):
        factors = whitening(matrix[None], matrix.diagonal()[None], least_share=0)
        if factors.rank[0] == order:
            return factors.root
    raise np.linalg.LinAlgError(f"`{name}` must be symmetric and positive definite. Add a little to its diagonal.")
