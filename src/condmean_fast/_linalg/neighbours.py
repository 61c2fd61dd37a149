"""Points in space, and which of them lie near each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._batches import slices
from .._memory import require_floats
from .._parallel import interruptible
from .._typing import Array
from .pairs import Pairs

_POINTS_PER_QUERY = 2048


@dataclass(frozen=True, eq=False)
class Points:
    coords: Array  # (p, d), within [0, period) where a coordinate wraps
    segments: Array  # (p,) numbers
    period: Array  # (d,), and 0 where a coordinate does not wrap

    @property
    def is_line(self) -> bool:
        return len(self.period) == 1 and not self.period[0]

    def take(self, indices: Array) -> "Points":
        return Points(self.coords[indices], self.segments[indices], self.period)

    def sweep(self) -> Array:
        """An order in which neighbours are not far apart: along the longest axis."""
        # A wrapped axis is folded in two, which doubles the neighbours in a slice.
        extents = np.ptp(self.coords, axis=0) / np.where(self.period > 0, 2, 1)
        axis = extents.argmax()
        along = self.coords[:, axis]
        if self.period[axis]:
            along = np.minimum(along, self.period[axis] - along)
        return np.lexsort((along, self.segments))

    def distances(self, pairs: Pairs, of_rows: "Points") -> Array:
        """For each pair, where these are the points of its columns."""
        rows, columns = pairs.coordinates()
        squares = np.zeros(pairs.size)
        for axis, period in enumerate(self.period):
            gaps = np.abs(of_rows.coords[rows, axis] - self.coords[columns, axis])
            if period:
                gaps = np.minimum(gaps, period - gaps)
            squares += gaps**2
        return np.sqrt(squares, out=squares)

    def pairs_within(self, radius: float) -> Pairs:
        """The lower triangle, for points that are in the order of their `sweep`."""
        if not self.is_line:
            return self.pairs_with(self, radius, only_later=True)
        # Complex numbers sort by their real part first.
        keys = self.segments + 1j * self.coords[:, 0]
        pairs = Pairs.skyline(keys.searchsorted(keys + 1j * radius, side="right"))
        _require_pairs(pairs.size)
        return pairs

    def pairs_with(
        self, others: "Points", radius: float, only_later: bool = False
    ) -> Pairs:
        """A column for each of these points, whose rows are the others near it."""
        tree = others._tree(radius)
        # The tree compares squares, which round differently from distances.
        generous = radius * (1 + 1e-12)
        step = len(self.coords) // 256 + 1
        sample = self.take(np.arange(0, len(self.coords), step))._tree(radius)
        _require_pairs(2 * step * sample.count_neighbors(tree, generous))
        lengths = []
        rows = []
        for part in interruptible(slices(len(self.coords), _POINTS_PER_QUERY)):
            some = self.take(np.arange(part.start, part.stop))._tree(radius)
            found = some.sparse_distance_matrix(tree, generous, output_type="ndarray")
            is_kept = found["v"] <= radius
            if only_later:
                is_kept &= found["j"] >= found["i"] + part.start
            columns = found["i"][is_kept]
            keys = np.sort(columns * tree.n + found["j"][is_kept])
            lengths.append(np.bincount(columns, minlength=some.n))
            rows.append((keys % tree.n).astype(np.int32))
        return Pairs.listed(np.concatenate(lengths), np.concatenate(rows))

    def typical_distances(self, counts: list[int]) -> Array:
        """The median distance to each of these numbers of nearest neighbours."""
        span = float(np.linalg.norm(np.ptp(self.coords, axis=0)))
        tree = self._tree(span)
        some = tree.data[:: tree.n // 512 + 1]
        found = tree.query(some, [count + 1 for count in counts])[0]
        is_near = found <= span  # the others are in other segments, or do not exist
        longest = found.max(where=is_near, initial=0)
        return np.median(np.where(is_near, found, longest), axis=0)

    def _tree(self, radius: float) -> Any:
        """With a further axis, on which segments lie beyond the radius."""
        from scipy.spatial import KDTree

        coords = np.column_stack([self.coords, self.segments * (2 * radius + 1)])
        box = np.append(self.period, 0) if self.period.any() else None
        return KDTree(coords, boxsize=box)


def _require_pairs(count: float) -> None:
    require_floats(count, "Storing every pair of neighbours", "Pass a smaller `k`.")
