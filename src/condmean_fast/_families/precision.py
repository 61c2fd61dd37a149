"""Covariances that are defined by a band of their inverse."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np

from .._data.moments import Needs, SampleCovariance
from .._linalg.autoregression import Autoregressions
from .._linalg.dense import scale_rows
from .._linalg.entries import add_outer
from .._linalg.gram import Gram
from .._typing import Array
from .base import Params
from .covariance import CovarianceFamily, Regularised


@dataclass(frozen=True, eq=False)
class PrecisionBanding(CovarianceFamily):
    """Regress each variable on the `k` before it, under S + `ridge` I.

    This is the estimator of Bickel and Levina.
    """

    @property
    def window(self) -> float:
        return self.joint_needs.lags

    def needs(self, params: Params) -> Needs:
        return Needs(params["k"])

    def path(self, sample: SampleCovariance) -> Iterator[Regularised]:
        for params in self.grid:
            width = min(params["k"] + 1, sample.band.shape[2])
            ridge = params["ridge"]
            yield Regularised(
                Autoregressions.matching(sample.band, width, ridge), ridge
            )


@dataclass(frozen=True, eq=False)
class DualMLE(CovarianceFamily):
    """The `k`-banded matrix whose inverse equals (S + `ridge` I)⁻¹ on the band.

    This is the estimator of Kauermann.
    """

    def needs(self, params: Params) -> Needs:
        return Needs(params["k"], gram=True)

    def path(self, sample: SampleCovariance) -> Iterator[Regularised]:
        gram = sample.gram()
        if len({params["ridge"] for params in self.grid}) > 1:
            gram = gram.decomposed()
        widest = min(self.joint_needs.lags + 1, gram.shape[1])
        for ridge, with_ridge in groupby(self.grid, itemgetter("ridge")):
            precision = _precision_band(gram, ridge, widest)
            for params in with_ridge:
                # The banded precision's formula, with S and its inverse exchanged.
                dual = Autoregressions.matching(precision, min(params["k"] + 1, widest))
                yield Regularised(dual.precision, ridge)


def _precision_band(gram: Gram, ridge: float, width: int) -> Array:
    """The lags below `width` of (S + ridge I)⁻¹."""
    if ridge == 0 and _is_singular(gram):
        raise np.linalg.LinAlgError(
            "`ridge` is 0, but the sample covariance is singular. Pass a positive "
            "`ridge`."
        )
    basis, weights, _ = gram.inverse(ridge)
    root = scale_rows(basis, np.sqrt(weights))
    identity = np.zeros((1, gram.shape[1], width))
    identity[:, :, 0] = 1
    if gram.is_wide:
        return add_outer(identity, 1 / ridge, root @ gram.rows, -1 / ridge)
    return add_outer(identity, 0, root, 1)


def _is_singular(gram: Gram) -> bool:
    if gram.is_wide:
        return True
    values = gram.spectrum.values
    return bool((values[:, -1] <= 1e-12 * values[:, 0]).any())
