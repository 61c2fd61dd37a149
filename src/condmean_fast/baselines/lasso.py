"""A lasso for each response, with a bootstrap for its regions."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from .._lazy import lazy
from .._typing import Array, Seed
from .._validation import as_generator, as_integer
from ..estimators.base import Candidate
from ..estimators.covariance import positive
from ..estimators.docstrings import shared_docs
from ..estimators.regressor import Chosen, Regressor
from ..linalg.band import band_covariances
from ..linalg.operator import Operators
from ..linalg.structure import Law
from ..models.least_squares import OrdinaryLeastSquares, RowModel
from ..moments.moments import Moments, Reach
from ..moments.table import Table
from ..posterior.summaries import band_total, predictive_covariances
from ..regions.plugin import PredictiveLaw
from ..tuning.grids import Parameter
from ..tuning.held_out import CrossValidation
from ..tuning.selection import Selection, select_per_response


def _paths(covariates: Array, responses: Array, alphas: Array, tol: float) -> Array:
    """Coefficients (steps, q, p0) along each response's falling penalties (steps, q), on ½‖y - X b‖²."""
    features, paths = np.asfortranarray(covariates), np.zeros((*alphas.shape, covariates.shape[1]))
    for i in np.flatnonzero(responses.any(axis=0)):
        target, penalties = np.ascontiguousarray(responses[:, i]), alphas[:, i] / len(features)
        options = {"precompute": False, "check_input": False, "copy_X": False, "tol": tol, "max_iter": 5000}
        paths[:, i] = lasso_path(features, target, alphas=penalties, **options)[1].T
    return paths


@dataclass(frozen=True, eq=False)
class _Lassos(RowModel):
    """One step of a path of penalties (steps, q), all of which a sample solves together."""

    alphas: Array
    step: int
    n_responses: int
    tol: float = 1e-3

    def law(self, moments: Moments) -> Law:
        def solve() -> Array:
            samples = zip(*self.split(moments), moments.count, strict=True)
            return np.array([_paths(x, y, self.alphas / count, self.tol) for x, y, count in samples])

        paths = moments.shared("lasso", id(self.alphas), solve)
        return self.law_of(Operators(self.n_responses, paths[:, self.step]), moments)


class _Bootstrap:
    """Refits on resampled rows, made when first needed."""

    def __init__(self, covariates: Array, responses: Array, alphas: Array, center: bool, size: int, seed: int) -> None:
        self._arguments = covariates, responses, alphas, center, size, seed

    @lazy
    def refits(self) -> Operators:
        """Each refit's intercept, then its coefficients."""
        covariates, responses, alphas, center, size, seed = self._arguments
        (n, p0), q = covariates.shape, responses.shape[1]
        refits = np.empty((size, q, 1 + p0))
        for refit, rows in zip(refits, np.random.default_rng(seed).integers(n, size=(size, n)), strict=True):
            x, y = covariates[rows], responses[rows]
            x_mean, y_mean = center * x.mean(axis=0), center * y.mean(axis=0)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)  # far below the resampling's own noise
                refit[:, 1:] = _paths(x - x_mean, y - y_mean, alphas, 1e-3)[0]
            refit[:, 0] = y_mean - refit[:, 1:] @ x_mean
        return Operators(q, refits)


@shared_docs
class BootstrapLasso(Regressor):
    """scikit-learn's lasso, ½‖y - X b‖² + alpha ‖b‖₁, tuned for each response on its own.

    `method="plugin"` is the bootstrap region: the covariance of the prediction over resampled refits, plus that of the
    residuals. The first such call makes the refits, each one lasso a response, from a stored copy of the rows.

    Parameters
    ----------
    alpha : float, list or "auto", default="auto"
    n_bootstrap : int, default=100
    {fit_intercept}
    {cv}
    random_state : int, Generator, RandomState or None, default=0

    Attributes
    ----------
    {regressor_attributes}
    alpha_ : array of shape (q,)
        Each response's penalty.

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_inverse_regression(50, 100, 2, random_state=0)
    >>> cm.baselines.BootstrapLasso().fit(X, Y).predict_region(X[:3], method="plugin").center.shape
    (3, 2)
    """

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        n_bootstrap: int = 100,
        fit_intercept: bool = True,
        cv: Any = "auto",
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.alpha, self.n_bootstrap, self.random_state = alpha, n_bootstrap, random_state
        self.fit_intercept, self.cv, self.verbose = fit_intercept, cv, verbose

    def _candidates(self, table: Table, center: bool) -> list[Candidate]:
        q = table.blocks[1].shape[1]

        def path() -> Array:
            covariates, responses = OrdinaryLeastSquares(q).split(table.moments_for(Reach(rows=True), center))
            largest = table.n_rows * np.abs(covariates[0].T @ responses[0]).max(axis=0)
            steps = np.geomspace(1, 0.01 if table.n_columns - q >= table.n_rows else 0.001, 16)
            return np.outer(steps, np.where(largest > 0, largest, 1))

        settings = sorted(Parameter("alpha", self.alpha, positive, lambda _: path()).settings({}), key=np.max)[::-1]
        alphas = np.array([np.broadcast_to(alpha, q) for alpha in settings])
        return [Candidate({"alpha": alpha}, _Lassos(alphas, step, q)) for step, alpha in enumerate(settings)]

    def _select(self, validation: CrossValidation, candidates: list[Candidate]) -> Selection:
        selection, self._steps = select_per_response(validation, [candidate.model for candidate in candidates])
        return selection

    def _finish(self, chosen: Chosen, table: Table, whole: Moments, selection: Selection | None) -> None:
        candidate = chosen[0][1]
        assert isinstance(candidate.model, _Lassos)
        q = candidate.model.n_responses
        self.alpha_ = candidate.model.alphas[0 if selection is None else self._steps, np.arange(q)]
        model = _Lassos(self.alpha_[None], 0, q, tol=1e-6)
        super()._finish([(1.0, replace(candidate, model=model))], table, whole, selection)
        covariates, responses = (rows[0] * np.sqrt(table.n_rows) for rows in model.split(whole))
        size, seed = as_integer("n_bootstrap", self.n_bootstrap, 2), as_generator(self.random_state).integers(2**63)
        self._bootstrap = _Bootstrap(covariates, responses, model.alphas, whole.centered, size, int(seed))
        self._mean = whole.mean[0, :-q]

    def _predictive_law(self, rows: Any) -> PredictiveLaw:
        centers, refits = np.asarray(self._predict(rows)), self._bootstrap.refits
        mean = Operators(refits.n_outputs, refits.corner.mean(axis=0, keepdims=True))
        covariates = np.column_stack([np.ones(len(centers)), np.asarray(rows) - self._mean])
        bands = predictive_covariances([refits], mean, band_total(self._law.residual), covariates)
        return PredictiveLaw(centers, band_covariances(bands))
