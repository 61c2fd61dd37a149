"""The post-processed posterior of a covariance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from ..._data.dataset import Dataset
from ..._data.moments import Moments
from ..._families.covariance import CovarianceFamily
from ..._lazy import lazy
from ..._linalg.band import band_covariances
from ..._linalg.public_matrix import SymmetricBand
from ..._typing import Array
from ..covariance import CovarianceFit
from ..plan import Seen
from .plan import PosteriorOptions, plan_sampling
from .quantiles import equal_tails
from .samplers import Sampler


@dataclass(frozen=True, eq=False)
class CovariancePosterior(CovarianceFit):
    """A fit whose structure is the posterior mean. Its seed reproduces the draws."""

    mean_band: Array  # (1, p, width)
    family: CovarianceFamily  # at one grid point
    sampler: Sampler

    @lazy
    def matrix(self) -> SymmetricBand:
        return SymmetricBand._own(self.mean_band)

    def draws(self) -> Iterator[Array]:
        """Each post-processed band (p, width)."""
        for bands in self.sampler.map(partial(_post_process, self.family)):
            yield from bands

    def interval(self, level: float, progress: bool) -> tuple[Array, Array]:
        bands = self.sampler.map_in_threads(
            partial(_post_process, self.family), progress
        )
        return equal_tails(bands, self.sampler.n_draws, level)


def sample_covariance(
    point: CovarianceFit,
    family: CovarianceFamily,
    data: Dataset,
    options: PosteriorOptions,
    center: bool,
) -> CovariancePosterior:
    """Apply a family with one grid point, which gives a band, to each draw."""
    sampling = plan_sampling(options, data, family.joint_needs, center)
    sampler = sampling.sampler(data.moments(sampling.needs, center))

    def total(draws: Moments) -> Array:
        return _post_process(family, draws).sum(axis=0, keepdims=True)

    totals = sampler.map_in_threads(total, options.progress)
    mean = sum(totals, start=next(totals)) / options.n_draws
    return CovariancePosterior(
        seen=Seen.of(data),
        tuning=replace(point.tuning, final_params=family.grid[0]),
        location=point.location,
        structure=band_covariances(mean),
        shift=point.shift,
        mean_band=mean,
        family=family,
        sampler=sampler,
    )


def _post_process(family: CovarianceFamily, draws: Moments) -> Array:
    entries = next(family.covariances(draws)).structure.band_entries()
    assert entries is not None
    return entries
