"""The number and the labels of a table's columns, and the one check of them."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from .._validation import check_finite


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of one argument."""

    argument: str
    count: int
    # A pandas index is kept as it is, since converting many labels takes longer than a
    # prediction.
    labels: Any = None
    is_vector: bool = False  # whether the argument was 1-D

    @classmethod
    def of(cls, argument: str, given: ArrayLike, shape: tuple[int, ...]) -> "Columns":
        """Of a user's table, which has this shape as an array."""
        if len(shape) == 1:
            return cls(argument, 1, is_vector=True)
        # Arrow's `columns` holds the data.
        attribute = (
            "column_names" if hasattr(type(given), "column_names") else "columns"
        )
        return cls(argument, shape[1], getattr(given, attribute, None))

    @property
    def names(self) -> Array | None:
        """The labels if they are all strings, as scikit-learn counts feature names."""
        if not self._are_strings:
            return None
        return np.asarray(self.labels, dtype=object)

    @property
    def _are_strings(self) -> bool:
        if hasattr(self.labels, "inferred_type"):
            return bool(self.labels.inferred_type == "string")
        return self.labels is not None and all(isinstance(x, str) for x in self.labels)

    def check_finite(
        self, array: Array, first_row: int, row_labels: Any = None
    ) -> None:
        """Raise at a NaN or infinity in some rows of the last of these columns."""
        origin = (first_row, self.count - array.shape[1])
        check_finite(self.argument, array, origin, (row_labels, self.labels))

    def check_features(self, given: "Columns", owner: str) -> None:
        """Check a table of features, in scikit-learn's words and with its warnings."""
        self._check_labels(given)
        if given.count != self.count:
            raise ValueError(
                f"X has {given.count} features, but {owner} is expecting {self.count} "
                "features as input."
            )
        if self._are_strings and not given._are_strings:
            message = (
                f"X does not have valid feature names, but {owner} was fitted with "
                "feature names"
            )
            warnings.warn(message, stacklevel=2)
        elif given._are_strings and not self._are_strings:
            message = (
                f"X has feature names, but {owner} was fitted without feature names"
            )
            warnings.warn(message, stacklevel=2)

    def check(self, given: "Columns") -> None:
        """Raise unless a later table has these columns."""
        if given.count != self.count:
            raise ValueError(
                f"`{given.argument}` has {given.count} columns, but the earlier rows "
                f"had {self.count}. Pass the same columns, in shape (n, {self.count})."
            )
        self._check_labels(given)

    def _check_labels(self, given: "Columns") -> None:
        if self.labels is None or given.labels is None or self._has_labels(given):
            return
        ours = list(self.labels)
        theirs = list(given.labels)
        known = set(ours)
        unseen = [label for label in theirs if label not in known]
        if known == set(theirs):
            raise ValueError(
                f"`{given.argument}` has its columns in another order than before. "
                "Pass them in the same order."
            )
        # A frame that was given no labels numbers its columns, which says nothing.
        if list(range(self.count)) not in (ours, theirs):
            found = f"such as {unseen[0]!r}" if unseen else "since some are missing"
            raise ValueError(
                f"`{given.argument}` has other column labels than before, {found}. "
                "Pass the same columns in the same order."
            )

    def _has_labels(self, given: "Columns") -> bool:
        if hasattr(self.labels, "equals") and hasattr(given.labels, "equals"):
            return bool(self.labels.equals(given.labels))
        return list(self.labels) == list(given.labels)
