"""Stacks of compact linear maps from covariates to responses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array
from .dense import contiguous, scale_rows


class LowRankTerm(NamedTuple):
    """The maps `left @ right @ diag(scale)`."""

    left: Array  # (m, q, r)
    right: Array  # (m, r, c)
    scale: Array  # (m, c), kept apart so that rescaling does not copy `right`

    @property
    def n_inputs(self) -> int:
        return self.right.shape[2]


class Operators(NamedTuple):
    """m maps to q responses: a dense corner plus, optionally, a term of low rank.

    The corner (m, rows, columns) joins the last covariates to the first responses.
    Every part reads the last covariates, so a map need not know how many precede them.
    """

    n_outputs: int
    corner: Array
    low_rank: LowRankTerm | None = None

    @classmethod
    def zero(cls, m: int, n_outputs: int) -> "Operators":
        return cls(n_outputs, np.zeros((m, 0, 0)))

    @classmethod
    def product(cls, left: Array, right: Array) -> "Operators":
        """The maps left (m, q, r) @ right (m, r, c)."""
        m, q, _ = left.shape
        term = LowRankTerm(left, right, np.ones((m, right.shape[2])))
        return cls(q, np.zeros((m, 0, 0)), term)

    @property
    def n_inputs(self) -> int:
        """How many of the last covariates the maps read."""
        in_term = self.low_rank.n_inputs if self.low_rank else 0
        return max(self.corner.shape[2], in_term)

    def apply(self, columns: Array) -> Array:
        """Map (m, at least n_inputs, t) to (m, q, t)."""
        m, n_rows, n_columns = self.corner.shape
        out = np.zeros((m, self.n_outputs, columns.shape[2]))
        np.matmul(self.corner, _last(columns, n_columns), out=out[:, :n_rows])
        if term := self.low_rank:
            scaled = scale_rows(_last(columns, term.n_inputs), term.scale)
            out += term.left @ (term.right @ scaled)
        return out

    def apply_transposed(self, columns: Array, n_inputs: int) -> Array:
        """Map (m, q, t) to (m, n_inputs, t)."""
        m, n_rows, n_columns = self.corner.shape
        out = np.zeros((m, n_inputs, columns.shape[2]))
        _last(out, n_columns)[:] = self.corner.mT @ columns[:, :n_rows]
        if term := self.low_rank:
            products = term.right.mT @ (term.left.mT @ columns)
            _last(out, term.n_inputs)[:] += products * term.scale[:, :, None]
        return out

    def dense(self, n_inputs: int) -> Array:
        """The matrices, (m, q, n_inputs)."""
        m, n_rows, n_columns = self.corner.shape
        out = np.zeros((m, self.n_outputs, n_inputs))
        if term := self.low_rank:
            block = out[:, :, n_inputs - term.n_inputs :]
            np.matmul(term.left, term.right, out=block)
            block *= term.scale[:, None]
        out[:, :n_rows, n_inputs - n_columns :] += self.corner
        return out

    def scaled(self, outputs: Array, inputs: Array) -> "Operators":
        """diag(outputs) @ self @ diag(inputs)."""
        _, n_rows, n_columns = self.corner.shape
        corner = self.corner * outputs[:, :n_rows, None]
        corner *= _last(inputs, n_columns)[:, None]
        if term := self.low_rank:
            left = term.left * outputs[:, :, None]
            scale = term.scale * _last(inputs, term.n_inputs)
            term = LowRankTerm(left, term.right, scale)
        return Operators(self.n_outputs, corner, term)

    def plus_product(self, left: Array, right: Array) -> "Operators":
        added = Operators.product(left, right)
        if self.low_rank is None:
            return Operators(self.n_outputs, self.corner, added.low_rank)
        return weighted_sum([1, 1], [self, added])

    def as_corner(self) -> "Operators":
        """The same maps without a term of low rank."""
        if self.low_rank is None:
            return self
        return Operators(self.n_outputs, self.dense(self.n_inputs))

    def padded_corner(self, shape: tuple[int, ...]) -> Array:
        """The corners, with zeros up to `shape` (rows, columns)."""
        _, n_rows, n_columns = self.corner.shape
        widths = ((0, 0), (0, shape[0] - n_rows), (shape[1] - n_columns, 0))
        return np.pad(self.corner, widths)

    def compact(self) -> "Operators":
        """The same maps in the least room, with any low-rank term's scale at one."""
        if self.low_rank is None:
            return Operators(self.n_outputs, contiguous(self.corner))
        rank = self.low_rank.left.shape[2]
        if self.n_outputs * self.n_inputs <= rank * (self.n_outputs + self.n_inputs):
            return self.as_corner()
        return weighted_sum([1], [self])


def weighted_sum(weights: Sequence[float], operators: Sequence[Operators]) -> Operators:
    """The sum of maps to the same responses."""
    n_outputs = operators[0].n_outputs
    corner = np.zeros(np.max([operator.corner.shape for operator in operators], axis=0))
    lefts = []
    rights = []
    for weight, operator in zip(weights, operators, strict=True):
        _, n_rows, n_columns = operator.corner.shape
        corner[:, :n_rows, corner.shape[2] - n_columns :] += weight * operator.corner
        if term := operator.low_rank:
            lefts.append(weight * term.left)
            rights.append(term.right * term.scale[:, None])
    if not lefts:
        return Operators(n_outputs, corner)
    left = np.concatenate(lefts, axis=2)
    width = max(right.shape[2] for right in rights)
    right = np.zeros((len(left), left.shape[2], width))
    start = 0
    for block in rights:
        _, rank, n_inputs = block.shape
        right[:, start : start + rank, width - n_inputs :] = block
        start += rank
    return Operators(n_outputs, corner).plus_product(left, right)


def _last(stack: Array, count: int) -> Array:
    return stack[:, stack.shape[1] - count :]
