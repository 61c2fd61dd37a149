"""Fitting, predicting and uncertainty, for every regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._data.columns import Columns
from .._data.dataset import Dataset
from .._data.reading import read_dataset, read_table
from .._families.predictive import PredictiveLaw
from .._fitting.calibration import Calibration, combined
from .._fitting.fit import Fit, Validation
from .._fitting.plan import Plan
from .._fitting.region import PredictionRegion, around, errors_of
from .._fitting.regression import extend_regression, fit_regression
from .._fitting.scores import r_squared
from .._linalg.public_operator import ConditionalOperator, check_implicit_size
from .._typing import Array, ArrayLike
from .._validation import as_doubles, as_flag, as_floats, as_level, check_choice
from .base import Estimator, read_only, streams


class Regressor(RegressorMixin, Estimator[Fit]):
    """A subclass states its plan. Everything after that is the same for all."""

    def _plan(self, data: Dataset) -> Plan:
        raise NotImplementedError

    def _fit_to(self, data: Dataset, groups: ArrayLike) -> Fit:
        return fit_regression(self._plan(data), data, groups)

    def _needs_only_moments(self) -> bool:
        """Whether the plan is one candidate whose moments merge."""
        return False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike = None) -> Self:
        """Tune, fit and calibrate.

        Parameters
        ----------
        X : array of shape (n, p0)
            The covariates.
        y : array of shape (n, q) or (n,)
            The responses.
        groups : array of shape (n,), optional
            Rows with the same label stay in the same fold.

        Returns
        -------
        self
        """
        self._state = self._fit_to(self._read_training(X, y), groups)
        return self

    @available_if(lambda self: streams(self._needs_only_moments))
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add rows to the fit, without resampling.

        It exists when every parameter is fixed and the model needs only moments.
        """
        data = self._read_training(X, y)
        earlier = self._before(data)
        self._state = extend_regression(self._plan(data), data, earlier)
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """`X @ coef_.T + intercept_`, from only the columns that `operator_` uses.

        Parameters
        ----------
        X : array of shape (n, p0)
            A Dask array gives a lazy result.
        return_std : bool, default=False
            Also return the size of the errors, shaped like the predictions: the root
            mean square of the held-out residuals, times each row's own scale.

        Returns
        -------
        y : array of shape (n, q), or (n,) if `fit` got a vector
        """
        fit = self._fit
        data = self._read(X)
        if not as_flag("return_std", return_std):
            return self._like_y(fit.map.predict(data))
        deviations = self._calibration.deviations
        predicted = fit.predict(data)
        std = np.outer(fit.scales(data, predicted), deviations)
        return self._like_y(predicted), self._like_y(std)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None
    ) -> float:
        """R² of the predictions for `X`, averaged over the responses."""
        data = self._read(X, y)
        outcomes = read_dataset(data.y, None, sample_weight, name="y")
        predicted = self._fit.predict(data)
        errors = errors_of(as_doubles("y", data.y), predicted, out=predicted)
        return float(r_squared(outcomes, errors).mean())

    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.95,
        *,
        method: str = "calibrated",
        simultaneous: bool = False,
        contrasts: ArrayLike = None,
    ) -> tuple[Array, Array]:
        """Prediction intervals. They are wider for rows that are harder to predict.

        Parameters
        ----------
        X : array of shape (n, p0)
        level : float, default=0.95
            The nominal coverage.
        method : {"calibrated", "plugin"}, default="calibrated"
            Quantiles of held-out residuals, or the model's own formula.
        simultaneous : bool, default=False
            Make all the intervals of a row hold together, instead of each on its own.
        contrasts : array of shape (c, q) or (q,), optional
            Give intervals for `y @ contrasts.T`, such as a total.

        Returns
        -------
        lower, upper : arrays shaped like the predictions, or like `y @ contrasts.T`
        """
        level = as_level(level)
        simultaneous = as_flag("simultaneous", simultaneous)
        centers, scales, law = self._centers_and_spread(X, method)
        weights = None if contrasts is None else self._as_contrasts(contrasts)
        centers = combined(centers, weights)
        half_widths = law.half_widths(level, simultaneous, weights)
        lower, upper = around(centers, half_widths, scales, lower_out=centers)
        is_vector = (
            self._responses.is_vector if weights is None else np.ndim(contrasts) == 1
        )
        return (lower[:, 0], upper[:, 0]) if is_vector else (lower, upper)

    def predict_region(
        self, X: ArrayLike, level: float = 0.95, *, method: str = "calibrated"
    ) -> PredictionRegion:
        """A joint ellipsoid for the responses of each row of `X` (n, p0).

        `level` and `method` are as in `predict_interval`. The first call may build the
        shape from the held-out residuals, in O(n q min(n, q)).
        """
        level = as_level(level)
        centers, scales, law = self._centers_and_spread(X, method)
        shape, squared_radius = law.ellipsoid(level)
        squared_radii = squared_radius * scales**2
        return PredictionRegion(centers, shape, squared_radii, self._responses, level)

    def calibrate(
        self,
        X: ArrayLike = None,
        y: ArrayLike = None,
        *,
        residuals: ArrayLike = None,
        recenter: bool = False,
    ) -> Self:
        """Set the widths from rows that the fit never saw (split conformal).

        The shapes and each row's scale stay as fitted. A new fit discards the
        calibration.

        Parameters
        ----------
        X, y : arrays of shapes (n, p0) and (n, q)
            Fresh rows.
        residuals : array of shape (n, q)
            Instead of rows: observed less predicted values. Without their rows, they
            give every new row the same widths.
        recenter : bool, default=False
            Also add their mean error to `intercept_`, as for a second instrument.

        Returns
        -------
        self
        """
        fit = self._fit
        recenter = as_flag("recenter", recenter)
        if (X is None) != (y is None) or (X is None) == (residuals is None):
            raise ValueError("`calibrate` takes either `X` and `y`, or `residuals`.")
        if residuals is None:
            self._state = fit.calibrated_on_rows(self._read(X, y), recenter)
            return self
        errors, columns = read_table("residuals", residuals, allow_vector=True)
        self._responses.check(columns)
        self._state = fit.calibrated_on_errors(as_floats("residuals", errors), recenter)
        return self

    def novelty(self, X: ArrayLike) -> Array:
        """For each new row of `X`, a p-value that it resembles the training rows.

        It ranks the row's distance among those that the training rows had when they
        were held out, so the least value is 1 / (n + 1). Only the columns that the
        model reads count. A training row resembles itself, so for those rows read
        `cv_novelty_` instead.

        Parameters
        ----------
        X : array of shape (n, p0)

        Returns
        -------
        p_values : array of shape (n,)
        """
        novelty = self._validation("`novelty`").novelty
        return novelty.p_values(novelty.distances(self._read(X)))

    @property
    def cv_novelty_(self) -> Array:
        """The `novelty` of each row of `cv_residuals_`, among the other folds' rows."""
        return self._validation("`cv_novelty_`").novelty.held_out_p_values()

    @property
    def operator_(self) -> ConditionalOperator:
        """`coef_` in compact form."""
        self._require_linear("`coef_` or `operator_`")
        return ConditionalOperator(self._fit.map.operator, self.n_features_in_)

    @property
    def coef_(self) -> Array:
        """The coefficients, shape (q, p0). They are built on demand, up to 1 GB."""
        check_implicit_size(self.operator_.shape, "`operator_`")
        return self._like_coef(self.operator_.to_dense())

    @property
    def intercept_(self) -> Array:
        """The predictions at zero, shape (q,)."""
        self._require_linear("`intercept_`")
        return self._like_coef(self._fit.map.intercept.copy())

    @property
    def cv_residuals_(self) -> Array:
        """Held-out residuals, shape (tested rows, q).

        Each comes from a model that was chosen and fitted without its fold.
        """
        return read_only(self._like_y(self._validation("`cv_residuals_`").residuals))

    def _read_training(self, X: ArrayLike, y: ArrayLike) -> Dataset:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )
        return read_dataset(X, y)

    @property
    def _responses(self) -> Columns:
        columns = self._seen.y_columns
        assert columns is not None
        return columns

    @property
    def _calibration(self) -> Calibration:
        calibration = self._fit.calibration
        if calibration is None:
            raise ValueError(
                "This fit has no held-out residuals, because it did not resample. Call "
                "`calibrate` with fresh rows, refit with a `cv`, or ask for intervals "
                'or regions with method="plugin".'
            )
        return calibration

    def _validation(self, what: str) -> Validation:
        validation = self._fit.validation
        if validation is None:
            raise Unavailable(
                f"{what} needs held-out rows, but this fit did not resample. Refit "
                "with a `cv`."
            )
        return validation

    def _centers_and_spread(
        self, X: ArrayLike, method: str
    ) -> tuple[Array, Array, Calibration | PredictiveLaw]:
        """The predictions, each row's scale, and what sets the widths at scale 1."""
        check_choice("method", method, ("calibrated", "plugin"))
        fit = self._fit
        data = self._read(X)
        if method == "plugin":
            self._require_single('method="plugin"')
            assert fit.error_model is not None
            law = fit.error_model.predictive_law(data, fit.map)
            return law.centers, np.ones(data.n_rows), law
        centers = fit.predict(data)
        return centers, fit.scales(data, centers), self._calibration

    def _require_linear(self, what: str) -> None:
        if self._fit.map.kernels:
            raise Unavailable(
                f"A fit with kernel members is not a linear map, so it has no {what}. "
                "Refit with nonlinear=False."
            )

    def _require_single(self, what: str) -> None:
        if len(self._fit.members) > 1 or self._fit.error_model is None:
            raise Unavailable(
                f"{what} needs a single model, but this fit is a blend. Refit with one "
                "estimator, such as the heaviest one, `components_[0][1]`."
            )

    def _as_contrasts(self, contrasts: ArrayLike) -> Array:
        given = as_floats("contrasts", contrasts)
        weights = np.atleast_2d(given)
        q = self._responses.count
        if weights.ndim != 2 or weights.shape[1] != q or not len(weights):
            raise ValueError(
                f"`contrasts` must have shape (c, {q}), but has shape {given.shape}."
            )
        return weights

    def _like_y(self, values: Any) -> Any:
        return values[:, 0] if self._responses.is_vector else values

    def _like_coef(self, values: Array) -> Array:
        return values[0] if self._responses.is_vector else values


class Unavailable(ValueError, AttributeError):
    """This fit lacks a method or attribute, so `hasattr` must give False."""
