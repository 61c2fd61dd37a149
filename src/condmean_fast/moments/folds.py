"""Splits of the rows, and the moments of their training parts in stacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._memory import BATCH_BYTES, slices
from .._typing import Array
from .moments import Moments, Reach
from .table import Table

# A downdate is too inexact if it takes a variance below this share of the whole variance, or of the squared mean.
_CANCELLATION = 1e-8
_OFFSET = 1e-14


@dataclass(frozen=True)
class Split:
    test: Array
    train: Array | None = None  # None stands for all the other rows

    def training_rows(self, n_rows: int) -> Array:
        return np.delete(np.arange(n_rows), self.test) if self.train is None else self.train


@dataclass(frozen=True)
class FoldBatch:
    """m folds: their training moments, and their test rows (m, t), of which `valid` marks all but the padding."""

    moments: Moments
    test: Array
    valid: Array


class Folds:
    """The splits of one table. Held-out results list the test rows of each fold in turn, as `rows` does."""

    def __init__(self, rows: Array, sizes: Array, n_rows: int, trains: Sequence[Array | None] = ()) -> None:
        """Without `trains`, each fold trains on all the rows that it does not test."""
        self.rows, self.sizes, self._trains = rows, sizes, trains
        self._starts = np.cumsum(sizes) - sizes
        given = [len(train) for train in trains if train is not None]
        self.leaves_one_out = not given and len(rows) == len(sizes)
        self.fewest_training_rows = min([n_rows - int(sizes.max()), *given])

    def __len__(self) -> int:
        return len(self.sizes)

    def split(self, fold: int) -> Split:
        start = self._starts[fold]
        return Split(self.rows[start : start + self.sizes[fold]], self._trains[fold] if self._trains else None)

    def totals(self, values: Array) -> Array:
        """Sum held-out results, along their first axis, within each fold."""
        return np.add.reduceat(values, self._starts)

    def batches(self, table: Table, whole: Moments, reach: Reach) -> list[Callable[[], FoldBatch]]:
        """Functions that each build a batch of bounded size, so that workers can build their own."""
        n_batches = len(self)
        if table.in_memory:
            size = 8 * reach.floats(table.n_rows, table.n_columns)
            # A few dozen folds already share out the cost of Python, and small batches stay in cache.
            n_batches = -(-n_batches // max(min(BATCH_BYTES // size, 48), BATCH_BYTES // 8 // size, 1))
        parts = slices(len(self), -(-len(self) // n_batches))
        return [lambda part=part: self.batch(table, whole, reach, part) for part in parts]  # type: ignore[misc]

    def batch(self, table: Table, whole: Moments, reach: Reach, part: slice) -> FoldBatch:
        splits, sizes = [self.split(fold) for fold in range(part.start, part.stop)], self.sizes[part]
        valid = np.arange(sizes.max()) < sizes[:, None]
        test = np.zeros(valid.shape, dtype=np.intp)
        test[valid] = np.concatenate([split.test for split in splits])

        def from_rows(split: Split) -> Moments:
            return table.moments(reach, whole.centered, split.training_rows(table.n_rows))

        def by_removal(split: Split) -> Moments:
            if split.train is not None:
                return from_rows(split)
            return whole.merged(table.moments(reach, whole.centered, split.test), sign=-1)

        if self.leaves_one_out and table.in_memory:
            moments = whole.without_each(table.take(test[:, 0]))
        else:
            moments = Moments.stacked([by_removal(split) for split in splits])
        least = _CANCELLATION * whole.variance + _OFFSET * whole.mean**2 * (whole.variance > 0)
        lost = (moments.band[:, :, 0] < least).any(axis=1)
        for i in np.flatnonzero(lost).tolist():
            exact = from_rows(splits[i])
            moments.mean[i], moments.band[i], moments.border[i] = exact.mean[0], exact.band[0], exact.border[0]
        if reach.rows:
            table.add_rows(moments, [split.training_rows(table.n_rows) for split in splits])
        return FoldBatch(moments, test, valid)
