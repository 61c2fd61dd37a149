"""What every estimator shares: atomic fits, column names, and candidates on shared folds."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from .._typing import Array, ArrayLike
from .._validation import TooFewRows, as_flag, as_rows, check_row_count
from ..models.model import Model
from ..moments.moments import Moments, Reach, merge
from ..moments.table import Table
from ..tuning.grids import Params
from ..tuning.held_out import CrossValidation, joint_reach
from ..tuning.splits import make_folds

# Leave-one-out counts as cheap up to this many band entries over all folds and candidates: about 0.2 s.
_CHEAP_ENTRIES = 2e7


@dataclass(frozen=True)
class Candidate:
    params: Params
    model: Model
    family: int = 0
    source: Any = None  # the wrapped estimator that it came from


class Estimator(BaseEstimator):
    cv: Any
    verbose: bool
    _fitted_names: Collection[str] = ()
    _columns: Any = None  # a pandas index or an array of names
    _moments: Moments | None = None  # kept where `partial_fit` can go on from them
    _waiting_for: str | None = None  # why the rows so far do not give a fit yet

    @property
    def _settings(self) -> Any:
        """The estimator whose `cv`, `scoring` and centring apply."""
        return self

    def _atomically(self, fit: Callable[[Self], None]) -> Self:
        """Fit an unfitted copy, which replaces this estimator's state only if nothing fails."""
        settings, fresh = vars(self).copy(), object.__new__(type(self))
        for name in self._fitted_names:
            settings.pop(name, None)
        fresh.__dict__ = state = settings.copy()
        fit(fresh)
        state["_fitted_names"] = ("_fitted_names", *(state.keys() - settings.keys()))
        self.__dict__ = state
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self) and self._waiting_for is None

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. {self._waiting_for or 'Call `fit`.'}")

    @property
    def feature_names_in_(self) -> Array:
        """The column names seen in `fit`, if they were all strings."""
        if self._columns is None:
            raise AttributeError(f"This {type(self).__name__} was not fitted on named columns.")
        return np.asarray(self._columns, dtype=object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Array) -> None:
        self._columns = names

    def _read(self, name: str, given: ArrayLike, *, reset: bool) -> Any:
        """Rows as the kernels take them, after recording or checking their number of columns and names."""
        columns = getattr(given, "columns", None)
        if getattr(columns, "inferred_type", None) == "integer":
            columns = None
        # scikit-learn takes 0.4 µs for each name, so it sees only what a pandas index cannot settle itself.
        is_named = getattr(columns, "inferred_type", None) == "string"
        if reset and is_named:
            self._columns = columns
        elif columns is not None and not (is_named and columns.equals(self._columns)):
            validate_data(self, given, reset=reset, skip_check_array=True)
        rows = as_rows(name, given)
        if reset:
            self.n_features_in_ = rows.shape[1]
        elif columns is None and (self._columns is not None or rows.shape[1] != self.n_features_in_):
            validate_data(self, rows, reset=False, skip_check_array=True)
        return rows

    def _cross_validation(
        self, table: Table, whole: Moments, models: Sequence[Model], given: tuple[Any, ...], groups: ArrayLike
    ) -> CrossValidation:
        is_cheap = table.in_memory and self._loo_is_cheap(table, models)
        folds, self.cv_ = make_folds(self._settings.cv, given, groups, is_cheap)
        check_row_count("cv", folds.fewest_training_rows(table.n_rows), 1 + whole.centered, "each training fold")
        return CrossValidation(table, whole, folds, models, as_flag("verbose", self.verbose))

    def _loo_is_cheap(self, table: Table, models: Sequence[Model]) -> bool:
        entries = sum(min(model.reach.lags, table.n_columns) + 8 for model in models) * table.n_rows * table.n_columns
        return entries <= _CHEAP_ENTRIES and not joint_reach(models).is_dense

    def _require_one(self, candidates: Sequence[Candidate]) -> None:
        if len(candidates) > 1:
            raise ValueError(
                "`cv=False` needs fixed parameters, but there are several candidates to choose from. "
                "Pass a number for each tuning parameter, or another `cv`."
            )

    def _record_search(self, candidates: Sequence[Candidate], scores: Array, best: int) -> None:
        falling = np.sort(-scores)
        self.cv_results_ = {
            "params": [candidate.params for candidate in candidates],
            "mean_test_score": scores,
            "rank_test_score": 1 + falling.searchsorted(-scores),
        }
        self.best_params_, self.best_score_ = dict(candidates[best].params), float(scores[best])

    def _accumulate(self, earlier: "Estimator", table: Table, reach: Reach, center: bool) -> Moments:
        """Merge a chunk's moments with those of the earlier chunks."""
        chunk, so_far = table.moments(reach, center), earlier._moments
        if so_far and (so_far.band.shape, so_far.border.shape, so_far.centered) != (
            chunk.band.shape,
            chunk.border.shape,
            chunk.centered,
        ):
            raise ValueError("`partial_fit` got other columns or parameters than before. Call `fit` to start again.")
        if so_far is None and earlier.__sklearn_is_fitted__():
            raise ValueError("`partial_fit` cannot go on from a fit with other parameters. Clone the estimator first.")
        self._moments, self.cv_ = merge(so_far, chunk), False
        assert self._moments is not None
        return self._moments.bare()

    def _adopt_columns(self, earlier: "Estimator") -> bool:
        """Take over the columns that earlier chunks had, if there were any."""
        for name in ("n_features_in_", "_columns"):
            if name in vars(earlier):
                setattr(self, name, getattr(earlier, name))
        return "n_features_in_" in vars(self)

    @contextmanager
    def _when_rows_suffice(self) -> Iterator[None]:
        """Early chunks may be too small for a fit. They still count, and using the estimator says what is missing."""
        try:
            yield
        except (TooFewRows, np.linalg.LinAlgError) as error:
            self._waiting_for = str(error)
