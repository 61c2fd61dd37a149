"""Stacks of covariances whose inverses are banded."""

import numpy as np

from .._kernels import kernels
from .._lazy import lazy
from .._typing import Array
from .band import Bands
from .dense import column_dots
from .entries import masked
from .operator import Operators
from .structure import Law, Structure
from .triangular import Triangular


class Autoregressions(Structure):
    """m matrices (TᵀT)⁻¹, where row j of the triangular band T takes variable j to its standardised innovation."""

    def __init__(self, innovations: Triangular) -> None:
        self.innovations = innovations

    @classmethod
    def matching(cls, bands: Array, width: int, ridge: float = 0.0) -> "Autoregressions":
        """The matrices that equal A + ridge I at lags below `width`, and whose inverses are zero beyond."""
        out = np.empty((*bands.shape[:2], width))
        if not kernels.autoregression(bands, ridge, out):
            raise np.linalg.LinAlgError(
                f"Some run of {width} neighbouring columns is collinear. Pass a larger `ridge` or a smaller `k`."
            )
        return cls(Triangular(out))

    @lazy
    def precision(self) -> Bands:
        out = np.empty(self.innovations.entries.shape)
        kernels.triangular_gram(self.innovations.entries, out)
        return Bands(out)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.innovations.entries.shape[:2]

    @lazy
    def diagonal(self) -> Array:
        return _inverse_diagonal(self.precision)

    @lazy
    def logdet(self) -> Array:
        return -2 * self.innovations.logdet

    def multiply(self, columns: Array) -> Array:
        return self.innovations.solve(self.innovations.solve(columns, forward=False, backward=True))

    def solve(self, columns: Array) -> Array:
        return self.innovations.multiply(self.innovations.multiply(columns), transpose=True)

    def colorize(self, columns: Array) -> Array:
        return self.innovations.solve(columns)

    def mahalanobis(self, columns: Array) -> Array:
        white = self.innovations.multiply(columns)
        return column_dots(white, white)

    def condition(self, p0: int) -> Law:
        link, later = self.innovations.boundary(p0), self.innovations.block(p0)
        m, q, _ = later.entries.shape
        sides = np.zeros((m, q, max(link.shape[2], min(p0, 4))))
        sides[:, : link.shape[1], sides.shape[2] - link.shape[2] :] = -link
        return Law(Operators(q, later.solve(sides)), lambda: Autoregressions(Triangular(later.entries.copy())))

    def fill(self, columns: Array, observed: Array, with_variance: bool) -> tuple[Array, Array | None]:
        unknown = Bands(masked(self.precision.entries, ~observed))
        return -unknown.solve(self.solve(columns)), _inverse_diagonal(unknown) if with_variance else None


def _inverse_diagonal(bands: Bands) -> Array:
    return bands.factor.inverse_band(bands.entries.shape[2])[:, :, 0].copy()
