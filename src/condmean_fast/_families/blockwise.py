"""Blockwise tapering (Lee, Lee and Lee): regress on the last few covariates."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from operator import itemgetter

import numpy as np

from .._data.moments import Moments, Needs, SampleCovariance
from .._linalg.band import Bands
from .._linalg.dense import reciprocal
from .._linalg.operator import Operators
from .._linalg.structure import Conditional, Structure
from .base import Family, Params, Predictor
from .covariance import as_predictor, unshifted_scale
from .tapering import tapered


def window_size(k: int, a: float) -> int:
    return 2 * math.floor(a * k * math.log(k))


@dataclass(frozen=True, eq=False)
class Blockwise(Family):
    """Taper at `k`, lift the window of size 2⌊`a` k ln k⌋ to `eps`, and regress."""

    standardize: bool
    # The paper's criterion takes the residual covariance from all the variables.
    borrows_residual: bool

    @property
    def shapes_regions(self) -> bool:
        return True

    @property
    def window(self) -> float:
        if self.borrows_residual:
            return math.inf
        return max(window_size(params["k"], params["a"]) for params in self.grid)

    def needs(self, params: Params) -> Needs:
        return Needs(params["k"] - 1)

    def path(self, moments: Moments) -> Iterator[Predictor]:
        sample = moments.covariance(self.standardize)
        for k, with_k in groupby(self.grid, itemgetter("k")):
            for conditional in self._at_bandwidth(sample, k, list(with_k)):
                yield as_predictor(conditional, moments)

    def _at_bandwidth(
        self, sample: SampleCovariance, k: int, grid: Sequence[Params]
    ) -> Iterator[Conditional]:
        band = tapered(sample.band, k, "trapezoid")
        p0 = band.shape[1] - self.n_responses
        residual = self._residuals(sample, band, max(params["eps"] for params in grid))
        for a, with_a in groupby(grid, itemgetter("a")):
            first = p0 - min(window_size(k, a), p0)
            floors = [params["eps"] for params in with_a]
            operators = self._operators(sample, band, first, floors)
            for floor, operator in zip(floors, operators, strict=True):
                start = 0 if self.borrows_residual else first
                yield Conditional(operator, partial(residual, start, floor))

    def _operators(
        self, sample: SampleCovariance, band: Bands, first: int, floors: list[float]
    ) -> Iterator[Operators]:
        """The regressions on the covariates from `first` on, for each floor."""
        m, p = band.shape
        p0 = p - self.n_responses
        if first == p0:
            yield from [Operators.zero(m, self.n_responses)] * len(floors)
            return
        for window in Bands.of(band.entries[:, first:p0]).adjustments(floors):
            operator = band.window_regression(window, p0)
            if sample.scale is not None:
                inputs = reciprocal(sample.scale[:, first:p0])
                operator = operator.scaled(sample.scale[:, p0:], inputs)
            yield operator

    def _residuals(
        self, sample: SampleCovariance, band: Bands, highest_floor: float
    ) -> Callable[[int, float], Structure]:
        """The residual covariance under the variables from `start` on, at a floor.

        Windows that borrow it all ask for the same few, so those are kept.
        """
        p0 = band.shape[1] - self.n_responses

        @cache
        def least_eigenvalue(start: int) -> np.ndarray:
            return Bands.of(band.entries[:, start:]).least_eigenvalue(highest_floor)

        def residual(start: int, floor: float) -> Structure:
            shift = np.maximum(floor - least_eigenvalue(start), 0)
            joint = Bands(band.entries[:, start:], shift)
            covariance = joint.schur_complement(p0 - start) if start < p0 else joint
            if sample.scale is None:
                return covariance
            return covariance.scaled(unshifted_scale(sample.scale[:, p0:], shift))

        return cache(residual) if self.borrows_residual else residual
