"""Banded and tapered covariances, with or without factors (Lee, Lee and Lee)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from .._data.moments import Needs, SampleCovariance
from .._linalg.band import Bands
from .._linalg.dense import contiguous
from .._linalg.entries import add_outer, flat_weights, reweigh, taper_weights
from .._linalg.low_rank import LowRankUpdate
from .._typing import Array, Taper
from .base import Params
from .covariance import CovarianceFamily, Regularised


@dataclass(frozen=True, eq=False)
class Tapering(CovarianceFamily):
    """Keep `n_factors` principal components, and taper the rest at `k`.

    The least eigenvalue of the tapered part is then lifted to `eps`.
    """

    taper: Taper | None = "trapezoid"  # None keeps the lags up to k whole

    def needs(self, params: Params) -> Needs:
        last_lag = params["k"] if self.taper is None else params["k"] - 1
        return Needs(last_lag, gram=factor_count(params) > 0)

    def path(self, sample: SampleCovariance) -> Iterator[Regularised]:
        most_factors = max(map(factor_count, self.grid))
        if most_factors:
            components = sample.gram().loadings(most_factors)
        width = self.joint_needs.lags + 1
        for n_factors, with_count in groupby(self.grid, factor_count):
            rest = sample.band[:, :, :width]
            if n_factors:
                rest = add_outer(rest, 1, components[:, :n_factors], -1)
                loadings = contiguous(components[:, :n_factors].mT)
            for k, with_k in groupby(with_count, itemgetter("k")):
                floors = [params["eps"] for params in with_k]
                for band in tapered(rest, k, self.taper).adjustments(floors):
                    structure = LowRankUpdate(band, loadings) if n_factors else band
                    yield Regularised(structure, band.shift)


def tapered(band: Array, k: int, taper: Taper | None) -> Bands:
    """A stack of bands under a taper, or cut off after lag k."""
    width = band.shape[2]
    if taper is None:
        return Bands.of(reweigh(band, flat_weights(min(k + 1, width))))
    return Bands.of(reweigh(band, taper_weights(taper, k, width)))


def factor_count(params: Params) -> int:
    return params.get("n_factors", 0)
