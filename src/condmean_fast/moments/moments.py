"""What models read instead of rows."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._kernels import kernels
from .._lazy import lazy
from .._typing import Array
from ..linalg.dense import reciprocal
from ..linalg.entries import add_outer, correlations, reweigh, to_dense
from ..linalg.gram import Gram

Shared = TypeVar("Shared")

# Values that differ by less than this share of their size count as equal.
ROUNDING = 16 * sys.float_info.epsilon


class Reach(NamedTuple):
    """What a model needs: the covariances up to a lag, those with the last `n_targets` columns, all, or the rows."""

    lags: int = 0
    n_targets: int = 0
    gram: bool = False
    rows: bool = False

    def __or__(self, other: "Reach") -> "Reach":
        return Reach._make(map(max, self, other))

    @property
    def is_dense(self) -> bool:
        return self.gram or self.rows

    def at(self, n_rows: int, n_columns: int) -> "Reach":
        """What to gather from rows of this shape. Many rows give `gram` as a full band, which folds can downdate."""
        if not self.gram or self.rows:
            return self
        return self._replace(lags=n_columns - 1) if n_rows >= 2 * n_columns else self._replace(rows=True)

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
    # What rounding took from `mean`, so that merges and downdates stay exact under a huge offset.
    remainder: Array | float = 0.0
    _shared: dict[str, tuple[Hashable, Any]] = field(default_factory=dict, init=False, repr=False)
    _varies: Array | None = field(default=None, init=False, repr=False)  # set if a unit variance stands for none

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
        return Moments(self.count, self.mean, self.band, self.border, self.centered, None, self.remainder)

    def shared(self, slot: str, key: Hashable, make: Callable[[], Shared]) -> Shared:
        """Work that neighbouring candidates of a search have in common. A slot keeps only its latest value."""
        if slot not in self._shared or self._shared[slot][0] != key:
            self._shared[slot] = key, make()
        return self._shared[slot][1]

    @lazy
    def variance(self) -> Array:
        """(m, p), and exactly zero for a variable that is constant to rounding."""
        out = np.empty(self.mean.shape)
        kernels.variances(self.band, self.mean, ROUNDING, out)
        return out

    @lazy
    def all_vary(self) -> bool:
        return np.count_nonzero(self.variance) == self.variance.size

    @lazy
    def gram(self) -> Gram:
        if self.rows is not None:
            return Gram(self.rows)
        matrix = to_dense(self.band)
        return Gram(matrix if self._varies is None else matrix * self._varies[:, None], is_matrix=True)

    def rescaled(self, standardize: bool) -> tuple["Moments", Array]:
        """The moments that a regulariser acts on, and the scales (m, p) that restore the data's units.

        Constant variables come out uncorrelated with all others.
        """
        if not standardize and self.all_vary:
            return self, np.ones(self.mean.shape)
        return self.shared("rescaled", standardize, lambda: self._rescale(standardize))

    def _rescale(self, standardize: bool) -> tuple["Moments", Array]:
        if standardize:
            scale = np.sqrt(self.variance)
            band = correlations(self.band, scale)
        else:
            scale, band = np.sign(self.variance), reweigh(self.band, scale=np.sign(self.variance))
        rows = None if self.rows is None else self.rows * reciprocal(scale)[:, None]
        rescaled = Moments.of_band(band, self.count, rows)
        rescaled._varies = None if self.all_vary else self.variance > 0
        return rescaled, scale if standardize else np.ones(scale.shape)

    def merged(self, other: "Moments", sign: int = 1) -> "Moments":
        """The moments of one sample with another's rows added or, for `sign=-1`, taken out."""
        count = self.count.item() + sign * other.count.item()
        ours, theirs = self.count.item() / count, sign * other.count.item() / count
        step, border = (other.mean - self.mean) + (other.remainder - self.remainder), self.border
        band = add_outer(self.band, ours, step[:, None], ours * theirs)
        kernels.add_multiple(other.band.ravel(), theirs, band.ravel())
        if border.size:
            border = ours * border + theirs * other.border + ours * theirs * self._border_of(step)
        move = self.remainder + theirs * step
        mean = self.mean + move
        return Moments(np.array([count]), mean, band, border, self.centered, None, (self.mean - mean) + move)

    def without_each(self, rows: Array) -> "Moments":
        """The moments of one sample without each of its `rows` (m, p) in turn, by a rank-one downdate."""
        n, step = self.count.item(), (rows - self.mean) - self.remainder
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
