"""The localised covariance between two sets of variables."""

from typing import Any

import numpy as np

from .._batches import slices
from .._data.dataset import Dataset
from .._data.moments import Needs
from .._data.pair_scan import centred_columns
from .._data.reading import read_dataset
from .._kernels import kernels
from .._linalg.positions import Positions, as_positions
from .._linalg.public_cross import CrossCovariance
from .._typing import Array, ArrayLike, Taper
from .._validation import as_number, check_row_count, is_auto, is_finite
from .covariance import correction


def cross_covariance(
    A: ArrayLike,
    B: ArrayLike,
    k: float,
    *,
    positions: Any = None,
    taper: Taper | None = "auto",
    ddof: float = 0,
) -> CrossCovariance:
    """The tapered sample covariance between the columns of `A` and those of `B`.

    It costs 2 n flops and 12 bytes for each pair within distance `k`.

    Parameters
    ----------
    A, B : arrays of shapes (n, a) and (n, b)
        The same rows of two sets of variables, such as states and observations.
    k : float
        The distance at which the weight reaches zero.
    positions : pair of Positions or arrays, optional
        Those of the columns of `A`, and of `B`. By default, their numbers.
    taper : {"auto", "trapezoid", "gaspari-cohn"}, callable or None, default="auto"
        As in `tapered_covariance`. None keeps the pairs up to `k` whole.
    ddof : float, default=0
        The divisor is n less this.

    Returns
    -------
    CrossCovariance
        Of shape (a, b).

    Examples
    --------
    >>> import condmean_fast as cm
    >>> states, sensor = [[0, 0, 0], [2, 2, 2]], [[0], [2]]
    >>> at = [0, 1, 2], [2]
    >>> cm.cross_covariance(states, sensor, 1, positions=at, taper=None) @ [1]
    array([0., 1., 1.])
    """
    left = read_dataset(A, name="A")
    right = read_dataset(B, name="B")
    n = left.n_rows
    if right.n_rows != n:
        raise ValueError(
            f"`A` has {n} rows, but `B` has {right.n_rows}. Pass the same rows of both."
        )
    check_row_count("A", n, 2, "a covariance about the sample mean")
    k = as_number("k", k, positive=taper is not None)
    if positions is None:
        positions = np.arange(left.n_columns), np.arange(right.n_columns)
        taper = "trapezoid" if is_auto(taper) else taper
    of_left, of_right = _as_two(positions, left, right)
    factor = correction(n, ddof) / n
    pairs, weights = of_left._cross(of_right, k, taper)

    means = [data.moments(Needs(), center=True).mean[0] for data in (left, right)]
    values = np.zeros(pairs.size)
    for part in slices(n if pairs.size else 0, 256):
        rows = np.arange(part.start, part.stop)
        of_columns = _centred(left, rows, means[0])
        of_rows = _centred(right, rows, means[1]) * factor
        kernels.add_pair_dots(pairs, of_columns, of_rows, values)
    if weights is not None:
        values *= weights
    if not is_finite(values):
        left.explain_failure()
    return CrossCovariance(pairs, values, right.n_columns)


def _as_two(positions: Any, left: Dataset, right: Dataset) -> list[Positions]:
    if not isinstance(positions, tuple | list) or len(positions) != 2:
        raise ValueError(
            "`positions` must be a pair: those of the columns of `A`, and of `B`."
        )
    return [
        as_positions(value, data.n_columns, f"`{data.x_columns.argument}`")
        for value, data in zip(positions, (left, right), strict=True)
    ]


def _centred(data: Dataset, rows: Array, mean: Array) -> Array:
    return centred_columns(data.take(rows), mean)
