"""The public linear operators: what they share, and the conditional mean operator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels import kernels
from .._memory import IMPLICIT_DENSE_BYTES, require_floats
from .._typing import Array, ArrayLike
from .._validation import as_doubles, as_real, is_finite, raise_not_finite
from .dense import gathered
from .operator import Operators

_AS_STACK = {1: np.s_[None, :, None], 2: np.s_[None]}


def map_columns(function: Callable[[Array], Array], operand: ArrayLike, n_rows: int) -> Array:
    """Apply a function on stacks to a user's vector or matrix."""
    array = _checked_shape(as_doubles("B", operand), n_rows)
    with np.errstate(invalid="ignore", over="ignore"):
        out = function(array[_AS_STACK[array.ndim]])
    if not is_finite(out):
        raise_not_finite("B", array)
    return out[0, :, 0] if array.ndim == 1 else out[0]


def sweep_band(kernel: Callable[..., bool], band: Array, first: bool, second: bool, operand: ArrayLike) -> Array:
    """`map_columns` for a single kernel with two flags, which tests its own results."""
    array = _checked_shape(as_doubles("B", operand), band.shape[1])
    out, axes = np.empty(array.shape), _AS_STACK[array.ndim]
    if out.size and not kernel(band, first, second, gathered(array[axes]), out[axes]):
        raise_not_finite("B", array)
    return out


def _checked_shape(array: Array, n_rows: int) -> Array:
    if array.ndim not in (1, 2) or len(array) != n_rows:
        raise ValueError(f"`B` must be a vector or matrix with {n_rows} rows, but has shape {array.shape}.")
    return array


class CompactMatrix(ABC):
    """A matrix that is not stored densely. It works wherever SciPy takes a linear operator."""

    dtype = np.dtype(np.float64)
    ndim = 2
    # Makes `array @ self` call `__rmatmul__` instead of densifying.
    __array_priority__ = 100
    shape: tuple[int, int]

    @abstractmethod
    def _apply(self, columns: Array) -> Array: ...

    @abstractmethod
    def _dense(self) -> Array: ...

    def _apply_transposed(self, columns: Array) -> Array:
        return self._apply(columns)

    def __matmul__(self, B: ArrayLike) -> Array:
        """The product with a vector or matrix, for the size of what is stored in each column."""
        return map_columns(self._apply, B, self.shape[1])

    def __rmatmul__(self, B: ArrayLike) -> Array:
        return self.rmatvec(as_real("B", B).T).T

    def rmatvec(self, B: ArrayLike) -> Array:
        """The transpose times a vector or matrix, under the name that SciPy looks for."""
        return map_columns(self._apply_transposed, B, self.shape[0])

    matvec = matmat = __matmul__
    rmatmat = rmatvec

    def to_dense(self) -> Array:
        """The matrix as an array of `shape`, at any size that fits in memory."""
        require_floats(self.shape[0] * self.shape[1], f"The dense form of {self!r}", "Use `@` on the compact form.")
        return self._dense()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"{self!r} is not stored densely, so it cannot be viewed as an array. Use `to_dense()`.")
        check_implicit_size(self.shape, f"this {type(self).__name__}")
        return self.to_dense().astype(dtype or self.dtype, copy=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"


def check_implicit_size(shape: tuple[int, int], compact_form: str) -> None:
    size = 8 * shape[0] * shape[1]
    if size > IMPLICIT_DENSE_BYTES:
        raise ValueError(
            f"The dense {shape[0]} x {shape[1]} array would take {size / 1e9:.3g} GB. "
            f"Use {compact_form} in its compact form, with `@`, or call its `to_dense()` to insist."
        )


class ConditionalOperator(CompactMatrix):
    """A map from p0 covariates to q responses, stored as a dense corner plus a term of low rank.

    `conditional_operator` and the regressors' `operator_` provide one. `op @ x` takes shape (p0,) or (p0, t), and
    costs the size of what is stored.

    Attributes
    ----------
    shape : tuple
        (q, p0).
    """

    def __init__(self, stack: Operators, p0: int) -> None:
        self._stack = stack.compact()
        self.shape = (stack.n_outputs, p0)

    def _apply(self, columns: Array) -> Array:
        return self._stack.apply(columns)

    def __matmul__(self, B: ArrayLike) -> Array:
        """The product with a vector or matrix, for the size of what is stored in each column."""
        corner, array = self._stack.corner[0], as_real("B", B)
        if self._stack.low_rank or len(corner) > 16 or array.ndim != 2 or array.shape[1] < 8 or not corner.size:
            return super().__matmul__(array)
        # BLAS takes longer to pack many columns than a few rows take to multiply them.
        first, out = self.shape[1] - corner.shape[1], np.zeros((self.shape[0], array.shape[1]))
        read = gathered(as_doubles("B", _checked_shape(array, self.shape[1])[first:])[None])[0]
        if not kernels.multiply_few_rows(corner, read, out):
            raise_not_finite("B", read, (first, 0))
        return out

    matvec = matmat = __matmul__

    def _apply_transposed(self, columns: Array) -> Array:
        return self._stack.apply_transposed(columns, self.shape[1])

    def _dense(self) -> Array:
        return self._stack.dense(self.shape[1])[0]

    def to_sparse(self) -> Any:
        """The matrix as a `scipy.sparse.csr_array`. A term of low rank fills it in."""
        from scipy import sparse

        block = self.to_dense() if self._stack.low_rank else self._stack.corner[0]
        rows, columns = np.nonzero(block)
        starts = rows.searchsorted(np.arange(self.shape[0] + 1))
        return sparse.csr_array((block[rows, columns], columns + (self.shape[1] - block.shape[1]), starts), self.shape)
