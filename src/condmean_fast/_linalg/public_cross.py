"""The public matrix between two sets of variables."""

from typing import Any

from .._typing import Array
from .pairs import Pairs
from .public_operator import CompactMatrix


class CrossCovariance(CompactMatrix):
    """An immutable a × b matrix that stores only pairs of neighbours.

    `cross_covariance` provides one. It multiplies arrays on either side.

    Attributes
    ----------
    shape : tuple
        (a, b).
    """

    def __init__(self, pairs: Pairs, values: Array, n_columns: int) -> None:
        # What the pairs call a column is a row here.
        self._pairs = pairs
        self._values = values[None]
        self.shape = (pairs.n_columns, n_columns)

    @property
    def nbytes(self) -> int:
        """The memory that the entries and their places take."""
        return self._values.nbytes + self._pairs.nbytes

    def to_sparse(self) -> Any:
        """The matrix as a `scipy.sparse.csr_array`."""
        return self._pairs.transposed_sparse(self._values[0], self.shape[1])

    def _apply(self, columns: Array) -> Array:
        return self._pairs.multiply(self._values, columns, self.shape[0], plain=False)

    def _apply_transposed(self, columns: Array) -> Array:
        n_outputs = self.shape[1]
        return self._pairs.multiply(self._values, columns, n_outputs, transposed=False)

    def _sparse(self) -> Any:
        return self.to_sparse()

    def _dense(self) -> Array:
        return self.to_sparse().toarray()
