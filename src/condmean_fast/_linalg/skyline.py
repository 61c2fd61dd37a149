"""Stacks of lower triangular skylines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._batches import slices
from .._kernels import kernels
from .._memory import require_floats
from .._parallel import check_interrupt, interruptible
from .._typing import Array
from .dense import log_products
from .pairs import Pairs

# From this width on, a band is faster as a skyline, whose panels go through BLAS.
WIDE = 128
_PANEL = 64
# A kernel that cannot be interrupted gets about this many products at a time.
_PRODUCTS_PER_CALL = 2**31


def require_fill(skyline: Pairs, m: int) -> None:
    require_floats(
        2 * m * skyline.size + skyline.width**2,
        "The Cholesky factor, which fills in between neighbours,",
        "Pass a smaller `k`, or use an iterative solver such as "
        "scipy.sparse.linalg.cg.",
    )


@dataclass(frozen=True, eq=False)
class SkylineTriangular:
    """m lower triangular matrices L with one skyline, with the methods of a band's."""

    pairs: Pairs
    values: Array  # (m, size)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.values), self.pairs.n_columns

    @property
    def width(self) -> int:
        return self.pairs.width

    @property
    def logdet(self) -> Array:
        return log_products(np.ascontiguousarray(self.pairs.diagonal(self.values)))

    def solve(
        self, columns: Array, *, forward: bool = True, backward: bool = False
    ) -> Array:
        """Apply L⁻¹ if `forward`, then L⁻ᵀ if `backward`."""
        out = np.array(columns, order="C")
        step = max(_PRODUCTS_PER_CALL // self.pairs.size, 32)
        for lower, sides in zip(self.values, out, strict=True):
            for part in interruptible(slices(out.shape[2], step)):
                some = np.ascontiguousarray(sides[:, part])
                for transpose in [False] * forward + [True] * backward:
                    kernels.skyline_solve(self.pairs, lower, transpose, some)
                sides[:, part] = some
        return out

    def multiply(self, columns: Array, *, transpose: bool = False) -> Array:
        options = {"plain": not transpose, "transposed": transpose}
        return self.pairs.multiply(self.values, columns, self.shape[1], **options)

    def gram(self) -> Array:
        """The values of LᵀL, which has the same skyline."""
        out: Array = np.zeros(self.values.shape)
        runs = slices(self.shape[1], _PRODUCTS_PER_CALL // self.width**2)
        for lower, values in zip(self.values, out, strict=True):
            for run in interruptible(runs):
                kernels.skyline_gram(self.pairs, lower, run.start, run.stop, values)
        return out

    def inverse_within(self, skyline: Pairs) -> Array:
        """The entries of (L Lᵀ)⁻¹ in a skyline that holds ours.

        This is Takahashi's recurrence, for a panel of columns at a time.
        """
        require_fill(skyline, len(self.values))
        out = np.zeros((len(self.values), skyline.size))
        for lower, inverse in zip(self.values, out, strict=True):
            for panel in interruptible(slices(self.shape[1], _PANEL)[::-1]):
                rows = self._inverse_rows(lower, skyline, inverse, panel)
                kernels.set_skyline_block(skyline, rows, panel.start, inverse)
        return out

    def _inverse_rows(
        self, lower: Array, skyline: Pairs, inverse: Array, panel: slice
    ) -> Array:
        """A panel's rows of the inverse, from the diagonal on, given the later ones."""
        count = panel.stop - panel.start
        ours = self.pairs.stops[panel.stop - 1] - panel.start
        upper = upper_block(self.pairs, lower, panel.start, count, ours)
        corner = np.linalg.inv(upper[:, :count])
        link = corner @ upper[:, count:]
        reach = skyline.stops[panel.stop - 1] - panel.stop
        later = upper_block(skyline, inverse, panel.stop, ours - count, reach)
        beside = -_times_symmetric(link, later)
        block = corner @ corner.T - beside[:, : ours - count] @ link.T
        return np.hstack([block, beside])

    def quadratic_forms(self, rows: Any) -> Array:
        """c (L Lᵀ)⁻¹ cᵀ for each row c of a sparse array, for a stack of one.

        Each row's entries should lie near each other.
        """
        out = np.zeros(rows.shape[0])
        used = np.flatnonzero(np.diff(rows.indptr))
        if not used.size:
            return out
        firsts = np.minimum.reduceat(rows.indices, rows.indptr[used])
        stops = np.maximum.reduceat(rows.indices, rows.indptr[used]) + 1
        reaches = self.pairs.stops.copy()
        np.maximum.at(reaches, firsts, stops)
        skyline = Pairs.skyline(np.maximum.accumulate(reaches))
        (inverse,) = self.inverse_within(skyline)
        for some in interruptible(_nearby_runs(firsts)):
            first = firsts[some].min()
            size = stops[some].max() - first
            dense = rows[used[some]][:, first : first + size].toarray()
            block = upper_block(skyline, inverse, first, size, size)
            out[used[some]] = np.vecdot(_times_symmetric(dense, block), dense)
        return out


def upper_block(
    skyline: Pairs, values: Array, first: int, n_rows: int, n_columns: int
) -> Array:
    """The transpose of what is stored, from entry [first, first] on."""
    out = np.zeros((n_rows, n_columns))
    if out.size:
        kernels.skyline_block(skyline, values, first, out)
    return out


def cholesky_factors(skyline: Pairs, values: Array, shifts: Array) -> SkylineTriangular:
    """Of symmetric skylines plus multiples of the identity."""
    out: Array = np.zeros(values.shape)
    for matrix, shift, lower in zip(values, shifts, out, strict=True):
        failed = kernels.skyline_cholesky(
            skyline, matrix, shift, check_interrupt, lower
        )
        if failed >= 0:
            raise not_definite(failed, skyline.n_columns)
    return SkylineTriangular(skyline, out)


def not_definite(column: int, p: int) -> Exception:
    return np.linalg.LinAlgError(
        f"The covariance is not positive definite (pivot {column + 1} of {p}). Call "
        "`adjust(eps)` first, or pass a larger `eps`."
    )


def _times_symmetric(rows: Array, upper: Array) -> Array:
    """rows @ A, from the upper part of as many rows of a symmetric A."""
    size = len(upper)
    out = rows @ upper
    out[:, :size] += rows @ upper[:, :size].T - rows * upper.diagonal()
    return out


def _nearby_runs(firsts: Array) -> Iterator[Array]:
    """The places of `firsts`, a few hundred similar values at a time."""
    order = np.argsort(firsts, kind="stable")
    edges = np.flatnonzero(np.diff(firsts[order] // _PANEL)) + 1
    for group in np.split(order, edges):
        yield from (group[part] for part in slices(len(group), 512))
