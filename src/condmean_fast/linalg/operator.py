"""Stacks of compact linear maps from covariates to responses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array
from .dense import gathered


class LowRankTerm(NamedTuple):
    """The maps `left @ right @ diag(scale)`, with shapes (m, q, r), (m, r, c) and (m, c)."""

    left: Array
    right: Array
    scale: Array  # kept apart so that candidates can share `right`


class Scores:
    """The products of one set of columns with a term's `right`, kept for the next term that shares it."""

    _term: LowRankTerm | None = None

    def of(self, term: LowRankTerm, columns: Array) -> Array:
        last = self._term
        if last is None or last.right is not term.right or not np.array_equal(last.scale, term.scale):
            self._term = term
            self._scores = term.right @ gathered(_last(columns, term.scale.shape[1]), scales=term.scale)
        return self._scores


class Operators(NamedTuple):
    """m maps to q responses: a dense corner plus, optionally, a term of low rank.

    The corner (m, rows, columns) joins the last covariates to the first responses. Every part reads the last
    covariates, so a map does not need to know how many came before them.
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
        return cls(q, np.zeros((m, 0, 0)), LowRankTerm(left, right, np.ones((m, right.shape[2]))))

    @property
    def n_inputs(self) -> int:
        """How many of the last covariates the maps read."""
        return max(self.corner.shape[2], self.low_rank.right.shape[2] if self.low_rank else 0)

    def apply(self, columns: Array, scores: Scores | None = None) -> Array:
        """Map (m, at least n_inputs, t) to (m, q, t)."""
        m, n_rows, n_columns = self.corner.shape
        if term := self.low_rank:
            out = term.left @ (scores or Scores()).of(term, columns)
            if n_rows:
                out[:, :n_rows] += self.corner @ _last(columns, n_columns)
            return out
        out = np.zeros((m, self.n_outputs, columns.shape[2]))
        np.matmul(self.corner, _last(columns, n_columns), out=out[:, :n_rows])
        return out

    def apply_transposed(self, columns: Array, n_inputs: int) -> Array:
        """Map (m, q, t) to (m, n_inputs, t)."""
        _, n_rows, n_columns = self.corner.shape
        out = np.zeros((len(self.corner), n_inputs, columns.shape[2]))
        _last(out, n_columns)[:] = self.corner.mT @ columns[:, :n_rows]
        if term := self.low_rank:
            _last(out, term.scale.shape[1])[:] += term.right.mT @ (term.left.mT @ columns) * term.scale[:, :, None]
        return out

    def dense(self, n_inputs: int) -> Array:
        """The matrices, (m, q, n_inputs)."""
        out = np.zeros((len(self.corner), self.n_outputs, n_inputs))
        if term := self.low_rank:
            out[:, :, n_inputs - term.scale.shape[1] :] = term.left @ (term.right * term.scale[:, None])
        out[:, : self.corner.shape[1], n_inputs - self.corner.shape[2] :] += self.corner
        return out

    def scaled(self, outputs: Array, inputs: Array) -> "Operators":
        """diag(outputs) @ self @ diag(inputs)."""
        _, n_rows, n_columns = self.corner.shape
        corner = self.corner * outputs[:, :n_rows, None]
        corner *= _last(inputs, n_columns)[:, None]
        if term := self.low_rank:
            term = LowRankTerm(
                term.left * outputs[:, :, None], term.right, term.scale * _last(inputs, term.scale.shape[1])
            )
        return Operators(self.n_outputs, corner, term)

    def plus_product(self, left: Array, right: Array) -> "Operators":
        added = Operators.product(left, right)
        if self.low_rank is None:
            return Operators(self.n_outputs, self.corner, added.low_rank)
        return weighted_sum([1, 1], [self, added])

    def compact(self) -> "Operators":
        """The same maps, dense where that takes less room than the low-rank term, and else with its scale at one."""
        term, width = self.low_rank, self.n_inputs
        if term is None:
            return Operators(self.n_outputs, gathered(self.corner))
        if self.n_outputs * width <= term.left.shape[2] * (self.n_outputs + width):
            return Operators(self.n_outputs, self.dense(width))
        return weighted_sum([1], [self])


def weighted_sum(weights: Sequence[float], operators: Sequence[Operators]) -> Operators:
    """The sum of maps with the same responses. Low-rank terms must read the same covariates."""
    shape = np.max([operator.corner.shape for operator in operators], axis=0)
    corner, lefts, rights = np.zeros(shape), [], []
    for weight, operator in zip(weights, operators, strict=True):
        _, n_rows, n_columns = operator.corner.shape
        corner[:, :n_rows, shape[2] - n_columns :] += weight * operator.corner
        if term := operator.low_rank:
            lefts.append(weight * term.left)
            rights.append(term.right * term.scale[:, None])
    if not lefts:
        return Operators(operators[0].n_outputs, corner)
    right = np.concatenate(rights, axis=1)
    term = LowRankTerm(np.concatenate(lefts, axis=2), right, np.ones_like(right[:, 0]))
    return Operators(operators[0].n_outputs, corner, term)


def _last(stack: Array, count: int) -> Array:
    return stack[:, stack.shape[1] - count :]
