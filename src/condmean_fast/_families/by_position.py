"""Tapers, bands and banded precisions whose neighbours lie within a distance."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from .._data.moments import Needs, SampleCovariance
from .._linalg.autoregression import Autoregressions
from .._linalg.dense import contiguous
from .._linalg.low_rank import LowRankUpdate
from .._linalg.pair_matrix import PairMatrices
from .._linalg.permuted import Permuted
from .._linalg.placed import Placed
from .._linalg.positions import Positions
from .._linalg.structure import Structure
from .._typing import Taper
from .base import Params
from .covariance import CovarianceFamily, Regularised
from .tapering import factor_count


@dataclass(frozen=True, eq=False)
class PositionTapering(CovarianceFamily):
    """`Tapering`, where `k` is a distance."""

    positions: Positions
    taper: Taper | None

    def needs(self, params: Params) -> Needs:
        gram = factor_count(params) > 0
        return Needs(gram=gram, positions=self.positions, radius=params["k"])

    def path(self, sample: SampleCovariance) -> Iterator[Regularised]:
        order = self.positions._order
        most_factors = max(map(factor_count, self.grid))
        components = sample.gram().loadings(most_factors) if most_factors else None
        keyed = groupby(self.grid, lambda params: (factor_count(params), params["k"]))
        for (n_factors, k), points in keyed:
            pairs, values = sample.within(k)
            loadings = None
            if components is not None and n_factors:
                loadings = contiguous(components[:, :n_factors].mT)
                values = values - pairs.outer(order.inward(loadings).mT)
            if self.taper is not None:
                values = values * self.positions._weights(pairs, k, self.taper)
            floors = [params["eps"] for params in points]
            for matrices in PairMatrices.of(pairs, values).adjustments(floors):
                structure: Structure = Placed(matrices, order, self.positions)
                if loadings is not None:
                    structure = LowRankUpdate(structure, loadings)
                yield Regularised(structure, matrices.shift)


@dataclass(frozen=True, eq=False)
class PositionPrecision(CovarianceFamily):
    """Regress each variable on those up to `k` before it, under S + `ridge` I."""

    positions: Positions

    def needs(self, params: Params) -> Needs:
        return Needs(positions=self.positions, radius=params["k"])

    def path(self, sample: SampleCovariance) -> Iterator[Regularised]:
        for params in self.grid:
            ridge = params["ridge"]
            completed = Autoregressions.completing(*sample.within(params["k"]), ridge)
            yield Regularised(Permuted(completed, self.positions._order), ridge)
