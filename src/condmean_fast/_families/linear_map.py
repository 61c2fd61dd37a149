"""Rows to predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._linalg.operator import Operators, weighted_sum
from .._linalg.projection import project
from .._memory import require_floats
from .._typing import Array


@dataclass(frozen=True, eq=False)
class LinearMap:
    """x ↦ operator @ x + intercept."""

    operator: Operators  # a compact stack of one
    intercept: Array  # (q,)

    @classmethod
    def through(cls, operator: Operators, mean: Array) -> "LinearMap":
        """The map that passes through the means (1, variables)."""
        q = operator.n_outputs
        at_mean = operator.apply(mean[:, :-q, None])[0, :, 0]
        return cls(operator.compact(), mean[0, -q:] - at_mean)

    @classmethod
    def blend(
        cls, weights: Sequence[float], maps: Sequence["LinearMap"]
    ) -> "LinearMap":
        """The average under weights that sum to 1."""
        if len(maps) == 1:
            return maps[0]
        operator = weighted_sum(weights, [each.operator for each in maps])
        # Averaging differences keeps a constant response exact.
        first = maps[0].intercept
        gaps = np.array([each.intercept - first for each in maps])
        return cls(operator.compact(), first + np.asarray(weights) @ gaps)

    def predict(self, data: Dataset) -> Any:
        """Shape (n, q), from only the columns that the map uses. Lazy if X is."""
        read = data.window(self.operator.n_inputs)
        return read.transform(self.apply, len(self.intercept))

    def apply(self, rows: Array) -> Array:
        """Predict from rows in memory, or raise `NotFinite`.

        Every column that is read reaches the products, so checking those few
        validates them all.
        """
        size = len(rows) * len(self.intercept)
        require_floats(size, "The prediction", "Predict fewer rows at a time.")
        corner = self.operator.corner[0]
        near = rows[:, rows.shape[1] - corner.shape[1] :]
        term = self.operator.low_rank
        if term is None:
            return project(near, corner, self.intercept)
        right = term.right[0]
        scores = project(rows[:, -term.n_inputs :], right, np.zeros(len(right)))
        out = project(scores, term.left[0], self.intercept)
        if corner.size:
            out[:, : len(corner)] += project(near, corner, np.zeros(len(corner)))
        return out
