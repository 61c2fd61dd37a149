"""From the `cv` argument to folds."""

from numbers import Integral
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from .._validation import as_integer, is_auto
from .dataset import Dataset
from .folds import Folds

N_FOLDS = 10


def check_cv(cv: Any) -> None:
    if isinstance(cv, str):
        is_valid = cv in ("auto", "loo")
    else:
        is_count = isinstance(cv, Integral) and cv is not True
        is_valid = is_count or hasattr(cv, "split") or isinstance(cv, list | tuple)
    if not is_valid:
        raise ValueError(
            "`cv` must be 'auto', 'loo', a number of folds, a splitter, or False for "
            f"no resampling, but is {cv!r}."
        )


def make_folds(
    cv: Any, data: Dataset, groups: ArrayLike, loo_is_cheap: bool
) -> tuple[Folds, Any]:
    """The folds, and what "auto" came to mean."""
    units = _units(groups, data.n_rows)
    n_units = int(units.max()) + 1
    if is_auto(cv):
        leaves_out = n_units <= N_FOLDS or (loo_is_cheap and groups is None)
        cv = "loo" if leaves_out else N_FOLDS
    if not isinstance(cv, str | Integral):
        return _given_folds(cv, data, groups, units), cv
    if n_units < 2:
        raise ValueError(
            "`groups` holds a single group, so no rows can be held out. Pass at least "
            "two groups."
        )
    n_folds = n_units if cv == "loo" else as_integer("cv", cv, 2, n_units)
    return _contiguous_folds(n_folds, units), cv


def _units(groups: ArrayLike, n_rows: int) -> Array:
    """What is held out together, numbered in the order of first appearance."""
    if groups is None:
        return np.arange(n_rows)
    if np.shape(groups) != (n_rows,):
        raise ValueError(
            f"`groups` must have one label a row, shape ({n_rows},), but has shape "
            f"{np.shape(groups)}."
        )
    labels = np.asarray(groups)
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def _contiguous_folds(n_folds: int, units: Array) -> Folds:
    """Runs of units, the first ones longer by one, as in scikit-learn's KFold."""
    size, n_longer = divmod(int(units.max()) + 1, n_folds)
    folds = np.arange(n_folds + 1)
    first_units = folds * size + np.minimum(folds, n_longer)
    order = np.argsort(units, kind="stable")
    return Folds(len(units), order, np.searchsorted(units[order], first_units))


def _given_folds(cv: Any, data: Dataset, groups: ArrayLike, units: Array) -> Folds:
    """The folds of a splitter, or of (train, test) pairs."""
    pairs = cv
    if hasattr(cv, "split"):
        options = {} if groups is None else {"groups": groups}
        pairs = cv.split(*data.arrays, **options)
    splits = [_checked_split(train, test, units) for train, test in pairs if len(test)]
    if not splits:
        raise ValueError("`cv` gave no test rows. Pass at least one split.")
    trains, tests = zip(*splits, strict=True)
    edges = np.cumsum([0, *map(len, tests)])
    trains_on_rest = all(
        len(train) + len(test) == len(np.union1d(train, test)) == data.n_rows
        for train, test in splits
    )
    rows = np.concatenate(tests)
    return Folds(data.n_rows, rows, edges, None if trains_on_rest else trains)


def _checked_split(
    train: ArrayLike, test: ArrayLike, units: Array
) -> tuple[Array, Array]:
    rows = np.arange(len(units))
    try:
        train = rows[train]
        test = rows[test]
    except IndexError as error:
        raise ValueError(
            f"`cv` must give indices of the {len(rows)} rows: {error}."
        ) from error
    if np.isin(train, test).any():
        raise ValueError("`cv` trains and tests on the same row. Pass disjoint splits.")
    if np.isin(units[train], units[test]).any():
        raise ValueError(
            "`cv` trains and tests on the same group. Pass a number of folds, or "
            "GroupKFold."
        )
    return train, test
