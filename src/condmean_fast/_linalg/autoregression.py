"""Stacks of covariances whose inverses are banded."""

from dataclasses import dataclass

import numpy as np

from .._kernels import kernels
from .._lazy import lazy
from .._parallel import check_interrupt
from .._typing import Array
from .band import Bands
from .dense import squared_norms
from .entries import masked, triangular_gram
from .operator import Operators
from .structure import Conditional, Structure
from .triangular import Triangular


@dataclass(frozen=True, eq=False)
class Autoregressions(Structure):
    """m matrices (TᵀT)⁻¹ for triangular bands T.

    Row j of T takes variable j to its standardised innovation.
    """

    innovations: Triangular

    @classmethod
    def matching(
        cls, bands: Array, width: int, ridge: float = 0.0
    ) -> "Autoregressions":
        """Those that equal A + ridge I at lags below `width`, with banded inverses."""
        out = np.empty((*bands.shape[:2], width))
        if not kernels.autoregression(bands, ridge, check_interrupt, out):
            raise np.linalg.LinAlgError(
                f"Some run of {width} neighbouring columns is collinear. Pass a "
                "larger `ridge` or a smaller `k`."
            )
        return cls(Triangular(out))

    @lazy
    def precision(self) -> Bands:
        return Bands.of(triangular_gram(self.innovations.entries))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.innovations.entries.shape[:2]

    @property
    def bandwidth(self) -> int:
        return min(self.innovations.entries.shape[1:]) - 1

    @lazy
    def diagonal(self) -> Array:
        return _inverse_diagonal(self.precision)

    @lazy
    def logdet(self) -> Array:
        return -2 * self.innovations.logdet

    def multiply(self, columns: Array) -> Array:
        half = self.innovations.solve(columns, forward=False, backward=True)
        return self.innovations.solve(half)

    def solve(self, columns: Array) -> Array:
        white = self.innovations.multiply(columns)
        return self.innovations.multiply(white, transpose=True)

    def colorize(self, columns: Array) -> Array:
        return self.innovations.solve(columns)

    def mahalanobis(self, columns: Array) -> Array:
        return squared_norms(self.innovations.multiply(columns))

    def condition(self, p0: int) -> Conditional:
        link = self.innovations.boundary(p0)
        later = self.innovations.block(p0)
        m, q, _ = later.entries.shape
        _, n_responses, n_covariates = link.shape
        sides = np.zeros((m, q, n_covariates))
        sides[:, :n_responses] = -link
        return Conditional(
            Operators(q, later.solve(sides)),
            lambda: Autoregressions(Triangular(later.entries.copy())),
        )

    def fill(
        self, columns: Array, observed: Array, with_variance: bool
    ) -> tuple[Array, Array | None]:
        unknown = Bands.of(masked(self.precision.entries, ~observed))
        mean = -unknown.solve(self.solve(columns))
        return mean, _inverse_diagonal(unknown) if with_variance else None


def _inverse_diagonal(bands: Bands) -> Array:
    return bands.factor.inverse_band(bands.entries.shape[2])[:, :, 0].copy()
