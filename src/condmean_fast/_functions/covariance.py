"""The public functions from rows to banded and tapered covariances."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._data.columns import Columns
from .._data.dataset import Dataset
from .._data.moments import Moments, Needs, merge
from .._data.reading import read_dataset
from .._linalg.entries import flat_weights, reweigh, taper_weights
from .._linalg.positions import Positions, as_positions, have_same_places
from .._linalg.public_band import SymmetricBand
from .._linalg.public_neighbours import PositionBand
from .._typing import Array, ArrayLike, Taper
from .._validation import (
    as_flag,
    as_integer,
    as_non_negative,
    as_positive,
    check_row_count,
)


def banded_covariance(
    Z: ArrayLike,
    k: float,
    *,
    positions: Any = None,
    assume_centered: bool = False,
    ddof: float = 0,
    sample_weight: ArrayLike = None,
    n_threads: int | None = None,
) -> Any:
    """The sample covariance at lags 0 to `k`, or among variables up to `k` apart.

    It takes one pass over the rows, and 2 n p k flops.

    Parameters
    ----------
    Z : array of shape (n, p)
        Rows of ordered variables, of any real type and layout, or a Dask array. It is
        not copied.
    k : int or float
        The greatest lag kept, or the greatest distance. Lags of p or more keep the
        whole matrix.
    positions : Positions or array of shape (p,) or (p, d), optional
        Where the variables are. `k` is then in their unit.
    assume_centered : bool, default=False
        Take the mean to be zero.
    ddof : float, default=0
        The divisor is n, or the sum of the weights, less `ddof`. `np.cov` uses 1.
    sample_weight : array of shape (n,), optional
        Non-negative weights that count as repeats of a row.
    n_threads : int, optional
        By default, as many as BLAS is allowed. The result does not depend on it.

    Returns
    -------
    SymmetricBand, or PositionBand with `positions`
        It need not be positive definite; see `SymmetricBand.adjust`.

    Examples
    --------
    >>> import condmean_fast as cm
    >>> cm.banded_covariance([[0, 0, 0], [2, 4, 6]], k=1).to_dense()
    array([[1., 2., 0.],
           [2., 4., 6.],
           [0., 6., 9.]])
    """
    data = read_dataset(Z, None, sample_weight, name="Z")
    needs = _needs(data, k, positions)
    return _covariance(data, needs, None, assume_centered, ddof, n_threads)


def tapered_covariance(
    Z: ArrayLike,
    k: float,
    *,
    positions: Any = None,
    taper: Taper = "auto",
    assume_centered: bool = False,
    ddof: float = 0,
    sample_weight: ArrayLike = None,
    n_threads: int | None = None,
) -> Any:
    """The sample covariance times weights that fall to zero at lag `k`.

    The cost and the other parameters are those of `banded_covariance`.

    Parameters
    ----------
    Z : array of shape (n, p)
        Rows of ordered variables.
    k : int or float
        The first lag, or the distance, with weight zero.
    taper : {"auto", "trapezoid", "gaspari-cohn"} or callable, default="auto"
        "auto" is the trapezoid, or Gaspari-Cohn with `positions`.
        The trapezoid is 1 up to lag k / 2 and then falls linearly.
        Gaspari-Cohn, of half-width k / 2, keeps the matrix semi-definite. A
        function is called with each value of lag / k, and returns the weight.

    Returns
    -------
    SymmetricBand of bandwidth k - 1, or PositionBand with `positions`

    Examples
    --------
    >>> import condmean_fast as cm
    >>> cm.tapered_covariance([[0, 0, 0, 0], [2, 2, 2, 2]], k=4).to_dense()[0]
    array([1. , 1. , 1. , 0.5])
    """
    data = read_dataset(Z, None, sample_weight, name="Z")
    if positions is None:
        weights = taper_weights(taper, as_integer("k", k, 1), data.n_columns)
        needs = Needs(len(weights) - 1)
    else:
        needs = _needs(data, as_positive("k", k), positions)
        assert needs.positions is not None
        weights = needs.positions._weights(needs.positions._pairs(k), k, taper)
    return _covariance(data, needs, weights, assume_centered, ddof, n_threads)


class BandMoments:
    """Means and banded covariances of rows that arrive in chunks, in O(p k) memory.

    Chunks of any size and order give the result of one call to `banded_covariance`.

    Parameters
    ----------
    k : int or float
        The greatest lag kept, or the greatest distance.
    positions : Positions or array, optional
        As in `banded_covariance`.

    Examples
    --------
    >>> import condmean_fast as cm
    >>> moments = cm.BandMoments(k=1).update([[0, 0, 0]]).update([[2, 4, 6]])
    >>> moments.mean, moments.covariance().diagonal()
    (array([1., 2., 3.]), array([1., 4., 9.]))
    """

    def __init__(self, k: float, *, positions: Any = None) -> None:
        if not (positions is None or isinstance(positions, Positions)):
            positions = Positions(positions)
        self.k = as_integer("k", k, 0) if positions is None else as_non_negative("k", k)
        self.positions = positions
        self._moments: Moments | None = None
        self._columns: Columns | None = None

    @property
    def count(self) -> float:
        """The number of rows so far, or the sum of their weights."""
        return self._moments.weight.item() if self._moments else 0.0

    @property
    def mean(self) -> Array:
        """The column means, shape (p,)."""
        return self._so_far().mean[0].copy()

    def update(
        self,
        Z: ArrayLike,
        *,
        sample_weight: ArrayLike = None,
        n_threads: int | None = None,
    ) -> Self:
        """Add rows of shape (n, p), in O(n p k), and return self.

        An empty chunk changes nothing.
        """
        if getattr(Z, "ndim", None) == 2 and Z.shape[0] == 0:
            return self
        data = read_dataset(Z, None, sample_weight, name="Z")
        n_threads = _as_thread_count(n_threads)
        if self._columns is not None:
            self._columns.check(data.x_columns)
        if data.weights is not None and not data.weights.any():
            return self
        needs = _needs(data, self.k, self.positions)
        chunk = data.moments(needs, center=True, n_threads=n_threads)
        return self._add(chunk, data.x_columns)

    def merge(self, other: "BandMoments") -> Self:
        """Add the rows that `other` has seen, in O(p k), and return self."""
        if not isinstance(other, BandMoments) or other.k != self.k:
            raise ValueError(
                f"`other` must be a BandMoments with the same k = {self.k}, but is "
                f"{other!r}."
            )
        if not have_same_places(self.positions, other.positions):
            raise ValueError("`other` has other `positions`. Pass the same to both.")
        if self._columns is not None and other._columns is not None:
            self._columns.check(replace(other._columns, argument="other"))
        return self._add(other._moments, other._columns)

    def covariance(self, ddof: float = 0) -> Any:
        """The band so far, with divisor `count - ddof`."""
        return _published(self._so_far(), None, ddof, may_overwrite=False)

    def _so_far(self) -> Moments:
        if self._moments is None:
            raise ValueError(
                "This BandMoments has seen no rows. Call `update(Z)` first."
            )
        return self._moments

    def _add(self, moments: Moments | None, columns: Columns | None) -> Self:
        self._moments = merge(self._moments, moments)
        self._columns = self._columns or columns
        return self

    def __repr__(self) -> str:
        return f"BandMoments(k={self.k})"


def _needs(data: Dataset, k: float, positions: Any) -> Needs:
    if positions is None:
        return Needs(min(as_integer("k", k, 0), data.n_columns - 1))
    at = as_positions(positions, data.n_columns, "`Z`")
    return Needs(radius=as_non_negative("k", k), positions=at)


def _covariance(
    data: Dataset,
    needs: Needs,
    weights: Array | None,
    assume_centered: bool,
    ddof: float,
    n_threads: int | None,
) -> SymmetricBand | PositionBand:
    center = not as_flag("assume_centered", assume_centered)
    check_row_count("Z", data.n_rows, 1 + center, "a covariance about the sample mean")
    moments = data.moments(needs, center, n_threads=_as_thread_count(n_threads))
    return _published(moments, weights, ddof, may_overwrite=True)


def _published(
    moments: Moments, weights: Array | None, ddof: float, may_overwrite: bool
) -> SymmetricBand | PositionBand:
    """Times the weight of each lag or pair, if there are any."""
    factor = correction(moments.weight.item(), ddof)
    is_unchanged = weights is None and factor == 1 and may_overwrite
    if moments.nearby is None:
        band = moments.band
        if not is_unchanged:
            weights = flat_weights(band.shape[2]) if weights is None else weights
            band = reweigh(band, factor * weights, out=band if may_overwrite else None)
        return SymmetricBand._own(band)
    positions, pairs, values = moments.nearby
    if not is_unchanged:
        values = np.multiply(values, factor, out=values if may_overwrite else None)
        values *= 1 if weights is None else weights
    return PositionBand(positions, pairs, values)


def _as_thread_count(n_threads: int | None) -> int | None:
    return None if n_threads is None else as_integer("n_threads", n_threads, 1)


def correction(count: float, ddof: float) -> float:
    if as_non_negative("ddof", ddof) >= count:
        raise ValueError(
            f"`ddof` is {ddof}, but must be below the number of rows or the sum of "
            f"weights, {count:g}."
        )
    return count / (count - ddof)
