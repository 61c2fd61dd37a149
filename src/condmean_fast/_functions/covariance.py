"""The public functions from rows to banded and tapered covariances."""

from dataclasses import replace
from typing import Self

from .._data.columns import Columns
from .._data.dataset import Dataset
from .._data.moments import Moments, Needs, merge
from .._data.reading import read_dataset
from .._linalg.entries import flat_weights, reweigh, taper_weights
from .._linalg.public_matrix import SymmetricBand
from .._typing import Array, ArrayLike, Taper
from .._validation import as_flag, as_integer, as_non_negative, check_row_count


def banded_covariance(
    Z: ArrayLike,
    k: int,
    *,
    assume_centered: bool = False,
    ddof: float = 0,
    sample_weight: ArrayLike = None,
    n_threads: int | None = None,
) -> SymmetricBand:
    """The sample covariance at lags 0 to `k`.

    It takes one pass over the rows, and 2 n p k flops.

    Parameters
    ----------
    Z : array of shape (n, p)
        Rows of ordered variables, of any real type and layout, or a Dask array. It is
        not copied.
    k : int
        The greatest lag kept. Values of p or more keep the whole matrix.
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
    SymmetricBand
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
    width = min(as_integer("k", k, 0) + 1, data.n_columns)
    return _covariance(data, flat_weights(width), assume_centered, ddof, n_threads)


def tapered_covariance(
    Z: ArrayLike,
    k: int,
    *,
    taper: Taper = "auto",
    assume_centered: bool = False,
    ddof: float = 0,
    sample_weight: ArrayLike = None,
    n_threads: int | None = None,
) -> SymmetricBand:
    """The sample covariance times weights that fall to zero at lag `k`.

    The cost and the other parameters are those of `banded_covariance`.

    Parameters
    ----------
    Z : array of shape (n, p)
        Rows of ordered variables.
    k : int
        The first lag with weight zero, at least 1.
    taper : {"auto", "trapezoid", "gaspari-cohn"} or callable, default="auto"
        "auto" is the trapezoid. The trapezoid is 1 up to lag k / 2 and then falls
        linearly. Gaspari-Cohn, of half-width k / 2, keeps the matrix semi-definite. A
        function is called with each value of lag / k, and returns the weight.

    Returns
    -------
    SymmetricBand
        Of bandwidth k - 1.

    Examples
    --------
    >>> import condmean_fast as cm
    >>> cm.tapered_covariance([[0, 0, 0, 0], [2, 2, 2, 2]], k=4).to_dense()[0]
    array([1. , 1. , 1. , 0.5])
    """
    data = read_dataset(Z, None, sample_weight, name="Z")
    lag_weights = taper_weights(taper, as_integer("k", k, 1), data.n_columns)
    return _covariance(data, lag_weights, assume_centered, ddof, n_threads)


class BandMoments:
    """Means and banded covariances of rows that arrive in chunks, in O(p k) memory.

    Chunks of any size and order give the result of one call to `banded_covariance`.

    Parameters
    ----------
    k : int
        The greatest lag kept.

    Examples
    --------
    >>> import condmean_fast as cm
    >>> moments = cm.BandMoments(k=1).update([[0, 0, 0]]).update([[2, 4, 6]])
    >>> moments.mean, moments.covariance().diagonal()
    (array([1., 2., 3.]), array([1., 4., 9.]))
    """

    def __init__(self, k: int) -> None:
        self.k = as_integer("k", k, 0)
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
        chunk = data.moments(Needs(self.k), center=True, n_threads=n_threads)
        return self._add(chunk, data.x_columns)

    def merge(self, other: "BandMoments") -> Self:
        """Add the rows that `other` has seen, in O(p k), and return self."""
        if not isinstance(other, BandMoments) or other.k != self.k:
            raise ValueError(
                f"`other` must be a BandMoments with the same k = {self.k}, but is "
                f"{other!r}."
            )
        if self._columns is not None and other._columns is not None:
            self._columns.check(replace(other._columns, argument="other"))
        return self._add(other._moments, other._columns)

    def covariance(self, ddof: float = 0) -> SymmetricBand:
        """The band so far, with divisor `count - ddof`."""
        band = self._so_far().band
        lag_weights = _correction(self.count, ddof) * flat_weights(band.shape[2])
        return SymmetricBand._own(reweigh(band, lag_weights))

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


def _covariance(
    data: Dataset,
    lag_weights: Array,
    assume_centered: bool,
    ddof: float,
    n_threads: int | None,
) -> SymmetricBand:
    center = not as_flag("assume_centered", assume_centered)
    check_row_count("Z", data.n_rows, 1 + center, "a covariance about the sample mean")
    needs = Needs(len(lag_weights) - 1)
    moments = data.moments(needs, center, n_threads=_as_thread_count(n_threads))
    lag_weights = _correction(moments.weight.item(), ddof) * lag_weights
    band = moments.band
    if (lag_weights != 1).any():
        reweigh(band, lag_weights, out=band)
    return SymmetricBand._own(band)


def _as_thread_count(n_threads: int | None) -> int | None:
    return None if n_threads is None else as_integer("n_threads", n_threads, 1)


def _correction(count: float, ddof: float) -> float:
    if as_non_negative("ddof", ddof) >= count:
        raise ValueError(
            f"`ddof` is {ddof}, but must be below the number of rows or the sum of "
            f"weights, {count:g}."
        )
    return count / (count - ddof)
