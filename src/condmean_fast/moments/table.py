"""A user's rows, read in place."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self, TypeVar

import numpy as np

from .._kernels import kernels
from .._memory import BATCH_BYTES, in_cached_runs, require_floats, slices
from .._typing import Array
from .._validation import check_finite, is_finite, raise_overflow
from .moments import Moments, Reach
from .scan import NotFinite, scan

Result = TypeVar("Result")

_DENSE_MODELS = (
    "A model that needs all the rows or covariances (factors, ridge, the dual MLE, a baseline, or 'auto')",
    "Choose a banded or tapered covariance without factors, a banded precision, or diagonal noise.",
)


class Table:
    """One array of rows, or covariates and responses side by side, never copied as a whole."""

    in_memory = True

    def __init__(self, blocks: tuple[Any, ...], names: tuple[str, ...], skipped: int = 0) -> None:
        self.blocks, self.names = blocks, names
        self.skipped = skipped  # leading columns that are not read
        self.n_rows: int = blocks[0].shape[0]
        self.n_columns: int = blocks[0].shape[1] + (blocks[1].shape[1] if len(blocks) > 1 else 0)

    def tail(self, n_columns: int) -> Self:
        """The last columns, which take in all the responses."""
        skip = self.n_columns - n_columns
        if skip <= 0:
            return self
        return type(self)((self.blocks[0][:, skip:], *self.blocks[1:]), self.names, self.skipped + skip)

    def every(self, step: int) -> Self:
        """Evenly spaced columns of each block."""
        return type(self)(tuple(block[:, ::step] for block in self.blocks), self.names)

    def for_window(self, window: float) -> Self:
        """The responses and the last `window` covariates, or at least one."""
        return self.tail(int(max(min(window, self.blocks[0].shape[1]), 1)) + self.blocks[1].shape[1])

    def moments(
        self,
        reach: Reach,
        center: bool,
        rows: Array | None = None,
        weights: Array | None = None,
        n_threads: int | None = None,
    ) -> Moments:
        """The mergeable moments of `rows`, or of all, as a stack of one. Raises at a value that is not finite."""
        require_floats(reach.floats(0, self.n_columns), "The band", "Pass a smaller `k`.")
        try:
            moments = self._scan(reach, center, rows, weights, n_threads)
        except NotFinite:
            moments = None
        return moments or self.explain_failure()

    def moments_for(self, reach: Reach, center: bool) -> Moments:
        """The moments of all the rows, with the rows themselves if `reach` needs them at this shape."""
        reach = reach.at(self.n_rows, self.n_columns)
        if reach.rows:
            self.check_rows_fit(self.n_rows)
        elif reach.gram:
            require_floats(6 * self.n_columns**2, *_DENSE_MODELS)
        moments = self.moments(reach, center)
        if reach.rows:
            self.add_rows(moments, [None])
        return moments

    def _scan(
        self, reach: Reach, center: bool, rows: Array | None, weights: Array | None, n_threads: int | None
    ) -> Moments | None:
        return scan(self.blocks, reach, center, rows, weights, n_threads)

    def explain_failure(self) -> NoReturn:
        for place, (name, block) in enumerate(zip(self.names, self.blocks, strict=True)):
            self._check_block(name, block, 0 if place else self.skipped)
        raise_overflow("` or `".join(self.names))

    def _check_block(self, name: str, block: Any, first_column: int) -> None:
        check_finite(name, block, (0, first_column))

    def take(self, rows: Array) -> Array:
        out = np.empty((*rows.shape, self.n_columns))
        kernels.copy_rows(kernels.Rows(self.blocks, None, rows.ravel()), out.reshape(-1, self.n_columns))
        return out

    def check_rows_fit(self, n_rows: int) -> None:
        require_floats(4 * n_rows * self.n_columns + 3 * min(n_rows, self.n_columns) ** 2, *_DENSE_MODELS)

    def add_rows(self, moments: Moments, samples: Sequence[Array | None]) -> None:
        """Give each sample of the stack its rows (None for all), padded with zeros."""
        counts = [self.n_rows if sample is None else len(sample) for sample in samples]
        moments.rows = np.empty((len(samples), max(counts), self.n_columns))
        for i, count in enumerate(counts):
            source = kernels.Rows(self.blocks, moments.mean[i], samples[i], np.full(count, count**-0.5))
            kernels.copy_rows(source, moments.rows[i])

    def reads_at_once(self, rows: Array) -> bool:
        """Whether `map_rows` calls its function just once, in this process."""
        return self.in_memory and rows.shape[1] <= self._rows_per_call(len(rows))

    def _rows_per_call(self, n_samples: int) -> int:
        return max(BATCH_BYTES // (8 * n_samples * self.n_columns), 1)

    def map_rows(self, function: Callable[[Array], Result], rows: Array) -> Iterator[Result]:
        """Call `function` on the (m, t) `rows` as (m, some of t, p) arrays of bounded size, in order."""
        for part in slices(rows.shape[1], self._rows_per_call(len(rows))):
            yield function(self.take(rows[:, part]))

    def per_row(self, function: Callable[[Array], Array]) -> Array:
        """Join what `function` gives for runs of the only block's rows, as doubles. Raises unless that is finite."""
        values = self._over_runs(function)
        return values if is_finite(values) else self.explain_failure()

    def _over_runs(self, function: Callable[[Array], Array]) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return in_cached_runs(lambda run: function(run.astype(np.float64, copy=False)), self.blocks[0])


def make_table(**blocks: Any) -> Table:
    """The table of one or two arrays that `as_rows` returned, under their names as arguments."""
    names, arrays = tuple(blocks), tuple(blocks.values())
    if arrays[0].shape[0] != arrays[-1].shape[0]:
        raise ValueError(
            f"`{names[0]}` has {arrays[0].shape[0]} rows, but `{names[-1]}` has {arrays[-1].shape[0]}. "
            "Pass one row of each for every observation."
        )
    if not (isinstance(arrays[0], np.ndarray) and isinstance(arrays[-1], np.ndarray)):
        from .dask_table import DaskTable

        return DaskTable(arrays, names)
    return Table(arrays, names)
