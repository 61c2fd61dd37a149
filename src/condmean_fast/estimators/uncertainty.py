"""The intervals and regions of every regressor."""

from typing import Any, Self

import numpy as np

from .._typing import Array, ArrayLike
from .._validation import as_doubles, as_flag, as_floats, as_level, check_choice, check_finite
from ..linalg.structure import Law
from ..regions.calibration import Calibration, SplitConformal
from ..regions.plugin import PredictiveLaw
from ..regions.region import PredictionRegion, around, errors_of
from .base import Estimator


class Uncertainty(Estimator):
    _law: Law  # of the only model, or of a blend's heaviest
    _calibration: Calibration | None = None
    _is_blend = False
    _response_columns: Any = None
    _is_vector: bool  # whether Y was 1-D

    def _predict(self, rows: Any) -> Array:
        raise NotImplementedError

    def _predictive_law(self, rows: Any) -> PredictiveLaw:
        return PredictiveLaw(np.asarray(self._predict(rows)), self._law.residual)

    def _require_single(self, what: str) -> None:
        self._check_fitted()
        if self._is_blend:
            raise ValueError(
                f"{what} needs a single model, but this fit is a blend. Refit with one estimator, "
                "such as the heaviest one, `components_[0][1]`."
            )

    def _calibrated(self) -> Calibration:
        self._check_fitted()
        if self._calibration is None:
            raise ValueError(
                "This fit has no held-out residuals, because it did not resample. Call `calibrate` with fresh rows, "
                'refit with a `cv`, or ask for intervals or regions with method="plugin".'
            )
        return self._calibration

    def _source(self, X: ArrayLike, method: str) -> tuple[Array, Calibration | PredictiveLaw]:
        """The centres, and what sets the widths."""
        check_choice("method", method, ("calibrated", "plugin"))
        if method == "plugin":
            self._require_single('method="plugin"')
            law = self._predictive_law(self._read("X", X, reset=False))
            return law.centers, law
        calibration = self._calibrated()
        return np.asarray(self._predict(self._read("X", X, reset=False))), calibration

    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.95,
        *,
        method: str = "calibrated",
        simultaneous: bool = False,
        contrasts: ArrayLike = None,
    ) -> tuple[Array, Array]:
        """Prediction intervals, for the cost of `predict` and a sort of the residuals.

        Parameters
        ----------
        X : array of shape (n, p0)
        level : float, default=0.95
        method : {"calibrated", "plugin"}, default="calibrated"
            Quantiles of held-out residuals, or the model's own formula.
        simultaneous : bool, default=False
            Make all the intervals of a row hold together, instead of each on its own.
        contrasts : array of shape (c, q) or (q,), optional
            Give intervals for `Y @ contrasts.T`, such as a total.

        Returns
        -------
        lower, upper : arrays shaped like the predictions, or like `Y @ contrasts.T`
        """
        level, simultaneous = as_level(level), as_flag("simultaneous", simultaneous)
        centers, source = self._source(X, method)
        weights, is_vector = None, self._is_vector
        if contrasts is not None:
            given = as_floats("contrasts", contrasts)
            weights, is_vector = np.atleast_2d(given), given.ndim == 1
            if weights.ndim != 2 or weights.shape[1] != centers.shape[1] or not len(weights):
                raise ValueError(f"`contrasts` must have shape (c, {centers.shape[1]}), but has shape {given.shape}.")
            centers = centers @ weights.T
        lower, upper = around(centers, source.half_widths(level, simultaneous, weights), reuse=True)
        return (lower[:, 0], upper[:, 0]) if is_vector else (lower, upper)

    def predict_region(self, X: ArrayLike, level: float = 0.95, *, method: str = "calibrated") -> PredictionRegion:
        """A joint ellipsoid for the responses of each row of `X` (n, p0).

        `level` and `method` are as in `predict_interval`. The first call may build the shape from the held-out
        residuals, in O(n q min(n, q)).
        """
        level = as_level(level)
        centers, source = self._source(X, method)
        return PredictionRegion(centers, *source.ellipsoid(level), level, centers.shape[: 2 - self._is_vector])

    def calibrate(self, X: ArrayLike = None, Y: ArrayLike = None, *, residuals: ArrayLike = None) -> Self:
        """Set the widths from rows that the fit never saw (split conformal), and return self.

        The centres and shapes stay as fitted. A new fit discards the calibration.

        Parameters
        ----------
        X, Y : arrays of shapes (n, p0) and (n, q)
            Fresh rows.
        residuals : array of shape (n, q)
            Instead of rows: observed less predicted values, such as recent forecast errors.
        """
        self._check_fitted()
        if (X is None) != (Y is None) or (X is None) == (residuals is None):
            raise ValueError("`calibrate` takes either `X` and `Y`, or `residuals`.")
        name, given = ("Y", Y) if residuals is None else ("residuals", residuals)
        values, q = as_doubles(name, given), self._law.operator.n_outputs
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or values.shape[1] != q or not len(values):
            raise ValueError(f"`{name}` must have shape (n, {q}) with n at least 1, but has shape {np.shape(given)}.")
        if residuals is None:
            self._check_response_names(Y)
            predicted = np.asarray(self._predict(self._read("X", X, reset=False)))
            if len(predicted) != len(values):
                raise ValueError(f"`X` has {len(predicted)} rows, but `Y` has {len(values)}. Pass matching rows.")
            values = errors_of(values, predicted, out=predicted)
        else:
            check_finite(name, values)
            values = values.copy()
        earlier = self._calibration
        fitted = earlier.fitted if isinstance(earlier, SplitConformal) else earlier or self._law.residual
        self._calibration = SplitConformal(values, fitted)
        return self

    def _check_response_names(self, Y: ArrayLike) -> None:
        known, given = self._response_columns, getattr(Y, "columns", None)
        if known is not None and given is not None and given is not known and list(given) != list(known):
            raise ValueError("`Y` has other column names, or another order, than in `fit`. Pass the same columns.")
