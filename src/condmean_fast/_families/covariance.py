"""Families of covariances, and the regression that conditions one on the covariates."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.moments import Moments, Needs, SampleCovariance
from .._linalg.operator import Operators
from .._linalg.structure import Conditional, Structure
from .._typing import Array
from .base import Family, GaussianErrors, Gridded, Params, Predictor


class Regularised(NamedTuple):
    """A stack of positive definite covariances."""

    structure: Structure
    shift: Array | float = 0.0  # what was added to each diagonal


@dataclass(frozen=True, eq=False)
class CovarianceFamily(Gridded):
    """One way to regularise a sample covariance, or else its correlation matrix."""

    standardize: bool = field(default=True, kw_only=True)

    @abstractmethod
    def path(self, sample: SampleCovariance) -> Iterator[Regularised]:
        """The matrices for each grid point in turn, in the units of `sample`.

        Neighbouring points share their work through local variables.
        """

    def covariances(self, moments: Moments) -> Iterator[Regularised]:
        """The path in the data's units."""
        sample = moments.covariance(self.standardize)
        for structure, shift in self.path(sample):
            if sample.scale is not None:
                structure = structure.scaled(unshifted_scale(sample.scale, shift))
            yield Regularised(structure, shift)


@dataclass(frozen=True, eq=False)
class Conditioning(Family):
    """Regularise the covariance of all the variables, and condition on the covariates.

    If every variable is a response, the residual covariance is the covariance itself.
    """

    covariance: CovarianceFamily

    @classmethod
    def of(cls, covariance: CovarianceFamily, n_responses: int) -> "Conditioning":
        return cls(covariance.grid, n_responses, covariance)

    @property
    def shapes_regions(self) -> bool:
        return True

    def needs(self, params: Params) -> Needs:
        return self.covariance.needs(params)

    def path(self, moments: Moments) -> Iterator[Predictor]:
        m, p = moments.mean.shape
        p0 = p - self.n_responses
        covariances = replace(self.covariance, grid=self.grid).covariances(moments)
        for structure, _ in covariances:
            if p0:
                yield as_predictor(structure.condition(p0), moments)
            else:
                model = partial(GaussianErrors, structure)
                yield Predictor(Operators.zero(m, p), model)


def unshifted_scale(scale: Array, shift: Array | float) -> Array:
    """The scales that give correlations plus shift I the sample's variances."""
    return scale * np.reshape((1 + shift) ** -0.5, (-1, 1))


def as_predictor(conditional: Conditional, moments: Moments) -> Predictor:
    """With no variance for a constant response, whatever was added to the diagonal."""

    def residual() -> Structure:
        varies = moments.variance(last=conditional.operator.n_outputs) > 0
        covariance = conditional.residual()
        return covariance if varies.all() else covariance.scaled(varies * 1.0)

    return Predictor.gaussian(conditional.operator, residual)
