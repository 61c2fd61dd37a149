"""Sparse reduced-rank regression (Chen and Huang) and SOFAR (Uematsu et al.)."""

from dataclasses import dataclass

import numpy as np

from .._kernels import kernels
from .._memory import slices
from .._parallel import imap
from .._typing import Array
from ..linalg.dense import reciprocal
from ..linalg.operator import Operators
from ..linalg.structure import Law
from ..moments.moments import Moments
from .least_squares import RowModel


@dataclass(frozen=True)
class Solution:
    left: Array  # (U D)ᵀ, (m, r, p0)
    right: Array  # Vᵀ, (m, r, q)
    converged: bool
    n_iter: int


@dataclass(frozen=True)
class SparseFactorisation(RowModel):
    """Minimise ½‖Y - X U D Vᵀ‖² + alpha_d ΣD + alpha_a P(U D) + alpha_b P(V D), where VᵀV = I.

    Candidates of one rank start from the solution before them, in the same sample.
    """

    rank: int
    alpha_d: float
    alpha_a: float
    alpha_b: float
    grouped: bool  # P sums the norms of rows, not absolute values
    orthogonal: bool  # UᵀU = I too
    n_responses: int
    tol: float
    max_iter: int

    def solution(self, moments: Moments) -> Solution:
        return moments.shared("solution", self, lambda: self._solution(moments))

    def _solution(self, moments: Moments) -> Solution:
        solvers, starts = moments.shared("solvers", None, lambda: self._solvers(moments))

        def restart() -> None:
            for solver, start in zip(solvers, starts, strict=True):
                solver.restart(start[: self.rank])

        moments.shared("path", (self.rank, self.alpha_b), restart)
        converged = [self._solve(solver, count) for solver, count in zip(solvers, moments.count, strict=True)]
        left = np.array([solver.left for solver in solvers])
        right = np.array([solver.sparse_right for solver in solvers])
        norms = np.linalg.norm(left, axis=2, keepdims=True)
        left *= norms > 10 * self.tol * norms.max(axis=1, keepdims=True)  # a penalised factor only decays towards zero
        return Solution(left, right * reciprocal(norms), all(converged), max(solver.n_iter for solver in solvers))

    def _solvers(self, moments: Moments) -> tuple[list["kernels.SparseFactors"], Array]:
        """A solver for each sample, and the right singular vectors of its least-squares fit."""
        covariates, responses = self.split(moments)
        features = np.ascontiguousarray(covariates.mT)
        # With more features than rows, least squares fits the responses themselves.
        is_wide = covariates.shape[2] >= covariates.shape[1]
        starts = np.linalg.svd(responses if is_wide else self.projection(moments).scores, full_matrices=False)[2]
        return list(map(kernels.SparseFactors, features, features @ responses)), starts

    def _solve(self, solver: "kernels.SparseFactors", count: float) -> bool:
        penalties = {"d": self.alpha_d / count, "a": self.alpha_a / count, "b": self.alpha_b / count}
        penalties |= {"grouped": self.grouped, "orthogonal": self.orthogonal}
        # Short runs let Ctrl-C through.
        runs = slices(self.max_iter, 100)
        return any(imap(lambda run: solver.solve(penalties, self.tol, run.start, run.stop), runs, n_threads=1))

    def objective(self, moments: Moments) -> float:
        """At the solution, for a stack of one."""
        left, right = self.solution(moments).left[0], self.solution(moments).right[0]
        covariates, responses = self.split(moments)
        norms = np.linalg.norm(left, axis=1)

        def penalty(matrix: Array) -> float:
            return np.linalg.norm(matrix, axis=0).sum() if self.grouped else np.abs(matrix).sum()

        loss = moments.count[0] / 2 * np.sum((responses[0] - covariates[0] @ left.T @ right) ** 2)
        penalties = self.alpha_a * penalty(left) + self.alpha_b * penalty(right * norms[:, None])
        return float(loss + self.alpha_d * norms.sum() + penalties)

    def law(self, moments: Moments) -> Law:
        solution = self.solution(moments)
        return self.law_of(Operators.product(solution.right.mT, solution.left), moments)
