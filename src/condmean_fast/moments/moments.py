"""What models read instead of rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from .._lazy import lazy
from .._typing import Array
from ..linalg.entries import add_outer, reweigh
from ..linalg.ridge import Spectrum
from ..linalg.structure import reciprocal

Shared = TypeVar("Shared")

# Values that differ by less than this share of their size count as equal.
ROUNDING = 16 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Reach:
    """What a model needs: the covariances up to a lag, those with the last `n_targets` columns, and the rows."""

    lags: int = 0
    n_targets: int = 0
    rows: bool = False

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(max(self.lags, other.lags), max(self.n_targets, other.n_targets), self.rows or other.rows)

    def floats(self, n_rows: int, n_columns: int) -> int:
        """The size of one sample's moments."""
        return n_columns * (min(self.lags, n_columns) + 2 + self.n_targets + self.rows * n_rows)


@dataclass(eq=False)
class Moments:
    """The moments of m samples of p variables. Covariances have divisor `count`."""

    count: Array  # (m,), rows or total weight
    mean: Array  # (m, p), zero unless `centered`
    band: Array  # (m, p, lags + 1)
    border: Array  # (m, n_targets, p), covariances with the last variables
    centered: bool
    rows: Array | None = None  # (m, n, p), centred and scaled so that rowsᵀ rows is the covariance
    _shared: dict[str, tuple[Hashable, Any]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of_band(cls, band: Array, count: Array, rows: Array | None = None) -> "Moments":
        m, p, _ = band.shape
        return cls(count, np.zeros((m, p)), band, np.empty((m, 0, p)), False, rows)

    @classmethod
    def stacked(cls, parts: Sequence["Moments"]) -> "Moments":
        if len(parts) == 1:
            return parts[0]
        count, mean, band, border = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("count", "mean", "band", "border")
        )
        return cls(count, mean, band, border, parts[0].centered)

    def bare(self) -> "Moments":
        """The mergeable part alone, without rows or anything derived."""
        return Moments(self.count, self.mean, self.band, self.border, self.centered)

    def shared(self, slot: str, key: Hashable, make: Callable[[], Shared]) -> Shared:
        """Work that neighbouring candidates of a search have in common. A slot keeps only its latest value."""
        if slot not in self._shared or self._shared[slot][0] != key:
            self._shared[slot] = key, make()
        return self._shared[slot][1]

    @lazy
    def variance(self) -> Array:
        """(m, p), and exactly zero for a variable that is constant to rounding."""
        variance = self.band[:, :, 0]
        return variance * (variance > (ROUNDING * self.mean) ** 2)

    @lazy
    def spectrum(self) -> Spectrum:
        assert self.rows is not None
        return Spectrum(self.rows)

    def rescaled(self, standardize: bool) -> tuple["Moments", Array]:
        """The moments that a regulariser acts on, and the scales (m, p) that restore the data's units.

        Constant variables come out uncorrelated with all others.
        """
        if not standardize and self.variance.all():
            return self, np.ones(self.mean.shape)
        return self.shared("rescaled", standardize, lambda: self._rescale(standardize))

    def _rescale(self, standardize: bool) -> tuple["Moments", Array]:
        scale = np.sqrt(self.variance) if standardize else np.ones(self.mean.shape)
        factor = reciprocal(scale) if standardize else np.sign(self.variance)
        band = reweigh(self.band, np.ones(self.band.shape[2]), factor)
        if standardize:
            band[:, :, 0] = 1
        return Moments.of_band(band, self.count, None if self.rows is None else self.rows * factor[:, None]), scale

    def merged(self, other: "Moments", sign: int = 1) -> "Moments":
        """The moments of one sample with another's rows added or, for `sign=-1`, taken out."""
        count = self.count + sign * other.count
        ours, theirs = (self.count / count).item(), (sign * other.count / count).item()
        step = other.mean - self.mean
        band = other.band * (theirs / ours)
        band += self.band
        band = add_outer(band, ours, step[:, None], ours * theirs)
        border = ours * self.border + theirs * other.border + ours * theirs * self._border_of(step)
        return Moments(count, self.mean + theirs * step, band, border, self.centered)

    def without_each(self, rows: Array) -> "Moments":
        """The moments of one sample without each of its `rows` (m, p) in turn, by a rank-one downdate."""
        n, step = self.count.item(), rows - self.mean
        weight, step_weight = n / (n - 1), -(n / (n - 1) if self.centered else 1) / (n - 1)
        mean = self.mean - step / (n - 1) if self.centered else np.zeros(step.shape)
        band = add_outer(self.band, weight, step[:, None], step_weight)
        border = weight * self.border + step_weight * self._border_of(step)
        return Moments(np.full(len(rows), n - 1), mean, band, border, self.centered)

    def _border_of(self, vectors: Array) -> Array:
        return vectors[:, vectors.shape[1] - self.border.shape[1] :, None] * vectors[:, None]


def merge(left: Moments | None, right: Moments | None) -> Moments | None:
    """The moments of two samples together, where None stands for a sample without weight."""
    return left.merged(right) if left and right else left or right
