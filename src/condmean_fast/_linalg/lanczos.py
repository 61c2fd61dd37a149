"""The least eigenvalue of a matrix whose Cholesky factorisation is costly.

A - σI factors exactly when σ is below the least eigenvalue. So Lanczos's method
supplies upper bounds, and each factorisation a lower bound. Its factor then serves the
next run, on the inverse, which converges even where eigenvalues cluster.
"""

import math
import sys
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from .._parallel import interruptible
from .._typing import Array

Map: TypeAlias = Callable[[Array], Array]


class _Estimate(NamedTuple):
    value: float  # at most the greatest eigenvalue
    error: float  # a guess
    vector: Array


def least_eigenvalue(
    multiply: Map,
    solver: Callable[[float], Map | None],
    start: Array,
    norm: float,
    ceiling: float,
) -> float:
    """The lesser of `ceiling` and the least eigenvalue, to 3e-14 of the norm.

    `solver(σ)` solves with A - σI, or is None unless that is positive definite.
    """
    tolerance = max(128 * sys.float_info.epsilon * norm, sys.float_info.min)
    if not norm:
        return min(ceiling, 0)
    if ceiling < math.inf and solver(ceiling - tolerance):
        return ceiling
    # Dividing by the norm keeps the squares of any matrix in range.
    estimate = _greatest(lambda x: multiply(x / -norm), start, 1e-15, 60)
    upper = min(-estimate.value * norm, ceiling)
    lower = -math.inf
    step = 2 * estimate.error * norm
    while upper - lower > tolerance:
        step = max(step, tolerance / 2)
        shift = upper - min(step, (upper - lower) / 2)
        solve = solver(shift)
        if solve is None:
            upper = shift
            step *= 8
            continue
        lower = shift
        gap = upper - lower
        if gap > tolerance:
            goal = tolerance / gap / 8
            estimate = _greatest(_times(gap, solve), estimate.vector, goal, 20)
            upper = min(upper, lower + gap / estimate.value)
            step = 2 * gap * estimate.error / estimate.value**2
    return upper


def _times(factor: float, apply: Map) -> Map:
    return lambda vector: apply(factor * vector)


def _greatest(apply: Map, start: Array, goal: float, most_steps: int) -> _Estimate:
    """By Lanczos's method, until the error is within `goal` of the value."""
    basis = np.empty((min(most_steps, len(start)) + 1, len(start)))
    basis[0] = start / np.linalg.norm(start)
    diagonal: list[float] = []
    beside: list[float] = []
    for step in interruptible(range(len(basis) - 1)):
        known = basis[: step + 1]
        vector = apply(known[-1])
        diagonal.append(vector @ known[-1])
        for _ in range(2):
            vector -= (known @ vector) @ known
        length = float(np.linalg.norm(vector))
        is_last = step == len(basis) - 2 or length <= 1e-14 * max(map(abs, diagonal))
        # For a small matrix, a check takes longer than a step.
        if is_last or step % 4 == 3:
            estimate = _ritz_pair(diagonal, beside, length, known)
            if is_last or estimate.error <= goal * abs(estimate.value):
                break
        beside.append(length)
        basis[step + 1] = vector / length
    return estimate


def _ritz_pair(
    diagonal: list[float], beside: list[float], length: float, basis: Array
) -> _Estimate:
    values, vectors = linalg.eigh_tridiagonal(diagonal, beside, check_finite=False)
    residual = length * abs(vectors[-1, -1])
    separation = values[-1] - values[-2] if beside else 0
    error = residual**2 / max(separation, residual) if residual else 0
    return _Estimate(float(values[-1]), error, vectors[:, -1] @ basis)
