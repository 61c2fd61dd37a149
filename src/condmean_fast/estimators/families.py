"""From the `covariance` or `noise` argument to candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .._memory import require_floats
from .._validation import as_floats, as_number
from ..linalg.band import dense_covariances
from ..linalg.structure import Scaled
from ..models.model import Model
from ..models.regularisers import Diagonal, Regulariser
from ..moments.moments import Moments, Reach
from ..moments.table import Table
from ..tuning.grids import Params, Pilot
from ..tuning.selection import Selection
from .base import Candidate
from .covariance_base import CovarianceEstimator
from .regressor import Chosen, Regressor


@dataclass(frozen=True)
class Foreign(Regulariser):
    """Any estimator with `fit` and a dense `covariance_`."""

    estimator: Any
    center: bool

    @property
    def reach(self) -> Reach:
        return Reach(rows=True)

    def __call__(self, moments: Moments) -> Scaled:
        assert moments.rows is not None
        m, p = moments.mean.shape
        require_floats(5 * m * p * p, f"{type(self.estimator).__name__}, which is dense,", "Use a structured one.")
        matrices = []
        for rows, count, variance in zip(moments.rows, moments.count, moments.variance, strict=True):
            estimator = clone(self.estimator)
            if not self.center and "assume_centered" in estimator.get_params():
                estimator.set_params(assume_centered=True)
            fitted = estimator.fit(rows[: int(count)] * (np.sqrt(count) * (variance > 0)))
            dense = getattr(fitted, "best_estimator_", fitted).covariance_
            matrices.append(as_floats("covariance_", dense) * np.outer(variance > 0, variance > 0))
        return dense_covariances(np.array(matrices))


class Families:
    """The estimators that an argument lists, with their weights if it fixes them as `components_` does."""

    def __init__(self, name: str, value: Any) -> None:
        self.name, self.members, self.weights = name, [value], None
        if not isinstance(value, (list, tuple)):
            return
        self.members = list(value)
        if value and all(isinstance(member, (list, tuple)) and len(member) == 2 for member in value):
            weights = [as_number(f"{name}'s weight", weight, positive=True) for weight, _ in value]
            self.weights = [weight / sum(weights) for weight in weights]
            self.members = [member for _, member in value]

    def is_mergeable(self) -> bool:
        if len(self.members) != 1:
            return False
        (member,) = self.members
        return _is_diagonal(member) or (isinstance(member, CovarianceEstimator) and member._is_mergeable())

    def candidates(self, pilot: Pilot, cv: Any, make_model: Callable[[Regulariser], Model]) -> list[Candidate]:
        if not self.members:
            raise ValueError(f"`{self.name}` is an empty list. Pass covariance estimators, or 'auto'.")
        candidates = []
        for family, member in enumerate(self.members):
            label = {self.name: member if _is_diagonal(member) else type(member).__name__} if self.members[1:] else {}
            for params, regulariser in self._grid(member, pilot, cv):
                candidates.append(Candidate(label | params, make_model(regulariser), family, member))
        if self.weights and len(candidates) != len(self.weights):
            raise ValueError(f"`{self.name}` has fixed weights, so each of its estimators needs fixed parameters.")
        return candidates

    def _grid(self, member: Any, pilot: Pilot, cv: Any) -> Sequence[tuple[Params, Regulariser]]:
        if _is_diagonal(member) and pilot.n_targets:
            return [({}, Diagonal())]
        if isinstance(member, type) or not hasattr(member, "fit"):
            named = "'auto', 'diagonal'" if pilot.n_targets else "'auto'"
            raise ValueError(
                f"`{self.name}` must be {named}, a covariance estimator or a list of them, not {member!r}."
            )
        if pilot.center and getattr(member, "assume_centered", False):
            raise ValueError(
                f"`{self.name}` has assume_centered=True, but the regressor centres. Pass fit_intercept=False to it."
            )
        if not isinstance(member, CovarianceEstimator):
            return [({}, Foreign(member, pilot.center))]
        grid = member._grid(pilot)
        if not (member.cv is cv or member.cv in ("auto", cv) or (member.cv is False and len(grid) == 1)):
            raise ValueError(
                f"`{self.name}` has its own cv={member.cv!r}, but only the outermost estimator resamples. "
                "Pass `cv` to the regressor instead."
            )
        return grid


def _frozen(candidate: Candidate) -> Any:
    """The candidate's estimator, with every parameter fixed."""
    if isinstance(candidate.source, CovarianceEstimator):
        return candidate.source._frozen(candidate.params)
    return candidate.source if _is_diagonal(candidate.source) else clone(candidate.source)


def _is_diagonal(member: Any) -> bool:
    return isinstance(member, str) and member == "diagonal"


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


class BlendingRegressor(Regressor):
    """A regressor whose argument `_argument` names one covariance estimator, or several to blend."""

    _argument: str

    def _families(self) -> Families:
        return Families(self._argument, getattr(self, self._argument))

    def _is_mergeable(self) -> bool:
        return self._families().is_mergeable()

    def _fixed_weights(self) -> list[float] | None:
        return self._families().weights

    def _searched(self, automatic: Callable[[Pilot], list[Any]], pilot: Pilot) -> Families:
        return (
            Families(self._argument, automatic(pilot)) if is_auto(getattr(self, self._argument)) else self._families()
        )

    def _finish(self, chosen: Chosen, table: Table, whole: Moments, selection: Selection | None) -> None:
        super()._finish(chosen, table, whole, selection)
        self._chosen = list(chosen)

    @property
    def components_(self) -> list[tuple[float, Any]]:
        """The (weight, estimator with fixed parameters) pairs of the fit, heaviest first."""
        self._check_fitted()
        return [(weight, _frozen(candidate)) for weight, candidate in self._chosen]
