"""The conditional mean operator of a public matrix."""

from .._linalg.band import Bands
from .._linalg.operator import Operators
from .._linalg.public_matrix import SymmetricBand
from .._linalg.public_operator import ConditionalOperator
from .._typing import ArrayLike
from .._validation import as_integer, as_non_negative


def conditional_operator(
    cov: ArrayLike, p0: int, *, window: int | None = None, eps: float | None = None
) -> ConditionalOperator:
    """The conditional mean operator Σ_YX Σ_XX⁻¹ of a banded covariance.

    It costs O(p bandwidth²).

    Parameters
    ----------
    cov : SymmetricBand
        The covariance of p0 covariates followed by q = p - p0 responses.
    p0 : int
        From 1 to p - 1.
    window : int, optional
        Regress on only this many of the last covariates, which is blockwise tapering.
        It is clipped to p0.
    eps : float, optional
        First lift the least eigenvalue to `eps`: that of the window if there is one,
        else that of all of `cov`.

    Returns
    -------
    ConditionalOperator
        Of shape (q, p0). At most `bandwidth` of its rows are not zero.

    References
    ----------
    Lee, Lee and Lee, "Estimation of conditional mean operator under the bandable
    covariance structure".

    Examples
    --------
    >>> import condmean_fast as cm
    >>> cov = cm.SymmetricBand([[2, 2, 2], [1, 1, 0]])
    >>> cm.conditional_operator(cov, p0=2).to_dense().round(3)
    array([[-0.333,  0.667]])
    """
    if not isinstance(cov, SymmetricBand):
        raise TypeError(
            f"`cov` must be a SymmetricBand, not {type(cov).__name__}. See "
            "`SymmetricBand.from_dense`."
        )
    p0 = as_integer("p0", p0, 1, cov.shape[0] - 1)
    floor = None if eps is None else as_non_negative("eps", eps)
    band = cov._stack
    if window is None:
        # Only the covariates' block has to be definite.
        operator = _adjusted(band, floor).regression(p0)
    elif size := min(as_integer("window", window, 0), p0):
        block = Bands.of(band.entries[:, p0 - size : p0])
        operator = band.window_regression(_adjusted(block, floor), p0)
    else:
        operator = Operators.zero(1, cov.shape[0] - p0)
    return ConditionalOperator(operator.compact(), p0)


def _adjusted(band: Bands, floor: float | None) -> Bands:
    return band if floor is None else band.adjusted(floor)
