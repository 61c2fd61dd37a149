"""The regressor for far more features than rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike, Seed
from .._validation import as_flag
from ..linalg.band import band_covariances
from ..linalg.low_rank import LowRankUpdate
from ..linalg.operator import Operators
from ..linalg.public_matrix import StructuredMatrix, publish
from ..linalg.structure import Scaled
from ..models.debias import debias
from ..models.inverse import Inverse, InverseLaw, regress_on_targets
from ..models.model import Model
from ..models.regularisers import Diagonal
from ..moments.moments import Moments
from ..moments.table import Table, make_table
from ..regions.calibration import Calibration
from ..regions.plugin import PredictiveLaw
from ..tuning.grids import Pilot
from ..tuning.selection import Selection
from . import automatic
from .base import Candidate
from .docstrings import shared_docs
from .families import BlendingRegressor, is_auto
from .inference import Inference
from .regressor import Chosen


class NeedsSingleModel(ValueError, AttributeError):
    """An attribute that a blend does not have."""


@shared_docs
class InverseRegression(BlendingRegressor, Inference):
    """Predict L targets from D features by inverting the model x = A y + e (Devijver and Perthame).

    D may be far above the number of rows N. With diagonal noise the fit costs O(N D L), and all N leave-one-out fits
    O(N D L²). `InverseRegression("diagonal", debias=False)` is the paper's estimator.

    Parameters
    ----------
    noise : "auto", "diagonal", estimator or list, default="auto"
        The structure of Σ = cov(e): one of this package's covariance estimators, a list to blend, or a fixed blend
        such as `components_`. "auto" lists a diagonal, factors plus a diagonal, a banded precision and ridge.
    debias : "auto" or bool, default="auto"
        Undo the shrinkage of predictions by regressing the targets on their held-out predictions. "auto" does so
        where that lowers the error. Without resampling, diagonal noise uses a closed form instead.
    {fit_intercept}
    {cv}
    random_state : int, Generator, RandomState or None, default=0
        Seeds the simulations behind `coef_region` and `residual_covariance_interval`. The fit is deterministic.

    Attributes
    ----------
    {regressor_attributes}
    {components}
    debias_ : bool
        Whether `coef_` is debiased.
    forward_coef_ : array of shape (L, D)
        A*, which is `coef_` before debiasing.
    inverse_coef_ : array of shape (D, L)
        A.
    target_covariance_ : array of shape (L, L)
        Γ. Like the three below, it has divisor N - 1.
    noise_covariance_, feature_covariance_ : structured matrices of shape (D, D)
        Σ and Γ* = Σ + A Γ Aᵀ. A blend has neither.
    residual_covariance_ : array of shape (L, L)
        Σ*. A blend has none.

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_inverse_regression(60, 500, 2, random_state=0)
    >>> model = cm.InverseRegression(noise="diagonal").fit(X[:50], Y[:50])
    >>> model.predict_region(X[50:]).contains(Y[50:]).shape
    (10,)
    """

    _argument = "noise"
    _keeps_distances = True  # for `novelty`

    def __init__(
        self,
        noise: Any = "auto",
        *,
        debias: bool | str = "auto",
        fit_intercept: bool = True,
        cv: Any = "auto",
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.noise, self.debias = noise, debias
        self.fit_intercept, self.cv, self.random_state, self.verbose = fit_intercept, cv, random_state, verbose

    def _candidates(self, table: Table, center: bool) -> list[Candidate]:
        if not is_auto(self.debias):
            as_flag("debias", self.debias)
        n_targets = table.blocks[1].shape[1]
        pilot = Pilot(table, center, n_targets, lambda moments: regress_on_targets(moments)[1])
        families = self._searched(automatic.noises, pilot)
        return families.candidates(pilot, self.cv, lambda noise: Inverse(noise, n_targets))

    def _loo_is_cheap(self, table: Table, models: Sequence[Model]) -> bool:
        return all(map(_has_diagonal_noise, models)) or super()._loo_is_cheap(table, models)

    def _finish(self, chosen: Chosen, table: Table, whole: Moments, selection: Selection | None) -> None:
        super()._finish(chosen, table, whole, selection)
        self._mean, self._forward = whole.mean[0], self.operator_._stack.corner
        self._novelties = None if selection is None or selection.distances is None else np.sort(selection.distances)
        self.debias_ = False
        if self.debias and selection is not None:
            self._debias_from_residuals(table, whole, selection)
        elif self.debias:
            self._debias_in_closed_form(whole)

    def _debias_from_residuals(self, table: Table, whole: Moments, selection: Selection) -> None:
        q = selection.residuals.shape[1]
        responses = np.asarray(table.blocks[1][selection.rows]) - whole.mean[0, -q:]
        result = debias(responses, selection.residuals, whole.variance[0, -q:], whole.centered)
        if result is None and not is_auto(self.debias):
            raise ValueError(f"`debias=True` needs well over {q + 1} held-out rows. Pass more rows, or 'auto'.")
        if result is not None and (result.helps or not is_auto(self.debias)):
            self._set_map(Operators(q, result.gain @ self._forward), whole, result.offset)
            self._set_calibration(Calibration(result.residuals, self._calibrated().flexibility + q / len(responses)))
            self.debias_ = True

    def _debias_in_closed_form(self, whole: Moments) -> None:
        model = self._chosen[0][1].model
        if _has_diagonal_noise(model) and not self._is_blend:
            self._set_map(self._law.unshrunk_operator(), whole)
            self.debias_ = True
        elif not is_auto(self.debias):
            raise ValueError("`debias=True` without resampling needs noise='diagonal'. Pass a `cv`, or debias=False.")

    def _single_law(self, attribute: str) -> InverseLaw:
        self._check_fitted()
        try:
            self._require_single(f"`{attribute}`")
        except ValueError as error:
            raise NeedsSingleModel(*error.args) from None
        return self._law

    @property
    def inverse_coef_(self) -> Array:
        self._check_fitted()
        return self._law.regression.coef()[0]

    @property
    def target_covariance_(self) -> Array:
        self._check_fitted()
        root = self._law.regression.root[0]
        return self._law.inflation.item() * root @ root.T

    @property
    def noise_covariance_(self) -> StructuredMatrix:
        law = self._single_law("noise_covariance_")
        return publish(Scaled(law.noise.inner, law.noise.scale * np.sqrt(law.inflation.item())))

    @property
    def feature_covariance_(self) -> StructuredMatrix:
        law = self._single_law("feature_covariance_")
        loadings = law.regression.slopes.mT * law.noise.inverse_scale[:, :, None]
        return publish(
            Scaled(LowRankUpdate(law.noise.inner, loadings), law.noise.scale * np.sqrt(law.inflation.item()))
        )

    @property
    def residual_covariance_(self) -> Array:
        law = self._single_law("residual_covariance_")
        return (law.inflation * law.forward.residual)[0]

    def _predictive_law(self, rows: Any) -> PredictiveLaw:
        law, q = self._law, self._law.operator.n_outputs
        centers, bands = law.regions(*law.project(make_table(X=rows), self._mean[:-q]))
        return PredictiveLaw(
            np.add(centers, self._mean[-q:], order="C"), band_covariances(bands), dimension=int(law.regression.rank[0])
        )

    def novelty(self, X: ArrayLike) -> Array:
        """For each row of `X` (n, D), a p-value that it resembles the training rows, shape (n,).

        It ranks the row's misfit rᵀΣ⁻¹r among the held-out ones, so the least value is 1 / (N + 1). A blend uses its
        heaviest component. Do not trust the prediction for a row with a small value.
        """
        self._check_fitted()
        if self._novelties is None:
            raise ValueError("`novelty` needs held-out rows, but this fit did not resample. Refit with a `cv`.")
        table = make_table(X=self._read("X", X, reset=False))
        misfits = self._law.misfit(*self._law.project(table, self._mean[: self.n_features_in_]))[0]
        return 1 - np.searchsorted(self._novelties, misfits) / (len(self._novelties) + 1)


def _has_diagonal_noise(model: Model) -> bool:
    return isinstance(model, Inverse) and isinstance(model.noise, Diagonal)
