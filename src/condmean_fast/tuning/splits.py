"""From the `cv` argument to folds."""

from numbers import Integral
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from .._validation import as_integer
from ..moments.folds import Folds, Split

N_FOLDS = 10


def check_cv(cv: Any) -> None:
    if cv is False or (isinstance(cv, str) and cv in ("auto", "loo")):
        return
    counted = isinstance(cv, Integral) and cv is not True
    if not (counted or (hasattr(cv, "split") and not isinstance(cv, str)) or isinstance(cv, list | tuple)):
        raise ValueError(
            f"`cv` must be 'auto', 'loo', a number of folds, a splitter, or False for no resampling, but is {cv!r}."
        )


def make_folds(cv: Any, blocks: tuple[Any, ...], groups: ArrayLike, loo_is_cheap: bool) -> tuple[Folds, Any]:
    """The folds, and what "auto" came to mean."""
    n_rows = blocks[0].shape[0]
    labels = _group_labels(groups, n_rows)
    n_units = n_rows if labels is None else labels.max() + 1
    if isinstance(cv, str) and cv == "auto":
        cv = "loo" if n_units <= N_FOLDS or (loo_is_cheap and labels is None) else N_FOLDS
    if isinstance(cv, str | Integral):
        if n_units < 2:
            raise ValueError("`groups` holds a single group, so no rows can be held out. Pass at least two groups.")
        n_folds = n_units if isinstance(cv, str) else as_integer("cv", cv, 2, n_units)
        return _contiguous_folds(n_folds, n_rows, labels), cv
    pairs = cv if isinstance(cv, list | tuple) else cv.split(*blocks, **({} if groups is None else {"groups": groups}))
    splits = [_checked_split(train, test, n_rows, labels) for train, test in pairs if len(test)]
    if not splits:
        raise ValueError("`cv` gave no test rows. Pass a splitter with at least one split.")
    tests, trains = [split.test for split in splits], [split.train for split in splits]
    return Folds(np.concatenate(tests), np.cumsum([0, *map(len, tests)]), trains), cv


def _group_labels(groups: ArrayLike, n_rows: int) -> Array | None:
    """Groups numbered in the order in which they first appear."""
    if groups is None:
        return None
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"`groups` must have one label a row, shape ({n_rows},), but has shape {np.shape(groups)}.")
    _, first, labels = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[labels]


def _contiguous_folds(n_folds: int, n_rows: int, labels: Array | None) -> Folds:
    n_units = n_rows if labels is None else labels.max() + 1
    edges = np.arange(n_folds + 1)
    if n_folds < n_units:
        edges = edges * (n_units // n_folds) + np.minimum(edges, n_units % n_folds)
    if labels is None:
        return Folds(None, edges)
    order = np.argsort(labels, kind="stable")
    return Folds(order, np.searchsorted(labels[order], edges))


def _checked_split(train: ArrayLike, test: ArrayLike, n_rows: int, labels: Array | None) -> Split:
    try:
        train, test = np.arange(n_rows)[train], np.arange(n_rows)[test]
    except IndexError as error:
        raise ValueError(f"`cv` must give indices of the {n_rows} rows: {error}.") from error
    units = np.arange(n_rows) if labels is None else labels
    if np.isin(units[train], units[test]).any():
        remedy = "Pass disjoint splits." if labels is None else "Pass a number of folds, or GroupKFold."
        raise ValueError(f"`cv` trains and tests on the same {'row' if labels is None else 'group'}. {remedy}")
    is_complement = len(train) + len(test) == n_rows and len(np.union1d(train, test)) == n_rows
    return Split(test, None if is_complement else train)
