"""Splits of the rows, and the moments of their training parts in stacks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._memory import BATCH_BYTES, slices
from .._typing import Array
from .moments import Moments, Reach
from .table import Table

# A downdate is too inexact if it takes a variance below this share of the whole variance.
_CANCELLATION = 1e-8


@dataclass(frozen=True)
class Split:
    test: Array
    train: Array | None = None  # None stands for all the other rows

    def training_rows(self, n_rows: int) -> Array:
        return np.delete(np.arange(n_rows), self.test) if self.train is None else self.train


@dataclass(frozen=True)
class FoldBatch:
    """m folds: their training moments, and their test rows (m, t), of which `valid` marks all but any padding."""

    moments: Moments
    test: Array
    valid: Array | None

    def unpadded(self, values: Array) -> Array:
        """Results (m, t, ...) as one list of held-out rows."""
        return values.reshape(-1, *values.shape[2:]) if self.valid is None else values[self.valid]


class Folds:
    """The splits of one table. Held-out results list the test rows of each fold in turn, as `rows` does."""

    def __init__(self, rows: Array | None, edges: Array, trains: Sequence[Array | None] = ()) -> None:
        """Fold f tests rows[edges[f]:edges[f + 1]], where None stands for all the rows in order.

        Without `trains`, each fold trains on all the rows that it does not test.
        """
        self.is_in_order = rows is None
        self.rows = np.arange(edges[-1]) if rows is None else rows
        self.sizes, self._edges, self._trains = edges[1:] - edges[:-1], edges, trains
        self._train_sizes = [len(train) for train in trains if train is not None]
        self.leaves_one_out = not self._train_sizes and len(self.rows) == len(self.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def fewest_training_rows(self, n_rows: int) -> int:
        return min([n_rows - (1 if self.leaves_one_out else int(self.sizes.max())), *self._train_sizes])

    @property
    def tested(self) -> tuple[Array, Array | slice]:
        """Each tested row once, in order, and where `rows` first lists it."""
        return (self.rows, slice(None)) if self.is_in_order else np.unique(self.rows, return_index=True)

    def split(self, fold: int) -> Split:
        return Split(self.rows[self._edges[fold] : self._edges[fold + 1]], self._trains[fold] if self._trains else None)

    def totals(self, values: Array) -> Array:
        """Sum held-out results, along their first axis, within each fold."""
        return np.add.reduceat(values, self._edges[:-1])

    def batches(self, table: Table, reach: Reach) -> list[slice]:
        """Runs of folds whose moments have a bounded size."""
        n_batches = len(self)
        if table.in_memory:
            size = 8 * reach.floats(table.n_rows, table.n_columns)
            # A few dozen folds already share out the cost of Python, and small batches stay in cache.
            n_batches = -(-n_batches // max(min(BATCH_BYTES // size, 48), BATCH_BYTES // 8 // size, 1))
        return slices(len(self), -(-len(self) // n_batches))

    def batch(self, table: Table, whole: Moments, reach: Reach, part: slice) -> FoldBatch:
        rows, sizes = self.rows[self._edges[part.start] : self._edges[part.stop]], self.sizes[part]
        valid = np.arange(sizes.max()) < sizes[:, None]
        test = np.zeros(valid.shape, dtype=np.intp)
        test[valid] = rows

        def training_rows(fold: int) -> Array:
            return self.split(fold).training_rows(table.n_rows)

        def by_removal(split: Split) -> Moments:
            if split.train is not None:
                return table.moments(reach, whole.centered, split.train)
            return whole.merged(table.moments(reach, whole.centered, split.test), sign=-1)

        folds = range(part.start, part.stop)
        if self.leaves_one_out and table.in_memory:
            moments = whole.without_each(table.take(rows))
        else:
            moments = Moments.stacked([by_removal(self.split(fold)) for fold in folds])
        lost = (moments.band[:, :, 0] < _CANCELLATION * whole.variance).any(axis=1)
        for i in np.flatnonzero(lost).tolist():
            exact = table.moments(reach, whole.centered, training_rows(folds[i]))
            moments.mean[i], moments.band[i], moments.border[i] = exact.mean[0], exact.band[0], exact.border[0]
        if reach.rows:
            table.add_rows(moments, [training_rows(fold) for fold in folds])
        return FoldBatch(moments, test, None if len(rows) == test.size else valid)
