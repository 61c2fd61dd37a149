"""Rows in Dask arrays. Workers run the same kernels on their chunks, and only moments travel."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._typing import Array
from .._validation import as_real, check_finite
from ..linalg.entries import reweigh, widened
from .moments import Moments, Reach, merge
from .scan import scan
from .table import Result, Table

# Fusion gives one key different tasks from one fold to the next, which the distributed scheduler warns of.
_UNFUSED = {"optimization.fuse.active": False}


class DaskTable(Table):
    """A table of which at least one block is a Dask array."""

    in_memory = False

    def _joined(self, rows: Array | None) -> Any:
        lazy = next(block for block in self.blocks if isinstance(block, da.Array))
        blocks = [da.asarray(block).rechunk({0: lazy.chunks[0]}) for block in self.blocks]
        joined = da.concatenate(blocks, axis=1)
        if rows is None:
            return joined
        return joined[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else joined[rows]

    def _scan(
        self, reach: Reach, center: bool, rows: Array | None, weights: Array | None, n_threads: int | None
    ) -> Moments | None:
        joined = self._joined(rows)
        lags = min(reach.lags, self.n_columns - 1)
        overlapped = da.overlap.overlap(joined, depth={0: 0, 1: (0, lags)}, boundary="none") if lags else joined
        targets = joined[:, -reach.n_targets :].rechunk({1: -1}) if reach.n_targets else None
        row_weights = None if weights is None else da.from_array(weights, chunks=(overlapped.chunks[0],))
        parts = da.blockwise(
            partial(_scan_chunk, reach=reach, center=center),
            "ij",
            *(overlapped, "ij"),
            *(targets, "it" if reach.n_targets else None),
            *(row_weights, None if weights is None else "i"),
            adjust_chunks={"i": 1, "j": 1},
            concatenate=True,
            meta=np.empty((0, 0), dtype=object),
        )
        merged = da.reduction(parts, _merge_chunks, _merge_chunks, 0, keepdims=True, dtype=object, meta=parts._meta)
        with dask.config.set(_UNFUSED):
            strips = merged.compute()[0]
        # Each strip but the last ends in the next one's first columns.
        owned = [size - lags for size in overlapped.chunks[1][:-1]] + [overlapped.chunks[1][-1]]
        pairs = list(zip(strips, owned, strict=True))
        band = np.concatenate([widened(strip.band[:, :size, : lags + 1], lags + 1) for strip, size in pairs], axis=1)
        border = np.concatenate([strip.border[:, :, :size] for strip, size in pairs], axis=2)
        mean = np.concatenate([strip.mean[:, :size] for strip, size in pairs], axis=1)
        remainder = np.concatenate([strip.remainder[:, :size] for strip, size in pairs], axis=1)
        return Moments(strips[0].count, mean, reweigh(band, out=band), border, center, None, remainder)

    def _check_block(self, name: str, block: Any, first_column: int) -> None:
        finite = np.asarray(np.isfinite(block).all(axis=1))
        row = int(finite.argmin())
        check_finite(name, np.asarray(block[row : row + 1]), (row, first_column))

    def check_rows_fit(self, n_rows: int) -> None:
        raise ValueError(
            f"`{self.names[0]}` is a Dask array, but this model needs all the rows in memory. Baselines do, and with "
            "fewer than twice as many rows as columns so do factors, ridge, the dual MLE and 'auto'. Choose "
            "TaperedCovariance(), BandedCovariance(), BandedPrecision() or noise='diagonal', or call `.compute()`."
        )

    def map_rows(self, function: Callable[[Array], Result], rows: Array) -> Iterator[Result]:
        (sample,) = rows
        chunks = whole_rows(self._joined(sample).astype(np.float64))
        shipped = dask.delayed(function, traverse=False)
        with dask.config.set(_UNFUSED):
            return iter(dask.compute(*(shipped(chunk[None]) for chunk in chunks.to_delayed().ravel())))

    def _over_runs(self, function: Callable[[Array], Array]) -> Array:
        names = self.names  # the workers must not receive this table
        parts = self.map_rows(lambda rows: Table((rows[0],), names)._over_runs(function), np.arange(self.n_rows)[None])
        return np.concatenate(list(parts))


def whole_rows(array: Any) -> Any:
    """The array in chunks of whole rows, no larger than before or than Dask's default."""
    if array.numblocks[1] > 1:
        array = array.rechunk({0: min(max(array.chunks[0]), max(2**23 // array.shape[1], 1)), 1: -1})
    return array


def _scan_chunk(chunk: Array, targets: Array | None, weights: Array | None, reach: Reach, center: bool) -> Array:
    blocks = tuple(as_real("chunk", block) for block in (chunk, targets) if block is not None)
    return _boxed(scan(blocks, reach, center, None, weights, 1) if chunk.size else None)


def _merge_chunks(boxes: Array, axis: object, keepdims: bool) -> Array:
    return _boxed(reduce(merge, boxes.ravel()))


def _boxed(moments: Moments | None) -> Array:
    return np.full((1, 1), moments, dtype=object)
