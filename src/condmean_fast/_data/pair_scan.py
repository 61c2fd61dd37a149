"""Sums of products of neighbouring columns, a strip of columns at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._batches import batch_size, slices
from .._kernels import kernels
from .._linalg.dense import center_rows
from .._linalg.pairs import Pairs
from .._linalg.permuted import Order
from .._parallel import imap, interruptible, threads_instead_of_blas
from .._typing import Array

# Up to this width the loops for a fixed width are faster, even with their padding.
_NARROW = 48
# A task has at most about this many products, which take a few hundredths of a second.
_PRODUCTS_PER_TASK = 2**29


class Strip(NamedTuple):
    """Some columns' pairs."""

    pairs: Pairs
    entries: slice  # their place among all the pairs
    variables: Array  # those that they join, as the user counts them


def strips(pairs: Pairs, order: Order, n_rows: int) -> Iterator[Strip]:
    """Long enough that few of the variables that they read belong to the next one."""
    per_column = n_rows * (pairs.size // pairs.n_columns + 12)
    step = max(min(_PRODUCTS_PER_TASK // per_column, 2**14), 2 * pairs.width, 256)
    for part in slices(pairs.n_columns, step):
        entries = slice(pairs.starts[part.start], pairs.starts[part.stop])
        variables = order.variables[part.start : pairs.stops[part.stop - 1]]
        yield Strip(pairs.strip(part), entries, variables)


def pair_sums(
    arrays: tuple[Array, ...],
    pairs: Pairs,
    order: Order,
    mean: Array,
    rows: Array | None,
    weights: Array | None,
    n_threads: int | None,
) -> Array:
    """For each pair, the weighted sum of products about `mean`, at `rows` or at all."""
    n_rows = len(arrays[0]) if rows is None else len(rows)
    out = np.zeros(pairs.size)

    def fill(strip: Strip) -> None:
        step = min(
            _PRODUCTS_PER_TASK // strip.pairs.size,
            16 * batch_size(len(strip.variables)),
        )
        for part in interruptible(slices(n_rows, max(step, 256))):
            block = _block(
                arrays, part if rows is None else rows[part], strip.variables
            )
            some_weights = None if weights is None else weights[part]
            sums = out[strip.entries]
            add_products(block, strip.pairs, mean[strip.variables], some_weights, sums)

    tasks = list(strips(pairs, order, n_rows))
    if len(tasks) == 1:
        fill(tasks[0])
        return out
    with threads_instead_of_blas() as allowed:
        list(imap(fill, tasks, n_threads or allowed))
    return out


def add_products(
    block: Array, pairs: Pairs, mean: Array, weights: Array | None, out: Array
) -> None:
    """Add the sums over some rows of a strip's variables."""
    roots = None if weights is None else np.sqrt(weights)
    if pairs.rows is not None:
        for part in slices(len(block), 256):
            vectors = centred_columns(block[part], mean)
            if roots is not None:
                vectors *= roots[part]
            kernels.add_pair_dots(pairs, vectors, vectors, out)
        return
    source = kernels.Rows((block,), mean, None, roots)
    if pairs.width > _NARROW:
        kernels.skyline_products(source, pairs, out)
        return
    p = len(mean)
    band = np.empty((1, p, pairs.width))
    scan = kernels.MomentScan(
        source, 1, False, np.empty((2, p)), band, np.empty((1, 0, p))
    )
    scan.fill(0, pairs.n_columns)
    is_pair = np.arange(pairs.width) < np.diff(pairs.starts)[:, None]
    out += band[0, : pairs.n_columns][is_pair]


def centred_columns(block: Array, mean: Array) -> Array:
    """Shape (p, n), in C order."""
    return center_rows(np.asarray(block, np.float64).T[None], mean[None])[0]


def _block(arrays: tuple[Array, ...], rows: slice | Array, variables: Array) -> Array:
    """Some rows and variables of arrays that lie side by side: a view, if it can be."""
    first = arrays[0]
    is_later = variables >= first.shape[1]
    if not is_later.any():
        return _pick(first, rows, variables)
    later = _pick(arrays[1], rows, variables[is_later] - first.shape[1])
    out = np.empty((len(later), len(variables)), np.result_type(*arrays))
    out[:, is_later] = later
    out[:, ~is_later] = _pick(first, rows, variables[~is_later])
    return out


def _pick(array: Array, rows: slice | Array, columns: Array) -> Array:
    if isinstance(rows, slice):
        return pick_columns(array[rows], columns)
    if _is_run(columns):
        return pick_columns(array, columns)[rows]
    return array[np.ix_(rows, columns)]


def pick_columns(array: Any, columns: Array) -> Any:
    """A slice if they are adjacent, which costs nothing."""
    return (
        array[:, columns[0] : columns[-1] + 1]
        if _is_run(columns)
        else array[:, columns]
    )


def _is_run(columns: Array) -> bool:
    return bool(columns.size and (np.diff(columns) == 1).all())
