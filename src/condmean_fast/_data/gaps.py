"""Blocks of rows that may have gaps, as the kernels read them."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._batches import rows_in_cache, slices
from .._kernels import kernels
from .._typing import Array

# The integer kernels' sums of 16 bits would hold four times as many.
ROWS_OF_CALLS = 4096
_BYTES = np.arange(256, dtype=np.uint8)


class Calls(NamedTuple):
    """Bytes that are contiguous along one axis. The kernels check their range."""

    values: Array
    gap: int  # the byte that marks one, or -1


def as_missing(missing: Any) -> float | None:
    """The value that marks a gap, checked."""
    if missing is None:
        return None
    if isinstance(missing, bool) or not isinstance(missing, int | float | np.number):
        raise ValueError(
            "`missing` must be the number that marks a gap, such as np.nan or -127, "
            f"but is {missing!r}."
        )
    return float(missing)


def find_gaps(block: Array, missing: float | None) -> Array:
    """The entries that are masked or equal `missing`."""
    if missing is None:
        return np.zeros(block.shape, dtype=bool)
    values = np.ma.getdata(block)
    is_gap = np.isnan(values) if math.isnan(missing) else values == missing
    return is_gap | block.mask if isinstance(block, np.ma.MaskedArray) else is_gap


def centred(block: Array, mean: Array, missing: float) -> Array:
    """Doubles less the mean, with zeros in the gaps."""
    with np.errstate(invalid="ignore", over="ignore"):
        out = np.subtract(np.ma.getdata(block), mean)
    np.copyto(out, 0, where=find_gaps(block, missing))
    return out


def look_like_calls(block: Array, missing: float | None) -> bool:
    """Whether the first few values are 0, 1, 2 or gaps."""
    corner = block[:4, :64]
    values = np.ma.getdata(corner)
    is_call = (values == 0) | (values == 1) | (values == 2)
    return bool((is_call | find_gaps(corner, missing)).all())


def as_calls(block: Array, missing: float | None) -> Calls | None:
    """The block as bytes, which copies only other types, or None if they cannot be."""
    if not look_like_calls(block, missing):
        return None
    if block.itemsize == 1 and not isinstance(block, np.ma.MaskedArray):
        # The byte that this type reads as `missing`, if there is one.
        matches = np.flatnonzero(
            _BYTES.view(block.dtype) == (np.nan if missing is None else missing)
        )
        gap = int(matches[0]) if matches.size else -1
        return Calls(_with_unit_stride(block.view(np.uint8)), gap)
    values = np.ma.getdata(block)
    with np.errstate(invalid="ignore"):
        small = values.astype(np.uint8)
    fits = (small == values) & (small <= 2)
    if missing is not None:
        is_gap = find_gaps(block, missing)
        fits |= is_gap
        np.copyto(small, 255, where=is_gap)
    return Calls(_with_unit_stride(small), 255) if fits.all() else None


def column_sums(block: Array, missing: float | None, weights: Array | None) -> Array:
    """Each column's weighted sum, and the weight of its observed values: (2, p)."""
    calls = as_calls(block, missing) if weights is None else None
    counts = np.zeros((2, block.shape[1]), dtype=np.uint16)
    if calls is not None and kernels.count_calls(*calls, counts):
        return np.array([counts[0], len(block) - counts[1]], dtype=float)
    weights = np.ones(len(block)) if weights is None else weights
    out = np.zeros((2, block.shape[1]))
    for part in slices(len(block), rows_in_cache(block.shape[1])):
        values = np.ma.getdata(block[part]).astype(np.float64)
        is_gap = find_gaps(block[part], missing)
        np.copyto(values, 0, where=is_gap)
        with np.errstate(invalid="ignore", over="ignore"):
            out[0] += weights[part] @ values
        out[1] += weights[part] @ ~is_gap
    return out


def _with_unit_stride(values: Array) -> Array:
    return values if 1 in values.strides else np.ascontiguousarray(values)
