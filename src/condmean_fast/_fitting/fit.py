"""What a fitted regressor stores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._families.base import ErrorModel, Params
from .._families.fitted_map import FittedMap
from .._families.inverse.regression import TargetRegression
from .._linalg.structure import Structure
from .._typing import Array
from .._validation import as_doubles, check_row_count
from .calibration import Calibration, CrossValidated, SplitConformal
from .novelty import Novelty
from .plan import Seen, Tuning
from .region import errors_of
from .scale import ScaleModel


class Member(NamedTuple):
    """One model of a blend."""

    weight: float
    family: int  # its place in the plan
    params: Params
    source: Any  # as in the plan's entry


@dataclass(frozen=True, eq=False)
class Validation:
    """What a fit learns from its held-out rows."""

    residuals: Array  # (tested rows, q), in the data's units
    novelty: Novelty
    scale: ScaleModel
    calibration: CrossValidated  # of the residuals over their rows' scales


@dataclass(frozen=True, eq=False)
class Fit:
    """All that a fitted regressor knows."""

    seen: Seen
    tuning: Tuning
    members: Sequence[Member]  # heaviest first
    map: FittedMap
    error_model: ErrorModel | None  # a search for a blend has none
    before_debiasing: FittedMap | None = None
    validation: Validation | None = None
    conformal: SplitConformal | None = None
    # Of an inverse regression's features on its targets, which a blend's members share.
    target_regression: TargetRegression | None = None

    @property
    def calibration(self) -> Calibration | None:
        if self.conformal is None and self.validation is not None:
            return self.validation.calibration
        return self.conformal

    @property
    def residual(self) -> Structure:
        """The model's own residual covariance."""
        assert self.error_model is not None
        return self.error_model.residual

    def predict(self, data: Dataset) -> Array:
        """Predictions (n, q) in memory."""
        return np.asarray(self.map.predict(data.covariates()))

    def scales(self, data: Dataset, predictions: Array) -> Array:
        """How many times wider than the calibration's each row's intervals are."""
        has_no_rows = self.conformal is not None and not self.conformal.is_scaled
        if self.validation is None or has_no_rows:
            return np.ones(len(predictions))
        distances = self.validation.novelty.distances(data.covariates())
        return self.validation.scale.scales(distances, predictions)

    def calibrated_on_rows(self, data: Dataset, recenter: bool) -> "Fit":
        """With the quantiles of fresh rows' residuals, over their fitted scales."""
        predictions = self.predict(data)
        errors = errors_of(as_doubles("y", data.y), predictions)
        fit, errors = self._recentred(errors) if recenter else (self, errors)
        shift = fit.map.intercept - self.map.intercept
        scales = replace(fit, conformal=None).scales(data, predictions + shift)
        errors /= scales[:, None]
        return fit._with_conformal(errors, is_scaled=True)

    def calibrated_on_errors(self, errors: Array, recenter: bool) -> "Fit":
        """With the quantiles of errors that come without their rows."""
        fit, errors = self._recentred(errors) if recenter else (self, errors.copy())
        return fit._with_conformal(errors, is_scaled=False)

    def _recentred(self, errors: Array) -> tuple["Fit", Array]:
        """The fit without the mean error, and each error less that of the others."""
        n = len(errors)
        check_row_count("y", n, 2, "`recenter=True`")
        bias = errors[0] + (errors - errors[0]).mean(axis=0)  # exact for a constant
        shifted = self.map.shifted(bias)
        return replace(self, map=shifted), (errors - bias) * (n / (n - 1))

    def _with_conformal(self, residuals: Array, is_scaled: bool) -> "Fit":
        shapes = self.validation.calibration if self.validation else None
        reference = shapes or self.residual
        return replace(self, conformal=SplitConformal(residuals, reference, is_scaled))
