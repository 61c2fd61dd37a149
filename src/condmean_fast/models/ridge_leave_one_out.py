"""Leave-one-out for ridge regression in the data's units, from one decomposition for all rows and ridges."""

import numpy as np

from .._typing import Array
from ..linalg.gram import Gram
from ..moments.moments import Moments
from ..moments.table import Table


class _Smoother:
    """The hat matrices H of ridge regressions on some columns. `rows` (n, p) are centred and over √n."""

    def __init__(self, gram: Gram, rows: Array, centered: bool) -> None:
        self.values, self.is_wide, self.room = gram.values[0], gram.is_wide, 1 - centered / len(rows)
        vectors = gram.vectors[0]
        # With few rows 1 - H is tiny, so it is summed from its own terms, after the mean's direction is removed.
        self.scores = vectors - centered * vectors.mean(axis=1, keepdims=True) if self.is_wide else vectors @ rows.T
        self._squares = self.scores**2

    def spare(self, ridge: float) -> Array:
        """One less each row's leverage, counting the mean's."""
        leverages = 1 / (self.values + ridge) @ self._squares
        return ridge * leverages if self.is_wide else self.room - leverages

    def errors(self, responses: Array, projections: Array, ridge: float) -> Array:
        """The training residuals, given `projections = scores @ responses`."""
        fitted = self.scores.T @ (projections / (self.values + ridge)[:, None])
        return ridge * fitted if self.is_wide else responses - fitted


def ridge_leave_one_out(
    table: Table, whole: Moments, ridge: float, with_distances: bool
) -> tuple[Array, Array | None] | None:
    """Each row's residuals (n, q) and conditional Mahalanobis distance (n,) under the other rows' S + ridge I."""
    n, p0, gram = table.n_rows, table.blocks[0].shape[1], whole.rescaled(False)[0].gram

    def prepare() -> tuple[Array, _Smoother, Array]:
        if gram.rows is None:
            table.check_rows_fit(n)
            rows = (table.take(np.arange(n)) - whole.mean) * (np.sign(whole.variance) / np.sqrt(n))
        else:
            rows = gram.rows[0]
        head = _Smoother(gram.head(p0), rows[:, :p0], whole.centered)
        return rows, head, head.scores @ rows[:, p0:]

    rows, head, projections = whole.shared("left out", None, prepare)
    ridge *= (n - 1) / n  # a fold's divisor is n - 1
    spare = head.spare(ridge)
    if not head.is_wide and spare.min() < 1e-8:
        return None
    residuals = head.errors(rows[:, p0:], projections, ridge) * (np.sqrt(n) / spare)[:, None]
    if not with_distances:
        return residuals, None
    # By Sherman and Morrison, a row's distance is a multiple of 1 / spare less a constant, on any set of columns.
    joint = whole.shared("left out jointly", None, lambda: _Smoother(gram, rows, whole.centered))
    return residuals, np.maximum((n - 1) * (1 / joint.spare(ridge) - 1 / spare), 0)
