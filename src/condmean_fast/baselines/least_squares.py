"""Least squares and reduced-rank regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._validation import as_number
from ..estimators.base import Candidate
from ..estimators.covariance import count, non_negative
from ..estimators.docstrings import shared_docs
from ..estimators.regressor import Chosen, Regressor
from ..linalg.operator import Operators
from ..models.least_squares import OrdinaryLeastSquares, RankReduction
from ..models.model import Model
from ..moments.moments import Moments, Reach
from ..moments.projection import apply_to_rows
from ..moments.table import Table
from ..regions.plugin import PredictiveLaw
from ..tuning.grids import Parameter, Params, expand, multiples
from ..tuning.selection import Selection


@shared_docs
class LeastSquares(Regressor):
    """Ordinary least squares, in O(N D²). `method="plugin"` gives Hotelling's exact prediction region.

    Parameters
    ----------
    {fit_intercept}
    {cv}

    Attributes
    ----------
    {regressor_attributes}

    Examples
    --------
    >>> from condmean_fast.baselines import LeastSquares
    >>> LeastSquares().fit([[0], [1], [2], [3], [4]], [1, 3, 5, 7, 9]).coef_.round(6)
    array([2.])
    """

    def __init__(self, *, fit_intercept: bool = True, cv: Any = "auto", verbose: bool = False) -> None:
        self.fit_intercept, self.cv, self.verbose = fit_intercept, cv, verbose

    def _candidates(self, table: Table, center: bool) -> list[Candidate]:
        p0 = table.blocks[0].shape[1]
        if table.n_rows < p0 + center:
            raise ValueError(
                f"Least squares on {p0} features needs at least {p0 + center} rows, but `X` has {table.n_rows}. "
                "Pass more rows, or use BootstrapLasso or InverseRegression."
            )
        return [Candidate({}, OrdinaryLeastSquares(table.blocks[1].shape[1]))]

    def _loo_is_cheap(self, table: Table, models: Sequence[Model]) -> bool:
        return True

    def _finish(self, chosen: Chosen, table: Table, whole: Moments, selection: Selection | None) -> None:
        super()._finish(chosen, table, whole, selection)
        model = OrdinaryLeastSquares(self.operator_.shape[0])
        self._degrees, self._least_leverage = model.degrees(whole).item(), whole.centered / table.n_rows
        self._basis = model.projection(whole).basis[0] / np.sqrt(table.n_rows)
        self._mean_scores = self._basis @ whole.mean[0, : self.n_features_in_]

    def _predictive_law(self, rows: Any) -> PredictiveLaw:
        centers, q = self._predict(np.asarray(rows)), self.operator_.shape[0]
        if self._degrees < q:
            raise ValueError(
                f"Hotelling's region for {q} responses needs {q - self._degrees:g} more rows. "
                "Pass more rows, or use method='calibrated'."
            )
        scores = apply_to_rows(Operators(len(self._basis), self._basis[None]), -self._mean_scores, np.asarray(rows))
        leverage = self._least_leverage + np.einsum("nr,nr->n", scores, scores)
        return PredictiveLaw(centers, self._law.residual, 1 + leverage, self._degrees)


@shared_docs
class ReducedRank(Regressor):
    """Reduced-rank regression, by rank or by the adaptive nuclear norm (Chen, Dong and Chan).

    It truncates and shrinks the singular values s of the minimum-norm least-squares fit. One decomposition a fold,
    O(n p0 min(n, p0)), serves the whole grid.

    Parameters
    ----------
    rank : int, list or "auto", default="auto"
        "auto" starts at 0, which predicts the mean.
    alpha : float, list or "auto", default=0.0
        Each s is multiplied by max(1 - alpha / s^(gamma + 1), 0).
    gamma : float, default=2.0
    {fit_intercept}
    {cv}

    Attributes
    ----------
    {regressor_attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from condmean_fast.baselines import ReducedRank
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 100, 6))
    >>> ReducedRank().fit(X, X @ np.ones((6, 6)) + noise).best_params_
    {'rank': 1, 'alpha': 0.0}
    """

    def __init__(
        self,
        rank: Any = "auto",
        alpha: Any = 0.0,
        gamma: float = 2.0,
        *,
        fit_intercept: bool = True,
        cv: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.rank, self.alpha, self.gamma = rank, alpha, gamma
        self.fit_intercept, self.cv, self.verbose = fit_intercept, cv, verbose

    def _candidates(self, table: Table, center: bool) -> list[Candidate]:
        gamma, q = as_number("gamma", self.gamma, positive=False), table.blocks[1].shape[1]
        most = min(table.n_rows, table.n_columns - q, q)
        ranks = sorted({*range(min(most, 12) + 1), *np.geomspace(1, most, 12).round().astype(int).tolist()})

        def alphas() -> list[float]:
            whole = table.moments_for(Reach(rows=True), center)
            largest = OrdinaryLeastSquares(q).projection(whole).fitted_components[0].max() * np.sqrt(table.n_rows)
            return [*multiples(1, (largest * np.geomspace(1, 0.01, 25)) ** (gamma + 1)), 0.0]

        grid: list[Params] = expand([Parameter("rank", self.rank, count, lambda _: ranks)])
        strengths = Parameter("alpha", self.alpha, non_negative, lambda _: alphas()).settings({})
        grid = [params | {"alpha": alpha} for params in grid for alpha in strengths]
        return [Candidate(params, RankReduction(**params, gamma=gamma, n_responses=q)) for params in grid]
