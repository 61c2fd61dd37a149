"""What every estimator shares: one stored fit, from which its attributes are read."""

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._data.dataset import Dataset
from .._data.reading import read_dataset
from .._families.base import Params
from .._fitting.plan import Seen, Tuning, Unfinished
from .._typing import Array, ArrayLike


class _AnyFit(Protocol):
    @property
    def seen(self) -> Seen: ...

    @property
    def tuning(self) -> Tuning: ...


FitType = TypeVar("FitType", bound=_AnyFit)


class Estimator(BaseEstimator, Generic[FitType]):
    """A fit replaces `_state` in one step, so a failed call changes nothing."""

    _state: FitType | Unfinished | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None and not isinstance(self._state, Unfinished)

    @property
    def _fit(self) -> FitType:
        if isinstance(self._state, Unfinished):
            raise self._not_fitted(self._state.reason)
        if self._state is None:
            raise self._not_fitted("Call `fit`.")
        return self._state

    @property
    def _seen(self) -> Seen:
        if self._state is None:
            raise self._not_fitted("Call `fit`.")
        return self._state.seen

    def _not_fitted(self, remedy: str) -> Exception:
        return NotFittedError(f"This {type(self).__name__} is not fitted yet. {remedy}")

    def _read(self, X: ArrayLike, y: ArrayLike = None) -> Dataset:
        """Rows that come after a fit, which must have its columns."""
        data = read_dataset(X, y, name=self._seen.x_columns.argument)
        self._check_columns(data)
        return data

    def _check_columns(self, data: Dataset) -> None:
        seen = self._seen
        seen.x_columns.check_features(data.x_columns, type(self).__name__)
        if seen.y_columns is not None and data.y_columns is not None:
            seen.y_columns.check(data.y_columns)

    def _before(self, chunk: Dataset) -> Seen | None:
        """What `partial_fit` has seen so far, which the chunk must match."""
        if self._state is None:
            return None
        self._check_columns(chunk)
        return self._seen

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self._seen.x_columns.count

    @property
    def feature_names_in_(self) -> Array:
        """The column names seen in `fit`, if they were all strings."""
        names = self._seen.x_columns.names
        if names is None:
            raise AttributeError(f"This {type(self).__name__} saw no column names.")
        return names

    @property
    def cv_(self) -> Any:
        """The resampling that was used, or False."""
        return self._fit.tuning.cv

    @property
    def best_params_(self) -> Params:
        """The parameters of the best single candidate."""
        tuning = self._fit.tuning
        return dict(tuning.final_params or tuning.candidates[tuning.best])

    @property
    def best_score_(self) -> float:
        """The held-out score of the best single candidate."""
        return float(self._scores[self._fit.tuning.best])

    @property
    def cv_results_(self) -> dict[str, Any]:
        """Each candidate's "params", "mean_test_score" and "rank_test_score"."""
        scores = self._scores
        return {
            "params": [dict(params) for params in self._fit.tuning.candidates],
            "mean_test_score": scores.copy(),
            "rank_test_score": 1 + np.sort(-scores).searchsorted(-scores),
        }

    @property
    def _scores(self) -> Array:
        scores = self._fit.tuning.scores
        if scores is None:
            raise AttributeError("This fit has no scores, because it did not resample.")
        return scores


def streams(needs_only_moments: Callable[[], bool]) -> bool:
    """Whether to offer `partial_fit`."""
    try:
        return needs_only_moments()
    except ValueError:
        return True  # so that calling it reports the bad parameter


def read_only(array: Array) -> Array:
    """A view through which a user cannot change the fit."""
    view = array.view()
    view.flags.writeable = False
    return view
