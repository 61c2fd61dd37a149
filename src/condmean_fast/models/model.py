"""What tuning and posteriors know of a model, and the models that condition one covariance."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._typing import Array
from ..linalg.band import Diagonals
from ..linalg.operator import Operators
from ..linalg.structure import Law, Scaled, Structure
from ..moments.moments import Moments, Reach
from ..moments.table import Table
from .regularisers import Regulariser, Ridge
from .ridge_leave_one_out import ridge_leave_one_out

# Every row's held-out residuals (n, q) and, at least if they were asked for, its distance (n,).
LeftOut = tuple[Array, Array | None]


class Model(ABC):
    """A map, with every parameter fixed, from moments to the law of the last `n_responses` variables."""

    n_responses: int
    # Whether the law's residual covariance is a good shape for calibrated regions.
    shapes_regions = False

    @property
    @abstractmethod
    def reach(self) -> Reach: ...

    @abstractmethod
    def law(self, moments: Moments) -> Law: ...

    @property
    def window(self) -> float:
        """How many of the last covariates the model reads."""
        return np.inf

    def leave_one_out(self, table: Table, whole: Moments, with_distances: bool) -> LeftOut | None:
        """Where a closed form gives them."""
        return None


@dataclass(frozen=True)
class Conditioning(Model):
    """Regularise the covariance of all the variables, then condition on the covariates."""

    regulariser: Regulariser
    n_responses: int
    shapes_regions = True

    @property
    def reach(self) -> Reach:
        return self.regulariser.reach

    def law(self, moments: Moments) -> Law:
        m, p = moments.mean.shape
        covariance = self.regulariser(moments)
        if p == self.n_responses:
            return Law(Operators.zero(m, p), lambda: covariance)
        law = covariance.condition(p - self.n_responses)
        return Law(law.operator, lambda: without_constants(law.residual, moments))

    def leave_one_out(self, table: Table, whole: Moments, with_distances: bool) -> LeftOut | None:
        # Standardising changes every column's scale in each fold, which no low-rank update follows.
        if isinstance(self.regulariser, Ridge) and not self.regulariser.standardize:
            return ridge_leave_one_out(table, whole, self.regulariser.ridge, with_distances)
        return None


@dataclass(frozen=True)
class MeanOnly(Model):
    """What any other model has to beat."""

    n_responses: int

    @property
    def reach(self) -> Reach:
        return Reach()

    def law(self, moments: Moments) -> Law:
        variance = moments.variance[:, -self.n_responses :]
        return Law(Operators.zero(*variance.shape), lambda: Diagonals(variance))

    def leave_one_out(self, table: Table, whole: Moments, with_distances: bool) -> LeftOut | None:
        """Only its errors are ever used."""
        q, stretch = self.n_responses, table.n_rows / (table.n_rows - whole.centered)
        return (table.blocks[1] - whole.mean[0, -q:]) * (stretch * np.sign(whole.variance[0, -q:])), None


def without_constants(residual: Structure, moments: Moments) -> Structure:
    """A residual covariance that is zero for constant responses, whatever was added to its diagonal."""
    assert isinstance(residual, Scaled)
    if moments.all_vary:
        return residual
    return Scaled(residual.inner, residual.scale * (moments.variance[:, -residual.shape[1] :] > 0))
