"""Inverse regression whose noise is a ridge towards a target of the features.

With Σ = cov(e) + ridge T, the features' covariance is Γ* = S + ridge T. So the forward
model is exactly ridge regression towards T, and it shares that closed form.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ..._data.dataset import Dataset
from ..._data.moments import Moments, Needs
from ..._linalg.dense import reciprocal
from ..base import Params, Predictor
from ..ridge import RidgeRegression, toward
from .family import as_predictor, forward_model
from .model import InverseModel
from .regression import regress_on_targets


@dataclass(frozen=True, eq=False)
class RidgeInverse(RidgeRegression):
    def needs(self, params: Params) -> Needs:
        return Needs(n_targets=self.n_responses, gram=True)

    def leave_one_out_cost(self, data: Dataset) -> float:
        return math.inf if self.prefers_sample(data) else 0

    def path(self, moments: Moments) -> Iterator[Predictor]:
        regression, residuals = regress_on_targets(moments)
        regression.require_degrees(1)
        sample = moments.covariance(self.covariance.standardize)
        n_features = regression.slopes.shape[2]
        features = sample.gram().head(n_features)
        target = self.covariance.fit_target(sample, features)

        # The noise is taken in the features' units, not in its own.
        noise = residuals.covariance(standardize=False).gram()
        scale = None if sample.scale is None else sample.scale[:, :n_features]
        if scale is not None:
            noise = noise.scaled(reciprocal(scale))
        for structure in toward(noise, target, features, self.ridges.tolist()):
            structure = structure if scale is None else structure.scaled(scale)
            forward = forward_model(regression, structure)
            yield as_predictor(
                InverseModel(regression, structure, forward, moments.mean)
            )
