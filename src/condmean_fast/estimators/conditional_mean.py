"""The regressors for ordered variables."""

from typing import Any

from .._validation import as_flag
from ..models.blockwise import Blockwise, window_size
from ..models.model import Conditioning
from ..models.regularisers import Tapering
from ..moments.moments import Moments
from ..moments.table import Table
from ..tuning import grids
from ..tuning.grids import Parameter, Params, Pilot, expand, is_fixed
from ..tuning.selection import Selection
from . import automatic
from .base import Candidate
from .covariance import positive, positive_count
from .docstrings import shared_docs
from .families import BlendingRegressor, is_auto
from .regressor import Chosen, Regressor

_ORDER_ADVICE = "Y must continue X in column order."


@shared_docs
class ConditionalMean(BlendingRegressor):
    """Predict the later variables from the earlier ones by Σ_YX Σ_XX⁻¹, for a regularised joint covariance Σ.

    The columns of Y must continue those of X. Each fold and candidate costs one fit of the covariance.

    Parameters
    ----------
    covariance : estimator, list or "auto", default="auto"
        One of this package's covariance estimators, which supplies a structure and a grid, or any of scikit-learn's.
        A list blends each member's winner. A list of (weight, estimator) pairs, such as `components_`, is a fixed
        blend. "auto" lists a taper, factors plus a taper, a banded precision and ridge.
    {fit_intercept}
    {scoring}
    {cv}

    Attributes
    ----------
    {regressor_attributes}
    {components}

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_bandable(300, 50, random_state=0)
    >>> model = cm.ConditionalMean(cm.TaperedCovariance(k=[2, 4, 8], eps=0.1)).fit(X, Y)
    >>> lower, upper = model.predict_interval(X[:3], level=0.9)
    >>> lower.shape
    (3, 10)
    """

    _argument = "covariance"
    _advice = _ORDER_ADVICE

    def __init__(
        self,
        covariance: Any = "auto",
        *,
        fit_intercept: bool = True,
        cv: Any = "auto",
        scoring: str = "r2",
        verbose: bool = False,
    ) -> None:
        self.covariance = covariance
        self.fit_intercept, self.cv, self.scoring, self.verbose = fit_intercept, cv, scoring, verbose

    def _candidates(self, table: Table, center: bool) -> list[Candidate]:
        pilot, q = Pilot(table, center), table.blocks[1].shape[1]
        families = self._searched(automatic.covariances, pilot)
        return families.candidates(pilot, self.cv, lambda regulariser: Conditioning(regulariser, q))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # A band cannot find a signal in columns whose order means nothing.
        tags.regressor_tags.poor_score = not is_auto(self.covariance)
        return tags


@shared_docs
class BlockwiseTapering(Regressor):
    """The minimax-optimal estimator of Lee, Lee and Lee: taper, then regress on the last 2⌊a k ln k⌋ covariates.

    The columns of Y must continue those of X. Unless `scoring` is "loglik", only the window and the responses are
    read, so the cost does not depend on p0.

    Parameters
    ----------
    k : int, list or "auto", default="auto"
        The first lag with weight zero.
    a : float, list or "auto", default="auto"
        Sets the size of the window.
    {eps}
    {standardize}
    {fit_intercept}
    {scoring}
    {cv}

    Attributes
    ----------
    {regressor_attributes}
    window_ : slice
        The covariates that the fitted model reads, as in `X[:, model.window_]`.

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_bandable(100, 10_000, random_state=0)
    >>> cm.BlockwiseTapering(k=4, a=5, eps=0.5, cv=False).fit(X, Y).window_
    slice(7946, 8000, None)
    """

    _advice = _ORDER_ADVICE

    def __init__(
        self,
        k: Any = "auto",
        a: Any = "auto",
        eps: Any = "auto",
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        cv: Any = "auto",
        scoring: str = "r2",
        verbose: bool = False,
    ) -> None:
        self.k, self.a, self.eps, self.standardize = k, a, eps, standardize
        self.fit_intercept, self.cv, self.scoring, self.verbose = fit_intercept, cv, scoring, verbose

    def _is_mergeable(self) -> bool:
        return all(map(is_fixed, (self.k, self.a, self.eps)))

    def _candidates(self, table: Table, center: bool) -> list[Candidate]:
        p0, q = (block.shape[1] for block in table.blocks)
        standardize, pilot = as_flag("standardize", self.standardize), Pilot(table.tail(q + 1), center)

        def multipliers(earlier: Params) -> list[float]:
            by_size = {min(window_size(earlier["k"], a), p0): a for a in (5.0, 2.0, 1.0)}
            return sorted(by_size.values())

        grid = expand(
            [
                Parameter("k", self.k, positive_count, lambda _: grids.bandwidths(pilot, 2, 2 * table.n_columns)),
                Parameter("a", self.a, positive, multipliers),
                Parameter("eps", self.eps, positive, lambda _: grids.floors(pilot.unit(standardize))),
            ]
        )
        candidates = []
        for params in grid:
            tapering = Tapering(params["k"], params["eps"], standardize=standardize)
            size = min(window_size(params["k"], params["a"]), p0)
            candidates.append(Candidate(params, Blockwise(tapering, size, q, self.scoring == "loglik")))
        return candidates

    def _finish(self, chosen: Chosen, table: Table, whole: Moments, selection: Selection | None) -> None:
        super()._finish(chosen, table, whole, selection)
        self.window_ = slice(self.n_features_in_ - self._law.operator.n_inputs, self.n_features_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # on columns whose order means nothing
        return tags
