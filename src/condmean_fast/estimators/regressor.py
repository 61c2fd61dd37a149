"""Fitting, tuning and predicting, for every regressor."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from .._typing import Array, ArrayLike
from .._validation import as_flag, as_rows, check_choice, check_row_count
from ..linalg.dense import column_dots
from ..linalg.operator import Operators, weighted_sum
from ..linalg.public_operator import ConditionalOperator, check_implicit_size
from ..linalg.structure import Law
from ..moments.moments import Moments, Reach
from ..moments.projection import apply_to_rows
from ..moments.table import Table, make_table
from ..regions.calibration import Calibration
from ..regions.residual_shape import flexibility_of, root_mean_square
from ..tuning.held_out import CrossValidation, joint_reach
from ..tuning.selection import Search, Selection
from ..tuning.splits import check_cv
from .base import Candidate
from .uncertainty import Uncertainty

Chosen = Sequence[tuple[float, Candidate]]


class Regressor(RegressorMixin, Uncertainty):
    """A subclass supplies candidates. Resampling, choice, prediction and regions are the same for all."""

    fit_intercept: bool
    scoring = "r2"
    # What to try when no candidate beats the mean, or None to say nothing.
    _advice: str | None = None
    _keeps_distances = False  # even where they do not shape the regions

    def _candidates(self, table: Table, center: bool) -> list[Candidate]:
        raise NotImplementedError

    def _is_mergeable(self) -> bool:
        return False

    def _fixed_weights(self) -> list[float] | None:
        return None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, Y: ArrayLike, groups: ArrayLike = None) -> Self:
        """Tune, fit and calibrate.

        Parameters
        ----------
        X : array of shape (n, p0)
        Y : array of shape (n, q) or (n,)
        groups : array of shape (n,), optional
            Rows with the same label stay in the same fold.
        """
        return self._atomically(lambda fresh: fresh._fit(fresh._table(X, Y, reset=True), groups))

    def _table(self, X: ArrayLike, Y: ArrayLike, *, reset: bool) -> Table:
        if Y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        table = make_table(X=self._read("X", X, reset=reset), Y=as_rows("Y", Y, allow_vector=True))
        self._is_vector = table.blocks[1].shape[1] == 1 and len(getattr(Y, "shape", None) or np.asarray(Y).shape) == 1
        if hasattr(Y, "columns"):
            self._response_columns = Y.columns
        return table

    def _plan(self, table: Table) -> tuple[list[Candidate], Table, bool]:
        """The candidates, the columns that they read, and whether to centre."""
        check_choice("scoring", self._settings.scoring, ("r2", "loglik"))
        center = as_flag("fit_intercept", self._settings.fit_intercept)
        candidates = self._candidates(table, center)
        return candidates, table.for_window(max(candidate.model.window for candidate in candidates)), center

    def _fit(self, given: Table, groups: ArrayLike) -> None:
        check_cv(self._settings.cv)
        check_row_count("X", given.n_rows, 2, "a regression")
        candidates, table, center = self._plan(given)
        models, selection = [candidate.model for candidate in candidates], None
        whole = table.moments_for(joint_reach(models), center)
        if self._settings.cv is False:
            chosen, self.cv_ = self._without_search(candidates), False
        else:
            selection = self._select(self._cross_validation(table, whole, models, given.blocks, groups), candidates)
            chosen = [(weight, candidates[i]) for i, weight in selection.weights.items()]
            self._record_search(candidates, selection.scores, selection.best)
            if self._advice and not selection.beats_mean:
                warnings.warn(f"No candidate beats predicting the mean on held-out rows. {self._advice}", stacklevel=2)
        self._finish(chosen, table, whole, selection)
        if self._is_mergeable():
            self._moments = whole.bare()

    def _without_search(self, candidates: list[Candidate]) -> Chosen:
        weights = self._fixed_weights() or [1.0]
        if len(candidates) != len(weights):
            self._require_one(candidates)
        self.best_params_ = dict(candidates[0].params)
        return sorted(zip(weights, candidates, strict=True), key=lambda pair: -pair[0])

    def _select(self, validation: CrossValidation, candidates: list[Candidate]) -> Selection:
        return self._search(candidates).run(validation)

    def _search(self, candidates: list[Candidate]) -> Search:
        models, families = [candidate.model for candidate in candidates], [candidate.family for candidate in candidates]
        scoring, weights = self._settings.scoring, self._fixed_weights()
        is_single = not any(families) or (scoring == "loglik" and not weights)
        with_distances = self._keeps_distances or (is_single and models[0].shapes_regions)
        return Search(models, families, scoring, with_distances, self._advice is not None, weights)

    @available_if(lambda self: self._is_mergeable())
    def partial_fit(self, X: ArrayLike, Y: ArrayLike) -> Self:
        """Add rows to the fit, without resampling.

        It exists when every parameter is fixed and the model needs only mergeable moments.
        """
        self._check_response_names(Y)
        return self._atomically(lambda fresh: fresh._continue(self, X, Y))

    def _continue(self, earlier: Self, X: ArrayLike, Y: ArrayLike) -> None:
        candidates, table, center = self._plan(self._table(X, Y, reset=not self._adopt_columns(earlier)))
        whole = self._accumulate(earlier, table, candidates[0].model.reach, center)
        with self._when_rows_suffice():
            check_row_count("X", int(whole.count[0]), 2, "a regression")
            self._finish(self._without_search(candidates), table, whole, None)

    def _finish(self, chosen: Chosen, table: Table, whole: Moments, selection: Selection | None) -> None:
        laws = [candidate.model.law(whole) for _, candidate in chosen]
        self._law, self._is_blend = laws[0], len(laws) > 1
        self._law.detach()
        self._set_map(_blended(chosen, laws), whole)
        self._calibration = None
        if selection is not None:
            shape = self._law.residual if chosen[0][1].model.shapes_regions else None
            flexibility = self._flexibility(table, selection)
            self._set_calibration(Calibration(selection.residuals, flexibility, shape, selection.distances))

    def _flexibility(self, table: Table, selection: Selection) -> float:
        """How closely the fit follows its own rows, from a few of them. Only shapes for many responses need it."""
        q, some = selection.residuals.shape[1], slice(None, None, len(selection.rows) // 32 + 1)
        if q < 5:
            return 0.0
        operator = self.operator_._stack
        parts = table.tail(operator.n_inputs + q + 1).map_rows(lambda rows: rows[0], selection.rows[None, some])
        rows = np.concatenate(list(parts))
        training = rows[:, -q:] - self._intercept - operator.apply(rows[:, :-q].T[None])[0].T
        return flexibility_of(training, selection.residuals[some])

    def _set_map(self, operator: Operators, whole: Moments, offset: Array | float = 0.0) -> None:
        q = operator.n_outputs
        self.operator_ = ConditionalOperator(operator, self.n_features_in_)
        self._intercept = whole.mean[0, -q:] + offset - operator.apply(whole.mean[:, :-q, None])[0, :, 0]
        self.intercept_ = self._intercept[0] if self._is_vector else self._intercept

    def _set_calibration(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self.cv_residuals_ = calibration.residuals[:, 0] if self._is_vector else calibration.residuals

    @property
    def coef_(self) -> Array:
        """`operator_` as an array, shape (q, p0)."""
        self._check_fitted()
        check_implicit_size(self.operator_.shape, "`operator_`")
        return self._like_coef(self.operator_.to_dense())

    def _like_coef(self, matrix: Array) -> Array:
        return matrix[0] if self._is_vector else matrix

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """`X @ coef_.T + intercept_`, reading only the columns that `operator_` uses.

        Parameters
        ----------
        X : array of shape (n, p0)
            A Dask array gives a lazy result.
        return_std : bool, default=False
            Also return the root mean square of the held-out residuals, shaped like the predictions.

        Returns
        -------
        Y : array of shape (n, q), or (n,) if `fit` got a vector
        """
        self._check_fitted()
        std = root_mean_square(self._calibrated().residuals) if as_flag("return_std", return_std) else None
        predicted = self._predict(self._read("X", X, reset=False))
        if self._is_vector:
            predicted = predicted[:, 0]
        return predicted if std is None else (predicted, np.zeros_like(predicted) + std)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> float:
        """R² of the predictions for `X` (n, p0) against `y` (n, q), averaged over the responses, as in scikit-learn."""
        self._check_fitted()
        predicted = np.asarray(self._predict(self._read("X", X, reset=False)))
        observed = as_rows("y", y, allow_vector=True)
        if sample_weight is None and observed.shape == predicted.shape and isinstance(observed, np.ndarray):
            # Its checks take several times as long as the sums, so it gets only weights, constants and bad input.
            moments = make_table(y=observed).moments(Reach(), center=True)
            if moments.all_vary:
                errors = np.subtract(observed, predicted, out=predicted)[None]
                return 1 - float(column_dots(errors, errors)[0] @ (1 / moments.variance[0])) / errors.size
        return float(r2_score(observed, predicted, sample_weight=sample_weight))

    def _predict(self, rows: Any) -> Array:
        return apply_to_rows(self.operator_._stack, self._intercept, rows)


def _blended(chosen: Chosen, laws: Sequence[Law]) -> Operators:
    if len(laws) == 1:
        return laws[0].operator
    return weighted_sum([weight for weight, _ in chosen], [law.operator for law in laws])
