"""The covariance estimators."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .._typing import Taper
from .._validation import as_integer, as_number
from ..models.regularisers import DualMLE, PrecisionBanding, Ridge, Standardizable, Tapering
from ..tuning import grids
from ..tuning.grids import Parameter, Params, Pilot, is_fixed
from .covariance_base import CovarianceEstimator
from .docstrings import shared_docs

count = partial(as_integer, low=0)
positive_count = partial(as_integer, low=1)
positive = partial(as_number, positive=True)
non_negative = partial(as_number, positive=False)


class _FactorsPlusBand(CovarianceEstimator):
    k: Any
    eps: Any
    n_factors: Any
    _least_k: int
    _tuned = ("n_factors", "k", "eps")

    def _needs_rows(self) -> bool:
        return not (is_fixed(self.n_factors) and self.n_factors == 0)

    def _parameters(self, pilot: Pilot) -> Sequence[Parameter]:
        # A taper is flat only up to half of k.
        most = 2 * pilot.n_variables if self._least_k else pilot.n_variables - 1

        def floors(earlier: Params) -> list[float]:
            return grids.floors(pilot.unit(self.standardize, earlier.get("n_factors", 0)))

        factors = Parameter("n_factors", self.n_factors, count, lambda _: grids.factor_counts(pilot))
        check_k = positive_count if self._least_k else count
        k = Parameter("k", self.k, check_k, lambda _: grids.bandwidths(pilot, self._least_k, most))
        return [factors] * self._needs_rows() + [k, Parameter("eps", self.eps, positive, floors)]


@shared_docs
class TaperedCovariance(_FactorsPlusBand):
    """The sample covariance of ordered variables, tapered and made positive definite.

    A fit costs O(n p k + p k²), and factors add O(n p min(n, p)).

    Parameters
    ----------
    k : int, list or "auto", default="auto"
        The first lag with weight zero.
    {eps}
    {n_factors}
    taper : {"trapezoid", "gaspari-cohn"} or callable, default="trapezoid"
        As in `tapered_covariance`.
    {covariance_options}

    {covariance_attributes}

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_bandable(200, 50, random_state=0)
    >>> cm.TaperedCovariance(k=6, eps=0.1).fit(X).covariance_
    SymmetricBand(shape=(40, 40), bandwidth=5)
    """

    _least_k = 1

    def __init__(
        self,
        k: Any = "auto",
        eps: Any = "auto",
        *,
        n_factors: Any = 0,
        taper: Taper = "trapezoid",
        standardize: bool = True,
        assume_centered: bool = False,
        cv: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.k, self.eps, self.n_factors, self.taper = k, eps, n_factors, taper
        self.standardize, self.assume_centered, self.cv, self.verbose = standardize, assume_centered, cv, verbose

    def _regulariser(self, params: Params) -> Standardizable:
        if self.taper is None:
            raise ValueError("`taper` is None. For a band without a taper, use BandedCovariance.")
        return Tapering(**params, taper=self.taper, standardize=self.standardize)


@shared_docs
class BandedCovariance(_FactorsPlusBand):
    """The sample covariance of ordered variables, cut off beyond a lag and made positive definite.

    A fit costs O(n p k + p k²), and factors add O(n p min(n, p)). With `k=0` it is factors plus a diagonal.

    Parameters
    ----------
    k : int, list or "auto", default="auto"
        The greatest lag kept.
    {eps}
    {n_factors}
    {covariance_options}

    {covariance_attributes}

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_bandable(200, 50, random_state=0)
    >>> cm.BandedCovariance(k=[1, 30], eps=0.1).fit(X).best_params_
    {'k': 1, 'eps': 0.1}
    """

    _least_k = 0

    def __init__(
        self,
        k: Any = "auto",
        eps: Any = "auto",
        *,
        n_factors: Any = 0,
        standardize: bool = True,
        assume_centered: bool = False,
        cv: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.k, self.eps, self.n_factors = k, eps, n_factors
        self.standardize, self.assume_centered, self.cv, self.verbose = standardize, assume_centered, cv, verbose

    def _regulariser(self, params: Params) -> Standardizable:
        return Tapering(**params, taper=None, standardize=self.standardize)


class _BlockInverse(CovarianceEstimator):
    _tuned = ("ridge", "k")
    _decades = (0, -7)

    def __init__(
        self,
        k: Any = "auto",
        ridge: Any = "auto",
        *,
        standardize: bool = True,
        assume_centered: bool = False,
        cv: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.k, self.ridge = k, ridge
        self.standardize, self.assume_centered, self.cv, self.verbose = standardize, assume_centered, cv, verbose

    def _parameters(self, pilot: Pilot) -> Sequence[Parameter]:
        return [
            Parameter(
                "ridge", self.ridge, non_negative, lambda _: grids.ridges(pilot.unit(self.standardize), *self._decades)
            ),
            Parameter("k", self.k, count, lambda _: grids.bandwidths(pilot, 0, pilot.n_variables - 1)),
        ]


@shared_docs
class BandedPrecision(_BlockInverse):
    """A covariance with a banded inverse: each variable is regressed on the k before it (Bickel and Levina).

    It suits smooth curves, whose correlations are long but whose partial correlations are short. A fit costs
    O(n p k + p k²).

    Parameters
    ----------
    k : int, list or "auto", default="auto"
        The order of the regressions.
    {ridge}
    {covariance_options}

    {covariance_attributes}

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_bandable(200, 50, random_state=0)
    >>> cm.BandedPrecision(k=3, ridge=0.01).fit(X).sample(5).shape
    (5, 40)
    """

    def _regulariser(self, params: Params) -> Standardizable:
        return PrecisionBanding(**params, standardize=self.standardize)


@shared_docs
class DualMLECovariance(_BlockInverse):
    """The k-banded covariance whose inverse equals (S + ridge I)⁻¹ on the band (Kauermann).

    A fit needs the rows, and costs O(n p min(n, p) + p k²).

    Parameters
    ----------
    k : int, list or "auto", default="auto"
        The greatest lag that is not zero.
    {ridge}
    {covariance_options}

    {covariance_attributes}

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_bandable(200, 50, random_state=0)
    >>> cm.DualMLECovariance(k=3, ridge=0.1).fit(X).covariance_
    SymmetricBand(shape=(40, 40), bandwidth=3)
    """

    _decades = (1, -3)  # the band of the inverse is a difference of terms of size 1 / ridge

    def _needs_rows(self) -> bool:
        return True

    def _regulariser(self, params: Params) -> Standardizable:
        return DualMLE(**params, in_grid=not is_fixed(self.ridge), standardize=self.standardize)


@shared_docs
class RidgeCovariance(CovarianceEstimator):
    """S + ridge I, stored through the rows. It ignores the order of the columns.

    Inside `ConditionalMean` it gives ridge regression. A fit costs O(n p min(n, p)) for the whole grid.

    Parameters
    ----------
    {ridge}
    {covariance_options}

    {covariance_attributes}

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_bandable(20, 5000, random_state=0)
    >>> cm.RidgeCovariance(ridge=1.0).fit(X).covariance_
    StructuredMatrix(shape=(4000, 4000))
    """

    _tuned = ("ridge",)

    def __init__(
        self,
        ridge: Any = "auto",
        *,
        standardize: bool = True,
        assume_centered: bool = False,
        cv: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.ridge = ridge
        self.standardize, self.assume_centered, self.cv, self.verbose = standardize, assume_centered, cv, verbose

    def _needs_rows(self) -> bool:
        return True

    def _parameters(self, pilot: Pilot) -> Sequence[Parameter]:
        return [
            Parameter("ridge", self.ridge, positive, lambda _: grids.ridges(pilot.unit(self.standardize), 3, -7, 2))
        ]

    def _regulariser(self, params: Params) -> Standardizable:
        return Ridge(**params, in_grid=not is_fixed(self.ridge), standardize=self.standardize)
