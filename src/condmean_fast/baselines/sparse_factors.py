"""Regressions that are both sparse and of low rank."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._lazy import lazy
from .._validation import as_integer, as_number, check_choice
from ..estimators.base import Candidate
from ..estimators.covariance import non_negative, positive_count
from ..estimators.docstrings import shared_docs
from ..estimators.regressor import Chosen, Regressor
from ..models.least_squares import OrdinaryLeastSquares
from ..models.sparse_factors import SparseFactorisation
from ..moments.moments import Moments, Reach
from ..moments.table import Table
from ..tuning.grids import Parameter, Params, expand, multiples
from ..tuning.selection import Selection

# Held-out errors need far fewer digits than the final coefficients, and each fit starts from its neighbour's.
_SEARCH_TOLERANCE = 1e-3
_SEARCH_ITERATIONS = 15


class _Scales:
    """What the automatic grids know of the data."""

    def __init__(self, table: Table, center: bool) -> None:
        self.table, self.center, self.q = table, center, table.blocks[1].shape[1]

    @lazy
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        covariates, responses = OrdinaryLeastSquares(self.q).split(
            self.table.moments_for(Reach(rows=True), self.center)
        )
        return covariates[0], responses[0]

    @lazy
    def _gradient(self) -> tuple[float, float]:
        """The greatest norms of a row and of a column of XᵀY: penalties that leave nothing."""
        cross = self.table.n_rows * self._rows[0].T @ self._rows[1]
        return np.linalg.norm(cross, axis=1).max(), np.linalg.norm(cross, axis=0).max()

    def ranks(self, earlier: Params) -> list[int]:
        """All ranks if there are few, else those near the count of Y's singular values that stand out."""
        most = min(*self._rows[0].shape, self.q)
        singular = np.linalg.svd(self._rows[1], compute_uv=False)
        shape = min(self._rows[1].shape) / max(self._rows[1].shape)
        likely = int(np.sum(singular > 1.2 * (1 + np.sqrt(shape)) * np.median(singular)))
        if most <= 4 or not likely:
            return sorted({min(rank, most) for rank in (1, 2, 3, 4, 8)})
        ranks = {max(likely // 2, 1), max(likely - 1, 1), likely, likely + 1, likely + 2 + likely // 4}
        return sorted({min(rank, most) for rank in ranks})

    def path(self, count: int) -> list[float]:
        """From a penalty that keeps few features down, so that each solution starts the next."""
        n, p0 = self._rows[0].shape
        return multiples(self._gradient[0], np.geomspace(0.6, 0.02 if p0 >= n else 0.005, count))

    def response_penalty(self) -> float:
        return multiples(self._gradient[1], [0.01])[0]


class _SparseFactors(Regressor):
    tol: float
    max_iter: int

    def _model(self, table: Table, rank: int, *alphas: float, grouped: bool, orthogonal: bool) -> SparseFactorisation:
        tol = max(as_number("tol", self.tol, positive=True), _SEARCH_TOLERANCE)
        max_iter = min(as_integer("max_iter", self.max_iter, 1), _SEARCH_ITERATIONS)
        alpha_d, alpha_a, alpha_b = alphas
        q = table.blocks[1].shape[1]
        return SparseFactorisation(rank, alpha_d, alpha_a, alpha_b, grouped, orthogonal, q, tol, max_iter)

    def _finish(self, chosen: Chosen, table: Table, whole: Moments, selection: Selection | None) -> None:
        candidate = chosen[0][1]
        assert isinstance(candidate.model, SparseFactorisation)
        model = replace(candidate.model, tol=float(self.tol), max_iter=int(self.max_iter))
        super()._finish([(1.0, replace(candidate, model=model))], table, whole, selection)
        solution = model.solution(whole)
        self.objective_, self.n_iter_ = model.objective(whole), solution.n_iter
        self.rank_ = int(np.linalg.matrix_rank(solution.left[0]))
        if not solution.converged:
            warnings.warn(
                f"{type(self).__name__} did not converge in {self.max_iter} iterations. "
                "Raise `max_iter` or `tol`, or put the features on one scale.",
                ConvergenceWarning,
                stacklevel=2,
            )


@shared_docs
class SparseReducedRank(_SparseFactors):
    """Minimise ½‖Y - X A Vᵀ‖² + alpha Σ‖A_j‖ over A and orthonormal V (Chen and Huang).

    An iteration costs O(active features × (p0 + q) × rank).

    Parameters
    ----------
    rank : int, list or "auto", default="auto"
    alpha : float, list or "auto", default="auto"
        The penalty on each feature's row. Each fold follows a list in order, from its own rows, so list large first.
    {solver_options}
    {fit_intercept}
    {cv}

    Attributes
    ----------
    {regressor_attributes}
    {solver_attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from condmean_fast.baselines import SparseReducedRank
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 100, 6))
    >>> SparseReducedRank(rank=1, alpha=50).fit(X, X[:, :1] + noise).coef_.any(axis=0)
    array([ True, False, False, False, False, False])
    """

    def __init__(
        self,
        rank: Any = "auto",
        alpha: Any = "auto",
        *,
        tol: float = 1e-6,
        max_iter: int = 5000,
        fit_intercept: bool = True,
        cv: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.rank, self.alpha, self.tol, self.max_iter = rank, alpha, tol, max_iter
        self.fit_intercept, self.cv, self.verbose = fit_intercept, cv, verbose

    def _candidates(self, table: Table, center: bool) -> list[Candidate]:
        scales = _Scales(table, center)
        rank = Parameter("rank", self.rank, positive_count, scales.ranks)
        grid = expand([rank, Parameter("alpha", self.alpha, non_negative, lambda _: scales.path(12))])
        return [
            Candidate(params, self._model(table, params["rank"], 0, params["alpha"], 0, grouped=True, orthogonal=False))
            for params in grid
        ]


@shared_docs
class SOFAR(_SparseFactors):
    """Sparse orthogonal factor regression (Uematsu et al.).

    It minimises ½‖Y - X U D Vᵀ‖² + alpha_d ΣD + alpha_a P(U D) + alpha_b P(V D) over orthonormal U and V. The problem
    is not convex. An iteration costs O(active features × (p0 + q) × rank).

    Parameters
    ----------
    rank : int, list or "auto", default="auto"
        The greatest rank.
    alpha_d, alpha_a, alpha_b : float, list or "auto", default="auto"
        "auto" follows a path for `alpha_a`, with and without a light `alpha_b`, and sets `alpha_d` to `alpha_a` / 4.
    penalty : {"lasso", "group"}, default="lasso"
        P sums absolute values, or the norms of rows.
    {solver_options}
    {fit_intercept}
    {cv}

    Attributes
    ----------
    {regressor_attributes}
    {solver_attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from condmean_fast.baselines import SOFAR
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 100, 6))
    >>> SOFAR(rank=3, alpha_d=20, alpha_a=20, alpha_b=10).fit(X, X[:, :1] + noise).rank_
    1
    """

    def __init__(
        self,
        rank: Any = "auto",
        alpha_d: Any = "auto",
        alpha_a: Any = "auto",
        alpha_b: Any = "auto",
        penalty: str = "lasso",
        *,
        tol: float = 1e-6,
        max_iter: int = 5000,
        fit_intercept: bool = True,
        cv: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.rank, self.alpha_d, self.alpha_a, self.alpha_b, self.penalty = rank, alpha_d, alpha_a, alpha_b, penalty
        self.tol, self.max_iter = tol, max_iter
        self.fit_intercept, self.cv, self.verbose = fit_intercept, cv, verbose

    def _candidates(self, table: Table, center: bool) -> list[Candidate]:
        check_choice("penalty", self.penalty, ("lasso", "group"))
        scales, grouped = _Scales(table, center), self.penalty == "group"
        grid = expand(
            [
                Parameter("rank", self.rank, positive_count, scales.ranks),
                Parameter("alpha_b", self.alpha_b, non_negative, lambda _: [0.0, scales.response_penalty()]),
                Parameter("alpha_a", self.alpha_a, non_negative, lambda _: scales.path(8)),
                Parameter("alpha_d", self.alpha_d, non_negative, lambda earlier: [earlier["alpha_a"] / 4]),
            ]
        )
        names = ("rank", "alpha_d", "alpha_a", "alpha_b")
        return [
            Candidate(params, self._model(table, *(params[name] for name in names), grouped=grouped, orthogonal=True))
            for params in grid
        ]
