"""Blockwise tapering (Lee, Lee and Lee): regress on a window of the last covariates."""

import math
from dataclasses import dataclass

import numpy as np

from .._typing import ArrayLike
from .._validation import as_integer, as_number
from ..linalg.band import Bands
from ..linalg.dense import reciprocal
from ..linalg.operator import Operators
from ..linalg.public_matrix import SymmetricBand
from ..linalg.public_operator import ConditionalOperator
from ..linalg.structure import Law, Scaled, Structure
from ..linalg.triangular import Triangular
from ..moments.moments import Moments, Reach
from .model import Conditioning, Model, without_constants
from .regularisers import Tapering


def window_size(k: int, a: float) -> int:
    return 2 * math.floor(a * k * math.log(k))


def window_operator(covariance: Bands, window: Bands, p0: int) -> Operators:
    """Σ_YW Σ_WW⁻¹, where `window` is the block Σ_WW of the last covariates, adjusted or not."""
    m, size, _ = window.entries.shape
    cross = Triangular(covariance.entries).boundary(p0)[:, :, -size:]
    sides = np.zeros((m, size, max(cross.shape[1], 1)))
    sides[:, size - cross.shape[2] :, : cross.shape[1]] = cross.mT
    return Operators(covariance.entries.shape[1] - p0, window.solve(sides).mT)


@dataclass(frozen=True)
class Blockwise(Model):
    tapering: Tapering
    size: int  # of the window, at most p0
    n_responses: int
    borrows_residual: bool  # from the tapering estimator on all the variables, as the paper's criterion does
    shapes_regions = True

    @property
    def reach(self) -> Reach:
        return self.tapering.reach

    @property
    def window(self) -> float:
        return np.inf if self.borrows_residual else self.size

    def law(self, moments: Moments) -> Law:
        rescaled, scale = moments.rescaled(self.tapering.standardize)
        tapered, p0 = self.tapering.tapered(rescaled), scale.shape[1] - self.n_responses
        start = p0 - self.size
        operator = Operators.zero(len(scale), self.n_responses)
        if self.size:
            window = rescaled.shared("window", (self.tapering.k, start), lambda: Bands(tapered.entries[:, start:p0]))
            operator = window_operator(tapered, window.adjusted(self.tapering.eps), p0)
            operator = operator.scaled(scale[:, p0:], reciprocal(scale[:, start:p0]))

        def residual() -> Structure:
            if self.borrows_residual:
                whole = Conditioning(self.tapering, self.n_responses)
                return moments.shared("borrowed", whole, lambda: whole.law(moments).residual)
            local = Bands(tapered.entries[:, start:]).adjusted(self.tapering.eps)
            divisor = 1 + local.shift if self.tapering.standardize else None
            conditional = local.residual(self.size) if self.size else local
            return without_constants(Scaled(conditional, scale[:, p0:], divisor), moments)

        return Law(operator, residual)


def conditional_operator(
    cov: ArrayLike, p0: int, *, window: int | None = None, eps: float | None = None
) -> ConditionalOperator:
    """The conditional mean operator Σ_YX Σ_XX⁻¹ of a banded covariance, in O(p bandwidth²).

    Parameters
    ----------
    cov : SymmetricBand
        The covariance of p0 covariates followed by q = p - p0 responses.
    p0 : int
        From 1 to p - 1.
    window : int, optional
        Regress on only this many of the last covariates, which is blockwise tapering. It is clipped to p0.
    eps : float, optional
        First lift the least eigenvalue to `eps`: that of the window if there is one, else that of all of `cov`.

    Returns
    -------
    ConditionalOperator
        Of shape (q, p0). At most `bandwidth` of its rows are not zero.

    Examples
    --------
    >>> import condmean_fast as cm
    >>> cov = cm.SymmetricBand([[2, 2, 2], [1, 1, 0]])
    >>> cm.conditional_operator(cov, p0=2).to_dense().round(3)
    array([[-0.333,  0.667]])
    """
    if not isinstance(cov, SymmetricBand):
        raise TypeError(f"`cov` must be a SymmetricBand, not {type(cov).__name__}. See `SymmetricBand.from_dense`.")
    p0 = as_integer("p0", p0, 1, cov.shape[0] - 1)
    floor = None if eps is None else as_number("eps", eps, positive=False)
    if window is None:
        # Only the covariates' block has to be definite.
        shift = None if floor is None else cov._stack.adjusted(floor).shift
        operator = Bands(cov._stack.entries, shift).regression(p0)
    elif size := min(as_integer("window", window, 0), p0):
        block = Bands(cov._stack.entries[:, p0 - size : p0])
        operator = window_operator(cov._stack, block if floor is None else block.adjusted(floor), p0)
    else:
        operator = Operators.zero(1, cov.shape[0] - p0)
    return ConditionalOperator(operator, p0)
