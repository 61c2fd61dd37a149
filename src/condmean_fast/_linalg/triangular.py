"""Stacks of lower triangular bands."""

from dataclasses import dataclass

import numpy as np

from .._kernels import kernels
from .._typing import Array
from .dense import contiguous, log_products
from .entries import dense_block, to_dense, triangular_gram
from .pairs import Pairs
from .skyline import WIDE, SkylineTriangular

# Operators read at least this many covariates, so that which columns are validated
# seldom depends on the data.
_FIRST_WINDOW = 64


@dataclass(frozen=True, eq=False)
class Triangular:
    """m lower triangular bands L, stored as entries[i, j, d] = L[j + d, j].

    Entries outside the matrix are ignored.
    """

    entries: Array

    def block(self, start: int, stop: int | None = None) -> "Triangular":
        return Triangular(self.entries[:, start:stop])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.entries.shape[:2]

    @property
    def width(self) -> int:
        return min(self.entries.shape[1:])

    @property
    def logdet(self) -> Array:
        return log_products(self.entries[:, :, 0])

    def solve(
        self, columns: Array, *, forward: bool = True, backward: bool = False
    ) -> Array:
        """Apply L⁻¹ if `forward`, then L⁻ᵀ if `backward`."""
        if self.width >= WIDE and columns.shape[2] > 1:
            return self._as_skyline.solve(columns, forward=forward, backward=backward)
        out = np.empty(columns.shape)
        if out.size:
            kernels.solve_triangular(
                self.entries, forward, backward, contiguous(columns), out
            )
        return out

    def multiply(self, columns: Array, *, transpose: bool = False) -> Array:
        return multiply_band(
            self.entries, columns, below=not transpose, above=transpose
        )

    def inverse_band(self, width: int) -> Array:
        """Lags below `width`, which is at least the factor's own, of (L Lᵀ)⁻¹."""
        if self.width >= WIDE:
            values = self._as_skyline.inverse_within(Pairs.band(self.shape[1], width))
            return values.reshape(*self.shape, width)
        out = np.empty((*self.entries.shape[:2], width))
        kernels.inverse_band(self.entries, out)
        return out

    def gram(self) -> Array:
        """The band LᵀL."""
        if self.width >= WIDE:
            return self._as_skyline.gram().reshape(self.entries.shape)
        return triangular_gram(self.entries)

    @property
    def _as_skyline(self) -> SkylineTriangular:
        return SkylineTriangular(*Pairs.of_bands(self.entries))

    def inverse_block(self, start: int, stop: int) -> Array:
        """A dense diagonal block of (L Lᵀ)⁻¹. It needs only L from `start` on."""
        m, p, width = self.entries.shape
        size = stop - start
        below = min(width - 1, p - stop)
        middle = np.tile(np.eye(size), (m, 1, 1))
        if below:
            # The later variables enter through the leading corner of their own inverse.
            later = to_dense(self.block(stop).inverse_band(width)[:, :below])
            link = self.boundary(stop)[:, :, -size:]
            middle[:, -link.shape[2] :, -link.shape[2] :] += link.mT @ later @ link
        inner = self.block(start, stop)
        half = inner.solve(middle, forward=False, backward=True)
        return inner.solve(half.mT, forward=False, backward=True)

    def boundary(self, p0: int) -> Array:
        """The part of L₂₁ that can be non-zero: its first rows and last columns."""
        _, p, width = self.entries.shape
        rows = range(p0, min(p0 + width - 1, p))
        columns = range(max(p0 - width + 1, 0), p0)
        return dense_block(self.entries, rows, columns)

    def regression_corner(self, p0: int) -> Array:
        """The first rows and last columns of L₂₁ L₁₁⁻¹, down to rounding level."""
        link = self.boundary(p0)
        m, n_rows, depth = link.shape
        window = min(max(_FIRST_WINDOW, 32 * depth), p0)
        if n_rows == 0:
            return np.zeros((m, 1, window))
        while True:
            sides = np.zeros((m, window, n_rows))
            sides[:, -depth:] = link.mT
            block = self.block(p0 - window, p0)
            corner = block.solve(sides, forward=False, backward=True)
            # Weighing by the pivots makes the test independent of each variable's unit.
            if window == p0 or _has_decayed(corner, block.entries[:, :, :1], depth):
                return corner.mT
            window = min(3 * window, p0)


def _has_decayed(corner: Array, pivots: Array, depth: int) -> bool:
    farthest = np.abs(corner[:, :depth] * pivots[:, :depth]).max(axis=1)
    nearest = np.abs(corner[:, -depth:] * pivots[:, -depth:]).max(axis=1)
    return bool((farthest <= 2.0**-56 * nearest).all())


def multiply_band(bands: Array, columns: Array, *, below: bool, above: bool) -> Array:
    """Multiply by the diagonal, with the part below it, that above, or both."""
    out = np.empty(columns.shape)
    if out.size:
        kernels.multiply_band(bands, below, above, contiguous(columns), out)
    return out
